//! The one error type.

use std::{sync::Arc, time::Duration};

use crate::{ElementType, ReduceOp, element::Item};

/// Returns [`Error::InvalidArgument`], with a message as `format!` takes it.
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::invalid(format!($($message)*))) };
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. A rank in an error is a rank of the whole job, also in a group.
///
/// Variants may gain fields, so end their patterns with `..`. Only `PeerFailed` and `PeerLeft` will not, so
/// that a [`Transport`](crate::Transport) can make them.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message shows what its fields mean")]
pub enum Error {
    /// No adapter could be opened. The message says what to install or to change.
    #[error("no usable adapter: {reason}")]
    #[non_exhaustive]
    NoAdapter { reason: String },
    /// wgpu refused an operation, such as one on a destroyed or mapped buffer.
    #[error("wgpu refused the work: {message}")]
    #[non_exhaustive]
    Device { message: String },
    /// The device was lost or destroyed.
    #[error("the device was lost or destroyed")]
    #[non_exhaustive]
    DeviceLost,
    /// The driver reported work as finished that it had not done. Nothing on the device can be trusted.
    #[error("the driver dropped work without saying so: {evidence}")]
    #[non_exhaustive]
    DroppedWork { evidence: &'static str },
    /// An allocation failed.
    #[error("out of {memory} memory")]
    #[non_exhaustive]
    OutOfMemory { memory: &'static str },
    /// A device has too little memory for a training. `bytes` is an estimate of what that needs.
    #[error(
        "out of device memory: training on these {rows} rows needs about {} MiB; use more devices, or fewer rows, features or bins",
        bytes.div_ceil(1 << 20)
    )]
    #[non_exhaustive]
    DataTooLarge { rows: u64, bytes: u64 },
    /// A buffer belongs to another device, or to another [`Gpu`](crate::Gpu) that adopted the same one.
    #[error("{what} belongs to another device, or to another `Gpu` on it")]
    #[non_exhaustive]
    ForeignBuffer { what: &'static str },
    /// A buffer was created without a usage that the call needs.
    #[error("{what} lacks the usage {usage}")]
    #[non_exhaustive]
    MissingUsage { what: &'static str, usage: String },
    /// A custom operator's WGSL is wrong. The line and column are those of the caller's source.
    #[error("WGSL error at line {line}, column {column}: {message}")]
    #[non_exhaustive]
    Shader { line: u32, column: u32, message: String },

    /// A size is past a limit of ringfold or of the device.
    #[error("{what} is {value}, over the limit of {limit}")]
    #[non_exhaustive]
    LimitExceeded { what: &'static str, value: u64, limit: u64 },
    /// A view reaches outside what it views.
    #[error("the range {start}..{end} is not within {len} {unit}")]
    #[non_exhaustive]
    ViewOutOfRange { start: u64, end: u64, len: u64, unit: &'static str },
    /// Two lengths are not in the ratio that the call needs.
    #[error("{what} has {actual} elements, and needs {expected}")]
    #[non_exhaustive]
    LengthMismatch { what: &'static str, actual: usize, expected: usize },
    /// A source and a destination hold different types.
    #[error("the source holds {from} and the destination holds {to}")]
    #[non_exhaustive]
    TypeMismatch { from: ElementType, to: ElementType },
    /// An offset or a size is not a whole number of its units.
    #[error("{what} is {value}, not a multiple of {alignment}")]
    #[non_exhaustive]
    Misaligned { what: &'static str, value: u64, alignment: u64 },
    /// An array has gaps, repeats or reversed axes.
    #[error("an array of shape {shape:?} and byte strides {strides:?} is not contiguous")]
    #[non_exhaustive]
    NonContiguous { shape: Vec<usize>, strides: Vec<isize> },
    /// An array's size does not fit in a `usize`.
    #[error("the size of an array of shape {shape:?} overflows")]
    #[non_exhaustive]
    ShapeOverflow { shape: Vec<usize> },
    /// A destination is marked read-only.
    #[error("the destination is read-only")]
    #[non_exhaustive]
    ReadOnly,
    /// A destination shares bytes with another argument.
    #[error("a destination overlaps another argument at byte {offset} of their buffer")]
    #[non_exhaustive]
    Overlap { offset: u64 },
    /// The element type has no such operator.
    #[error("{element} has no operator {op}")]
    #[non_exhaustive]
    UnsupportedOp { op: ReduceOp, element: ElementType },
    /// A root is not a rank of the communicator.
    #[error("root {root} is not among {ranks} ranks")]
    #[non_exhaustive]
    RootOutOfRange { root: usize, ranks: usize },
    /// A strided grouping does not tile the ranks.
    #[error("groups of {size} with stride {stride} do not tile {ranks} ranks")]
    #[non_exhaustive]
    InvalidGrouping { ranks: usize, stride: usize, size: usize },
    /// An argument is wrong in a way that no other variant names.
    #[error("{reason}")]
    #[non_exhaustive]
    InvalidArgument { reason: String },

    /// `cut_ptrs` decreases.
    #[error("cut_ptrs decreases from {from} to {to} at feature {feature}")]
    #[non_exhaustive]
    CutsDecrease { feature: usize, from: u32, to: u32 },
    /// A sparse row is not sorted, or holds two bins of one feature.
    #[error("sparse row {row} has bin {bin} after bin {previous}; rows ascend, one bin a feature")]
    #[non_exhaustive]
    UnsortedRow { row: usize, previous: u32, bin: u32 },
    /// A bin is not one of its feature's.
    #[error(
        "row {row}, column {column} holds bin {bin}, which is not one of its {bins} bins; `Dense` and `ColumnMajor` bins count from 0 in each feature, and others from the feature's cut_ptr"
    )]
    #[non_exhaustive]
    BinOutOfRange { row: usize, column: usize, bin: u32, bins: u32 },
    /// A split names a feature that the matrix lacks.
    #[error("node {node} splits on feature {feature}, and there are {features} features")]
    #[non_exhaustive]
    FeatureOutOfRange { node: usize, feature: usize, features: usize },
    /// A split's bin is not among its feature's global bins, which are `first..end`.
    #[error(
        "node {node} splits at bin {bin}, and its feature has the global bins {first}..{end}; add its cut_ptrs entry to a \
         feature's own bin, or use -1 to send all present values right"
    )]
    #[non_exhaustive]
    SplitOutOfRange { node: usize, bin: i32, first: u32, end: u32 },
    /// A split has flags that mean nothing.
    #[error("node {node} has the flags {flags:#x}, and only the lowest two bits may be set")]
    #[non_exhaustive]
    UnknownFlags { node: usize, flags: u32 },
    /// A categorical split's set reaches past the words given for sets.
    #[error("node {node} needs category words up to {end}, and there are {words}")]
    #[non_exhaustive]
    CategoriesOutOfRange { node: usize, end: u64, words: usize },
    /// A row id is not a row of the matrix or of a per-row buffer.
    #[error("row id {row} is not among {rows} rows")]
    #[non_exhaustive]
    RowOutOfRange { row: usize, rows: usize },
    /// A node's range is reversed or reaches past the row set.
    #[error("node {node} owns {begin}..{end}, which is not within a row set of {rows}")]
    #[non_exhaustive]
    NodeOutOfRange { node: usize, begin: u32, end: u32, rows: usize },
    /// Two nodes own the same position of the row set.
    #[error("the ranges of nodes {node} and {other} overlap")]
    #[non_exhaustive]
    NodeOverlap { node: usize, other: usize },
    /// A gradient or hessian is NaN, infinite, or larger than the scale was measured for.
    #[error("row {row} has the gradient pair ({gradient}, {hessian}), which is {problem}")]
    #[non_exhaustive]
    BadGradient { row: usize, gradient: f32, hessian: f32, problem: &'static str },
    /// A recorded tree's pairs have so wide a range that rounding may have mattered. [`grow`](crate::grow::Grower::grow)
    /// checks such a tree row by row, and grows it again in finer units if it must.
    #[error(
        "the pairs of tree {tree} have too wide a range to be checked on the device; grow that tree with `grow`"
    )]
    #[non_exhaustive]
    WideRange { tree: u64 },
    /// A feature's cuts decrease, are NaN, or are not categories.
    #[error("the cuts of feature {feature} {problem}")]
    #[non_exhaustive]
    BadCuts { feature: usize, problem: String },
    /// A categorical feature has a value that is negative, fractional or too large.
    #[error(
        "row {row} has {value} in the categorical feature {feature}; a category is a whole number from 0 to 16,777,215"
    )]
    #[non_exhaustive]
    BadCategory { row: usize, feature: usize, value: f32 },
    /// A CSR row's pointers or columns are out of order or out of range.
    #[error("CSR row {row} {problem}")]
    #[non_exhaustive]
    BadCsr { row: usize, problem: String },
    /// A tree has a cycle, or a node that cannot be used.
    #[error("node {node} of tree {tree} {problem}")]
    #[non_exhaustive]
    BadTree { tree: usize, node: usize, problem: String },
    /// A model file is damaged, or holds a kind of model that ringfold cannot use.
    #[error("{file} {problem}")]
    #[non_exhaustive]
    BadModel { file: String, problem: String },
    /// Two ranks brought different cuts or options to one model. Every rank of the group gets this error.
    #[error("ranks disagree on {what}: rank {rank} has {value}, but rank {other_rank} has {other_value}")]
    #[non_exhaustive]
    ModelMismatch { what: String, rank: usize, value: String, other_rank: usize, other_value: String },

    /// Two ranks made different calls. Every rank of the group gets this error.
    #[error(
        "ranks disagree on the {field}: rank {rank} called {call}, but rank {other_rank} called {other_call}"
    )]
    #[non_exhaustive]
    CallMismatch { field: &'static str, rank: usize, call: String, other_rank: usize, other_call: String },
    /// Another rank had a bad argument. Nothing was written, and the communicator still works.
    #[error("rank {rank} refused the call: {reason}")]
    #[non_exhaustive]
    PeerRefused { rank: usize, reason: String },
    /// A rank failed, panicked, aborted or died.
    #[error("rank {rank} failed: {reason}")]
    PeerFailed { rank: usize, reason: String },
    /// A rank dropped its communicator while this one still needed it.
    #[error("rank {rank} left the job")]
    PeerLeft { rank: usize },
    /// Nothing moved for the whole timeout. In a collective, `detail` shows the call, its group, and the ranks
    /// that have not entered it. Elsewhere it is empty.
    #[error("no progress for {after:?} while waiting for {waiting_for}{}{detail}", if detail.is_empty() { "" } else { ", " })]
    #[non_exhaustive]
    Timeout { waiting_for: String, after: Duration, detail: String },
    /// An [`AbortHandle`](crate::AbortHandle) of this rank was used.
    #[error("aborted: {reason}")]
    #[non_exhaustive]
    Aborted { reason: String },
    /// An earlier failure ended the job.
    #[error("the communicator is closed after an earlier failure: {cause}")]
    #[non_exhaustive]
    Closed { cause: Box<Error> },

    /// An environment variable is missing or malformed.
    #[error("{variable} {problem}")]
    #[non_exhaustive]
    Environment { variable: &'static str, problem: String },
    /// An address other than loopback was used without a token.
    #[error(
        "{address} is not a loopback address, so the job needs a token: set RINGFOLD_TOKEN to one secret on every rank"
    )]
    #[non_exhaustive]
    TokenRequired { address: String },
    /// The two ends of a connection hold different tokens.
    #[error("{address} holds a different token; RINGFOLD_TOKEN must be the same on every rank")]
    #[non_exhaustive]
    WrongToken { address: String },
    /// Two processes claimed one rank.
    #[error(
        "rank {rank} is used by two processes in the job at {address}; give each process its own rank, and each job its own RINGFOLD_ADDR"
    )]
    #[non_exhaustive]
    DuplicateRank { rank: usize, address: String },
    /// A rank was started with another wire version, world size, segment size or encryption than rank 0.
    #[error("rank {rank} has {setting} {value}, but rank 0 has {expected}; {cure}")]
    #[non_exhaustive]
    SettingMismatch { setting: &'static str, rank: usize, value: u64, expected: u64, cure: String },
    /// Some ranks never reached rank 0.
    #[error("{detail}")]
    #[non_exhaustive]
    MissingRanks { ranks: Vec<usize>, detail: String },
    /// A transport failed for a reason of its own.
    #[error("{message}")]
    #[non_exhaustive]
    Transport { message: String },

    /// The caller's own error, made with [`Error::other`].
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

/// The message, since that is what `unwrap` and an error from `main` print.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Lets a rank's closure use `?` on files.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl Error {
    /// Wraps an error or a message of your own, to return it from a rank's closure.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into().into())
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidArgument { reason: reason.into() }
    }

    /// The values are `rank`'s and rank 0's. A job over TCP has an address.
    pub(crate) fn setting_mismatch(
        setting: &'static str,
        rank: usize,
        [value, expected]: [u64; 2],
        address: Option<&str>,
    ) -> Self {
        let same = match setting {
            "wire version" => "release of ringfold",
            "encryption" => "RINGFOLD_ENCRYPTION, where 1 is on and 0 is off",
            _ => setting,
        };
        let mut cure = format!("give every rank the same {same}");
        cure.extend(
            address.map(|address| format!(", or if two jobs meet at {address}, each its own RINGFOLD_ADDR")),
        );
        Self::SettingMismatch { setting, rank, value, expected, cure }
    }

    /// `cause` is the error after which the rank left, or nothing.
    pub(crate) fn peer_left(rank: usize, cause: &str) -> Self {
        if cause.is_empty() {
            Self::PeerLeft { rank }
        } else {
            Self::PeerFailed { rank, reason: cause.into() }
        }
    }

    pub(crate) fn panicked(rank: usize, payload: &(dyn std::any::Any + Send)) -> Self {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::PeerFailed { rank, reason: format!("it panicked: {}", message.unwrap_or("no message")) }
    }

    pub(crate) fn nested_call() -> Self {
        Self::invalid("a collective was called from inside another")
    }

    pub(crate) fn timeout(waiting_for: impl Into<String>, after: Duration) -> Self {
        Self::Timeout { waiting_for: waiting_for.into(), after, detail: String::new() }
    }

    /// Whether the rank itself is in trouble, and not just the arguments of its call.
    pub(crate) fn is_device_failure(&self) -> bool {
        matches!(
            self,
            Self::DeviceLost | Self::DroppedWork { .. } | Self::OutOfMemory { .. } | Self::Timeout { .. }
        )
    }

    pub(crate) fn unsorted_csr(row: usize, previous: u32, column: u32) -> Self {
        let problem = format!("has column {column} after column {previous}; a row's columns must ascend");
        Self::BadCsr { row, problem }
    }

    pub(crate) fn unknown_column(row: usize, column: u32, features: usize) -> Self {
        Self::BadCsr { row, problem: format!("has column {column}, and there are {features} features") }
    }

    pub(crate) fn margin_overflow(row: usize) -> Self {
        Self::invalid(format!("adding a leaf's value left row {row} with a margin that is not finite"))
    }

    pub(crate) fn transport(message: impl Into<String>) -> Self {
        Self::Transport { message: message.into() }
    }
}

pub(crate) fn check_limit(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit {
        return Err(Error::LimitExceeded { what, value, limit });
    }
    Ok(())
}

pub(crate) fn check_len(what: &'static str, actual: usize, expected: usize) -> Result<()> {
    if actual != expected {
        return Err(Error::LengthMismatch { what, actual, expected });
    }
    Ok(())
}

/// Only arrays can differ: for typed views the compiler has checked.
pub(crate) fn check_same_item(source: Item, destination: Item) -> Result<()> {
    match (source, destination) {
        (Item::Element(from), Item::Element(to)) if from != to => Err(Error::TypeMismatch { from, to }),
        _ => Ok(()),
    }
}

pub(crate) fn check_multiple(what: &'static str, value: u64, alignment: u64) -> Result<()> {
    if !value.is_multiple_of(alignment) {
        return Err(Error::Misaligned { what, value, alignment });
    }
    Ok(())
}

/// Reserves host memory, with an error where `Vec` would end the process.
pub(crate) fn reserve<T>(values: &mut Vec<T>, len: usize) -> Result<()> {
    let more = len.saturating_sub(values.len());
    values.try_reserve_exact(more).map_err(|_| Error::OutOfMemory { memory: "host" })
}
