//! The training loop.

use std::{
    borrow::Cow,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};

use super::{
    Dataset, Format, Metric, Model, Params, Score, base_score,
    booster::Booster,
    custom::{CustomMetric, CustomObjective},
    evaluation::Evaluation,
    resident::Resident,
    stopping::EarlyStopping,
};
use crate::{
    Error, Gpu, Poller, ReduceOp, Result,
    grow::{Peers, Ranks},
    tree::{Batches, Cuts},
};

/// The device memory that a row takes beside its bins: its label, its weight and the grower's lists; and for each output, its margin and its pair.
const ROW_BYTES: u64 = 32;
const OUTPUT_BYTES: u64 = 12;

/// The most that the grower gives to histograms.
const HISTOGRAM_BYTES: u64 = 256 << 20;

/// What [the callback](Trainer::on_round) learns after each round.
#[derive(Debug)]
#[non_exhaustive]
pub struct Round<'a> {
    /// Its index among the model's rounds, from 0.
    pub index: usize,
    /// Each validation set's metrics, in the order in which they were given.
    pub scores: &'a [Score],
    /// The model so far, or once early stopping ends the run, up to its best round. Save it for a checkpoint.
    pub model: &'a Model,
    /// What growing its trees took, without the metrics.
    pub time: Duration,
}

type Callback<'a> = Box<dyn FnMut(&Round<'_>) -> Result<ControlFlow<()>> + 'a>;

/// One run of training. Every rank makes one with its own rows, and the same settings.
///
/// ```
/// use ringfold::boost::{Dataset, Params, Rows, Trainer};
///
/// let (values, labels) = ([1.0, 2.0, 3.0, 4.0], [0.0, 0.0, 10.0, 10.0]);
/// let data = Dataset::new(Rows::row_major(&values, 1), &labels);
/// let model = Trainer::new(&Params::default(), &data).train(&ringfold::grow::Alone, &ringfold::Gpu::open()?)?;
/// assert!(model.predict(Rows::row_major(&[3.5], 1))?[0] > 9.9);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Trainer of {data:?}, with {params:?}")]
#[must_use]
pub struct Trainer<'a> {
    params: &'a Params,
    data: &'a Dataset<'a>,
    validation: Vec<(String, &'a Dataset<'a>)>,
    start: Option<&'a Model>,
    cuts: Option<Cuts>,
    objective: Option<CustomObjective<'a>>,
    metrics: Vec<CustomMetric<'a>>,
    callback: Option<Callback<'a>>,
}

impl<'a> Trainer<'a> {
    /// `data` has this rank's training rows, which may be none.
    pub fn new(params: &'a Params, data: &'a Dataset<'a>) -> Self {
        Self {
            params,
            data,
            validation: Vec::new(),
            start: None,
            cuts: None,
            objective: None,
            metrics: Vec::new(),
            callback: None,
        }
    }

    /// Adds a set whose metrics are measured after each round. The training set may be one, and is then held only once.
    pub fn validate(mut self, name: &str, data: &'a Dataset<'a>) -> Self {
        self.validation.push((name.into(), data));
        self
    }

    /// Adds the rounds to a copy of `model`, which keeps its `base_score`. With the same rows and parameters, the result has the bits of an unbroken run.
    pub fn resume(self, model: &'a Model) -> Self {
        Self { start: Some(model), ..self }
    }

    /// Bins the rows by these cuts, in place of finding `max_bin` of them.
    pub fn cuts(self, cuts: &Cuts) -> Self {
        Self { cuts: Some(cuts.clone()), ..self }
    }

    /// Takes the gradients from WGSL, as [`Objective::Wgsl`](crate::grow::Objective::Wgsl) describes. The objective of the parameters
    /// still says which labels are allowed, and how margins become predictions. As in XGBoost, `base_score` is then 0.5 unless it is set.
    pub fn wgsl_objective(self, source: &str) -> Self {
        Self { objective: Some(CustomObjective::Wgsl(source.into())), ..self }
    }

    /// Like [`wgsl_objective`](Self::wgsl_objective), on the host. The function takes this rank's margins, labels and weights, and writes a gradient
    /// and a hessian for each margin, with the weights applied. Margins go row after row.
    pub fn host_objective(
        self,
        pairs: impl FnMut(&[f32], &[f32], Option<&[f32]>, &mut [[f32; 2]]) -> Result<()> + 'a,
    ) -> Self {
        Self { objective: Some(CustomObjective::Host(Box::new(pairs))), ..self }
    }

