//! One round of boosting.

use super::{
    Params,
    custom::{CustomObjective, HostObjective},
    resident::Resident,
    rows::transposed,
    select::{Grouped, key},
};
use crate::{
    DeviceBuffer, Error, Gpu, Result,
    grow::{self, Grower, Labels, Peers, Ranks},
    tree::{Forest, Predictor, Tree},
};

/// A recorded tree takes the steps of every level, whether or not it reaches them.
const MAX_RECORDED_DEPTH: u32 = 8;

enum Gradients<'a> {
    Device(Box<Labels>),
    Host(HostObjective<'a>),
}

/// What refitting leaves needs.
struct Refit {
    leaves: DeviceBuffer<u32>,
    weights: Option<Vec<u64>>,
}

pub(super) struct Booster<'a, R: Ranks> {
    peers: Peers<R::Poller>,
    gpu: &'a Gpu,
    params: &'a Params,
    /// The training rows', with `scale_pos_weight`.
    weights: Option<&'a [f32]>,
    grower: Grower<R>,
    gradients: Gradients<'a>,
    pairs: DeviceBuffer<[f32; 2]>,
    refit: Option<Refit>,
    /// A round's trees are recorded, and read back together.
    records: bool,
    /// The training rows, and then any others whose margins it keeps up to date.
    pub sets: Vec<Resident<'a>>,
}

/// The gradients of the pinball loss, for an output for each of `alphas`. They are `scale` apart on the two sides of a label.
fn pinball(alphas: &[f32], scale: f32) -> HostObjective<'_> {
    Box::new(move |margins, labels, weights, pairs| {
        for (row, (margins, pairs)) in
            margins.chunks(alphas.len()).zip(pairs.chunks_mut(alphas.len())).enumerate()
        {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            for ((&margin, pair), alpha) in margins.iter().zip(pairs).zip(alphas) {
                // Absolute error has no slope at the label itself.
                let is_level = scale != 1.0 && margin == labels[row];
                let slope = if is_level { 0.0 } else { f32::from(margin >= labels[row]) - alpha };
                *pair = [scale * slope * weight, weight];
            }
        }
        Ok(())
    })
}

