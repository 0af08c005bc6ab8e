//! Growing one tree after another.

use std::ops::Range;

use wgpu::{BufferUsages, CommandEncoder};

use super::{
    Alone, GrowOptions, Ranks,
    draft::{DOUBTFUL, FINISHED, FULL_OF_NODES, IMPOSSIBLE},
    pacing::Pace,
    precision,
    ranks::{Peers, describe},
    recorded::Recorded,
    script::{Given, Script},
    shard::Shard,
    sizes::{Room, Sizes},
    stepper::{Kernels, Start, Stepper},
};
use crate::{
    Error, ReduceOp, Result, View, ViewMut,
    error::{check_len, check_limit},
    gpu::Span,
    tree::{BinMatrix, RowSet, Tree, gradients::MAX_JOB_ROWS, walk::record_grown},
};

/// A draft starts with room for at most this many nodes. A tree that fills it is grown again in a larger one.
const FIRST_CAPACITY: u64 = 16_383;

/// A recorded tree gets all the room and all the steps that it could need, so those must be few.
const MAX_RECORDED_NODES: u64 = 65_535;
const MAX_RECORDED_STEPS: u64 = 1024;

/// Grows trees from gradients, on the rows of all ranks.
///
/// The *job's rows* are rank 0's, then rank 1's, and so on, unless they are [numbered otherwise](Self::set_row_indices). The trees depend only on those rows, the cuts, the
/// options and the gradients. They do not depend on the devices, or on where the shards begin and end.
///
/// A grower's faults reach only its own calls, and no other work's faults do, so models can share a
/// [`Gpu`](crate::Gpu). It holds on to the buffers of its latest call. The crate's front page has a whole booster.
#[derive(derive_more::Debug)]
#[debug("Grower of {:?}, with {:?}", script.stepper.kernels.matrix, script.stepper.kernels.options)]
pub struct Grower<R: Ranks = Alone> {
    /// Each tree starts with one call among the given ranks, to see that all have called the same grower.
    given: Peers<R::Poller>,
    /// The rest is in a group of its own, where no other grower's calls can pair with it.
    peers: Peers<R::Poller>,
    script: Script,
    pace: Pace,
    recorded: Recorded,
    /// The most nodes that every rank has room for.
    max_capacity: u64,
    /// The number of the next tree, and that of the one on the device, unless it has failed.
    trees: u64,
    latest: Option<u64>,
    /// The latest tree, once the host has it.
    latest_tree: Option<Tree>,
    /// The next draft's.
    serial: u32,
    /// A tree has failed, and may have left sums behind.
    is_dirty: bool,
}

impl<R: Ranks> Grower<R> {
    /// Every rank calls it, with its own rows, and the same cuts and options. A rank may have no rows, and the
    /// ranks' matrices may have different layouts. It compiles the kernels that these need, side by side.
    ///
    /// # Errors
    /// [`ModelMismatch`](crate::Error::ModelMismatch) if the cuts or the options differ. A rank with a bad option or
    /// too large a matrix gets that error, and the others [`PeerRefused`](crate::Error::PeerRefused) with its cause.
    /// After these, the communicator still works.
    pub fn new(ranks: &R, matrix: &BinMatrix, options: GrowOptions) -> Result<Self> {
        let peers = ranks.peers();
        let prepare = || {
            let mut kernels = Kernels::new(matrix.reporting_to(&matrix.gpu().with_own_faults()?), options)?;
            Ok((kernels.room()?, kernels))
        };
        let (mut room, kernels) = peers.agree(prepare())?;
        if !peers.is_alone() {
            let categorical: Vec<_> =
                (0..matrix.features()).filter(|&feature| matrix.is_categorical(feature)).collect();
            let cuts = [
                ("the number of features", matrix.features().to_string()),
                ("the cuts' cut_ptrs", describe(matrix.cut_ptrs())),
                ("the cuts", matrix.cuts().map_or("none".into(), |cuts| describe(cuts.values()))),
                ("the categorical features", describe(&categorical)),
            ];
            peers.check_same(&[&cuts[..], &kernels.options.described()].concat())?;
        }
        peers.all_reduce(
            bytemuck::cast_slice_mut::<Room, u64>(std::slice::from_mut(&mut room)),
            ReduceOp::Min,
        )?;
        let (first_row, job_rows) = peers.sum_before(matrix.rows() as u64)?;
        check_limit("the number of rows in the job", job_rows, MAX_JOB_ROWS)?;
        let sizes = Sizes::new(&kernels.options, job_rows, room);
        let capacity = sizes.most_nodes.min(FIRST_CAPACITY).min(room.nodes).max(1);
        let runs = Vec::from_iter(Some(first_row..first_row + matrix.rows() as u64));
        let stepper = Stepper::new(kernels, Shard { runs, job_rows }, sizes, capacity);
        Ok(Self {
            script: peers.agree(stepper.and_then(Script::new))?,
            peers: peers.own_group()?,
            given: peers,
            pace: Pace::default(),
            recorded: Recorded::default(),
            max_capacity: room.nodes,
            trees: 0,
            latest: None,
            latest_tree: None,
            serial: 0,
            is_dirty: false,
        })
    }

