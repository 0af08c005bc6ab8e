//! From a model to XGBoost's document.

use super::{read::FIRST_INTEGER_TYPE, value::Value};
use crate::{
    ElementType::{I8, I32, I64, U8},
    boost::{Categories, Model, model::reached, schema::INTEGERS},
    tree::{Branch, Condition, Node, Tree},
};

/// The first release of XGBoost that reads all that this writes.
const VERSION: [i64; 3] = [3, 1, 0];

/// The root's parent, and with `default_left`, the feature of a deleted node.
const NOTHING: i64 = i32::MAX as i64;

fn texts<'a>(entries: impl IntoIterator<Item = (&'a str, impl ToString)>) -> Value<'a> {
    Value::Object(entries.into_iter().map(|(key, value)| (key, Value::text(value))).collect())
}

fn list<'a>(values: impl IntoIterator<Item = usize>) -> Value<'a> {
    Value::List(values.into_iter().map(|value| Value::Whole(value as i64)).collect())
}

pub(super) fn document(model: &Model) -> Value<'_> {
    let schema = model.schema();
    let settings = (model.objective.settings.iter())
        .map(|(group, own)| (group.as_str(), texts(own.iter().map(|(name, value)| (name.as_str(), value)))));
    let has_types = !schema.names.is_empty() || !schema.categorical.is_empty();
    let types = (0..if has_types { model.features() } else { 0 })
        .map(|feature| Value::text(if schema.categorical.contains_key(&feature) { "c" } else { "float" }));
    let [classes, targets] =
        if model.link.has_classes() { [model.outputs(), 1] } else { [0, model.outputs()] };
    // Older readers take only a bare number.
    let base_score = match model.base_score() {
        [only] => format!("{only:E}"),
        all => format!("[{}]", Vec::from_iter(all.iter().map(|score| format!("{score:E}"))).join(",")),
    };
    let parameters = [
        ("base_score", base_score),
        ("boost_from_average", "0".into()),
        ("num_class", classes.to_string()),
        ("num_feature", model.features().to_string()),
        ("num_target", targets.to_string()),
    ];
    let learner = vec![
        ("attributes", texts(model.attributes.iter().map(|(name, value)| (name.as_str(), value)))),
        ("feature_names", Value::List(schema.names.iter().map(Value::text).collect())),
        ("feature_types", Value::List(types.collect())),
        ("gradient_booster", Value::Object(vec![("model", trees(model)), ("name", Value::text("gbtree"))])),
        ("learner_model_param", texts(parameters)),
        (
            "objective",
            Value::Object([("name", Value::text(model.objective()))].into_iter().chain(settings).collect()),
        ),
    ];
    Value::Object(vec![
        ("learner", Value::Object(learner)),
        ("version", Value::List(VERSION.map(Value::Whole).into())),
    ])
}

fn trees(model: &Model) -> Value<'_> {
    let trees = || model.forest().trees();
    Value::Object(vec![
        ("cats", categories(model)),
        (
            "gbtree_model_param",
            texts([("num_parallel_tree", model.parallel_trees), ("num_trees", trees().len())]),
        ),
        ("iteration_indptr", list(model.round_starts.iter().copied())),
        ("tree_info", list(trees().map(|(_, output)| output))),
        (
            "trees",
            Value::List(trees().enumerate().map(|(id, (own, _))| tree(own, id, model.features())).collect()),
        ),
    ])
}

