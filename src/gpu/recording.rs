//! Commands that are built once, and put into any number of encoders.

use std::{collections::HashSet, sync::Arc, thread};

use super::{
    Commands, Gpu,
    pieces::Command,
    pipeline::{join_compiler, spawn_compiler},
    pool::Held,
};
use crate::Result;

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
            let compilers: Vec<_> =
                missing.map(|variant| spawn_compiler(scope, 0, || self.pipeline(variant))).collect();
            // Every thread is joined: a driver may keep state for one, which must go before the driver does.
            let outcomes: Vec<_> =
                compilers.into_iter().map(|compiler| compiler.and_then(join_compiler)).collect();
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
        })
    }
}
