//! Jobs in network namespaces that the tests make. They need root and iproute2, and `.ci/run` runs them.

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::Mutex,
    thread::sleep,
    time::Duration,
};

use crate::{processes::*, worker::PAYLOAD};

/// Two machines on one cable, at 10.77.0.1 and 10.77.0.2.
pub struct Machines([String; 2]);

impl Machines {
    pub fn new(test: &str) -> Self {
        let this = Self([0, 1].map(|index| format!("ringfold-{}-{test}-{index}", std::process::id())));
        for name in &this.0 {
            assert!(Command::new("ip").args(["netns", "add", name]).status().unwrap().success());
        }
        this.run(0, &format!("ip link add name eth0 type veth peer name eth0 netns {}", this.0[1]));
        for index in 0..2 {
            this.run(index, &format!("ip address add 10.77.0.{}/24 dev eth0", index + 1));
            this.run(index, "ip link set eth0 up && ip link set lo up");
        }
        this
    }

    /// Each also has mounts of its own.
    fn shell(&self, machine: usize, script: &str) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.0[machine], "sh", "-c", script]);
        command
    }

    pub fn run(&self, machine: usize, script: &str) -> String {
        let output = self.shell(machine, script).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// This binary, after the shell command `before`.
    pub fn binary(&self, machine: usize, before: &str) -> Command {
        let mut command = self.shell(machine, &format!("{before} && exec \"$0\" \"$@\""));
        command.arg(std::env::current_exe().unwrap()).env("RINGFOLD_TOKEN", "sesame");
        command
    }

    fn rank(&self, scenario: &str, address: &str, rank: usize, variables: &[(&str, &str)]) -> Process {
        let mut command = self.binary(rank, "true");
        Process::spawn(as_rank(&mut command, address, rank, 2).envs(variables.iter().copied()), scenario)
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.0.iter().for_each(|name| _ = Command::new("ip").args(["netns", "delete", name]).status());
    }
}

#[test]
#[ignore = "needs root"]
fn an_address_that_rank_0_cannot_bind_names_the_cure() {
    let machines = Machines::new("service");
    let error = "the job at 10.77.0.9:29400 cannot listen on 10.77.0.9:29400";
    let outcome = machines.rank("sum", "10.77.0.9:29400", 0, &[]).outcome().unwrap();
    assert!(outcome.contains(error) && outcome.contains("set RINGFOLD_BIND"), "{outcome}");
    // As a service would, the address leads to rank 0 only once it listens.
    let host = machines.rank("sum", "10.77.0.9:29400", 0, &[("RINGFOLD_BIND", "0.0.0.0")]);
    assert!((0..3000).any(|_| machines.run(0, "sleep 0.01; ss -ltn").contains(":29400")));
    machines.run(0, "ip address add 10.77.0.9/24 dev eth0");
    expect_all(
        &mut [host, machines.rank("sum", "10.77.0.9:29400", 1, &[("RINGFOLD_BIND", "0.0.0.0")])],
        "ok",
    );
}

#[test]
#[ignore = "needs root"]
fn a_rank_that_waits_does_not_connect_to_itself() {
    let machines = Machines::new("self");
    machines.run(0, "echo 40000 40007 >/proc/sys/net/ipv4/ip_local_port_range");
    let start =
        |rank| Process::spawn(as_rank(&mut machines.binary(0, "true"), "127.0.0.1:40002", rank, 2), "sum");
    let waiting = start(1);
    sleep(Duration::from_secs(3));
    expect_all(&mut [start(0), waiting], "ok");
}

