//! What a rank says about its call before any result is written; see `CONTRIBUTING.md`.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::{ElementType, ReduceOp, element::Item, reduce::OpName, schedule::Collective};

/// Codes from here up are records, by size, and custom operators, by hash.
const CUSTOM: u64 = 1 << 63;

/// The fields that must be equal on all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Signature {
    pub group: u64,
    pub sequence: u64,
    pub collective: u64,
    pub item: u64,
    pub op: u64,
    pub count: u64,
    pub root: u64,
    pub algorithm: u64,
    /// A hash of what else shapes the call, such as the lengths of fused tensors; 0 if nothing does.
    pub layout: u64,
}

/// 64-bit FNV-1a, which unlike the standard hasher is the same in every build.
pub(super) fn hash(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub(super) fn hash_numbers(numbers: impl IntoIterator<Item = u64>) -> u64 {
    hash(&numbers.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
}

pub(super) fn item_code(item: Item) -> u64 {
    match item {
        Item::Element(element) => element as u64,
        Item::Record(size) => CUSTOM | size as u64,
    }
}

pub(super) fn op_code(op: &OpName) -> u64 {
    match op {
        OpName::Builtin(op) => *op as u64,
        OpName::Custom(text) => CUSTOM | hash(text.as_bytes()),
    }
}

impl Signature {
    pub(super) const FIELDS: [&str; 9] =
        ["group", "call number", "collective", "type", "operator", "count", "root", "algorithm", "layout"];

    /// Of a call that some rank refuses, only this many must be equal.
    pub(super) const FIELDS_OF_REFUSED: usize = 3;

    pub(crate) fn kind(&self) -> Option<Collective> {
        Collective::from_repr(self.collective as usize)
    }

    /// A send and its receive differ in their names, and in the peer that each gives.
    fn comparable(&self) -> Self {
        if self.kind().is_some_and(Collective::is_point_to_point) {
            return Self { collective: Collective::Send as u64, root: 0, ..*self };
        }
        *self
    }

    /// How many fields, from the first, are the same in both.
    pub(super) fn equal_fields(&self, other: &Self) -> usize {
        let [own, other]: [[u64; 9]; 2] = bytemuck::cast([self.comparable(), other.comparable()]);
        own.iter().zip(&other).take_while(|(own, other)| own == other).count()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(collective) = self.kind() else {
            return write!(f, "unknown collective {}", self.collective);
        };
        write!(f, "{collective}(")?;
        if collective == Collective::Group {
            write!(f, "size {}, stride {}, ", self.count, self.root)?;
        } else if collective.moves_data() {
            if !collective.varies() {
                write!(f, "{} x ", self.count)?;
            }
            match ElementType::ALL.get(self.item as usize).filter(|_| self.item < CUSTOM) {
                Some(element) => write!(f, "{element}, ")?,
                None => write!(f, "{}-byte record, ", self.item & !CUSTOM)?,
            }
        }
        if collective.reduces() {
            match ReduceOp::ALL.get(self.op as usize).filter(|_| self.op < CUSTOM) {
                Some(op) => write!(f, "{op}, ")?,
                None => write!(f, "custom operator {:08x}, ", self.op as u32)?,
            }
            f.write_str(["", "ordered, ", "halving, "].get(self.algorithm as usize).unwrap_or(&""))?;
        }
        if self.layout != 0 {
            write!(f, "layout {:08x}, ", self.layout as u32)?;
        }
        match collective {
            Collective::Send => write!(f, "to rank {}", self.root)?,
            Collective::Recv => write!(f, "from rank {}", self.root)?,
            _ if collective.spreads() || collective.collects() => {
                write!(f, "root {}, call {}", self.root, self.sequence)?;
            }
            _ => write!(f, "call {}", self.sequence)?,
        }
        if self.group != 0 {
            write!(f, " of group {:08x}", self.group as u32)?;
        }
        f.write_str(")")
    }
}
