//! Commands that are built once, and put into any number of encoders.

use std::{collections::HashSet, sync::Arc, thread};

use super::{Commands, Gpu, pieces::Command, pool::Held};
use crate::{Error, Result};

/// naga and the drivers' compilers recurse deeply.
const COMPILER_STACK_BYTES: usize = 16 << 20;

/// Checked commands with their bind groups, which keep their buffers alive.
#[derive(Clone)]
pub(crate) struct Recording {
    pub(super) list: Arc<[Command]>,
    pub(super) held: Arc<Held>,
}

impl Gpu {
    /// What `build` asks for, to [`replay`](Self::replay).
    pub(crate) fn prepare(&self, build: impl FnOnce(&mut Commands<'_>) -> Result<()>) -> Result<Recording> {
        Ok(self.prepare_with_value(build)?.0)
    }

    pub(super) fn prepare_with_value<R>(
        &self,
        build: impl FnOnce(&mut Commands<'_>) -> Result<R>,
    ) -> Result<(Recording, R)> {
        self.keep_up()?;
        let mut commands = Commands::new(self);
        let value = self.guard(|| build(&mut commands));
        // Parameters are kept for later, whether or not these commands run.
        if commands.has_written {
            self.stamp_writes()?;
        }
        Ok((Recording { list: commands.list.into(), held: Arc::new(commands.held) }, value?))
    }

    /// Compiles all the kernels that `build` dispatches at once, on a thread each. It records nothing.
    pub(crate) fn compile_ahead(&self, build: impl FnOnce(&mut Commands<'_>) -> Result<()>) -> Result<()> {
        let mut commands = Commands::new(self);
        commands.wanted = Some(HashSet::new());
        build(&mut commands)?;
        let missing = commands.wanted.iter().flatten().filter(|variant| !self.has_pipeline(variant));
        thread::scope(|scope| {
            let spawn = |variant| {
                let builder = thread::Builder::new().name("ringfold compiler".into());
                builder.stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, move || self.pipeline(variant))
            };
            // Every thread is joined: a driver may keep state for one, which must go before the driver does.
            let join = |compiler: std::io::Result<thread::ScopedJoinHandle<'_, _>>| {
                let outcome = compiler.map_err(|_| Error::OutOfMemory { memory: "host" })?.join();
                outcome.map_err(|_| Error::Device { message: "the shader compiler panicked".into() })?
            };
            let compilers: Vec<_> = missing.map(spawn).collect();
            let outcomes: Vec<Result<_>> = compilers.into_iter().map(join).collect();
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
        })
    }
}
