//! The grower, and through it the full search.

use proptest::prelude::*;
use ringfold::{
    Communicator, Error, Result,
    grow::{Alone, GrowOptions, GrowPolicy, Grower},
    oracle::{
        growth::Rules,
        mix,
        scene::{Layout, Scene},
        table::{Column, Order, Table},
        training,
    },
    tree::{BinLayout, BinMatrix, Cuts, Floats, SplitOptions, Tree},
};

use crate::support::*;

fn one_of<T: Clone + std::fmt::Debug + 'static>(values: &[T]) -> impl Strategy<Value = T> + use<T> {
    prop::sample::select(values.to_vec())
}

prop_compose! {
    fn any_rules()(
        (l1, l2, min_child_weight, min_gain) in (one_of(&[0.0, 0.0, 2.0]), one_of(&[0.0, 1.0]), one_of(&[0.0, 1.0, 9.0]), one_of(&[0.0, 1e-6, 3.0])),
        (max_delta_step, min_child_rows) in (one_of(&[0.0, 0.0, 0.8]), one_of(&[0, 0, 2, 25])),
        (max_one_hot, max_category_set) in (one_of(&[0, 4, 4, 100]), one_of(&[1, 5, 64, 1000])),
        (best_first, max_depth, max_leaves) in (any::<bool>(), one_of(&[0, 1, 3, 7]), one_of(&[0, 0, 1, 2, 11, 50])),
        monotone in prop_oneof![Just(vec![0; 8]), prop::collection::vec(-1i8..=1, 8)],
        interactions in prop::collection::vec(prop::collection::vec(0usize..8, 0..4), 0..3),
    ) -> Rules {
        Rules {
            l1, l2, min_child_weight, min_gain, max_delta_step, min_child_rows, max_one_hot, max_category_set,
            best_first, max_depth, max_leaves, monotone, interactions,
        }
    }
}

fn cuts_of(table: &Table, max_bins: usize) -> Cuts {
    Cuts::quantiles(
        &Alone,
        table.encode(0..table.rows, Order::RowMajor).floats(),
        max_bins,
        &table.categorical(),
    )
    .unwrap()
}

fn fit(mut rules: Rules, table: &Table) -> Rules {
    rules.monotone.truncate(table.columns.len());
    table.categorical().into_iter().for_each(|feature| rules.monotone[feature] = 0);
    rules.interactions.iter_mut().for_each(|group| group.retain(|&feature| feature < table.columns.len()));
    rules
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn forests_equal_the_models(
        (rows, columns, seed) in (prop_oneof![0usize..30, 100usize..900, 100usize..900], any_columns(), any::<u64>()),
        (rules, order, path) in (any_rules(), one_of(&Order::ALL), 0usize..3),
        // Too little for a single slot, a few slots, and plenty.
        (max_bins, histograms) in (one_of(&[3, 40, 300]), one_of(&[0, 9, 30, 1 << 20])),
    ) {
        let table = Table { rows, columns, seed };
        let (cuts, rules) = (cuts_of(&table, max_bins), fit(rules, &table));
        let bytes = histograms * 16 * (cuts.values().len() as u64 + 1);
        prop_assert_eq!(training::forest(every_path()[path], &table, &cuts, order, &rules, bytes)?, [0; 3]);
    }
}

/// The search sorts only the two ends of so many categories. Whole gradients make many equal weights, and deeper nodes
/// have mostly empty categories.
#[test]
fn sets_among_thousands_of_categories_are_the_models() {
    for (seed, (categories, max_category_set)) in
        [(260, 64), (259, 64), (1000, 1), (1000, 2), (5000, 64), (5000, 700), (40_000, 200)]
            .into_iter()
            .enumerate()
    {
        let table = Table { rows: 30_000, columns: vec![Column::Categories(categories)], seed: seed as u64 };
        let (cuts, rules) =
            (cuts_of(&table, 256), Rules { max_depth: 3, max_category_set, ..Rules::default() });
        let whole = table.pairs().iter().map(|pair| [pair[0].round(), 1.0]).collect();
        for pairs in [table.pairs(), whole] {
            let expected = rules.grow(&table, &cuts, &pairs, (0..table.rows).collect());
            assert_eq!(expected.nodes.len() > 1, max_category_set > 1);
            let trees = job().run_threads(2, |comm| grow_shard(comm, &table, &cuts, rules.options(), &pairs));
            assert!(trees.unwrap().iter().all(|tree| *tree == expected), "{categories}, {max_category_set}");
        }
    }
}

