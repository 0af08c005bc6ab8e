//! Checks of every shader variant that need no device.

mod sharing;
mod sources;
mod translation;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

fn validate(name: &str, text: &str, allowed: Capabilities) -> (naga::Module, ModuleInfo) {
    let refuse = |report: String| -> ! { panic!("{name}: {report}") };
    let module =
        naga::front::wgsl::parse_str(text).unwrap_or_else(|error| refuse(error.emit_to_string(text)));
    let info = Validator::new(ValidationFlags::all(), allowed).validate(&module);
    (module, info.unwrap_or_else(|error| refuse(error.emit_to_string(text))))
}
