//! The flags that choose what to time. They are those of nccl-tests.

use std::path::PathBuf;

use clap::{Args, value_parser};
use ringfold::{ElementType, Error, ReduceOp, Result};

use super::report::Output;

const MAX_SIZES: usize = 100_000;

/// Above any device's memory, and low enough that sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 40;

#[derive(Args)]
pub struct Repeats {
    /// Timed calls at each point [default: 20; for a shader, until the noise is low].
    #[arg(short = 'n', long, value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub iters: Option<u32>,
    /// Untimed calls before them.
    #[arg(short, long = "warmup_iters", alias = "warmup", default_value_t = 5)]
    pub warmup: u32,
    #[command(flatten)]
    pub output: Output,
}

impl Repeats {
    pub fn iters(&self) -> u32 {
        self.iters.unwrap_or(20)
    }
}

#[derive(Args)]
pub struct Sweep {
    /// The first size in bytes; K, M and G are powers of 1,024 [default: 1K].
    #[arg(short = 'b', long, value_name = "MIN", value_parser = parse_size)]
    minbytes: Option<usize>,
    /// The last size [default: 16M].
    #[arg(short = 'e', long, value_name = "MAX", value_parser = parse_size)]
    maxbytes: Option<usize>,
    /// What each size is multiplied by to get the next. With 1, sizes grow by -i [default: 2, or 1 with -i].
    #[arg(short = 'f', long, value_name = "FACTOR", value_parser = value_parser!(u32).range(1..))]
    stepfactor: Option<u32>,
    /// What is added to each size to get the next [default: 1M].
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = parse_size)]
    stepbytes: Option<usize>,
    /// The element type, as in Rust or NCCL (i64, int64), or "all".
    #[arg(short, long, value_name = "TYPE", default_value = "f32")]
    datatype: String,
    /// The operator, or "all".
    #[arg(short, long, default_value = "sum")]
    op: String,
    /// Draw bandwidth against size.
    #[arg(long, value_name = "FILE.svg", value_parser = super::plot::parse_path)]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub repeats: Repeats,
}

impl Sweep {
    pub fn sizes(&self) -> Result<Vec<usize>> {
        let last = self.maxbytes.unwrap_or(self.minbytes.unwrap_or(0).max(16 << 20));
        let first = self.minbytes.unwrap_or(last.min(1 << 10));
        if first > last {
            bail!("the first size, {first}, is over the last, {last}");
        }
        let factor = self.stepfactor.unwrap_or(if self.stepbytes.is_some() { 1 } else { 2 }) as usize;
        let step = if factor > 1 { 0 } else { self.stepbytes.unwrap_or(1 << 20) };
        if factor == 1 && last - first >= step.saturating_mul(MAX_SIZES).max(1) {
            bail!(
                "steps of {step} bytes from {first} to {last} give over {MAX_SIZES} sizes, which is the limit"
            );
        }
        let next = |&size: &usize| Some(size.saturating_mul(factor).saturating_add(step).max(size + 1));
        Ok(std::iter::successors(Some(first), next).take_while(|&size| size <= last).collect())
    }

    /// With "all", only the valid pairs. A collective that does not reduce has one pair a type.
    pub fn pairs(&self, reduces: bool) -> Result<Vec<(ElementType, ReduceOp)>> {
        let is_all = |text: &str| text.trim().eq_ignore_ascii_case("all");
        let elements =
            if is_all(&self.datatype) { ElementType::ALL.to_vec() } else { vec![self.datatype.parse()?] };
        let ops = if is_all(&self.op) { ReduceOp::ALL.to_vec() } else { vec![self.op.parse()?] };
        let ops = if reduces { ops } else { vec![ReduceOp::Sum] };
        let pairs: Vec<_> = elements
            .iter()
            .flat_map(|&element| {
                ops.iter().filter(move |op| op.supports(element)).map(move |&op| (element, op))
            })
            .collect();
        if pairs.is_empty() {
            Err(Error::other(format!("{} has no operator {}", elements[0], ops[0])))
        } else {
            Ok(pairs)
        }
    }
}

/// Reads `4096`, `4K`, `4 KiB`, `0.5m` and the like.
pub fn parse_size(text: &str) -> Result<usize, String> {
    // With no unit, a point may be there to group thousands.
    let is_ambiguous = text.contains('.') && !text.contains(['k', 'K', 'm', 'M', 'g', 'G']);
    match parse_size::Config::new().with_binary().parse_size(text.trim()) {
        Ok(size) if size <= MAX_BYTES && !is_ambiguous => Ok(size as usize),
        _ => Err("expected a size up to 1024G, such as 4096, 400K or 32M".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_as_people_type_them() {
        for text in ["4096", "4K", "4k", " 4 KiB ", "4KB", "4096B", "4_096"] {
            assert_eq!(parse_size(text), Ok(4096), "{text}");
        }
        assert_eq!(parse_size("0.5M"), Ok(512 << 10));
        for text in ["", "K", "-1", "4,096", "4.096", "4T", "9999G", "nan"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
