//! Which card each rank gets, on a machine of five driver files and four cards.

use std::process::Command;

use crate::{loaders::Loader, processes::*};

#[test]
#[ignore = "needs VK_ICD_FILENAMES to name one driver of one adapter; .ci/run runs it"]
fn ranks_get_the_jobs_cards_once_each() {
    let (loader, driver) = (Loader::build("cards"), std::env::var("VK_ICD_FILENAMES").unwrap());
    let copy = |index| {
        let path = loader.folder.path().join(format!("{index}.json"));
        std::fs::copy(&driver, &path).unwrap();
        path
    };
    let drivers = std::env::join_paths((0..5).map(copy)).unwrap();
    let machine = [
        ("LD_LIBRARY_PATH", loader.library_path.as_str()),
        ("VK_ICD_FILENAMES", drivers.to_str().unwrap()),
        ("BUSES", "55786"),
    ];
    let uuids = "GPU-08ab0000-0000-0000-0000-0000000000cd,GPU-06ab";
    for (settings, buses) in [
        (&[("RINGFOLD_DEVICES", "")][..], &[5, 7, 8, 6, 5][..]),
        (&[("CUDA_VISIBLE_DEVICES", "2,3")], &[7, 8]),
        (&[("CUDA_VISIBLE_DEVICES", uuids)], &[8, 6]),
        (&[("RINGFOLD_DEVICES", "0000:08:00.0, 1")], &[8, 6, 8]),
        (&[("IN_DOMAINS", "1"), ("CUDA_VISIBLE_DEVICES", "1,3")], &[6, 8]),
        (&[("IN_DOMAINS", "1"), ("RINGFOLD_DEVICES", "0007:00:00.0")], &[7]),
    ] {
        let mut ranks = Process::job("adapter", &loopback(), buses.len(), &[&machine[..], settings].concat());
        for (rank, bus) in ranks.iter_mut().zip(buses) {
            expect_all([rank], &format!("Card on bus {bus}"));
        }
    }
    let info = |list| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringfold"));
        let output = command
            .arg("info")
            .envs(machine)
            .env("CUDA_VISIBLE_DEVICES", list)
            .env_remove("RUST_LOG")
            .output()
            .unwrap();
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let [out, _] = info("3,1");
    let rows: Vec<Vec<_>> =
        out.lines().rev().take(4).map(|line| line.split_whitespace().take(3).collect()).collect();
    let expected = [
        ["3", "0000:08:00.0", "0"],
        ["2", "0000:07:00.0", "none"],
        ["1", "0000:06:00.0", "1"],
        ["0", "0000:05:00.0", "none"],
    ];
    assert_eq!(rows, expected);
    for list in ["GPU-8932f937", "4", "-1", ""] {
        let [out, error] = info(list);
        let names_both = error.contains("CUDA_VISIBLE_DEVICES") && error.contains("set RINGFOLD_DEVICES");
        assert!(out.is_empty() && names_both, "{list}: {error}");
    }
}

#[test]
#[ignore = "needs a machine whose only driver is a software one; .ci/run runs it"]
fn a_software_driver_is_only_for_a_job_that_was_given_no_gpu() {
    let opened = |variables: &[_]| Process::rank("adapter", &loopback(), 0, 1, variables).outcome().unwrap();
    let software = opened(&[]);
    for list in ["", "-1"] {
        assert_eq!(opened(&[("CUDA_VISIBLE_DEVICES", list)]), software);
    }
    assert!(
        opened(&[("CUDA_VISIBLE_DEVICES", "0,1")]).contains("CUDA_VISIBLE_DEVICES is \"0,1\", but no driver")
    );
    assert_eq!(opened(&[("CUDA_VISIBLE_DEVICES", "0,1"), ("WGPU_ADAPTER_NAME", &software)]), software);
}
