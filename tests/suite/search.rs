//! The search scores exactly only the splits that native floats cannot rule out. These histograms are
//! made to mislead that estimate.

use std::sync::OnceLock;

use proptest::prelude::*;
use ringfold::{
    AdapterClass, Gpu, Result,
    oracle::{
        growth::Rules,
        mix,
        scene::{Layout, Scene},
    },
    tree::{Gradients, SearchExtras, SplitOptions, SplitSearch},
};

use crate::support::*;

const NODES: u64 = 24;
const FEATURES: usize = 12;
const BINS: usize = 20;

/// Each test has its own, since one of them reads faults.
fn devices(kept: &'static OnceLock<[Gpu; 2]>) -> &'static [Gpu; 2] {
    kept.get_or_init(|| {
        [AdapterClass::Software, AdapterClass::Hardware].map(|class| builder().class(class).open().unwrap())
    })
}

/// Gradients whose largest gradient and hessian are these powers of two, and their units.
fn scaled(gpu: &Gpu, powers: [i32; 2]) -> Result<(Gradients, [f64; 2])> {
    let mut gradients = Gradients::new(gpu.upload(&[powers.map(|power| 2f32.powi(power))])?)?;
    gpu.submit(|encoder| gradients.record_local_scale(encoder))?;
    gradients.units().map(|units| (gradients, units))
}

/// Whether the weight or the score of the node, or of any child that it could have, is within 16 times `f32`'s limit.
fn nears_overflow(sums: &[i64], units: [f64; 2], [_, l2, ..]: [f32; 4]) -> bool {
    let (total, bins) = sums.as_chunks::<2>().0.split_last().unwrap();
    let minus = |a: [i64; 2], b: [i64; 2]| [a[0] - b[0], a[1] - b[1]];
    let mut sides = vec![*total];
    for feature in bins.chunks(BINS) {
        for len in 0..=BINS {
            let rests =
                [&feature[..len], &feature[len..]].map(|part| part.iter().copied().fold(*total, minus));
            sides.extend(rests.into_iter().flat_map(|rest| [rest, minus(*total, rest)]));
        }
    }
    sides.into_iter().filter(|side| side[1] > 0).any(|[gradient, hessian]| {
        let gradient = (gradient as f64 * units[0]).abs();
        gradient.max(1.0) * gradient / (hessian as f64 * units[1] + f64::from(l2))
            > f64::from(f32::MAX) / 16.0
    })
}

/// All features are copies of one, but for a few units, so that their gains differ only in the last bits.
fn near_ties(seed: u64, [gradient_bits, hessian_bits, jitter_bits]: [u32; 3], offset: bool) -> Vec<i64> {
    let draw = |key: usize, bits: u32| (mix(seed ^ mix(key as u64)) >> 1 >> (63 - bits)) as i64;
    // A common part makes the parent's score large, and the gain a difference of close numbers.
    let entry = |bin: usize| match draw(bin, 2) {
        0 => [0, 0],
        _ if offset => [(1 << gradient_bits) + draw(100 + bin, gradient_bits / 2), 1 << hessian_bits],
        _ => [draw(100 + bin, gradient_bits + 1) - (1 << gradient_bits), draw(200 + bin, hessian_bits)],
    };
    let mut sums = Vec::new();
    for feature in 0..FEATURES {
        let mut entries: Vec<_> = (0..BINS).map(entry).collect();
        let (place, moved) = (draw(300 + feature, 4) as usize, draw(400 + feature, jitter_bits));
        entries[place][0] += moved;
        entries[BINS - 1][0] -= moved;
        sums.extend(entries.as_flattened());
    }
    // The entry after the last bin stands for the missing values.
    sums.extend([0, 1].map(|part| (0..=BINS).map(|bin| entry(bin)[part]).sum::<i64>()));
    sums
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn the_estimate_never_rules_out_the_best_split(
        (seed, offset) in (any::<u64>(), any::<bool>()),
        bits in [0u32..56, 0u32..56, 0u32..34],
        // The largest gradient and hessian, as powers of two. They set the units.
        powers in prop_oneof![[-3i32..3, -3i32..3], [20i32..26, -3i32..3], [-30i32..40, -70i32..60]],
        // Each option is 0, or about the size of what it is compared with.
        shares in prop::array::uniform4(prop::sample::select(&[0.0, 0.0, 1e-7, 0.5, 1.0, 4.0][..])),
    ) {
        let scene = Scene::new(1, &[BINS as u32; FEATURES], 0, 0);
        let sums: Vec<_> = (0..NODES).flat_map(|node| near_ties(seed ^ node, bits, offset)).collect();
        static DEVICES: OnceLock<[Gpu; 2]> = OnceLock::new();
        for gpu in devices(&DEVICES) {
            let (gradients, units) = scaled(gpu, powers)?;
            let [gradient, hessian] = [0, 1].map(|part| units[part] * 2f64.powi(bits[part] as i32));
            let sizes = [gradient, hessian, hessian, (gradient * gradient / hessian).min(1e30)];
            let rule = [0, 1, 2, 3].map(|option| (shares[option] * sizes[option]) as f32);
            let options = SplitOptions::default().l1(rule[0]).l2(rule[1]).min_child_weight(rule[2]).min_gain(rule[3]);

            let mut search = SplitSearch::new(&scene.upload(gpu, Layout::Dense, 8)?, options)?;
            let (histograms, mut splits, mut weights) = (gpu.upload(&sums)?, gpu.zeros(NODES as usize)?, gpu.zeros(2 * NODES as usize)?);
            gpu.submit(|encoder| search.record(encoder, &gradients, &histograms, None, &mut splits, &mut weights))?;
            let (outcome, splits) = (gpu.synchronize(), splits.to_vec()?);
            let nodes = sums.chunks(sums.len() / NODES as usize);
            if let Err(error) = outcome {
                prop_assert!(error.to_string().contains("overflows") && nodes.clone().any(|sums| nears_overflow(sums, units, rule)), "{error}");
            }
            for (sums, split) in nodes.zip(splits).filter(|(sums, _)| !nears_overflow(sums, units, rule)) {
                prop_assert_eq!(split, scene.best_split(sums, units, rule, |_| true).0);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn nor_does_it_when_weights_are_clipped(
        (seed, offset) in (any::<u64>(), any::<bool>()),
        bits in [0u32..56, 0u32..56, 0u32..34],
        powers in prop_oneof![[-3i32..3, -3i32..3], [10i32..16, -3i32..3], [-10i32..10, -20i32..30]],
        // `l1`, `l2`, the greatest step and both bounds, as shares of what they are compared with.
        shares in prop::array::uniform5(prop::sample::select(&[0.0, 0.0, 0.05, 0.5, 1.0, 1e3, 1e3][..])),
        monotone in prop::collection::vec(-1i8..=1, FEATURES).prop_filter("one is constrained", |signs| signs != &[0; FEATURES]),
    ) {
        let scene = Scene::new(1, &[BINS as u32; FEATURES], 0, 0);
        let sums: Vec<_> = (0..NODES).flat_map(|node| near_ties(seed ^ node, bits, offset)).collect();
        static DEVICES: OnceLock<[Gpu; 2]> = OnceLock::new();
        for gpu in devices(&DEVICES) {
            let (gradients, units) = scaled(gpu, powers)?;
            let [gradient, hessian] = [0, 1].map(|part| units[part] * 2f64.powi(bits[part] as i32));
            let sizes = [gradient, hessian, gradient / hessian, -gradient / hessian, gradient / hessian];
            let [l1, l2, max_delta_step, lower, upper] = [0, 1, 2, 3, 4].map(|option| (shares[option] * sizes[option]) as f32);
            let rules = Rules { l1, l2, max_delta_step, min_child_weight: 0.0, min_gain: 0.0, monotone: monotone.clone(), ..Rules::default() };

            let mut search = SplitSearch::new(&scene.upload(gpu, Layout::Dense, 8)?, rules.split_options())?.monotone(&monotone)?;
            let (histograms, bounds) = (gpu.upload(&sums)?, gpu.upload(&[[lower, upper]; NODES as usize])?);
            let (mut splits, mut weights, mut child_bounds) = (gpu.zeros(NODES as usize)?, gpu.zeros(2 * NODES as usize)?, gpu.zeros(2 * NODES as usize)?);
            let lacking = gpu.submit(|encoder| search.record(encoder, &gradients, &histograms, None, &mut splits, &mut weights));
            prop_assert!(lacking.is_err_and(|error| error.to_string().contains("SearchExtras::bounds")));
            let extras = SearchExtras::default().bounds(&bounds, &mut child_bounds);
            gpu.submit(|encoder| search.record_with(encoder, &gradients, &histograms, extras, &mut splits, &mut weights))?;

            let tallies: Vec<_> = sums.chunks(2).map(|pair| [pair[0], pair[1], 0]).collect();
            let (splits, weights) = (splits.to_vec()?, weights.to_vec()?);
            for (node, own) in tallies.chunks(FEATURES * BINS + 1).enumerate() {
                let features = own.chunks_exact(BINS).enumerate().map(|(feature, bins)| (feature, bins.to_vec(), false));
                let best = rules.best(features, own[FEATURES * BINS], units, [lower, upper]);
                let (split, children) = (splits[node], [weights[2 * node], weights[2 * node + 1]]);
                let found = (!split.is_none()).then_some((split.feature as usize, split.gain, split.default_left(), children));
                prop_assert_eq!(found, best.map(|best| (best.feature, best.gain, best.default_left, best.weights)));
            }
        }
    }
}
