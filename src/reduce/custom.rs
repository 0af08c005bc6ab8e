//! Checking a caller's WGSL operator and joining it to the fold kernel.

use naga::{Module, SourceLocation, common::wgsl::TypeContext, valid};

use super::{
    MAX_RECORD_BYTES, custom_limits,
    kernels::{self, CustomParams},
};
use crate::{
    Error, Gpu, Result,
    element::Item,
    error::check_limit,
    gpu::{Kernel, resolver, with_stack_for},
};

/// An operator that has passed the checks which need no device.
#[derive(Clone)]
pub(super) struct Checked {
    kernel: Kernel<CustomParams>,
    depth: u64,
    /// Of folding one item, as far as its text shows.
    pub cost: u64,
}

impl Checked {
    /// The WGSL may need more than this device has, which must show before any data moves.
    pub(super) fn compile_for(&self, gpu: &Gpu) -> Result<Kernel<CustomParams>> {
        custom_limits::check_depth_on(gpu, self.depth)?;
        gpu.pipeline(&self.kernel.variant).map(|_| self.kernel.clone())
    }
}

pub(super) fn check_operator(source: &str, rust: Item) -> Result<Checked> {
    check_limit("a record's size in bytes", rust.size() as u64, MAX_RECORD_BYTES)?;
    custom_limits::check_source(source)?;
    with_stack_for(source, || check_and_join(source, rust))
}

fn check_and_join(source: &str, rust: Item) -> Result<Checked> {
    let size = rust.size();
    let module = check(source)?;
    let at = |span: naga::Span, message: String| located(Some(span.location(source)), message);
    if let Some((handle, _)) = module.global_variables.iter().find(|(_, global)| global.binding.is_some()) {
        return Err(at(module.global_variables.get_span(handle), "an operator cannot have bindings".into()));
    }
    let combine = module.functions.iter().find(|(_, function)| function.name.as_deref() == Some("combine"));
    let Some((handle, combine)) = combine.filter(|_| module.entry_points.is_empty()) else {
        return Err(located(
            None,
            "an operator needs `fn combine(a: X, b: X) -> X` and no entry point".into(),
        ));
    };
    let span = module.functions.get_span(handle);
    let item = match (&combine.arguments[..], &combine.result) {
        ([a, b], Some(result)) if a.ty == b.ty && a.ty == result.ty => a.ty,
        _ => return Err(at(span, "`combine` must take two values of one type and return that type".into())),
    };

    let mut layouts = naga::proc::Layouter::default();
    layouts.update(module.to_ctx()).map_err(|error| at(span, error.to_string()))?;
    let (depth, statements) = custom_limits::check_module(&module, &layouts)?;
    let (name, stride) = (module.to_ctx().type_to_string(item), layouts[item].to_stride() as usize);
    if stride != size || !size.is_multiple_of(4) {
        let message = format!(
            "`{name}` takes {stride} bytes in an array and the Rust type takes {size}; they need the same multiple of 4"
        );
        return Err(at(span, message));
    }
    // A vector or a struct may stand for a number that the device lacks; another number is a slip.
    if let (Item::Element(element), naga::TypeInner::Scalar(_)) = (rust, &module.types[item].inner)
        && name != element.to_string()
    {
        return Err(at(span, format!("`combine` works on `{name}`, and the Rust type is `{element}`")));
    }
    let kernel = kernels::custom(source, &name);
    // This also catches types that cannot be stored, such as `bool`.
    check(&kernel.variant.source()?.text).map_err(|error| match error {
        Error::Shader { message, .. } => at(span, message),
        other => other,
    })?;
    Ok(Checked { kernel, depth, cost: statements.max(size as u64 / 4) })
}

fn check(source: &str) -> Result<Module> {
    let module = naga::front::wgsl::parse_str(source)
        .map_err(|error| located(error.location(source), error.message().into()))?;
    // Whether the device has a capability shows when the pipeline is made.
    let mut validator = valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::all());
    validator.validate(&module).map_err(|error| {
        let (location, message) = resolver::explain(&error, source);
        located(location, message)
    })?;
    Ok(module)
}

fn located(location: Option<SourceLocation>, message: String) -> Error {
    let (line, column) = location.map_or((1, 1), |at| (at.line_number, at.line_position));
    Error::Shader { line, column, message }
}
