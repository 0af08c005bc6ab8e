//! From XGBoost's document to a model. What older releases left out has a default.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    ElementType, Error, Result,
    boost::{
        Categories, Model, Schema,
        model::StoredObjective,
        parse::{Parse, list},
        schema::INTEGERS,
    },
    error::check_len,
    tree::{Condition, Node, Tree},
};

/// The number that a file gives to the first of `INTEGERS`.
pub(super) const FIRST_INTEGER_TYPE: usize = 9;

/// Parameters are all strings.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Texts(BTreeMap<String, String>);

impl Texts {
    fn text(&self, name: &str) -> Result<&str> {
        self.0.get(name).map(String::as_str).ok_or_else(|| Error::invalid(format!("it has no {name}")))
    }

    fn count(&self, name: &str) -> Result<usize> {
        u32::parse(name, self.text(name)?).map(|count| count as usize)
    }

    /// It is at least 1, also if it is left out.
    fn multiple(&self, name: &str) -> Result<usize> {
        if self.0.contains_key(name) { Ok(self.count(name)?.max(1)) } else { Ok(1) }
    }
}

/// It comes by way of `f64`, where a number past `f32` is no error. `null` is NaN.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Option<f64>")]
struct Number(f32);

impl From<Option<f64>> for Number {
    fn from(number: Option<f64>) -> Self {
        Self(number.map_or(f32::NAN, |number| number as f32))
    }
}

impl Number {
    /// For statistics, which do not change predictions.
    fn or_zero(self) -> f32 {
        if self.0.is_nan() { 0.0 } else { self.0 }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "a flag is neither a number nor a boolean")]
enum Flag {
    Number(u8),
    Boolean(bool),
}

#[derive(Deserialize)]
pub(super) struct Document {
    learner: Learner,
}

#[derive(Deserialize)]
struct Learner {
    #[serde(default)]
    attributes: Texts,
    #[serde(default)]
    feature_names: Vec<String>,
    #[serde(default)]
    feature_types: Vec<String>,
    gradient_booster: Booster,
    learner_model_param: Texts,
    objective: StoredObjective,
}

