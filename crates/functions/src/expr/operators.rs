//! The binary operators that an expression may have. Each travels as its position in a list.

use datafusion_expr::Operator::{self, *};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub(super) const ALL: [Operator; 25] = [
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    IsDistinctFrom,
    IsNotDistinctFrom,
    And,
    Or,
    Plus,
    Minus,
    Multiply,
    Divide,
    Modulo,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    BitwiseShiftLeft,
    BitwiseShiftRight,
    StringConcat,
    RegexMatch,
    RegexIMatch,
    RegexNotMatch,
    RegexNotIMatch,
];

pub(super) fn serialize<S: Serializer>(
    operator: &Operator,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let position = ALL.iter().position(|known| known == operator);
    position
        .ok_or_else(|| ser::Error::custom(format!("the operator {operator} cannot be sent")))?
        .serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Operator, D::Error> {
    let position = usize::deserialize(deserializer)?;
    ALL.get(position)
        .copied()
        .ok_or_else(|| de::Error::custom("an unknown operator"))
}
