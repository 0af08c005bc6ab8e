//! `ringfold kernel`.

use clap::Args;
use ringfold::{Error, Gpu, Result, internals};

use crate::{device::Device, output::say};

#[derive(Args)]
pub struct Options {
    /// A kernel with its flags and constants. With only the start of a name, or none, it lists those.
    name: Vec<String>,
    /// Compile the variants that would be listed, and print the seconds that each takes.
    #[arg(long)]
    compile: bool,
    #[command(flatten)]
    device: Device,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let name = self.name.join(" ");
        let start = name.trim().to_lowercase().replace('-', "_");
        if self.compile {
            return self.device.for_each(|gpu, _| time_compilation(gpu, &start));
        }
        let error = match internals::kernel_source(&name) {
            Ok(source) => return say(source.trim()),
            Err(error) => error,
        };
        self.device.for_each(|gpu, _| {
            let mut names = internals::kernel_names(gpu);
            names.retain(|known| known.starts_with(&start));
            if !names.is_empty() {
                return say(names.join("\n"));
            }
            let cause =
                if let Error::Device { message, .. } = &error { message.clone() } else { error.to_string() };
            Err(Error::other(format!("{cause}\nWith no name, this command lists whole ones.")))
        })
    }
}

fn time_compilation(gpu: &Gpu, start: &str) -> Result<()> {
    let mut found = false;
    internals::time_compilation(gpu, start, |name, time| {
        found = true;
        say(format!("{:7.2}  {name}", time.as_secs_f64()))
    })?;
    if found { Ok(()) } else { Err(Error::other(format!("no variant's name starts with {start:?}"))) }
}