#[derive(Deserialize)]
struct Booster {
    name: String,
    model: Option<Trees>,
    /// Under the name `dart`, the trees are in here.
    gbtree: Option<Box<Booster>>,
    weight_drop: Option<Vec<Number>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Trees {
    cats: Cats,
    gbtree_model_param: Texts,
    iteration_indptr: Option<Vec<usize>>,
    tree_info: Vec<usize>,
    trees: Vec<StoredTree>,
    weight_drop: Option<Vec<Number>>,
}

#[derive(Default, Deserialize)]
struct Cats {
    enc: Vec<Encoding>,
}

#[derive(Deserialize)]
struct Encoding {
    offsets: Option<Vec<usize>>,
    #[serde(rename = "type")]
    kind: Option<usize>,
    values: Vec<i64>,
}

#[derive(Deserialize)]
struct StoredTree {
    id: usize,
    tree_param: Texts,
    left_children: Vec<i32>,
    right_children: Vec<i32>,
    split_indices: Vec<u32>,
    split_conditions: Vec<Number>,
    default_left: Vec<Flag>,
    base_weights: Vec<Number>,
    #[serde(default)]
    loss_changes: Vec<Number>,
    #[serde(default)]
    sum_hessian: Vec<Number>,
    split_type: Option<Vec<u8>>,
    #[serde(default)]
    categories: Vec<u32>,
    #[serde(default)]
    categories_nodes: Vec<usize>,
    #[serde(default)]
    categories_segments: Vec<usize>,
    #[serde(default)]
    categories_sizes: Vec<usize>,
}

pub(super) fn model(Document { learner }: Document) -> Result<Model> {
    let mut stored = match learner.gradient_booster {
        Booster { name, model: Some(trees), .. } if name == "gbtree" => trees,
        Booster { name, gbtree: Some(inner), weight_drop, .. } if name == "dart" => {
            let trees = inner.model.unwrap_or_default();
            Trees { weight_drop: weight_drop.or(trees.weight_drop), ..trees }
        }
        Booster { name, .. } if name == "gbtree" || name == "dart" => {
            bail!("it has no trees, like the text of XGBoost's `save_config`; write it with `save_model`")
        }
        Booster { name, .. } => {
            bail!("its booster is {name:?}, and ringfold reads the trees of gbtree and dart")
        }
    };
    let count = stored.gbtree_model_param.count("num_trees")?;
    let weights = stored.weight_drop.unwrap_or_else(|| vec![Number(1.0); stored.trees.len()]);
    check_len("the list of trees", stored.trees.len(), count)?;
    check_len("tree_info", stored.tree_info.len(), count)?;
    check_len("weight_drop", weights.len(), count)?;

    let parameters = &learner.learner_model_param;
    let features = parameters.count("num_feature")?;
    let outputs = parameters.multiple("num_class")?.max(parameters.multiple("num_target")?);
    let base_score = list("base_score", parameters.text("base_score")?)?;
    let schema = schema(learner.feature_names, &learner.feature_types, stored.cats, features)?;
    let mut model = Model::new(learner.objective, base_score, [features, outputs], schema)?;
    model.attributes = learner.attributes.0;
    model.parallel_trees = stored.gbtree_model_param.multiple("num_parallel_tree")?;

    // XGBoost puts each tree at its id.
    stored.trees.sort_by_key(|tree| tree.id);
    for (id, ((tree, output), weight)) in
        stored.trees.into_iter().zip(stored.tree_info).zip(weights).enumerate()
    {
        let tree =
            tree.convert(id, weight.0).map_err(|error| Error::invalid(format!("in tree {id}, {error}")))?;
        let branches = tree.nodes.iter().filter_map(|node| node.branch.as_ref());
        for branch in branches.filter(|branch| matches!(branch.condition, Condition::Categories(_))) {
            model.schema.categorical.entry(branch.feature as usize).or_insert(Categories::Unnamed);
        }
        model.push_tree(tree, output)?;
    }
    model.schema.check(features)?;
    let step = outputs.saturating_mul(model.parallel_trees);
    let starts = stored.iteration_indptr.unwrap_or_else(|| (0..=count).step_by(step).collect());
    if starts.first() != Some(&0) || starts.last() != Some(&count) || !starts.is_sorted() {
        bail!("its rounds do not run from tree 0 to tree {count}");
    }
    model.round_starts = starts;
    Ok(model)
}

fn schema(names: Vec<String>, types: &[String], cats: Cats, features: usize) -> Result<Schema> {
    for (what, len) in [("feature_types", types.len()), ("the list of categories' names", cats.enc.len())] {
        check_len(what, len, if len == 0 { 0 } else { features })?;
    }
    let marked = types.iter().enumerate().filter(|(_, kind)| *kind == "c");
    let mut categorical: BTreeMap<_, _> = marked.map(|(feature, _)| (feature, Categories::Unnamed)).collect();
    for (feature, encoding) in cats.enc.into_iter().enumerate() {
        let categories = encoding.convert().ok_or_else(|| {
            Error::invalid(format!(
                "the categories of feature {feature} are neither integers nor names in UTF-8"
            ))
        })?;
        categorical.extend((categories.named() > Some(0)).then_some((feature, categories)));
    }
    Ok(Schema { names, categorical })
}

impl Encoding {
    fn convert(self) -> Option<Categories> {
        let Some(offsets) = self.offsets else {
            let kind = *INTEGERS.get(self.kind?.checked_sub(FIRST_INTEGER_TYPE)?)?;
            // UBJSON has these as signed.
            let mask = if let ElementType::U16 | ElementType::U32 = kind {
                (1 << (8 * kind.size())) - 1
            } else {
                -1
            };
            return Some(Categories::Integers(self.values.iter().map(|value| value & mask).collect(), kind));
        };
        let bytes: Vec<_> = self.values.iter().map(|&byte| byte as u8).collect();
        let name = |ends: &[usize]| String::from_utf8(bytes.get(ends[0]..ends[1])?.to_vec()).ok();
        offsets.windows(2).map(name).collect::<Option<_>>().map(Categories::Strings)
    }
}

impl StoredTree {
    /// `weight` is DART's.
    fn convert(self, id: usize, weight: f32) -> Result<Tree> {
        if self.tree_param.multiple("size_leaf_vector")? > 1 {
            bail!(
                "the leaves are vectors, from multi_strategy=\"multi_output_tree\", which ringfold does not support"
            );
        }
        if self.id != id {
            bail!("the id is {}; each tree needs its own, from 0 up", self.id);
        }
        let nodes = self.tree_param.count("num_nodes")?;
        let lens = [
            ("left_children", self.left_children.len()),
            ("right_children", self.right_children.len()),
            ("split_indices", self.split_indices.len()),
            ("split_conditions", self.split_conditions.len()),
            ("default_left", self.default_left.len()),
            ("base_weights", self.base_weights.len()),
            ("loss_changes", self.loss_changes.len()),
            ("sum_hessian", self.sum_hessian.len()),
            ("split_type", self.split_type.as_ref().map_or(nodes, Vec::len)),
        ];
        lens.into_iter().try_for_each(|(what, len)| check_len(what, len, nodes))?;
        let mut sets = self.sets()?;
        (0..nodes)
            .map(|index| self.node(index, sets.remove(&index), weight))
            .collect::<Result<_>>()
            .map(Tree::new)
    }