/// The names of the categories, and for each feature the order in which XGBoost searches them.
fn categories(model: &Model) -> Value<'_> {
    let categorical = &model.schema().categorical;
    let has_names = categorical.values().any(|own| own.named().is_some());
    let mut encodings = Vec::new();
    let mut segments = Vec::from_iter(has_names.then_some(0));
    let mut sorted = Vec::new();
    for feature in 0..if has_names { model.features() } else { 0 } {
        let own = categorical.get(&feature).unwrap_or(&Categories::Unnamed);
        let mut order = Vec::from_iter(0..own.named().unwrap_or(0));
        encodings.push(Value::Object(if let Categories::Integers(numbers, kind) = own {
            order.sort_by_key(|&code| numbers[code]);
            let number = FIRST_INTEGER_TYPE + INTEGERS.iter().take_while(|&known| known != kind).count();
            vec![
                ("type", Value::Whole(number as i64)),
                ("values", Value::wholes(*kind, numbers.iter().copied())),
            ]
        } else {
            let names = if let Categories::Strings(names) = own { &names[..] } else { &[] };
            let signed = |code: usize| bytemuck::cast_slice::<u8, i8>(names[code].as_bytes());
            order.sort_by_key(|&code| signed(code));
            let mut offsets = Vec::from_iter(names.first().map(|_| 0));
            names.iter().enumerate().for_each(|(code, name)| offsets.push(offsets[code] + name.len() as i64));
            let bytes = (0..names.len()).flat_map(signed).map(|&byte| byte.into());
            vec![("offsets", Value::wholes(I32, offsets)), ("values", Value::wholes(I8, bytes))]
        }));
        sorted.extend(order.into_iter().map(|code| code as i64));
        segments.push(sorted.len() as i64);
    }
    Value::Object(vec![
        ("enc", Value::List(encodings)),
        ("feature_segments", Value::wholes(I32, segments)),
        ("sorted_idx", Value::wholes(I32, sorted)),
    ])
}

fn tree(tree: &Tree, id: usize, features: usize) -> Value<'_> {
    // Deleted nodes stay, since leaves are known by their indices.
    let mut nodes = vec![None; tree.nodes.len()];
    let mut parents = vec![0; nodes.len()];
    parents[0] = NOTHING;
    for (index, node) in reached(tree) {
        nodes[index] = Some(node);
        node.branch
            .iter()
            .flat_map(|branch| branch.children)
            .for_each(|child| parents[child as usize] = index as i64);
    }
    let floats =
        |of: &dyn Fn(&Node) -> f32| Value::Floats(nodes.iter().map(|node| node.map_or(0.0, of)).collect());
    let wholes = |kind, [deleted, leaf]: [i64; 2], of: &dyn Fn(&Branch) -> u32| {
        let own = |node: &Node| node.branch.as_ref().map_or(leaf, |branch| of(branch).into());
        Value::wholes(kind, nodes.iter().map(|node| node.map_or(deleted, own)))
    };
    let condition = |node: &Node| match node.branch.as_ref().map(|branch| &branch.condition) {
        None => node.value,
        Some(&Condition::Less { threshold, .. }) => threshold,
        Some(Condition::Categories(_)) => 0.0,
    };
    let sets: Vec<_> = (0..)
        .zip(&nodes)
        .filter_map(|(index, node)| match &(*node)?.branch.as_ref()?.condition {
            Condition::Categories(right) => Some((index, right)),
            Condition::Less { .. } => None,
        })
        .collect();
    let sizes = || sets.iter().map(|(_, set)| set.len() as i64);
    let deleted = nodes.iter().filter(|node| node.is_none()).count();
    let counts = [
        ("num_deleted", deleted),
        ("num_feature", features),
        ("num_nodes", nodes.len()),
        ("size_leaf_vector", 1),
    ];
    Value::Object(vec![
        ("base_weights", floats(&|node| node.value)),
        ("categories", Value::wholes(I32, sets.iter().flat_map(|(_, set)| *set).map(|&code| code.into()))),
        ("categories_nodes", Value::wholes(I32, sets.iter().map(|&(index, _)| index))),
        (
            "categories_segments",
            Value::wholes(I64, sizes().scan(0, |end, size| Some(std::mem::replace(end, *end + size)))),
        ),
        ("categories_sizes", Value::wholes(I64, sizes())),
        ("default_left", wholes(U8, [1, 0], &|branch| branch.default_left.into())),
        ("id", Value::Whole(id as i64)),
        ("left_children", wholes(I32, [-1, -1], &|branch| branch.children[0])),
        ("loss_changes", floats(&|node| node.branch.as_ref().map_or(0.0, |branch| branch.gain))),
        ("parents", Value::wholes(I32, parents)),
        ("right_children", wholes(I32, [-1, -1], &|branch| branch.children[1])),
        ("split_conditions", floats(&condition)),
        ("split_indices", wholes(I32, [NOTHING, 0], &|branch| branch.feature)),
        (
            "split_type",
            wholes(U8, [0, 0], &|branch| matches!(branch.condition, Condition::Categories(_)).into()),
        ),
        ("sum_hessian", floats(&|node| node.hessian as f32)),
        ("tree_param", texts(counts)),
    ])
}
