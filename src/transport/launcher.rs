//! Reading a job's description from the variables that launchers set.

use std::{str::FromStr, time::Duration};

use super::{MAX_RANKS, tcp::TcpOptions};
use crate::{Error, Result};

/// Looks a variable up. Tests pass their own.
pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn process_environment(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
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

/// Launchers nest, and the innermost comes first.
const LAUNCHERS: [Launcher; 6] = [
    Launcher {
        kind: Kind::Own,
        rank: "RINGFOLD_RANK",
        size: "RINGFOLD_WORLD_SIZE",
        local_rank: "RINGFOLD_LOCAL_RANK",
    },
    Launcher { kind: Kind::Torchrun, rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK" },
    Launcher {
        kind: Kind::Mpi,
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    },
    Launcher { kind: Kind::Mpi, rank: "PMI_RANK", size: "PMI_SIZE", local_rank: "MPI_LOCALRANKID" },
    Launcher { kind: Kind::Slurm, rank: "SLURM_PROCID", size: "SLURM_NTASKS", local_rank: "SLURM_LOCALID" },
    Launcher {
        kind: Kind::Kubernetes,
        rank: "JOB_COMPLETION_INDEX",
        size: "RINGFOLD_WORLD_SIZE",
        local_rank: "RINGFOLD_LOCAL_RANK",
    },
];

#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub Lookup<'a>);

impl Environment<'_> {
    /// An empty variable counts as unset, which is how shells and manifests often unset one.
    fn text(self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn parsed<T: FromStr>(self, variable: &'static str, expected: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.parse().map_err(|_| problem(variable, format!("is {text:?}, which is not {expected}")))
        };
        self.text(variable).map(parse).transpose()
    }

    fn number(self, variable: &'static str) -> Result<Option<usize>> {
        self.parsed(variable, "a whole number")
    }

    pub(crate) fn timeout(self) -> Result<Option<Duration>> {
        const VARIABLE: &str = "RINGFOLD_TIMEOUT";
        let positive = |seconds: f64| {
            let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
            timeout.ok_or_else(|| {
                problem(VARIABLE, format!("is {seconds}, and must be a finite number of seconds above 0"))
            })
        };
        self.parsed(VARIABLE, "a number of seconds")?.map(positive).transpose()
    }

    fn launcher(self) -> Option<Launcher> {
        LAUNCHERS.into_iter().find(|launcher| self.text(launcher.rank).is_some())
    }

    /// Whether an MPI launcher started this process, and nothing asks for TCP instead.
    #[cfg(feature = "mpi")]
    pub(crate) fn prefers_mpi(self) -> bool {
        self.launcher().is_some_and(|launcher| launcher.kind == Kind::Mpi)
            && self.text("RINGFOLD_ADDR").is_none()
    }

    pub(crate) fn tcp_options(self) -> Result<TcpOptions> {
        let missing = |variable, because: &str| problem(variable, format!("is not set, though {because} is"));
        let Some(launcher) = self.launcher() else {
            // Slurm sets its size in the shell of an allocation too, where no job is running yet.
            let mut hints = LAUNCHERS[..4]
                .iter()
                .map(|launcher| (launcher.rank, launcher.size))
                .chain([("RINGFOLD_RANK", "RINGFOLD_ADDR")]);
            return match hints.find(|(_, hint)| self.text(hint).is_some()) {
                Some((rank, hint)) => Err(missing(rank, hint)),
                None => Ok(TcpOptions::new(0, 1, "")),
            };
        };
        let rank = self.number(launcher.rank)?.unwrap_or_default();
        let size = self.number(launcher.size)?.ok_or_else(|| missing(launcher.size, launcher.rank))?;
        if !(1..=MAX_RANKS).contains(&size) {
            return Err(problem(launcher.size, format!("is {size}, and must be from 1 to {MAX_RANKS}")));
        }
        if rank >= size {
            return Err(problem(
                launcher.rank,
                format!("is {rank}, and must be below {}, which is {size}", launcher.size),
            ));
        }
        let address = if size == 1 { String::new() } else { self.address(launcher)? };
        Ok(TcpOptions {
            local_rank: self.number("RINGFOLD_LOCAL_RANK")?.or(self.number(launcher.local_rank)?),
            token: self.text("RINGFOLD_TOKEN").unwrap_or_default(),
            bind: self.text("RINGFOLD_BIND"),
            advertise: self.text("RINGFOLD_ADVERTISE"),
            ..TcpOptions::new(rank, size, address)
        })
    }

    fn address(self, launcher: Launcher) -> Result<String> {
        let missing = |variable, cure: &str| {
            problem(variable, format!("is not set, though {} is; {cure}", launcher.rank))
        };
        let give_address = "set RINGFOLD_ADDR to rank 0's host:port";
        if let Some(address) = self.text("RINGFOLD_ADDR") {
            return match super::tcp::split_address(&address) {
                Some((_, Some(1..))) => Ok(address),
                _ => Err(problem(
                    "RINGFOLD_ADDR",
                    format!("is {address:?}, which is not host:port or [IPv6]:port"),
                )),
            };
        }
        match launcher.kind {
            Kind::Torchrun => {
                let host = self.text("MASTER_ADDR").ok_or_else(|| missing("MASTER_ADDR", give_address))?;
                let port: u16 = self
                    .parsed("MASTER_PORT", "a port")?
                    .ok_or_else(|| missing("MASTER_PORT", give_address))?;
                // torchrun's agent may hold MASTER_PORT itself.
                let port = port.checked_add(1).ok_or_else(|| {
                    problem("MASTER_PORT", "is 65535, and ringfold needs the next port".into())
                })?;
                let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
                Ok(if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
            }
            Kind::Slurm => {
                const NODES: &str = "SLURM_STEP_NODELIST";
                let nodes = self.text(NODES).ok_or_else(|| missing(NODES, "start the program with srun"))?;
                let host = first_host(&nodes)
                    .ok_or_else(|| problem(NODES, format!("is {nodes:?}, which is not a host list")))?;
                // Steps that share a node need different ports, below those that Linux hands out.
                let (job, step) =
                    (self.number("SLURM_JOB_ID")?.unwrap_or(0), self.number("SLURM_STEP_ID")?.unwrap_or(0));
                Ok(format!("{host}:{}", 20_000 + (job % 10_000 * 17 + step % 10_000) % 10_000))
            }
            Kind::Mpi => Err(missing(
                "RINGFOLD_ADDR",
                &format!("build with the cargo feature `mpi`, or {give_address}"),
            )),
            Kind::Own | Kind::Kubernetes => Err(missing("RINGFOLD_ADDR", "set it to rank 0's host:port")),
        }
    }
}

fn problem(variable: &'static str, problem: String) -> Error {
    Error::Environment { variable, problem }
}

/// The first host of a Slurm list such as `rack[1-2]node[001,007-015],login`.
fn first_host(list: &str) -> Option<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn with<R>(variables: &str, read: impl Fn(Environment<'_>) -> R) -> R {
        let pairs: Vec<_> = variables.split(';').filter_map(|pair| pair.split_once('=')).collect();
        read(Environment(&|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())))
    }

    fn job(variables: &str) -> (usize, usize, Option<usize>, String) {
        let options = with(variables, |environment| environment.tcp_options()).unwrap();
        (options.rank, options.size, options.local_rank, options.address)
    }

    #[test]
    fn each_launcher_describes_a_job() {
        assert_eq!(job(""), (0, 1, None, String::new()));
        assert_eq!(job("SLURM_NTASKS=8;RANK="), (0, 1, None, String::new()));
        assert_eq!(
            job("RINGFOLD_RANK= 1 ;RINGFOLD_WORLD_SIZE=02;RINGFOLD_ADDR=[::1]:9\n"),
            (1, 2, None, "[::1]:9".into())
        );
        assert_eq!(
            job("RANK=3;WORLD_SIZE=4;LOCAL_RANK=1;MASTER_ADDR=::1;MASTER_PORT=29500"),
            (3, 4, Some(1), "[::1]:29501".into())
        );
        assert_eq!(
            job(
                "OMPI_COMM_WORLD_RANK=2;OMPI_COMM_WORLD_SIZE=3;OMPI_COMM_WORLD_LOCAL_RANK=0;RINGFOLD_ADDR=a:1"
            ),
            (2, 3, Some(0), "a:1".into())
        );
        assert_eq!(
            job("PMI_RANK=1;PMI_SIZE=2;MPI_LOCALRANKID=1;RINGFOLD_ADDR=a:1"),
            (1, 2, Some(1), "a:1".into())
        );
        assert_eq!(
            job("JOB_COMPLETION_INDEX=1;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=job-0.job:7"),
            (1, 2, None, "job-0.job:7".into())
        );
        let slurm = "SLURM_PROCID=5;SLURM_NTASKS=6;SLURM_LOCALID=2;SLURM_STEP_NODELIST=node[001,007-015];SLURM_JOB_ID=3;SLURM_STEP_ID=1";
        assert_eq!(job(slurm), (5, 6, Some(2), "node001:20052".into()));
        assert_eq!(
            job(&format!("{slurm};RANK=0;WORLD_SIZE=2;MASTER_ADDR=b;MASTER_PORT=1")),
            (0, 2, None, "b:2".into())
        );
    }

    #[test]
    fn a_partial_or_malformed_set_names_its_variable() {
        for (variables, culprit) in [
            ("RINGFOLD_RANK=0", "RINGFOLD_WORLD_SIZE"),
            ("RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
            ("RINGFOLD_ADDR=a:1", "RINGFOLD_RANK"),
            ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_ADDR"),
            ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=host", "RINGFOLD_ADDR"),
            ("RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=2;RINGFOLD_ADDR=::1:80", "RINGFOLD_ADDR"),
            ("RINGFOLD_RANK=-1;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
            ("RINGFOLD_RANK=2;RINGFOLD_WORLD_SIZE=2", "RINGFOLD_RANK"),
            ("RANK=0;WORLD_SIZE=5000", "WORLD_SIZE"),
            ("RANK=0;WORLD_SIZE=2;MASTER_ADDR=a", "MASTER_PORT"),
            ("SLURM_PROCID=0;SLURM_NTASKS=2", "SLURM_STEP_NODELIST"),
            ("SLURM_PROCID=0;SLURM_NTASKS=2;SLURM_STEP_NODELIST=a[1", "SLURM_STEP_NODELIST"),
            ("JOB_COMPLETION_INDEX=0", "RINGFOLD_WORLD_SIZE"),
        ] {
            let error = with(variables, |environment| environment.tcp_options()).unwrap_err();
            assert!(
                matches!(error, Error::Environment { variable, .. } if variable == culprit),
                "{variables}: {error}"
            );
        }
    }

    #[test]
    fn timeouts_are_positive_seconds() {
        let timeout =
            |text: &str| with(&format!("RINGFOLD_TIMEOUT={text}"), |environment| environment.timeout());
        assert_eq!(timeout(" 1.5 ").unwrap(), Some(Duration::from_millis(1500)));
        assert!(["0", "-1", "5m", "nan", "inf"].iter().all(|text| timeout(text).is_err()));
    }

    #[test]
    fn slurm_host_lists() {
        for (list, first) in
            [("a", "a"), ("a,b[1-2]", "a"), ("r[1-2]n[08-11],x", "r1n08"), ("n[3,5]-ib", "n3-ib")]
        {
            assert_eq!(first_host(list).as_deref(), Some(first));
        }
    }
}
