//! What every transport holds to.

/// The most ranks in a job.
pub(crate) const MAX_RANKS: usize = 4096;

/// The longest message that ringfold sends.
pub(crate) const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The version of everything that ranks send each other; see `CONTRIBUTING.md`.
pub(crate) const WIRE_VERSION: u32 = 3;

/// Cuts a reason to the length that may travel.
pub(crate) fn brief(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(512)]
}
