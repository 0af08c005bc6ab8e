//! Calls that look right, and would give wrong results.

use ringfold::{
    Error, ReduceOp, Result, bf16,
    tree::{
        BinLayout, BinMatrix, Cuts, Floats, Forest, Gradients, HistogramBuilder, Node, NodeSplits,
        Partitioner, Predictor, RowSet, Split, Tree,
    },
};

use crate::support::*;

fn matrix(rank: usize) -> Result<BinMatrix> {
    BinMatrix::upload(gpu_of(rank), BinLayout::Dense { missing: None }, 1, &[0, 4, 8], &[0u8, 3])
}

#[test]
fn a_split_at_a_bin_of_another_feature_is_refused() -> Result<()> {
    let (mut partitioner, mut rows) = (Partitioner::stable(&matrix(0)?), RowSet::new(gpu(), 1)?);
    let mut split_at = |bin| {
        partitioner
            .partition(&mut rows, NodeSplits::host(&[(0..1).into()], &[Split::numeric(1, bin, false)], &[]))
    };
    for bin in [-2, 0, 2, 3, 8, i32::MAX] {
        assert_error!(split_at(bin), Error::SplitOutOfRange { node: 0, first: 4, end: 8, .. });
    }
    assert_eq!([split_at(-1)?[0], split_at(4)?[0], split_at(7)?[0]].map(|left| left.end), [0, 0, 1]);
    Ok(())
}

#[test]
fn a_subsample_is_not_reset_to_other_rows() -> Result<()> {
    let (mut sample, mut all) = (RowSet::from_ids(gpu(), &[3, 0, 1])?, RowSet::from_ids(gpu(), &[2, 0, 1])?);
    assert_error!(gpu().submit(|encoder| sample.record_reset(encoder)), Error::InvalidArgument { .. });
    gpu().submit(|encoder| all.record_reset(encoder))?;
    assert_eq!([sample.ids().to_vec()?, all.ids().to_vec()?], [[3, 0, 1], [0, 1, 2]]);
    Ok(())
}

#[test]
fn histograms_in_one_ranks_units_are_not_summed_over_ranks() {
    let run = |comm: &ringfold::Communicator| {
        let (gpu, mut builder) = (gpu_of(comm.rank()), HistogramBuilder::new(&matrix(comm.rank())?)?);
        let mut gradients = Gradients::new(gpu.upload(&[[100.0 * comm.rank() as f32 + 0.5, 1.0]])?)?;
        let (rows, mut sums, peers) =
            (RowSet::new(gpu, 1)?, gpu.zeros(builder.node_len())?, comm.device(gpu));
        let root = gpu.upload(&[rows.root()])?;
        gpu.submit(|encoder| {
            gradients.record_local_scale(encoder)?;
            builder.record(encoder, &rows, &gradients, &root, &mut sums)
        })?;
        let error = peers.all_reduce(sums.view_mut(2..)?, ReduceOp::Sum).unwrap_err();
        assert!(error.to_string().contains("call `share_scale`"), "{error}");

        gradients.share_scale(|words, op| peers.all_reduce(words, op))?;
        gpu.submit(|encoder| builder.record(encoder, &rows, &gradients, &root, &mut sums))?;
        peers.all_reduce(&mut sums, ReduceOp::Sum)?;
        Ok(sums.to_vec()?[0] as f64 * gradients.units()?[0])
    };
    assert_eq!(job().run_threads(2, run).unwrap(), [101.0; 2]);
}

#[test]
fn bins_give_the_leaves_of_floats_or_an_error() -> Result<()> {
    let cuts = Cuts::new(&[0, 2], &[0.0, 1.0], &[0])?;
    for (right, default_left, is_blind) in
        [(&[1][..], true, false), (&[1], false, true), (&[1, 5], true, true)]
    {
        let mut forest = Forest::new(1, &[0.0])?;
        let root = Node::categorical(0, right.to_vec(), default_left, [1, 2]);
        forest.push(Tree::new(vec![root, Node::leaf(0.0), Node::leaf(1.0)]), 0)?;
        let (mut predictor, mut leaves) = (Predictor::new(gpu(), &forest), gpu().zeros(3)?);
        for last in [1.0, 5.0] {
            let values = [0.0, f32::NAN, last];
            let floats = Floats::row_major(&values, 1);
            let matrix = BinMatrix::from_floats(gpu(), &cuts, floats)?;
            let outcome = gpu().submit(|encoder| predictor.record_leaves(encoder, &matrix, &mut leaves));
            if is_blind && last == 5.0 {
                assert_error!(outcome, Error::BadTree { problem, .. } if problem.contains("predict on floats"));
            } else {
                assert_eq!(outcome.and_then(|()| leaves.to_vec())?, predictor.leaves(floats)?);
            }
        }
    }
    Ok(())
}

#[test]
fn the_mean_of_the_greatest_floats_is_finite() {
    fn check<T: ringfold::Element + PartialEq + std::fmt::Debug + Sync>(value: T, ranks: &[usize]) {
        // One is sent eagerly, and the other goes round the ring.
        for (&ranks, len) in ranks.iter().flat_map(|ranks| [(ranks, 1), (ranks, 500)]) {
            let run = |comm: &ringfold::Communicator| {
                let (mut on_host, mut on_device) = (vec![value; len], gpu().upload(&vec![value; len])?);
                comm.all_reduce(&mut on_host, ReduceOp::Mean)?;
                comm.device(gpu()).all_reduce(&mut on_device, ReduceOp::Mean)?;
                Ok([on_host, on_device.to_vec()?].concat())
            };
            assert_eq!(small_job().run_threads(ranks, run).unwrap().concat(), vec![value; 2 * len * ranks]);
        }
    }
    check(3e38f32, &[2, 4]);
    check(f32::MIN, &[1, 2, 3, 4]);
    check(f64::MAX, &[2, 3]);
    check(bf16::MAX, &[2, 3]);
}
