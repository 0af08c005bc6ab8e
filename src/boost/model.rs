//! A trained model.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use super::{Objective, Params, Schema, link::Link, params::MAX_OUTPUTS, parse::list};
use crate::{
    Result,
    error::{check_len, check_limit},
    tree::{Condition, Forest, HostPredictor, Node, Tree},
};

/// An objective as XGBoost's files have it. Its settings do not change predictions.
#[derive(Clone, Debug, serde::Deserialize)]
pub(super) struct StoredObjective {
    pub name: String,
    #[serde(flatten)]
    pub settings: BTreeMap<String, BTreeMap<String, String>>,
}

impl StoredObjective {
    fn new(params: &Params) -> Self {
        let setting = match params.objective {
            Objective::AbsoluteError => None,
            Objective::Softprob | Objective::Softmax => {
                Some(("softmax_multiclass_param", "num_class", params.num_class.to_string()))
            }
            Objective::Poisson => {
                Some(("poisson_regression_param", "max_delta_step", params.step_limit().to_string()))
            }
            Objective::Tweedie => Some((
                "tweedie_regression_param",
                "tweedie_variance_power",
                params.tweedie_variance_power.to_string(),
            )),
            Objective::PseudoHuber => {
                Some(("pseudo_huber_param", "huber_slope", params.huber_slope.to_string()))
            }
            Objective::Quantile => {
                Some(("quantile_loss_param", "quantile_alpha", format!("{:?}", params.quantile_alpha)))
            }
            _ => Some(("reg_loss_param", "scale_pos_weight", params.scale_pos_weight.to_string())),
        };
        let settings = setting.map(|(group, name, value)| (group.into(), [(name.into(), value)].into()));
        Self { name: params.objective.to_string(), settings: settings.into_iter().collect() }
    }
}

/// Boosted trees, with all that XGBoost needs to use them. Loading, saving and predicting need no device.
///
/// A row has a *margin* for each of the model's outputs, and the objective turns those into its prediction.
#[derive(Clone, derive_more::Debug)]
#[debug("Model of {} rounds of {}, on {} features", self.rounds(), objective.name, self.features())]
pub struct Model {
    pub(super) objective: StoredObjective,
    pub(super) link: Link,
    /// For each output.
    pub(super) base_score: Vec<f32>,
    pub(super) schema: Schema,
    pub(super) attributes: BTreeMap<String, String>,
    /// The two children of a node are neighbours, as XGBoost needs.
    forest: Forest,
    /// Each round's first tree, and then the number of trees.
    pub(super) round_starts: Vec<usize>,
    pub(super) parallel_trees: usize,
    on_host: Arc<OnceLock<Result<HostPredictor>>>,
}

/// The nodes that the root of a checked tree reaches, with their indices.
pub(super) fn reached(tree: &Tree) -> impl Iterator<Item = (usize, &Node)> {
    let mut waiting = vec![0];
    std::iter::from_fn(move || {
        let index = waiting.pop()?;
        waiting.extend(
            tree.nodes[index].branch.iter().flat_map(|branch| branch.children).map(|child| child as usize),
        );
        Some((index, &tree.nodes[index]))
    })
}

/// A threshold of infinity parts the values from the missing ones, but XGBoost would send infinity itself with the missing.
/// With minus infinity and the children exchanged, the split means the same to both.
fn mirror_infinite_splits(tree: &mut Tree) {
    for index in 0..tree.nodes.len() {
        if let Some(branch) = &mut tree.nodes[index].branch
            && let Condition::Less { threshold: threshold @ f32::INFINITY, .. } = &mut branch.condition
        {
            *threshold = f32::NEG_INFINITY;
            branch.default_left ^= true;
            let [left, right] = branch.children;
            tree.nodes.swap(left as usize, right as usize);
        }
    }
}

impl Model {
    /// A model with no trees. `base_score` has one value, or one for each output.
    pub(super) fn new(
        objective: StoredObjective,
        base_score: Vec<f32>,
        [features, outputs]: [usize; 2],
        schema: Schema,
    ) -> Result<Self> {
        let Some(link) = Link::of(&objective.name) else {
            bail!("ringfold cannot predict with the objective {:?}", objective.name);
        };
        check_limit("the number of outputs", outputs as u64, MAX_OUTPUTS)?;
        let base_score = if let [all] = base_score[..] { vec![all; outputs] } else { base_score };
        check_len("base_score", base_score.len(), outputs)?;
        let margins = base_score.iter().map(|&score| link.base_margin(score)).collect::<Result<Vec<_>>>()?;
        schema.check(features)?;
        Ok(Self {
            objective,
            link,
            base_score,
            schema,
            attributes: BTreeMap::new(),
            forest: Forest::new(features, &margins)?,
            round_starts: vec![0],
            parallel_trees: 1,
            on_host: Arc::default(),
        })
    }