fn grow_shard(
    comm: &Communicator,
    table: &Table,
    cuts: &Cuts,
    options: GrowOptions,
    pairs: &[[f32; 2]],
) -> Result<Tree> {
    let (gpu, own) = (every_path()[comm.rank() % 3], uneven(table.rows, comm));
    let matrix =
        BinMatrix::from_floats(gpu, cuts, table.encode(own.clone(), Order::ALL[comm.rank() % 3]).floats())?;
    Grower::new(comm, &matrix, options)?.grow(&gpu.upload(&pairs[own.clone()])?, &mut gpu.zeros(own.len())?)
}

/// The smallest bindings give these several pages, and each rank has its own layout and budget.
#[test]
fn ranks_of_every_kind_grow_the_models_tree() {
    let table = Table { rows: 70_000, columns: Column::ALL.to_vec(), seed: 3 };
    let (cuts, pairs) = (cuts_of(&table, 256), table.pairs());
    let monotone = vec![1, 0, -1, 0, 0, 0, 0, 1, 0];
    for rules in [
        Rules::default(),
        Rules {
            best_first: true,
            max_depth: 0,
            max_leaves: 30,
            min_child_rows: 900,
            monotone,
            ..Rules::default()
        },
    ] {
        let expected = rules.grow(&table, &cuts, &pairs, (0..table.rows).collect());
        let options = |rank: usize| rules.options().histogram_bytes(200_000 << rank);
        for ranks in [3, 4] {
            let trees = job()
                .run_threads(ranks, |comm| grow_shard(comm, &table, &cuts, options(comm.rank()), &pairs))
                .unwrap();
            assert!(trees.iter().all(|tree| *tree == expected), "{ranks} ranks");
        }
    }
}

#[test]
fn every_layout_of_bins_grows_one_tree() -> Result<()> {
    let scene = Scene::new(9000, &[40, 0, 7, 60], 5, 2);
    for gpu in every_path() {
        let mut all = Vec::new();
        for (layout, bits) in Layout::ALL.into_iter().zip([8, 16, 32, 8, 16]) {
            let (mut grower, mut margins) = (
                Grower::new(&Alone, &scene.upload(gpu, layout, bits)?, GrowOptions::default())?,
                gpu.zeros(9000)?,
            );
            all.push((grower.grow(&gpu.upload(&scene.gradients())?, &mut margins)?, margins.to_vec()?));
        }
        assert!(all[0].0.nodes.len() > 50 && all.iter().all(|one| *one == all[0]));
    }
    Ok(())
}

