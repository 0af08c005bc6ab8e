//! A batch of nodes with their splits, from the host or from the device.

use std::sync::Arc;

use super::{BinMatrix, NodeRange, RowSet, Split, plan::check_nodes};
use crate::{
    Error, Result, View,
    error::check_len,
    gpu::{Commands, Span, Table},
};

/// The nodes of one partition: a range and a split each, and the words of any categorical sets.
///
/// Ranges may be empty, out of order and have gaps between them, but must not overlap.
#[derive(Clone, Copy, Debug)]
pub struct NodeSplits<'a>(Place<'a>);

#[derive(Clone, Copy, Debug)]
enum Place<'a> {
    Host { ranges: &'a [NodeRange], splits: &'a [Split], categories: &'a [u32] },
    Device { ranges: View<'a, NodeRange>, splits: View<'a, Split>, categories: Option<View<'a, u32>> },
}

/// A batch's three tables on the device.
pub(super) enum Tables<'a> {
    Uploaded([(Arc<Table>, u64); 3]),
    Given([Span<'a>; 3]),
}

impl Tables<'_> {
    /// The ranges, the splits and the category words.
    pub(super) fn spans(&self) -> [Span<'_>; 3] {
        match self {
            Self::Uploaded(tables) => tables.each_ref().map(|(table, len)| Span::whole(table).part(0, *len)),
            Self::Given(spans) => *spans,
        }
    }
}

impl<'a> NodeSplits<'a> {
    /// Nodes that the host knows. They are checked before anything is recorded.
    pub fn host(ranges: &'a [NodeRange], splits: &'a [Split], categories: &'a [u32]) -> Self {
        Self(Place::Host { ranges, splits, categories })
    }

    /// Nodes that earlier kernels or your own shaders write. A bad one stays whole, and is reported
    /// at the next wait. More than 32,768 ranges must ascend, empty ones apart.
    pub fn device(
        ranges: impl Into<View<'a, NodeRange>>,
        splits: impl Into<View<'a, Split>>,
        categories: impl Into<Option<View<'a, u32>>>,
    ) -> Self {
        Self(Place::Device { ranges: ranges.into(), splits: splits.into(), categories: categories.into() })
    }

    pub(super) fn len(&self) -> usize {
        match self.0 {
            Place::Host { ranges, .. } => ranges.len(),
            Place::Device { ranges, .. } => ranges.len(),
        }
    }

    /// The positions of the row set that the batch can touch.
    pub(super) fn extent(&self, rows: &RowSet) -> NodeRange {
        let Place::Host { ranges, .. } = self.0 else { return rows.root() };
        let filled = ranges.iter().filter(|range| !range.is_empty()).copied();
        filled.reduce(|a, b| (a.begin.min(b.begin)..a.end.max(b.end)).into()).unwrap_or_default()
    }

    pub(super) fn tables(
        &self,
        commands: &mut Commands<'_>,
        matrix: &BinMatrix,
        rows: &RowSet,
    ) -> Result<Tables<'a>> {
        let gpu = commands.gpu;
        check_nodes(self.len())?;
        match self.0 {
            Place::Host { ranges, splits, categories } => {
                check_len("the list of splits", splits.len(), ranges.len())?;
                check_ranges(ranges, rows.ids().len())?;
                (0..)
                    .zip(splits)
                    .try_for_each(|(node, split)| check_split(node, split, matrix, categories.len()))?;
                let mut upload =
                    |bytes: &[u8]| commands.table(bytes).map(|table| (table, bytes.len() as u64));
                Ok(Tables::Uploaded([
                    upload(bytemuck::cast_slice(ranges))?,
                    upload(bytemuck::cast_slice(splits))?,
                    upload(bytemuck::cast_slice(categories))?,
                ]))
            }
            Place::Device { ranges, splits, categories } => {
                check_len("the list of splits", splits.len(), ranges.len())?;
                let ranges = ranges.storage(gpu, "the list of ranges")?;
                let categories = categories.map_or(Ok(ranges.part(0, 0)), |words| {
                    words.storage(gpu, "the list of category words")
                })?;
                Ok(Tables::Given([ranges, splits.storage(gpu, "the list of splits")?, categories]))
            }
        }
    }
}

fn check_ranges(ranges: &[NodeRange], rows: usize) -> Result<()> {
    if let Some(node) = ranges.iter().position(|range| range.begin > range.end || range.end as usize > rows) {
        return Err(Error::NodeOutOfRange { node, begin: ranges[node].begin, end: ranges[node].end, rows });
    }
    let mut filled: Vec<_> = (0..ranges.len()).filter(|&node| !ranges[node].is_empty()).collect();
    filled.sort_by_key(|&node| ranges[node].begin);
    match filled.windows(2).find(|pair| ranges[pair[0]].end > ranges[pair[1]].begin) {
        Some(pair) => Err(Error::NodeOverlap { node: pair[0].min(pair[1]), other: pair[0].max(pair[1]) }),
        None => Ok(()),
    }
}

fn check_split(node: usize, split: &Split, matrix: &BinMatrix, words: usize) -> Result<()> {
    if split.is_none() {
        return Ok(());
    }
    if split.flags > Split::DEFAULT_LEFT | Split::CATEGORICAL {
        return Err(Error::UnknownFlags { node, flags: split.flags });
    }
    if split.feature as usize >= matrix.features() {
        return Err(Error::FeatureOutOfRange {
            node,
            feature: split.feature as usize,
            features: matrix.features(),
        });
    }
    let end = u64::from(split.categories)
        + u64::from(matrix.geometry().bins_of(split.feature as usize).div_ceil(32));
    if split.flags & Split::CATEGORICAL != 0 && end > words as u64 {
        return Err(Error::CategoriesOutOfRange { node, end, words });
    }
    let (bin, [first, end]) =
        (split.split_cond, [0, 1].map(|side| matrix.cut_ptrs()[split.feature as usize + side]));
    if split.flags & Split::CATEGORICAL == 0 && bin != -1 && !(first..end).contains(&(bin as u32)) {
        return Err(Error::SplitOutOfRange { node, bin, first, end });
    }
    Ok(())
}
