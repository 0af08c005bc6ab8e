//! Whether a result is slower than its baseline. It passes only if the noise could not hide a slowdown.

use serde_json::Value;

use super::timing::{Ratio, Timing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Passes,
    Slower,
    TooNoisy,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passes => "passes",
            Self::Slower => "slower",
            Self::TooNoisy => "too noisy",
        }
    }

    pub fn in_turns(ratio: Ratio, tolerance: f64) -> Self {
        match () {
            () if ratio.high <= 1.0 + tolerance => Self::Passes,
            () if ratio.low > 1.0 + tolerance => Self::Slower,
            () => Self::TooNoisy,
        }
    }

    /// `old` is a stored line. Other programs only ever add time, so the fastest samples must tell what the medians do.
    pub fn against(old: &Value, new: &Timing, tolerance: f64) -> Self {
        let seconds = |key: &str| old[key].as_f64().map(|microseconds| microseconds / 1e6);
        let median = seconds("time_us").unwrap_or(0.0);
        let least = seconds("min_us").unwrap_or(median);
        let spread = old["spread"].as_f64().unwrap_or(0.0);
        let is_least_slower = new.least > least * (1.0 + tolerance);
        // A long tail can make a spread larger than the median.
        let noise = spread * median + (new.spread * new.median).min(new.median - new.least);
        let old_at_best = least.max(median * (1.0 - 2.0 * spread));
        match () {
            () if is_least_slower && new.median - median > noise.max(tolerance * median) => Self::Slower,
            () if !is_least_slower
                && new.median * (1.0 + 2.0 * new.noise()) <= old_at_best * (1.0 + tolerance) =>
            {
                Self::Passes
            }
            () => Self::TooNoisy,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Verdict::*, *};

    #[test]
    fn a_result_passes_only_if_noise_could_not_hide_a_slowdown() {
        let verdict = |[time_us, spread, min_us]: [f64; 3], [median, own_spread, least]: [f64; 3]| {
            let old = json!({"time_us": time_us, "spread": spread, "min_us": min_us});
            Verdict::against(
                &old,
                &Timing { median: median / 1e6, spread: own_spread, least: least / 1e6, samples: 100 },
                0.5,
            )
        };
        let (quiet, loaded) = ([100.0, 0.02, 95.0], [220.0, 0.4, 98.0]);
        let (doubled, doubled_and_loaded) = ([200.0, 0.02, 190.0], [300.0, 0.9, 195.0]);
        assert_eq!(
            [verdict(quiet, quiet), verdict(loaded, quiet), verdict(quiet, [30.0, 0.5, 9.0])],
            [Passes; 3]
        );
        assert_eq!(
            [
                verdict(quiet, doubled),
                verdict(quiet, doubled_and_loaded),
                verdict(quiet, [900.0, 10.0, 300.0])
            ],
            [Slower; 3]
        );
        assert_eq!(
            [verdict(loaded, doubled), verdict(loaded, doubled_and_loaded), verdict(quiet, loaded)],
            [TooNoisy; 3]
        );
        assert_eq!(verdict([200.0, 0.01, 100.0], doubled), TooNoisy, "a steady load let one sample through");
    }

    #[test]
    fn in_turns_the_whole_interval_decides() {
        let verdict = |low, high| Verdict::in_turns(Ratio { median: (low + high) / 2.0, low, high }, 0.1);
        assert_eq!([verdict(0.5, 1.09), verdict(0.9, 1.2), verdict(1.11, 3.0)], [Passes, TooNoisy, Slower]);
    }
}
