//! Growing one tree after another.

use wgpu::BufferUsages;

use super::{
    Alone, GrowOptions, Ranks,
    draft::{Draft, Wanted},
    features::FeatureChoice,
    keys::{Draw, subkey},
    precision,
    ranks::{Peers, describe},
    stepper::{Searched, Stepper},
};
use crate::{
    Poller, ReduceOp, Result, View, ViewMut,
    error::check_len,
    tree::{BinMatrix, Tree, walk::record_grown},
};

/// Grows trees from gradients, on the rows of all ranks.
///
/// The *job's rows* are rank 0's, then rank 1's, and so on. The trees depend only on those rows, the cuts, the
/// options and the gradients. They do not depend on the devices, or on where the shards begin and end.
///
/// A grower's faults reach only its own calls, and no other work's faults do, so models can share a
/// [`Gpu`](crate::Gpu). The crate's front page has a whole booster.
#[derive(derive_more::Debug)]
#[debug("Grower of {:?}, with {options:?}", stepper.matrix)]
pub struct Grower<R: Ranks = Alone> {
    /// Each tree starts with one call among the given ranks, to see that all have called the same grower.
    given: Peers<R::Poller>,
    /// The rest is in a group of its own, where no other grower's calls can pair with it.
    peers: Peers<R::Poller>,
    options: GrowOptions,
    stepper: Stepper,
    settled: Settled,
    trees: u64,
}

/// What the ranks have settled together.
#[derive(Clone, Copy)]
struct Settled {
    /// The most nodes that one step expands.
    batch: usize,
    /// The index in the job of this rank's first row.
    first_row: u64,
}

/// Grows the tree of this `number`. `sums` are as in [`Stepper::start`].
fn grow_draft<'o>(
    stepper: &mut Stepper,
    peers: &Peers<impl Poller>,
    options: &'o GrowOptions,
    settled: Settled,
    number: u64,
    pairs: View<'_, [f32; 2]>,
    sums: Option<[f64; 2]>,
) -> Result<Draft<'o>> {
    let key = subkey(subkey(0, options.seed), number);
    let (mut draft, choice) = (
        Draft::new(options, Draw::Root.key(key)),
        FeatureChoice::new(options, stepper.matrix.features(), key),
    );
    let masks = |draft: &Draft<'_>, nodes: &[usize]| choice.as_ref().map(|choice| choice.masks(draft, nodes));
    let sample =
        (options.subsample < 1.0).then(|| (options.subsample, Draw::Rows.key(key), settled.first_row));
    let found = stepper.start(
        peers,
        pairs,
        sample,
        sums,
        &draft,
        &Searched { nodes: &[0], masks: masks(&draft, &[0]) },
    )?;
    draft.accept(&[0], found);
    while let Some(Wanted { mut nodes, now }) = draft.wanted() {
        let (batch, later) = nodes.split_at_mut(now.min(settled.batch));
        stepper.arrange(batch);
        let children: Vec<_> =
            batch.iter().flat_map(|&node| [draft[node].left, draft[node].left + 1]).collect();
        let searched = Searched { nodes: &children, masks: masks(&draft, &children) };
        let found = stepper.expand(peers, &draft, batch, later, &searched)?;
        draft.accept(&children, found);
    }
    Ok(draft)
}

impl<R: Ranks> Grower<R> {
    /// Every rank calls it, with its own rows, and the same cuts and options. A rank may have no rows, and the
    /// ranks' matrices may have different layouts.
    ///
    /// # Errors
    /// [`ModelMismatch`](crate::Error::ModelMismatch) if the cuts or the options differ. A rank with a bad option or
    /// too large a matrix gets that error, and the others [`PeerRefused`](crate::Error::PeerRefused) with its cause.
    /// After these, the communicator still works.
    pub fn new(ranks: &R, matrix: &BinMatrix, options: GrowOptions) -> Result<Self> {
        let peers = ranks.peers();
        let prepare = || {
            options.check(matrix.features())?;
            Stepper::new(matrix.reporting_to(&matrix.gpu().with_own_faults()?), &options)
        };
        let mut stepper = peers.agree(prepare())?;
        if !peers.is_alone() {
            let categorical: Vec<_> =
                (0..matrix.features()).filter(|&feature| matrix.is_categorical(feature)).collect();
            let cuts = [
                ("the number of features", matrix.features().to_string()),
                ("the cuts' cut_ptrs", describe(matrix.cut_ptrs())),
                ("the cuts", matrix.cuts().map_or("none".into(), |cuts| describe(cuts.values()))),
                ("the categorical features", describe(&categorical)),
            ];
            peers.check_same(&[&cuts[..], &options.described()].concat())?;
        }
        let mut capacity = stepper.capacity(options.histogram_bytes);
        peers.all_reduce(&mut capacity, ReduceOp::Min)?;
        stepper.set_slots(capacity[1] as usize);
        Ok(Self {
            peers: peers.own_group()?,
            settled: Settled {
                first_row: peers.sum_before(matrix.rows() as u64)?,
                batch: capacity[0] as usize,
            },
            given: peers,
            options,
            stepper,
            trees: 0,
        })
    }

