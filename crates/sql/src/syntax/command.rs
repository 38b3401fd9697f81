//! What a statement says.

use std::collections::BTreeMap;

use super::ast::{Expr, Query};
use crate::write::PartitionOverwriteMode;

pub(crate) enum Command {
    Query(Box<Query>),
    Explain(Box<Query>),
    ExplainAnalyze(Box<Query>),
    CreateTable(NewTable),
    CreateView(NewView),
    Insert(Target, Box<Query>),
    Drop {
        name: String,
        is_view: bool,
        if_exists: bool,
    },
    Show(Shown),
    Describe {
        name: String,
        is_extended: bool,
    },
    DescribeQuery(Box<Query>),
    Cache {
        name: String,
        is_lazy: bool,
        query: Option<Box<Query>>,
    },
    /// One table, or all.
    Uncache {
        name: Option<String>,
        if_exists: bool,
    },
    Refresh(String),
    Truncate(String),
    Analyze(String),
    Set(Option<String>, Option<String>),
    /// `SET` of a variable.
    Define {
        name: String,
        value: String,
    },
}

#[derive(Default)]
pub(crate) struct NewTable {
    pub name: String,
    /// Names and types.
    pub columns: Vec<(String, String)>,
    pub format: Option<String>,
    pub options: BTreeMap<String, String>,
    pub location: Option<String>,
    pub partition_by: Vec<String>,
    pub query: Option<Box<Query>>,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub(crate) struct NewView {
    pub name: String,
    pub columns: Vec<String>,
    pub query: Box<Query>,
    pub text: String,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// Where an insertion's rows go.
#[derive(Clone, Default)]
pub(crate) struct Target {
    pub name: String,
    /// The table's columns that they fill, in order. With none, they fill all.
    pub columns: Vec<String>,
    pub by_name: bool,
    /// The partition columns that have one value for all rows.
    pub fixed: Vec<(String, Expr)>,
    pub overwrites: bool,
    /// Without it, the table's option or the session's setting decides.
    pub partition_overwrite_mode: Option<PartitionOverwriteMode>,
}

pub(crate) enum Shown {
    Tables,
    Views,
    Functions,
    Columns(String),
    Partitions(String),
}

impl NewTable {
    /// Its listed columns, as the option `schema` takes them. It is empty if there are none.
    pub fn schema(&self) -> String {
        let column = |(name, data_type): &(String, String)| {
            format!("`{}` {data_type}", name.replace('`', "``"))
        };
        self.columns
            .iter()
            .map(column)
            .collect::<Vec<_>>()
            .join(", ")
    }
}
