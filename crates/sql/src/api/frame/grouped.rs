//! Aggregates, pivots and summaries.

use arrow::datatypes::Field;
use fatwood_functions::types::{STRING, declared, sql_name};

use super::steps::to_columns;
use crate::{
    Column, DataFrame, Error, IntoColumn, Result,
    functions::{call, count, lit},
    parser::{
        Quotes,
        ast::{self, GroupByWithModifier},
    },
    plan::{Aggregation, Operation},
};

/// The most distinct values that [`Grouped::pivot`] turns into columns.
const MAX_PIVOT_VALUES: usize = 10_000;

/// A DataFrame's rows in groups, which [`agg`](Self::agg) aggregates. [`DataFrame::group_by`] makes
/// it.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RelationalGroupedDataset", alias = "GroupedData")]
pub struct Grouped {
    rows: DataFrame,
    keys: Vec<Column>,
    /// `ROLLUP` or `CUBE`, if the rows are grouped by several sets of the keys.
    sets: Option<GroupByWithModifier>,
    pivot: Option<Pivot>,
}

/// The column to pivot on, and those of its values that become columns.
#[derive(Clone, Debug)]
struct Pivot {
    column: Column,
    values: Vec<Column>,
}

impl DataFrame {
    /// Groups the rows that agree on `keys`.
    #[doc(alias = "groupBy")]
    pub fn group_by(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Grouped {
        Grouped {
            rows: self.clone(),
            keys: to_columns(keys),
            sets: None,
            pivot: None,
        }
    }

    /// Computes `aggregates` over all rows, and gives one row.
    #[track_caller]
    pub fn agg(&self, aggregates: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        self.group_by([""; 0]).agg(aggregates)
    }

    /// Groups by all `keys`, then by all but the last, and so on down to none.
    pub fn rollup(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Grouped {
        Grouped {
            sets: Some(GroupByWithModifier::Rollup),
            ..self.group_by(keys)
        }
    }

    /// Groups by every subset of `keys`.
    pub fn cube(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Grouped {
        Grouped {
            sets: Some(GroupByWithModifier::Cube),
            ..self.group_by(keys)
        }
    }

    /// Turns columns into rows. Each row becomes one row for each of `columns`, which holds the
    /// `kept` columns, then that column's name under `name`, and its value under `value`.
    #[doc(alias = "melt")]
    #[track_caller]
    pub fn unpivot(
        &self,
        kept: impl IntoIterator<Item: IntoColumn>,
        columns: impl IntoIterator<Item: IntoColumn>,
        name: &str,
        value: &str,
    ) -> Result<Self> {
        let kept = to_columns(kept);
        let columns = to_columns(columns);
        self.then_build("unpivot", |quotes, _| {
            Ok(Operation::Unpivot {
                kept: aliased(&kept, quotes)?,
                columns: aliased(&columns, quotes)?,
                name: name.to_owned(),
                value: value.to_owned(),
            })
        })
    }

    /// The count, mean, standard deviation, least and greatest value of each column of numbers or
    /// text, as text.
    #[track_caller]
    pub fn describe(&self) -> Result<Self> {
        const STATISTICS: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
        let schema = self.arrow_schema()?;
        let rows = self.to_df(schema.fields().iter().map(|field| field.name()))?;
        let fields: Vec<_> = schema
            .fields()
            .iter()
            .filter(|field| field.data_type().is_numeric() || *field.data_type() == STRING)
            .collect();

        // One aggregation gives a struct for each statistic, and `inline` makes each a row.
        let structs = STATISTICS.map(|statistic| {
            let label = lit(statistic).alias("summary");
            let values = fields
                .iter()
                .map(|field| statistic_as_text(statistic, field));
            call("struct", [label].into_iter().chain(values))
        });
        rows.select([call("inline", [call("array", structs)])])
    }
}

impl Grouped {
    /// Groups by each of these `sets` of the keys.
    #[doc(hidden)]
    pub fn in_sets(self, sets: Vec<Vec<ast::Expr>>) -> Self {
        Self {
            sets: Some(GroupByWithModifier::GroupingSets(ast::Expr::GroupingSets(
                sets,
            ))),
            ..self
        }
    }

    /// Gives each aggregate a column for each distinct value of `column`, in the order of the
    /// values. This call runs a query to find them.
    #[track_caller]
    pub fn pivot(self, column: impl IntoColumn) -> Result<Self> {
        let column = column.into_column();
        let distinct = self
            .rows
            .select([column.clone().alias("value")])?
            .distinct()?
            .sort(["value"])?
            .settled()?;

        // Each value travels as text, and is cast back to the type of the column.
        let data_type = sql_name(&declared::type_of(distinct.arrow_schema()?.field(0)));
        let texts = distinct
            .select([Column::named("value").cast("STRING")])?
            .take(MAX_PIVOT_VALUES + 1)?;
        if texts.len() > MAX_PIVOT_VALUES {
            return Err(Error::Plan(format!(
                "a pivot's column has over {MAX_PIVOT_VALUES} different values"
            )));
        }
        let values = texts
            .iter()
            .map(|row| Ok(lit(row.get::<Option<String>>(0)?).cast(&data_type)))
            .collect::<Result<Vec<_>>>()?;
        Ok(self.pivot_on(column, values))
    }

    /// Gives each aggregate a column for each of these `values` of `column`. Unlike
    /// [`pivot`](Self::pivot), it runs no query.
    pub fn pivot_on(
        self,
        column: impl IntoColumn,
        values: impl IntoIterator<Item: Into<Column>>,
    ) -> Self {
        let pivot = Pivot {
            column: column.into_column(),
            values: values.into_iter().map(Into::into).collect(),
        };
        Self {
            pivot: Some(pivot),
            ..self
        }
    }

    /// A row for each group, with its keys and then `aggregates`.
    #[track_caller]
    pub fn agg(&self, aggregates: impl IntoIterator<Item: IntoColumn>) -> Result<DataFrame> {
        let aggregates = to_columns(aggregates);
        self.rows.then_build("agg", |quotes, _| {
            let Some(pivot) = &self.pivot else {
                let aggregation = aggregation(&self.keys, &aggregates, self.sets.clone(), quotes)?;
                return Ok(Operation::Aggregate(aggregation));
            };
            if self.sets.is_some() {
                return Err(Error::Plan("a rollup or a cube cannot be pivoted".into()));
            }
            Ok(Operation::Pivot {
                keys: aliased(&self.keys, quotes)?,
                column: pivot.column.expr(quotes)?.into(),
                values: aliased(&pivot.values, quotes)?,
                aggregates: aliased(&aggregates, quotes)?,
            })
        })
    }

    /// The number of rows in each group, in a column named `count`.
    #[track_caller]
    pub fn count(&self) -> Result<DataFrame> {
        self.agg([count("*").alias("count")])
    }
}

/// The aggregation that gives `keys` and then `others`, with a rollup or a cube if `sets` names
/// one.
pub(super) fn aggregation(
    keys: &[Column],
    others: &[Column],
    sets: Option<GroupByWithModifier>,
    quotes: Quotes,
) -> Result<Aggregation> {
    let items = keys
        .iter()
        .chain(others)
        .map(|column| column.item(quotes))
        .collect::<Result<_>>()?;
    let keys = keys
        .iter()
        .map(|key| key.expr(quotes))
        .collect::<Result<_>>()?;
    Ok(Aggregation { keys, items, sets })
}

/// The expression and alias of each of `columns`.
fn aliased(columns: &[Column], quotes: Quotes) -> Result<Vec<ast::ExprWithAlias>> {
    columns
        .iter()
        .map(|column| column.aliased(quotes))
        .collect()
}

/// The aggregate function `statistic` of a column, as text under the column's name.
fn statistic_as_text(statistic: &str, field: &Field) -> Column {
    let mut values = Column::named(field.name());
    if matches!(statistic, "mean" | "stddev") && *field.data_type() == STRING {
        values = values.try_cast("DOUBLE");
    }
    call(statistic, [values]).cast("STRING").alias(field.name())
}
