//! The device memory in which trees grow. It is made once.

use std::{mem::offset_of, ops::Range};

use wgpu::BufferUsages;

use super::{
    draft::{HEADER_BYTES, Header, NODE_BYTES},
    kernels::Places,
    sizes::{Room, Sizes},
};
use crate::{
    DeviceBuffer, Result,
    gpu::Span,
    tree::{
        BinMatrix, SplitSearch,
        histogram::{ENTRY_BYTES, PageHistograms},
        plan::WORK_BYTES,
        search::MAX_SLOTTED,
    },
};

/// The places in `Orders` of `shaders/shared/orders.wgsl`.
const SCALE_AT: u64 = 4 * MAX_SLOTTED;
const BUILDS_AT: u64 = SCALE_AT + 256;
const WORK_AT: u64 = BUILDS_AT + 8 * MAX_SLOTTED;

/// A list of this many `Work` ends where a binding may start.
const WORK_ALIGNMENT: u64 = 16;

/// The parts of `lists` that only some kernels use, in words.
pub(super) struct Parts {
    pub sets: Range<u64>,
    pub open: Range<u64>,
    pub heap: Range<u64>,
    pub batch: Range<u64>,
    pub bounds: Range<u64>,
    pub masks: Range<u64>,
    pub found_sets: Range<u64>,
}

pub(super) struct Workspace {
    /// The nodes that the draft has room for.
    pub capacity: u64,
    pub places: Places,
    pub parts: Parts,
    pub draft: DeviceBuffer<u32>,
    pub lists: DeviceBuffer<u32>,
    pub orders: DeviceBuffer<u32>,
    /// For each page, the histograms' plan, which has the partition's cursors.
    pub work: DeviceBuffer<u32>,
    /// For each page, the two halves of its row set.
    pub rows: Vec<DeviceBuffer<u32>>,
    /// For each page, its rows' pairs as codes.
    pub codes: Vec<DeviceBuffer<[u32; 2]>>,
    /// What a step sums, side by side for the all-reduce, in a *plane* for each pool. Between steps it is zero.
    pub built: DeviceBuffer<[i64; 2]>,
    /// The histograms of the nodes that are being searched or are waiting, by slot: their sums, and then any counts of rows.
    pub pools: Vec<DeviceBuffer<[i64; 2]>>,
    pub candidates: wgpu::Buffer,
}

/// What the sizes of a workspace follow from.
pub(super) struct Needs<'a> {
    pub matrix: &'a BinMatrix,
    pub builder: &'a mut PageHistograms,
    pub search: &'a mut SplitSearch,
    pub counts_rows: bool,
    /// The words of a node's own mask of features, if it has one.
    pub mask_words: u64,
}

impl Needs<'_> {
    /// Enough for the widest categorical feature.
    fn set_words(&self) -> u64 {
        let widths = self.matrix.cut_ptrs().windows(2).map(|ends| ends[1] - ends[0]);
        let categorical = widths.enumerate().filter(|&(feature, _)| self.matrix.is_categorical(feature));
        categorical.map(|(_, width)| width.div_ceil(32).into()).max().unwrap_or(0)
    }

    pub(super) fn room(&self, histogram_bytes: u64) -> Result<Room> {
        let gpu = self.matrix.gpu();
        let (binding, node_bytes) = (gpu.max_binding_bytes(), ENTRY_BYTES * self.builder.entries());
        let both_bytes = node_bytes << u32::from(self.counts_rows);
        gpu.check_binding("the size of two nodes' histograms in bytes", 2 * both_bytes)?;
        let pages = self.matrix.pages().count() as u64;
        // Half of `lists` is for the draft's nodes, and half for a step's.
        let half_words = (binding / 8).saturating_sub(pages);
        let parent_words = 5 + 2 * (self.mask_words + self.search.category_words() as u64);
        let page_work = (binding.saturating_sub(WORK_AT) / WORK_BYTES / pages).saturating_sub(WORK_ALIGNMENT);
        Ok(Room {
            histograms: histogram_bytes / both_bytes,
            slots: binding / node_bytes,
            builds: (binding / both_bytes - self.builder.spare_histograms()).min(page_work),
            parents: (half_words / parent_words).min(self.search.max_slotted() / 2),
            nodes: ((binding - HEADER_BYTES) / NODE_BYTES)
                .min(half_words / (3 + 2 * pages + self.set_words())),
        })
    }
}

