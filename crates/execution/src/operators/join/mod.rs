//! A hash join of any kind. The left side is the table, and the right streams past it. A join
//! without keys is the case in which all rows have the same one.
//!
//! If the left side does not fit in memory, `overflow` takes over. Inequalities between the sides narrow the
//! pairs that are tried (`band`).

mod band;
mod overflow;
mod probe;
mod table;

use std::{iter, iter::Peekable, sync::Arc};

use arrow::{
    array::{RecordBatch, new_empty_array},
    compute::concat,
    datatypes::{Field, Schema, SchemaRef},
};
use band::Band;
use datafusion_common::Result;
use fatwood_functions::expr::{BoundExpr, Expr, evaluate};
use probe::Probe;
pub(crate) use table::Table;

use crate::{
    batches::{Batches, batch, generated, logical_size, without_slack},
    context::{Memory, TaskContext},
    plan::{Join, JoinKind, Plan, Source},
    select::bind_all,
    team::Team,
};

/// What a table's index may take for each row.
const INDEX_BYTES_PER_ROW: usize = 32;
/// A table numbers its rows with 32 bits.
const MAX_TABLE_ROWS: usize = i32::MAX as usize;

/// The memory that building a table takes, for so many `rows` that have `bytes` in all. They exist twice while
/// they are put in order, or while their texts are indexed.
pub fn table_bytes(bytes: usize, rows: usize) -> usize {
    bytes
        .saturating_mul(2)
        .saturating_add(rows.saturating_mul(INDEX_BYTES_PER_ROW))
}

/// A join, bound for one task.
#[derive(Clone)]
pub(crate) struct HashJoin {
    kind: JoinKind,
    left_keys: Vec<BoundExpr>,
    right_keys: Vec<BoundExpr>,
    /// Whether a null key equals another null key.
    nulls_match: bool,
    filter: Option<Filter>,
    band: Option<Band>,
    left_schema: SchemaRef,
    output: Columns,
    context: TaskContext,
}

/// The columns of a batch that is put together from both sides.
#[derive(Clone)]
struct Columns {
    schema: SchemaRef,
    sources: Vec<Source>,
}

/// The condition that a pair of rows must meet beside having equal keys.
#[derive(Clone)]
struct Filter {
    condition: BoundExpr,
    /// The columns that the condition uses.
    input: Columns,
}

/// What has come of reading the left side.
pub(crate) enum Build {
    Whole(Arc<Table>),
    /// The rows that filled the memory, and the rest of the side.
    TooLarge(Piece, Peekable<Batches>),
}

/// As many rows of the left side as fit in memory.
pub(crate) struct Piece {
    batches: Vec<RecordBatch>,
    memory: Memory,
}

impl HashJoin {
    /// Binds `join`, which is the operator of `plan`.
    pub fn new(join: &Join, plan: &Plan, context: &TaskContext) -> Result<Arc<Self>> {
        let left = &plan.inputs[0].schema;
        let right = &plan.inputs[1].schema;
        let mut filter = None;
        let mut band = None;
        if let Some(condition) = &join.filter {
            filter = Some(Filter::new(condition, left, right, context.partition)?);
            band = Band::of(condition, left, right, context.partition)?;
        }
        Ok(Arc::new(Self {
            kind: join.kind,
            left_keys: bind_all(&join.keys[0], left, context.partition)?,
            right_keys: bind_all(&join.keys[1], right, context.partition)?,
            nulls_match: join.nulls_match,
            filter,
            band,
            left_schema: left.clone(),
            output: Columns {
                schema: plan.schema.clone(),
                sources: join.columns.clone(),
            },
            context: context.clone(),
        }))
    }

    pub fn over(self: Arc<Self>, left: Batches, right: Batches) -> Result<Batches> {
        let build = self.build(left, &Team::alone())?;
        self.finish(build, right)
    }

