//! Every variant of every kernel that a device can need.

use crate::{
    ElementType, ReduceOp,
    gpu::{Kernel, Params, Tuning, Variant, stamp, transfer},
    reduce::kernels::{self as reduce, Access},
    tree::kernels::{self as tree, Packing, Searching, Share, Storage},
};

/// Stands for a caller's operator.
pub(crate) const SAMPLE_OPERATOR: &str = "fn combine(a: u32, b: u32) -> u32 { return a + b; }";

const BOTH: [(bool, bool); 4] = [(false, false), (false, true), (true, false), (true, true)];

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
    let dense = Storage {
        bits: 8,
        sparse: false,
        csr: false,
        global: false,
        has_missing: false,
        packing: Packing::Apart,
        paged: false,
    };
    let sparse = Storage { sparse: true, has_missing: true, ..dense };
    let kinds: [(_, &[_]); 6] = [
        (dense, &[Packing::Apart, Packing::Packed, Packing::WholeWords]),
        (Storage { has_missing: true, ..dense }, &[Packing::Apart, Packing::Packed, Packing::WholeWords]),
        (Storage { global: true, ..dense }, &[Packing::Packed, Packing::WholeWords]),
        (Storage { global: true, has_missing: true, ..dense }, &[Packing::Packed, Packing::WholeWords]),
        (sparse, &[Packing::Packed, Packing::WholeWords]),
        (Storage { csr: true, ..sparse }, &[Packing::Packed]),
    ];
    for (kind, packings) in kinds {
        for (bits, paged) in [8, 16, 32].into_iter().flat_map(|bits| [(bits, false), (bits, true)]) {
            let packings = if bits == 32 { &[Packing::Apart] } else { packings };
            all.extend(packings.iter().map(|&packing| Storage { bits, packing, paged, ..kind }));
        }
    }
    all
}

/// `histogram_slices` is here with the most quads, of which fewer are a part, and a custom operator by one sample.
pub(crate) fn entries(tuning: &Tuning) -> Vec<Entry> {
    let mut list = List::default();
    list.add(Kernel::<()>::new("probe"));
    list.add(stamp());
    list.add(transfer::write_bytes());
    list.add(reduce::custom(SAMPLE_OPERATOR, "u32"));
    list.add(tree::reset_rows(tuning));
    list.add(tree::measure(tuning));
    list.add(tree::plan(false, true));
    list.add(tree::bin(tuning, 32, true, true));
    list.add(tree::check_columns(tuning));
    list.add(tree::sample_rows(tuning));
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
        for (counts, full) in BOTH.into_iter().filter(|&extras| flag || extras == (false, false)) {
            let searching = Searching { aligned: flag, counts, full };
            list.add(searching.parts(tuning));
            list.add(searching.presum(tuning));
            for wide in [false, true] {
                list.add(Searching { aligned: true, ..searching }.categories(tuning, wide));
            }
            let whole = !searching.needs_parts();
            let shares = [
                (Share::Node, whole),
                (Share::NodeInRounds, whole && tuning.search_rounds > 1),
                (Share::Part, true),
                (Share::PresummedPart, true),
            ];
            shares
                .iter()
                .filter(|share| share.1)
                .for_each(|share| list.add(searching.search(tuning, share.0)));
        }
        for (leaves, categories) in BOTH {
            list.add(tree::predict_floats(tuning, flag, leaves, categories));
            storages()
                .into_iter()
                .for_each(|storage| list.add(tree::predict_bins(tuning, storage, leaves, categories)));
        }
        [8, 16, 32].into_iter().for_each(|bits| list.add(tree::bin(tuning, bits, flag, false)));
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