impl Workspace {
    pub(super) fn new(needs: Needs<'_>, sizes: &Sizes, capacity: u64) -> Result<Self> {
        let (matrix, gpu) = (needs.matrix, needs.matrix.gpu());
        let page_rows: Vec<_> = matrix.pages().map(|(page, _)| page.rows).collect();
        let (pages, set_words) = (page_rows.len() as u64, needs.set_words());
        let (builds, searched) = (sizes.builds(sizes.batch), 2 * sizes.batch);
        let page_work = (builds + 1).next_multiple_of(WORK_ALIGNMENT);

        let mut len = pages;
        let mut part = |words: u64| {
            len += words;
            len - words..len
        };
        let ranges = part(2 * pages * capacity);
        let parts = Parts {
            sets: part(set_words * capacity),
            open: part(2 * capacity),
            heap: part(capacity),
            batch: part(sizes.batch),
            masks: part(needs.mask_words * searched),
            found_sets: part(needs.search.category_words() as u64 * searched),
            bounds: part(2 * searched + 1),
        };
        // The search loads both bounds at once.
        let bounds_at = parts.bounds.start.next_multiple_of(2);
        let parts = Parts { bounds: bounds_at..bounds_at + 2 * searched, ..parts };
        let mut lists = gpu.zeros(len as usize)?;
        lists.view_mut(..page_rows.len())?.write(&page_rows)?;

        needs.builder.reserve(builds)?;
        let histograms = |count: u64| gpu.zeros((count * needs.builder.entries()) as usize);
        let planes = 1 + u64::from(needs.counts_rows);
        let halves = |&rows: &u32| gpu.zeros(2 * rows.max(1).next_multiple_of(4) as usize);
        Ok(Self {
            capacity,
            places: Places {
                pages: pages as u32,
                page_rows_at: 0,
                ranges_at: ranges.start as u32,
                sets_at: parts.sets.start as u32,
                set_words: set_words as u32,
                bounds_at: parts.bounds.start as u32,
                page_work: page_work as u32,
                unused: 0,
            },
            parts,
            draft: gpu.zeros(((HEADER_BYTES + capacity * NODE_BYTES) / 4) as usize)?,
            lists,
            orders: gpu.zeros_with(
                ((WORK_AT + pages * page_work * WORK_BYTES) / 4) as usize,
                BufferUsages::UNIFORM,
            )?,
            work: gpu.zeros((pages * page_work * WORK_BYTES / 4) as usize)?,
            rows: page_rows.iter().map(halves).collect::<Result<_>>()?,
            codes: page_rows.iter().map(|&rows| gpu.zeros(rows as usize)).collect::<Result<_>>()?,
            built: histograms(planes * (builds + needs.builder.spare_histograms()))?,
            pools: (0..planes).map(|_| histograms(sizes.slots)).collect::<Result<_>>()?,
            candidates: needs.search.reserve_candidates(searched)?,
        })
    }

    /// What all the grower's kernels bind.
    pub(super) fn bindings(&self) -> Vec<(&'static str, Span<'_>)> {
        vec![("draft", self.draft.span()), ("lists", self.lists.span())]
    }

    pub(super) fn part(&self, words: &Range<u64>) -> Span<'_> {
        self.lists.span().part(4 * words.start, 4 * (words.end - words.start))
    }

    /// The header, the first `nodes` nodes, and their sets.
    pub(super) fn draft_spans(&self, nodes: u64) -> [Span<'_>; 2] {
        let sets = self.part(&self.parts.sets).part(0, 4 * nodes * u64::from(self.places.set_words));
        [self.draft.span().part(0, HEADER_BYTES + nodes * NODE_BYTES), sets]
    }

    /// Each plane of `built`.
    pub(super) fn planes(&self) -> impl Iterator<Item = Span<'_>> {
        let (all, planes) = (self.built.span(), self.pools.len() as u64);
        (0..planes).map(move |plane| all.part(plane * all.len / planes, all.len / planes))
    }

    pub(super) fn measured(&self) -> Span<'_> {
        self.draft.span().part(offset_of!(Header, measured) as u64, 16)
    }

    pub(super) fn faint(&self) -> Span<'_> {
        self.draft.span().part(offset_of!(Header, faint) as u64, 8)
    }

    pub(super) fn status(&self) -> Span<'_> {
        self.draft.span().part(offset_of!(Header, status) as u64, 4)
    }

    pub(super) fn slots(&self) -> Span<'_> {
        self.orders.span().part(0, SCALE_AT)
    }

    pub(super) fn scale(&self) -> Span<'_> {
        self.orders.span().part(SCALE_AT, 16)
    }

    pub(super) fn builds(&self) -> Span<'_> {
        self.orders.span().part(BUILDS_AT, WORK_AT - BUILDS_AT)
    }

    /// A page's plan for partitioning so many nodes.
    pub(super) fn partition_work(&self, page: usize, nodes: u64) -> Span<'_> {
        self.orders.span().part(WORK_AT + self.page_work_at(page), (nodes + 1) * WORK_BYTES)
    }

    /// A page's plan for summing so many nodes.
    pub(super) fn histogram_work(&self, page: usize, nodes: u64) -> Span<'_> {
        self.work.span().part(self.page_work_at(page), (nodes + 1) * WORK_BYTES)
    }

    fn page_work_at(&self, page: usize) -> u64 {
        page as u64 * u64::from(self.places.page_work) * WORK_BYTES
    }
}
