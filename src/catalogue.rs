//! Every variant of every kernel that a device can need.

use crate::{
    ElementType, ReduceOp,
    gpu::{Kernel, Params, Tuning, Variant, transfer},
    reduce::kernels::{self as reduce, Access},
    tree::kernels::{self as tree, Packing, Storage},
};

/// Stands for a caller's operator.
pub(crate) const SAMPLE_OPERATOR: &str = "fn combine(a: u32, b: u32) -> u32 { return a + b; }";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub variant: Variant,
    /// The path and the offset of each word of the parameters, as the host has them.
    #[cfg(test)]
    pub params: Vec<(String, usize)>,
}

#[derive(Default)]
struct List(Vec<Entry>);

impl List {
    fn add<P: Params>(&mut self, kernel: Kernel<P>) {
        if self.0.iter().all(|known| known.variant != kernel.variant) {
            self.0.push(Entry {
                variant: kernel.variant,
                #[cfg(test)]
                params: P::words("", 0),
            });
        }
    }
}

fn storages() -> Vec<Storage> {
    let mut all = Vec::new();
    for (sparse, has_missing) in [(false, false), (false, true), (true, true)] {
        for (bits, paged) in [8, 16, 32].into_iter().flat_map(|bits| [(bits, false), (bits, true)]) {
            let packings: &[_] = match (bits, sparse) {
                (32, _) => &[Packing::Apart],
                (_, true) => &[Packing::Packed, Packing::WholeWords],
                (_, false) => &[Packing::Apart, Packing::Packed, Packing::WholeWords],
            };
            all.extend(packings.iter().map(|&packing| Storage { bits, sparse, has_missing, packing, paged }));
        }
    }
    all
}

/// `histogram_slices` is here with the most quads, of which fewer are a part, and a custom operator by one sample.
pub(crate) fn entries(tuning: &Tuning) -> Vec<Entry> {
    let mut list = List::default();
    list.add(Kernel::<()>::new("probe"));
    list.add(transfer::write_bytes());
    list.add(reduce::custom(SAMPLE_OPERATOR, "u32"));
    list.add(tree::reset_rows(tuning));
    list.add(tree::measure(tuning));
    list.add(tree::plan(false, true));
    list.add(tree::stable_count());
    list.add(tree::stable_sum());
    list.add(tree::stable_write(tuning));
    for flag in [false, true] {
        for &element in ElementType::ALL {
            for &op in ReduceOp::ALL.iter().filter(|op| op.supports(element)) {
                list.add(reduce::fold(tuning, element, op, flag, Access::Vectors));
                list.add(reduce::fold(tuning, element, op, flag, Access::Bytes));
            }
        }
        list.add(tree::plan(flag, false));
        list.add(tree::leaves(tuning, flag));
        list.add(tree::subtract(tuning, flag));
        list.add(tree::search_parts(tuning, flag));
        list.add(tree::search_presum(tuning, flag));
        for (parts, presummed) in [(false, false), (true, false), (false, true), (true, true)] {
            list.add(tree::search(tuning, flag, parts, presummed));
        }
        for storage in storages() {
            list.add(tree::atomic_partition(tuning, storage, flag));
            list.add(tree::stable_decide(tuning, storage, flag));
            list.add(tree::histogram_windows(tuning, storage));
            if tuning.slices {
                list.add(tree::histogram_slices(tuning, storage, tuning.slice_quads));
                list.add(tree::merge_slices(tuning));
            }
        }
    }
    list.0.sort_by_key(|entry| entry.variant.entry_point);
    list.0
}
