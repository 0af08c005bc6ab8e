//! The trees that have been recorded, and wait on the device to be read.

use super::{
    draft::{DOUBTFUL, Draft, FINISHED},
    script::Script,
};
use crate::{DeviceBuffer, Error, Result, gpu::Recording, tree::Tree};

#[derive(Default)]
pub(super) struct Recorded {
    /// A copy of each draft. They are used again once they have been read.
    copies: Vec<DeviceBuffer<u32>>,
    /// Each tree's number, and its draft's serial.
    waiting: Vec<(u64, u32)>,
}

impl Recorded {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Records `work`, which grows the tree with these `numbers`, and keeping that tree.
    pub(super) fn record(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        script: &Script,
        mut work: Vec<Recording>,
        numbers: (u64, u32),
    ) -> Result<()> {
        let workspace = &script.stepper.workspace;
        let [nodes, sets] = workspace.draft_spans(workspace.capacity);
        if self.copies.len() == self.waiting.len() {
            self.copies.push(script.gpu.zeros(((nodes.len + sets.len) / 4) as usize)?);
        }
        let copy = self.copies[self.waiting.len()].span();
        work.push(script.gpu.prepare(|commands| {
            commands.copy_words(copy.part(0, nodes.len), nodes);
            commands.copy_words(copy.part(nodes.len, sets.len), sets);
            Ok(())
        })?);
        script.gpu.replay(encoder, &work)?;
        self.waiting.push(numbers);
        Ok(())
    }

    /// An error comes with the number of the first tree that is not appended.
    pub(super) fn read(&mut self, script: &Script, trees: &mut Vec<Tree>) -> Result<(), (u64, Error)> {
        let waiting = std::mem::take(&mut self.waiting);
        let Some(&(first, _)) = waiting.first() else { return Ok(()) };
        let (gpu, kernels) = (&script.gpu, &script.stepper.kernels);
        let spans: Vec<_> = self.copies[..waiting.len()].iter().map(DeviceBuffer::span).collect();
        // A fault comes in place of the bytes, and the trees before it are still good.
        let (bytes, fault) = match gpu.run_and_read(&[], &spans) {
            Ok(bytes) => (bytes, None),
            Err(error) => (gpu.run_and_read(&[], &spans).map_err(|_| (first, error.clone()))?, Some(error)),
        };
        for (&(number, serial), bytes) in waiting.iter().zip(bytes.chunks(spans[0].len as usize)) {
            let draft = Draft::read(bytes, script.stepper.workspace.capacity);
            let tree = match draft.header.status {
                FINISHED if draft.header.serial == serial => {
                    draft.tree(&kernels.matrix, kernels.options.policy)
                }
                DOUBTFUL if draft.header.serial == serial => Err(Error::WideRange { tree: number }),
                _ => Err(fault.clone().unwrap_or_else(|| {
                    Error::invalid(format!(
                        "tree {number} was recorded, but its encoder was not submitted, or not in order; do not submit it now"
                    ))
                })),
            };
            trees.push(tree.map_err(|error| (number, error))?);
        }
        fault.map_or(Ok(()), |error| Err((waiting[waiting.len() - 1].0.wrapping_add(1), error)))
    }
}
