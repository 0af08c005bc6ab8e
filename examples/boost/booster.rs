//! A distributed booster. `docs/boosting.md` walks through it.

use ringfold::{
    Communicator, DeviceBuffer, Gpu, ReduceOp, Result,
    grow::Grower,
    tree::{BinMatrix, Forest},
};

use crate::{objective::Objective, settings::Settings, squared_error::SquaredError};

pub struct Booster<'a> {
    gpu: &'a Gpu,
    labels: &'a [f32],
    objective: Objective,
    on_device: Option<SquaredError>,
    grower: Grower<Communicator>,
    /// Both have this rank's rows, class after class.
    pairs: DeviceBuffer<[f32; 2]>,
    pub margins: DeviceBuffer<f32>,
    pub forest: Forest,
}

impl<'a> Booster<'a> {
    pub fn new(
        comm: &Communicator,
        gpu: &'a Gpu,
        matrix: &BinMatrix,
        labels: &'a [f32],
        settings: &Settings,
    ) -> Result<Self> {
        let Settings { objective, base_margin, .. } = *settings;
        let forest = Forest::new(matrix.features(), &vec![base_margin; objective.classes()])?;
        let len = objective.classes() * labels.len();
        let (pairs, margins) = (gpu.zeros(len)?, gpu.upload(&vec![base_margin; len])?);
        // Inside `submit`, wgpu's complaints come back as errors.
        let shader = || gpu.submit(|_| Ok(SquaredError::new(gpu, &margins, &gpu.upload(labels)?, &pairs)));
        let on_device = (objective == Objective::SquaredError).then(shader).transpose()?;
        let grower = Grower::new(comm, matrix, settings.options.clone())?;
        Ok(Self { gpu, labels, objective, on_device, grower, pairs, margins, forest })
    }

    /// Grows a tree for each class, and returns how many splits they have.
    pub fn round(&mut self) -> Result<usize> {
        match &self.on_device {
            Some(shader) => self.gpu.submit(|encoder| {
                shader.record(encoder);
                Ok(())
            })?,
            None => self.pairs.write(&self.objective.pairs(&self.margins.to_vec()?, self.labels))?,
        }
        let mut splits = 0;
        for class in 0..self.objective.classes() {
            let own = class * self.labels.len()..(class + 1) * self.labels.len();
            let tree = self.grower.grow(self.pairs.view(own.clone())?, self.margins.view_mut(own)?)?;
            splits += tree.nodes.len() / 2;
            self.forest.push(tree, class)?;
        }
        Ok(splits)
    }
}

/// The root mean squared error or the mean log loss, over all ranks' rows.
pub fn loss(comm: &Communicator, objective: Objective, margins: &[f32], labels: &[f32]) -> Result<f64> {
    let mut sums = [objective.total_loss(margins, labels), labels.len() as f64];
    comm.all_reduce(&mut sums, ReduceOp::Sum)?;
    let mean = sums[0] / sums[1];
    Ok(if objective == Objective::SquaredError { mean.sqrt() } else { mean })
}

/// All ranks' margins, row after row.
pub fn gather(comm: &Communicator, margins: &[f32], classes: usize) -> Result<Vec<f32>> {
    let (rows, mut all) = (margins.len() / classes, Vec::new());
    let by_row: Vec<_> =
        (0..margins.len()).map(|index| margins[index % classes * rows + index / classes]).collect();
    comm.all_gather_v(&by_row, &mut all).map(|_| all)
}
