//! What many samples of one time come to.

/// Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median: f64,
    /// Half the distance between the quartiles, as a share of the median.
    pub spread: f64,
    pub least: f64,
    pub samples: usize,
}

impl Timing {
    /// There must be a sample.
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let at = share * (sorted.len() - 1) as f64;
            let [below, above] = [at.floor(), at.ceil()].map(|index| sorted[index as usize]);
            below + at.fract() * (above - below)
        };
        // A clock may be too coarse for the work, and rates divide by this.
        let median = quantile(0.5).max(1e-9);
        Self {
            median,
            spread: (quantile(0.75) - quantile(0.25)) / 2.0 / median,
            least: sorted[0],
            samples: sorted.len(),
        }
    }

    /// The standard error of the median, as a share of it, if the samples were normal.
    pub fn noise(&self) -> f64 {
        1.86 * self.spread / (self.samples as f64).sqrt()
    }
}

/// One time over another, from pairs of samples that were taken in turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub median: f64,
    /// The true median is between these with a chance of 95%, whatever the noise's distribution. Under 6 pairs give less.
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    /// There must be a pair.
    pub fn of(pairs: &[[f64; 2]]) -> Self {
        let mut ratios = Vec::from_iter(pairs.iter().map(|pair| pair[0].max(1e-9) / pair[1].max(1e-9)));
        ratios.sort_by(f64::total_cmp);
        let count = ratios.len() as f64;
        let outside = ((count - 1.0) / 2.0 - 0.98 * count.sqrt()).max(0.0) as usize;
        Self {
            median: Timing::of(&ratios).median,
            low: ratios[outside],
            high: ratios[ratios.len() - 1 - outside],
        }
    }

    /// As [`Timing::noise`].
    pub fn noise(&self) -> f64 {
        (self.high - self.low) / 3.92 / self.median
    }
}

#[cfg(test)]
mod tests {
    use super::{Ratio, Timing};

    #[test]
    fn a_load_that_slows_both_leaves_the_ratio_and_the_interval_is_the_sign_tests() {
        let pairs = Vec::from_iter(
            (1..=100).map(|rank| [f64::from(rank), 1.0].map(|time| time * f64::from(1 << (rank % 5)))),
        );
        assert_eq!(Ratio::of(&pairs), Ratio { median: 50.5, low: 40.0, high: 61.0 });
    }

    #[test]
    fn an_outlier_moves_neither_the_median_nor_the_spread() {
        let expected = Timing { median: 4.0, spread: 0.25, least: 2.0, samples: 5 };
        assert_eq!(
            [Timing::of(&[5.0, 2.0, 3.0, 6.0, 4.0]), Timing::of(&[5.0, 2.0, 3.0, 900.0, 4.0])],
            [expected; 2]
        );
        assert_eq!(Timing::of(&[1.0, 2.0]).median, 1.5);
    }
}