    /// Changes the learning rate for the trees to come. It is checked, and compared among ranks, as they grow.
    pub fn set_learning_rate(&mut self, learning_rate: f32) {
        self.options.learning_rate = learning_rate;
    }

    /// Sets the number of the next tree, on which its samples depend. A new grower counts from 0, so a run that
    /// resumes from a checkpoint sets the number of trees that it has.
    pub fn set_tree_number(&mut self, number: u64) {
        self.trees = number;
    }

    /// Grows a tree, adds its leaves' values to `margins`, and waits. Every rank calls it, and gets the same tree.
    ///
    /// `pairs` has a gradient and a hessian for each of this rank's rows, as submitted work leaves them, and needs
    /// `COPY_SRC`. For several classes, call it once for each, with views of that class's pairs and margins.
    ///
    /// # Errors
    /// A rank with a bad argument, or a [`BadGradient`](crate::Error::BadGradient), gets that error, and the others
    /// [`PeerRefused`](crate::Error::PeerRefused) with its cause. Sums that overflow, and pairs whose
    /// range is too wide for a leaf to be right, are an error on every rank.
    /// After any of these, the margins are as they were, and the grower still works. Two errors may come only
    /// as the margins are written: a margin that overflows, and a bad bin that was [never checked](BinMatrix::from_buffer).
    /// Ranks that call different growers get [`ModelMismatch`](crate::Error::ModelMismatch), however alike those are.
    /// So growers that work at the same time need [a group each](crate::SharedCommunicator::split).
    pub fn grow<'a>(
        &mut self,
        pairs: impl Into<View<'a, [f32; 2]>>,
        margins: impl Into<ViewMut<'a, f32>>,
    ) -> Result<Tree> {
        let (pairs, margins, matrix) = (pairs.into(), margins.into(), self.stepper.matrix.clone());
        let gpu = matrix.gpu();
        let peers = &self.peers;
        self.given.check_same(&[("which grower this is", format!("{:016x}", peers.group_id()))])?;
        let check = || {
            self.options.check(matrix.features())?;
            check_len("the buffer of gradient pairs", pairs.len(), matrix.rows())?;
            check_len("the buffer of margins", margins.len(), matrix.rows())?;
            margins.resolve(gpu, "the buffer of margins", BufferUsages::STORAGE)
        };
        let margins = peers.agree(check())?;
        peers.check_same(&[
            ("learning_rate", self.options.learning_rate.to_string()),
            ("the number of the tree", self.trees.to_string()),
        ])?;

        let mut sums = None;
        let tree = loop {
            let draft =
                grow_draft(&mut self.stepper, peers, &self.options, self.settled, self.trees, pairs, sums)?;
            let tree = draft.finish(&matrix, self.stepper.units)?;
            match precision::check(peers, &self.stepper, &draft, &tree, self.options.split)? {
                None => break tree,
                Some(coarse) if sums.is_none() && coarse.sums.iter().all(|&sum| sum <= f32::MAX.into()) => {
                    sums = Some(coarse.sums)
                }
                Some(coarse) => return Err(coarse.error),
            }
        };
        let added = gpu.run(|encoder| record_grown(encoder, &matrix, &tree, false, margins));
        peers.agree(added.and_then(|()| gpu.synchronize()))?;
        self.trees = self.trees.wrapping_add(1);
        Ok(tree)
    }
}
