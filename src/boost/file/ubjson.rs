//! Universal Binary JSON, draft 12. A value is a marker and then its bytes, big-endian.

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor,
    value::{Error, StrDeserializer},
};

use super::value::{Value, Wholes};
use crate::ElementType;

/// A model has 9 levels.
const MAX_DEPTH: usize = 32;

pub(super) fn encode(value: &Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(value, &mut bytes);
    bytes
}

/// XGBoost takes lengths only in this form.
fn write_long(value: i64, bytes: &mut Vec<u8>) {
    bytes.push(b'L');
    bytes.extend(value.to_be_bytes());
}

fn write_text(text: &str, bytes: &mut Vec<u8>) {
    write_long(text.len() as i64, bytes);
    bytes.extend(text.as_bytes());
}

fn write(value: &Value<'_>, bytes: &mut Vec<u8>) {
    let mut open = |start: &[u8], len: usize| {
        bytes.extend(start);
        write_long(len as i64, bytes);
    };
    match value {
        Value::Object(entries) => {
            bytes.push(b'{');
            for (key, value) in entries {
                write_text(key, bytes);
                write(value, bytes);
            }
            bytes.push(b'}');
        }
        Value::List(items) => {
            open(b"[#", items.len());
            items.iter().for_each(|item| write(item, bytes));
        }
        Value::Text(text) => {
            bytes.push(b'S');
            write_text(text, bytes);
        }
        Value::Whole(whole) => write_long(*whole, bytes),
        Value::Floats(values) => {
            open(b"[$d#", values.len());
            bytes.extend(values.iter().flat_map(|value| value.to_be_bytes()));
        }
        Value::Wholes(Wholes { values, kind }) => {
            // Only bytes can be unsigned. XGBoost keeps wider ones' bits in the signed type.
            let marker = if *kind == ElementType::U8 { b'U' } else { b"iIlL"[kind.size().ilog2() as usize] };
            open(&[b'[', b'$', marker, b'#'], values.len());
            values.iter().for_each(|value| bytes.extend(&value.to_be_bytes()[8 - kind.size()..]));
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut reader = Reader { rest: bytes, depth: 0, implied: None };
    let value = T::deserialize(&mut reader).and_then(|value| match reader.rest.len() {
        0 => Ok(value),
        extra => Err(Error::custom(format!("{extra} bytes follow the document"))),
    });
    value.map_err(|error| Error::custom(format!("{error}, at byte {}", bytes.len() - reader.rest.len())))
}

struct Reader<'de> {
    rest: &'de [u8],
    depth: usize,
    /// In a container with a type, the next value's marker.
    implied: Option<u8>,
}

impl<'de> Reader<'de> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (bytes, rest) =
            self.rest.split_first_chunk().ok_or_else(|| Error::custom("the file ends early"))?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// Passes over `marker`, if that is next.
    fn skips(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn whole(&mut self, marker: u8) -> Result<i64, Error> {
        Ok(match marker {
            b'i' => i8::from_be_bytes(self.take()?).into(),
            b'U' => u8::from_be_bytes(self.take()?).into(),
            b'I' => i16::from_be_bytes(self.take()?).into(),
            b'l' => i32::from_be_bytes(self.take()?).into(),
            b'L' => i64::from_be_bytes(self.take()?),
            _ => return Err(Error::custom(format!("the marker {marker:#04x} is out of place"))),
        })
    }

    /// A number of things that have at least a byte each.
    fn len(&mut self) -> Result<usize, Error> {
        let [marker] = self.take()?;
        let len = self.whole(marker)?;
        let left = self.rest.len();
        (usize::try_from(len).ok().filter(|&len| len <= left)).ok_or_else(|| {
            Error::custom(format!("the file ends early: a length is {len}, and {left} bytes are left"))
        })
    }

    fn text(&mut self) -> Result<&'de str, Error> {
        let len = self.len()?;
        let (bytes, rest) = self.rest.split_at(len);
        self.rest = rest;
        str::from_utf8(bytes).map_err(Error::custom)
    }

    /// Reads the rest of an array or an object, which `end` closes unless it has a count.
    fn container<T>(
        &mut self,
        end: u8,
        visit: impl FnOnce(&mut Items<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::custom(format!("it is nested more than {MAX_DEPTH} deep")));
        }
        let marker = self.skips(b'$').then(|| self.take().map(|[marker]| marker)).transpose()?;
        let left = self.skips(b'#').then(|| self.len()).transpose()?;
        // Values with no bytes would let a short file take any time.
        if marker.is_some_and(|marker| left.is_none() || b"ZTF".contains(&marker)) {
            return Err(Error::custom("a container has a type that needs no bytes, or a type and no count"));
        }
        let mut items = Items { reader: self, marker, left, end };
        let value = visit(&mut items)?;
        if items.has_next() {
            return Err(Error::custom("an array is longer than it should be"));
        }
        self.depth -= 1;
        Ok(value)
    }
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let [marker] = self.implied.take().map_or_else(|| self.take(), |marker| Ok([marker]))?;
        match marker {
            b'Z' => visitor.visit_unit(),
            b'T' | b'F' => visitor.visit_bool(marker == b'T'),
            b'd' => visitor.visit_f32(f32::from_be_bytes(self.take()?)),
            b'D' => visitor.visit_f64(f64::from_be_bytes(self.take()?)),
            b'C' => visitor.visit_char(self.take::<1>()?[0].into()),
            b'S' => visitor.visit_borrowed_str(self.text()?),
            b'[' => self.container(b']', |items| visitor.visit_seq(items)),
            b'{' => self.container(b'}', |items| visitor.visit_map(items)),
            _ => visitor.visit_i64(self.whole(marker)?),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.implied.is_none() && self.skips(b'Z') {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    marker: Option<u8>,
    /// `None` until `end` is met, if there is no count.
    left: Option<usize>,
    end: u8,
}

impl<'de> Items<'_, 'de> {
    fn has_next(&mut self) -> bool {
        if self.left.is_none() && self.reader.skips(self.end) {
            self.left = Some(0);
        }
        self.left != Some(0)
    }

    fn value<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.left = self.left.map(|left| left - 1);
        self.reader.implied = self.marker;
        seed.deserialize(&mut *self.reader)
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.has_next().then(|| self.value(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.has_next().then(|| seed.deserialize(StrDeserializer::new(self.reader.text()?))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value(seed)
    }
}
