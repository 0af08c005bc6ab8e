//! What a rank says about its call before any result is written; see `docs/wire-format.md`.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::{ElementType, ReduceOp, element::Item, reduce::OpName, schedule::Collective};

/// Codes from here up are records, by size, and custom operators, by hash.
const CUSTOM: u64 = 1 << 63;

/// The fields that must be equal on all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Signature {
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
    /// The first field that differs. A rank that refuses its call has filled in only the first three.
    pub(super) fn difference(&self, other: &Self, refused: bool) -> Option<&'static str> {
        const FIELDS: [&str; 9] = [
            "group",
            "call number",
            "collective",
            "type",
            "operator",
            "count",
            "root",
            "algorithm",
            "layout",
        ];
        let [own, other]: [[u64; 9]; 2] = bytemuck::cast([*self, *other]);
        (0..if refused { 3 } else { 9 }).find(|&field| own[field] != other[field]).map(|field| FIELDS[field])
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(&collective) = Collective::ALL.get(self.collective as usize) else {
            return write!(f, "unknown collective {}", self.collective);
        };
        write!(f, "{collective}(")?;
        if collective == Collective::Group {
            write!(f, "size {}, stride {}, ", self.count, self.root)?;
        } else if collective != Collective::Barrier {
            if collective != Collective::AllGatherV {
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
            f.write_str(if self.algorithm == 0 { "" } else { "ordered, " })?;
        }
        if matches!(collective, Collective::Reduce | Collective::Broadcast) {
            write!(f, "root {}, ", self.root)?;
        }
        if self.layout != 0 {
            write!(f, "layout {:08x}, ", self.layout as u32)?;
        }
        write!(f, "call {}", self.sequence)?;
        if self.group != 0 {
            write!(f, " of group {:08x}", self.group as u32)?;
        }
        f.write_str(")")
    }
}