#[test]
fn a_sampled_tree_is_the_models_tree_of_its_sample() -> Result<()> {
    let (table, rules) = (Table { rows: 400, columns: Column::ALL.to_vec(), seed: 8 }, Rules::default());
    let (cuts, gpu) = (cuts_of(&table, 20), gpu());
    let matrix = BinMatrix::from_floats(gpu, &cuts, table.encode(0..400, Order::RowMajor).floats())?;
    let grower = |seed| Grower::new(&Alone, &matrix, rules.options().subsample(0.4).seed(seed));
    // With hessians that are different powers of two, the root's says which of 20 rows are in the sample.
    let sample_of = |seed, number| -> Result<Vec<usize>> {
        let mut sample = Vec::new();
        for first in (0..400).step_by(20) {
            let pairs: Vec<_> = (0..400usize)
                .map(|row| [0.0, if row / 20 == first / 20 { 2f32.powi(row as i32 % 20) } else { 0.0 }])
                .collect();
            let mut grower = grower(seed)?;
            grower.set_tree_number(number);
            let bits = grower.grow(&gpu.upload(&pairs)?, &mut gpu.zeros(400)?)?.nodes[0].hessian as u32;
            sample.extend((0..20).filter(|bit| bits >> bit & 1 == 1).map(|bit| first + bit));
        }
        Ok(sample)
    };
    let sample = sample_of(1, 0)?;
    // Users' models depend on these draws, so they must never change.
    assert_eq!((&sample[..8], sample.len()), (&[2, 5, 7, 8, 9, 14, 16, 17][..], 153));
    for other in [sample_of(2, 0)?, sample_of(1, 1)?] {
        let common = other.iter().filter(|row| sample.contains(row)).count();
        assert!(
            (130..190).contains(&other.len()) && (40..90).contains(&common),
            "{} rows, {common} in common",
            other.len()
        );
    }
    let mut margins = gpu.zeros(400)?;
    let tree = grower(1)?.grow(&gpu.upload(&table.pairs())?, &mut margins)?;
    assert!(tree == rules.grow(&table, &cuts, &table.pairs(), sample));
    assert!(
        margins.to_vec()? == (0..400).map(|row| tree.nodes[table.leaf(&tree, row)].value).collect::<Vec<_>>()
    );
    Ok(())
}

#[test]
fn columns_are_sampled_by_tree_by_level_and_by_node() -> Result<()> {
    let table = Table { rows: 4000, columns: vec![Column::Smooth; 12], seed: 4 };
    let (gpu, cuts) = (gpu(), cuts_of(&table, 16));
    let (matrix, pairs) = (
        BinMatrix::from_floats(gpu, &cuts, table.encode(0..4000, Order::RowMajor).floats())?,
        gpu.upload(&table.pairs())?,
    );
    let used = |tree: &Tree, nodes: std::ops::Range<usize>| -> std::collections::BTreeSet<u32> {
        tree.nodes[nodes].iter().filter_map(|node| Some(node.branch.as_ref()?.feature)).collect()
    };
    let grow = |[tree, level, node]: [f32; 3]| {
        let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default().colsample(tree, level, node))?;
        Ok::<_, Error>([
            grower.grow(&pairs, &mut gpu.zeros(4000)?)?,
            grower.grow(&pairs, &mut gpu.zeros(4000)?)?,
        ])
    };
    let [first, second] = grow([0.25, 1.0, 1.0])?;
    assert!(used(&first, 0..63).len() == 3 && used(&first, 0..63) != used(&second, 0..63));
    assert_eq!(Vec::from_iter(used(&first, 0..63)), [3, 7, 8], "users' models depend on this draw");
    let [tree, _] = grow([1.0, 0.01, 1.0])?;
    assert!(used(&tree, 3..7).len() == 1 && used(&tree, 0..31).len() > 2);
    let [tree, _] = grow([0.5, 1.0, 0.01])?;
    assert!(used(&tree, 7..15).len() > 1 && used(&tree, 0..63).len() <= 6);
    Ok(())
}

/// Each split sets one row apart, the one with the greatest gradient.
#[test]
fn a_tree_may_be_far_deeper_than_30() -> Result<()> {
    let (gpu, rows) = (gpu(), 1100);
    let row_ptrs: Vec<_> = (0..=rows).collect();
    let cut_ptrs: Vec<_> = (0..=rows as u32).collect();
    let matrix = BinMatrix::upload_csr(gpu, &row_ptrs, &cut_ptrs, &cut_ptrs[..rows])?;
    let pairs: Vec<_> =
        (0..rows).map(|row| [if row % 2 == 0 { 1.0 } else { -1.0 } * row as f32, 1.0]).collect();
    let plain = GrowOptions::default().split(SplitOptions::default().l2(0.0)).learning_rate(1.0);
    let (deep, deepest) = (plain.clone().max_depth(40), plain.max_depth(0));
    // A step's grids are sized for a whole batch of nodes, which a small budget keeps short.
    let usual = [(deep, 40), (deepest.clone().histogram_bytes(1 << 20), 1024)];
    for (options, depth) in sweep(usual, [(deepest, 1024)]) {
        let mut margins = gpu.zeros(rows)?;
        let tree = Grower::new(&Alone, &matrix, options)?.grow(&gpu.upload(&pairs)?, &mut margins)?;
        let fitted =
            margins.to_vec()?.iter().zip(&pairs).filter(|(margin, pair)| **margin == -pair[0]).count();
        assert_eq!((tree.nodes.len(), fitted), (2 * depth + 1, depth));
    }
    Ok(())
}

