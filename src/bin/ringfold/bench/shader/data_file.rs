//! Files that hold a buffer's contents.

use std::{collections::BTreeSet, path::Path};

use naga::{Scalar, ScalarKind};
use npyz::{DType, Endianness, NpyFile, Order, TypeChar, WriterBuilder};
use ringfold::{Error, Result};
use serde_json::Value;

use super::number::Number;
use crate::bench::{files, room};

const MAX_BYTES: u64 = 4 << 30;

const TEXT: [&str; 3] = ["txt", "csv", "tsv"];

/// Formats that are not read: an extension, and how such a file starts.
const OTHERS: [(&str, &[u8]); 12] = [
    ("npz", b"PK\x03\x04"),
    ("pt", b"PK\x03\x04"),
    ("xlsx", b"PK\x03\x04"),
    ("gz", b"\x1f\x8b\x08"),
    ("parquet", b"PAR1"),
    ("arrow", b"ARROW1"),
    ("h5", b"\x89HDF"),
    ("gguf", b"GGUF"),
    ("png", b"\x89PNG"),
    ("jpg", b"\xff\xd8\xff\xe0"),
    ("pkl", b"\x80\x04\x95"),
    // Its length comes first.
    ("safetensors", b"\0\0\0\0{\""),
];

const KINDS: &str = "ringfold has .npy, .csv, .tsv, .txt, .json, and bare bytes as .bin";

#[derive(Clone)]
pub enum Data {
    /// All the numbers, with no padding. An array of three axes also has the first two.
    Numbers(Vec<Number>, Option<[usize; 2]>),
    /// The buffer itself.
    Bytes(Vec<u8>),
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn read(path: &Path) -> Result<Data> {
    let (bytes, extension) = (files::read(path, MAX_BYTES)?, extension(path));
    let starts_as = |(name, start): &(&str, &[u8])| {
        bytes.get(if *name == "safetensors" { 4 } else { 0 }..).is_some_and(|own| own.starts_with(start))
    };
    let other = OTHERS
        .iter()
        .find(|other| other.0 == extension)
        .or_else(|| OTHERS.iter().find(|other| starts_as(other)));
    let is_text = || {
        files::text_of(&bytes).chars().all(|letter| letter.is_ascii_graphic() || letter.is_ascii_whitespace())
    };
    let numbers = match (&*extension, other) {
        _ if extension == "npy" || bytes.starts_with(b"\x93NUMPY") => from_npy(&bytes),
        ("bin" | "raw", _) => return Ok(Data::Bytes(bytes)),
        (_, Some((name, _))) => Err(format!(" is in the format {name}; {KINDS}")),
        ("json", _) => from_json(&files::text_of(&bytes)),
        _ if TEXT.contains(&&*extension) => from_table(&files::text_of(&bytes), extension == "txt"),
        _ if !bytes.is_empty() && is_text() => {
            Err(format!(" is text, so its name must say how to read it; {KINDS}"))
        }
        _ => return Ok(Data::Bytes(bytes)),
    };
    let sides = NpyFile::new(&bytes[..]).ok().and_then(|file| match *file.shape() {
        [height, width, _] => Some([height as usize, width as usize]),
        _ => None,
    });
    numbers
        .map(|numbers| Data::Numbers(numbers, sides))
        .map_err(|problem| Error::other(format!("{}{problem}", path.display())))
}

/// Errors go on from the file's name. A list that `is_loose` may have brackets, blank lines, and a comma at a line's end.
fn from_table(text: &str, is_loose: bool) -> Result<Vec<Number>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = if is_loose { text.replace(['[', ']'], " ") } else { text };
    if let Some(line) = text.trim_end().lines().position(|line| !is_loose && line.trim().is_empty()) {
        return Err(format!(":{}: a cell is empty", line + 1));
    }
    if !is_loose {
        check_rows(&text)?;
    }
    let delimiter = [b';', b'\t', b','].into_iter().find(|&own| text.contains(char::from(own)));
    let mut reader = csv::ReaderBuilder::new();
    reader
        .has_headers(false)
        .comment(Some(b'#'))
        .flexible(true)
        .trim(csv::Trim::All)
        .delimiter(delimiter.unwrap_or(b','));
    let mut numbers = Vec::new();
    for record in reader.from_reader(text.trim_end_matches(['\n', ' ']).as_bytes()).records() {
        let record = record.map_err(|error| format!(": {error}"))?;
        let at_line =
            |problem: String| format!(":{}: {problem}", record.position().map_or(0, csv::Position::line));
        for (index, cell) in record.iter().enumerate() {
            if cell.is_empty() && !(is_loose && index + 1 == record.len()) {
                return Err(at_line("a cell is empty".into()));
            }
            if cell.contains(',') {
                return Err(at_line(format!(
                    "{cell:?} has a comma, which may group thousands or be a decimal point; write it with none"
                )));
            }
            let has_spaces = is_loose || delimiter.is_none();
            for word in cell
                .split(|letter: char| has_spaces && letter.is_whitespace())
                .filter(|word| !word.is_empty())
            {
                numbers.push(Number::parse(word).map_err(at_line)?);
            }
        }
    }
    Ok(numbers)
}

