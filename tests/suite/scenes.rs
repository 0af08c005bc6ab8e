//! Random scenes whose nodes and row ids come from the device, and may hold any value at all.

use std::sync::OnceLock;

use proptest::{prelude::*, sample::Index};
use ringfold::{
    AdapterClass, Error, Gpu, Result,
    oracle::{
        kernels::compare_partition,
        scene::{Layout, Scene},
    },
    tree::{
        BinMatrix, Gradients, HistogramBuilder, Leaves, NodeRange, NodeSplits, Partitioner, RowSet, Split,
    },
    wgpu,
};

use crate::support::*;

/// Each kernel shape, with bindings so small that most matrices have several pages. The devices are
/// this test's own, because it leaves faults on them.
fn devices() -> &'static [Gpu; 3] {
    static DEVICES: OnceLock<[Gpu; 3]> = OnceLock::new();
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 64 << 10, ..Default::default() };
    DEVICES.get_or_init(|| {
        [
            (builder(), AdapterClass::Software),
            (builder(), AdapterClass::Hardware),
            (baseline(), AdapterClass::Hardware),
        ]
        .map(|(builder, class)| builder.class(class).limits(limits.clone()).open().unwrap())
    })
}

#[derive(Clone, Copy, Debug)]
enum Field {
    Begin,
    End,
    BothBounds,
    Feature,
    SplitCond,
    Flags,
    Categories,
    RowId,
}

fn any_word() -> impl Strategy<Value = u32> {
    prop_oneof![
        0u32..8,
        0u32..17_000,
        u32::MAX - 9000..=u32::MAX,
        Just(u32::MAX),
        Just(1 << 31),
        any::<u32>()
    ]
}

fn damage() -> impl Strategy<Value = Vec<(Field, Index, u32)>> {
    use Field::*;
    let fields =
        prop::sample::select(&[Begin, End, BothBounds, Feature, SplitCond, Flags, Categories, RowId][..]);
    prop::collection::vec((fields, any::<Index>(), any_word()), 0..8)
}

struct Batch {
    scene: Scene,
    ids: Vec<u32>,
    ranges: Vec<NodeRange>,
    splits: Vec<Split>,
    words: Vec<u32>,
}

impl Batch {
    fn new(scene: Scene, nodes: usize, damage: &[(Field, Index, u32)]) -> Self {
        let (mut ranges, mut splits, words) = scene.nodes(nodes);
        let mut ids = scene.shuffled();
        for &(field, index, value) in damage {
            let node = index.index(nodes);
            match field {
                Field::Begin => ranges[node].begin = value,
                Field::End => ranges[node].end = value,
                Field::BothBounds => ranges[node] = (value..value).into(),
                Field::Feature => splits[node].feature = value,
                Field::SplitCond => splits[node].split_cond = value as i32,
                Field::Flags => splits[node].flags = value,
                Field::Categories => splits[node] = Split::categorical(0, value, true),
                // An id may be there only once.
                Field::RowId => ids[index.index(scene.rows)] = value.max(scene.rows as u32),
            }
        }
        Self { scene, ids, ranges, splits, words }
    }

    /// The ranges with the bad ones emptied, and the messages of which one must come back.
    fn usable(&self, ranges: &[NodeRange]) -> (Vec<NodeRange>, Vec<String>) {
        let is_valid = |range: &NodeRange| range.begin <= range.end && range.end as usize <= self.ids.len();
        let mut usable = ranges.to_vec();
        let mut faults = Vec::new();
        for (node, range) in ranges.iter().enumerate() {
            if !is_valid(range) {
                faults.push(format!("node {node} owns {}..{},", range.begin, range.end));
                usable[node] = NodeRange::default();
                continue;
            }
            for (other, theirs) in ranges.iter().enumerate() {
                if other != node
                    && is_valid(theirs)
                    && range.begin.max(theirs.begin) < range.end.min(theirs.end)
                {
                    faults.push(format!("nodes {node} and {other} overlap"));
                    usable[node] = NodeRange::default();
                }
            }
        }
        (usable, faults)
    }

    fn bad_ids(&self, ranges: &[NodeRange]) -> Vec<String> {
        let ids = ranges.iter().flat_map(|range| &self.ids[range.positions()]);
        ids.filter(|&&id| id as usize >= self.scene.rows).map(|id| format!("row id {id} is not")).collect()
    }

    fn bad_split(&self, node: usize) -> Option<String> {
        let Split { feature, flags, categories, split_cond, .. } = self.splits[node];
        let Some(cuts) = self.scene.cut_ptrs.get(feature as usize..feature as usize + 2) else {
            return Some(format!(
                "node {node} {}",
                if flags > 3 { "has the flags" } else { "splits on feature" }
            ));
        };
        let end = u64::from(categories) + u64::from((cuts[1] - cuts[0]).div_ceil(32));
        match flags {
            4.. => Some(format!("node {node} has the flags")),
            2 | 3 if end > self.words.len() as u64 => {
                Some(format!("node {node} needs category words up to {end},"))
            }
            0 | 1 if split_cond != -1 && !(cuts[0] as i32..cuts[1] as i32).contains(&split_cond) => {
                Some(format!("node {node} splits at bin {split_cond},"))
            }
            _ => None,
        }
    }