#[test]
fn best_first_reads_back_far_less_than_once_for_each_split() -> Result<()> {
    let (gpu, scene) = (fresh_gpu(), Scene::new(20_000, &[32; 10], 0, 1));
    let options = GrowOptions::default().policy(GrowPolicy::BestFirst).max_depth(0).max_leaves(255);
    let mut grower = Grower::new(&Alone, &scene.upload(&gpu, Layout::Dense, 8)?, options)?;
    let (pairs, mut margins) = (gpu.upload(&scene.gradients())?, gpu.zeros(scene.rows)?);
    let before = gpu.stats().readbacks;
    assert_eq!(grower.grow(&pairs, &mut margins)?.nodes.len(), 509);
    assert!(gpu.stats().readbacks - before < 64, "{}", gpu.stats().readbacks - before);
    Ok(())
}

#[test]
fn histograms_stay_within_their_budget() -> Result<()> {
    let (scene, mut trees) = (Scene::new(20_000, &[256; 16], 0, 1), Vec::new());
    for budget in [2 << 20, 16 << 20] {
        let gpu = builder().class(ringfold::AdapterClass::Hardware).open()?;
        let mut grower = Grower::new(
            &Alone,
            &scene.upload(&gpu, Layout::Dense, 8)?,
            GrowOptions::default().max_depth(11).histogram_bytes(budget),
        )?;
        let (pairs, mut margins) = (gpu.upload(&scene.gradients())?, gpu.zeros(scene.rows)?);
        let before = gpu.stats().buffer_bytes;
        trees.push(grower.grow(&pairs, &mut margins)?);
        // That counts the shorter buffers that it has replaced, which add up to less than the last.
        let made = gpu.stats().buffer_bytes - before;
        assert!(made < budget * 3 / 2 + (1 << 20), "{made} bytes");
    }
    assert!(trees[0] == trees[1] && trees[0].nodes.len() > 1000);
    Ok(())
}

fn small_matrix(rank: usize, cuts: &[f32]) -> Result<BinMatrix> {
    BinMatrix::from_floats(
        gpu_of(rank),
        &Cuts::new(&[0, 2, 4], cuts, &[1])?,
        Floats::row_major(&[0.0, 0.0, 5.0, 1.0], 2),
    )
}

#[test]
fn one_ranks_bad_setup_is_an_error_on_every_rank() {
    let (good, cuts) = (GrowOptions::default, [1.0, 9.0, 0.0, 1.0]);
    let bad = [
        (good().max_depth(7), cuts, "max_depth: rank 0 has 6, but rank 1 has 7"),
        (good().seed(1), cuts, "the seed"),
        (good().split(SplitOptions::default().l2(2.0)), cuts, "l2: 2.0"),
        (good().interactions(&[[0, 1]]), cuts, "the interaction constraints"),
        (good(), [2.0, 9.0, 0.0, 1.0], "the cuts: rank 0 has [1.0, 9.0, 0.0, 1.0], but rank 1 has [2.0"),
        (good().monotone(&[0, 1]), cuts, "feature 1 has the monotone constraint 1, but it is categorical"),
        (good().monotone(&[2, 0]), cuts, "must be 1, -1 or 0"),
        (good().monotone(&[1]), cuts, "has 1 elements, and needs 2"),
        (good().interactions(&[[0, 2]]), cuts, "names feature 2"),
        (good().subsample(0.0), cuts, "subsample is 0"),
        (good().colsample(1.0, f32::NAN, 1.0), cuts, "colsample by level is NaN"),
        (good().learning_rate(-1.0), cuts, "learning_rate is -1"),
        (good().max_depth(2000), cuts, "over the limit of 1024"),
    ];
    let run = |comm: &Communicator| {
        for (options, own_cuts, message) in &bad {
            let (options, cuts) =
                if comm.rank() == 1 { (options.clone(), own_cuts) } else { (good(), &cuts) };
            let error = Grower::new(comm, &small_matrix(comm.rank(), cuts)?, options).unwrap_err();
            assert!(error.to_string().contains(message), "rank {}: {error}", comm.rank());
        }
        comm.barrier()
    };
    job().run_threads(3, run).unwrap();
}

