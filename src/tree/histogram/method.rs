//! Which of the two ways to build a histogram suits a device and a matrix.

use super::{slices::Slices, windows::Windows};
use crate::{
    Result,
    tree::{BinMatrix, kernels::Summing},
};

#[derive(Debug)]
pub(super) enum Method {
    Slices(Slices),
    Windows(Windows),
}

impl Method {
    pub(super) fn new(matrix: &BinMatrix, how: Summing) -> Result<Self> {
        Ok(match Slices::new(matrix, how) {
            Some(slices) => Self::Slices(slices),
            None => Self::Windows(Windows::new(matrix, how)?),
        })
    }
}
