//! The numbers in a shader's buffers.

use std::fmt;

use naga::{Scalar, ScalarKind};
use ringfold::f16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// Takes WGSL's own spellings too, such as `0xff`, `7u`, `1.5f` and `true`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let plain = text.trim().to_lowercase().replace('_', "");
        let integer = match (&*plain, plain.trim_end_matches(['u', 'i'])) {
            ("true" | "false", _) => Some((plain == "true").into()),
            (_, digits) => {
                digits.strip_prefix("0x").map_or(digits.parse(), |hex| i128::from_str_radix(hex, 16)).ok()
            }
        };
        let float =
            || plain.parse().or_else(|_| plain.trim_end_matches(['f', 'h']).parse()).ok().map(Self::Float);
        integer.map(Self::Integer).or_else(float).ok_or_else(|| format!("{:?} is not a number", text.trim()))
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// `bytes` start with one `scalar`.
    pub fn read(scalar: Scalar, bytes: &[u8]) -> Self {
        let (width, mut word) = (usize::from(scalar.width), [0; 8]);
        word[..width].copy_from_slice(&bytes[..width]);
        let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * width);
        match (scalar.kind, width) {
            (ScalarKind::Float, 2) => Self::Float(f16::from_bits(bits as u16).into()),
            (ScalarKind::Float, 4) => Self::Float(f32::from_bits(bits as u32).into()),
            (ScalarKind::Float, _) => Self::Float(f64::from_bits(bits)),
            (ScalarKind::Sint, _) => Self::Integer(((bits as i64) << unused >> unused).into()),
            _ => Self::Integer(bits.into()),
        }
    }

    /// Floats are rounded. Fails if the number is out of the type's range, or is a fraction for an integer.
    pub fn write(self, scalar: Scalar, bytes: &mut [u8]) -> Result<(), String> {
        let (width, value) = (usize::from(scalar.width), self.to_f64());
        let bits = match (scalar.kind, width, self) {
            (ScalarKind::Float, 2, _) => f16::from_f64(value).to_bits().into(),
            (ScalarKind::Float, 4, _) => (value as f32).to_bits().into(),
            (ScalarKind::Float, ..) => value.to_bits(),
            (.., Self::Integer(integer)) => integer as u64,
            _ => value as i128 as u64,
        };
        bytes[..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        let fits = match (Self::read(scalar, bytes), self) {
            (Self::Float(stored), _) => stored.is_finite() == value.is_finite(),
            (stored, Self::Integer(_)) => stored == self,
            (stored, Self::Float(_)) => stored.to_f64() == value,
        };
        if fits { Ok(()) } else { Err(format!("{self} does not fit in {}", type_name(scalar))) }
    }
}

pub fn type_name(scalar: Scalar) -> String {
    let letter = match scalar.kind {
        ScalarKind::Float => 'f',
        ScalarKind::Sint => 'i',
        _ => 'u',
    };
    format!("{letter}{}", 8 * scalar.width)
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_people_type_them_are_stored_or_refused() {
        let stored = |text: &str, scalar| {
            let mut bytes = [0; 8];
            Number::parse(text)?.write(scalar, &mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        for text in ["255", " 0xFF ", "255u", "2_5_5", "2.55e2", "+255"] {
            assert_eq!(stored(text, Scalar::U32), Ok(255), "{text}");
        }
        assert_eq!(stored("-2i", Scalar::I32), Ok(0xffff_fffe));
        assert_eq!(stored("18446744073709551615", Scalar::U64), Ok(u64::MAX));
        assert_eq!(
            [stored("1.5f", Scalar::F32), stored("1.5h", Scalar::F16), stored("inf", Scalar::F32)],
            [0x3fc0_0000, 0x3e00, 0x7f80_0000].map(Ok)
        );
        for (text, scalar) in [
            ("-1", Scalar::U32),
            ("0.5", Scalar::I32),
            ("2147483648", Scalar::I32),
            ("nan", Scalar::U32),
            ("1e39", Scalar::F32),
            ("u", Scalar::U32),
        ] {
            assert!(stored(text, scalar).is_err(), "{text}");
        }
    }
}