#[test]
fn one_ranks_bad_gradient_fails_every_rank_and_loses_nothing() {
    let run = |comm: &Communicator| {
        let (gpu, good) = (gpu_of(comm.rank()), [[2.0, 1.0], [-2.0, 1.0]]);
        let mut grower =
            Grower::new(comm, &small_matrix(comm.rank(), &[1.0, 9.0, 0.0, 1.0])?, GrowOptions::default())?;
        let mut margins = gpu.upload(&[7.0; 2])?;
        let bad: [(&[[f32; 2]], _); 3] = [
            (&[[1.0, 1.0], [f32::NAN, 1.0]], "row 1 has the gradient pair (NaN, 1)"),
            (&good[..1], "needs 2"),
            (&[[3e38, 1.0]; 2], "overflows"),
        ];
        for (pairs, message) in bad {
            let error = grower
                .grow(&gpu.upload(if comm.rank() == 1 { pairs } else { &good })?, &mut margins)
                .unwrap_err();
            assert!(error.to_string().contains(message), "rank {}: {error}", comm.rank());
            assert_eq!(margins.to_vec()?, [7.0; 2]);
        }
        grower.grow(&gpu.upload(&good)?, &mut margins)
    };
    assert!(job().run_threads(3, run).unwrap().iter().all(|tree| tree.nodes.len() == 3));
}

#[test]
fn faults_reach_only_their_own_model() -> Result<()> {
    fn is_send<T: Send>(value: T) -> T {
        value
    }
    let gpu = fresh_gpu();
    let matrix = BinMatrix::upload(&gpu, BinLayout::Dense { missing: None }, 2, &[0, 2], &[0u8, 1])?;
    let model = |gradient: f32| {
        let (mut grower, pairs) = (
            is_send(Grower::new(&Alone, &matrix, GrowOptions::default())?),
            gpu.upload(&[[gradient, 1.0]; 2])?,
        );
        let mut margins = gpu.zeros(2)?;
        Ok::<_, Error>((0..40).filter(|_| grower.grow(&pairs, &mut margins).is_ok()).count())
    };
    // A fault of the caller's own, which nobody has read yet.
    let mut unread = ringfold::tree::Gradients::new(gpu.upload(&[[f32::INFINITY, 1.0]])?)?;
    gpu.submit(|encoder| unread.record_local_scale(encoder))?;
    let grown = std::thread::scope(|scope| {
        [1.0, f32::NAN]
            .map(|gradient| scope.spawn(move || model(gradient)))
            .map(|thread| thread.join().unwrap().unwrap())
    });
    assert_eq!(grown, [40, 0]);
    assert_error!(gpu.synchronize(), Error::BadGradient { gradient: f32::INFINITY, .. });
    gpu.synchronize()
}