/// Refuses a table whose cells are all numbers, and not the ones that were meant.
fn check_rows(text: &str) -> Result<(), String> {
    let cells = |line| str::split(line, [',', '\t']);
    if let [first, second] = Vec::from_iter(text.lines().take(2))[..]
        && cells(first).enumerate().all(|(index, cell)| cell == index.to_string())
        && cells(second).all(|cell| cell.contains('.'))
    {
        return Err(format!(
            ":1: {first:?} may be pandas's heading; save with header=False, or write 0 as 0.0"
        ));
    }
    let commas = BTreeSet::from_iter(text.trim_end().lines().map(|line| line.matches(',').count()));
    if commas == [0, 1].into() && !text.contains(['.', ' ']) {
        return Err(" has a comma in only some lines, which may be a decimal point; write it as a dot".into());
    }
    Ok(())
}

fn from_json(text: &str) -> Result<Vec<Number>, String> {
    let mut waiting = vec![serde_json::from_str(text).map_err(|error| format!(" is not JSON: {error}"))?];
    let mut numbers = Vec::new();
    while let Some(value) = waiting.pop() {
        match value {
            Value::Array(items) => waiting.extend(items.into_iter().rev()),
            Value::Object(_) => return Err(" has an object, and must have only lists and numbers".into()),
            other => numbers.push(
                Number::parse(other.as_str().unwrap_or(&other.to_string()))
                    .map_err(|problem| format!(": {problem}"))?,
            ),
        }
    }
    Ok(numbers)
}

/// In row-major order, whatever the file's.
fn from_npy(bytes: &[u8]) -> Result<Vec<Number>, String> {
    let file = NpyFile::new(bytes).map_err(|error| format!(" is not a NumPy array: {error}"))?;
    let refused = format!(" has the type {}, and must have plain integers or floats", file.dtype().descr());
    let DType::Plain(kind) = file.dtype() else { return Err(refused) };
    let scalar = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, width @ (2 | 4 | 8)) => Scalar { kind: ScalarKind::Float, width: width as u8 },
        (TypeChar::Int, width) => Scalar { kind: ScalarKind::Sint, width: width as u8 },
        (TypeChar::Uint | TypeChar::Bool, width) => Scalar { kind: ScalarKind::Uint, width: width as u8 },
        _ => return Err(refused),
    };
    let width = usize::from(scalar.width);
    let (len, is_column_major) = (file.len() as usize, file.order() == Order::Fortran);
    let axes = Vec::from_iter(
        file.shape()
            .iter()
            .zip(file.strides())
            .rev()
            .map(|(&side, &stride)| (side as usize, stride as usize)),
    );
    let data = file.into_inner();
    if Some(data.len()) != len.checked_mul(width) {
        return Err(format!(
            " has {} bytes of data, and its header lists {len} numbers of {width}",
            data.len()
        ));
    }
    room::check_memory(None, len * size_of::<Number>(), 0).map_err(|error| format!(": {error}"))?;
    let number = |index: usize| {
        let transposed = || {
            axes.iter()
                .fold((0, index), |(place, rest), (side, stride)| (place + rest % side * stride, rest / side))
                .0
        };
        let mut own = [0; 8];
        own[..width]
            .copy_from_slice(&data[width * if is_column_major { transposed() } else { index }..][..width]);
        if kind.endianness() == Endianness::Big {
            own[..width].reverse();
        }
        Number::read(scalar, &own)
    };
    Ok((0..len).map(number).collect())
}

/// Refuses a name that promises another format.
pub fn check_name(path: &Path) -> Result<()> {
    let extension = extension(path);
    if OTHERS.iter().any(|other| other.0 == extension) || ["jpeg", "svg", "wgsl"].contains(&&*extension) {
        bail!("--save cannot write {}; {KINDS}", path.display());
    }
    Ok(())
}

/// Writes a file that [`read`] reads back. `numbers` have the `shape`, and are what `bytes` hold.
pub fn write(
    path: &Path,
    bytes: &[u8],
    shape: &[u64],
    numbers: impl FnOnce() -> Vec<(Scalar, Number)>,
) -> Result<()> {
    let listed = |numbers: Vec<(Scalar, Number)>, text: fn(Number) -> String| {
        Vec::from_iter(numbers.into_iter().map(|own| text(own.1)))
    };
    match &*extension(path) {
        "npy" => files::write(path, to_npy(shape, &numbers())?),
        "json" => {
            let text = |number: Number| {
                if number.to_f64().is_finite() { number.to_string() } else { format!("\"{number}\"") }
            };
            files::write(path, format!("[{}]\n", listed(numbers(), text).join(", ")))
        }
        other if TEXT.contains(&other) => {
            files::write(path, listed(numbers(), |number| number.to_string()).join("\n") + "\n")
        }
        _ => files::write(path, bytes),
    }
}

/// Numbers of several types become `float64`.
fn to_npy(shape: &[u64], numbers: &[(Scalar, Number)]) -> Result<Vec<u8>> {
    let first = numbers.first().map(|own| own.0);
    let scalar = first.filter(|&first| numbers.iter().all(|own| own.0 == first)).unwrap_or(Scalar::F64);
    let name = format!("<{}{}", &super::number::type_name(scalar)[..1], scalar.width);
    let mut bytes = Vec::new();
    let options =
        npyz::WriteOptions::new_header_only().dtype(DType::Plain(name.parse().map_err(Error::other)?));
    options.shape(shape).writer(&mut bytes).write_header_only()?;
    for &(_, number) in numbers {
        let mut own = [0; 8];
        if matches!(number, Number::Integer(whole) if scalar == Scalar::F64 && whole as f64 as i128 != whole)
        {
            bail!(
                "{number} does not fit in float64, which .npy needs for numbers of several types; save as .json"
            );
        }
        number.write(scalar, &mut own).map_err(Error::other)?;
        bytes.extend(&own[..scalar.width.into()]);
    }
    Ok(bytes)
}
