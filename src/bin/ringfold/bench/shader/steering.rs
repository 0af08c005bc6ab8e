//! Which of a shader's inputs serve as indices, or as bounds of loops. Large values there would take it out of its
//! arrays, or keep it from ending.
//!
//! This follows values through the whole module, whatever the order of its statements. In doubt, an input steers.

use std::collections::{BTreeSet, HashMap, HashSet};

use naga::{
    AddressSpace, BinaryOperator as Binary, Block, Expression, Function, Handle, Literal,
    MathFunction as Math, ScalarKind, Statement, valid::FunctionInfo,
};

use super::{
    binding::{Slot, slot},
    reflection::Shader,
};

/// A binding's floats, or its integers.
pub type Input = (Slot, bool);

/// After a shift of this many bits or more, what is left of a word is a small number.
const LONG_SHIFT: u32 = 20;

/// Where a value comes from.
#[derive(Clone, Default)]
struct Origins {
    /// It grows with these.
    size: BTreeSet<Input>,
    /// It says how these compare.
    truth: BTreeSet<Input>,
}

impl Origins {
    fn with(mut self, other: &Self) -> Self {
        self.size.extend(&other.size);
        self.truth.extend(&other.truth);
        self
    }
}

/// Functions go by their index, and entry points follow them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Global(usize),
    Local(usize, usize),
    Argument(usize, usize),
    Returned(usize),
    Expression(usize, usize),
}

struct Analysis<'a> {
    shader: &'a Shader,
    origins: HashMap<Place, Origins>,
    /// Variables that are shifted, divided or masked, so that a loop over one ends within a word's bits.
    shrinking: HashSet<Place>,
    steering: BTreeSet<Input>,
    has_grown: bool,
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    number: usize,
    function: &'a Function,
    info: &'a FunctionInfo,
}

impl Scope<'_> {
    /// The variable or the argument that an expression is part of.
    fn root(self, handle: Handle<Expression>) -> Option<Place> {
        match self.function.expressions[handle] {
            Expression::GlobalVariable(global) => Some(Place::Global(global.index())),
            Expression::LocalVariable(local) => Some(Place::Local(self.number, local.index())),
            Expression::FunctionArgument(index) => Some(Place::Argument(self.number, index as usize)),
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => self.root(base),
            Expression::Load { pointer } => self.root(pointer),
            _ => None,
        }
    }

    fn shrinks(self, value: Handle<Expression>) -> bool {
        matches!(
            self.function.expressions[value],
            Expression::Binary { op: Binary::ShiftRight | Binary::Divide | Binary::And, .. }
        )
    }
}

pub fn inputs(shader: &Shader) -> BTreeSet<Input> {
    let module = &shader.module;
    let functions = module.functions.iter().map(|(handle, function)| (function, &shader.info[handle]));
    let entries = (shader.entries.iter())
        .map(|entry| (&module.entry_points[entry.index].function, shader.info.get_entry_point(entry.index)));
    let scopes =
        Vec::from_iter(functions.chain(entries).enumerate().map(|(number, (function, info))| Scope {
            number,
            function,
            info,
        }));
    let mut analysis = Analysis {
        shader,
        origins: HashMap::new(),
        shrinking: HashSet::new(),
        steering: BTreeSet::new(),
        has_grown: true,
    };
    while std::mem::take(&mut analysis.has_grown) {
        for &scope in &scopes {
            // Statements come first, so that comparisons know what shrinks.
            analysis.block(scope, &scope.function.body, false);
            for (handle, _) in scope.function.expressions.iter() {
                let origins = analysis.expression(scope, handle);
                analysis.add(Some(Place::Expression(scope.number, handle.index())), &origins);
            }
        }
    }
    analysis.steering
}

fn leaves_loop(block: &Block) -> bool {
    block.iter().any(|statement| match statement {
        Statement::Break | Statement::Return { .. } => true,
        Statement::Block(inner) => leaves_loop(inner),
        Statement::If { accept, reject, .. } => leaves_loop(accept) || leaves_loop(reject),
        _ => false,
    })
}

