//! The flags that choose how the device is opened.

use clap::{Args, ValueEnum};
use ringfold::{AdapterClass, Gpu, Result};

#[derive(Clone, Copy, ValueEnum)]
enum Class {
    Software,
    Hardware,
}

#[derive(Args)]
pub struct Device {
    /// The kernel shapes to use, in place of those that suit the adapter.
    #[arg(long, value_enum, ignore_case = true)]
    class: Option<Class>,
}

impl Device {
    pub fn open(&self) -> Result<Gpu> {
        match self.class {
            Some(Class::Software) => Gpu::builder().class(AdapterClass::Software).open(),
            Some(Class::Hardware) => Gpu::builder().class(AdapterClass::Hardware).open(),
            None => Gpu::open(),
        }
    }
}
