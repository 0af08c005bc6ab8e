//! Whether this MPI library and the launcher know each other. A library that does not starts a world of one.

use mpi::environment::{is_finalized, library_version};

use super::calls;
use crate::{
    Error, Result,
    transport::launcher::{Environment, Kind},
};

/// Whether to try MPI, which can start only once in a process.
pub(crate) fn prefers_mpi(environment: Environment<'_>) -> bool {
    match environment.launcher_for_mpi() {
        Some(Kind::Mpi) => true,
        Some(Kind::Slurm) if is_finalized() => false,
        Some(Kind::Slurm) if environment.has("PMI_RANK") => speaks_pmi2(),
        Some(Kind::Slurm) => environment.has("PMIX_RANK"),
        _ => false,
    }
}

/// Open MPI ends the process if it meets PMI-2 without its component for that, so it is asked first.
fn speaks_pmi2() -> bool {
    !library().starts_with("Open MPI") || calls::has_control_variable(c"pmix_s2_priority")
}

fn library() -> String {
    let version = library_version().unwrap_or_default();
    version
        .split([',', '\n', '\0'])
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// Fails if the launcher started several processes, and MPI's world has just this one.
pub(super) fn check_world(environment: Environment<'_>, world: usize) -> Result<()> {
    match environment.sign_of_several() {
        Some((variable, value)) if world == 1 => Err(Error::Environment {
            variable,
            problem: format!(
                "is {value}, but MPI's world has 1 rank, so this program's library ({}) does not know its launcher; \
                 use that library's own launcher, or set RINGFOLD_ADDR to rank 0's host:port to run over TCP",
                library()
            ),
        }),
        _ => Ok(()),
    }
}