impl Analysis<'_> {
    fn at(&self, place: Option<Place>) -> Origins {
        place.and_then(|place| self.origins.get(&place).cloned()).unwrap_or_default()
    }

    fn of(&self, scope: Scope<'_>, handle: Handle<Expression>) -> Origins {
        self.at(Some(Place::Expression(scope.number, handle.index())))
    }

    fn add(&mut self, place: Option<Place>, more: &Origins) {
        let Some(place) = place else { return };
        let own = self.origins.entry(place).or_default();
        self.has_grown |= !more.size.is_subset(&own.size) || !more.truth.is_subset(&own.truth);
        *own = std::mem::take(own).with(more);
    }

    /// What is read from the variable at `pointer`, as the value `handle`.
    fn loaded(&self, scope: Scope<'_>, pointer: Handle<Expression>, handle: Handle<Expression>) -> Origins {
        let module = &self.shader.module;
        let mut origins = self.at(scope.root(pointer));
        let global = module
            .global_variables
            .iter()
            .find(|(own, _)| scope.root(pointer) == Some(Place::Global(own.index())));
        if let Some((_, global)) =
            global.filter(|(_, own)| matches!(own.space, AddressSpace::Storage { .. } | AddressSpace::Handle))
        {
            let is_float = scope.info[handle]
                .ty
                .inner_with(&module.types)
                .scalar_kind()
                .map(|kind| kind == ScalarKind::Float);
            origins.size.extend(
                [false, true]
                    .into_iter()
                    .filter(|&own| is_float != Some(!own))
                    .map(|own| (slot(global), own)),
            );
        }
        origins
    }

    fn expression(&mut self, scope: Scope<'_>, handle: Handle<Expression>) -> Origins {
        let of = |handle| self.of(scope, handle);
        let all = |handles: &[Handle<Expression>]| {
            handles.iter().fold(Origins::default(), |all, &own| all.with(&of(own)))
        };
        // The least of some values is small if one of them is.
        let least = |handles: &[Handle<Expression>]| {
            let origins = all(handles);
            if handles.iter().any(|&own| of(own).size.is_empty()) {
                Origins { size: BTreeSet::new(), ..origins }
            } else {
                origins
            }
        };
        let (origins, index) = match scope.function.expressions[handle] {
            Expression::Access { base, index } => (of(base), Some(index)),
            Expression::ImageLoad { image, coordinate, .. } => {
                (self.loaded(scope, image, handle), Some(coordinate))
            }
            Expression::Load { pointer } => (self.loaded(scope, pointer, handle), None),
            Expression::FunctionArgument(_) => (self.at(scope.root(handle)), None),
            Expression::CallResult(callee) => (self.at(Some(Place::Returned(callee.index()))), None),
            Expression::AccessIndex { base: inner, .. }
            | Expression::Splat { value: inner, .. }
            | Expression::Swizzle { vector: inner, .. }
            | Expression::Unary { expr: inner, .. }
            | Expression::As { expr: inner, .. }
            | Expression::Relational { argument: inner, .. } => (of(inner), None),
            Expression::Compose { ref components, .. } => (all(components), None),
            Expression::Select { accept, reject, .. } => (all(&[accept, reject]), None),
            Expression::Binary { op, left, right } => match (op, &scope.function.expressions[right]) {
                (Binary::And, _) => (least(&[left, right]), None),
                (Binary::Modulo, _) => (of(right), None),
                (Binary::ShiftRight, &Expression::Literal(Literal::U32(LONG_SHIFT..))) => {
                    (Origins::default(), None)
                }
                (
                    Binary::Equal
                    | Binary::NotEqual
                    | Binary::Less
                    | Binary::LessEqual
                    | Binary::Greater
                    | Binary::GreaterEqual,
                    _,
                ) => {
                    let shrinks =
                        |&own: &_| scope.root(own).is_some_and(|root| self.shrinking.contains(&root));
                    let Origins { size, truth } =
                        all(&Vec::from_iter([left, right].into_iter().filter(|own| !shrinks(own))));
                    (Origins { size: BTreeSet::new(), truth: &size | &truth }, None)
                }
                _ => (all(&[left, right]), None),
            },
            Expression::Math { fun, arg, arg1, arg2, .. } => match (fun, arg1.zip(arg2)) {
                (Math::Min, _) => (least(&Vec::from_iter([arg].into_iter().chain(arg1))), None),
                (Math::Clamp, Some((low, high))) => (all(&[low, high]), None),
                (
                    Math::CountOneBits
                    | Math::CountLeadingZeros
                    | Math::CountTrailingZeros
                    | Math::FirstLeadingBit
                    | Math::FirstTrailingBit
                    | Math::ExtractBits
                    | Math::Unpack4xU8
                    | Math::Fract,
                    _,
                ) => (Origins::default(), None),
                _ => (all(&Vec::from_iter([arg].into_iter().chain(arg1).chain(arg2))), None),
            },
            _ => (Origins::default(), None),
        };
        self.steering.extend(index.map(|index| self.of(scope, index).size).unwrap_or_default());
        origins
    }

    fn block(&mut self, scope: Scope<'_>, block: &Block, is_in_loop: bool) {
        let place = |handle: Handle<Expression>| Some(Place::Expression(scope.number, handle.index()));
        for statement in block {
            match *statement {
                Statement::Block(ref inner) => self.block(scope, inner, is_in_loop),
                Statement::If { condition, ref accept, ref reject } => {
                    if is_in_loop && (leaves_loop(accept) || leaves_loop(reject)) {
                        self.steering.extend(self.of(scope, condition).truth);
                    }
                    [accept, reject].into_iter().for_each(|inner| self.block(scope, inner, is_in_loop));
                }
                Statement::Switch { ref cases, .. } => {
                    cases.iter().for_each(|case| self.block(scope, &case.body, is_in_loop))
                }
                Statement::Loop { ref body, ref continuing, break_if } => {
                    self.steering.extend(
                        break_if.map(|condition| self.of(scope, condition).truth).unwrap_or_default(),
                    );
                    [body, continuing].into_iter().for_each(|inner| self.block(scope, inner, true));
                }
                Statement::Store { pointer, value } => {
                    self.shrinking.extend(scope.root(pointer).filter(|root| {
                        is_in_loop && scope.shrinks(value) && matches!(root, Place::Local(..))
                    }));
                    self.add(scope.root(pointer), &self.of(scope, value));
                }
                Statement::ImageStore { coordinate, .. } => {
                    self.steering.extend(self.of(scope, coordinate).size)
                }
                Statement::Atomic { pointer, value, result, .. } => {
                    self.add(scope.root(pointer), &self.of(scope, value));
                    result.inspect(|&result| self.add(place(result), &self.loaded(scope, pointer, result)));
                }
                Statement::WorkGroupUniformLoad { pointer, result } => {
                    self.add(place(result), &self.loaded(scope, pointer, result))
                }
                Statement::SubgroupGather { argument, result, .. }
                | Statement::SubgroupCollectiveOperation { argument, result, .. } => {
                    self.add(place(result), &self.of(scope, argument))
                }
                Statement::Return { value: Some(value) } => {
                    self.add(Some(Place::Returned(scope.number)), &self.of(scope, value))
                }
                Statement::Call { function, ref arguments, .. } => {
                    for (index, &argument) in arguments.iter().enumerate() {
                        let parameter = Some(Place::Argument(function.index(), index));
                        self.add(parameter, &self.of(scope, argument));
                        // What a pointer leads to goes both ways.
                        if scope.info[argument]
                            .ty
                            .inner_with(&self.shader.module.types)
                            .pointer_space()
                            .is_some()
                        {
                            self.add(parameter, &self.loaded(scope, argument, argument));
                            self.add(scope.root(argument), &self.at(parameter));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}
