//! Parsed statements, as plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ast::{Expr, ExprWithAlias, Query};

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
    DescribeFunction(String),
    Summarize(Box<Query>),
    Copy(CopyTo),
    /// `USE` of the only database.
    UseDefault,
    CreateFunction(NewFunction),
    DropFunction {
        name: String,
        is_temporary: bool,
        if_exists: bool,
    },
    Declare(NewVariables),
    /// `SET VARIABLE`.
    Assign(Assignment),
    DropVariable {
        name: String,
        if_exists: bool,
    },
    Execute(Immediate),
    /// `SET` of the text that replaces `${name}`.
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

/// `COPY (query) TO 'path' (options)`.
pub(crate) struct CopyTo {
    pub query: Box<Query>,
    pub path: String,
    pub partition_by: Vec<String>,
    /// The other options, by their names in lower case.
    pub options: BTreeMap<String, String>,
}

/// `CREATE FUNCTION … RETURN body`.
pub(crate) struct NewFunction {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub returns: Returns,
    /// An expression, or the query of a function that returns a table.
    pub body: String,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// A parameter of a function, as it was written. The catalog stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parameter {
    pub name: String,
    pub data_type: String,
    pub default: Option<String>,
}

/// What a function gives. The catalog stores this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Returns {
    /// A value, with its type if that is declared.
    Value(Option<String>),
    /// A table, with the name and the type of each column if those are declared.
    Table(Vec<(String, String)>),
}

/// `DECLARE names type DEFAULT value`, which may lack the type or the value.
pub(crate) struct NewVariables {
    pub names: Vec<String>,
    pub data_type: Option<String>,
    pub default: Option<Box<Expr>>,
    pub or_replace: bool,
}

/// New values for variables: the columns of the one row of `query`.
pub(crate) struct Assignment {
    pub names: Vec<String>,
    pub query: Box<Query>,
}

/// `EXECUTE IMMEDIATE text INTO variables USING arguments`.
pub(crate) struct Immediate {
    pub text: Box<Expr>,
    pub into: Vec<String>,
    pub arguments: Vec<ExprWithAlias>,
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
            format!("{} {data_type}", super::in_backticks(name))
        };
        self.columns
            .iter()
            .map(column)
            .collect::<Vec<_>>()
            .join(", ")
    }
}
