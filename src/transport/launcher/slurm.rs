//! What Slurm's variables mean.

use super::environment::{Environment, problem};
use crate::Result;

const NODES: &str = "SLURM_STEP_NODELIST";

/// Step ids from here up stand for a batch script or the shell of an allocation.
const FIRST_SPECIAL_STEP: u64 = 0xffff_fff0;

impl Environment<'_> {
    /// Whether this is a batch script or an allocation's shell. Those get a task's variables, but are alone.
    pub(super) fn is_outside_slurm_step(self) -> bool {
        match self.text("SLURM_STEP_ID") {
            Some(step) => step.parse::<u64>().is_ok_and(|step| step >= FIRST_SPECIAL_STEP),
            None => {
                self.text("SLURM_PROCID").is_some_and(|task| task == "0")
                    && !self.has(NODES)
                    && (self.has("SLURM_JOB_ID") || !self.has("SLURM_NTASKS"))
            }
        }
    }

    /// Whether `PMI_RANK` is from `srun --mpi=pmi2`. MPICH's launcher also starts its helpers with `srun`.
    pub(super) fn is_slurms_pmi(self) -> bool {
        !self.has("MPI_LOCALRANKID")
            && !self.is_outside_slurm_step()
            && self.text("PMI_RANK") == self.text("SLURM_PROCID")
            && self.text("PMI_SIZE") == self.text("SLURM_NTASKS")
    }

    /// Whether `PMIX_RANK` is from `srun --mpi=pmix`, and not from a launcher that started its helpers with `srun`.
    pub(super) fn is_slurms_pmix(self) -> bool {
        !self.is_outside_slurm_step()
            && self.text("PMIX_RANK") == self.text("SLURM_PROCID")
            && self.text("PMIX_NAMESPACE").is_none_or(|namespace| namespace.starts_with("slurm"))
    }

    pub(super) fn slurm_address(self) -> Result<String> {
        let unset =
            || problem(NODES, "is not set, though SLURM_PROCID is; start the program with srun".into());
        let host =
            self.checked(NODES, |nodes| first_host(nodes).ok_or("is not a host list"))?.ok_or_else(unset)?;
        // Steps that share a node need different ports, below those that Linux hands out.
        let (job, step) =
            (self.number("SLURM_JOB_ID")?.unwrap_or(0), self.number("SLURM_STEP_ID")?.unwrap_or(0));
        Ok(format!("{host}:{}", 20_000 + (job % 10_000 * 17 + step % 10_000) % 10_000))
    }
}

/// The first host of a Slurm list such as `rack[1-2]node[001,007-015],login`.
pub(super) fn first_host(list: &str) -> Option<String> {
    let (mut host, mut rest) = (String::new(), list);
    loop {
        let end = rest.find(['[', ',']).unwrap_or(rest.len());
        host += &rest[..end];
        let Some(bracketed) = rest[end..].strip_prefix('[') else {
            return Some(host).filter(|host| !host.is_empty() && !host.contains(']'));
        };
        let numbers;
        (numbers, rest) = bracketed.split_once(']')?;
        host += numbers.split([',', '-']).next().filter(|number| !number.is_empty())?;
    }
}
