//! The results of an earlier run, as `--json` printed them; see `docs/benchmarking.md`.

use std::path::Path;

use ringfold::{Error, Result};
use serde_json::{Deserializer, Value};

use super::files;

/// The version of the lines. Those with none are of version 0, which has no spread.
pub const FORMAT: u64 = 2;

const MAX_BYTES: u64 = 256 << 20;

/// What was measured. Two lines are comparable only if all of these are equal.
const WORK: [&str; 16] = [
    "kernel",
    "collective",
    "ranks",
    "transport",
    "memory",
    "fold",
    "count",
    "type",
    "op",
    "root",
    "features",
    "depth",
    "nodes",
    "entry",
    "threads",
    "set",
];

/// How it was done. These choose among several lines of the same work, and otherwise may differ.
const WAY: [&str; 5] = ["shader", "algorithm", "tune", "bytes", "adapter"];

pub struct Baseline(Vec<Value>);

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path, MAX_BYTES)?)
            .map_err(|problem| Error::other(format!("the baseline {} {problem}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut lines = Vec::new();
        for value in Deserializer::from_str(text).into_iter() {
            match value.map_err(|error| format!("is not the output of --json: {error}"))? {
                Value::Array(values) => lines.extend(values),
                value => lines.push(value),
            }
        }
        for (number, line) in (1..).zip(&lines) {
            if let Some(format) =
                line.get("format").filter(|format| format.as_u64().is_none_or(|format| format > FORMAT))
            {
                return Err(format!("has format {format}, and this ringfold reads up to {FORMAT}"));
            }
            if !line["time_us"].as_f64().is_some_and(|time| time > 0.0) {
                return Err(format!("has no time_us above 0 in result {number}"));
            }
        }
        lines.iter_mut().for_each(migrate);
        if lines.is_empty() { Err("is empty".into()) } else { Ok(Self(lines)) }
    }

    /// The last result of the same work as `line`, unless there are several ways of which none is its own. If those of the same
    /// work all measured something else, the error says what.
    pub fn find(&self, line: &Value) -> Result<Option<&Value>, String> {
        let same_work = Vec::from_iter(
            self.0.iter().filter(|old| WORK.iter().all(|&key| is_same(&old[key], &line[key]))),
        );
        let mut found = Vec::from_iter(same_work.iter().copied().filter(|old| unlike(old, line).is_none()));
        if let Some(reason) = same_work.last().and_then(|old| unlike(old, line)).filter(|_| found.is_empty())
        {
            return Err(reason);
        }
        for key in WAY {
            if found.iter().any(|old| !is_same(&old[key], &found[0][key])) {
                found.retain(|old| is_same(&old[key], &line[key]));
            }
        }
        Ok(found.pop())
    }
}

/// In format 1, a shader's buffers were restored only if its settings say so.
fn migrate(line: &mut Value) {
    if line["kernel"] == "shader" && line["format"] == 1 {
        line["restored"] =
            line["set"].as_object_mut().and_then(|settings| settings.remove("restore")).is_some().into();
    }
}

/// Why the times of two lines of the same work cannot be compared.
fn unlike(old: &Value, new: &Value) -> Option<String> {
    // Another driver for the same adapter may be just what is being tried.
    let adapter = |line: &Value| {
        line["adapter"].as_str().and_then(|text| text.split(", driver").next()).map(String::from)
    };
    let differs = |key: &str| !old[key].is_null() && !new[key].is_null() && old[key] != new[key];
    match () {
        () if adapter(old) != adapter(new) => {
            Some(format!("is from the adapter {}, and this run is on {}", old["adapter"], new["adapter"]))
        }
        () if differs("timer") => {
            Some(format!("has times from {}, and this run from {}", old["timer"], new["timer"]))
        }
        () if new["kernel"] == "shader" && differs("bytes") => {
            Some(format!("moved {} bytes, and this run moves {}", old["bytes"], new["bytes"]))
        }
        () if differs("restored") && old["restored"] == true => {
            Some("restored the shader's inputs, and this run does not".into())
        }
        () if differs("restored") => {
            Some("timed the shader on its own output, and this run restores its inputs".into())
        }
        () => None,
    }
}

/// Numbers and paths are the same however they are written.
pub fn is_same(one: &Value, other: &Value) -> bool {
    let numbers = |text: &str| {
        Option::<Vec<f64>>::from_iter(
            text.split("..").flat_map(|part| part.split(',')).map(|own| own.trim().parse().ok()),
        )
    };
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, own)| other.get(key).is_some_and(|other| is_same(own, other)))
        }
        (Value::String(one), Value::String(other)) if one != other => match numbers(one) {
            Some(own) => Some(own) == numbers(other) && one.contains("..") == other.contains(".."),
            None => {
                files::is_same(one.trim_start_matches('@').as_ref(), other.trim_start_matches('@').as_ref())
            }
        },
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_finds_the_same_work_and_never_guesses_between_ways() {
        let line = |shader: &str, threads: u32, time: u32| json!({"shader": shader, "threads": threads, "time_us": time});
        let baseline = Baseline(vec![line("a", 1, 1), line("b", 1, 2), line("a", 2, 3), line("a", 1, 4)]);
        let found = |shader, threads| {
            baseline.find(&line(shader, threads, 0)).unwrap().map(|old| old["time_us"].as_u64().unwrap())
        };
        assert_eq!([found("a", 1), found("./b", 1), found("renamed", 2)], [4, 2, 3].map(Some));
        assert_eq!([found("c", 1), found("a", 3)], [None; 2]);
    }

    #[test]
    fn files_that_are_no_baseline_say_why() {
        for (text, why) in [
            (" \n", "is empty"),
            ("# a table", "not the output of --json"),
            ("{\"time_us\": 1}\n{\"time_us\": 1", "line 2"),
            ("[{\"time_us\": 1}, 7]", "in result 2"),
            ("{\"format\": 3, \"time_us\": 1}", "has format 3"),
        ] {
            assert!(Baseline::parse(text).is_err_and(|problem| problem.contains(why)), "{text}");
        }
    }
}
