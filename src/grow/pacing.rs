//! Running a tree's steps until it has its shape: many at once on one rank, and among ranks one for each all-reduce.

use super::{
    draft::{Draft, GROWING, HEADER_BYTES, Header, IMPOSSIBLE},
    ranks::Peers,
    script::{Given, Script},
    stepper::Start,
};
use crate::{Poller, ReduceOp, Result, gpu::Recording, tree::histogram::ENTRY_BYTES};

/// One rank records this many steps before it looks, unless the last tree says otherwise.
const FIRST_STEPS: u64 = 12;
const MAX_STEPS_AT_ONCE: u64 = 256;

/// So many nodes come back with the header, unless the last tree had more.
const FIRST_NODES: u64 = 1024;

/// What the last tree took, as a guess for the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    last: Option<Header>,
}

impl Pace {
    /// With the job's `sums` of magnitudes, the units follow from those.
    pub(super) fn grow(
        &mut self,
        script: &mut Script,
        peers: &Peers<impl Poller>,
        given: Given<'_>,
        start: Start,
        sums: Option<[f64; 2]>,
    ) -> Result<Draft> {
        let mut work = Vec::new();
        let bounds = match sums {
            Some(sums) => Some(sums.map(|sum| (sum as f32).to_bits())),
            None if peers.is_alone() => {
                work.push(script.measure(given)?);
                None
            }
            None => Some(shared_bounds(script, peers, given)?),
        };
        let measured = script.stepper.workspace.measured().part(0, 8);
        let written = bounds.map_or(Ok(()), |bounds| script.gpu.write(measured, bytemuck::bytes_of(&bounds)));
        work.extend(peers.or_end_job(written.and_then(|()| script.opening(given, start)))?);
        let draft = match peers.is_alone() {
            true => self.alone(script, given, work)?,
            false => self.together(script, peers, given, work)?,
        };
        self.last = Some(draft.header);
        Ok(draft)
    }

    fn alone(&self, script: &mut Script, given: Given<'_>, mut work: Vec<Recording>) -> Result<Draft> {
        let end = script.stepper.sizes.most_steps + 1;
        let (mut done, mut count) = (0, self.last.map_or(FIRST_STEPS, |last| u64::from(last.steps) + 3));
        while done < end {
            let steps = done..end.min(done + count.min(MAX_STEPS_AT_ONCE));
            done = steps.end;
            for step in steps {
                work.extend(script.step(step)?);
            }
            work.extend(script.closing(given)?);
            let draft = self.read(script, &std::mem::take(&mut work))?;
            if draft.header.status != GROWING {
                return Ok(draft);
            }
            count = FIRST_STEPS.max(done / 2);
        }
        Err(IMPOSSIBLE)
    }

    /// The margins follow each choice of nodes. That choice ends the tree on all ranks or on none, and no rank has a
    /// fault of its own that the others have not heard of.
    fn together(
        &self,
        script: &mut Script,
        peers: &Peers<impl Poller>,
        given: Given<'_>,
        mut work: Vec<Recording>,
    ) -> Result<Draft> {
        let sizes = script.stepper.sizes;
        // At least as many nodes as wait for the next step.
        let mut waiting = 0;
        for step in 0..=sizes.most_steps {
            let [sum, search] = peers.or_end_job(script.step(step))?;
            work.push(sum);
            work.extend(peers.or_end_job(script.margins(given))?);
            let builds = sizes.builds(sizes.parents(step).min(waiting));
            let header = share_histograms(script, peers, &work, builds, step == 0)?;
            if header.status != GROWING {
                return peers.agree(self.read(script, &[]));
            }
            waiting = u64::from(header.open) + u64::from(header.builds).max(1);
            work = vec![search];
        }
        work.extend(peers.or_end_job(script.closing(given))?);
        peers.agree(self.read(script, &work))
    }

    /// Runs `work`, and reads the draft: all of it, unless it is still growing.
    fn read(&self, script: &Script, work: &[Recording]) -> Result<Draft> {
        let workspace = &script.stepper.workspace;
        let read = |work, nodes: u64| {
            let nodes = nodes.min(workspace.capacity);
            script
                .gpu
                .run_and_read(work, &workspace.draft_spans(nodes))
                .map(|bytes| Draft::read(&bytes, nodes))
        };
        let guess = self.last.map_or(0, |last| 2 * u64::from(last.len)).max(FIRST_NODES);
        let draft = read(work, guess)?;
        let len = u64::from(draft.header.len);
        if draft.header.status == GROWING || len <= guess { Ok(draft) } else { read(&[], len) }
    }
}

/// The greatest magnitudes of all ranks' pairs, as bits.
fn shared_bounds(script: &mut Script, peers: &Peers<impl Poller>, given: Given<'_>) -> Result<[u32; 2]> {
    let measure = script.measure(given);
    let measured = script.stepper.workspace.measured().part(0, 8);
    let bytes = peers.agree(measure.and_then(|measure| script.gpu.run_and_read(&[measure], &[measured])))?;
    let mut bounds: [u32; 2] = bytemuck::pod_read_unaligned(&bytes);
    peers.all_reduce(&mut bounds, ReduceOp::Max).map(|()| bounds)
}

/// Runs `work`, and adds up over the ranks the histograms that it has summed, of which there are at most `most`.
fn share_histograms(
    script: &Script,
    peers: &Peers<impl Poller>,
    work: &[Recording],
    most: u64,
    is_root: bool,
) -> Result<Header> {
    let workspace = &script.stepper.workspace;
    let node_bytes = ENTRY_BYTES * script.stepper.kernels.builder.entries();
    let built = |count: u64| workspace.planes().map(move |plane| plane.part(0, count * node_bytes));
    let spans: Vec<_> = [workspace.draft_spans(0)[0]].into_iter().chain(built(most)).collect();
    let is_possible = |bytes: Vec<u8>| {
        if u64::from(Header::read(&bytes).builds) <= most { Ok(bytes) } else { Err(IMPOSSIBLE) }
    };
    let bytes = peers.agree(script.gpu.run_and_read(work, &spans).and_then(is_possible))?;
    let header = Header::read(&bytes);
    if header.status != GROWING || header.builds == 0 {
        return Ok(header);
    }

    let (builds, planes) =
        (u64::from(header.builds), bytes[HEADER_BYTES as usize..].chunks((most * node_bytes) as usize));
    let plane_bytes = (builds * node_bytes) as usize;
    let mut sums = vec![0i64; workspace.pools.len() * plane_bytes / 8];
    for (own, plane) in bytemuck::cast_slice_mut::<_, u8>(&mut sums).chunks_mut(plane_bytes).zip(planes) {
        own.copy_from_slice(&plane[..plane_bytes]);
    }
    sums.extend(header.faint.iter().filter(|_| is_root).map(|&count| i64::from(count)));
    peers.all_reduce(&mut sums, ReduceOp::Sum)?;

    let (histograms, faint) = sums.split_at(workspace.pools.len() * plane_bytes / 8);
    let faint: Vec<_> =
        faint.iter().map(|&count| count.clamp(i32::MIN.into(), i32::MAX.into()) as i32).collect();
    let faint = (is_root && faint != header.faint).then(|| (workspace.faint(), bytemuck::cast_slice(&faint)));
    let mut writes =
        built(builds).zip(bytemuck::cast_slice::<_, u8>(histograms).chunks(plane_bytes)).chain(faint);
    peers.or_end_job(writes.try_for_each(|(span, bytes)| script.gpu.write(span, bytes))).map(|()| header)
}
