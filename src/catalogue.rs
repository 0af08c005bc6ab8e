//! Every variant of every kernel that a device can need.

use crate::{
    ElementType, ReduceOp,
    gpu::{Kernel, Params, Tuning, Variant, stamp, transfer},
    grow::{Objective, kernels as grow, objective::kernels as objective},
    reduce::kernels::{self as reduce, Access},
    tree::kernels::{self as tree, Layout, Searching, Share, Storage, Summing},
};

/// Stands for a caller's operator.
pub(crate) const SAMPLE_OPERATOR: &str = "fn combine(a: u32, b: u32) -> u32 { return a + b; }";

/// Stands for a caller's objective.
pub(crate) const SAMPLE_OBJECTIVE: &str =
    "fn pair(margin: f32, label: f32) -> vec2<f32> { return vec2(exact_log(margin), label); }";

/// A variant, and what the host gives it.
#[derive(Debug)]
pub struct Entry {
    /// The kernel, with its flags and constants.
    pub variant: Variant,
    /// The path and the offset of each word of the parameters, as the host has them.
    pub params: Vec<(String, usize)>,
}

#[derive(Default)]
struct List(Vec<Entry>);

impl List {
    fn add<P: Params>(&mut self, kernel: Kernel<P>) {
        if self.0.iter().all(|known| known.variant != kernel.variant) {
            self.0.push(Entry { variant: kernel.variant, params: P::words("", 0) });
        }
    }
}

fn storages() -> impl Iterator<Item = Storage> {
    let storage = |layout, packed, whole| Storage {
        layout,
        packed,
        has_whole_words: whole,
        is_plain: whole && packed == Some(8),
    };
    let each_packing = move |layout| [None, Some(8), Some(16)].map(|packed| storage(layout, packed, false));
    let whole = [8, 16].map(|bits| storage(Layout::Dense, Some(bits), true));
    [Layout::Dense, Layout::Sparse, Layout::Csr].into_iter().flat_map(each_packing).chain(whole)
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
    list.add(objective::softmax());
    for kind in [
        Objective::SquaredError,
        Objective::Logistic,
        Objective::Softmax { classes: 2 },
        Objective::Poisson { max_delta_step: 0.0 },
        Objective::Gamma,
        Objective::Tweedie { variance_power: 1.5 },
        Objective::PseudoHuber { slope: 1.0 },
        Objective::Wgsl(SAMPLE_OBJECTIVE.into()),
    ] {
        list.add(objective::objective(&kind));
        list.add(objective::metric(&kind));
    }
    list.add(grow::start());
    list.add(grow::pairs(tuning));
    list.add(grow::sample_rows(tuning));
    list.add(grow::features());
    list.add(grow::step());
    list.add(grow::subtract(tuning));
    list.add(tree::subtract(tuning));
    list.add(tree::predict_full(tuning));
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
        for searching in [false, true].map(|full| Searching { counts: flag, full }) {
            list.add(searching.parts(tuning));
            list.add(searching.presum(tuning));
            list.add(searching.categories(tuning, searching.full));
            list.add(searching.search(tuning, Share::Part));
            list.add(searching.search(tuning, Share::PresummedPart));
        }
        let share = if flag && tuning.is_software() { Share::NodeInRounds } else { Share::Node };
        list.add(Searching { counts: false, full: false }.search(tuning, share));
        [false, true].into_iter().for_each(|from_csr| list.add(tree::predict_floats(tuning, from_csr, flag)));
        [8, 16, 32].into_iter().for_each(|bits| list.add(tree::bin(tuning, bits, flag, false)));
        for storage in storages() {
            list.add(grow::margins(tuning, storage));
            list.add(tree::predict_bins(tuning, storage, flag));
            list.add(tree::atomic_partition(tuning, storage, flag));
            list.add(tree::stable_decide(tuning, storage, flag));
            let may_be_lean = storage.layout == Layout::Dense && storage.packed.is_some();
            let kinds =
                [(false, false, flag), (may_be_lean, may_be_lean && flag, false), (may_be_lean, false, flag)];
            for how in kinds.map(|(is_lean, is_narrow, counts)| Summing { is_lean, is_narrow, counts }) {
                list.add(tree::histogram_windows(tuning, storage, how));
                if tuning.is_software() {
                    list.add(tree::histogram_slices(tuning, storage, how, tree::slice_quads(tuning, how)));
                    list.add(tree::merge_slices(tuning, flag));
                }
            }
        }
    }
    list.0.sort_by_key(|entry| entry.variant.entry_point);
    list.0
}
