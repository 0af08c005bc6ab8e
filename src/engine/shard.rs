//! Spreading a tensor of any length evenly over a group.

use std::ops::Range;

use bytemuck::Pod;

use crate::{
    Result, View, ViewMut,
    element::{Item, lcm},
    error::{check_len, check_limit},
    gpu::check_disjoint,
    reduce::copy,
    schedule::balanced,
};

/// Which elements of a tensor each rank holds. Every shard is padded with zeros to one length, a
/// multiple of the grain.
///
/// ```
/// let layout = ringfold::ShardLayout::with_grain(30, 4, 1)?;
/// let held: Vec<_> = (0..4).map(|rank| layout.range(rank).len()).collect();
/// assert_eq!((held, layout.shard_len()), (vec![8, 8, 7, 7], 8));
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShardLayout {
    len: usize,
    ranks: usize,
    grain: usize,
}

impl ShardLayout {
    /// `len` elements of `T` over `ranks`. The grain is the fewest elements that fill whole vector
    /// loads and whole transfer units: 32 bytes, for the built-in types.
    pub fn new<T: Pod>(len: usize, ranks: usize) -> Result<Self> {
        Self::with_grain(len, ranks, Item::of::<T>().grain_bytes() / size_of::<T>().max(1))
    }

    /// `len` elements over `ranks`, padded to a multiple of `grain` elements.
    pub fn with_grain(len: usize, ranks: usize, grain: usize) -> Result<Self> {
        if ranks == 0 || grain == 0 {
            bail!("a shard layout needs ranks and a grain above 0, not {ranks} and {grain}");
        }
        let padded = len.div_ceil(ranks).div_ceil(grain).saturating_mul(grain).saturating_mul(ranks);
        check_limit("the padded length of a sharded tensor", padded as u64, isize::MAX as u64)?;
        Ok(Self { len, ranks, grain })
    }

    /// One layout for tensors whose elements belong together, such as `f16` weights and their `f32`
    /// optimiser state. Its grain suits both. They need the same length and ranks.
    pub fn link(self, other: Self) -> Result<Self> {
        check_len("a linked tensor", other.len, self.len)?;
        if self.ranks != other.ranks {
            bail!("linked tensors are spread over {} and {} ranks", self.ranks, other.ranks);
        }
        Self::with_grain(self.len, self.ranks, lcm(self.grain, other.grain))
    }

    pub(super) fn tensor_len(&self) -> usize {
        self.len
    }

    /// The number of shards.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The length of every shard, padding included.
    pub fn shard_len(&self) -> usize {
        self.len.div_ceil(self.ranks).next_multiple_of(self.grain)
    }

    /// The elements at the start of `rank`'s shard. It is empty for a rank past the last.
    pub fn range(&self, rank: usize) -> Range<usize> {
        if rank < self.ranks { balanced(self.len, self.ranks, rank) } else { self.len..self.len }
    }

    /// Puts shards that a plain all-gather has laid end to end back in order, without their padding.
    pub fn assemble<T: Copy>(&self, gathered: &[T], tensor: &mut [T]) -> Result<()> {
        for (from, to) in self.moves(gathered.len(), tensor.len())? {
            tensor[to].copy_from_slice(&gathered[from]);
        }
        Ok(())
    }

    /// Records what [`assemble`](Self::assemble) does, on the device.
    pub fn record_assemble<'a, T: Pod>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        gathered: impl Into<View<'a, T>>,
        tensor: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (gathered, tensor) = (gathered.into(), tensor.into());
        let (gpu, moves) = (gathered.gpu(), self.moves(gathered.len(), tensor.len())?);
        let (src, dst) = (gathered.storage(gpu, "the source")?, tensor.storage(gpu, "the destination")?);
        check_disjoint(&[dst], &[src])?;
        gpu.probe("the source", src.buffer)?;
        gpu.probe("the destination", dst.buffer)?;
        let bytes = |elements: usize| (elements * size_of::<T>()) as u64;
        let pairs = moves.map(|(from, to)| {
            (dst.part(bytes(to.start), bytes(to.len())), src.part(bytes(from.start), bytes(from.len())))
        });
        gpu.record(encoder, |commands| copy(commands, pairs))
    }

    fn moves(
        self,
        gathered: usize,
        tensor: usize,
    ) -> Result<impl Iterator<Item = (Range<usize>, Range<usize>)>> {
        check_len("the gathered shards", gathered, self.shard_len() * self.ranks)?;
        check_len("a sharded tensor", tensor, self.len)?;
        Ok((0..self.ranks.min(self.len)).map(move |rank| {
            let (start, held) = (rank * self.shard_len(), self.range(rank));
            (start..start + held.len(), held)
        }))
    }
}
