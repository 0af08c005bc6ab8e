//! A shader's text.

use std::{io, ops::Range, path::Path};

use ringfold::{Error, Result};

use super::number::Number;
use crate::bench::files;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Source {
    /// The file, as the user named it.
    pub name: String,
    pub text: String,
}

/// A declaration `const NAME: TYPE = VALUE;`.
pub struct Constant {
    pub name: String,
    value: Range<usize>,
    is_bool: bool,
}

impl Source {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        if path != Path::new("-") {
            return Ok(Self { name: path.display().to_string(), text: files::read_text(path, MAX_BYTES)? });
        }
        let name = "standard input";
        Ok(Self {
            name: name.into(),
            text: files::text_of(&files::read_from(Ok(io::stdin()), name, MAX_BYTES)?),
        })
    }

    /// The text with spaces in place of its comments.
    pub fn code(&self) -> String {
        let mut bytes = self.text.clone().into_bytes();
        let (mut at, mut depth, mut is_in_line) = (0, 0, false);
        while at < bytes.len() {
            let blanks = match &bytes[at..] {
                [b'\n', ..] => {
                    is_in_line = false;
                    0
                }
                _ if is_in_line => 1,
                [b'/', b'*', ..] => {
                    depth += 1;
                    2
                }
                [b'*', b'/', ..] if depth > 0 => {
                    depth -= 1;
                    2
                }
                [b'/', b'/', ..] if depth == 0 => {
                    is_in_line = true;
                    2
                }
                _ => usize::from(depth > 0),
            };
            bytes[at..at + blanks].fill(b' ');
            at += blanks.max(1);
        }
        String::from_utf8(bytes).expect("comments are whole characters")
    }

    /// For a compiler's report.
    pub fn refused(&self, report: &str) -> Error {
        let is_directive = |line: &str| {
            ["#", "import ", "@if", "{{", "${"].iter().any(|start| line.trim().starts_with(start))
        };
        let hint = self.code().lines().position(is_directive).map(|line| {
            format!(
                "\nLine {} is for a preprocessor. Run that first, and pipe its output to `ringfold bench shader -`.",
                line + 1
            )
        });
        Error::other(format!(
            "{} does not compile:\n{}{}",
            self.name,
            report.trim_end(),
            hint.unwrap_or_default()
        ))
    }

    /// Those outside functions. naga keeps none that has an abstract type, so they come from the text.
    pub fn constants(&self) -> Vec<Constant> {
        let code = self.code();
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let (mut depth, mut counted) = (0, 0);
        let declared = |(at, keyword): (usize, &str)| {
            let before = &code[std::mem::replace(&mut counted, at)..at];
            depth += before.matches('{').count() as isize - before.matches('}').count() as isize;
            let start = at + keyword.len();
            let is_keyword = !code[..at].ends_with(is_word) && code[start..].starts_with(char::is_whitespace);
            let (head, value) =
                code[start..].split_once(';')?.0.split_once('=').filter(|_| is_keyword && depth == 0)?;
            let (name, kind) = head.split_once(':').unwrap_or((head, ""));
            let is_bool = kind.trim() == "bool" || ["true", "false"].contains(&value.trim());
            let first = start + head.len() + 1;
            Some(Constant { name: name.trim().into(), value: first..first + value.len(), is_bool })
        };
        code.match_indices("const").filter_map(declared).collect()
    }

    /// Each line stays where it is, and the constant keeps its type.
    pub fn set(&mut self, constant: &Constant, number: Number) {
        let old = &self.text[constant.value.clone()];
        let new = if constant.is_bool {
            format!("(({old}) && false) || bool({number})")
        } else {
            format!("({old}) * 0 + ({number})")
        };
        self.text.replace_range(constant.value.clone(), &new);
    }
}