    /// Adds a metric of your own, after the built-in ones. It runs on rank 0, with the predictions, labels and weights of the whole job's set.
    /// As in XGBoost, it gets margins in place of predictions under an objective of your own.
    pub fn host_metric(
        mut self,
        name: &str,
        is_maximised: bool,
        measure: impl FnMut(&[f32], &[f32], Option<&[f32]>) -> Result<f64> + 'a,
    ) -> Self {
        self.metrics.push(CustomMetric { name: name.into(), is_maximised, measure: Box::new(measure) });
        self
    }

    /// Sets what is called after each round. If it breaks or fails on any rank, training ends on all.
    pub fn on_round(self, callback: impl FnMut(&Round<'_>) -> Result<ControlFlow<()>> + 'a) -> Self {
        Self { callback: Some(Box::new(callback)), ..self }
    }

    /// Trains, on this rank's device. Every rank calls it, and gets the same model.
    ///
    /// # Errors
    /// A rank with bad data or parameters gets an error that names the row and the value, and the others [`PeerRefused`](Error::PeerRefused) with
    /// the same cause. Ranks whose settings differ get [`ModelMismatch`](Error::ModelMismatch). After those, the communicator still works.
    /// [`DataTooLarge`](Error::DataTooLarge) gives the device memory that is needed.
    pub fn train(mut self, ranks: &impl Ranks, gpu: &Gpu) -> Result<Model> {
        self.run(ranks, gpu).map_err(|error| match error {
            Error::OutOfMemory { memory: "device" } => self.too_large().unwrap_or(error),
            other => other,
        })
    }

    fn run<R: Ranks>(&mut self, ranks: &R, gpu: &Gpu) -> Result<Model> {
        let peers = ranks.peers();
        let params = self.params;
        let metrics = self.built_in_metrics();
        peers.agree(self.check())?;
        self.check_same(&peers)?;
        let mut evaluations = Vec::new();
        self.check_set(&peers, "the training set", self.data, |_| Ok(()))?;
        for &(ref name, data) in &self.validation {
            let prepare = |data| Evaluation::new(gpu, params, &metrics, data);
            evaluations.push(self.check_set(
                &peers,
                &format!("the validation set {name:?}"),
                data,
                prepare,
            )?);
        }
        let weights = self.training_weights(&peers)?;
        let mut model = self.first_model(&peers, weights.as_deref())?;
        let (sets, places) = self.place(ranks, gpu, &model)?;
        let has_own_objective = self.objective.is_some();
        let trees = model.forest().trees().len();
        let mut booster =
            Booster::new((ranks, gpu), params, self.objective.take(), (sets, weights.as_deref()), trees)?;

        let custom_names = self.metrics.iter().map(|metric| metric.name.clone());
        let names: Vec<_> = metrics.iter().map(Metric::to_string).chain(custom_names).collect();
        let last = self
            .metrics
            .last()
            .map(|metric| metric.is_maximised)
            .or(metrics.last().map(|own| own.is_maximised()));
        let mut stopping = (params.early_stopping_rounds > 0)
            .then(|| EarlyStopping::new(params.early_stopping_rounds as usize, last == Some(true)));
        let mut measure = |sets: &[Resident<'_>]| {
            let mut scores = Vec::new();
            for ((evaluation, &place), (set, _)) in evaluations.iter_mut().zip(&places).zip(&self.validation)
            {
                let values =
                    evaluation.measure((ranks, gpu), &sets[place], &mut self.metrics, has_own_objective)?;
                let score = |(metric, value): (&String, f64)| Score {
                    set: set.clone(),
                    metric: metric.clone(),
                    value,
                };
                scores.extend(names.iter().zip(values).map(score));
            }
            Ok::<_, Error>(scores)
        };
        let set_margins = |sets: &mut [Resident<'_>], model: &Model, rounds: usize| {
            peers.agree(sets.iter_mut().try_for_each(|set| set.set_margins(gpu, model, rounds)))
        };

        // The validation sets may be new, so the score to beat is measured again.
        let to_beat = stopping.as_ref().and_then(|stopping| stopping.round_to_beat(&model));
        model.set_best(None);
        if let Some((stopping, best)) = stopping.as_mut().zip(to_beat) {
            set_margins(&mut booster.sets, &model, best + 1)?;
            measure(&booster.sets)?.last().map(|score| stopping.note(best, score, &mut model)).transpose()?;
        }
        set_margins(&mut booster.sets, &model, model.rounds())?;

        for index in (model.rounds()..).take(params.rounds as usize) {
            let started = Instant::now();
            model.push_round(booster.round()?)?;
            let time = started.elapsed();
            let scores = measure(&booster.sets)?;
            let mut stops = [0u8];
            if let Some((stopping, score)) = stopping.as_mut().zip(scores.last()) {
                stops[0] = stopping.note(index, score, &mut model)?.into();
            }
            let round = Round { index, scores: &scores, model: &model, time };
            let flow =
                self.callback.as_mut().map_or(Ok(ControlFlow::Continue(())), |callback| callback(&round));
            stops[0] |= u8::from(peers.agree(flow)?.is_break());
            peers.all_reduce(&mut stops, ReduceOp::Max)?;
            if stops[0] != 0 {
                break;
            }
        }
        stopping.inspect(|stopping| stopping.cut_back(&mut model));
        Ok(model)
    }

    /// With none at all, it is the objective's own.
    fn built_in_metrics(&self) -> Vec<Metric> {
        let mut metrics = Vec::new();
        for &metric in &self.params.eval_metric {
            metrics.extend((!metrics.contains(&metric)).then_some(metric));
        }
        metrics.extend(metrics.is_empty().then(|| self.params.own_metric()));
        metrics
    }

    fn check(&self) -> Result<()> {
        let Params { objective, early_stopping_rounds, .. } = *self.params;
        self.params.check()?;
        if early_stopping_rounds > 0 && self.validation.is_empty() {
            bail!(
                "early_stopping_rounds is {early_stopping_rounds}, and early stopping needs a validation set"
            );
        }
        if matches!(self.objective, Some(CustomObjective::Wgsl(_))) && self.params.outputs() > 1 {
            bail!("an objective in WGSL has one output, and {objective} has {}", self.params.outputs());
        }
        if self.objective.is_some() && self.params.scale_pos_weight != 1.0 {
            bail!(
                "scale_pos_weight is {}, and has no effect on an objective of your own; give the rows weights",
                self.params.scale_pos_weight
            );
        }
        let counts = [self.params.monotone_constraints.len(), self.data.rows.features()];
        if counts[0] > counts[1] {
            bail!("there are {} monotone_constraints, and only {} features", counts[0], counts[1]);
        }
        self.start.map_or(Ok(()), |model| model.check_resumable(self.params, self.data.rows.features()))
    }

    fn check_same(&self, peers: &Peers<impl Poller>) -> Result<()> {
        if peers.communicator().is_none() {
            return Ok(());
        }
        let digest = |bytes: &[u8]| format!("one with the digest {:02x?}", &Sha256::digest(bytes)[..8]);
        let objective = match &self.objective {
            None => "none".into(),
            Some(CustomObjective::Host(_)) => "one on the host".into(),
            Some(CustomObjective::Wgsl(source)) => digest(source.as_bytes()),
        };
        let metrics: Vec<_> = self.metrics.iter().map(|metric| (&metric.name, metric.is_maximised)).collect();
        let sets = [self.data].into_iter().chain(self.validation.iter().map(|set| set.1));
        let have =
            |has: &dyn Fn(&Dataset<'_>) -> bool| format!("{:?}", Vec::from_iter(sets.clone().map(has)));
        let mut things = self.params.described();
        things.extend([
            ("the number of features", self.data.rows.features().to_string()),
            ("the schema", digest(format!("{:?}", self.data.schema).as_bytes())),
            (
                "the validation sets",
                format!("{:?}", Vec::from_iter(self.validation.iter().map(|set| &set.0))),
            ),
            ("which sets have weights", have(&|set| set.weights.is_some())),
            ("which sets have base margins", have(&|set| set.base_margins.is_some())),
            ("which sets are the training set", have(&|set| std::ptr::eq(set, self.data))),
            (
                "the model to resume",
                self.start.map_or("none".into(), |model| digest(&model.to_bytes(Format::Ubjson))),
            ),
            ("whether cuts are given", self.cuts.is_some().to_string()),
            ("the caller's objective", objective),
            ("the caller's metrics", format!("{metrics:?}")),
        ]);
        peers.check_same(&things)
    }

    /// Checks `data`, and then calls `prepare`. Errors say which set it is, and where this rank's rows are in the job's.
    fn check_set<T>(
        &self,
        peers: &Peers<impl Poller>,
        name: &str,
        data: &'a Dataset<'a>,
        prepare: impl FnOnce(&'a Dataset<'a>) -> Result<T>,
    ) -> Result<T> {
        let (first_row, _) = peers.sum_before(data.labels.len() as u64)?;
        let check = || {
            let features = [data, self.data].map(|set| set.rows.features());
            if features[0] != features[1] {
                bail!("the rows have {} features, and the training rows have {}", features[0], features[1]);
            }
            data.check(&self.params.on_device(), self.params.outputs())?;
            prepare(data)
        };
        let prepared = peers.agree(check().map_err(|error| match error {
            Error::InvalidArgument { .. } | Error::LengthMismatch { .. } if first_row > 0 => Error::invalid(
                format!("in {name}, {error} (this rank's rows start at the job's row {first_row})"),
            ),
            Error::InvalidArgument { .. } | Error::LengthMismatch { .. } => {
                Error::invalid(format!("in {name}, {error}"))
            }
            other => other,
        }))?;
        let (_, counted) =
            peers.sum_before((0..data.labels.len()).any(|row| data.weight(row) > 0.0).into())?;
        if counted == 0 {
            bail!("{name} has no rows, or all their weights are zero");
        }
        Ok(prepared)
    }

    fn training_weights(&self, peers: &Peers<impl Poller>) -> Result<Option<Cow<'a, [f32]>>> {
        let scale = self.params.scale_pos_weight;
        if scale == 1.0 {
            return Ok(self.data.weights.map(Cow::Borrowed));
        }
        let scaled = |(row, &label)| self.data.weight(row) * if label == 1.0 { scale } else { 1.0 };
        let weights: Vec<_> = self.data.labels.iter().enumerate().map(scaled).collect();
        peers.agree(self.params.on_device().check(self.data.labels, Some(&weights)))?;
        Ok(Some(weights.into()))
    }

    fn first_model(&self, peers: &Peers<impl Poller>, weights: Option<&[f32]>) -> Result<Model> {
        let params = self.params;
        let model = if let Some(model) = self.start {
            model.resumed(params, &self.data.schema)?
        } else {
            let base_score = match &params.base_score[..] {
                [] if self.objective.is_some() => vec![0.5],
                [] => base_score::estimate(peers, params, self.data.labels, weights)?,
                given => given.to_vec(),
            };
            Model::untrained(params, base_score, self.data.rows.features(), &self.data.schema)?
        };
        let agrees = |(name, data): &(String, &Dataset<'_>)| {
            model.schema().joined(&data.schema, &format!("the validation set {name:?}")).map(drop)
        };
        peers.agree(self.validation.iter().try_for_each(agrees)).map(|()| model)
    }

    /// Puts the sets on the device. Returns them, with the place of each validation set among them.
    fn place(&self, ranks: &impl Ranks, gpu: &Gpu, model: &Model) -> Result<(Vec<Resident<'a>>, Vec<usize>)> {
        let categorical = Vec::from_iter(model.schema().categorical.keys().copied());
        let Dataset { rows, weights, .. } = *self.data;
        let cuts = match &self.cuts {
            Some(cuts) => cuts.clone(),
            None => Cuts::from_batches(ranks, &rows, weights, self.params.max_bin as usize, &categorical)
                .map_err(|error| model.schema().with_name(error))?,
        };
        let place = || {
            model.schema().check_cuts(&cuts)?;
            let mut sets = vec![Resident::new(gpu, &cuts, self.data, model.outputs())?];
            let mut places = Vec::new();
            for &(_, data) in &self.validation {
                let is_training = std::ptr::eq(data, self.data);
                places.push(if is_training { 0 } else { sets.len() });
                sets.extend(
                    (!is_training).then(|| Resident::new(gpu, &cuts, data, model.outputs())).transpose()?,
                );
            }
            Ok((sets, places))
        };
        ranks.peers().agree(place())
    }

    fn too_large(&self) -> Result<Error> {
        let bin_bytes = u64::from((self.params.max_bin.ilog2() / 8 + 1).next_power_of_two());
        let others = self.validation.iter().map(|set| set.1).filter(|&set| !std::ptr::eq(set, self.data));
        let mut rows = 0;
        let mut bytes = HISTOGRAM_BYTES;
        for set in others.chain([self.data]) {
            rows += set.labels.len() as u64;
            bytes += set.rows.binned_bytes(bin_bytes)?;
        }
        bytes += rows * (ROW_BYTES + OUTPUT_BYTES * self.params.outputs() as u64);
        Ok(Error::DataTooLarge { rows, bytes })
    }
}
