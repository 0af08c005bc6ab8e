//! Stand-ins for the Vulkan loader, which play drivers and machines that are not here.

use std::{ffi::CStr, fs, process::Command, sync::atomic::AtomicU32};

use tempfile::TempDir;

use crate::{
    processes::{Process, this_binary},
    support::gpu,
};

/// In a process that runs on a stand-in, one of that's counters.
pub fn counter(name: &CStr) -> &'static AtomicU32 {
    // SAFETY: a stand-in is never unloaded, and all that it exports besides functions is `atomic_uint`.
    unsafe {
        let loader = libc::dlopen(c"libvulkan.so.1".as_ptr(), libc::RTLD_NOW);
        libc::dlsym(loader, name.as_ptr()).cast::<AtomicU32>().as_ref().unwrap()
    }
}

pub struct Loader {
    pub folder: TempDir,
    /// For `LD_LIBRARY_PATH`. It keeps the caller's folders, which may hold the validation layers.
    pub library_path: String,
}

impl Loader {
    /// Builds `tests/suite/NAME_loader.c`.
    pub fn build(name: &str) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let _loads_the_loader = gpu();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let line = maps.lines().find(|line| line.contains("/libvulkan.so")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args([
            "-shared",
            "-fPIC",
            "-Wall",
            "-Werror",
            &format!("-DLOADER={:?}", &line[line.find('/').unwrap()..]),
        ]);
        let root =
            concat!(env!("CARGO_MANIFEST_DIR"), "/").to_owned() + if cfg!(wgpu30) { ".." } else { "." };
        compiler.arg(format!("{root}/tests/suite/{name}_loader.c"));
        assert!(
            compiler
                .args(["-ldl", "-Wl,-z,nodelete", "-o"])
                .arg(folder.path().join("libvulkan.so.1"))
                .status()
                .unwrap()
                .success()
        );
        let library_path =
            format!("{}:{}", folder.path().display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
        Self { folder, library_path: library_path.trim_end_matches(':').into() }
    }

    /// What a scenario of one process reports on this stand-in.
    pub fn outcome(&self, scenario: &str, variables: &[(&str, &str)]) -> String {
        let mut command = this_binary();
        command.env("LD_LIBRARY_PATH", &self.library_path).envs(variables.iter().copied());
        Process::spawn(&mut command, scenario)
            .outcome()
            .unwrap_or_else(|| panic!("{scenario} did not report"))
    }
}