    fn rows(&self, gpu: &Gpu) -> Result<RowSet> {
        RowSet::from_buffer(gpu.upload(&self.ids)?)
    }

    fn check_partition(&self, gpu: &Gpu, matrix: &BinMatrix, stable: bool) -> Result<()> {
        let (mut divided, mut faults) = self.usable(&self.ranges);
        let mut whole = Vec::new();
        for (node, range) in divided.iter_mut().enumerate() {
            let has_good_range = *range == self.ranges[node];
            if !has_good_range || self.splits[node].is_none() || self.bad_split(node).is_some() {
                faults
                    .extend(self.bad_split(node).filter(|_| has_good_range && !self.splits[node].is_none()));
                *range = NodeRange::default();
                whole.push(node);
            }
        }
        faults.extend(self.bad_ids(&divided));
        let mut expected_ids = self.ids.clone();
        let expected = self.scene.partition(&mut expected_ids, &divided, &self.splits, &self.words);

        let (ranges, splits, words) =
            (gpu.upload(&self.ranges)?, gpu.upload(&self.splits)?, gpu.upload(&self.words)?);
        let (mut rows, mut children) = (self.rows(gpu)?, gpu.zeros(2 * ranges.len())?);
        let mut partitioner = if stable { Partitioner::stable(matrix) } else { Partitioner::atomic(matrix) };
        let nodes = NodeSplits::device(&ranges, &splits, &words);
        gpu.submit(|encoder| partitioner.record(encoder, &mut rows, nodes, &mut children))?;
        expect_one_of(gpu, &faults);
        let mut children = children.to_vec()?;
        for node in whole {
            let range = self.ranges[node];
            assert_eq!(
                children[2 * node..][..2],
                [range, (range.end..range.end).into()],
                "node {node} stays whole"
            );
            children[2 * node..][..2].fill(NodeRange::default());
        }
        assert_eq!(compare_partition(rows.ids().to_vec()?, &children, (expected_ids, expected), stable), 0);
        Ok(())
    }

    fn check_histograms(&self, gpu: &Gpu, matrix: &BinMatrix, lighter: bool) -> Result<()> {
        let pairs = self.scene.gradients();
        let (rows, mut gradients) = (self.rows(gpu)?, Gradients::new(gpu.upload(&pairs)?)?);
        let mut builder = HistogramBuilder::new(matrix)?;
        // Taken as children, the ranges pair up, and the lighter side alternates.
        let parents = self.ranges.len() / 2;
        let weigh = |parent| Split { right_hessian: [2.0, -2.0][parent % 2], ..Split::numeric(0, 0, false) };
        let built = match lighter {
            true => (0..parents).map(|parent| self.ranges[2 * parent + parent % 2]).collect(),
            false => self.ranges.clone(),
        };
        let (ranges, splits) =
            (gpu.upload(&self.ranges)?, gpu.upload(&(0..parents).map(weigh).collect::<Vec<_>>())?);
        let mut sums = gpu.upload(&vec![-1; built.len() * builder.node_len()])?;
        gpu.submit(|encoder| {
            gradients.record_local_scale(encoder)?;
            match lighter {
                true => builder.record_lighter(
                    encoder,
                    &rows,
                    &gradients,
                    ranges.view(..2 * parents)?,
                    &splits,
                    &mut sums,
                ),
                false => builder.record(encoder, &rows, &gradients, &ranges, &mut sums),
            }
        })?;
        let (usable, faults) = self.usable(&built);
        expect_one_of(gpu, &[faults, self.bad_ids(&usable)].concat());
        assert!(sums.to_vec()? == self.scene.histograms(&self.ids, &usable, &pairs, gradients.units()?));
        Ok(())
    }

    fn check_leaves(&self, gpu: &Gpu) -> Result<()> {
        let weights: Vec<_> = (1..=self.ranges.len()).map(|node| node as f32).collect();
        let (rows, ranges, values) = (self.rows(gpu)?, gpu.upload(&self.ranges)?, gpu.upload(&weights)?);
        let mut expected = vec![0.25; self.scene.rows];
        let mut predictions = gpu.upload(&expected)?;
        gpu.submit(|encoder| {
            Leaves::new(gpu).record_add(encoder, &rows, &ranges, &values, 2.0, &mut predictions)
        })?;
        let (usable, faults) = self.usable(&self.ranges);
        expect_one_of(gpu, &[faults, self.bad_ids(&usable)].concat());
        for (range, weight) in usable.iter().zip(weights) {
            for &row in self.ids[range.positions()].iter().filter(|&&row| (row as usize) < self.scene.rows) {
                expected[row as usize] += 2.0 * weight;
            }
        }
        assert!(predictions.to_vec()? == expected);
        Ok(())
    }

