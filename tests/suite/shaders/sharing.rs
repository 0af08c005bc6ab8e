//! Whatever passes between a kernel's threads is atomic.
//!
//! Apple's compiler may load a plain workgroup variable before the barrier that guards it. And naga marks no buffer
//! coherent, so on Vulkan a plain load may miss another thread's store even after a barrier.

use std::collections::BTreeSet;

use naga::{AddressSpace, Block, Expression, Function, Handle, Module, Statement, valid::ModuleInfo};

use super::{translation::every_variant, validate};

/// In these kernels and buffers, a thread reads only what no other has written.
const OWN_ELEMENTS: [(&str, &str); 3] =
    [("grow_step", "work"), ("plan", "work"), ("stable_sum", "block_lefts")];

fn statements(block: &Block) -> Vec<&Statement> {
    fn inner(statement: &Statement) -> Vec<&Block> {
        match statement {
            Statement::Block(block) => vec![block],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Loop { body, continuing, .. } => vec![body, continuing],
            Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
            _ => Vec::new(),
        }
    }
    block
        .iter()
        .flat_map(|statement| inner(statement).into_iter().flat_map(statements).chain([statement]))
        .collect()
}

/// The variables through which threads could pass plain data: any in workgroup memory and, in a kernel that has a
/// barrier, buffers that it both loads and stores.
fn plainly_shared(module: &Module, info: &ModuleInfo) -> BTreeSet<String> {
    let functions = (module.functions.iter().map(|(handle, function)| (function, &info[handle])))
        .chain([(&module.entry_points[0].function, info.get_entry_point(0))]);
    let (mut loaded, mut stored, mut has_barrier) = (BTreeSet::new(), BTreeSet::new(), false);
    for (function, types) in functions {
        let plain = |pointer: Handle<Expression>| {
            let is_atomic = types[pointer].ty.inner_with(&module.types).is_atomic_pointer(&module.types);
            global_of(function, pointer).filter(|_| !is_atomic)
        };
        for (_, expression) in function.expressions.iter() {
            if let &Expression::Load { pointer } = expression {
                loaded.extend(plain(pointer));
            }
        }
        for statement in statements(&function.body) {
            match *statement {
                Statement::Store { pointer, .. } => stored.extend(plain(pointer)),
                Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } => has_barrier = true,
                _ => {}
            }
        }
    }
    let is_shared = |(handle, global): &(_, &naga::GlobalVariable)| match global.space {
        AddressSpace::WorkGroup => loaded.contains(handle) || stored.contains(handle),
        AddressSpace::Storage { .. } => has_barrier && loaded.contains(handle) && stored.contains(handle),
        _ => false,
    };
    module.global_variables.iter().filter(is_shared).filter_map(|(_, global)| global.name.clone()).collect()
}

fn global_of(function: &Function, pointer: Handle<Expression>) -> Option<Handle<naga::GlobalVariable>> {
    match function.expressions[pointer] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => global_of(function, base),
        Expression::GlobalVariable(global) => Some(global),
        _ => None,
    }
}

fn check(name: &str, text: &str) -> BTreeSet<String> {
    let (module, info) = validate(name, text, naga::valid::Capabilities::all());
    plainly_shared(&module, &info)
}

#[test]
fn threads_share_only_atomics() {
    let mut found = BTreeSet::new();
    for entry in every_variant() {
        let names = check(&entry.variant.to_string(), &entry.variant.source().unwrap().text);
        found.extend(names.into_iter().map(|name| (entry.variant.entry_point, name)));
    }
    assert_eq!(found, BTreeSet::from(OWN_ELEMENTS.map(|(kernel, name)| (kernel, name.into()))));
}

#[test]
fn plain_sharing_is_found() {
    let text = "var<workgroup> flag: u32;
        var<workgroup> counts: array<atomic<u32>, 2>;
        @group(0) @binding(0) var<storage, read_write> items: array<vec2<u32>>;
        @group(0) @binding(1) var<storage, read_write> output: array<u32>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) local: u32) {
            if local == 0u { flag = 1u; items[1].x = 2u; }
            atomicStore(&counts[local], 1u);
            storageBarrier();
            output[local] = items[local].x + atomicLoad(&counts[1u - local]) + workgroupUniformLoad(&flag);
        }";
    assert_eq!(Vec::from_iter(check("the sample", text)), ["flag", "items"]);
}
