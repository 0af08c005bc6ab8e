//! Faults: what kernels find wrong in data that never passed through the host.

use crate::Error;

/// Makes a fault's error from its four words of detail.
type Explain = fn([u32; 4]) -> Error;

/// Each fault's name in WGSL, after `FAULT_`. Its number is its place here, from 1.
const FAULTS: &[(&str, Explain)] = &[
    ("NODE_RANGE", |[node, begin, end, rows]| Error::NodeOutOfRange {
        node: node as _,
        begin,
        end,
        rows: rows as _,
    }),
    ("NODE_OVERLAP", |[node, other, ..]| Error::NodeOverlap { node: node as _, other: other as _ }),
    ("UNORDERED_NODES", |[nodes, limit, ..]| Error::LimitExceeded {
        what: "the number of device ranges in no order",
        value: nodes.into(),
        limit: limit.into(),
    }),
    ("FEATURE", |[node, feature, features, _]| Error::FeatureOutOfRange {
        node: node as _,
        feature: feature as _,
        features: features as _,
    }),
    ("SPLIT_BIN", |[node, bin, first, end]| Error::SplitOutOfRange {
        node: node as _,
        bin: bin as _,
        first,
        end,
    }),
    ("FLAGS", |[node, flags, ..]| Error::UnknownFlags { node: node as _, flags }),
    ("CATEGORIES", |[node, first, len, words]| Error::CategoriesOutOfRange {
        node: node as _,
        end: u64::from(first) + u64::from(len),
        words: words as _,
    }),
    ("ROW", |[row, rows, ..]| Error::RowOutOfRange { row: row as _, rows: rows as _ }),
    ("BIN", |[row, column, bin, bins]| Error::BinOutOfRange {
        row: row as _,
        column: column as _,
        bin,
        bins,
    }),
    ("UNSORTED_ROW", |[row, previous, bin, _]| Error::UnsortedRow { row: row as _, previous, bin }),
    ("NOT_FINITE", |details| bad_gradient(details, "not finite")),
    ("OVER_SCALE", |details| {
        bad_gradient(details, "larger than the scale allows; set it again whenever the pairs change")
    }),
    ("GAIN", |[node, ..]| {
        Error::invalid(format!("the gain of node {node} overflows f32; scale the gradients down"))
    }),
    ("SUMS", |[node, ..]| {
        Error::invalid(format!(
            "a sum or a weight of node {node} overflows f32; scale the gradient pairs down, or raise `l2`"
        ))
    }),
    ("VALUE", |[weight, rate, ..]| {
        let [weight, rate] = [weight, rate].map(f32::from_bits);
        Error::invalid(format!("the weight {weight} times the learning rate {rate} overflows f32"))
    }),
    ("REPEATED_ROWS", |_| {
        Error::invalid("the row set has a row more than once; to weight a row, scale its gradient pair")
    }),
    ("JOB_ROWS", |[low, high, ..]| Error::LimitExceeded {
        what: "the number of rows in the job",
        value: u64::from(high) << 32 | u64::from(low),
        limit: 1 << 40,
    }),
    ("MARGIN", |[row, ..]| Error::margin_overflow(row as _)),
    ("CATEGORY", |[row, feature, bits, _]| Error::BadCategory {
        row: row as _,
        feature: feature as _,
        value: f32::from_bits(bits),
    }),
    ("NO_MISSING", |[row, feature, bits, _]| {
        Error::invalid(format!(
            "row {row} has no bin for feature {feature}, and the widest feature takes every value of u{bits}; use fewer bins, or a wider type"
        ))
    }),
    ("UNSORTED_COLUMNS", |[row, previous, column, _]| Error::unsorted_csr(row as _, previous, column)),
    ("COLUMN", |[row, column, features, _]| Error::unknown_column(row as _, column, features as _)),
];

fn bad_gradient([row, gradient, hessian, _]: [u32; 4], problem: &'static str) -> Error {
    let [gradient, hessian] = [gradient, hessian].map(f32::from_bits);
    Error::BadGradient { row: row as usize, gradient, hessian, problem }
}

/// The lines that end `shaders/shared/faults.wgsl`.
pub(crate) fn wgsl_constants() -> impl Iterator<Item = String> {
    (1..).zip(FAULTS).map(|(number, (name, _))| format!("const FAULT_{name} = {number}u;"))
}

/// The error for a fault's number, which is not 0, and its details.
pub(crate) fn to_error(number: u32, details: [u32; 4]) -> Error {
    match FAULTS.get(number as usize - 1) {
        Some((_, explain)) => explain(details),
        None => Error::Device { message: format!("a kernel reported the unknown fault {number}") },
    }
}
