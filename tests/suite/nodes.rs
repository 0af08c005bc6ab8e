//! The grower's trees against XGBoost's, node by node.
//!
//! Each tree is grown from the margins of XGBoost's trees before it, so that one difference does not spread. Where two
//! splits differ, their gains are worked out again from the rows, in `f64`, and must be a tie to XGBoost's precision.

use ringfold::{
    Result,
    grow::{Alone, Grower, Labels},
    tree::{BinMatrix, Branch, Condition, Tree},
};

use crate::{
    case::Case,
    settings::params,
    support::*,
    table::{self, Table},
    tables::{TABLES, objective, read, xgboosts_forest},
};

/// The training rows' features.
struct Values {
    features: usize,
    values: Vec<f32>,
    csr: Option<(Vec<u64>, Vec<u32>)>,
}

impl Values {
    fn get(&self, row: usize, feature: u32) -> f32 {
        let Some((row_ptrs, columns)) = &self.csr else {
            return self.values[row * self.features + feature as usize];
        };
        (row_ptrs[row] as usize..row_ptrs[row + 1] as usize)
            .find(|&at| columns[at] == feature)
            .map_or(f32::NAN, |at| self.values[at])
    }

    fn divide(&self, rows: &[usize], branch: &Branch) -> [Vec<usize>; 2] {
        let goes_left = |&row: &usize| match (self.get(row, branch.feature), &branch.condition) {
            (value, _) if value.is_nan() => branch.default_left,
            (value, Condition::Less { threshold, .. }) => value < *threshold,
            (value, Condition::Categories(right)) => !right.contains(&(value as u32)),
            _ => unreachable!(),
        };
        <(Vec<_>, Vec<_>)>::into(rows.iter().copied().partition(goes_left))
    }

    fn add(&self, tree: &Tree, node: u32, rows: &[usize], margins: &mut [f32]) {
        let node = &tree.nodes[node as usize];
        let Some(branch) = &node.branch else {
            return rows.iter().for_each(|&row| margins[row] += node.value);
        };
        for (child, rows) in branch.children.into_iter().zip(self.divide(rows, branch)) {
            self.add(tree, child, &rows, margins);
        }
    }
}

#[derive(Debug, Default)]
struct Counts {
    same: usize,
    /// Another split that divides the rows alike.
    alike: usize,
    near_ties: usize,
}

struct Comparison<'a> {
    name: String,
    case: &'a Case,
    values: &'a Values,
    pairs: &'a [[f32; 2]],
    /// Ours, and XGBoost's.
    trees: [&'a Tree; 2],
}

