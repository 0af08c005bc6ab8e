// The first fault that any thread meets is kept for the host. `src/fault.rs` defines each FAULT_ constant,
// and says what its details are.

#needs fault

struct Fault {
    claimed: atomic<u32>,
    kind: u32,
    details: array<u32, 4>,
}

var<private> noted_kind: u32;
var<private> noted_details: vec4<u32>;

// Stays in registers: software drivers pay for a store in a hot loop even when it is not taken.
fn note_fault(happened: bool, kind: u32, details: vec4<u32>) -> bool {
    noted_kind = select(noted_kind, kind, happened);
    noted_details = select(noted_details, details, happened);
    return happened;
}

// For the details of a fault among four values: the first value that is `at_fault`.
fn culprit(values: vec4<u32>, at_fault: vec4<bool>) -> u32 {
    return select(select(select(values.w, values.z, at_fault.z), values.y, at_fault.y), values.x, at_fault.x);
}

fn report_fault() {
    if noted_kind != 0u && atomicOr(&fault.claimed, 1u) == 0u {
        fault.kind = noted_kind;
        fault.details = array(noted_details.x, noted_details.y, noted_details.z, noted_details.w);
    }
}
