//! Parsed statements, as plain data.

use std::{collections::BTreeMap, time::Duration};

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
    Delete(ChosenRows),
    Update(ChosenRows, Vec<NewValue>),
    Merge(Box<Merge>),
    Optimize(Optimization),
    Vacuum {
        name: String,
        retention: Option<Duration>,
        is_dry_run: bool,
    },
    DescribeHistory {
        name: String,
        limit: Option<usize>,
    },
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
    Use(String),
    CreateDatabase {
        name: String,
        if_not_exists: bool,
        notes: Notes,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        /// Whether all that the database holds is dropped with it.
        cascades: bool,
    },
    DescribeDatabase(String),
    /// `ALTER TABLE` or `ALTER VIEW`.
    Alter(String, Alteration),
    AlterDatabase(String, NotesChange),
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
    pub columns: Vec<NewColumn>,
    /// The table of `LIKE`, whose columns and format the new one takes.
    pub like: Option<String>,
    pub notes: Notes,
    pub format: Option<String>,
    pub options: BTreeMap<String, String>,
    pub location: Option<String>,
    pub partition_by: Vec<String>,
    pub query: Option<Box<Query>>,
    pub is_temporary: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// An entry in a list of columns.
#[derive(Clone, Default)]
pub(crate) struct NewColumn {
    pub name: String,
    /// The type as text, which is empty if none is given.
    pub data_type: String,
    pub is_required: bool,
    /// The expression after `DEFAULT`, as text.
    pub default: Option<String>,
    pub comment: Option<String>,
}

/// What a table, a view or a database says of itself. The catalog stores this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notes {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
}

/// A change to [`Notes`].
pub(crate) enum NotesChange {
    Comment(Option<String>),
    Set(BTreeMap<String, String>),
    Unset(Vec<String>),
}

/// What `ALTER TABLE` does.
pub(crate) enum Alteration {
    Rename(String),
    Notes(NotesChange),
    AddColumns(Vec<NewColumn>),
    DropColumns(Vec<String>),
    Column(String, ColumnChange),
    /// The name of a `CHECK` constraint, and its condition as text.
    AddConstraint(String, String),
    DropConstraint {
        name: String,
        if_exists: bool,
    },
    /// `ADD PARTITION` of these columns, or without any `RECOVER PARTITIONS`. Neither has work to do, since
    /// a query finds the partitions by their folders.
    FindPartitions(Vec<String>),
    DropPartitions(Vec<Vec<(String, Expr)>>),
}

/// What `ALTER COLUMN` does.
pub(crate) enum ColumnChange {
    /// The type, which must be the column's own, and any new comment.
    Restate(String, Option<String>),
    Comment(String),
    Default(Option<String>),
    AllowNulls,
    ForbidNulls,
    Rename(String),
}

/// `CREATE VIEW … AS query`.
pub(crate) struct NewView {
    pub name: String,
    /// The names that the view gives its columns, if it lists any.
    pub columns: Vec<String>,
    pub query: Box<Query>,
    /// The query as it was written.
    pub text: String,
    pub notes: Notes,
    /// Whether the view gains and loses columns with its tables, as `WITH SCHEMA EVOLUTION` says.
    pub follows_columns: bool,
    /// Whether this is `ALTER VIEW … AS`, which needs the view to exist.
    pub is_alteration: bool,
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
    /// The condition on the rows that the overwrite replaces, if it has `REPLACE WHERE`.
    pub replace_where: Option<Expr>,
}

/// The rows that a `DELETE` or an `UPDATE` changes.
pub(crate) struct ChosenRows {
    pub table: String,
    /// The name that the statement's expressions have for the table.
    pub alias: String,
    pub condition: Option<Expr>,
}

/// `column = value`.
#[derive(Clone)]
pub struct NewValue {
    /// The column's name, perhaps with the table's alias before it, and with fields after it.
    pub path: Vec<String>,
    /// The value, over the columns of the table and of any source.
    pub value: Expr,
}

/// `MERGE INTO table AS alias USING source AS source_alias ON condition clauses`.
pub struct Merge {
    /// The name or the path of the table that is changed.
    pub table: String,
    /// What the expressions call that table.
    pub alias: String,
    /// The rows that are merged into it.
    pub source: Box<Query>,
    /// What the expressions call those rows.
    pub source_alias: String,
    /// The condition on which two rows match.
    pub on: Expr,
    /// The clauses, of which the first that fits a row counts.
    pub clauses: Vec<MergeClause>,
    /// Whether the table takes the source's columns that it lacks.
    pub evolves_schema: bool,
}

/// `WHEN … AND condition THEN action`.
pub struct MergeClause {
    /// The rows that it is for.
    pub matching: Matching,
    /// What those must fulfil too.
    pub condition: Option<Expr>,
    /// What happens to them.
    pub action: MergeAction,
}

/// Which sides of a `MERGE` have the rows that a clause is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    /// `WHEN MATCHED`.
    Both,
    /// `WHEN NOT MATCHED`.
    OnlySource,
    /// `WHEN NOT MATCHED BY SOURCE`.
    OnlyTarget,
}

/// What a clause of a `MERGE` does. Values make an `INSERT` of a row that only the source has, and otherwise
/// an `UPDATE`.
pub enum MergeAction {
    /// `DELETE`.
    Delete,
    /// `*`.
    SetAll,
    /// Values for the columns that are named.
    Set(Vec<NewValue>),
    /// One value for each of the table's columns.
    SetInOrder(Vec<Expr>),
}

/// `OPTIMIZE table WHERE condition ZORDER BY sort_by`.
pub(crate) struct Optimization {
    pub table: String,
    pub condition: Option<Expr>,
    pub sort_by: Vec<String>,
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

/// What `SHOW` lists. A name beside it is that of a table.
pub(crate) enum Shown {
    Tables {
        only_views: bool,
        database: Option<String>,
        like: Like,
    },
    Databases(Like),
    Functions(Like),
    Columns(String),
    Partitions(String),
    /// The properties of a table, or the one that has a key.
    Properties(String, Option<String>),
    CreateTable(String),
}

/// The pattern after `LIKE` in `SHOW`, if there is one.
pub(crate) type Like = Option<String>;

/// The database that holds the views of `CREATE GLOBAL TEMPORARY VIEW`.
pub(crate) const GLOBAL_VIEWS: &str = "global_temp";

impl NewTable {
    /// The listed columns, as the option `schema` takes them. The text is empty if there are none.
    pub fn schema(&self) -> String {
        let column = |column: &NewColumn| {
            format!("{} {}", super::in_backticks(&column.name), column.data_type)
        };
        self.columns
            .iter()
            .map(column)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Notes {
    /// Makes a change. As in Spark, the property `comment` is the comment.
    pub fn apply(&mut self, change: &NotesChange) {
        match change {
            NotesChange::Comment(comment) => self.comment = comment.clone(),
            NotesChange::Set(properties) => {
                self.properties.extend(properties.clone());
                self.comment = self.properties.remove("comment").or(self.comment.take());
            }
            NotesChange::Unset(keys) => {
                self.properties.retain(|key, _| !keys.contains(key));
                self.comment
                    .take_if(|_| keys.iter().any(|key| key == "comment"));
            }
        }
    }
}
