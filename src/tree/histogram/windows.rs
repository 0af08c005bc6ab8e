//! Histograms with atomics, for GPUs. `shaders/histogram_windows.wgsl` defines the terms.

use bytemuck::{Pod, Zeroable};

use super::inputs::Inputs;
use crate::{
    DeviceBuffer, Result,
    gpu::{Commands, Tuning},
    tree::{
        BinMatrix,
        bins::Geometry,
        kernels::{self, Summing, WindowParams},
        plan::{MAX_TURNS, Tiling},
    },
};

/// So that a workgroup takes several rows a turn.
const MAX_GROUP_QUADS: u32 = 32;

/// Columns with more bins than a window are read once for each window, up to this many times.
const MAX_READS: u32 = 4;

/// Tiles are shorter if that is needed for this many workgroups.
const ENOUGH_WORKGROUPS: u64 = 1024;

/// Shorter tiles would spend most of their time on clearing their windows and adding them up.
const LEAST_TILE_ROWS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Group {
    first_quad: u32,
    quads: u32,
    first_bin: u32,
    bins: u32,
}

#[derive(Debug)]
pub(super) struct Windows {
    how: Summing,
    groups: DeviceBuffer<Group>,
    /// What keeps a thread within `MAX_TURNS`.
    most_tile_rows: u32,
    /// The cells that the widest group takes of a row, or in CSR of a typical one.
    row_cost: u64,
}

/// The threads that share a CSR row: enough for a typical one, and for the longest within `MAX_TURNS`.
fn csr_quads(geometry: &Geometry) -> Option<u32> {
    let typical = geometry.entries?.div_ceil(4 * geometry.rows.max(1));
    Some(typical.max(geometry.columns.div_ceil(1 << 15)).clamp(1, MAX_GROUP_QUADS as usize) as u32)
}

/// There is a group even with no columns, for the nodes' totals.
fn groups(geometry: &Geometry, window_bins: u32) -> Vec<Group> {
    let all_quads = csr_quads(geometry).unwrap_or(geometry.columns.div_ceil(4).max(1) as u32);
    let cut = |quad: u32| geometry.cut_ptrs[geometry.columns.min(4 * quad as usize)];
    let (mut groups, mut first_quad) = (Vec::new(), 0);
    while first_quad < all_quads {
        let most = MAX_GROUP_QUADS.min(all_quads - first_quad);
        let (quads, first_bin, end_bin) = if geometry.is_sparse() {
            (most, 0, geometry.bins())
        } else {
            let fitting =
                (2..=most).take_while(|quads| cut(first_quad + quads) - cut(first_quad) <= window_bins);
            let quads = fitting.last().unwrap_or(1);
            (quads, cut(first_quad), cut(first_quad + quads))
        };
        let bins = end_bin - first_bin;
        if (window_bins..=MAX_READS * window_bins).contains(&bins) {
            groups.extend((first_bin..end_bin).step_by(window_bins as usize).map(|first_bin| Group {
                first_quad,
                quads,
                first_bin,
                bins: window_bins.min(end_bin - first_bin),
            }));
        } else {
            groups.push(Group { first_quad, quads, first_bin, bins });
        }
        first_quad += quads;
    }
    groups
}

fn tile_rows(tuning: &Tuning, rows: u64, groups: usize) -> u32 {
    let filling = rows * groups as u64 / ENOUGH_WORKGROUPS;
    filling.max(LEAST_TILE_ROWS).min(tuning.window_rows.into()) as u32
}

