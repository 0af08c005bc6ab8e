//! XGBoost's settings, as a file's metadata has them, in ringfold's terms.

use ringfold::{
    Error, Result,
    grow::{GrowOptions, GrowPolicy, Objective},
    tree::SplitOptions,
};

use crate::case::Case;

/// XGBoost takes either name.
const ALIASES: [(&str, &str); 4] =
    [("eta", "learning_rate"), ("lambda", "reg_lambda"), ("alpha", "reg_alpha"), ("gamma", "min_split_loss")];

pub struct Settings {
    pub rounds: u32,
    pub objective: Objective,
    pub base_margin: f32,
    pub options: GrowOptions,
    /// Trees are shallow, and have no limit on leaves.
    pub has_few_steps: bool,
}

impl Settings {
    /// Any setting but `rounds` may be left out, and then has XGBoost's default. The exception is `base_score`,
    /// which XGBoost estimates from the labels. Here the margins then start at 0.
    pub fn read(case: &Case) -> Result<Self> {
        let number = |name, default| {
            let alias = ALIASES.iter().find(|pair| pair.0 == name).map_or(name, |pair| pair.1);
            match (case.setting::<f32>(name)?, case.setting::<f32>(alias)?) {
                (Some(one), Some(other)) if name != alias && one != other => Err(Error::other(format!(
                    "`{name}` is {one} and `{alias}` is {other}, but they are one setting"
                ))),
                (one, other) => Ok(one.or(other).unwrap_or(default)),
            }
        };
        let whole = |name, default| case.setting::<u32>(name).map(|value| value.unwrap_or(default));
        let word = |name| case.setting::<String>(name).map(|value| value.map(|text| text.to_lowercase()));
        let unknown = |name, value: &str, known: &str| {
            Error::other(format!("the `{name}` is {value:?}, and must be {known}"))
        };

        let split = SplitOptions::default()
            .l1(number("alpha", 0.0)?)
            .l2(number("lambda", 1.0)?)
            .min_child_weight(number("min_child_weight", 1.0)?)
            .min_gain(number("gamma", 0.0)?)
            .max_delta_step(number("max_delta_step", 0.0)?)
            .max_one_hot(whole("max_cat_to_onehot", 4)?)
            .max_category_set(whole("max_cat_threshold", 64)?);
        let policy = match word("grow_policy")?.as_deref() {
            None | Some("depthwise") => GrowPolicy::DepthWise,
            Some("lossguide") => GrowPolicy::BestFirst,
            Some(other) => return Err(unknown("grow_policy", other, "depthwise or lossguide")),
        };
        let signs = case.optional::<i32>("monotone", None)?.unwrap_or_default();
        let narrow =
            |sign: i32| i8::try_from(sign).map_err(|_| unknown("monotone", &sign.to_string(), "1, -1 or 0"));
        let (max_depth, max_leaves) = (whole("max_depth", 6)?, whole("max_leaves", 0)?);
        let options = GrowOptions::default()
            .split(split)
            .learning_rate(number("eta", 0.3)?)
            .policy(policy)
            .max_depth(max_depth)
            .max_leaves(max_leaves)
            .monotone(&signs.into_iter().map(narrow).collect::<Result<Vec<_>>>()?)
            .subsample(number("subsample", 1.0)?)
            .colsample(
                number("colsample_bytree", 1.0)?,
                number("colsample_bylevel", 1.0)?,
                number("colsample_bynode", 1.0)?,
            )
            .seed(case.setting("seed")?.unwrap_or(0));
        let objective = match word("objective")?.as_deref() {
            None | Some("reg:squarederror") => Objective::SquaredError,
            Some("binary:logistic") => Objective::Logistic,
            Some("multi:softprob" | "multi:softmax") => {
                Objective::Softmax { classes: whole("classes", 0)? as usize }
            }
            Some(other) => {
                return Err(unknown(
                    "objective",
                    other,
                    "reg:squarederror, binary:logistic or multi:softprob",
                ));
            }
        };
        // For two classes, XGBoost's `base_score` is a probability.
        let base_score = match objective {
            Objective::Logistic => {
                number("base_score", 0.5).map(|chance| libm::logf(chance / (1.0 - chance)))?
            }
            _ => number("base_score", 0.0)?,
        };
        Ok(Self {
            rounds: case
                .setting("rounds")?
                .ok_or_else(|| Error::other("the file has no `rounds`, so it is not one for training"))?,
            base_margin: number("base_margin", base_score)?,
            objective,
            options,
            has_few_steps: (1..=8).contains(&max_depth) && max_leaves == 0,
        })
    }
}