impl Comparison<'_> {
    fn setting(&self, name: &str) -> f64 {
        self.case.setting(name).unwrap().unwrap()
    }

    /// The weight, and the score at it.
    fn fit(&self, rows: &[usize], [lower, upper]: [f64; 2]) -> (f64, f64) {
        let [g, h] = [0, 1].map(|i| rows.iter().map(|&row| f64::from(self.pairs[row][i])).sum::<f64>());
        let [l1, l2, step] = ["alpha", "lambda", "max_delta_step"].map(|name| self.setting(name));
        let step = if step > 0.0 { step } else { f64::MAX };
        let weight = (-(g.abs() - l1).max(0.0).copysign(g) / (h + l2)).clamp(-step, step).clamp(lower, upper);
        (weight, -(2.0 * g * weight + (h + l2) * weight * weight + 2.0 * l1 * weight.abs()))
    }

    fn compare(&self, nodes: [u32; 2], rows: &[usize], bounds: [f64; 2], counts: &mut Counts) {
        let [ours, theirs] = [0, 1].map(|i| &self.trees[i].nodes[nodes[i] as usize]);
        let sides =
            [ours, theirs].map(|node| node.branch.as_ref().map(|branch| self.values.divide(rows, branch)));
        let place = format!("{}, nodes {nodes:?}: {ours:?} against {theirs:?}", self.name);
        match (&ours.branch, &theirs.branch, &sides) {
            (None, None, _) => {
                assert!((ours.value - theirs.value).abs() <= 2e-6 * theirs.value.abs().max(1.0), "{place}");
                counts.same += 1;
            }
            (Some(own), Some(other), [Some(own_sides), Some(other_sides)])
                if other_sides.contains(&own_sides[0]) =>
            {
                let is_mirrored = own_sides[0] != other_sides[0];
                let is_same = own.feature == other.feature
                    && match (&own.condition, &other.condition) {
                        // XGBoost has a finite number past the greatest value.
                        (
                            Condition::Less { threshold, .. },
                            Condition::Less { threshold: other_threshold, .. },
                        ) => {
                            (threshold == other_threshold || threshold.is_infinite())
                                && own.default_left == other.default_left
                                && !is_mirrored
                        }
                        (Condition::Categories(right), Condition::Categories(other_right)) if is_mirrored => {
                            !other.default_left
                                && right.iter().all(|category| !other_right.contains(category))
                        }
                        (own_set, other_set) => own_set == other_set && other.default_left,
                    };
                *if is_same { &mut counts.same } else { &mut counts.alike } += 1;
                let mean = self.fit(&own_sides[0], bounds).0.midpoint(self.fit(&own_sides[1], bounds).0);
                let child_bounds =
                    match self.case.tensor::<i32>("monotone", None).unwrap()[own.feature as usize] {
                        1 => [[bounds[0], mean], [mean, bounds[1]]],
                        -1 => [[mean, bounds[1]], [bounds[0], mean]],
                        _ => [bounds; 2],
                    };
                for side in 0..2 {
                    let children = [own.children[side], other.children[side ^ usize::from(is_mirrored)]];
                    self.compare(children, &own_sides[side], child_bounds[side], counts);
                }
            }
            _ => {
                // Staying whole is as good as a split that has just the least gain.
                let whole = self.fit(rows, bounds).1 + self.setting("gamma").max(1e-6);
                let [own, other] = sides.map(|sides| {
                    sides.map_or(whole, |sides| sides.iter().map(|rows| self.fit(rows, bounds).1).sum())
                });
                // XGBoost rounds each score to `f32`.
                assert!(
                    (own - other).abs() <= 4.0 * f64::from(f32::EPSILON) * own.abs(),
                    "scores {own} and {other}, at {place}"
                );
                counts.near_ties += 1;
            }
        }
    }
}

#[test]
fn every_node_is_xgboosts_or_a_tie() -> Result<()> {
    for name in TABLES {
        let case = read(name);
        let (params, rows, cuts) = (params(&case)?, Table::read(&case, "")?, table::cuts(&case)?);
        let (objective, base_margins) = objective(&case, &params)?;
        let csr = case.optional("row_ptrs", None)?.zip(case.optional("columns", None)?);
        let values = Values { features: cuts.features(), values: case.tensor("values", None)?, csr };
        let all: Vec<_> = (0..rows.labels.len()).collect();
        let matrix = BinMatrix::from_batches(gpu(), &cuts, &rows.rows(0..all.len()))?;
        let mut grower = Grower::new(&Alone, &matrix, params.grow_options(cuts.features()))?;
        let mut margins = base_margins.repeat(all.len());
        let mut labels = Labels::new(gpu(), objective, &rows.labels, None)?;
        let (mut pairs, mut counts) = (Vec::new(), Counts::default());
        for (number, (theirs, class)) in xgboosts_forest(&case, cuts.features())?.trees().enumerate() {
            if class == 0 {
                let mut written = gpu().zeros(margins.len())?;
                gpu()
                    .submit(|encoder| labels.record_pairs(encoder, &gpu().upload(&margins)?, &mut written))?;
                pairs = written.to_vec()?;
            }
            let own = class * all.len()..(class + 1) * all.len();
            let pairs = &pairs[own.clone()];
            let ours = grower.grow(&gpu().upload(pairs)?, &mut gpu().zeros(all.len())?)?;
            let name = format!("{name}, tree {number}");
            Comparison { name, case: &case, values: &values, pairs, trees: [&ours, theirs] }.compare(
                [0; 2],
                &all,
                [f64::MIN, f64::MAX],
                &mut counts,
            );
            values.add(theirs, 0, &all, &mut margins[own]);
        }
        println!("{name}: {counts:?}");
        assert!(500 * (counts.alike + counts.near_ties) < counts.same, "{name}: {counts:?}");
    }
    Ok(())
}
