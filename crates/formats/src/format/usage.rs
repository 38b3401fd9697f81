//! How much of a column a query looks at.

use serde::{Deserialize, Serialize};

/// What a query needs of one column's values. A reader may put anything of the column's type in the
/// place of the rest, or ignore this and give all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Usage {
    /// Every value.
    #[default]
    Values,
    /// Only the least and the greatest value, in whichever rows.
    Extremes,
    /// Only these fields of a struct, by their names in any case, and so much of each.
    Fields(Vec<(String, Usage)>),
}
