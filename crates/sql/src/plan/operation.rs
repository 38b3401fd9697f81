//! What a step of a plan can do.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Fields, SchemaRef};
use fatwood_formats::{Files, internal::typed::Shape};

use super::{Plan, Slot};
use crate::parser::ast::{
    Expr, ExprWithAlias, GroupByWithModifier, OrderByExpr, Query, SelectItem,
};

/// A source of rows, or what a step does to the rows of the step before it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    // Sources, which have no input.
    /// The rows of files.
    Read(FileSource),
    /// The table or view of this name.
    Table(String),
    /// The table or view of this name, or else the files at this path.
    TableOrPath(String),
    /// The numbers from `start` up to but not including `end`.
    Range {
        start: i64,
        end: i64,
        step: i64,
        /// The number of partitions, unless the size is to decide it.
        partitions: Option<usize>,
    },
    /// A query in SQL.
    Sql {
        query: Box<Query>,
        /// What relative paths start from, if not the working folder.
        folder: Option<String>,
    },
    /// The query of `CREATE TEMPORARY VIEW`.
    TemporaryView(TemporaryView),
    /// Rows of text, as `SHOW` and `DESCRIBE` give them.
    Listing {
        names: Vec<String>,
        rows: Vec<Vec<String>>,
    },
    /// A program's own records. `rows` is a slot among the side table's computed rows.
    Records { schema: SchemaRef, rows: Slot },
    /// The rows of a cached DataFrame. `rows` is a slot among the side table's computed rows.
    Cached {
        schema: SchemaRef,
        rows: Slot,
        /// The names of the columns, which may repeat, unlike those of `schema`.
        names: Vec<String>,
        /// The origin that each column had before it was cached.
        origins: Vec<Option<Origin>>,
    },

    // Steps that change the columns.
    /// Computes these items in place of the present columns.
    Project(Vec<SelectItem>),
    /// Adds a column, or replaces the one of that name.
    WithColumn { name: String, value: Box<Expr> },
    /// Gives one column another name.
    Rename { old: String, new: String },
    /// Gives the rows a table name, or none if `table` is empty. Any `columns` rename the columns
    /// by position.
    Alias { table: String, columns: Vec<String> },
    /// Leaves out these columns.
    Drop(Vec<Expr>),
    /// Replaces nulls in `columns`, or with none listed in every column of the value's kind.
    FillNulls {
        columns: Vec<String>,
        value: Box<Expr>,
    },
    /// Moves these columns after the others, as a partitioned table has them.
    ColumnsLast(Vec<String>),
    /// Gives the rows the columns and types of the table that they are inserted into.
    FitToTable(TableColumns),
    /// Selects and checks the columns that a Rust type reads.
    FitToRecord(RecordType),

    // Steps that choose and order rows.
    /// Keeps the rows that meet a condition.
    Filter(Box<Expr>),
    /// Leaves out the rows with nulls in `columns`, or with none listed in all columns.
    DropNulls { columns: Vec<String>, how: Missing },
    /// Keeps one of the rows that agree on these columns, or with none listed on all columns.
    Distinct(Vec<String>),
    /// Keeps each row with the probability `fraction`.
    Sample { fraction: f64, seed: u64 },
    /// Sorts all rows by these keys.
    Sort(Vec<OrderByExpr>),
    /// Sorts each partition by these keys, and moves no row to another.
    SortPartitions(Vec<OrderByExpr>),
    /// Keeps the order of the rows, whatever the later steps need.
    InOrder,
    /// Keeps this many rows.
    Limit(usize),
    /// Skips this many rows.
    Offset(usize),

    // Steps that group and reshape rows.
    /// Gives a row for each group.
    Aggregate(Aggregation),
    /// Gives a row for each group, with a column for each of `values` and each aggregate.
    Pivot {
        keys: Vec<ExprWithAlias>,
        column: Box<Expr>,
        values: Vec<ExprWithAlias>,
        aggregates: Vec<ExprWithAlias>,
    },
    /// Turns each of `columns` into a row, with its name under `name` and its value under `value`.
    Unpivot {
        kept: Vec<ExprWithAlias>,
        columns: Vec<ExprWithAlias>,
        name: String,
        value: String,
    },

    // Steps that say how the rows are spread over tasks.
    /// Shuffles the rows by `keys`, or evenly if there are none.
    Repartition { partitions: usize, keys: Vec<Expr> },
    /// Joins neighbouring partitions until there are at most this many.
    Coalesce(usize),
    /// Names a strategy for the next join, in lower case.
    Hint(String),

    // Steps that read a second plan.
    /// Pairs the rows with those of `right`.
    Join {
        right: RightInput,
        kind: Join,
        constraint: Constraint,
    },
    /// Pairs each row with the rows that `right` gives for it. `right` may use the row's columns.
    LateralJoin {
        right: Box<Query>,
        kind: Join,
        constraint: Constraint,
    },
    /// A union, an intersection or a difference, whose columns are matched by position.
    Combine {
        right: RightInput,
        how: SetOperation,
        keeps_repeats: bool,
    },
    /// A union whose columns are matched by name.
    UnionByName {
        right: RightInput,
        allows_missing: bool,
    },
    /// A union by name in which a column that is text on either side is text.
    FollowedBy(RightInput),

    // Steps that call a closure of the program.
    /// Computes the columns that a closure chooses from the schema. The slot is among the side
    /// table's choosers.
    ChooseColumns(Slot),
    /// Passes the RDD of batches through a closure. `transform` is a slot among the side table's
    /// transforms.
    TransformBatches {
        transform: Slot,
        /// The columns that the closure gives. `None` if they are those of its input.
        schema: Option<SchemaRef>,
    },
}

