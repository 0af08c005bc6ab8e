//! Starting ranks as real processes, and links between them that can be slowed or cut.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::{Child, ChildStdout, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

pub const ARGUMENTS: [&str; 4] = ["--ignored", "--exact", "worker::rank_main", "--nocapture"];

/// Tests read the lines that start with this.
pub const MARK: &str = ">> ";

pub fn report(text: &str) {
    // One write, so that ranks that share a pipe do not mix their lines.
    std::io::stdout().write_all(format!("\n{MARK}{text}\n").as_bytes()).unwrap();
}

pub const SOCKETS_ALONE: (&str, &str) = ("RINGFOLD_SHARED_MEMORY", "0");

/// A free port below those that the system hands out, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    free_ports(1)
}

/// The first of `count` in a row.
pub fn free_ports(count: u16) -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = |_| {
        10_000 + ((std::process::id() % 10 * 1000 + NEXT.fetch_add(count.into(), SeqCst)) % 10_000) as u16
    };
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..1000).map(next).find(|&first| (first..first + count).all(is_free)).unwrap()
}

pub fn loopback() -> String {
    format!("127.0.0.1:{}", free_port())
}

pub fn this_binary() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

/// This binary, under the arguments of `ulimit`.
#[cfg(unix)]
pub fn limited_binary(limit: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\"")])
        .arg(std::env::current_exe().unwrap());
    command
}

pub fn as_rank<'a>(command: &'a mut Command, address: &str, rank: usize, size: usize) -> &'a mut Command {
    command.envs([
        ("RINGFOLD_RANK", &*rank.to_string()),
        ("RINGFOLD_WORLD_SIZE", &size.to_string()),
        ("RINGFOLD_ADDR", address),
        ("RINGFOLD_TIMEOUT", "60"),
    ])
}

/// It is killed when dropped.
pub struct Process {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn spawn(command: &mut Command, scenario: &str) -> Self {
        let mut child = command
            .args(ARGUMENTS)
            .env("RINGFOLD_TEST_SCENARIO", scenario)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// One rank of a TCP job. `variables` override the usual ones.
    pub fn rank(scenario: &str, address: &str, rank: usize, size: usize, variables: &[(&str, &str)]) -> Self {
        Self::spawn(
            as_rank(&mut this_binary(), address, rank, size).envs(variables.iter().copied()),
            scenario,
        )
    }

    /// All ranks, with rank 0 started last.
    pub fn job(scenario: &str, address: &str, size: usize, variables: &[(&str, &str)]) -> Vec<Self> {
        let mut ranks: Vec<_> =
            (0..size).rev().map(|rank| Self::rank(scenario, address, rank, size, variables)).collect();
        ranks.reverse();
        ranks
    }

    pub fn next_report(&mut self) -> Option<String> {
        (&mut self.output)
            .lines()
            .map_while(Result::ok)
            .find_map(|line| Some(line.split_once(MARK)?.1.to_owned()))
    }

    pub fn await_join(&mut self) {
        assert_eq!(self.next_report().as_deref(), Some("joined"));
    }

    /// What the rank returned, or its error.
    pub fn outcome(&mut self) -> Option<String> {
        std::iter::from_fn(|| self.next_report()).find(|report| report != "joined")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn expect_all<'a>(ranks: impl IntoIterator<Item = &'a mut Process>, text: &str) {
    for rank in ranks {
        let outcome = rank.outcome().expect("the rank ended without a report");
        assert!(
            if text == "ok" { outcome == text } else { outcome.contains(text) },
            "{outcome:?} lacks {text:?}"
        );
    }
}

/// Forwards connections on loopback, and records what passes.
pub struct Relay {
    pub address: String,
    /// Once set, bytes vanish and nothing is closed.
    pub cut: Arc<AtomicBool>,
    pub seen: Arc<std::sync::Mutex<Vec<u8>>>,
}

impl Relay {
    /// Takes `connections` connections, and pauses after each 16 KiB.
    pub fn start(target: &str, connections: usize, pause: Duration) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            cut: Arc::default(),
            seen: Arc::default(),
        };
        let (cut, seen) = (relay.cut.clone(), relay.seen.clone());
        let pump = move |mut from: TcpStream, mut to: TcpStream| {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                seen.lock().unwrap().extend(&buffer[..count.min(256)]);
                if !cut.load(SeqCst) && to.write_all(&buffer[..count]).is_err() {
                    break;
                }
                thread::sleep(pause);
            }
            if !cut.load(SeqCst) {
                let _ = to.shutdown(Shutdown::Write);
            }
        };
        thread::spawn(move || {
            for caller in listener.incoming().take(connections).flatten() {
                let callee = connect(&target);
                for (from, to) in [(&caller, &callee), (&callee, &caller)] {
                    let (pump, from, to) = (pump.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || pump(from, to));
                }
            }
        });
        relay
    }
}

/// Waits for a listener that a process is about to open.
pub fn connect(address: &str) -> TcpStream {
    let attempt =
        |_| TcpStream::connect(address).inspect_err(|_| thread::sleep(Duration::from_millis(10))).ok();
    (0..3000).find_map(attempt).expect("nothing listens there")
}
