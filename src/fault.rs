//! Faults: what kernels find wrong in data that never passed through the host.

use crate::Error;

/// Declares the enum, and a `FAULT_` constant in WGSL for each of its variants.
macro_rules! faults {
    ($($(#[$doc:meta])* $variant:ident = $constant:ident,)*) => {
        /// Each comment lists the four words of detail that a kernel gives, or the first of them.
        #[derive(Clone, Copy)]
        enum Fault { $($(#[$doc])* $variant,)* }

        /// A fault's number is its place here, from 1.
        const FAULTS: &[(Fault, &str)] = &[$((Fault::$variant, stringify!($constant)),)*];
    };
}

faults! {
    /// The node, its range's begin and end, and the length of the row set.
    NodeRange = FAULT_NODE_RANGE,
    /// The two nodes.
    NodeOverlap = FAULT_NODE_OVERLAP,
    /// The number of nodes, and the limit.
    UnorderedNodes = FAULT_UNORDERED_NODES,
    /// The node, its feature, and the number of features.
    Feature = FAULT_FEATURE,
    /// The node, its bin, and its feature's first bin and end.
    SplitBin = FAULT_SPLIT_BIN,
    /// The node, and its flags.
    Flags = FAULT_FLAGS,
    /// The node, its set's first word and length, and the number of words.
    Categories = FAULT_CATEGORIES,
    /// The row id, and the number of rows.
    Row = FAULT_ROW,
    /// The row, the column, the bin, and the number of bins.
    Bin = FAULT_BIN,
    /// The row, and two neighbouring bins of it.
    UnsortedRow = FAULT_UNSORTED_ROW,
    /// The row, and the bits of its pair.
    NotFinite = FAULT_NOT_FINITE,
    /// The row, and the bits of its pair.
    OverScale = FAULT_OVER_SCALE,
    /// The node.
    Gain = FAULT_GAIN,
    /// The node.
    Sums = FAULT_SUMS,
    /// The low and the high word of the number of rows.
    JobRows = FAULT_JOB_ROWS,
    /// The row.
    Margin = FAULT_MARGIN,
    /// The row, the feature, and the bits of its value.
    Category = FAULT_CATEGORY,
    /// The row, and two neighbouring columns of it.
    UnsortedColumns = FAULT_UNSORTED_COLUMNS,
    /// The row, its column, and the number of features.
    Column = FAULT_COLUMN,
}

/// The lines that end `shaders/shared/faults.wgsl`.
pub(crate) fn wgsl_constants() -> impl Iterator<Item = String> {
    (1..).zip(FAULTS).map(|(number, (_, constant))| format!("const {constant} = {number}u;"))
}

/// The error for a fault's number, which is not 0, and its details.
pub(crate) fn to_error(number: u32, [a, b, c, d]: [u32; 4]) -> Error {
    let Some((fault, _)) = FAULTS.get(number as usize - 1) else {
        return Error::Device { message: format!("a kernel reported the unknown fault {number}") };
    };
    let (node, row) = (a as usize, a as usize);
    let bad_gradient = |problem| Error::BadGradient {
        row,
        gradient: f32::from_bits(b),
        hessian: f32::from_bits(c),
        problem,
    };
    match fault {
        Fault::NodeRange => Error::NodeOutOfRange { node, begin: b, end: c, rows: d as usize },
        Fault::NodeOverlap => Error::NodeOverlap { node, other: b as usize },
        Fault::UnorderedNodes => Error::LimitExceeded {
            what: "the number of device ranges in no order",
            value: a.into(),
            limit: b.into(),
        },
        Fault::Feature => Error::FeatureOutOfRange { node, feature: b as usize, features: c as usize },
        Fault::SplitBin => Error::SplitOutOfRange { node, bin: b as i32, first: c, end: d },
        Fault::Flags => Error::UnknownFlags { node, flags: b },
        Fault::Categories => {
            Error::CategoriesOutOfRange { node, end: u64::from(b) + u64::from(c), words: d as usize }
        }
        Fault::Row => Error::RowOutOfRange { row, rows: b as usize },
        Fault::Bin => Error::BinOutOfRange { row, column: b as usize, bin: c, bins: d },
        Fault::UnsortedRow => Error::UnsortedRow { row, previous: b, bin: c },
        Fault::NotFinite => bad_gradient("not finite"),
        Fault::OverScale => {
            bad_gradient("larger than the scale allows; set it again whenever the pairs change")
        }
        Fault::Gain => {
            Error::invalid(format!("the gain of node {node} overflows f32; scale the gradients down"))
        }
        Fault::Sums => Error::invalid(format!(
            "a sum or a weight of node {node} overflows f32; scale the gradient pairs down, or raise `l2`"
        )),
        Fault::Margin => {
            Error::invalid(format!("adding a leaf's value left row {row} with a margin that is not finite"))
        }
        Fault::Category => Error::BadCategory { row, feature: b as usize, value: f32::from_bits(c) },
        Fault::UnsortedColumns => Error::unsorted_csr(row, b, c),
        Fault::Column => Error::unknown_column(row, b, c as usize),
        Fault::JobRows => Error::LimitExceeded {
            what: "the number of rows in the job",
            value: u64::from(b) << 32 | u64::from(a),
            limit: 1 << 40,
        },
    }
}
