//! The `ringfold` command.

use std::process::Command;

use serde_json::Value;

/// Whether it succeeded, and what it wrote to each stream.
fn ringfold(arguments: &str, variables: &[(&str, &str)]) -> (bool, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_ringfold"))
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .args(arguments.split(' '))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn json(arguments: &str) -> Vec<Value> {
    let (success, out, err) = ringfold(&format!("bench {arguments} -n 2 -w 1 --json"), &[]);
    assert!(success, "{arguments}: {err}");
    let lines: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["wrong"] == 0 && line["time_us"].as_f64().unwrap() > 0.0), "{out}");
    lines
}

#[test]
fn info_says_which_types_are_native_or_what_to_install() {
    let (success, out, _) = ringfold("info", &[]);
    assert!(
        success && out.lines().any(|line| line.starts_with("native types") && line.contains("f32")),
        "{out}"
    );
    if cfg!(target_os = "linux") {
        let (success, _, err) =
            ringfold("info", &[("VK_ICD_FILENAMES", "/none"), ("VK_DRIVER_FILES", "/none")]);
        assert!(!success && err.contains("mesa-vulkan-drivers"), "{err}");
    }
}

#[test]
fn every_collective_reports_its_bus_bandwidth() {
    for (collective, factor, count) in [
        ("all-reduce", 1.5, 512),
        ("reduce -r 3", 1.0, 512),
        ("reduce-scatter", 0.75, 128),
        ("broadcast", 1.0, 512),
        ("all-gather", 0.75, 128),
        ("all-gather-v", 0.75, 128),
        ("gather -r 1", 0.75, 128),
        ("scatter -r 2", 0.75, 128),
        ("all-to-all", 0.75, 128),
        ("send-recv", 1.0, 512),
    ] {
        for memory in ["device", "HOST"] {
            let lines =
                json(&format!("{collective} --ranks 4 --memory {memory} -b 4K -e 64k -f 16 -d Int64"));
            let number = |key: &str| lines[0][key].as_f64().unwrap();
            assert_eq!(
                (lines.len(), number("bytes"), number("count"), lines[0]["type"].as_str()),
                (2, 4096.0, count.into(), Some("i64"))
            );
            assert!(
                (number("algbw") * number("time_us") / 4.096 - 1.0).abs() < 1e-9
                    && (number("busbw") / number("algbw") - factor).abs() < 1e-9
            );
        }
    }
}

#[test]
fn bench_starts_processes_on_each_transport() {
    for transport in
        ["tcp", "shm", "mpi"].into_iter().filter(|&transport| transport != "mpi" || cfg!(feature = "mpi"))
    {
        let lines = json(&format!(
            "all-reduce --ranks 3 --transport {transport} --memory host -b 100K -e 100K -d all -o all"
        ));
        assert_eq!(
            (lines.len(), &lines[0]["ranks"], &lines[0]["transport"]),
            (116, &3.into(), &transport.into())
        );
    }
}

#[test]
fn the_flags_of_nccl_tests_are_taken() {
    let column = |arguments: &str, key: &str| -> Vec<_> {
        json(&format!("{arguments} --memory host")).iter().map(|line| line[key].as_i64().unwrap()).collect()
    };
    assert_eq!(column("all-reduce -b 8 -e 32 -f 2 -g 8", "ranks"), [8; 3]);
    assert_eq!(column("all-gather -b 8 -e 8 -t 3 -g 2 -c 2 -m 4 -z 0", "ranks"), [6]);
    assert_eq!(column("all-reduce -b 1M -e 3M -f 1", "bytes"), [1 << 20, 2 << 20, 3 << 20]);
    assert_eq!(column("all-reduce -b 8 -e 30 -i 8", "bytes"), [8, 16, 24]);
    assert_eq!(column("broadcast -b 8 -e 8 -g 3 -r all", "root"), [0, 1, 2]);
    let (success, out, _) = ringfold("bench all-reduce --memory host -b 8 -e 8 -c 0 --json", &[]);
    assert!(success && out.contains("\"wrong\":null"), "{out}");
}

#[test]
fn under_a_launcher_a_benchmark_is_one_rank_of_its_job() {
    let address = crate::processes::loopback();
    let rank = |rank, flags| {
        let variables = [("RINGFOLD_RANK", rank), ("RINGFOLD_WORLD_SIZE", "3"), ("RINGFOLD_ADDR", &address)];
        ringfold(&format!("bench all-reduce --memory host -b 8 -e 8 --json{flags}"), &variables)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(rank("1", " -g 1").0));
        scope.spawn(|| assert!(rank("2", "").0));
        assert!(rank("0", "").1.contains("\"ranks\":3"));
    });
    assert!(rank("0", " --ranks 4").1.contains("\"ranks\":4"));
    assert!(rank("0", " -g 2").2.contains("-g and -t ask for 2 ranks in each process"));
}

#[test]
fn a_round_is_shown_by_kernel() {
    let (success, out, err) =
        ringfold("bench round --rows 5000 --features 3 --depth 3 -n 2 -w 0 --json", &[]);
    let lines: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(success && lines[0]["kernel"] == "round" && lines[0]["wrong"] == 0, "{out}{err}");
    if ringfold::Timer::new(&ringfold::Gpu::open().unwrap()).unwrap().uses_timestamps() {
        let share: f64 = lines[1..].iter().map(|line| line["share_of_round"].as_f64().unwrap()).sum();
        assert!(
            out.contains("round/histogram") && out.contains("round/search") && 0.0 < share && share <= 1.0,
            "{out}"
        );
    }
}