    /// Reads the left side into a table, if it fits.
    pub fn build(&self, left: Batches, team: &Team) -> Result<Build> {
        let mut left = left.peekable();
        let piece = self.read_piece(&mut left)?;
        if left.peek().is_some() {
            return Ok(Build::TooLarge(piece, left));
        }
        self.table_of(piece, team).map(Build::Whole)
    }

    /// Joins the right side to what [`Self::build`] has made of the left one.
    pub fn finish(self: Arc<Self>, build: Build, right: Batches) -> Result<Batches> {
        match build {
            Build::Whole(table) => Ok(self.probe(table, right)),
            Build::TooLarge(piece, rest) => self.overflow(piece, rest, right, 0),
        }
    }

    /// Reads `left` until it ends, or until memory is refused. It takes at least one batch.
    fn read_piece(&self, left: &mut Peekable<Batches>) -> Result<Piece> {
        let mut memory = self.context.memory();
        let mut batches = Vec::new();
        let mut bytes = 0;
        let mut count = 0;
        for rows in left {
            let rows = without_slack(&rows?)?;
            bytes += table_bytes(logical_size(&rows), rows.num_rows());
            count += rows.num_rows();
            batches.push(rows);
            if !memory.try_hold_beyond_share(bytes) || count >= MAX_TABLE_ROWS {
                break;
            }
        }
        Ok(Piece { batches, memory })
    }

    fn table_of(&self, piece: Piece, team: &Team) -> Result<Arc<Table>> {
        let rows = concatenated_by_columns(&self.left_schema, piece.batches, team)?;
        let keys = evaluate(&self.left_keys, &rows)?;
        Table::new(
            rows,
            &keys,
            self.nulls_match,
            self.band.as_ref(),
            piece.memory,
            team,
        )
        .map(Arc::new)
    }

    /// Streams the right side past `table`. The right side is not even read if an empty table makes
    /// it needless.
    fn probe(self: Arc<Self>, table: Arc<Table>, right: Batches) -> Batches {
        if table.rows.num_rows() == 0 && !self.kind.keeps_unmatched_right() {
            return Box::new(iter::empty());
        }
        let mut probe = Probe::new(self, table, right);
        generated(move || probe.next())
    }
}

/// Makes one batch of `batches`. The pieces of each column are freed as soon as it is whole.
fn concatenated_by_columns(
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
    team: &Team,
) -> Result<RecordBatch> {
    let mut columns = vec![Vec::new(); schema.fields().len()];
    let mut count = 0;
    for rows in batches {
        let (_, pieces, rows) = rows.into_parts();
        count += rows;
        for (column, piece) in columns.iter_mut().zip(pieces) {
            column.push(piece);
        }
    }
    let columns = columns.into_iter().zip(schema.fields()).collect();
    let columns = team.map(count, columns, |(pieces, field)| match &pieces[..] {
        [] => Ok(new_empty_array(field.data_type())),
        pieces => concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref))),
    });
    batch(
        schema,
        columns.into_iter().collect::<Result<_, _>>()?,
        count,
    )
}

impl Filter {
    /// Binds `condition`, which sees the columns of `left` and then those of `right`.
    fn new(condition: &Expr, left: &Schema, right: &Schema, partition: usize) -> Result<Self> {
        let used = condition.columns();
        let mut sources = Vec::new();
        let mut fields: Vec<Field> = Vec::new();
        for &column in &used {
            if let Some(column) = column.checked_sub(left.fields().len()) {
                sources.push(Source::Right(column));
                fields.push(right.field(column).clone());
            } else {
                sources.push(Source::Left(column));
                fields.push(left.field(column).clone());
            }
        }

        let schema = Arc::new(Schema::new(fields));
        let position = |column| used.partition_point(|&other| other < column);
        Ok(Self {
            condition: condition.renumbered(position).bind(&schema, partition)?,
            input: Columns { schema, sources },
        })
    }
}
