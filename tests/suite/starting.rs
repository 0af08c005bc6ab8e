//! Starting jobs of real processes on loopback, as launchers and faults make that hard.

use std::net::TcpListener;
#[cfg(unix)]
use std::time::Duration;

use ringfold::{Error, TcpOptions};

use crate::{processes::*, support::*};

/// `variables` are `NAME=VALUE`, with semicolons between.
fn launched(scenario: &str, variables: &str) -> Process {
    let variables = variables.split(';').map(|pair| pair.split_once('=').unwrap());
    Process::spawn(this_binary().env("RINGFOLD_TIMEOUT", "30").envs(variables), scenario)
}

fn torchrun(rank: usize, port: u16) -> String {
    format!("RANK={rank};WORLD_SIZE=2;MASTER_ADDR=127.0.0.1;MASTER_PORT={port};TORCHELASTIC_RUN_ID=none")
}

fn srun(rank: usize, job: u32, step: u32) -> String {
    format!(
        "SLURM_PROCID={rank};SLURM_NTASKS=2;SLURM_STEP_NODELIST=localhost;SLURM_JOB_ID={job};SLURM_STEP_ID={step}"
    )
}

#[test]
fn a_job_of_one_rank_keeps_its_local_rank() {
    for variables in [
        "RINGFOLD_LOCAL_RANK=3",
        "RINGFOLD_RANK=0;RINGFOLD_WORLD_SIZE=1;RINGFOLD_LOCAL_RANK=3",
        "RANK=0;WORLD_SIZE=1;LOCAL_RANK=3",
        // A batch script.
        "SLURM_PROCID=0;SLURM_JOB_ID=7;SLURM_LOCALID=0;RINGFOLD_LOCAL_RANK=3",
    ] {
        assert_eq!(launched("local rank", variables).outcome().unwrap(), "3", "{variables}");
    }
    assert_eq!(job().join_tcp(&TcpOptions::new(0, 1, "").local_rank(2)).unwrap().local_rank(), 2);
}

#[test]
fn leftover_variables_do_not_make_jobs_of_one_rank() {
    let mut rank = launched("sum", "RANK=0;WORLD_SIZE=1;OMPI_COMM_WORLD_RANK=1;OMPI_COMM_WORLD_SIZE=2");
    expect_all([&mut rank], "WORLD_SIZE is 1, but OMPI_COMM_WORLD_SIZE is 2");
}

#[test]
fn srun_with_an_interface_that_mpi_does_not_know_runs_over_tcp() {
    let job = std::process::id();
    let with_pmix = |rank| launched("size", &format!("{};PMIX_RANK={rank}", srun(rank, job, 1)));
    expect_all(&mut [0, 1].map(with_pmix), "2 ranks");
}

#[test]
fn jobs_whose_launchers_give_one_port_both_run_and_never_mix() {
    let job = std::process::id();
    // The first job's rank 0 has the port, and waits for a rank 1, while all of the second job runs.
    let mut first = vec![launched("size", &srun(0, job, 17))];
    drop(connect(&format!("localhost:{}", 20_000 + (job % 10_000 * 17 + 17) % 10_000)));
    expect_all(&mut [1, 0].map(|rank| launched("sum", &srun(rank, job + 1, 0))), "ok");
    first.push(launched("size", &srun(1, job, 17)));
    expect_all(&mut first, "2 ranks");

    // Another torchrun's agent, which never answers.
    let agent = TcpListener::bind(loopback()).unwrap();
    let port = agent.local_addr().unwrap().port() - 1;
    expect_all(&mut [1, 0].map(|rank| launched("sum", &torchrun(rank, port))), "ok");
}

#[test]
fn a_second_rank_0_does_not_take_a_spare_port() {
    let port = free_port();
    let _first = launched("sum", &torchrun(0, port - 1));
    drop(connect(&format!("127.0.0.1:{port}")));
    expect_all([&mut launched("sum", &torchrun(0, port - 1))], "second rank 0");
}