    /// The categories that go right, by their nodes.
    fn sets(&self) -> Result<BTreeMap<usize, &[u32]>> {
        check_len("categories_segments", self.categories_segments.len(), self.categories_nodes.len())?;
        check_len("categories_sizes", self.categories_sizes.len(), self.categories_nodes.len())?;
        let mut end = 0;
        let set = |((&node, &start), &size): ((&usize, &usize), &usize)| {
            let set = self.categories.get(start..start.saturating_add(size)).filter(|_| start >= end);
            end = start.saturating_add(size);
            let problem = || {
                Error::invalid(format!("the categories of node {node} overlap others, or are past the list"))
            };
            Ok((node, set.ok_or_else(problem)?))
        };
        self.categories_nodes
            .iter()
            .zip(&self.categories_segments)
            .zip(&self.categories_sizes)
            .map(set)
            .collect()
    }

    fn node(&self, index: usize, set: Option<&[u32]>, weight: f32) -> Result<Node> {
        let [left, right] = [self.left_children[index], self.right_children[index]];
        let children = [left, right].map(i32::cast_unsigned);
        let feature = self.split_indices[index];
        let condition = self.split_conditions[index].0;
        let default_left = !matches!(self.default_left[index], Flag::Number(0) | Flag::Boolean(false));
        let mut node = match (self.split_type.as_ref().map_or(0, |types| types[index]), set) {
            _ if left == -1 => Node::leaf(condition * weight),
            _ if left < 0 || left.checked_add(1) != Some(right) => {
                bail!(
                    "node {index} has the children {left} and {right}, and XGBoost needs the right one to follow the left"
                )
            }
            (0, _) => Node::numeric(feature, condition, default_left, children),
            (1, Some(set)) => Node::categorical(feature, set.to_vec(), default_left, children),
            (kind, _) => {
                bail!("node {index} has the split_type {kind}, which is unknown or has no categories")
            }
        };
        node.hessian = self.sum_hessian[index].or_zero().into();
        if let Some(branch) = &mut node.branch {
            node.value = self.base_weights[index].or_zero();
            branch.gain = self.loss_changes[index].or_zero();
        }
        Ok(node)
    }
}
