//! What each write does to a set of rows.

use serde::{Deserialize, Serialize};

pub const PARTITIONS: i64 = 4;

/// An id that no other row has, and its partition.
pub type Row = (i64, i64);
/// The rows of a table or folder, in order. `None` if there is no such table or folder.
pub type State = Option<Vec<Row>>;

/// What a test writes to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Folder,
    Table,
}

/// What a write does to the rows that are there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Append,
    Overwrite,
    /// Overwrites the partitions that get rows.
    OverwritePartitions,
    /// Overwrites partition 1, which may get no rows.
    OverwriteOne,
    Truncate,
    Replace,
    Drop,
}

/// One write, with the rows that it adds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub subject: Subject,
    pub kind: Kind,
    pub rows: Vec<Row>,
}

impl Subject {
    /// The kinds of write that this subject takes.
    pub fn kinds(self) -> &'static [Kind] {
        use Kind::*;
        match self {
            Self::Folder => &[Append, Overwrite, OverwritePartitions, Truncate],
            Self::Table => &[
                Append,
                Overwrite,
                OverwritePartitions,
                OverwriteOne,
                Truncate,
                Replace,
                Drop,
            ],
        }
    }
}

impl Write {
    /// The state after this write. `None` if the write cannot be done to `state`.
    pub fn apply(&self, state: &State) -> Option<State> {
        if state.is_none() && self.subject == Subject::Table && self.kind != Kind::Replace {
            return None;
        }
        let mut rows = state.clone().unwrap_or_default();
        match self.kind {
            Kind::Append => {}
            Kind::Overwrite | Kind::Truncate | Kind::Replace => rows.clear(),
            Kind::OverwritePartitions => {
                rows.retain(|(_, old)| self.rows.iter().all(|(_, new)| new != old))
            }
            Kind::OverwriteOne => rows.retain(|(_, partition)| *partition != 1),
            Kind::Drop => return Some(None),
        }
        rows.extend(&self.rows);
        rows.sort_unstable();
        Some(Some(rows))
    }
}
