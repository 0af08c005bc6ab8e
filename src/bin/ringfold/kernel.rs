//! `ringfold kernel`.

use clap::Args;
use ringfold::{Error, Result, internals};

use crate::{device::Device, say};

#[derive(Args)]
pub struct Options {
    /// A kernel with its flags and constants, as this command lists them when given none.
    name: Vec<String>,
    #[command(flatten)]
    device: Device,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        if self.name.is_empty() {
            return self.device.for_each(|gpu, _| say(internals::kernel_names(gpu).join("\n")));
        }
        let source = internals::kernel_source(&self.name.join(" ")).map_err(|error| {
            let cause = if let Error::Device { message, .. } = error { message } else { error.to_string() };
            Error::other(format!("{cause}\nWith no name, this command lists whole ones."))
        })?;
        say(source.trim())
    }
}