impl<'a, R: Ranks> Booster<'a, R> {
    /// `trees` is the number that the model already has.
    pub(super) fn new(
        (ranks, gpu): (&R, &'a Gpu),
        params: &'a Params,
        custom: Option<CustomObjective<'a>>,
        (sets, weights): (Vec<Resident<'a>>, Option<&'a [f32]>),
        trees: usize,
    ) -> Result<Self> {
        let peers = ranks.peers();
        let Resident { data, matrix, margins, .. } = &sets[0];
        let refits = custom.is_none() && !params.quantiles().is_empty();
        let allocate = || {
            let on_device =
                |objective| Ok::<_, Error>(Box::new(Labels::new(gpu, objective, data.labels, weights)?));
            let gradients = match custom {
                Some(CustomObjective::Host(objective)) => Gradients::Host(objective),
                Some(CustomObjective::Wgsl(source)) => {
                    Gradients::Device(on_device(grow::Objective::Wgsl(source))?)
                }
                None if refits => {
                    let scale = if params.objective == super::Objective::AbsoluteError { 2.0 } else { 1.0 };
                    Gradients::Host(pinball(params.quantiles(), scale))
                }
                None => Gradients::Device(on_device(params.on_device())?),
            };
            Ok((gradients, gpu.zeros(margins.len())?, refits.then(|| gpu.zeros(matrix.rows())).transpose()?))
        };
        let (gradients, pairs, leaves) = peers.agree(allocate())?;
        let whole_weights =
            weights.filter(|_| refits).map(|weights| peers.whole_weights(weights)).transpose()?;
        let mut grower = Grower::new(ranks, matrix, params.grow_options(matrix.features()))?;
        grower.set_tree_number(trees as u64);
        peers.agree(data.row_indices.map_or(Ok(()), |runs| grower.set_row_indices(runs)))?;
        let has_few_steps = (1..=MAX_RECORDED_DEPTH).contains(&params.max_depth) && params.max_leaves == 0;
        let records = peers.communicator().is_none() && has_few_steps && !refits;
        let refit = leaves.map(|leaves| Refit { leaves, weights: whole_weights });
        Ok(Self { peers, gpu, params, weights, grower, gradients, pairs, refit, records, sets })
    }

    /// Grows a round's trees, and adds them to every set's margins. Each output's are together.
    pub(super) fn round(&mut self) -> Result<Vec<Tree>> {
        let written = self.write_pairs();
        let margins = self.peers.agree(written)?;
        let parallel = self.params.num_parallel_tree as usize;
        let count = self.params.outputs() * parallel;
        let mut trees = Vec::new();
        if self.records {
            match (0..count).try_for_each(|tree| self.record(tree / parallel)) {
                // Wide data has more steps than can be recorded.
                Err(Error::LimitExceeded { .. }) => self.records = false,
                other => other?,
            }
            match self.grower.read_trees(&mut trees) {
                // `grow` can check such a tree.
                Err(Error::WideRange { .. }) => {}
                other => other?,
            }
        }
        for output in (trees.len()..count).map(|tree| tree / parallel) {
            trees.push(if self.refit.is_some() {
                self.grow_and_refit(output, &margins)?
            } else {
                self.grow(output)?
            });
        }
        Ok(trees)
    }

    /// Returns the training margins, if they came to the host.
    fn write_pairs(&mut self) -> Result<Vec<f32>> {
        let training = &self.sets[0];
        match &mut self.gradients {
            Gradients::Device(labels) => {
                self.gpu
                    .submit(|encoder| labels.record_pairs(encoder, &training.margins, &mut self.pairs))?;
                Ok(Vec::new())
            }
            Gradients::Host(objective) => {
                let margins = training.read_margins()?;
                let mut pairs = vec![[f32::NAN; 2]; margins.len()];
                if !margins.is_empty() {
                    objective(&margins, training.data.labels, self.weights, &mut pairs)?;
                }
                self.pairs.write(&transposed(pairs, training.matrix.rows()))?;
                Ok(margins)
            }
        }
    }

    /// Each tree has a submission, since Metal holds only so many passes that have not been submitted.
    fn record(&mut self, output: usize) -> Result<()> {
        let own = self.sets[0].range(output);
        self.gpu.submit(|encoder| {
            self.grower.record(
                encoder,
                self.pairs.view(own.clone())?,
                self.sets[0].margins.view_mut(own)?,
            )?;
            self.record_others(encoder, output)
        })
    }

    fn record_others(&mut self, encoder: &mut wgpu::CommandEncoder, output: usize) -> Result<()> {
        self.sets[1..].iter_mut().try_for_each(|set| {
            let own = set.range(output);
            self.grower.record_add(encoder, &set.matrix, set.margins.view_mut(own)?)
        })
    }

    fn grow(&mut self, output: usize) -> Result<Tree> {
        let own = self.sets[0].range(output);
        let tree = self.grower.grow(self.pairs.view(own.clone())?, self.sets[0].margins.view_mut(own)?)?;
        if self.sets.len() == 1 {
            return Ok(tree);
        }
        let added = self.gpu.submit(|encoder| self.record_others(encoder, output));
        self.peers.agree(added).map(|()| tree)
    }

    /// `margins` are the training rows' at the start of the round. A leaf is refitted to all its rows, in the sample or not.
    fn grow_and_refit(&mut self, output: usize, margins: &[f32]) -> Result<Tree> {
        let Refit { leaves, weights } = self.refit.as_mut().expect("the objective refits its leaves");
        let training = &self.sets[0];
        let mut tree =
            self.grower.grow_leaves(self.pairs.view(training.range(output))?, None, &mut *leaves)?;
        let leaves = self.peers.agree(leaves.to_vec())?;
        let rows = training.data.labels.iter().zip(margins.chunks(self.params.outputs()));
        let keys: Vec<_> = rows.map(|(label, margins)| key(label - margins[output])).collect();
        let residuals = Grouped {
            keys: &keys,
            group_of: Some(&leaves),
            groups: tree.nodes.len(),
            weights: weights.as_deref(),
        };
        let quantiles = residuals.quantiles(&self.peers, self.params.quantiles()[output])?;
        for (node, quantile) in tree.nodes.iter_mut().zip(quantiles) {
            node.value = quantile.map_or(node.value, |quantile| quantile * self.params.tree_rate());
        }
        let mut forest = Forest::new(training.matrix.features(), &[0.0])?;
        forest.push(tree.clone(), 0)?;
        let added = self.sets.iter_mut().try_for_each(|set| {
            let own = set.range(output);
            let mut predictor = Predictor::new(self.gpu, &forest);
            self.gpu.submit(|encoder| predictor.record_add(encoder, &set.matrix, set.margins.view_mut(own)?))
        });
        self.peers.agree(added.and_then(|()| self.gpu.synchronize())).map(|()| tree)
    }
}
