//! Timing the fold, as a share of the adapter's copy bandwidth.

use clap::Args;
use ringfold::{ArrayView, Gpu, ReduceOp, Result, oracle::kernels};
use serde_json::json;

use super::{plot::Plot, room, sweep::Sweep, timer::Timer, verdict};
use crate::{
    device::{Device, Tuned},
    info::adapter_line,
    say,
};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    sweep: Sweep,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        // Bad flags fail before the device opens.
        self.sweep.sizes().and(self.sweep.pairs(true))?;
        let mut plot = Plot::default();
        self.device.for_each(|gpu, tuned| self.measure(gpu, tuned, &mut plot))
    }

    fn measure(&self, gpu: &Gpu, tuned: &Tuned, plot: &mut Plot) -> Result<()> {
        let (sizes, pairs, repeats) = (self.sweep.sizes()?, self.sweep.pairs(true)?, &self.sweep.repeats);
        let timer = Timer::new(gpu, repeats)?;
        let columns = format!(
            "{:>11} {:>6} {:>11} {:>11} {:>11} {:>9} {:>8} {:>6}",
            "size", "type", "redop", "time (us)", "copy (us)", "GB/s", "of copy", "#wrong"
        );
        timer.print_heading(tuned, &columns)?;
        let mut all_wrong = 0;
        for size in sizes {
            room::check_buffer(gpu, size)?;
            room::check_memory(Some(gpu), 2 * size, 4 * size)?;
            let copy = timer.copy(size)?;
            plot.add(format!("device copy{tuned}"), size, 2.0 * size as f64 / copy / 1e9);
            // Local records nothing, so there is nothing to time.
            for &(element, op) in pairs.iter().filter(|pair| pair.1 != ReduceOp::Local) {
                let count = size / element.size();
                let array = || ArrayView::new(gpu, gpu.upload(&vec![0u8; size])?.raw(), element, &[count]);
                let (mut dst, src) = (array()?, array()?);
                let time = timer.time(
                    &mut dst,
                    |_| Ok(()),
                    |dst, encoder| gpu.record_fold(encoder, dst, &src, op),
                )?;
                let (bytes, wrong) =
                    (count * element.size(), kernels::fold(gpu, element, op, count, [0, 0])?);
                // A fold reads two arrays and writes one; a copy reads one and writes one.
                let (moved, share) = (3.0 * bytes as f64 / time / 1e9, 1.5 * copy / time);
                plot.add(format!("{element} {op}{tuned}"), bytes, moved);
                all_wrong += wrong;
                say(if repeats.json {
                    let algbw = bytes as f64 / time / 1e9;
                    json!({
                        "kernel": "fold", "adapter": adapter_line(gpu), "timer": timer.name(), "bytes": bytes, "count": count,
                        "type": element.to_string(), "op": op.to_string(), "time_us": time * 1e6, "algbw": algbw, "busbw": algbw,
                        "copy_us": copy * 1e6, "moved_gbs": moved, "share_of_copy": share, "wrong": wrong, "tune": tuned.json(),
                    }).to_string()
                } else {
                    format!(
                        "{bytes:>12} {element:>6} {op:>11} {:>11.1} {:>11.1} {moved:>9.2} {:>7.0}% {wrong:>6}",
                        time * 1e6,
                        copy * 1e6,
                        share * 100.0
                    )
                })?;
            }
        }
        self.sweep
            .plot
            .iter()
            .try_for_each(|path| plot.write(path, "fold: bytes read and written a second"))?;
        verdict(all_wrong)
    }
}