#[test]
#[ignore = "needs root"]
fn a_host_whose_own_name_is_loopback_is_reached_from_elsewhere() {
    let machines = Machines::new("hosts");
    let files = ["127.0.1.1", "10.77.0.1"].map(|address| {
        let path = format!("{}/hosts-{}-{address}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        fs::write(&path, format!("127.0.0.1 localhost\n{address} node0\n")).unwrap();
        path
    });
    let start = |rank: usize| {
        let mut command = machines.binary(rank / 2, "mount --bind \"$HOSTS\" /etc/hosts");
        Process::spawn(as_rank(command.env("HOSTS", &files[rank / 2]), "node0:29400", rank, 4), "local rank")
    };
    assert_eq!([0, 1, 2, 3].map(start).map(|mut rank| rank.outcome().unwrap()), ["0", "1", "0", "1"]);
    files.iter().for_each(|path| fs::remove_file(path).unwrap());
}

#[test]
#[ignore = "needs root"]
fn idle_connections_are_probed_and_a_dead_machine_is_noticed() {
    let machines = Machines::new("idle");
    let mut ranks = [0, 1]
        .map(|rank| machines.rank("rank 1 idles", "10.77.0.1:29400", rank, &[("RINGFOLD_TIMEOUT", "19")]));
    ranks.iter_mut().for_each(Process::await_join);
    let packets =
        || machines.run(1, "cat /sys/class/net/eth0/statistics/tx_packets").trim().parse::<u32>().unwrap();
    sleep(Duration::from_secs(1));
    let before = packets();
    sleep(Duration::from_secs(3));
    assert!(packets() >= before + 4);
    // Its packets vanish, and nothing is closed.
    machines.run(1, "ip address flush dev eth0");
    expect_all(&mut ranks[..1], "rank 1 failed: its process ended, or its link broke");
}

/// The scenario `tap`: it stands between rank 1 and rank 0's machine, says whether it saw the payload, and may change
/// one byte of the data.
pub fn tap() -> ringfold::Result<String> {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:29400")?, Mutex::new(Vec::new()));
    let changed = std::env::var("CHANGED_BYTE").map_or(usize::MAX, |at| at.parse().unwrap());
    let pump = |mut from: TcpStream, mut to: TcpStream| {
        let (mut bytes, mut buffer) = (Vec::new(), [0; 16 << 10]);
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let first = bytes.len();
            bytes.extend(&buffer[..count]);
            bytes.get_mut(changed).filter(|_| changed >= first).into_iter().for_each(|byte| *byte ^= 1);
            _ = to.write_all(&bytes[first..]);
        }
        _ = to.shutdown(Shutdown::Write);
        seen.lock().unwrap().extend(bytes);
    };
    std::thread::scope(|scope| {
        // One connection for news, and one for data.
        for caller in listener.incoming().take(2).flatten() {
            let callee = connect("10.77.0.1:29400");
            for (from, to) in [(&caller, &callee), (&callee, &caller)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                scope.spawn(move || pump(from, to));
            }
        }
    });
    let seen = seen.into_inner().unwrap();
    Ok(format!("{} MB, payload {}", seen.len() / 1_000_000, seen.windows(16).any(|bytes| bytes == PAYLOAD)))
}

#[test]
#[ignore = "needs root"]
fn between_machines_nobody_reads_or_changes_the_data_unless_encryption_is_off() {
    let machines = Machines::new("tap");
    let run = |encryption, changed: Option<&str>| {
        let mut tap =
            Process::spawn(machines.binary(1, "true").envs(changed.map(|at| ("CHANGED_BYTE", at))), "tap");
        let variables = [("RINGFOLD_ENCRYPTION", encryption), ("RINGFOLD_ADVERTISE", "10.77.0.2")];
        let outcomes = [(0, "10.77.0.1:29400"), (1, "127.0.0.1:29400")]
            .map(|(rank, address)| machines.rank("known payload", address, rank, &variables))
            .map(|mut rank| rank.outcome().unwrap());
        (outcomes, tap.outcome().unwrap())
    };
    assert_eq!(run("", None), (["ok", "ok"].map(String::from), "1 MB, payload false".into()));
    assert_eq!(run("off", None), (["ok", "ok"].map(String::from), "1 MB, payload true".into()));
    let outcomes = run("", Some("300000")).0;
    assert!(
        outcomes.iter().all(|outcome| outcome.contains("a message was changed on its way")),
        "{outcomes:?}"
    );
    assert_eq!(run("off", Some("300000")).0[1], "wrong data");
}
