//! The `ringfold` command.

mod bench;
mod check;
mod device;
mod info;

use std::{io::Write, process::ExitCode};

use clap::Parser;
use ringfold::{Error, Result};

/// Collectives and boosted-tree kernels for wgpu.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Show the adapter that ringfold would use, and what it offers.
    Info,
    /// Run every kernel and collective on this adapter against host results.
    Check(device::Device),
    /// Time a collective or a kernel, and check its results.
    #[command(subcommand)]
    Bench(Box<bench::Bench>),
}

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(Error::other)
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("ringfold=warn")).init();
    let outcome = match Command::parse() {
        Command::Info => info::run(),
        Command::Check(device) => device.open().and_then(|gpu| check::run(&gpu)),
        Command::Bench(bench) => bench.run(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("ringfold: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