    fn check(&self, gpu: &Gpu, layout: Layout, bits: u32) -> Result<()> {
        let matrix = self.scene.upload(gpu, layout, bits)?;
        for flag in [false, true] {
            self.check_partition(gpu, &matrix, flag)?;
            self.check_histograms(gpu, &matrix, flag)?;
        }
        self.check_leaves(gpu)
    }
}

#[track_caller]
fn expect_one_of(gpu: &Gpu, faults: &[String]) {
    match gpu.synchronize() {
        Ok(()) => assert!(faults.is_empty(), "none of {faults:?} came back"),
        Err(error) => {
            assert!(
                faults.iter().any(|fault| error.to_string().contains(fault)),
                "{error} is not among {faults:?}"
            )
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_kernel_equals_the_model_whatever_the_device_holds(
        rows in prop_oneof![1usize..70, 4000usize..16_000, 9000usize..16_000],
        widths in prop::collection::vec(0u32..16, 1..6),
        (nodes, missing_one_in, seed) in (prop_oneof![1usize..5, 1usize..50], 0u64..4, any::<u64>()),
        (layout, bits) in (prop::sample::select(&Layout::ALL[..]), prop::sample::select(&[8u32, 16, 32][..])),
        damage in damage(),
    ) {
        let batch = Batch::new(Scene::new(rows, &widths, missing_one_in, seed), nodes, &damage);
        for gpu in devices() {
            batch.check(gpu, layout, bits)?;
        }
    }
}

fn in_each_class(test: impl Fn(&Gpu) -> Result<()>) {
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        test(&builder().class(class).open().unwrap()).unwrap();
    }
}

#[test]
fn a_range_at_the_top_of_u32_leaves_the_good_node_intact() {
    let mut batch = Batch::new(Scene::new(64, &[4], 0, 1), 2, &[]);
    batch.ranges = vec![(0..64).into(), (u32::MAX..u32::MAX).into()];
    batch.splits.fill(Split::numeric(0, 1, false));
    in_each_class(|gpu| batch.check(gpu, Layout::Dense, 8));
}

/// Gives each of `ranges` its own number, where the rows are 0, 1, 2 and so on.
fn assign(gpu: &Gpu, rows: u32, ranges: &[NodeRange]) -> Result<(Result<()>, Vec<u32>)> {
    let (row_set, mut leaves) = (RowSet::new(gpu, rows as usize)?, gpu.zeros(rows as usize)?);
    let (ids, ranges) = (gpu.upload(&(1..=ranges.len() as u32).collect::<Vec<_>>())?, gpu.upload(ranges)?);
    gpu.submit(|encoder| Leaves::new(gpu).record_assign(encoder, &row_set, &ranges, &ids, &mut leaves))?;
    Ok((gpu.synchronize(), leaves.to_vec()?))
}

#[test]
fn one_bad_range_among_40_000_fails_alone() {
    in_each_class(|gpu| {
        for ([begin, end], message, left_out) in [
            ([9, 3], "node 777 owns 9..3", 777..778),
            ([0, u32::MAX], "node 777 owns 0..4294967295", 777..778),
            ([777, 779], "nodes 777 and 778 overlap", 777..779),
        ] {
            let mut ranges: Vec<NodeRange> = (0..40_000).map(|row| (row..row + 1).into()).collect();
            ranges[777] = NodeRange { begin, end };
            let (outcome, leaves) = assign(gpu, 40_000, &ranges)?;
            assert!(outcome.unwrap_err().to_string().contains(message));
            assert!(leaves.into_iter().eq((0..40_000).map(|row| if left_out.contains(&row) {
                0
            } else {
                row + 1
            })));
        }
        Ok(())
    });
}

#[test]
fn ranges_in_no_order_work_up_to_their_limit() {
    in_each_class(|gpu| {
        for nodes in [300, 5000, 32_768] {
            let rows = Scene::new(nodes, &[], 0, 2).shuffled();
            let mut ranges: Vec<NodeRange> = rows.iter().map(|&row| (row..row + 1).into()).collect();
            let mut expected = vec![0; nodes];
            (1..).zip(&rows).for_each(|(leaf, &row)| expected[row as usize] = leaf);
            let (outcome, leaves) = assign(gpu, nodes as u32, &ranges)?;
            assert!(outcome.is_ok() && leaves == expected);

            // This one covers 100 others, which are not its neighbours in the list.
            ranges[expected[100] as usize - 1].end = 201;
            expected[100..201].fill(0);
            let (outcome, leaves) = assign(gpu, nodes as u32, &ranges)?;
            assert_error!(outcome, Error::NodeOverlap { .. });
            assert!(leaves == expected);
        }
        let descending: Vec<NodeRange> = (0..32_769).rev().map(|row| (row..row + 1).into()).collect();
        let (outcome, leaves) = assign(gpu, 32_769, &descending)?;
        assert_error!(outcome, Error::LimitExceeded { value: 32_769, limit: 32_768, .. });
        assert!(leaves.iter().all(|&leaf| leaf == 0));
        Ok(())
    });
}
