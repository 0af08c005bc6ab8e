//! Trees as plain data.

use super::{cuts::is_category, floats::MAX_FEATURES};
use crate::{Error, Result, error::check_limit, last_error};

/// A thread walks a whole tree, and must stay within `MAX_TURNS`.
pub(crate) const MAX_DEPTH: u32 = 1024;

/// One decision tree. Node 0 is its root.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tree {
    /// The nodes, in any order after the root.
    pub nodes: Vec<Node>,
}

/// A leaf, or a node with two children.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// At a leaf, what is added to a row's margin. From the grower, every node has its weight times the
    /// learning rate here.
    pub value: f32,
    /// From the grower: the gradient sum of the node's rows that were in the sample, over all ranks.
    pub gradient: f64,
    /// From the grower: their hessian sum, which XGBoost calls the cover.
    pub hessian: f64,
    /// `None` at a leaf.
    pub branch: Option<Branch>,
}

/// How a node sends a row to one of its children.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Branch {
    /// The feature that decides.
    pub feature: u32,
    /// Which way its present values go.
    pub condition: Condition,
    /// Whether a missing value goes left.
    pub default_left: bool,
    /// The left child and the right one, as indices of the tree's nodes.
    pub children: [u32; 2],
    /// From the grower: the children's scores less the node's.
    pub gain: f32,
}

/// Which way a present value goes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Condition {
    /// A numeric split.
    #[non_exhaustive]
    Less {
        /// Values under this go left. A threshold of infinity sends all of them left, infinity too.
        threshold: f32,
        /// From the grower: the same rule on bins, as in [`Split::split_cond`](super::Split::split_cond).
        /// Predictions go by `threshold` alone.
        split_cond: Option<i32>,
    },
    /// These categories go right, and all others left.
    Categories(Vec<u32>),
}

impl Tree {
    /// A tree of your own. It is checked when it joins a [`Forest`].
    pub fn new(nodes: Vec<Node>) -> Self {
        Self { nodes }
    }

    /// The nodes that the root reaches, level by level, with their depths. Siblings are neighbours. A tree
    /// that has not been checked may have no end.
    pub(super) fn levels(&self) -> impl Iterator<Item = (usize, u32)> {
        let mut queue = std::collections::VecDeque::from([(0, 0)]);
        std::iter::from_fn(move || {
            let (node, depth): (usize, u32) = queue.pop_front()?;
            let children =
                self.nodes.get(node).and_then(|node| node.branch.as_ref()).map(|branch| branch.children);
            queue.extend(children.into_iter().flatten().map(|child| (child as usize, depth + 1)));
            Some((node, depth))
        })
    }

    fn check(&self, tree: usize, features: usize) -> Result<()> {
        let mut reached = vec![false; self.nodes.len()];
        for (node, depth) in self.levels() {
            let problem = match self.nodes.get(node) {
                None => Some(format!("does not exist: the tree has {} nodes", self.nodes.len())),
                Some(_) if std::mem::replace(&mut reached[node], true) => {
                    Some("is reached twice: the tree has a cycle, or two nodes share a child".into())
                }
                Some(_) if depth > MAX_DEPTH => {
                    Some(format!("has depth {depth}, over the limit of {MAX_DEPTH}"))
                }
                Some(own) => own.problem(features),
            };
            if let Some(problem) = problem {
                return Err(Error::BadTree { tree, node, problem });
            }
        }
        Ok(())
    }
}

impl Node {
    /// A leaf that adds `value`.
    pub fn leaf(value: f32) -> Self {
        Self { value, gradient: 0.0, hessian: 0.0, branch: None }
    }

    /// Values under `threshold` go to the first of `children`.
    pub fn numeric(feature: u32, threshold: f32, default_left: bool, children: [u32; 2]) -> Self {
        Self::with(feature, Condition::Less { threshold, split_cond: None }, default_left, children)
    }

    /// The categories in `right` go to the second of `children`.
    pub fn categorical(feature: u32, right: Vec<u32>, default_left: bool, children: [u32; 2]) -> Self {
        Self::with(feature, Condition::Categories(right), default_left, children)
    }

    fn with(feature: u32, condition: Condition, default_left: bool, children: [u32; 2]) -> Self {
        Self {
            branch: Some(Branch { feature, condition, default_left, children, gain: 0.0 }),
            ..Self::leaf(0.0)
        }
    }

    fn problem(&self, features: usize) -> Option<String> {
        let Some(Branch { feature, condition, .. }) = &self.branch else {
            return (!self.value.is_finite()).then(|| format!("has the value {}", self.value));
        };
        if *feature as usize >= features {
            return Some(format!("splits on feature {feature}, and there are {features} features"));
        }
        match condition {
            Condition::Less { threshold, .. } => threshold.is_nan().then(|| "has the threshold NaN".into()),
            Condition::Categories(right) => (right.iter().find(|&&category| !is_category(category as f32)))
                .map(|category| format!("has the category {category}, over the limit of 16,777,215")),
        }
    }
}

/// Trees that have been checked, each of which adds to the margin of one class.
///
/// A *margin* is a row's raw score: its class's base margin, plus the values of the leaves that it reaches.
/// See [`Predictor`](super::Predictor) for an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Forest {
    features: usize,
    base_margins: Vec<f32>,
    trees: Vec<Tree>,
    classes: Vec<usize>,
}

impl Forest {
    /// A forest with no trees, and one base margin for each class. Regression has one class.
    pub fn new(features: usize, base_margins: &[f32]) -> Result<Self> {
        check_limit("the number of features", features as u64, MAX_FEATURES)?;
        if base_margins.is_empty() {
            bail!("a forest needs a base margin for each class, and there is none");
        }
        if let Some((class, margin)) = base_margins.iter().enumerate().find(|(_, margin)| !margin.is_finite())
        {
            bail!("the base margin of class {class} is {margin}, and must be finite");
        }
        Ok(Self { features, base_margins: base_margins.to_vec(), trees: Vec::new(), classes: Vec::new() })
    }

    /// Adds a tree to `class`. Nodes that its root does not reach are ignored.
    ///
    /// # Errors
    /// [`Error::BadTree`] for a cycle, an unknown child or feature, a depth over 1,024, a leaf that is not
    /// finite, a threshold of NaN or a category that is too large; [`Error::InvalidArgument`] for an unknown class.
    pub fn push(&mut self, tree: Tree, class: usize) -> Result<()> {
        if class >= self.base_margins.len() {
            let classes = self.base_margins.len();
            return Err(Error::invalid(format!("class {class} is not among the forest's {classes}")))
                .inspect_err(last_error::note);
        }
        tree.check(self.trees.len(), self.features).inspect_err(last_error::note)?;
        self.trees.push(tree);
        self.classes.push(class);
        Ok(())
    }

    /// Keeps only the first `trees` trees, as after early stopping.
    pub fn truncate(&mut self, trees: usize) {
        self.trees.truncate(trees);
        self.classes.truncate(trees);
    }

    /// The number of features in a row.
    pub fn features(&self) -> usize {
        self.features
    }

    /// Each class's margin before any tree.
    pub fn base_margins(&self) -> &[f32] {
        &self.base_margins
    }

    /// The trees in the order in which they were added, each with its class.
    pub fn trees(&self) -> impl ExactSizeIterator<Item = (&Tree, usize)> {
        self.trees.iter().zip(self.classes.iter().copied())
    }
}
