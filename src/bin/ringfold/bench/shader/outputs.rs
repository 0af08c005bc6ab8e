//! Checking and saving what a shader writes.

use std::path::Path;

use clap::Args;
use ringfold::Result;

use super::{
    contents::Fill,
    data_file,
    difference::{Changes, Difference, Tolerance},
    inputs::named_text,
    loaded::Loaded,
};

#[derive(Args)]
pub struct Outputs {
    /// Compare a buffer, after one run, with a file: numbers in .npy, .txt, .csv, .tsv or .json, or else raw bytes.
    #[arg(long, value_name = "BINDING=FILE", value_parser = named_file)]
    pub expect: Vec<(String, String)>,
    /// How far floats may differ in a comparison: by this times their magnitude or, if more, times their buffer's usual one.
    #[arg(long, default_value_t = 0.0, value_parser = parse_epsilon)]
    epsilon: f64,
    /// Write a buffer, after one run, to a file of those kinds.
    #[arg(long, value_name = "BINDING=FILE", value_parser = named_file)]
    pub save: Vec<(String, String)>,
}

fn named_file(text: &str) -> Result<(String, String), String> {
    named_text(text).map(|(name, file)| (name, file.trim_start_matches('@').into()))
}

fn parse_epsilon(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("expected a number of 0 or more, such as 1e-6")
}

impl Outputs {
    pub fn tolerance(&self) -> Tolerance {
        Tolerance { epsilon: self.epsilon, greatest_scale: 1.0 }
    }

    /// `loaded` has run once. Returns how many numbers are wrong, if any were checked.
    pub fn check(&self, loaded: &Loaded) -> Result<Option<usize>> {
        let plan = &loaded.plan;
        let named = |flag: &str, name: &str| {
            let slot = plan.shader.binding(flag, name)?.slot;
            let index = plan.find(slot).expect("each binding has contents");
            loaded.read(index).map(|contents| (&plan.buffers[index], contents))
        };
        let mut wrong = None;
        for (name, file) in &self.expect {
            let ((extent, before), after) = named("--expect", name)?;
            let expected = extent.contents(&Fill::File(data_file::read(file.as_ref())?), 0)?;
            let difference = Difference::between(extent, &after, &expected, self.tolerance());
            difference.first.inspect(|first| eprintln!("ringfold: {first}, as in {file}"));
            *wrong.get_or_insert(0) += difference.wrong;
            let mut changes = Changes::default();
            changes.count(extent, before, &expected);
            if difference.wrong == 0 && changes.all > 0 && changes.finite == 0 {
                bail!(
                    "{file} expects nothing of {name} but NaN or infinity, so the comparison shows nothing"
                );
            }
        }
        for (name, file) in &self.save {
            let ((extent, _), after) = named("--save", name)?;
            extent.save(Path::new(file), &after)?;
        }
        Ok(wrong)
    }
}

/// Whether a shader that has run once has left all its bindings as they were.
pub fn has_changed_nothing(loaded: &Loaded) -> Result<bool> {
    for (index, (_, before)) in
        loaded.plan.buffers.iter().enumerate().filter(|(_, (extent, _))| extent.binding.is_written)
    {
        if loaded.read(index)? != *before {
            return Ok(false);
        }
    }
    Ok(true)
}
