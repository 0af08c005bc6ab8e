//! Measuring a validation set.

use super::{
    Dataset, Metric, Params, auc::Curve, custom::CustomMetric, job_order::JobOrder, link::Link,
    resident::Resident,
};
use crate::{
    Gpu, Poller, Result,
    grow::{self, ExactSum, Labels, Peers, Ranks},
};

/// One metric of one validation set, after a round.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The set's name.
    pub set: String,
    /// The metric's name.
    pub metric: String,
    /// Its value over all ranks' rows.
    pub value: f64,
}

/// Where a metric is computed.
#[derive(Clone, Copy)]
enum Way {
    /// By the `Labels` with this index.
    Device(usize, grow::Metric),
    Curve(Curve),
    ErrorAt(f32),
    Pinball,
}

/// All that one validation set needs for the built-in metrics.
pub(super) struct Evaluation<'a> {
    params: &'a Params,
    data: &'a Dataset<'a>,
    ways: Vec<Way>,
    /// For each objective whose loss is wanted.
    labels: Vec<(grow::Objective, Labels)>,
    /// Those of the curves, once they are needed.
    whole_weights: Option<Vec<u64>>,
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(
        gpu: &Gpu,
        params: &'a Params,
        metrics: &[Metric],
        data: &'a Dataset<'a>,
    ) -> Result<Self> {
        let mut this = Self { params, data, ways: Vec::new(), labels: Vec::new(), whole_weights: None };
        this.ways = metrics.iter().map(|&metric| this.way(gpu, metric)).collect::<Result<_>>()?;
        Ok(this)
    }

    fn way(&mut self, gpu: &Gpu, metric: Metric) -> Result<Way> {
        use grow::{Metric as Own, Objective as Of};
        let params = self.params;
        let link = params.objective.link();
        let is_single = params.outputs() == 1;
        let (objective, own) = match metric {
            Metric::Auc | Metric::Aucpr if is_single || link.has_classes() => {
                if is_single {
                    Of::Logistic.check(self.data.labels, None)?;
                }
                return Ok(Way::Curve(if metric == Metric::Auc {
                    Curve::Roc
                } else {
                    Curve::PrecisionRecall
                }));
            }
            Metric::ErrorAt(threshold) if is_single => return Ok(Way::ErrorAt(threshold)),
            Metric::Quantile if !link.has_classes() && params.quantile_alpha.len() == params.outputs() => {
                return Ok(Way::Pinball);
            }
            Metric::Rmse if is_single => (params.on_device(), Own::Rmse),
            Metric::Rmsle if is_single => (params.on_device(), Own::Rmsle),
            Metric::Mae if is_single => (params.on_device(), Own::Mae),
            Metric::Mape if is_single => (params.on_device(), Own::Mape),
            Metric::Error if is_single => (params.on_device(), Own::Error),
            Metric::Merror if link.has_classes() => (params.on_device(), Own::Error),
            Metric::Mlogloss if link.has_classes() => (params.on_device(), Own::Loss),
            Metric::Logloss if link == Link::Logit => (Of::Logistic, Own::Loss),
            Metric::PoissonNloglik if link == Link::Log => {
                (Of::Poisson { max_delta_step: params.step_limit() }, Own::Loss)
            }
            Metric::GammaDeviance if link == Link::Log => (Of::Gamma, Own::Loss),
            Metric::TweedieNloglik(variance_power) if link == Link::Log => {
                (Of::Tweedie { variance_power }, Own::Loss)
            }
            Metric::Mphe if is_single && matches!(link, Link::Identity | Link::Sorted) => {
                (Of::PseudoHuber { slope: params.huber_slope }, Own::Loss)
            }
            _ => bail!(
                "the metric {metric} cannot judge the predictions of {}, whose own metric is {}",
                params.objective,
                params.own_metric()
            ),
        };
        let index =
            self.labels.iter().position(|(known, _)| *known == objective).unwrap_or(self.labels.len());
        if index == self.labels.len() {
            self.labels
                .push((objective.clone(), Labels::new(gpu, objective, self.data.labels, self.data.weights)?));
        }
        Ok(Way::Device(index, own))
    }

    /// The built-in metrics of `set`, and then the custom ones. With `on_margins`, those get margins in place of predictions.
    pub(super) fn measure(
        &mut self,
        (ranks, gpu): (&impl Ranks, &Gpu),
        set: &Resident<'_>,
        custom: &mut [CustomMetric<'_>],
        on_margins: bool,
    ) -> Result<Vec<f64>> {
        let peers = ranks.peers();
        let needs_predictions = self.ways.iter().any(|way| !matches!(way, Way::Device(..)));
        let recorded = gpu.submit(|encoder| {
            self.ways.iter().try_for_each(|way| match *way {
                Way::Device(index, metric) => {
                    self.labels[index].1.record_metric(encoder, metric, &set.margins)
                }
                _ => Ok(()),
            })
        });
        let read =
            |()| if needs_predictions || !custom.is_empty() { set.read_margins() } else { Ok(Vec::new()) };
        let margins = peers.agree(recorded.and_then(read))?;
        let mut from_device = Vec::new();
        for (_, labels) in &mut self.labels {
            from_device.push(labels.read_metrics(ranks)?.into_iter());
        }
        let link = self.params.objective.link().for_each_output();
        let predictions = link.apply(margins.clone(), self.params.outputs());
        let mut values = Vec::new();
        for way in self.ways.clone() {
            values.push(match way {
                Way::Device(index, _) => from_device[index].next().expect("it was recorded"),
                Way::Curve(curve) => self.area(&peers, curve, &predictions)?,
                Way::ErrorAt(threshold) => {
                    self.mean(
                        &peers,
                        &predictions,
                        |_, predicted, label| {
                            if predicted > threshold { 1.0 - label } else { label }
                        },
                    )?
                }
                Way::Pinball => self.mean(&peers, &predictions, |output, predicted, label| {
                    (self.params.quantile_alpha[output] - f32::from(label < predicted)) * (label - predicted)
                })?,
            });
        }
        if !custom.is_empty() {
            values.extend(self.measure_custom(
                &peers,
                if on_margins { &margins } else { &predictions },
                custom,
            )?);
        }
        Ok(values)
    }

    fn area(&mut self, peers: &Peers<impl Poller>, curve: Curve, predictions: &[f32]) -> Result<f64> {
        let Dataset { labels, weights, .. } = *self.data;
        let whole = match self.whole_weights.take() {
            Some(whole) => whole,
            None => peers.whole_weights(weights.unwrap_or(&vec![1.0; labels.len()]))?,
        };
        curve.area(peers, (predictions, self.params.outputs()), labels, self.whole_weights.insert(whole))
    }

    /// `error` takes an output, its prediction and the label.
    fn mean(
        &self,
        peers: &Peers<impl Poller>,
        predictions: &[f32],
        error: impl Fn(usize, f32, f32) -> f32,
    ) -> Result<f64> {
        let mut sums = [ExactSum::default(); 2];
        for (row, predictions) in predictions.chunks(self.params.outputs()).enumerate() {
            let weight = self.data.weight(row);
            for (output, &predicted) in predictions.iter().enumerate() {
                sums[0].add(weight * error(output, predicted, self.data.labels[row]));
                sums[1].add(weight);
            }
        }
        peers.totals(&sums).map(|totals| totals[0] / totals[1])
    }

    /// Rank 0 measures the whole job's rows, since nothing is known of how a caller's metric adds up.
    fn measure_custom(
        &self,
        peers: &Peers<impl Poller>,
        predictions: &[f32],
        custom: &mut [CustomMetric<'_>],
    ) -> Result<Vec<f64>> {
        let Dataset { labels, weights, .. } = *self.data;
        let order = JobOrder::new(peers, self.data)?;
        let predictions = order.gather(peers, predictions, self.params.outputs())?;
        let labels = order.gather(peers, labels, 1)?;
        let weights = weights.map(|weights| order.gather(peers, weights, 1)).transpose()?;
        let measure = |metric: &mut CustomMetric<'_>| match peers.communicator() {
            Some(comm) if comm.rank() != 0 => Ok(0.0),
            _ => (metric.measure)(&predictions, &labels, weights.as_deref()),
        };
        let mut values: Vec<f64> = peers.agree(custom.iter_mut().map(measure).collect())?;
        peers.communicator().map_or(Ok(()), |comm| comm.broadcast(&mut values, 0)).map(|()| values)
    }
}
