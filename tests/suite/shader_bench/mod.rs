//! `ringfold bench shader`, and baselines.

mod baselines;
mod files;
mod references;
mod running;

use std::{fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

const SCALE: &str = "
struct Params { len: u32, offset: vec2<f32> }
override WIDTH: u32 = 64;
@id(7) override FACTOR: f32 = 2.0;
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(1) @binding(0) var<storage, read_write> output: array<f32>;
@group(1) @binding(1) var<storage, read_write> unused: array<f32>;

@compute @workgroup_size(WIDTH)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < params.len { output[id.x] = FACTOR * input[id.x] + params.offset.y; }
}";

fn kernel(declarations: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>; {declarations}
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            {body}
        }}"
    )
}

fn stirring(turns: u32) -> String {
    kernel(
        "",
        &format!(
            "var x = data[id.x]; for (var i = 0u; i < {turns}u; i++) {{ x = x * x + i; }} data[id.x] = x;"
        ),
    )
}

/// A shader from `input` to `output`, whose elements have this type.
fn map(element: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read> input: array<{element}>;
        @group(0) @binding(1) var<storage, read_write> output: array<{element}>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let i = id.x; if i < arrayLength(&output) {{ {body} }}
        }}"
    )
}

/// A folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::with_prefix("a folder ").unwrap()).with("scale.wgsl", SCALE)
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Whether it succeeded, its output, and its errors. A `+` stands for a space within an argument. Its input is `scale.wgsl`.
    fn bench(&self, arguments: &str) -> (bool, String, String) {
        let arguments = arguments.split(' ').map(|word| word.replace('+', " "));
        let output = Command::new(env!("CARGO_BIN_EXE_ringfold"))
            .current_dir(&self.0)
            .stdin(fs::File::open(self.0.path().join("scale.wgsl")).unwrap())
            .arg("bench")
            .args(arguments)
            .output()
            .unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        (output.status.success(), out, err)
    }

    fn json(&self, arguments: &str) -> Vec<Value> {
        let (success, out, err) = self.bench(&format!("shader {arguments} -n 3 -w 1 --json"));
        assert!(success, "{arguments}: {err}");
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What a run leaves in a binding.
    fn saved(&self, arguments: &str, binding: &str) -> Vec<f64> {
        self.json(&format!("{arguments} --save {binding}=saved.json"));
        serde_json::from_str(&self.read("saved.json")).unwrap()
    }

    fn fails(&self, arguments: &str, message: &str) {
        let (success, _, err) = self.bench(&format!("shader {arguments} -n 1 -w 0"));
        assert!(!success && err.contains(message), "{arguments}: {err}");
    }
}
