//! A tree's commands, kept from one tree to the next, so that a round creates nothing.

use super::{
    kept::Kept,
    stepper::{Start, Stepper},
};
use crate::{
    Gpu, Result,
    gpu::{Recording, Span},
    tree::{BinMatrix, gradients::measure},
};

/// How many other sets of rows have their commands kept.
const KEPT_SETS: usize = 8;

/// What a caller gives for one tree.
#[derive(Clone, Copy)]
pub(super) struct Given<'a> {
    pub pairs: Span<'a>,
    /// The rows to grow on, if not all.
    pub ids: Option<Span<'a>>,
    pub margins: Option<Span<'a>>,
}

struct Recordings {
    start: Kept<Start, (), Recording>,
    sample: Kept<(), (), Recording>,
    /// The two halves of a step, by its most parents.
    steps: Kept<(), u64, [Recording; 2]>,
    finish: Kept<(), (), Recording>,
    /// Measuring pairs, and encoding them. These three go by their views' offsets.
    pairs: Kept<wgpu::Buffer, u64, [Recording; 2]>,
    margins: Kept<(wgpu::Buffer, bool), u64, Recording>,
    /// A matrix goes by the buffer of its `cut_ptrs`.
    other_margins: Kept<[wgpu::Buffer; 2], u64, Recording>,
}

impl Default for Recordings {
    fn default() -> Self {
        Self {
            start: Kept::new(1),
            sample: Kept::new(1),
            steps: Kept::new(1),
            finish: Kept::new(1),
            pairs: Kept::new(1),
            margins: Kept::new(1),
            other_margins: Kept::new(KEPT_SETS),
        }
    }
}

pub(super) struct Script {
    kept: Recordings,
    pub stepper: Stepper,
    /// Last, since dropping it may close the device.
    pub gpu: Gpu,
}

impl Script {
    /// Compiles the kernels that every tree needs.
    pub(super) fn new(mut stepper: Stepper) -> Result<Self> {
        let gpu = stepper.kernels.matrix.gpu().clone();
        let (matrix, is_sampled) = (stepper.kernels.matrix.clone(), stepper.kernels.options.subsample < 1.0);
        // Nothing is bound, so any buffer stands for the caller's.
        let buffer = stepper.workspace.candidates.clone();
        let per_row = |bytes: u64| Span { buffer: &buffer, offset: 0, len: bytes * matrix.rows() as u64 };
        gpu.compile_ahead(|commands| {
            let start =
                Start { follows: false, number: None, learning_rate: 0.0, by_sums: false, is_sampled };
            measure(commands, per_row(8), stepper.workspace.measured())?;
            stepper.start(commands, start)?;
            stepper.encode(commands, per_row(8))?;
            if is_sampled {
                stepper.sample(commands, None)?;
            }
            let parents = stepper.sizes.parents(stepper.sizes.most_steps);
            stepper.sum(commands, parents)?;
            stepper.search(commands, parents)?;
            stepper.choose(commands, 0)?;
            stepper.add(commands, &matrix, per_row(4), false)
        })?;
        Ok(Self { gpu, stepper, kept: Recordings::default() })
    }

    pub(super) fn set_capacity(&mut self, capacity: u64) -> Result<()> {
        self.kept = Recordings::default();
        self.stepper.set_capacity(capacity)
    }

    pub(super) fn set_runs(&mut self, runs: Vec<std::ops::Range<u64>>) {
        self.kept = Recordings::default();
        self.stepper.shard.runs = runs;
    }

    pub(super) fn is_sampled(&self, given: Given<'_>) -> bool {
        given.ids.is_some() || self.stepper.kernels.options.subsample < 1.0
    }

    pub(super) fn clean(&self) -> Result<Recording> {
        self.gpu.prepare(|commands| {
            self.stepper.clean(commands);
            Ok(())
        })
    }

    fn pairs(&mut self, pairs: Span<'_>) -> Result<[Recording; 2]> {
        self.kept.pairs.get(pairs.buffer.clone(), pairs.offset, || {
            Ok([
                self.gpu.prepare(|commands| measure(commands, pairs, self.stepper.workspace.measured()))?,
                self.gpu.prepare(|commands| self.stepper.encode(commands, pairs))?,
            ])
        })
    }

    pub(super) fn measure(&mut self, given: Given<'_>) -> Result<Recording> {
        self.pairs(given.pairs).map(|[measure, _]| measure)
    }

    /// All between the scale and the root's step.
    pub(super) fn opening(&mut self, given: Given<'_>, start: Start) -> Result<Vec<Recording>> {
        let first = self
            .kept
            .start
            .get(start, (), || self.gpu.prepare(|commands| self.stepper.start(commands, start)))?;
        let [_, encode] = self.pairs(given.pairs)?;
        let sample = start.is_sampled.then(|| self.sample(given)).transpose()?;
        Ok([first, encode].into_iter().chain(sample).collect())
    }

    pub(super) fn sample(&mut self, given: Given<'_>) -> Result<Recording> {
        let make = || self.gpu.prepare(|commands| self.stepper.sample(commands, given.ids));
        if given.ids.is_some() { make() } else { self.kept.sample.get((), (), make) }
    }

    /// Summing, and searching.
    pub(super) fn step(&mut self, step: u64) -> Result<[Recording; 2]> {
        let parents = self.stepper.sizes.parents(step);
        self.kept.steps.get((), parents, || {
            let sum = self.gpu.prepare(|commands| self.stepper.sum(commands, parents))?;
            Ok([sum, self.gpu.prepare(|commands| self.stepper.search(commands, parents))?])
        })
    }

    /// Accepts the last search, and adds the tree to any margins if it has finished. More steps may follow.
    pub(super) fn closing(&mut self, given: Given<'_>) -> Result<Vec<Recording>> {
        let make = || self.gpu.prepare(|commands| self.stepper.choose(commands, 0));
        let finish = self.kept.finish.get((), (), make)?;
        Ok([finish].into_iter().chain(self.margins(given)?).collect())
    }

    pub(super) fn margins(&mut self, given: Given<'_>) -> Result<Option<Recording>> {
        let (Some(margins), by_ranges) = (given.margins, !self.is_sampled(given)) else { return Ok(None) };
        let (matrix, key) = (&self.stepper.kernels.matrix, (margins.buffer.clone(), by_ranges));
        let make = || self.gpu.prepare(|commands| self.stepper.add(commands, matrix, margins, by_ranges));
        self.kept.margins.get(key, margins.offset, make).map(Some)
    }

    /// Its faults go to the matrix's own `Gpu`, since no tree may follow to report them.
    pub(super) fn other_margins(&mut self, matrix: &BinMatrix, margins: Span<'_>) -> Result<Recording> {
        let key = [matrix.cut_ptrs_window().buffer.clone(), margins.buffer.clone()];
        self.kept.other_margins.get(key, margins.offset, || {
            matrix.gpu().prepare(|commands| self.stepper.add(commands, matrix, margins, false))
        })
    }
}
