//! Work comes in pieces that no watchdog kills, and in fewer than Metal can hold.

use ringfold::{AdapterClass, DeviceOp, Gpu, Result, internals};

use crate::{
    support::*,
    tables::{self, Way},
};

fn with_short_dispatches(class: AdapterClass) -> Gpu {
    internals::tune(builder().class(class), "dispatch_cost", 1 << 12).open().unwrap()
}

#[test]
fn grids_that_are_divided_give_the_same_models() {
    for (name, class) in
        [("flights-categories", AdapterClass::Hardware), ("flights-csr", AdapterClass::Software)]
    {
        let (gpu, case) = (with_short_dispatches(class), tables::read(name));
        let divided = job().run_threads(1, |comm| tables::train(comm, &gpu, &case, Way::Sampled)).unwrap();
        assert!(divided[0].bits == tables::train_on(1, &case, Way::Sampled)[0].bits, "{name}");
    }
}

#[test]
fn a_custom_operator_folds_each_item_of_a_divided_grid_once() -> Result<()> {
    let gpu = with_short_dispatches(AdapterClass::Hardware);
    let sum = DeviceOp::wgsl("fn combine(a: u32, b: u32) -> u32 { return a + b; }")?;
    let (mut sums, terms) = (gpu.upload(&[1; 50_001])?, gpu.upload(&Vec::from_iter(0..50_001u32))?);
    gpu.submit(|encoder| gpu.record_fold(encoder, &mut sums, &terms, &sum))?;
    assert!(gpu.stats().dispatches > 10 && sums.to_vec()?.into_iter().eq(1..50_002));
    Ok(())
}

#[cfg(target_os = "linux")]
pub mod on_a_discrete_gpu {
    use std::sync::atomic::Ordering::SeqCst;

    use ringfold::{
        ReduceOp, f16,
        tree::{DeviceFloats, Floats, Forest, Node, Predictor, Tree},
    };

    use super::*;
    use crate::loaders::{Loader, counter};

    /// Each row passes 50 splits in each tree.
    fn deep_forest(trees: usize) -> Result<Forest> {
        let mut forest = Forest::new(1, &[0.0])?;
        let level =
            |depth: u32| [Node::numeric(0, -1.0, true, [2 * depth + 1, 2 * depth + 2]), Node::leaf(0.0)];
        let tree = Tree::new((0..50).flat_map(level).chain([Node::leaf(1.0)]).collect());
        (0..trees).try_for_each(|_| forest.push(tree.clone(), 0)).map(|()| forest)
    }

    /// The most in one submission since the last call.
    fn most_command_buffers() -> u32 {
        counter(c"most_command_buffers").swap(0, SeqCst)
    }

    /// The scenario `long predictions`, in which the driver only pretends to predict.
    pub fn long_predictions() -> Result<String> {
        let (gpu, rows, trees) = (fresh_gpu(), 2_000_000, 10_000);
        let (values, mut predictor) = (vec![0.0; rows], Predictor::new(&gpu, &deep_forest(trees)?));
        let least_dispatches = (rows * trees * 50) as u64 >> 28;

        predictor.margins(Floats::row_major(&values, 1))?;
        let blocking = gpu.stats();
        assert!(
            blocking.dispatches >= least_dispatches && blocking.submissions >= least_dispatches / 4,
            "{blocking:?}"
        );
        assert!(most_command_buffers() < 20);

        let (values, mut margins) = (gpu.upload(&values)?, gpu.zeros(rows)?);
        gpu.submit(|encoder| {
            predictor.record_add(encoder, DeviceFloats::row_major(&values, 1), &mut margins)
        })?;
        assert!(gpu.stats().dispatches - blocking.dispatches >= least_dispatches);
        assert!((128..600).contains(&most_command_buffers()));
        gpu.synchronize().map(|()| "ok".into())
    }

    /// The scenario `many arrays`.
    pub fn many_arrays() -> Result<String> {
        let len = |index: usize| 1 + index % 4;
        job().run_threads(2, |comm| {
            let gpu = gpu_of(comm.rank());
            let upload = |index| gpu.upload(&vec![f16::from_f32((index % 100) as f32); len(index)]);
            let mut arrays = (0..3000).map(upload).collect::<Result<Vec<_>>>()?;
            comm.device(gpu).all_reduce_fused(&mut arrays, ReduceOp::Sum)?;
            for (index, array) in arrays.iter().enumerate().step_by(7) {
                assert_eq!(array.to_vec()?, vec![f16::from_f32((index % 100 * 2) as f32); len(index)]);
            }
            Ok(())
        })?;
        let most = most_command_buffers();
        assert!(most < 20, "{most}");
        Ok("ok".into())
    }

    #[test]
    fn long_work_is_divided_and_no_call_takes_many_command_buffers() {
        let loader = Loader::build("discrete");
        assert_eq!(loader.outcome("long predictions", &[("SKIP_WORK", "1")]), "ok");
        assert_eq!(loader.outcome("many arrays", &[]), "ok");
    }
}
