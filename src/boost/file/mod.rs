//! XGBoost's model files.

mod json;
mod read;
mod ubjson;
mod value;
mod write;

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use super::Model;
use crate::{Error, Result, error::check_limit};

const MAX_BYTES: u64 = 4 << 30;

/// What some editors put before UTF-8.
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The two encodings of XGBoost's model document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text.
    Json,
    /// Universal Binary JSON, which is faster to read.
    Ubjson,
}

/// The format that a file's first bytes announce, and those after any byte order mark.
fn sniff(bytes: &[u8]) -> Result<(Format, &[u8]), String> {
    match bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start() {
        [] => Err("is empty".into()),
        [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'#', ..] => Ok((Format::Ubjson, bytes)),
        text @ [b'{', ..] if text.get(1) != Some(&0) => Ok((Format::Json, text)),
        [b'{', ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("is in UTF-16; save it as UTF-8".into()),
        [0x80, 2..=5, ..] => Err("is a pickle; load it in Python, and call `save_model`".into()),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => Err("is compressed; unpack it first".into()),
        [b'[', ..] => Err("is a list, as from XGBoost's `dump_model`; write it with `save_model`".into()),
        _ => Err(
            "is neither JSON nor UBJSON; if it is in XGBoost's old binary format, have XGBoost save it again"
                .into(),
        ),
    }
}

/// Keeps the kind of an error, and names its file.
fn about(action: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display())).into()
}

impl Model {
    /// Reads a file of ringfold's or of XGBoost's, in either format, whatever its name. It may have up to 4 GiB.
    ///
    /// # Errors
    /// [`BadModel`](Error::BadModel) for a damaged file, and for `gblinear`, vector leaves or an unknown objective;
    /// [`Other`](Error::Other) with an [`io::Error`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = about("read", path);
        let bad = |problem| Error::BadModel { file: path.display().to_string(), problem };
        let file = File::open(path).map_err(&failed)?;
        check_limit("the size of a model file in bytes", file.metadata().map_err(&failed)?.len(), MAX_BYTES)?;
        let mut reader = BufReader::new(file).take(MAX_BYTES);
        sniff(reader.fill_buf().map_err(&failed)?).map_err(bad)?;
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map_err(&failed)?;
        Self::decode(&bytes).map_err(bad)
    }

    /// Like [`load`](Self::load), for a file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(|problem| Error::BadModel { file: "the model file".into(), problem })
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let document = match sniff(bytes)? {
            (Format::Json, text) => json::parse(text).map_err(|error| error.to_string()),
            (Format::Ubjson, bytes) => ubjson::parse(bytes).map_err(|error| error.to_string()),
        };
        let document =
            document.map_err(|error| format!("is damaged, or is not an XGBoost model: {error}"))?;
        read::model(document).map_err(|error| format!("cannot be used: {error}"))
    }

    /// Writes JSON if the name ends in `.json`, and otherwise UBJSON, as XGBoost does. A file of that name is replaced only once
    /// the new one is whole, and on the disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let bytes = self.to_bytes(if is_json { Format::Json } else { Format::Ubjson });
        check_limit("the size of a model file in bytes", bytes.len() as u64, MAX_BYTES)?;
        replace(path, &bytes).map_err(about("write", path))
    }

    /// The contents of its file. Equal models give equal bytes.
    pub fn to_bytes(&self, format: Format) -> Vec<u8> {
        let document = write::document(self);
        match format {
            Format::Json => serde_json::to_vec(&document).expect("its keys are strings"),
            Format::Ubjson => ubjson::encode(&document),
        }
    }
}

/// A link goes on pointing to the file, and the file keeps its permissions.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let target = || fs::read_link(path).map_or(path.into(), |target| path.with_file_name("").join(target));
    let path = path.canonicalize().or_else(|_| std::path::absolute::<PathBuf>(target()))?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a device has nothing to lose, and must not be replaced.
        return fs::write(path, bytes);
    }
    let folder = path.parent().unwrap_or(&path);
    let mut new =
        tempfile::Builder::new().prefix(".ringfold").make_in(folder, |name| File::create_new(name))?;
    old.map_or(Ok(()), |old| new.as_file().set_permissions(old.permissions()))?;
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|failed| failed.error)
}
