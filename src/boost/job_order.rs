//! Bringing a set's values to rank 0, in the order of the rows' indices in the job.

use std::ops::Range;

use super::Dataset;
use crate::{Element, Poller, Result, grow::Peers};

/// Where each run of rows is among all ranks', with the lowest indices first. Only rank 0 has any.
pub(super) struct JobOrder(Vec<Range<usize>>);

impl JobOrder {
    pub(super) fn new(peers: &Peers<impl Poller>, data: &Dataset<'_>) -> Result<Self> {
        let rows = data.labels.len() as u64;
        let own = match (data.row_indices, peers.sum_before(rows)?) {
            (Some(runs), _) => {
                runs.iter().map(|run| [run.start, run.end.saturating_sub(run.start)]).collect()
            }
            (None, (first_row, _)) => vec![[first_row, rows]],
        };
        let (mut runs, mut end) = (Vec::new(), 0);
        for &[first_index, len] in by_rank(peers, own.as_flattened())?.as_chunks().0 {
            runs.push((first_index, end..end + len as usize));
            end += len as usize;
        }
        runs.sort_by_key(|run| run.0);
        Ok(Self(runs.into_iter().map(|run| run.1).collect()))
    }

    /// `own` has `width` values for each of this rank's rows.
    pub(super) fn gather(&self, peers: &Peers<impl Poller>, own: &[f32], width: usize) -> Result<Vec<f32>> {
        let all = by_rank(peers, own)?;
        Ok(Vec::from_iter(self.0.iter().map(|rows| &all[width * rows.start..width * rows.end])).concat())
    }
}

/// All ranks' values on rank 0, and none on the others.
fn by_rank<T: Element>(peers: &Peers<impl Poller>, own: &[T]) -> Result<Vec<T>> {
    let Some(comm) = peers.communicator() else { return Ok(own.to_vec()) };
    let mut all = Vec::new();
    comm.gather_v(own, (comm.rank() == 0).then_some(&mut all), 0)?;
    Ok(all)
}
