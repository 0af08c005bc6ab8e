//! What a program and its environment ask for.

/// The builder's options, and a way to look variables up.
pub(crate) struct Wishes<'a> {
    pub name: Option<&'a str>,
    pub devices: Option<&'a str>,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl Wishes<'_> {
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.trim().is_empty())
    }
}

pub(super) fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|entry| !entry.is_empty())
}