#[test]
fn kernels_are_timed_and_plotted() {
    let name = format!("fold-{}.svg", std::process::id());
    let plot = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(&name);
    assert_eq!(json(&format!("fold -b 4K -e 16K --plot {name}")).len(), 3);
    assert!(std::fs::read_to_string(&plot).unwrap().contains("device copy"));
    std::fs::remove_file(plot).unwrap();
    assert_eq!(json("partition --rows 5000 --depth 0,3").len(), 5);
    assert_eq!(json("histogram --rows 5000 --features 3").len(), 6);
    assert_eq!(json("search --rows 5000 --features 3 --depth 4").len(), 2);
}

#[test]
fn the_listed_settings_can_be_swept() {
    let (success, out, _) = ringfold("info --tuning --tune team_rows=16", &[]);
    let rows: Vec<Vec<_>> = out.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(success && rows.iter().any(|row| row.starts_with(&["partition", "team_rows", "16"])), "{out}");

    for bench in ["fold -b 4K -e 4K", "all-reduce --ranks 2 -b 4K -e 4K"] {
        let lines = json(&format!("{bench} --tune stream_items=1,8 --tune Team-Rows=4,8"));
        let tuned: Vec<_> = lines.iter().map(|line| line["tune"].clone()).collect();
        let expected = [(1, 4), (1, 8), (8, 4), (8, 8)]
            .map(|(items, rows)| serde_json::json!({ "stream_items": items, "team_rows": rows }));
        assert_eq!(tuned, expected, "{bench}");
    }
}

#[test]
fn a_listed_kernel_is_printed_as_whole_wgsl() {
    let (success, names, _) = ringfold("kernel --class hardware", &[]);
    assert!(success);
    for kernel in ["histogram_windows ", "search ", "fold_custom"] {
        let name = names.lines().find(|name| name.starts_with(kernel)).expect(kernel);
        let (success, text, err) = ringfold(&format!("kernel {name}"), &[]);
        assert!(success && text.contains(&format!("shaders/{}.wgsl", kernel.trim())), "{name}: {err}");
        assert_eq!(naga::front::wgsl::parse_str(&text).unwrap().entry_points.len(), 1);
    }
    assert!(ringfold("kernel Search", &[]).1.lines().filter(|name| name.starts_with("search ")).count() > 3);
    for (name, message) in [
        ("sort", "histogram_windows"),
        ("reset_rows ROWS=4", "shaders/reset_rows.wgsl:"),
        ("probe ROUNDZ", "ROUNDZ"),
    ] {
        let (success, _, err) = ringfold(&format!("kernel {name}"), &[]);
        assert!(!success && err.contains(message), "{name}: {err}");
    }
}

#[test]
fn listed_kernels_compile_and_run() {
    // The first two take no parameters.
    for start in crate::support::sweep([" probe", " stamp", " reset_rows"], [""]) {
        let (success, out, err) = ringfold(&format!("kernel --compile{start}"), &[]);
        let timed: Vec<_> = out.lines().map(|line| line.trim().split_once("  ").unwrap().1).collect();
        assert!(success && !timed.is_empty(), "{err}");
        assert!(timed.iter().all(|name| name.starts_with(start.trim())), "{out}");
    }
}

#[test]
fn bad_flags_say_what_is_wrong() {
    for (flags, message) in [
        ("all-reduce -d f128", "the choices are i8"),
        ("all-reduce -d f32 -o bxor", "f32 has no operator bit-xor"),
        ("all-reduce -b 2M -e 1M", "over the last"),
        ("all-reduce -b 4X", "such as 4096"),
        ("all-reduce -b 900G", "over the limit"),
        ("all-reduce --memory host -b 900G", "out of host memory"),
        // Each rank's part alone would fit.
        ("all-reduce --memory host --ranks 1000 -b 1G", "out of host memory"),
        ("histogram --rows 512M --features 65536", "out of host memory"),
        ("all-reduce -g 2 --ranks 3", "-g and -t ask for 2 ranks, and --ranks for 3"),
        ("all-reduce -i 0", "steps of 0 bytes"),
        ("all-reduce --baseline none.json", "cannot read none.json"),
        ("all-reduce --ranks 0", "--ranks"),
        ("broadcast --memory host -r 2", "root 2 is not among 2 ranks"),
        ("partition --rows 0", "--rows"),
        ("fold --tune items=4", "stream_items"),
        ("fold --tune stream_items=3", "one of [1, 2, 4"),
        ("fold --tune team_rows=4 --tune team_rows=8", "twice"),
    ] {
        let (success, _, err) = ringfold(&format!("bench {flags}"), &[]);
        assert!(!success && err.contains(message), "{flags}: {err}");
    }
    let (success, _, err) = ringfold("bench all-reduce --transport tcp", &[("RINGFOLD_RANK", "0")]);
    assert!(!success && err.contains("RINGFOLD_WORLD_SIZE"), "{err}");
}

#[test]
fn tracing_gives_a_line_for_each_call() {
    let arguments = "bench scatter --memory host -b 64 -e 64 -n 3 -w 1 -d u8";
    let (_, _, log) = ringfold(arguments, &[("RUST_LOG", "ringfold=trace")]);
    // The warm-up, the timed calls, and the one that is checked.
    assert_eq!(log.matches("rank 1 calls scatter(32 x u8, root 0, call ").count(), 5, "{log}");
}

#[test]
fn checks_can_be_chosen_and_followed_in_a_log() {
    let (success, out, err) = ringfold("check --json custom fusion", &[]);
    let lines = Vec::from_iter(out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| &line["check"])),
        ["shards and fusion", "custom operator"]
    );
    assert!(
        success && lines.iter().all(|line| line["passed"] == true) && err.contains("[1/2] custom operator"),
        "{err}"
    );
    let (success, _, err) = ringfold("check sorting", &[]);
    assert!(!success && err.contains("no check's name has \"sorting\""), "{err}");
}