#[test]
fn a_job_starts_again_at_once_while_rank_0_is_late_to_leave() {
    expect_all(&mut Process::job("200 jobs, some late", &loopback(), 3, &[]), "ok");
}

#[test]
#[ignore = "takes a minute; scripts/stress runs it"]
fn a_job_starts_200_times_while_rank_0_is_late_to_leave() {
    expect_all(&mut Process::job("200 jobs, all late", &loopback(), 2, &[]), "ok");
}

#[cfg(unix)]
#[test]
fn a_shortage_of_descriptors_is_named_on_every_rank_at_once() {
    // The first runs out while ranks arrive, and the second as they open their data connections.
    for limit in [14, 22] {
        let address = loopback();
        let mut ranks: Vec<_> =
            (1..12).map(|rank| Process::rank("some sums", &address, rank, 12, &[])).collect();
        let mut limited = limited_binary(&format!("-n {limit}"));
        ranks.push(Process::spawn(as_rank(&mut limited, &address, 0, 12), "some sums"));
        let cause = "rank 0 is out of file descriptors (Too many open files (os error 24))";
        expect_all(
            &mut ranks,
            &format!("{cause}: its limit is {limit}, and a job of 12 ranks needs up to 32"),
        );
    }
    let address = loopback();
    // With the three standard streams.
    let enough =
        |rank| Process::spawn(as_rank(&mut limited_binary("-n 35"), &address, rank, 12), "all to all");
    expect_all(&mut (0..12).map(enough).collect::<Vec<_>>(), "ok");
}

#[test]
fn ranks_share_a_range_of_ports() {
    let first = free_ports(3);
    let (address, range) = (format!("127.0.0.1:{first}"), format!("{first}-{}", first + 2));
    let mut ranks = Process::job("many sums", &address, 3, &[("RINGFOLD_BIND", &range)]);
    ranks.iter_mut().for_each(Process::await_join);
    assert!((first..first + 3).all(|port| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()));
    drop(ranks);
    let too_few = format!("127.0.0.1:{range}");
    expect_all(
        &mut Process::job("sum", &address, 4, &[("RINGFOLD_BIND", &too_few)]),
        "is in use; give RINGFOLD_BIND a range",
    );
}

#[test]
fn an_address_is_trimmed_or_refused_at_once() {
    expect_all(&mut Process::job("sum", &format!(" localhost : {}", free_port()), 2, &[]), "ok");
    expect_all(
        [&mut Process::rank("sum", "local host:1", 1, 2, &[])],
        "RINGFOLD_ADDR is \"local host:1\", which",
    );
    for options in [
        TcpOptions::new(1, 2, "a..b:1"),
        TcpOptions::new(1, 2, loopback()).bind("9-7"),
        TcpOptions::new(1, 2, loopback()).bind("29400:29407"),
    ] {
        assert_error!(job().join_tcp(&options), Error::InvalidArgument { .. });
    }
}

#[cfg(unix)]
#[test]
fn survivors_return_errors_where_sigpipe_would_kill() {
    for variables in [&[][..], &[SOCKETS_ALONE]].repeat(8) {
        let mut ranks = Process::job("broadcasts with SIGPIPE", &loopback(), 3, variables);
        ranks.iter_mut().for_each(Process::await_join);
        std::thread::sleep(Duration::from_millis(20));
        drop(ranks.remove(1));
        expect_all(&mut ranks, "rank 1 failed");
    }
}

#[test]
fn the_culprit_is_named_after_rank_0_has_left() {
    for victim in 1..7 {
        let mut ranks = Process::job("sums without rank 0", &loopback(), 7, &[]);
        expect_all([&mut ranks.remove(0)], "ok");
        drop(ranks.remove(victim - 1));
        expect_all(&mut ranks, &format!("rank {victim} failed"));
    }
    // These ranks have no connection yet to the one that they wait for.
    let mut ranks = Process::job("waits for rank 6 without rank 0", &loopback(), 7, &[]);
    expect_all([&mut ranks.remove(0)], "ok");
    drop(ranks.pop());
    expect_all(&mut ranks, "rank 6 failed");
}
