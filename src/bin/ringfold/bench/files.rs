//! The files that users name.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::Path,
};

use ringfold::{Error, Result};

pub fn read_from(source: io::Result<impl Read>, name: impl Display, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (source.and_then(|source| source.take(limit + 1).read_to_end(&mut bytes)))
        .map_err(|error| Error::other(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > limit {
        bail!("{name} is over the limit of {limit} bytes");
    }
    Ok(bytes)
}

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_from(File::open(path), path.display(), limit)
}

/// UTF-8, or what a byte-order mark says.
pub fn text_of(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    read(path, limit).map(|bytes| text_of(&bytes))
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, bytes)
        .map_err(|error| Error::other(format!("cannot write {}: {error}", path.display())))
}

/// Whether two names lead to one file, which need not exist.
pub fn is_same(one: &Path, other: &Path) -> bool {
    let whole =
        |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.into());
    whole(one) == whole(other)
}
