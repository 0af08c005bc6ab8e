//! Variables, and errors that name them.

use std::{env::var_os, ffi::OsString, str::FromStr, sync::OnceLock, time::Duration};

use crate::{Error, Result};

/// Looks a variable up. Tests pass their own.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

/// Open MPI overwrites PMIx's variables when it starts a world of one, so those are as they were before that.
pub(crate) fn process_environment(name: &str) -> Option<String> {
    static PMIX: OnceLock<[(&str, Option<OsString>); 2]> = OnceLock::new();
    let pmix = PMIX.get_or_init(|| ["PMIX_RANK", "PMIX_NAMESPACE"].map(|name| (name, var_os(name))));
    let value =
        pmix.iter().find(|known| known.0 == name).map_or_else(|| var_os(name), |known| known.1.clone());
    value.map(|value| value.to_string_lossy().into_owned())
}

pub(super) fn problem(variable: &'static str, problem: String) -> Error {
    Error::Environment { variable, problem }
}

impl Environment<'_> {
    /// An empty variable counts as unset, which is how shells and manifests often unset one.
    pub(super) fn text(self, name: &str) -> Option<String> {
        self.0(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn has(self, name: &str) -> bool {
        self.text(name).is_some()
    }

    pub(super) fn parsed<T: FromStr>(self, variable: &'static str, expected: &str) -> Result<Option<T>> {
        self.checked(variable, |text| text.parse().map_err(|_| format!("is not {expected}")))
    }

    pub(super) fn checked<T, E: std::fmt::Display>(
        self,
        variable: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let parse =
            |text: String| parse(&text).map_err(|why| problem(variable, format!("is {text:?}, which {why}")));
        self.text(variable).map(parse).transpose()
    }

    pub(super) fn number(self, variable: &'static str) -> Result<Option<usize>> {
        self.parsed(variable, "a whole number")
    }

    pub(crate) fn switch(self, variable: &'static str) -> Result<Option<bool>> {
        self.checked(variable, |text| match &*text.to_lowercase() {
            "1" | "on" | "true" | "yes" => Ok(true),
            "0" | "off" | "false" | "no" => Ok(false),
            _ => Err("is neither on nor off"),
        })
    }

    pub(crate) fn timeout(self) -> Result<Option<Duration>> {
        const VARIABLE: &str = "RINGFOLD_TIMEOUT";
        let positive = |seconds: f64| {
            let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
            timeout.ok_or_else(|| {
                problem(
                    VARIABLE,
                    format!("is {seconds}, and must be a number of seconds above 0 and under 1e19"),
                )
            })
        };
        self.parsed(VARIABLE, "a number of seconds")?.map(positive).transpose()
    }
}