impl Windows {
    pub(super) fn new(matrix: &BinMatrix, how: Summing) -> Result<Self> {
        let gpu = matrix.gpu();
        let groups = groups(matrix.geometry(), kernels::window_bins(gpu.tuning(), how));
        gpu.check_binding(
            "the size of a histogram's column groups in bytes",
            size_of_val(&groups[..]) as u64,
        )?;
        let most_tile_rows = csr_quads(matrix.geometry()).map_or(u32::MAX, |quads| {
            let row_turns = matrix.geometry().columns.div_ceil(4 * quads as usize) as u64 + 2;
            (MAX_TURNS / row_turns) as u32 * (gpu.tuning().window_workgroup_size / quads)
        });
        let widest = groups.iter().map(|group| 4 * group.quads as usize).max().unwrap_or(0);
        let typical = matrix.geometry().entries.map_or(0, |entries| entries / matrix.rows().max(1));
        Ok(Self { how, groups: gpu.upload(&groups)?, most_tile_rows, row_cost: widest.max(typical) as u64 })
    }

    pub(super) fn tiling(&self, tuning: &Tuning, rows: u64) -> Tiling {
        Tiling { rows: tile_rows(tuning, rows, self.groups.len()).min(self.most_tile_rows), alignment: 1 }
    }

    /// Adds to the output.
    pub(super) fn add(&self, commands: &mut Commands<'_>, inputs: &Inputs<'_>) -> Result<()> {
        let (histograms, histograms_at) = commands.gpu.window(inputs.output, 8);
        let own = [("histograms", histograms), ("groups", self.groups.span())];
        let kernel = kernels::histogram_windows(commands.gpu.tuning(), inputs.matrix.storage(), self.how);
        let (plan, groups, bins) =
            (inputs.plan.tiles, self.groups.len() as u32, inputs.matrix.geometry().bins());
        let are_coded = inputs.are_coded.into();
        inputs.pages().try_for_each(|(page, gradients_at, read)| {
            let params = WindowParams {
                page,
                plan,
                groups,
                bins,
                gradients_at,
                are_coded,
                mask_at: inputs.columns.1,
                counts_at: inputs.counts_at,
                histograms_at,
            };
            commands.dispatch(
                &kernel,
                params,
                &[&read[..], &own].concat(),
                inputs.plan.grid(groups, self.row_cost),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AdapterClass, tree::BinLayout};

    fn dense(widths: &[u32]) -> Geometry {
        let cut_ptrs: Vec<u32> = (0..=widths.len()).map(|end| widths[..end].iter().sum()).collect();
        Geometry::new::<u16>(BinLayout::Dense { missing: None }, 0, &cut_ptrs, 0).unwrap()
    }

    fn listed(geometry: &Geometry, window_bins: u32) -> Vec<[u32; 4]> {
        bytemuck::cast_slice(&groups(geometry, window_bins)).to_vec()
    }

    #[test]
    fn groups_fill_their_windows() {
        assert_eq!(listed(&dense(&[256; 28]), 4096), [[0, 4, 0, 4096], [4, 3, 4096, 3072]]);
        assert_eq!(listed(&dense(&[]), 1024), [[0, 1, 0, 0]]);
        // A wide quad is read twice, and one that is wider still goes straight to the histogram.
        let widths = [1000, 500, 0, 0, 9000];
        assert_eq!(listed(&dense(&widths), 1024), [[0, 1, 0, 1024], [0, 1, 1024, 476], [1, 1, 1500, 9000]]);
    }

    #[test]
    fn sparse_rows_use_windows_when_their_bins_fit() {
        let sparse = Geometry::new::<u16>(BinLayout::Sparse { stride: 9 }, 0, &[0, 400, 900], 0).unwrap();
        assert_eq!(listed(&sparse, 1024), [[0, 3, 0, 900]]);
    }

    #[test]
    fn short_wide_data_fills_the_device() {
        for memory in [16 << 10, 32 << 10, 48 << 10, 64 << 10] {
            let limits = wgpu::Limits { max_compute_workgroup_storage_size: memory, ..Default::default() };
            let info = wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, wgpu::Backend::Vulkan);
            let tuning = Tuning::new(AdapterClass::Hardware, &info, wgpu::Features::empty(), &limits);
            let groups = groups(&dense(&[256; 500]), tuning.window_bins).len();
            let tiles = 100_000 / tile_rows(&tuning, 100_000, groups) as usize;
            assert!(tiles * groups >= 900, "{tiles} tiles of {groups} groups");
        }
    }
}
