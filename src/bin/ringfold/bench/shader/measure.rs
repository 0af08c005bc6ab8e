//! Timing a shader, alone or in turns with its reference, and its row of the table.

use ringfold::Result;
use serde_json::json;

use super::{loaded::Loaded, plan::Plan};
use crate::bench::{
    report::{Row, count_or_none, extend},
    sampler::Sampler,
    timing::{Ratio, Timing},
};

/// The largest copy that a shader's rate is set against.
const MAX_COPY_BYTES: usize = 128 << 20;

pub fn columns(has_reference: bool) -> String {
    let own = format!(
        "{:<28} {:>10} {:>11} {:>9} {:>8} {:>12} {:>7} {:>6}",
        "settings", "threads", "time (us)", "GB/s", "of copy", "compile (ms)", "samples", "#wrong"
    );
    if has_reference { format!("{own} {:>14} {:>22}", "reference (us)", "ratio (95% interval)") } else { own }
}

/// What is timed.
pub struct Subject<'a> {
    pub timed: &'a Loaded,
    pub reference: Option<&'a Loaded>,
    pub wrong: Option<usize>,
    pub restores: bool,
}

fn sample(sampler: &mut Sampler<'_>, loaded: &Loaded) -> Result<f64> {
    let record = |encoder: &mut _| {
        loaded.record(encoder);
        Ok(())
    };
    loaded
        .unless_stuck(loaded.restore().and_then(|()| sampler.timer.time(record)))
        .map(|time| time.as_secs_f64())
}

fn grids(plan: &Plan) -> Vec<[usize; 3]> {
    plan.dispatches.iter().map(|dispatch| dispatch.grid.0).collect()
}

impl Subject<'_> {
    /// With a reference, it also returns the shader's time over that one's.
    pub fn measure<'a>(&self, sampler: &mut Sampler<'a>) -> Result<(Row<'a>, Option<Ratio>)> {
        let Some(reference) = self.reference else {
            let samples = sampler
                .collect(|sampler| sample(sampler, self.timed), |samples| Timing::of(samples).noise())?;
            return Ok((self.row(sampler, Timing::of(&samples))?, None));
        };
        // Each goes first in turn, so that neither always follows the other.
        let mut first = 0;
        let pair = |sampler: &mut Sampler<'_>| {
            let mut times = [0.0; 2];
            for own in [first, 1 - first] {
                times[own] = sample(sampler, [self.timed, reference][own])?;
            }
            first = 1 - first;
            Ok(times)
        };
        let pairs = sampler.collect(pair, |pairs| Ratio::of(pairs).noise())?;
        let [own, other] =
            [0, 1].map(|side| Timing::of(&Vec::from_iter(pairs.iter().map(|pair| pair[side]))));
        let ratio @ Ratio { median, low, high } = Ratio::of(&pairs);
        let mut row = self.row(sampler, own)?;
        row.text +=
            &format!(" {:>14.1} {:>22}", other.median * 1e6, format!("{median:.2} ({low:.2} to {high:.2})"));
        let more = json!({
            "reference": reference.plan.shader.source.name, "reference_grids": grids(&reference.plan),
            "reference_us": other.median * 1e6, "ratio": median, "ratio_low": low, "ratio_high": high,
        });
        extend(&mut row.json, more);
        Ok((row, Some(ratio)))
    }

    fn row<'a>(&self, sampler: &mut Sampler<'a>, timing: Timing) -> Result<Row<'a>> {
        let Loaded { plan, compile_time, first_run, .. } = self.timed;
        let compile = compile_time.as_secs_f64() + (first_run.as_secs_f64() - timing.median).max(0.0);
        let bytes = plan.moved_bytes();
        let copied = (bytes / 2).clamp(4, MAX_COPY_BYTES);
        let (rate, copy_rate) = (bytes as f64 / timing.median, 2.0 * copied as f64 / sampler.copy(copied)?);
        let Plan { shader, label, threads, .. } = plan;
        let json = json!({
            "kernel": "shader", "shader": shader.source.name, "entry": shader.entry_names(), "threads": threads.len(),
            "grid": grids(plan)[0], "grids": grids(plan), "set": label.0, "restored": plan.is_in_place().then_some(self.restores),
            "timer": sampler.clock(), "bytes": bytes, "moved_gbs": rate / 1e9, "share_of_copy": rate / copy_rate,
            "compile_us": compile * 1e6,
        });
        let text = format!(
            "  {:<28} {:>10} {:>11.1} {:>9.2} {:>7.0}% {:>12.1} {:>7} {:>6}",
            if label.0.is_empty() { "-".into() } else { label.text() },
            threads.len(),
            timing.median * 1e6,
            rate / 1e9,
            100.0 * rate / copy_rate,
            compile * 1e3,
            timing.samples,
            count_or_none(self.wrong)
        );
        Ok(Row { gpu: Some(sampler.gpu), timing, wrong: self.wrong, json, text })
    }
}
