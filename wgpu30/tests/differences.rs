//! The suite's tests of all that `src/gpu/version.rs` does in its own way on wgpu 30.

#![expect(dead_code, reason = "these tests need only some of the suite's helpers")]

#[path = "../../tests/suite/buffers.rs"]
mod buffers;
#[path = "../../tests/suite/devices.rs"]
mod devices;
#[cfg(target_os = "linux")]
#[path = "../../tests/suite/dropped.rs"]
mod dropped;
#[cfg(target_os = "linux")]
#[path = "../../tests/suite/loaders.rs"]
mod loaders;
#[path = "../../tests/suite/numerics.rs"]
mod numerics;
#[cfg(target_os = "linux")]
#[path = "../../tests/suite/processes.rs"]
mod processes;
#[path = "../../tests/suite/support.rs"]
mod support;

#[cfg(target_os = "linux")]
mod worker {
    #[test]
    #[ignore = "other tests start it"]
    fn rank_main() {
        let outcome = match &*std::env::var("RINGFOLD_TEST_SCENARIO").unwrap() {
            "drop each" => crate::dropped::drop_each(),
            "wait" => crate::support::gpu().synchronize().map(|()| "ok".into()),
            other => panic!("there is no scenario {other}"),
        };
        crate::processes::report(&outcome.unwrap_or_else(|error| error.to_string()));
    }
}
