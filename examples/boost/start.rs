//! The command line, and starting the ranks.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use ringfold::{AdapterClass, Communicator, Error, Gpu, Result};

use crate::case::Case;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Class {
    Software,
    Hardware,
}

#[derive(clap::Args)]
pub struct Start {
    /// A safetensors file, as in cases/README.md.
    case: PathBuf,
    /// Run this many ranks as threads. Without it, join the job that the environment describes.
    #[arg(long, value_name = "N")]
    ranks: Option<usize>,
    /// The kernel shapes to use, in place of those that suit the adapter.
    #[arg(long, value_enum, ignore_case = true)]
    class: Option<Class>,
    /// Write the results to this safetensors file.
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Start {
    /// `model` is a file that will be written besides `out`.
    pub fn run(
        &self,
        model: Option<&Path>,
        rank_main: impl Fn(&Communicator, &Gpu, &Case) -> Result<()> + Sync,
    ) -> ExitCode {
        env_logger::init_from_env(env_logger::Env::default().default_filter_or("ringfold=warn"));
        let Err(error) = self.try_run(model, rank_main) else { return ExitCode::SUCCESS };
        eprintln!("error: {error}");
        ExitCode::FAILURE
    }

    fn try_run(
        &self,
        model: Option<&Path>,
        rank_main: impl Fn(&Communicator, &Gpu, &Case) -> Result<()> + Sync,
    ) -> Result<()> {
        let case = Case::read(&self.case)?;
        let whole = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let files = [Some(&*self.case), self.out.as_deref(), model].map(|path| path.and_then(whole));
        if let Some(path) =
            (1..3).find_map(|file| files[file].as_ref().filter(|_| files[..file].contains(&files[file])))
        {
            return Err(Error::other(format!("{} is named twice, and would be overwritten", path.display())));
        }
        let run = |comm: &Communicator| {
            let builder = Gpu::builder().local_rank(comm.local_rank());
            let gpu = match self.class {
                Some(Class::Software) => builder.class(AdapterClass::Software).open()?,
                Some(Class::Hardware) => builder.class(AdapterClass::Hardware).open()?,
                None => builder.open()?,
            };
            if comm.rank() == 0 {
                let adapter = gpu.device().adapter_info();
                println!("case     {} ({} rows)\nranks    {}", self.case.display(), case.rows, comm.size());
                println!("adapter  {} ({}), {:?} kernel shapes", adapter.name, adapter.backend, gpu.class());
            }
            rank_main(comm, &gpu, &case)
        };
        match self.ranks {
            Some(ranks) => ringfold::run_threads(ranks, run).map(drop),
            None => {
                let comm = ringfold::join()?;
                run(&comm).inspect_err(|error| comm.abort_handle().abort(&error.to_string()))
            }
        }
    }
}
