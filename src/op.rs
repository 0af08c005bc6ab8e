//! The built-in reduce operators.

use strum::VariantArray;

use crate::ElementType;

/// How the ranks' values are combined. Partial results are rounded to the element's own type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ReduceOp {
    /// The sum. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Prod,
    /// The least value. Any NaN gives NaN, and -0 is less than +0.
    Min,
    /// The greatest value. Any NaN gives NaN, and +0 is greater than -0.
    Max,
    /// The sum over the group's size; floats only. Finite values give a finite mean.
    Mean,
    /// The sum of each rank's value squared. One rank alone still squares.
    SquareSum,
    /// 1 where every value is non-zero, else 0; integers only.
    LogicalAnd,
    /// 1 where any value is non-zero, else 0; integers only.
    LogicalOr,
    /// Bitwise and; integers only.
    BitAnd,
    /// Bitwise or; integers only.
    BitOr,
    /// Bitwise exclusive or; integers only.
    BitXor,
    /// No data moves: each rank keeps its own values, or its own part of them.
    Local,
}

impl ReduceOp {
    /// Every operator. The position in this list is the operator's code on the wire.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether `element` has this operator.
    pub const fn supports(self, element: ElementType) -> bool {
        match self {
            Self::Sum | Self::Prod | Self::Min | Self::Max | Self::SquareSum | Self::Local => true,
            Self::Mean => element.is_float(),
            Self::LogicalAnd | Self::LogicalOr | Self::BitAnd | Self::BitOr | Self::BitXor => {
                !element.is_float()
            }
        }
    }

    /// Whether the values of one rank alone are already the result.
    pub(crate) fn keeps_lone_input(self) -> bool {
        !matches!(self, Self::SquareSum | Self::LogicalAnd | Self::LogicalOr)
    }
}
