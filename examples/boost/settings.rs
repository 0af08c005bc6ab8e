//! XGBoost's parameters, as a file's metadata has them.

use ringfold::{
    Error, Result,
    boost::{Objective, Params},
};

use crate::case::Case;

/// Any but `rounds` may be left out, and then has XGBoost's default. The exception is `base_score`, which XGBoost estimates
/// from the labels. Here the margins then start at `base_margin`, or at 0.
pub fn params(case: &Case) -> Result<Params> {
    if case.setting::<u32>("rounds")?.is_none() {
        return Err(Error::other("the file has no `rounds`, so it is not one for training"));
    }
    let mut given = Vec::new();
    for &name in Params::NAMES {
        given.extend(case.setting::<String>(name)?.map(|value| (name, value)));
    }
    given.extend(case.setting::<String>("classes")?.map(|classes| ("num_class", classes)));
    let signs = case.optional::<i32>("monotone", None)?;
    given.extend(signs.map(|signs| ("monotone_constraints", format!("{signs:?}"))));
    let params = Params::parse(given)?;

    let Some(margin) = case.setting::<f32>("base_margin")?.or(params.base_score.is_empty().then_some(0.0))
    else {
        return Ok(params);
    };
    let base_score = match params.objective {
        Objective::Logistic | Objective::LogisticRegression => 1.0 / (1.0 + libm::expf(-margin)),
        Objective::Poisson | Objective::Gamma | Objective::Tweedie => libm::expf(margin),
        _ => margin,
    };
    Ok(params.base_score(vec![base_score]))
}