    /// Changes the learning rate for the trees to come. It is checked, and compared among ranks, as they grow.
    pub fn set_learning_rate(&mut self, learning_rate: f32) {
        self.script.stepper.kernels.options.learning_rate = learning_rate;
    }

    /// Sets the number of the next tree, on which its samples depend. A new grower counts from 0, so a run that
    /// resumes from a checkpoint sets the number of trees that it has.
    pub fn set_tree_number(&mut self, number: u64) {
        self.trees = number;
    }

    /// Says where this rank's rows are among the job's, if ranks do not hold one stretch each. Its first rows have the indices of
    /// the first run, and so on. Samples, and the rounding of 16-bit gradients, go by those indices.
    pub fn set_row_indices(&mut self, runs: &[Range<u64>]) -> Result<()> {
        let job_rows = self.script.stepper.shard.job_rows;
        if let Some(run) = runs.iter().find(|run| run.start > run.end || run.end > job_rows) {
            bail!("the row indices {run:?} are not within the job's {job_rows} rows");
        }
        let indices = runs.iter().fold(0usize, |sum, run| sum.saturating_add((run.end - run.start) as usize));
        check_len("the list of row indices", indices, self.matrix().rows())?;
        self.script.set_runs(runs.to_vec());
        Ok(())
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
        let margins = per_row(self.matrix(), "the buffer of margins", &margins.into());
        let given = margins.and_then(|margins| self.check(pairs.into(), None, Some(margins)));
        self.grow_given(given)
    }

