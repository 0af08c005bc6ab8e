//! A distributed booster, whose rounds stay on the device.

use ringfold::{
    Communicator, DeviceBuffer, Error, Gpu, Result,
    grow::{Grower, Labels, Metric},
    tree::{BinMatrix, Forest},
};

use crate::settings::Settings;

pub struct Booster<'a> {
    comm: &'a Communicator,
    gpu: &'a Gpu,
    labels: Labels,
    grower: Grower<Communicator>,
    /// A whole round goes into one encoder.
    records: bool,
    /// Both have this rank's rows, class after class.
    pairs: DeviceBuffer<[f32; 2]>,
    pub margins: DeviceBuffer<f32>,
    pub forest: Forest,
}

impl<'a> Booster<'a> {
    pub fn new(
        comm: &'a Communicator,
        gpu: &'a Gpu,
        matrix: &BinMatrix,
        labels: Labels,
        settings: &Settings,
    ) -> Result<Self> {
        let base_margins = vec![settings.base_margin; settings.objective.classes()];
        let len = base_margins.len() * matrix.rows();
        Ok(Self {
            comm,
            gpu,
            labels,
            grower: Grower::new(comm, matrix, settings.options.clone())?,
            records: comm.size() == 1 && settings.has_few_steps,
            pairs: gpu.zeros(len)?,
            margins: gpu.upload(&vec![settings.base_margin; len])?,
            forest: Forest::new(matrix.features(), &base_margins)?,
        })
    }

    /// Grows a tree for each class, and returns how many splits they have.
    pub fn round(&mut self) -> Result<usize> {
        let classes = self.forest.base_margins().len();
        let rows = self.margins.len() / classes;
        let own = |class: usize| class * rows..(class + 1) * rows;
        self.gpu.submit(|encoder| {
            self.labels.record_pairs(encoder, &self.margins, &mut self.pairs)?;
            (0..if self.records { classes } else { 0 }).try_for_each(|class| {
                self.grower.record(encoder, self.pairs.view(own(class))?, self.margins.view_mut(own(class))?)
            })
        })?;
        let mut trees = Vec::new();
        match self.grower.read_trees(&mut trees) {
            Ok(()) | Err(Error::WideRange { .. }) => {}
            Err(error) => return Err(error),
        }
        for class in trees.len()..classes {
            trees.push(self.grower.grow(self.pairs.view(own(class))?, self.margins.view_mut(own(class))?)?);
        }
        let splits = trees.iter().map(|tree| tree.nodes.len() / 2).sum();
        trees.into_iter().enumerate().try_for_each(|(class, tree)| self.forest.push(tree, class))?;
        Ok(splits)
    }

    pub fn loss(&mut self) -> Result<f64> {
        loss(self.comm, self.gpu, &mut self.labels, &self.margins)
    }
}

/// The objective's own metric, over all ranks' rows.
pub fn loss(comm: &Communicator, gpu: &Gpu, labels: &mut Labels, margins: &DeviceBuffer<f32>) -> Result<f64> {
    gpu.submit(|encoder| labels.record_metric(encoder, Metric::Loss, margins))?;
    Ok(labels.read_metrics(comm)?[0])
}

/// All ranks' margins, row after row.
pub fn gather(comm: &Communicator, margins: &[f32], classes: usize) -> Result<Vec<f32>> {
    let (rows, mut all) = (margins.len() / classes, Vec::new());
    let by_row: Vec<_> =
        (0..margins.len()).map(|index| margins[index % classes * rows + index / classes]).collect();
    comm.all_gather_v(&by_row, &mut all).map(|_| all)
}
