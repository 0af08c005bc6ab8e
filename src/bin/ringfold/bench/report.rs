//! Printing results, as a table or as JSON, and judging them.

use std::path::{Path, PathBuf};

use clap::Args;
use ringfold::{Gpu, Result, wgpu::DeviceType};
use serde_json::{Value, json};

use super::{
    baseline::{Baseline, FORMAT, is_same},
    timing::{Ratio, Timing},
    verdict::Verdict,
};
use crate::{info::adapter_line, output::say};

/// The default tolerances. A CPU is shared with other programs, whose load changes from run to run.
const TOLERANCE_ON_GPU: f64 = 0.1;
const TOLERANCE_ON_CPU: f64 = 0.5;
const TOLERANCE_ON_CPU_IN_TURNS: f64 = 0.25;

#[derive(Args)]
pub struct Output {
    /// Print one JSON object a line, in place of the table.
    #[arg(long)]
    json: bool,
    /// Compare with what --json printed earlier, and fail if a result is slower or too noisy to judge. For a shader, it may be the old .wgsl, to time in turns.
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// The slowdown to allow, such as 25% [default: 10% on a GPU, 50% on the CPU, or there 25% in turns].
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, requires = "baseline")]
    tolerance: Option<f64>,
}

impl Output {
    /// The baseline, if it is a shader.
    pub fn shader_baseline(&self) -> Option<&Path> {
        self.baseline
            .as_deref()
            .filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wgsl")))
    }
}

/// Returns a share.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let (number, has_sign) = text.trim().strip_suffix('%').map_or((text, false), |number| (number, true));
    match number.trim().parse::<f64>() {
        Ok(value) if !has_sign && 0.0 < value && value < 1.0 => {
            Err(format!("this may mean {value}% or {}%; write it with its % sign", value * 100.0))
        }
        Ok(value) if value.is_finite() && value >= 0.0 => Ok(value / 100.0),
        _ => Err("expected a percentage, such as 25%".into()),
    }
}

/// One result.
pub struct Row<'a> {
    /// `None` for work on the host.
    pub gpu: Option<&'a Gpu>,
    pub timing: Timing,
    /// `None` if nothing was checked.
    pub wrong: Option<usize>,
    pub json: Value,
    pub text: String,
}

pub struct Report {
    is_json: bool,
    baseline: Option<Baseline>,
    /// The baseline is a shader, which is timed in turns.
    judges_ratios: bool,
    tolerance: Option<f64>,
    has_warned: bool,
    verdicts: Vec<Verdict>,
    /// Why a stored result of the same work could not be compared.
    unlike: Option<String>,
    wrong: usize,
}

impl Report {
    pub fn open(output: &Output) -> Result<Self> {
        Self::with(output, false)
    }

    pub fn open_for_shaders(output: &Output) -> Result<Self> {
        Self::with(output, output.shader_baseline().is_some())
    }

    fn with(output: &Output, judges_ratios: bool) -> Result<Self> {
        Ok(Self {
            is_json: output.json,
            baseline: output
                .baseline
                .as_deref()
                .filter(|_| !judges_ratios)
                .map(Baseline::read)
                .transpose()?,
            judges_ratios,
            tolerance: output.tolerance,
            has_warned: false,
            verdicts: Vec::new(),
            unlike: None,
            wrong: 0,
        })
    }

    /// A line above the table.
    pub fn note(&self, text: impl std::fmt::Display) -> Result<()> {
        if self.is_json { Ok(()) } else { say(format!("# {text}").trim_end()) }
    }

    /// `names` lines up with the rows' text, less its first two characters.
    pub fn columns(&self, names: &str) -> Result<()> {
        let compared = if self.baseline.is_some() { "    was (us)   change" } else { "" };
        self.note(format!("{names} {:>7}{compared}", "spread"))
    }

    fn stored(&self, row: &Row<'_>) -> Result<Option<&Value>, String> {
        let mut line = row.json.clone();
        line["adapter"] = json!(row.gpu.map(adapter_line));
        self.baseline.as_ref().map_or(Ok(None), |baseline| baseline.find(&line))
    }

