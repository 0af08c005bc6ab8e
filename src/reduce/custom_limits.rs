//! Limits on a caller's WGSL, past which compilers and drivers crash or give wrong results.

use naga::{Block, Module, Statement, proc::Layouter};

use crate::{Gpu, Result, error::check_limit};

/// The largest record that a custom operator folds.
pub(crate) const MAX_RECORD_BYTES: u64 = 1024;

const MAX_SOURCE_BYTES: u64 = 256 << 10;

/// SPIR-V allows 1,023.
const MAX_DEPTH: u64 = 1000;

/// Past 80 levels, of which the kernel and the driver take some, lavapipe ignores branches' conditions.
const MAX_LAVAPIPE_DEPTH: u64 = 76;

/// Drivers keep each thread's variables on a stack of a fixed size.
const MAX_VARIABLE_BYTES: u64 = 64 << 10;

/// Drivers inline every call, so a short text can stand for an enormous program.
const MAX_STATEMENTS: u64 = 1 << 18;

pub(super) fn check_source(source: &str) -> Result<()> {
    check_limit("the size of an operator's WGSL in bytes", source.len() as u64, MAX_SOURCE_BYTES)
}

pub(super) fn check_depth_on(gpu: &Gpu, depth: u64) -> Result<()> {
    if depth > MAX_LAVAPIPE_DEPTH && gpu.tuning().offers.is_lavapipe {
        check_limit("on lavapipe, the depth of an operator's branches and loops", depth, MAX_LAVAPIPE_DEPTH)?;
    }
    Ok(())
}

/// Returns the depth of the deepest branch, and the statements of the longest function. `module` has been validated.
pub(super) fn check_module(module: &Module, layouts: &Layouter) -> Result<(u64, u64)> {
    let size = |ty| u64::from(layouts[ty].size);
    let locals = module.functions.iter().flat_map(|(_, function)| function.local_variables.iter());
    let variables = locals
        .map(|(_, local)| size(local.ty))
        .chain(module.global_variables.iter().map(|(_, global)| size(global.ty)));
    // A value needs room even if no variable holds it.
    let largest_value = module.types.iter().map(|(ty, _)| size(ty)).max().unwrap_or(0);
    check_limit(
        "the size of an operator's variables in bytes",
        largest_value.max(variables.sum()),
        MAX_VARIABLE_BYTES,
    )?;

    // naga lists each function after those that it calls.
    let mut functions = Vec::new();
    for (_, function) in module.functions.iter() {
        let extent = Extent::of_block(&function.body, &functions);
        check_limit(
            "the depth of an operator's branches and loops, where each `else if` is one deeper,",
            extent.depth,
            MAX_DEPTH,
        )?;
        check_limit(
            "the number of an operator's statements, with its calls inlined,",
            extent.statements,
            MAX_STATEMENTS,
        )?;
        functions.push(Extent { returns: false, ..extent });
    }
    let most = |of: fn(&Extent) -> u64| functions.iter().map(of).max().unwrap_or(0);
    Ok((most(|extent| extent.depth), most(|extent| extent.statements)))
}

/// The size of some code once its calls are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: u64,
    statements: u64,
    returns: bool,
}

impl Extent {
    fn of_block(block: &Block, functions: &[Self]) -> Self {
        Self::in_sequence(block.iter().map(|statement| Self::of_statement(statement, functions)))
    }

    fn in_sequence(parts: impl Iterator<Item = Self>) -> Self {
        let (mut total, mut early_returns) = (Self::default(), 0);
        for extent in parts {
            // Drivers turn what follows a conditional return into its `else`.
            total = total.beside(Self { depth: extent.depth + early_returns, ..extent });
            early_returns += u64::from(extent.returns);
        }
        total
    }

    fn of_statement(statement: &Statement, functions: &[Self]) -> Self {
        let one = Self { statements: 1, ..Self::default() };
        let blocks = match statement {
            Statement::If { accept, reject, .. } => [accept, reject],
            Statement::Loop { body, continuing, .. } => [body, continuing],
            // Drivers turn it into a row of conditions, one for each case.
            Statement::Switch { cases, .. } => {
                let inner = Self::in_sequence(cases.iter().map(|case| Self::of_block(&case.body, functions)));
                return Self { depth: inner.depth + 1, ..one.beside(inner) };
            }
            Statement::Block(block) => return Self::of_block(block, functions),
            Statement::Call { function, .. } => return one.beside(functions[function.index()]),
            other => return Self { returns: matches!(other, Statement::Return { .. }), ..one },
        };
        let inner = blocks.into_iter().map(|block| Self::of_block(block, functions)).fold(one, Self::beside);
        Self { depth: inner.depth + 1, ..inner }
    }

    fn beside(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            statements: self.statements + other.statements,
            returns: self.returns || other.returns,
        }
    }
}
