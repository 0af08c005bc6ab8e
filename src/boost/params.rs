//! XGBoost's parameters.

use std::collections::HashMap;

use super::{Metric, Objective, parse::Parse};
use crate::{
    Result,
    error::check_limit,
    grow::{self, GrowOptions, GrowPolicy},
    tree::SplitOptions,
};

/// As for classes.
pub(super) const MAX_OUTPUTS: u64 = 1 << 17;

macro_rules! params {
    ($($(#[doc = $doc:literal])+ $name:ident $(| $alias:ident)*: $type:ty = $default:expr,)*) => {
        /// The parameters of training, with XGBoost's names and defaults. Each is a field, has a method that sets it,
        /// and can be [parsed](Self::parse). They are checked when training starts.
        ///
        /// ```
        /// use ringfold::boost::{Objective, Params};
        /// let params = Params::default().objective(Objective::Logistic).learning_rate(0.1);
        /// assert_eq!(params, Params::parse([("objective", "binary:logistic"), ("eta", "0.1")])?);
        /// # Ok::<(), ringfold::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq, derive_setters::Setters)]
        #[setters(strip_option)]
        #[non_exhaustive]
        #[must_use]
        pub struct Params {
            $(
                $(#[doc = $doc])+
                #[doc = ""]
                #[doc = concat!("The default is `", stringify!($default), "`." $(, " It also parses as `", stringify!($alias), "`.")*)]
                pub $name: $type,
            )*
        }

        impl Default for Params {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Params {
            /// All the names that [`parse`](Self::parse) takes.
            pub const NAMES: &[&str] = &[$(stringify!($name), $(stringify!($alias),)*)*];

            /// Returns the field's name, and its value as it prints.
            fn set(&mut self, name: &str, text: &str) -> Result<(&'static str, String)> {
                match name.trim() {
                    $(stringify!($name) $(| stringify!($alias))* => {
                        self.$name = Parse::parse(name, text)?;
                        Ok((stringify!($name), format!("{:?}", self.$name)))
                    })*
                    _ => bail!("ringfold has no parameter {name:?}; it has {}", [$(stringify!($name)),*].join(", ")),
                }
            }

            /// All that must be the same on every rank.
            pub(super) fn described(&self) -> Vec<(&'static str, String)> {
                vec![$((stringify!($name), format!("{:?}", self.$name)),)*]
            }
        }
    };
}

params! {
    /// The number of rounds to add.
    rounds | n_estimators | num_boost_round | num_round: u32 = 100,
    /// What training minimises.
    objective: Objective = Objective::SquaredError,
    /// For the softmax objectives: from 2 to 131,072.
    num_class: u32 = 0,
    /// What is predicted before any tree: a mean, a probability or, for softmax, a margin. There is one for each output, or one
    /// for all. With none, it is estimated from the labels.
    base_score: Vec<f32> = Vec::new(),
    /// What validation sets are judged by. With none, it is the objective's own metric.
    eval_metric: Vec<Metric> = Vec::new(),
    /// Training stops once this many rounds have not improved the last metric on the last validation set. However it ends, the model is
    /// cut back to its best round. 0 turns this off.
    early_stopping_rounds: u32 = 0,
    /// What each tree's values are multiplied by.
    learning_rate | eta: f32 = 0.3,
    /// The most splits between the root and a leaf. 0 means 1,024.
    max_depth: u32 = 6,
    /// The most leaves in a tree. 0 means 2,097,152.
    max_leaves: u32 = 0,
    /// Which leaf splits next, under `max_leaves`: `depthwise` or `lossguide`.
    grow_policy: GrowPolicy = GrowPolicy::DepthWise,
    /// The most bins of a numeric feature.
    max_bin: u32 = 256,
    /// The least hessian sum of a child.
    min_child_weight: f32 = 1.0,
    /// The gain that a split must reach.
    gamma | min_split_loss: f32 = 0.0,
    /// L1 regularisation of the leaves' weights.
    reg_alpha | alpha: f32 = 0.0,
    /// L2 regularisation of the leaves' weights.
    reg_lambda | lambda: f32 = 1.0,
    /// The greatest magnitude of a leaf's weight, or 0 for no limit. With none, it is 0.7 for Poisson, and otherwise 0.
    max_delta_step: Option<f32> = None,
    /// The chance that a tree is grown on a row.
    subsample: f32 = 1.0,
    /// The share of the features that a tree may use.
    colsample_bytree: f32 = 1.0,
    /// The share of those that a level may use.
    colsample_bylevel: f32 = 1.0,
    /// The share of those that a node may use.
    colsample_bynode: f32 = 1.0,
    /// The seed of the samples.
    seed | random_state: u64 = 0,
    /// The trees that a round grows for each output. They share its gradients and its learning rate.
    num_parallel_tree: u32 = 1,
    /// What the weights of rows with the label 1 are multiplied by, in training. It is for squared error, gamma and the logistic objectives.
    scale_pos_weight: f32 = 1.0,
    /// For each feature, 1 if predictions may only rise with it, -1 if they may only fall, and otherwise 0. Features past its end have 0.
    monotone_constraints: Vec<i8> = Vec::new(),
    /// The groups of features that may be on one path from the root.
    interaction_constraints: Vec<Vec<usize>> = Vec::new(),
    /// A feature with fewer categories than this splits one of them from the rest.
    max_cat_to_onehot: u32 = 4,
    /// A split of other categorical features sends fewer than this many right.
    max_cat_threshold: u32 = 64,
    /// At least 1 and under 2.
    tweedie_variance_power: f32 = 1.5,
    /// The error at which pseudo-Huber turns from squared to absolute.
    huber_slope: f32 = 1.0,
    /// The quantiles to predict, in ascending order, each from 0 to 1.
    quantile_alpha: Vec<f32> = Vec::new(),
    /// ringfold's own: 64, or 16 for [faster histograms](GrowOptions::gradient_bits).
    gradient_bits: u32 = 64,
}

impl Params {
    /// Parameters from their names and values as text. A list has commas, in any brackets or none.
    /// Those of XGBoost's that change no model, such as `nthread` and `tree_method=hist`, are accepted.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for an unknown name, a value of the wrong kind, or two values for one parameter.
    pub fn parse(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self> {
        let mut params = Self::default();
        let mut given = HashMap::new();
        for (name, text) in pairs {
            if let ("nthread" | "n_jobs" | "verbosity", _)
            | ("tree_method", "hist" | "auto")
            | ("booster", "gbtree") = (name.as_ref(), text.as_ref().trim())
            {
                continue;
            }
            let (field, value) = params.set(name.as_ref(), text.as_ref())?;
            let own = format!("{} is {}", name.as_ref(), text.as_ref());
            if let Some((_, earlier)) =
                given.insert(field, (value.clone(), own.clone())).filter(|earlier| earlier.0 != value)
            {
                bail!("{earlier} and {own}, but they are one parameter");
            }
        }
        Ok(params)
    }

    /// The grower's options that these stand for, on rows of this many features.
    pub fn grow_options(&self, features: usize) -> GrowOptions {
        let split = SplitOptions::default()
            .l1(self.reg_alpha)
            .l2(self.reg_lambda)
            .min_child_weight(self.min_child_weight)
            .min_gain(self.gamma)
            .max_delta_step(self.step_limit())
            .max_one_hot(self.max_cat_to_onehot)
            .max_category_set(self.max_cat_threshold);
        let mut directions = self.monotone_constraints.clone();
        directions.resize(directions.len().max(features), 0);
        GrowOptions::default()
            .split(split)
            .learning_rate(self.tree_rate())
            .policy(self.grow_policy)
            .max_depth(self.max_depth)
            .max_leaves(self.max_leaves)
            .monotone(&directions)
            .interactions(&self.interaction_constraints)
            .subsample(self.subsample)
            .colsample(self.colsample_bytree, self.colsample_bylevel, self.colsample_bynode)
            .seed(self.seed)
            .gradient_bits(self.gradient_bits)
    }

    pub(super) fn step_limit(&self) -> f32 {
        self.max_delta_step.unwrap_or(if self.objective == Objective::Poisson { 0.7 } else { 0.0 })
    }

    /// One tree's learning rate.
    pub(super) fn tree_rate(&self) -> f32 {
        self.learning_rate / self.num_parallel_tree as f32
    }

    /// How many margins a row has.
    pub(super) fn outputs(&self) -> usize {
        match self.objective {
            Objective::Softprob | Objective::Softmax => self.num_class as usize,
            Objective::Quantile => self.quantile_alpha.len(),
            _ => 1,
        }
    }

    /// The quantile that each output's leaves are refitted to, if they are.
    pub(super) fn quantiles(&self) -> &[f32] {
        match self.objective {
            Objective::AbsoluteError => &[0.5],
            Objective::Quantile => &self.quantile_alpha,
            _ => &[],
        }
    }

    /// The objective on the device. For quantiles, it is one that takes the same labels and makes the same predictions.
    pub(super) fn on_device(&self) -> grow::Objective {
        match self.objective {
            Objective::SquaredError | Objective::AbsoluteError | Objective::Quantile => {
                grow::Objective::SquaredError
            }
            Objective::Logistic | Objective::LogisticRegression => grow::Objective::Logistic,
            Objective::Softprob | Objective::Softmax => grow::Objective::Softmax { classes: self.outputs() },
            Objective::Poisson => grow::Objective::Poisson { max_delta_step: self.step_limit() },
            Objective::Gamma => grow::Objective::Gamma,
            Objective::Tweedie => grow::Objective::Tweedie { variance_power: self.tweedie_variance_power },
            Objective::PseudoHuber => grow::Objective::PseudoHuber { slope: self.huber_slope },
        }
    }

    pub(super) fn own_metric(&self) -> Metric {
        match self.objective {
            Objective::SquaredError | Objective::LogisticRegression => Metric::Rmse,
            Objective::Logistic => Metric::Logloss,
            Objective::Softprob | Objective::Softmax => Metric::Mlogloss,
            Objective::Poisson => Metric::PoissonNloglik,
            Objective::Gamma => Metric::GammaDeviance,
            Objective::Tweedie => Metric::TweedieNloglik(self.tweedie_variance_power),
            Objective::PseudoHuber => Metric::Mphe,
            Objective::AbsoluteError => Metric::Mae,
            Objective::Quantile => Metric::Quantile,
        }
    }

    /// Checks all that the grower does not, or would call by another name.
    pub(super) fn check(&self) -> Result<()> {
        let amounts = [
            ("learning_rate", self.learning_rate),
            ("gamma", self.gamma),
            ("reg_alpha", self.reg_alpha),
            ("reg_lambda", self.reg_lambda),
            ("scale_pos_weight", self.scale_pos_weight),
        ];
        if let Some((name, value)) = amounts.iter().find(|(_, value)| !(0.0..f32::INFINITY).contains(value)) {
            bail!("{name} is {value}, and must be finite and at least 0");
        }
        let counts = [
            ("max_bin", self.max_bin, 2..=1 << 24),
            ("num_parallel_tree", self.num_parallel_tree, 1..=1 << 20),
            ("max_cat_threshold", self.max_cat_threshold, 1..=u32::MAX),
        ];
        if let Some((name, value, range)) = counts.iter().find(|(_, value, range)| !range.contains(value)) {
            bail!("{name} is {value}, and must be from {} to {}", range.start(), range.end());
        }
        self.check_objective()?;
        check_limit("the number of outputs", self.outputs() as u64, MAX_OUTPUTS)?;
        if ![0, 1, self.outputs()].contains(&self.base_score.len()) {
            bail!(
                "base_score has {} values, and the model has {} outputs",
                self.base_score.len(),
                self.outputs()
            );
        }
        Ok(())
    }

    fn check_objective(&self) -> Result<()> {
        let Self { objective, num_class, quantile_alpha: alphas, .. } = self;
        match (objective.link().has_classes(), num_class) {
            (true, ..2) => bail!("num_class is {num_class}, and {objective} needs at least 2"),
            (false, 2..) => {
                bail!("num_class is {num_class}, and {objective} has no classes; use multi:softprob")
            }
            _ => {}
        }
        if self.scale_pos_weight != 1.0 && !objective.scales_positives() {
            bail!(
                "scale_pos_weight is {}, and has no effect on {objective}; give the rows weights",
                self.scale_pos_weight
            );
        }
        let needs_alphas = *objective == Objective::Quantile || self.eval_metric.contains(&Metric::Quantile);
        let are_quantiles = alphas.is_sorted() && alphas.iter().all(|alpha| (0.0..=1.0).contains(alpha));
        if needs_alphas && (alphas.is_empty() || !are_quantiles) {
            bail!(
                "quantile_alpha is {alphas:?}, and must have one or more numbers from 0 to 1, in ascending order"
            );
        }
        if !needs_alphas && !alphas.is_empty() {
            bail!("quantile_alpha is {alphas:?}, and has no effect on {objective}; use reg:quantileerror");
        }
        if !self.quantiles().is_empty() && self.monotone_constraints.iter().any(|&direction| direction != 0) {
            bail!(
                "{objective} refits its leaves, which would break monotone_constraints; use reg:pseudohubererror"
            );
        }
        Ok(())
    }
}