    /// `ratio` is the result's time over that of a shader which was timed in turns with it.
    pub fn verdict(&self, row: &Row<'_>, ratio: Option<Ratio>) -> Option<Verdict> {
        let on_cpu = row.gpu.is_none_or(|gpu| gpu.device().adapter_info().device_type == DeviceType::Cpu);
        let tolerance =
            |if_on_cpu| self.tolerance.unwrap_or(if on_cpu { if_on_cpu } else { TOLERANCE_ON_GPU });
        match ratio.filter(|_| self.judges_ratios) {
            Some(ratio) => Some(Verdict::in_turns(ratio, tolerance(TOLERANCE_ON_CPU_IN_TURNS))),
            None => Some(Verdict::against(self.stored(row).ok()??, &row.timing, tolerance(TOLERANCE_ON_CPU))),
        }
    }

    pub fn add(&mut self, row: Row<'_>) -> Result<()> {
        self.add_with(row, None)
    }

    pub fn add_with(&mut self, mut row: Row<'_>, ratio: Option<Ratio>) -> Result<()> {
        let Timing { median, spread, least, samples } = row.timing;
        let mut text = format!("{} {:>6.1}%", row.text, spread * 100.0);
        let common = json!({
            "format": FORMAT, "adapter": row.gpu.map(adapter_line), "time_us": median * 1e6, "spread": spread,
            "min_us": least * 1e6, "samples": samples, "wrong": row.wrong,
        });
        extend(&mut row.json, common);
        match self.stored(&row).map(|old| old.cloned()) {
            Ok(Some(old)) => {
                self.warn_of_differences(&old, &row.json);
                let baseline_us = old["time_us"].as_f64().unwrap_or(0.0);
                let change = median * 1e6 / baseline_us - 1.0;
                text += &format!(" {baseline_us:>11.1} {:>+7.1}%", change * 100.0);
                extend(&mut row.json, json!({"baseline_us": baseline_us, "change": change}));
            }
            Ok(None) if self.baseline.is_some() => text += &format!(" {:>11}", "new"),
            Ok(None) => {}
            Err(reason) => {
                text += &format!(" {:>11}", "unlike");
                self.unlike.get_or_insert(reason);
            }
        }
        if let Some(verdict) = self.verdict(&row, ratio) {
            text.extend((verdict != Verdict::Passes).then(|| format!(" {}", verdict.name())));
            extend(&mut row.json, json!({"slower": verdict == Verdict::Slower, "verdict": verdict.name()}));
            self.verdicts.push(verdict);
        }
        self.wrong += row.wrong.unwrap_or(0);
        if self.is_json { say(row.json) } else { say(text) }
    }

    fn warn_of_differences(&mut self, old: &Value, new: &Value) {
        let differing = ["adapter", "shader", "grid"].into_iter().find(|&key| !is_same(&old[key], &new[key]));
        if let Some(key) = differing.filter(|_| !self.has_warned) {
            eprintln!(
                "ringfold: warning: the baseline's {key} is {}, and this run's is {}",
                old[key], new[key]
            );
            self.has_warned = true;
        }
    }

    pub fn finish(&self) -> Result<()> {
        let count = |verdict| self.verdicts.iter().filter(|&&own| own == verdict).count();
        let (slower, noisy, compared) =
            (count(Verdict::Slower), count(Verdict::TooNoisy), self.verdicts.len());
        let cure = if self.judges_ratios {
            "raise --max-time"
        } else {
            "measure both on a quiet machine or, for a shader, give the old .wgsl as --baseline"
        };
        match &self.unlike {
            _ if self.wrong > 0 => bail!("{} elements were wrong", self.wrong),
            _ if slower > 0 => bail!("{slower} of {compared} results are slower than the baseline"),
            _ if noisy > 0 => bail!(
                "{noisy} of {compared} results are too noisy, or too near the tolerance, to judge; {cure}"
            ),
            Some(reason) => bail!("the baseline measured something else: it {reason}; make it again"),
            None if compared == 0 && self.baseline.is_some() => {
                bail!("the baseline has no result for any of this work; make it with the same flags")
            }
            None => Ok(()),
        }
    }
}

pub fn extend(line: &mut Value, more: Value) {
    if let (Value::Object(line), Value::Object(more)) = (line, more) {
        line.extend(more);
    }
}

/// For the table.
pub fn count_or_none(wrong: Option<usize>) -> String {
    wrong.map_or("N/A".into(), |wrong| wrong.to_string())
}

#[cfg(test)]
mod tests {
    use super::parse_percent;

    #[test]
    fn percentages_as_people_type_them() {
        assert_eq!(
            ["25", "25%", " 25 % ", "0.5%", "0"].map(parse_percent),
            [0.25, 0.25, 0.25, 0.005, 0.0].map(Ok)
        );
        assert!(["0.25", "-1", "nan", "", "2,5"].iter().all(|text| parse_percent(text).is_err()));
    }
}
