//! Which launcher started this process, and the job that it describes.

use sha2::{Digest, Sha256};

use super::environment::{Environment, problem, process_environment};
use crate::{
    Result,
    transport::{
        MAX_RANKS,
        tcp::{Address, TcpOptions},
    },
};

impl TcpOptions {
    /// The job that ringfold's variables or a launcher's describe; one rank if none is set.
    pub fn from_env() -> Result<Self> {
        Environment(&process_environment).tcp_options()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Own,
    Torchrun,
    Mpi,
    Slurm,
    Kubernetes,
}

#[derive(Clone, Copy)]
struct Launcher {
    kind: Kind,
    rank: &'static str,
    size: &'static str,
    local_rank: &'static str,
}

const fn launcher(kind: Kind, rank: &'static str, size: &'static str, local_rank: &'static str) -> Launcher {
    Launcher { kind, rank, size, local_rank }
}

/// Launchers nest, and the innermost comes first.
const LAUNCHERS: [Launcher; 9] = [
    launcher(Kind::Own, "RINGFOLD_RANK", "RINGFOLD_WORLD_SIZE", "RINGFOLD_LOCAL_RANK"),
    launcher(Kind::Torchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK"),
    launcher(Kind::Mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    launcher(Kind::Mpi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    launcher(Kind::Mpi, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    // These two tell the size only to an MPI library.
    launcher(Kind::Mpi, "PMI_ID", "RINGFOLD_WORLD_SIZE", "MPI_LOCALRANKID"),
    launcher(Kind::Mpi, "PMIX_RANK", "RINGFOLD_WORLD_SIZE", "RINGFOLD_LOCAL_RANK"),
    launcher(Kind::Slurm, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    launcher(Kind::Kubernetes, "JOB_COMPLETION_INDEX", "RINGFOLD_WORLD_SIZE", "RINGFOLD_LOCAL_RANK"),
];

const GIVE_ADDRESS: &str = "set RINGFOLD_ADDR to rank 0's host:port";

impl Environment<'_> {
    /// Those that have started this process, from the innermost out.
    fn launchers(self) -> impl Iterator<Item = Launcher> {
        LAUNCHERS.into_iter().filter(move |launcher| match launcher.rank {
            name if !self.has(name) => false,
            "PMI_RANK" => !self.is_slurms_pmi(),
            "PMIX_RANK" => !self.is_slurms_pmix(),
            "SLURM_PROCID" => !self.is_outside_slurm_step(),
            _ => true,
        })
    }

    /// A variable and its value which show that the innermost launcher of MPI jobs has started several processes.
    pub(crate) fn sign_of_several(self) -> Option<(&'static str, usize)> {
        let launcher = self.launchers().find(|launcher| matches!(launcher.kind, Kind::Mpi | Kind::Slurm))?;
        let over =
            |variable, most| Some((variable, self.number(variable).ok()?.filter(|&value| value > most)?));
        over(launcher.size, 1).or_else(|| over(launcher.rank, 0))
    }

    /// The innermost launcher, unless `RINGFOLD_ADDR` asks for TCP.
    #[cfg(feature = "mpi")]
    pub(crate) fn launcher_for_mpi(self) -> Option<Kind> {
        self.launchers().next().map(|launcher| launcher.kind).filter(|_| !self.has("RINGFOLD_ADDR"))
    }

    #[cfg(feature = "internals")]
    pub(crate) fn is_one_of_several(self) -> Result<bool> {
        let sizes =
            self.launchers().map(|launcher| self.number(launcher.size)).collect::<Result<Vec<_>>>()?;
        Ok(sizes.first() == Some(&None) || sizes.into_iter().any(|size| size > Some(1)))
    }

    pub(crate) fn own_local_rank(self) -> Result<Option<usize>> {
        self.number("RINGFOLD_LOCAL_RANK")
    }

    pub(crate) fn tcp_options(self) -> Result<TcpOptions> {
        let Some(launcher) = self.launchers().next() else { return self.without_launcher() };
        let rank = self.number(launcher.rank)?.unwrap_or_default();
        let cure = match launcher.kind {
            Kind::Mpi => "; set it and RINGFOLD_ADDR, or use the cargo feature `mpi` with neither",
            _ => "",
        };
        let size = self.number(launcher.size)?.ok_or_else(|| unset(launcher.size, launcher.rank, cure))?;
        if !(1..=MAX_RANKS).contains(&size) {
            return Err(problem(launcher.size, format!("is {size}, and must be from 1 to {MAX_RANKS}")));
        }
        if rank >= size {
            let limit = format!("is {rank}, and must be below {}, which is {size}", launcher.size);
            return Err(problem(launcher.rank, limit));
        }
        let local_rank = self.own_local_rank()?.or(self.number(launcher.local_rank)?);
        if size == 1 {
            return self
                .check_alone(launcher)
                .map(|()| TcpOptions { local_rank, ..TcpOptions::new(0, 1, "") });
        }
        let given =
            self.checked("RINGFOLD_ADDR", |text| Address::for_meeting(text).map(|_| text.to_owned()))?;
        self.checked("RINGFOLD_BIND", Address::for_binding)?;
        self.checked("RINGFOLD_ADVERTISE", Address::for_advertising)?;
        let name = self.name(launcher.kind);
        // Nobody chose a launcher's port for ringfold, so it may well be taken.
        let spare = |index: u32| 20_000 + ((name >> (16 * index)) as u16) % 10_000;
        Ok(TcpOptions {
            local_rank,
            token: self.text("RINGFOLD_TOKEN").unwrap_or_default(),
            encryption: self.switch("RINGFOLD_ENCRYPTION")?.unwrap_or(true),
            bind: self.text("RINGFOLD_BIND"),
            advertise: self.text("RINGFOLD_ADVERTISE"),
            name,
            spare_ports: if given.is_some() { Vec::new() } else { (0..2).map(spare).collect() },
            ..TcpOptions::new(rank, size, given.map_or_else(|| self.address(launcher), Ok)?)
        })
    }

    fn without_launcher(self) -> Result<TcpOptions> {
        // Slurm sets its size in the shell of an allocation too, where no job is running yet.
        let hints = LAUNCHERS[..5].iter().map(|launcher| (launcher.rank, launcher.size));
        let address = (!self.has("SLURM_PROCID")).then_some(("RINGFOLD_RANK", "RINGFOLD_ADDR"));
        if let Some((rank, hint)) = hints.chain(address).find(|(_, hint)| self.has(hint)) {
            return Err(unset(rank, hint, ""));
        }
        if let (true, Ok(Some(tasks @ 2..))) = (self.has("SLURM_PROCID"), self.number("SLURM_NTASKS")) {
            log::warn!("this job has one rank; to use Slurm's {tasks} tasks, start the program with srun");
        }
        // Programs around PyTorch set this one to -1 for "none".
        let local_rank = self.own_local_rank()?.or(self.number("LOCAL_RANK").unwrap_or_default());
        Ok(TcpOptions { local_rank, ..TcpOptions::new(0, 1, "") })
    }

    /// Variables that are left over from elsewhere must not turn one job into many of one rank.
    fn check_alone(self, launcher: Launcher) -> Result<()> {
        let Some((variable, value)) = self.sign_of_several() else { return Ok(()) };
        let conflict = format!(
            "is 1, but {variable} is {value}; to run one job, unset {} and {}",
            launcher.rank, launcher.size
        );
        if launcher.kind == Kind::Torchrun && !self.has("TORCHELASTIC_RUN_ID") {
            let alone = "and to run each process alone, set RINGFOLD_RANK=0 and RINGFOLD_WORLD_SIZE=1";
            return Err(problem(launcher.size, format!("{conflict}, {alone}")));
        }
        log::warn!("each process runs alone: {} {conflict}", launcher.size);
        Ok(())
    }

    /// Tells jobs at one address apart. torchrun's count of restarts is no part of it, as nodes count apart.
    fn name(self, kind: Kind) -> u64 {
        let parts = match kind {
            Kind::Torchrun => ["MASTER_PORT", "TORCHELASTIC_RUN_ID"],
            Kind::Slurm => ["SLURM_JOB_ID", "SLURM_STEP_ID"],
            _ => return 0,
        };
        let text = parts.map(|part| self.text(part).unwrap_or_default()).join(" ");
        u64::from_le_bytes(bytemuck::pod_read_unaligned(&Sha256::digest(text)[..8])) | 1
    }

    fn address(self, launcher: Launcher) -> Result<String> {
        let missing = |variable, cure: &str| unset(variable, launcher.rank, &format!("; {cure}"));
        match launcher.kind {
            Kind::Torchrun => {
                let host = self.checked("MASTER_ADDR", |text| match Address::for_advertising(text)? {
                    (host, None) => Ok(host),
                    _ => Err("has a port; that belongs in MASTER_PORT"),
                })?;
                let host = host.ok_or_else(|| missing("MASTER_ADDR", GIVE_ADDRESS))?;
                let port: u16 = self
                    .parsed("MASTER_PORT", "a port")?
                    .ok_or_else(|| missing("MASTER_PORT", GIVE_ADDRESS))?;
                // torchrun's agent may hold MASTER_PORT itself.
                let port = port.checked_add(1).ok_or_else(|| {
                    problem("MASTER_PORT", "is 65535, and ringfold needs the next port".into())
                })?;
                Ok(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
            }
            Kind::Slurm => self.slurm_address(),
            Kind::Mpi => Err(missing(
                "RINGFOLD_ADDR",
                &format!("build with the cargo feature `mpi`, or {GIVE_ADDRESS}"),
            )),
            Kind::Own | Kind::Kubernetes => Err(missing("RINGFOLD_ADDR", "set it to rank 0's host:port")),
        }
    }
}

fn unset(variable: &'static str, though: &str, cure: &str) -> crate::Error {
    problem(variable, format!("is not set, though {though} is{cure}"))
}
