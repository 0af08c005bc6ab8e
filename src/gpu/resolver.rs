//! Assembling a kernel from its file and the modules that it imports.
//!
//! The directives are `#import`, `#needs`, `#if`, `#elif`, `#else` and `#endif`; `CONTRIBUTING.md` defines
//! them. Every line of the result remembers where it came from.

use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::sources::{ENTRY_POINTS, File, MODULES};
use super::version::knows_directive;
use crate::{Error, Result, fault};

/// A flag, or a constant with its value. Conditions test both, and a constant also becomes a `const`.
pub(crate) type Define<'a> = (&'a str, Option<u32>);

#[derive(Debug, Default)]
pub struct Source {
    pub text: String,
    /// For each line of `text`, its file and its line there. Generated lines have none.
    pub origins: Vec<Option<(&'static File, usize)>>,
}

/// `preamble` goes first, so that its lines keep their numbers.
pub(crate) fn assemble(preamble: &str, entry_point: &str, defines: &[Define<'_>]) -> Result<Source> {
    assemble_file(preamble, find(ENTRY_POINTS, "kernel", entry_point)?, defines)
}

/// A module and all that it imports, for a caller's own shaders.
pub(crate) fn module_text(name: &str) -> Result<String> {
    Ok(assemble_file("", find(MODULES, "module", name)?, &[])?.text)
}

fn assemble_file(preamble: &str, first: &'static File, defines: &[Define<'_>]) -> Result<Source> {
    let mut files = vec![first];
    let (mut directives, mut body) = (Source::default(), Source::default());
    preamble.lines().for_each(|line| directives.push(line, None));
    for &(name, value) in defines {
        value.inspect(|value| body.push(&format!("const {name} = {value}u;"), None));
    }
    let mut next = 0;
    while let Some(&file) = files.get(next) {
        next += 1;
        body.push("", None);
        body.push(&format!("// ---- {}", file.path), None);
        for (number, line) in active_lines(file, defines)? {
            if let Some(names) = line.strip_prefix("#import ") {
                for name in names.split(", ") {
                    let module = find(MODULES, "module", name).map_err(|error| at(file, number, error))?;
                    files.extend(
                        Some(module).filter(|module| files.iter().all(|known| known.path != module.path)),
                    );
                }
            } else if line.starts_with("enable ") {
                if knows_directive(line) {
                    directives.push(line, Some((file, number)));
                }
            } else if !line.starts_with("#needs ") {
                body.push(line, Some((file, number)));
            }
        }
        if file.name == "faults" {
            fault::wgsl_constants().for_each(|line| body.push(&line, None));
        }
    }
    directives.text += &body.text;
    directives.origins.extend(body.origins);
    Ok(directives)
}

fn find(files: &'static [File], what: &str, name: &str) -> Result<&'static File> {
    files.iter().find(|file| file.name == name).ok_or_else(|| {
        let names: Vec<_> = files.iter().map(|file| file.name).collect();
        Error::invalid(format!("there is no {what} {name:?}; there are {}", names.join(", ")))
    })
}

fn at(file: &File, number: usize, problem: impl std::fmt::Display) -> Error {
    Error::Device { message: format!("{}:{number}: {problem}", file.path) }
}

/// One `#if` that is open.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Sought,
    Passed,
}

/// The lines that the conditions leave, with their numbers.
pub fn active_lines(file: &File, defines: &[Define<'_>]) -> Result<Vec<(usize, &'static str)>> {
    let (mut lines, mut open) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(file.text.lines()) {
        let (word, condition) = line.split_once(' ').unwrap_or((line, ""));
        let earlier = match word {
            "#if" => Branch::Sought,
            "#elif" | "#else" | "#endif" => {
                open.pop().ok_or_else(|| at(file, number, format!("{word} has no #if")))?
            }
            _ => {
                lines.extend(open.iter().all(|&branch| branch == Branch::Taken).then_some((number, line)));
                continue;
            }
        };
        match earlier {
            _ if word == "#endif" => {}
            Branch::Sought if word == "#else" || holds(condition, defines) => open.push(Branch::Taken),
            Branch::Sought => open.push(Branch::Sought),
            Branch::Taken | Branch::Passed => open.push(Branch::Passed),
        }
    }
    if open.is_empty() { Ok(lines) } else { Err(at(file, file.text.lines().count(), "an #if has no #endif")) }
}

fn holds(condition: &str, defines: &[Define<'_>]) -> bool {
    let value =
        |name: &str| defines.iter().find(|define| define.0 == name).map_or(0, |define| define.1.unwrap_or(1));
    let term = |term: &str| match (term.split_once(" == "), term.strip_prefix('!')) {
        (Some((name, number)), _) => value(name).to_string() == number,
        (None, Some(name)) => value(name) == 0,
        (None, None) => value(term) != 0,
    };
    condition.split(" | ").any(|terms| terms.split(" & ").all(term))
}

impl Source {
    fn push(&mut self, line: &str, origin: Option<(&'static File, usize)>) {
        self.text.extend([line, "\n"]);
        self.origins.push(origin);
    }

    pub(crate) fn parse(&self) -> Result<naga::Module> {
        naga::front::wgsl::parse_str(&self.text)
            .map_err(|error| self.error(error.location(&self.text), error.message().into()))
    }

    pub(crate) fn validate(
        &self,
        module: &naga::Module,
        allowed: Capabilities,
    ) -> Result<naga::valid::ModuleInfo> {
        Validator::new(ValidationFlags::all(), allowed).validate(module).map_err(|error| {
            let (location, message) = explain(&error, &self.text);
            self.error(location, message)
        })
    }

    fn error(&self, location: Option<naga::SourceLocation>, message: String) -> Error {
        let line = location.map(|location| location.line_number as usize);
        match line.and_then(|line| Some((line, *self.origins.get(line - 1)?))) {
            Some((_, Some((file, number)))) => at(file, number, message),
            // A caller's text comes first.
            Some((line, None)) => Error::Device { message: format!("line {line}: {message}") },
            None => Error::Device { message },
        }
    }
}

/// The innermost place that a validation error names, and all its causes.
pub(crate) fn explain(
    error: &naga::WithSpan<naga::valid::ValidationError>,
    text: &str,
) -> (Option<naga::SourceLocation>, String) {
    let causes =
        std::iter::successors(Some(error.as_inner() as &dyn std::error::Error), |cause| cause.source());
    let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    (error.spans().last().map(|(span, _)| span.location(text)), message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(text: &'static str, defines: &[Define<'_>]) -> Result<String> {
        let lines = active_lines(&File { name: "test", path: "test.wgsl", text }, defines)?;
        Ok(lines.iter().map(|(number, line)| format!("{number}{line} ")).collect())
    }

    #[test]
    fn conditions_nest_and_take_one_branch() {
        let text = "a\n#if A & !B | N == 8\nb\n#if C\nc\n#endif\n#elif A\nd\n#else\ne\n#endif\nf";
        assert_eq!(kept(text, &[("C", None)]).unwrap(), "1a 10e 12f ");
        assert_eq!(kept(text, &[("A", None), ("C", None)]).unwrap(), "1a 3b 5c 12f ");
        assert_eq!(kept(text, &[("A", None), ("B", Some(2))]).unwrap(), "1a 8d 12f ");
        assert_eq!(kept(text, &[("A", Some(0)), ("N", Some(8))]).unwrap(), "1a 3b 12f ");
    }

    #[test]
    fn unbalanced_conditions_are_refused() {
        assert!(kept("a\n#else", &[]).unwrap_err().to_string().contains("test.wgsl:2: #else has no #if"));
        assert!(kept("#if A\na", &[]).unwrap_err().to_string().contains("no #endif"));
    }

    #[test]
    fn an_error_names_the_file_and_the_line() {
        let place = |name: &str, part: &str| {
            let file = ENTRY_POINTS.iter().chain(MODULES).find(|file| file.name == name).unwrap();
            format!("{}:{}:", file.path, 1 + file.text.lines().position(|line| line.contains(part)).unwrap())
        };
        let sizes = [("WORKGROUP_SIZE", Some(64)), ("ROWS", Some(4))];
        let error = assemble("", "reset_rows", &sizes[..1]).unwrap().parse().unwrap_err().to_string();
        assert!(error.contains(&place("reset_rows", "* ROWS + local")), "{error}");

        let defines = [("TEAM_SIZE", Some(64)), sizes[1], ("BIN_BITS", Some(8)), ("SUBGROUPS", None)];
        let source = assemble("", "partition_workgroup", &defines).unwrap();
        let error = source.validate(&source.parse().unwrap(), Capabilities::empty()).unwrap_err().to_string();
        assert!(error.contains(&place("partition_workgroup", "subgroupExclusiveAdd")), "{error}");
    }
}
