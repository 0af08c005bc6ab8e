//! What features and categories are called.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    hash::Hash,
};

use crate::{ElementType, Error, Result, error::check_len, tree::Cuts};

/// The integer types, in the order of their numbers in a model file.
pub(super) const INTEGERS: [ElementType; 8] = {
    use ElementType::*;
    [I8, U8, I16, U16, I32, U32, I64, U64]
};

/// What a model records about its features. Rows always have the features in this order, and categories as their codes.
/// The names let XGBoost, or a program of yours, match a data frame to those.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    /// A name for each feature, or none at all.
    pub names: Vec<String>,
    /// The features that are categorical.
    pub categorical: BTreeMap<usize, Categories>,
}

/// What the codes 0, 1, 2 and so on of a categorical feature stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Categories {
    /// Only themselves.
    Unnamed,
    /// These names.
    Strings(Vec<String>),
    /// These numbers. XGBoost takes only data frames that have them in this integer type.
    Integers(Vec<i64>, ElementType),
}

fn repeated<T: Hash + Eq + Debug>(values: &[T]) -> Option<String> {
    let mut seen = HashSet::new();
    values.iter().find(|&value| !seen.insert(value)).map(|value| format!("{value:?}"))
}

impl Categories {
    /// How many have names.
    pub(super) fn named(&self) -> Option<usize> {
        match self {
            Self::Unnamed => None,
            Self::Strings(names) => Some(names.len()),
            Self::Integers(numbers, _) => Some(numbers.len()),
        }
    }

    /// Whether each of `earlier`'s codes means the same here.
    fn extend(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Strings(own), Self::Strings(earlier)) => own.starts_with(earlier),
            (Self::Integers(own, _), Self::Integers(earlier, _)) => own.starts_with(earlier),
            _ => [self, earlier].contains(&&Self::Unnamed),
        }
    }
}

impl Schema {
    pub(super) fn check(&self, features: usize) -> Result<()> {
        if !self.names.is_empty() {
            check_len("the list of feature names", self.names.len(), features)?;
        }
        if let Some(name) = repeated(&self.names) {
            bail!("two features have the name {name}");
        }
        for (&feature, categories) in &self.categorical {
            if feature >= features {
                bail!("feature {feature} is named as categorical, and there are {features} features");
            }
            let repeated = match categories {
                Categories::Unnamed => None,
                Categories::Strings(names) => repeated(names),
                Categories::Integers(numbers, kind) if INTEGERS.contains(kind) => repeated(numbers),
                Categories::Integers(_, kind) => {
                    bail!(
                        "the categories of feature {feature} have the type {kind}, and need an integer type"
                    )
                }
            };
            if let Some(name) = repeated {
                bail!("feature {feature} has the category {name} twice");
            }
        }
        Ok(())
    }

    /// The rows that `cuts` are for must have these categorical features, and no code without a name.
    pub(super) fn check_cuts(&self, cuts: &Cuts) -> Result<()> {
        for feature in 0..cuts.features() {
            let categories = self.categorical.get(&feature);
            if cuts.is_categorical(feature) != categories.is_some() {
                bail!("the cuts and the data set disagree on whether feature {feature} is categorical");
            }
            let last = cuts.feature(feature).last().zip(categories.and_then(Categories::named));
            if let Some((code, named)) = last.filter(|&(&code, named)| code as usize >= named) {
                bail!("feature {feature} has the code {code}, and only {named} categories");
            }
        }
        Ok(())
    }

    /// Adds a feature's name to an error about its cuts, which know only its index.
    pub(super) fn with_name(&self, error: Error) -> Error {
        match error {
            Error::BadCuts { feature, problem } if feature < self.names.len() => {
                Error::BadCuts { feature, problem: format!("({:?}) {problem}", self.names[feature]) }
            }
            other => other,
        }
    }

    /// This with all that `later` adds to it, which is the schema of `whose` rows. They may have more categories.
    pub(super) fn joined(&self, later: &Self, whose: &str) -> Result<Self> {
        if let Some((feature, (own, name))) =
            self.names.iter().zip(&later.names).enumerate().find(|(_, (own, name))| own != name)
        {
            bail!("feature {feature} is {name:?} in {whose}, and {own:?} in the model");
        }
        let mut joined = self.clone();
        if joined.names.is_empty() {
            joined.names.clone_from(&later.names);
        }
        for (feature, categories) in &later.categorical {
            match joined.categorical.get_mut(feature) {
                None => bail!("feature {feature} is categorical in {whose}, and numeric in the model"),
                Some(own) if !categories.extend(own) && !own.extend(categories) => {
                    bail!("the categories of feature {feature} have other codes in {whose} than in the model")
                }
                Some(own) if categories.named() > own.named() => own.clone_from(categories),
                Some(_) => {}
            }
        }
        Ok(joined)
    }
}
