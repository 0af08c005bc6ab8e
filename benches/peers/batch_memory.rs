//! Trains from batches under wgpu's default limits, and measures the host's memory. The arguments are the rows, the features, and 1 for weights.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ops::ControlFlow,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use ringfold::{
    Error, Gpu, Result,
    boost::{Dataset, Params, Rows, Trainer, Visit},
    grow::Alone,
    oracle::mix,
    wgpu,
};

const BATCH_ROWS: usize = 100_000;

/// On a software driver, the device's buffers are in the process's memory too. They are not on this heap.
struct Counted;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it only counts, and passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: Counted = Counted;

/// The process's peak resident memory, on Linux.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(1024 * status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()?)
}

fn main() -> Result<()> {
    let numbers: Option<Vec<usize>> = std::env::args().skip(1).map(|word| word.parse().ok()).collect();
    let Some(&[rows @ (1..), features @ (2..), is_weighted]) = numbers.as_deref() else {
        return Err(Error::other("usage: batch_memory ROWS FEATURES WEIGHTED"));
    };
    let value = |index: usize| (mix(index as u64) >> 40) as f32 / 16_777_216.0;
    let labels =
        Vec::from_iter((0..rows).map(|row| value(row * features) + value(row * features + features - 1)));
    let weights = (is_weighted != 0).then(|| Vec::from_iter((0..rows).map(|row| 0.5 + value(!row))));
    let reads = AtomicUsize::new(0);
    let source = |visit: &mut Visit<'_>| {
        reads.fetch_add(1, Relaxed);
        (0..rows).step_by(BATCH_ROWS).try_for_each(|first| {
            let batch =
                Vec::from_iter((first * features..rows.min(first + BATCH_ROWS) * features).map(value));
            visit(Rows::row_major(&batch, features))
        })
    };

    let started = Instant::now();
    let gpu = Gpu::builder().limits(wgpu::Limits::default()).open()?;
    let data = weights
        .as_deref()
        .into_iter()
        .fold(Dataset::new(Rows::batches(features, &source), &labels), Dataset::weights);
    let params = Params::default().rounds(1).learning_rate(1.0);
    let (mut rmse, mut device_bytes) = (f64::NAN, None);
    let trainer = Trainer::new(&params, &data).validate("training", &data).on_round(|round| {
        rmse = round.scores[0].value;
        device_bytes = gpu.device().generate_allocator_report().map(|report| report.total_allocated_bytes);
        Ok(ControlFlow::Continue(()))
    });
    trainer.train(&Alone, &gpu)?;
    // Eight steps along each of two uniform features leave an error of 0.051.
    let figures = serde_json::json!({
        "time_us": started.elapsed().as_micros() as u64, "reads": reads.load(Relaxed), "heap_bytes": PEAK.load(Relaxed),
        "device_bytes": device_bytes, "resident_bytes": resident_bytes(), "wrong": usize::from(!(0.04..0.06).contains(&rmse)),
    });
    println!("{figures}");
    Ok(())
}
