//! A data set on the device.

use super::{Dataset, Model, rows::transposed};
use crate::{
    DeviceBuffer, Gpu, Result,
    tree::{BinMatrix, Cuts},
};

/// A data set's bins, and its margins under the model so far.
pub(super) struct Resident<'a> {
    pub data: &'a Dataset<'a>,
    pub matrix: BinMatrix,
    /// Output after output.
    pub margins: DeviceBuffer<f32>,
    outputs: usize,
}

impl<'a> Resident<'a> {
    /// Its margins are 0 until they are [set](Self::set_margins).
    pub(super) fn new(gpu: &Gpu, cuts: &Cuts, data: &'a Dataset<'a>, outputs: usize) -> Result<Self> {
        let matrix = BinMatrix::from_batches(gpu, cuts, &data.rows)?;
        data.check_rows(matrix.rows())?;
        Ok(Self { data, margins: gpu.zeros(matrix.rows().saturating_mul(outputs))?, matrix, outputs })
    }

    /// Gives the rows their margins under the first `rounds` of `model`. Its thresholds need not be among the cuts.
    pub(super) fn set_margins(&mut self, gpu: &Gpu, model: &Model, rounds: usize) -> Result<()> {
        let rows = self.matrix.rows();
        let margins = match self.data.base_margins {
            None if rounds == 0 => model.forest().base_margins().repeat(rows),
            None => model.scorer().device(gpu).rounds(0..rounds).margins(self.data.rows)?,
            Some(base) => {
                model.scorer().device(gpu).rounds(0..rounds).base_margins(base).margins(self.data.rows)?
            }
        };
        self.margins.write(&transposed(margins, rows))
    }

    /// Waits, and returns the margins row after row.
    pub(super) fn read_margins(&self) -> Result<Vec<f32>> {
        Ok(transposed(self.margins.to_vec()?, self.outputs))
    }

    /// Where one output's margins are.
    pub(super) fn range(&self, output: usize) -> std::ops::Range<usize> {
        output * self.matrix.rows()..(output + 1) * self.matrix.rows()
    }
}
