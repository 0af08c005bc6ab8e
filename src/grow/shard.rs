//! Where one rank's rows are in the job.

use std::ops::Range;

#[derive(Clone, Debug)]
pub(super) struct Shard {
    /// The indices in the job of this rank's rows, one run after another.
    pub runs: Vec<Range<u64>>,
    pub job_rows: u64,
}

impl Shard {
    /// The parts of this rank's `rows` that are in one run each, with what gives their indices in the job if it is added
    /// to them, wrapping. Even no rows are one part.
    pub(super) fn parts(&self, rows: Range<u32>) -> Vec<(Range<u32>, u64)> {
        let mut parts = Vec::new();
        let mut end = 0;
        for run in &self.runs {
            let start = end;
            end += (run.end - run.start) as u32;
            let own = start.max(rows.start)..end.min(rows.end);
            parts.extend((!own.is_empty()).then(|| (own, run.start.wrapping_sub(start.into()))));
        }
        if parts.is_empty() { vec![(rows, 0)] } else { parts }
    }
}
