// The first fault that any thread meets is kept for the host; see `src/gpu/faults.rs`.

const FAULT_NODE_RANGE = 1u;
const FAULT_NODE_OVERLAP = 2u;
const FAULT_FEATURE = 3u;
const FAULT_CATEGORIES = 4u;
const FAULT_ROW = 5u;
const FAULT_BIN = 6u;
const FAULT_UNSORTED_ROW = 7u;
const FAULT_NOT_FINITE = 8u;
const FAULT_OVER_SCALE = 9u;
const FAULT_UNORDERED_NODES = 10u;
const FAULT_GAIN = 11u;
const FAULT_FLAGS = 12u;
const FAULT_SUMS = 13u;
const FAULT_JOB_ROWS = 14u;

struct Fault {
    claimed: atomic<u32>,
    kind: u32,
    details: array<u32, 4>,
}

@group(0) @binding(1) var<storage, read_write> fault: Fault;

var<private> noted_kind: u32;
var<private> noted_details: vec4<u32>;

// Stays in registers: software drivers pay for a store in a hot loop even when it is not taken.
fn note_fault(happened: bool, kind: u32, details: vec4<u32>) -> bool {
    noted_kind = select(noted_kind, kind, happened);
    noted_details = select(noted_details, details, happened);
    return happened;
}

fn report_fault() {
    if noted_kind != 0u && atomicOr(&fault.claimed, 1u) == 0u {
        fault.kind = noted_kind;
        fault.details = array(noted_details.x, noted_details.y, noted_details.z, noted_details.w);
    }
}
