//! A case's trees.

use ringfold::{Error, Result, tree::Split};

use crate::case::Case;

pub struct Node {
    pub split: Split,
    /// Numbered within the tree; `None` at a leaf.
    pub children: Option<[usize; 2]>,
}

pub struct Forest {
    pub trees: Vec<Vec<Node>>,
    /// The sets of all categorical splits.
    pub category_words: Vec<u32>,
}

impl Forest {
    pub fn read(case: &Case) -> Result<Self> {
        let (left, cut_ptrs) = (case.tensor::<i32>("left", None)?, case.tensor::<u32>("cut_ptrs", None)?);
        let count = Some(left.len());
        let (right, feature, split_cond) = (
            case.tensor::<i32>("right", count)?,
            case.tensor::<u32>("feature", count)?,
            case.tensor("split_cond", count)?,
        );
        let (default_left, categorical) =
            (case.tensor::<u8>("default_left", count)?, case.optional::<u8>("categorical", count)?);
        let set_ptrs = case.optional::<u32>("right_bin_ptrs", Some(left.len() + 1))?.unwrap_or_default();
        let set_bins = case.optional::<u32>("right_bins", None)?.unwrap_or_default();
        let bad = |node: usize, what: &str| Error::other(format!("node {node} of the case has {what}"));

        let mut category_words = Vec::new();
        let mut split_of = |node: usize| {
            let (cuts, default_left) =
                (cut_ptrs.get(feature[node] as usize..feature[node] as usize + 2), default_left[node] != 0);
            let width = cuts
                .ok_or_else(|| bad(node, &format!("feature {}, which `cut_ptrs` lacks", feature[node])))
                .map(|cuts| cuts[1].saturating_sub(cuts[0]))?;
            if categorical.as_ref().is_none_or(|flags| flags[node] == 0) {
                return Ok(Split::numeric(feature[node], split_cond[node], default_left));
            }
            let set = set_ptrs
                .get(node..node + 2)
                .and_then(|ends| set_bins.get(ends[0] as usize..ends[1] as usize));
            let set = set
                .filter(|set| set.iter().all(|&bin| bin < width))
                .ok_or_else(|| bad(node, "a set of bins that is out of range"))?;
            let first = category_words.len();
            category_words.resize(first + width.div_ceil(32) as usize, 0);
            set.iter().for_each(|bin| category_words[first + *bin as usize / 32] |= 1 << (bin % 32));
            Ok::<_, Error>(Split::categorical(feature[node], first as u32, default_left))
        };

        let tree_ptrs = case.tensor::<u32>("tree_ptrs", None)?;
        let sizes_fit = tree_ptrs.windows(2).all(|ends| ends[0] < ends[1] && ends[1] - ends[0] <= 1 << 16);
        if !sizes_fit || tree_ptrs.first() != Some(&0) || tree_ptrs.last() != Some(&(left.len() as u32)) {
            return Err(Error::other(format!(
                "`tree_ptrs` must rise from 0 to {}, by 1 to 65,536 nodes a tree",
                left.len()
            )));
        }
        let mut trees = Vec::new();
        for nodes in tree_ptrs.windows(2).map(|ends| ends[0] as usize..ends[1] as usize) {
            // With one parent each, and none for the root, the nodes that rows reach form a tree.
            let mut has_parent: Vec<_> = nodes.clone().map(|node| node == nodes.start).collect();
            let read_node = |node: usize| {
                if left[node] < 0 {
                    return Ok(Node { split: Split::NONE, children: None });
                }
                let children = [left[node] as usize, right[node] as usize];
                if !children.iter().all(|&child| {
                    has_parent.get_mut(child).is_some_and(|taken| !std::mem::replace(taken, true))
                }) {
                    return Err(bad(node, "a child that is outside its tree or has another parent"));
                }
                Ok(Node { split: split_of(node)?, children: Some(children) })
            };
            trees.push(nodes.clone().map(read_node).collect::<Result<_>>()?);
        }
        Ok(Self { trees, category_words })
    }
}
