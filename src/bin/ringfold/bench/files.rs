//! Reading the files that users name.

use std::{fs::File, io::Read, path::Path};

use ringfold::{Error, Result};

pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::other(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() as u64 > limit {
        bail!("{} is over the limit of {limit} bytes", path.display());
    }
    Ok(bytes)
}

/// UTF-8, or what a byte-order mark says.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path, limit)?).0.into_owned())
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, bytes)
        .map_err(|error| Error::other(format!("cannot write {}: {error}", path.display())))
}