#[test]
fn a_feature_may_have_65_536_categories() -> Result<()> {
    let values: Vec<_> = (0..65_537u32).map(|row| (row * 255) as f32).collect();
    let cuts = |rows: usize| Cuts::quantiles(&Alone, Floats::row_major(&values[..rows], 1), 255, &[0]);
    assert_error!(cuts(65_537), Error::BadCuts { feature: 0, .. });
    // Nearly as many rows as the largest set holds want to be on their own.
    let is_chosen = |row: u64| mix(row).is_multiple_of(3) && row < 48_500;
    let pairs: Vec<_> = (0..65_536)
        .map(|row| [if is_chosen(row) { 9.0 } else { 0.0 } + (mix(!row) % 1000) as f32 / 1e3, 1.0])
        .collect();
    let chosen: Vec<_> = (0..65_536).filter(|&row| is_chosen(row)).map(|row| row as u32 * 255).collect();
    for gpu in &every_path()[..2] {
        let matrix = BinMatrix::from_floats(gpu, &cuts(65_536)?, Floats::row_major(&values[..65_536], 1))?;
        let options =
            |most| GrowOptions::default().max_depth(1).split(SplitOptions::default().max_category_set(most));
        assert_error!(
            Grower::new(&Alone, &matrix, options(16_385)),
            Error::LimitExceeded { limit: 16_384, .. }
        );
        let tree = Grower::new(&Alone, &matrix, options(16_384))?
            .grow(&gpu.upload(&pairs)?, &mut gpu.zeros(65_536)?)?;
        assert!(
            tree.nodes[0].branch.as_ref().unwrap().condition
                == ringfold::tree::Condition::Categories(chosen.clone())
        );
    }
    Ok(())
}

#[test]
fn ranks_that_call_different_growers_are_told() {
    let run = |comm: &Communicator| {
        let (gpu, matrix) = (gpu_of(comm.rank()), small_matrix(comm.rank(), &[1.0, 9.0, 0.0, 1.0])?);
        let grower = || Grower::new(comm, &matrix, GrowOptions::default());
        let (mut growers, pairs, mut margins) =
            ([grower()?, grower()?], gpu.upload(&[[3.0, 1.0]; 2])?, gpu.zeros(2)?);
        assert_error!(growers[comm.rank()].grow(&pairs, &mut margins), Error::ModelMismatch { .. });
        growers[0].set_learning_rate(comm.rank() as f32);
        assert_error!(growers[0].grow(&pairs, &mut margins), Error::ModelMismatch { what, .. } if what == "learning_rate");
        growers[0].set_learning_rate(5.0);
        growers[0].grow(&pairs, &mut margins).and_then(|_| margins.to_vec())
    };
    assert_eq!(job().run_threads(2, run).unwrap(), [[-12.0; 2]; 2]);
}

#[test]
fn growers_on_threads_that_share_a_communicator_are_right_or_told() {
    let (ranks, rounds) = (job().local_ranks(2).unwrap(), std::sync::Barrier::new(4));
    let rank_main = |comm: &ringfold::SharedCommunicator| {
        let (gpu, matrix) = (gpu_of(comm.rank()), small_matrix(comm.rank(), &[1.0, 9.0, 0.0, 1.0]).unwrap());
        let options = GrowOptions::default().learning_rate(1.0).split(SplitOptions::default().l2(0.0));
        let growers =
            [-3.0, 300.0].map(|gradient| (gradient, Grower::new(comm, &matrix, options.clone()).unwrap()));
        let grow = |(gradient, mut grower): (f32, Grower<_>)| {
            let pairs = gpu.upload(&[[gradient, 1.0]; 2]).unwrap();
            let round = |_| {
                rounds.wait();
                grower.grow(&pairs, &mut gpu.zeros(2).unwrap()).map(|tree| tree.nodes[0].value == -gradient)
            };
            (0..100).map(round).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            growers.map(|own| scope.spawn(move || grow(own))).map(|own| own.join().unwrap())
        })
    };
    let outcomes = std::thread::scope(|scope| {
        [0, 1]
            .map(|rank| &ranks[rank])
            .map(|comm| scope.spawn(move || rank_main(comm)))
            .map(|rank| rank.join().unwrap())
    });
    let outcomes = outcomes.concat().concat();
    assert!(
        outcomes.iter().all(|outcome| matches!(outcome, Ok(true) | Err(Error::ModelMismatch { .. }))),
        "{outcomes:?}"
    );
    assert!(outcomes.iter().any(Result::is_ok));
}