    /// Like [`grow`](Self::grow), but leaves all margins alone. It writes each row's leaf, as an index of the tree's nodes,
    /// so that you can refit the leaves and then add the tree with a [`Predictor`](crate::tree::Predictor).
    ///
    /// With `rows`, the tree is grown on those alone, and `subsample` draws from them. All rows still need a finite
    /// pair, and all get a leaf.
    pub fn grow_leaves<'a>(
        &mut self,
        pairs: impl Into<View<'a, [f32; 2]>>,
        rows: Option<&RowSet>,
        leaves: impl Into<ViewMut<'a, u32>>,
    ) -> Result<Tree> {
        let leaves = per_row(self.matrix(), "the buffer of leaves", &leaves.into());
        let given = leaves.clone().and_then(|_| self.check(pairs.into(), rows, None));
        let tree = self.grow_given(given)?;
        let gpu = &self.script.gpu;
        let written = gpu.run(|encoder| record_grown(encoder, self.matrix(), &tree, true, leaves?));
        self.peers.agree(written.and_then(|()| gpu.synchronize())).map(|()| tree)
    }

    /// Records growing a tree and adding it to `margins`, on a job of one rank. It neither submits nor waits, so an
    /// encoder can hold many rounds. Submit them in the order of their recording, and then call
    /// [`read_trees`](Self::read_trees).
    ///
    /// It records all the steps that any tree could need: one for each level that fits in `histogram_bytes` or, under
    /// `max_leaves`, one for each leaf. So with that limit, [`grow`](Self::grow) is usually faster.
    ///
    /// # Errors
    /// [`LimitExceeded`](crate::Error::LimitExceeded) if a tree could need over 65,536 leaves,
    /// or over 1,024 steps; and see [the kernels](crate::tree#errors).
    pub fn record<'a>(
        &mut self,
        encoder: &mut CommandEncoder,
        pairs: impl Into<View<'a, [f32; 2]>>,
        margins: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        if !self.peers.is_alone() {
            bail!(
                "among several ranks, each level of a tree waits for an all-reduce; call `grow` in place of `record`"
            );
        }
        let margins = per_row(self.matrix(), "the buffer of margins", &margins.into())?;
        let given = self.check(pairs.into(), None, Some(margins))?;
        let Sizes { most_nodes, most_steps, .. } = self.script.stepper.sizes;
        check_limit(
            "the number of nodes that a recorded tree may need (lower `max_depth`, or call `grow`)",
            most_nodes,
            MAX_RECORDED_NODES.min(self.max_capacity),
        )?;
        check_limit(
            "the number of steps that a recorded tree may need (raise `histogram_bytes`, or call `grow`)",
            most_steps,
            MAX_RECORDED_STEPS,
        )?;
        if self.script.stepper.workspace.capacity < most_nodes {
            self.set_capacity(most_nodes)?;
        }
        let start = self.start(given, false);
        let script = &mut self.script;
        let mut work = Vec::from_iter(self.is_dirty.then(|| script.clean()).transpose()?);
        work.push(script.measure(given)?);
        work.extend(script.opening(given, start)?);
        for step in 0..=most_steps {
            work.extend(script.step(step)?);
        }
        work.extend(script.closing(given)?);
        self.recorded.record(encoder, script, work, (self.trees, self.serial))?;
        self.is_dirty = false;
        self.count_tree(None);
        Ok(())
    }

    /// Waits, and appends the trees that have been recorded since the last call. That takes one readback.
    ///
    /// # Errors
    /// Those of [`grow`](Self::grow), and [`WideRange`](crate::Error::WideRange) for a tree that only `grow` can check.
    /// The trees before the one that failed are appended, and are in the margins. It and the later ones are in neither,
    /// and the next tree gets its number. A tree that makes a margin overflow is appended, since it has been added.
    pub fn read_trees(&mut self, trees: &mut Vec<Tree>) -> Result<()> {
        let before = trees.len();
        if let Err((number, error)) = self.recorded.read(&self.script, trees) {
            (self.trees, self.latest, self.is_dirty) = (number, None, true);
            return Err(error);
        }
        if let Some(tree) = trees[before..].last() {
            self.latest_tree = Some(tree.clone());
        }
        Ok(())
    }

    /// Records adding the latest tree, grown or recorded, to the margins of other rows, such as a validation set.
    /// `matrix` has the same cuts as the grower's. Errors are those of [the kernels](crate::tree#errors).
    pub fn record_add<'a>(
        &mut self,
        encoder: &mut CommandEncoder,
        matrix: &BinMatrix,
        margins: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let own = self.matrix().clone();
        own.gpu().check_owns("the matrix", matrix.gpu())?;
        if matrix.cut_ptrs() != own.cut_ptrs() || matrix.cuts() != own.cuts() {
            bail!("the matrix has other cuts than the one that the tree was grown on");
        }
        if self.latest.is_none() {
            bail!("the grower has no tree to add: it has grown none, or the last one failed");
        }
        let margins = per_row(matrix, "the buffer of margins", &margins.into())?;
        // Another tree may take the draft's place before this encoder runs.
        if let Some(tree) = &self.latest_tree {
            return record_grown(encoder, matrix, tree, false, margins);
        }
        let add = self.script.other_margins(matrix, margins)?;
        self.script.gpu.replay(encoder, &[add])
    }

    fn matrix(&self) -> &BinMatrix {
        &self.script.stepper.kernels.matrix
    }

    fn check<'a>(
        &self,
        pairs: View<'a, [f32; 2]>,
        rows: Option<&'a RowSet>,
        margins: Option<Span<'a>>,
    ) -> Result<Given<'a>> {
        let (matrix, what) = (self.matrix(), "the buffer of gradient pairs");
        self.script.stepper.kernels.options.check_learning_rate()?;
        check_len(what, pairs.len(), matrix.rows())?;
        Ok(Given {
            pairs: pairs.resolve(matrix.gpu(), what, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?,
            ids: rows.map(|rows| rows.window(matrix.gpu(), matrix.rows())).transpose()?,
            margins,
        })
    }

    fn start(&self, given: Given<'_>, by_sums: bool) -> Start {
        let is_next = self.latest.is_some_and(|latest| latest.wrapping_add(1) == self.trees);
        Start {
            follows: self.latest.is_some(),
            number: (!is_next).then_some((self.trees, self.serial)),
            learning_rate: self.script.stepper.kernels.options.learning_rate,
            by_sums,
            is_sampled: self.script.is_sampled(given),
        }
    }

    fn count_tree(&mut self, tree: Option<Tree>) {
        self.latest_tree = tree;
        self.latest = Some(self.trees);
        self.serial = self.serial.wrapping_add(1);
        self.trees = self.trees.wrapping_add(1);
    }

    fn set_capacity(&mut self, capacity: u64) -> Result<()> {
        self.latest = None;
        self.peers.agree(self.script.set_capacity(capacity))
    }

    fn grow_given(&mut self, given: Result<Given<'_>>) -> Result<Tree> {
        self.given.check_same(&[("which grower this is", format!("{:016x}", self.peers.group_id()))])?;
        if !self.recorded.is_empty() {
            bail!("some recorded trees have not been read; call `read_trees` first");
        }
        let clean =
            || self.script.gpu.run(|encoder| self.script.gpu.replay(encoder, &[self.script.clean()?]));
        let given = self
            .peers
            .agree(given.and_then(|given| if self.is_dirty { clean().map(|()| given) } else { Ok(given) }))?;
        self.peers.check_same(&[
            ("learning_rate", self.script.stepper.kernels.options.learning_rate.to_string()),
            ("the number of the tree", self.trees.to_string()),
        ])?;
        self.is_dirty = true;
        let tree = self.grow_until_right(given)?;
        self.is_dirty = false;
        self.count_tree(Some(tree.clone()));
        Ok(tree)
    }

    /// A tree is grown again if the draft was too small, or the units too coarse.
    fn grow_until_right(&mut self, given: Given<'_>) -> Result<Tree> {
        let mut sums = None;
        loop {
            let start = self.start(given, sums.is_some());
            self.latest = None;
            let draft = self.pace.grow(&mut self.script, &self.peers, given, start, sums)?;
            let Stepper { kernels, workspace, sizes, .. } = &self.script.stepper;
            let tree = || self.peers.agree(draft.tree(&kernels.matrix, kernels.options.policy));
            match draft.header.status {
                FINISHED => return tree(),
                FULL_OF_NODES if workspace.capacity == self.max_capacity => {
                    let (value, limit) = (workspace.capacity + 1, self.max_capacity);
                    return Err(Error::LimitExceeded {
                        what: "the number of nodes in a growing tree",
                        value,
                        limit,
                    });
                }
                FULL_OF_NODES if workspace.capacity < sizes.most_nodes => {
                    self.set_capacity((4 * workspace.capacity).min(sizes.most_nodes).min(self.max_capacity))?
                }
                DOUBTFUL if kernels.options.is_narrow() => {
                    let [gradient, hessian] = draft.units()?;
                    bail!(
                        "with gradient_bits 16, the greatest pairs make the units {gradient:e} for gradients and {hessian:e} for hessians, \
                         and most rows' are under that; clip the largest labels or weights, or use 64 bits"
                    )
                }
                DOUBTFUL => {
                    let tree = tree()?;
                    match precision::check(&mut self.script, &self.peers, given, &tree, draft.units()?)? {
                        None => return self.approve(given).map(|()| tree),
                        Some(coarse)
                            if sums.is_none() && coarse.sums.iter().all(|&sum| sum <= f32::MAX.into()) =>
                        {
                            sums = Some(coarse.sums)
                        }
                        Some(coarse) => return Err(coarse.error),
                    }
                }
                _ => return self.peers.or_end_job(Err(IMPOSSIBLE)),
            }
        }
    }

    /// Lets a doubtful tree reach the margins.
    fn approve(&mut self, given: Given<'_>) -> Result<()> {
        let mut add = || {
            let margins = Vec::from_iter(self.script.margins(given)?);
            self.script.gpu.write(self.script.stepper.workspace.status(), &FINISHED.to_le_bytes())?;
            self.script.gpu.run_and_read(&margins, &[]).map(drop)
        };
        self.peers.agree(add())
    }
}

/// The bytes of a buffer that gets a value for each row of `matrix`.
fn per_row<'a, T: bytemuck::Pod>(
    matrix: &BinMatrix,
    what: &'static str,
    view: &ViewMut<'a, T>,
) -> Result<Span<'a>> {
    check_len(what, view.len(), matrix.rows())?;
    view.storage(matrix.gpu(), what)
}
