//! Checking and saving what a shader writes.

use std::path::PathBuf;

use clap::Args;
use ringfold::{Error, Gpu, Result};

use super::{contents::Fill, inputs::named_text, loaded::Loaded, plan::Plan};

#[derive(Args)]
pub struct Outputs {
    /// Compare a buffer, after one run, with a file: numbers in .txt, .csv, .tsv or .json, or else raw bytes.
    #[arg(long, value_name = "BINDING=FILE", value_parser = named_text)]
    expect: Vec<(String, String)>,
    /// Compare what the shader writes with what this one writes from the same inputs.
    #[arg(long, value_name = "FILE.wgsl")]
    pub same_as: Option<PathBuf>,
    /// How far floats may differ in those: by this times their magnitude, or by this if that is under 1.
    #[arg(long, default_value_t = 0.0, value_parser = parse_epsilon)]
    epsilon: f64,
    /// Write a buffer, after one run, to a file of those kinds.
    #[arg(long, value_name = "BINDING=FILE", value_parser = named_text)]
    pub save: Vec<(String, String)>,
}

fn parse_epsilon(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("expected a number of 0 or more, such as 1e-6")
}

impl Outputs {
    /// `loaded` has run once. Returns how many numbers are wrong, if any were checked.
    pub fn check(
        &self,
        gpu: &Gpu,
        plan: &Plan<'_>,
        loaded: &Loaded,
        other: Option<&Plan<'_>>,
    ) -> Result<Option<usize>> {
        let index_of = |flag: &str, name: &str| {
            let slot = plan.shader.binding(flag, name)?.slot;
            Ok::<_, Error>(plan.shader.bindings.iter().take_while(|binding| binding.slot != slot).count())
        };
        let mut wrong = None;
        let mut compare = |index: usize, expected: &[u8], source: &str| {
            let (count, first) =
                plan.buffers[index].0.compare(&loaded.buffers[index].to_vec()?, expected, self.epsilon);
            first.inspect(|first| eprintln!("ringfold: {first}, as in {source}"));
            *wrong.get_or_insert(0) += count;
            Ok::<_, Error>(())
        };
        for (name, file) in &self.expect {
            let (index, file) = (index_of("--expect", name)?, file.trim_start_matches('@'));
            compare(index, &plan.buffers[index].0.contents(&Fill::read(file.as_ref())?, 0)?, file)?;
        }
        if let Some(other) = other {
            let (theirs, pairs) = (Loaded::new(gpu, other, false)?, shared_outputs(plan, other)?);
            theirs.run()?;
            for (index, their_index) in pairs {
                compare(index, &theirs.buffers[their_index].to_vec()?, &other.shader.name)?;
            }
        }
        for (name, file) in &self.save {
            let index = index_of("--save", name)?;
            plan.buffers[index]
                .0
                .save(file.trim_start_matches('@').as_ref(), &loaded.buffers[index].to_vec()?)?;
        }
        Ok(wrong)
    }
}

/// For each buffer that the other shader writes: the indices of its binding in both.
fn shared_outputs(plan: &Plan<'_>, other: &Plan<'_>) -> Result<Vec<(usize, usize)>> {
    let mut pairs = Vec::new();
    for (their_index, (theirs, _)) in
        other.buffers.iter().enumerate().filter(|(_, (extent, _))| extent.binding.is_written)
    {
        let (name, (group, number)) = (&theirs.binding.name, theirs.binding.slot);
        let same = plan
            .buffers
            .iter()
            .position(|(own, _)| own.binding.slot == (group, number) && own.bytes() == theirs.bytes());
        let missing = || {
            Error::other(format!(
                "{} writes {name}, of {} bytes at {group}:{number}, and {} has none of that size there",
                other.shader.name,
                theirs.bytes(),
                plan.shader.name
            ))
        };
        pairs.push((same.ok_or_else(missing)?, their_index));
    }
    if pairs.is_empty() {
        bail!("{} writes no buffer, so there is nothing to compare", other.shader.name);
    }
    Ok(pairs)
}
