//! Parsed statements, as plain data.

use std::collections::BTreeMap;

use super::ast::{Expr, Query};

/// One statement of a script.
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
    /// `UNCACHE TABLE`, or without a name `CLEAR CACHE`.
    Uncache {
        name: Option<String>,
        if_exists: bool,
    },
    Refresh(String),
    Truncate(String),
    Analyze(String),
    /// `SET key = value`. Without a value it shows that setting, and without a key it shows all.
    Set(Option<String>, Option<String>),
    /// `SET` of a variable.
    Define {
        name: String,
        value: String,
    },
}

/// `CREATE TABLE`, or `CREATE TEMPORARY VIEW … USING`, which is a view of files.
#[derive(Default)]
pub(crate) struct NewTable {
    pub name: String,
    /// The name and the type of each listed column, as text.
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

/// `CREATE VIEW … AS query`.
pub(crate) struct NewView {
    pub name: String,
    /// The names that the view gives its columns, if it lists any.
    pub columns: Vec<String>,
    pub query: Box<Query>,
    /// The query as it was written.
    pub text: String,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// Where an insertion's rows go.
#[derive(Clone, Default)]
pub(crate) struct Target {
    pub name: String,
    /// The table's columns that the rows fill, in order. If none is listed, they fill all.
    pub columns: Vec<String>,
    pub by_name: bool,
    /// The partition columns that have one value for all rows.
    pub fixed: Vec<(String, Expr)>,
    pub overwrites: bool,
}

/// What `SHOW` lists. Columns and partitions are those of the named table.
pub(crate) enum Shown {
    Tables,
    Views,
    Functions,
    Columns(String),
    Partitions(String),
}

impl NewTable {
    /// The listed columns, as the option `schema` takes them. The text is empty if there are none.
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