    pub(super) fn untrained(
        params: &Params,
        base_score: Vec<f32>,
        features: usize,
        schema: &Schema,
    ) -> Result<Self> {
        let model = Self::new(
            StoredObjective::new(params),
            base_score,
            [features, params.outputs()],
            schema.clone(),
        )?;
        Ok(Self { parallel_trees: params.num_parallel_tree as usize, ..model })
    }

    pub(super) fn check_resumable(&self, params: &Params, features: usize) -> Result<()> {
        if self.link.for_each_output() != params.objective.link().for_each_output() {
            bail!(
                "the model's objective is {}, and {} would give its margins another meaning",
                self.objective(),
                params.objective
            );
        }
        let counts = [
            ("features", self.features(), features),
            ("outputs", self.outputs(), params.outputs()),
            ("parallel trees", self.parallel_trees, params.num_parallel_tree as usize),
        ];
        if let Some((what, own, given)) = counts.into_iter().find(|(_, own, given)| own != given) {
            bail!("the model has {own} {what}, and this training has {given}");
        }
        let stored =
            self.objective.settings.get("quantile_loss_param").and_then(|own| own.get("quantile_alpha"));
        let (own, given) = (
            stored.map_or(Ok(Vec::new()), |text| list::<f32>("quantile_alpha", text))?,
            &params.quantile_alpha,
        );
        if !own.is_empty() && !given.is_empty() && own != *given {
            bail!("the model has the quantiles {own:?}, and this training has {given:?}");
        }
        Ok(())
    }

    /// A copy, for more rounds on rows of this schema.
    pub(super) fn resumed(&self, params: &Params, schema: &Schema) -> Result<Self> {
        let schema = self.schema.joined(schema, "the training set")?;
        Ok(Self {
            objective: StoredObjective::new(params),
            link: params.objective.link(),
            schema,
            ..self.clone()
        })
    }

    /// Keeps only what a file does, so that saving and loading change nothing.
    pub(super) fn push_tree(&mut self, mut tree: Tree, output: usize) -> Result<()> {
        for node in &mut tree.nodes {
            node.gradient = 0.0;
            node.hessian = (node.hessian as f32).into();
            if let Some(Condition::Less { split_cond, .. }) =
                node.branch.as_mut().map(|branch| &mut branch.condition)
            {
                *split_cond = None;
            }
        }
        self.on_host = Arc::default();
        self.forest.push(tree, output)
    }

    /// Each output's trees are together.
    pub(super) fn push_round(&mut self, trees: Vec<Tree>) -> Result<()> {
        for (index, mut tree) in trees.into_iter().enumerate() {
            mirror_infinite_splits(&mut tree);
            self.push_tree(tree, index / self.parallel_trees)?;
        }
        self.round_starts.push(self.forest.trees().len());
        Ok(())
    }

    pub(super) fn on_host(&self) -> Result<&HostPredictor> {
        self.on_host.get_or_init(|| HostPredictor::new(&self.forest)).as_ref().map_err(Clone::clone)
    }

    /// The number of rounds.
    pub fn rounds(&self) -> usize {
        self.round_starts.len() - 1
    }

    /// The number of features in a row.
    pub fn features(&self) -> usize {
        self.forest.features()
    }

    /// How many margins a row has: one for each class under softmax, or for each quantile or target, and otherwise one.
    pub fn outputs(&self) -> usize {
        self.base_score.len()
    }

    /// XGBoost's name for its objective.
    pub fn objective(&self) -> &str {
        &self.objective.name
    }

    /// Each output's [`base_score`](Params::base_score).
    pub fn base_score(&self) -> &[f32] {
        &self.base_score
    }

    /// The names of its features and categories.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Its trees. DART's weights are part of their values.
    pub fn forest(&self) -> &Forest {
        &self.forest
    }

    /// One of the texts that are saved with it. Early stopping sets `best_iteration` and `best_score`.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// Sets or removes an attribute.
    pub fn set_attribute(&mut self, name: &str, value: Option<&str>) {
        match value {
            Some(value) => self.attributes.insert(name.into(), value.into()),
            None => self.attributes.remove(name),
        };
    }

    /// Keeps only the first `rounds` rounds.
    pub fn truncate(&mut self, rounds: usize) {
        self.round_starts.truncate(rounds.saturating_add(1));
        self.forest.truncate(self.round_starts[self.rounds()]);
        self.on_host = Arc::default();
        if self.best_round().is_some_and(|best| best >= rounds) {
            self.set_best(None);
        }
    }

    pub(super) fn best_round(&self) -> Option<usize> {
        self.attribute("best_iteration")?.parse().ok()
    }

    /// Marks a round and its score, as XGBoost does.
    pub(super) fn set_best(&mut self, best: Option<(usize, f64)>) {
        self.set_attribute("best_iteration", best.map(|(round, _)| round.to_string()).as_deref());
        self.set_attribute("best_score", best.map(|(_, score)| score.to_string()).as_deref());
    }
}