/// A hash of the step that made a column, and of the name that the step gave it. It is the same
/// each time that step is analysed.
pub(crate) type Origin = u64;

/// Files as a table.
#[derive(Clone, Debug)]
pub(crate) struct FileSource {
    pub files: Files,
    /// The table's name, if it has one.
    pub table: Option<String>,
    /// Whether the session's options apply, as they do to all but the catalog's tables.
    pub takes_defaults: bool,
    /// How many rows the table had, in how many bytes, when `ANALYZE TABLE` last ran.
    pub counted: Option<(u64, u64)>,
}

impl FileSource {
    /// A text that is the same for two sources if they name the same paths, format and options.
    pub fn key(&self) -> String {
        self.files.key()
    }
}

impl From<Files> for FileSource {
    fn from(files: Files) -> Self {
        Self {
            files,
            table: None,
            takes_defaults: true,
            counted: None,
        }
    }
}

impl PartialEq for FileSource {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
            && self.table == other.table
            && self.takes_defaults == other.takes_defaults
            && self.counted == other.counted
    }
}

/// A temporary view that is written in SQL.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TemporaryView {
    pub name: String,
    pub query: Box<Query>,
    /// The column names that the query gave when the view was made.
    pub selected: Vec<String>,
    /// The view's own names for its columns, if it gives any.
    pub columns: Vec<String>,
    /// The value that each `:name` had when the view was made.
    pub parameters: BTreeMap<String, Expr>,
    /// The database that was the current one then.
    pub database: String,
}

/// `SELECT items GROUP BY keys`. With no keys and no aggregate among the items, it is a projection.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Aggregation {
    pub keys: Vec<Expr>,
    /// The columns of the result. They include any keys that it shows.
    pub items: Vec<SelectItem>,
    /// `ROLLUP` or `CUBE`, if the rows are grouped by several sets of the keys.
    pub sets: Option<GroupByWithModifier>,
}

/// How inserted rows fill the columns of a table.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableColumns {
    /// All the table's columns.
    pub schema: Fields,
    /// The columns that the rows fill, in order. If none is listed, they fill all that are not
    /// fixed.
    pub listed: Vec<String>,
    /// Whether the rows' own names say which columns they fill.
    pub by_name: bool,
    /// The partition columns that have one value for all rows, as a slot among the side table's
    /// partition values.
    pub fixed: Slot,
    /// The value of each column that has a default, by its name in lower case.
    pub defaults: BTreeMap<String, Expr>,
    /// The names of the `NOT NULL` columns, in lower case.
    pub required: Vec<String>,
    /// Whether the fields of a struct are matched by name where they share one, as in a Delta table.
    pub matches_fields_by_name: bool,
}

/// What serde tells of the Rust type of a Dataset's records.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecordType {
    /// The type's name in Rust, for messages.
    pub name: &'static str,
    pub shape: Shape,
    /// The type in Arrow's terms, unless only its values can tell that.
    pub declared: Option<DataType>,
}

/// The second input of a join or a set operation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RightInput {
    pub plan: Plan,
    /// The side table that the slots of `plan` refer to, as a slot among the nested side tables.
    pub side_table: Slot,
}

/// What decides which rows of a join match.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constraint {
    None,
    On(Box<Expr>),
    /// Columns of both sides, each of which the result shows once, first.
    Using(Vec<String>),
    /// `USING` with every name that both sides have.
    Natural,
}

/// How the rows of two inputs with the same columns are combined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SetOperation {
    Union,
    Intersect,
    Except,
}

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Join {
    /// Each pair of a left row and a right row that match.
    #[default]
    Inner,
    /// The pairs that match, and each left row that has no match, with nulls on the right.
    Left,
    /// The pairs that match, and each right row that has no match, with nulls on the left.
    Right,
    /// The pairs that match, and each row of either side that has no match, with nulls on the other
    /// side.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have no match.
    Anti,
}

/// Which rows [`DataFrame::drop_nulls`](crate::DataFrame::drop_nulls) leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// The rows with a null in any of the columns.
    #[default]
    Any,
    /// The rows with a null in every one of the columns.
    All,
}
