//! Aggregates, pivots and summaries.

use super::steps::{all, texts};
use crate::{
    Column, DataFrame, Error, IntoColumn, Result,
    functions::{call, count, lit},
    resolve::{Relation, Resolver, Selection},
    syntax::ast::{self, GroupByWithModifier},
    types::canonical::{STRING, declared, sql_name},
};

const MOST_PIVOT_VALUES: usize = 10_000;

/// Rows in groups, which [`agg`](Self::agg) sums up.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "RelationalGroupedDataset", alias = "GroupedData")]
pub struct Grouped {
    rows: DataFrame,
    keys: Vec<Column>,
    sets: Option<GroupByWithModifier>,
    pivot: Option<(Column, Vec<Column>)>,
}

impl DataFrame {
    /// Groups the rows that agree on `keys`.
    #[doc(alias = "groupBy")]
    pub fn group_by(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Grouped {
        Grouped {
            rows: self.clone(),
            keys: all(keys),
            sets: None,
            pivot: None,
        }
    }

    /// Aggregates of all rows, as one row.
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

    /// Groups by every choice among `keys`.
    pub fn cube(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Grouped {
        Grouped {
            sets: Some(GroupByWithModifier::Cube),
            ..self.group_by(keys)
        }
    }

    /// A row for each of `columns`: those that are `kept`, then the column's name under `name`, and
    /// its value under `value`.
    #[doc(alias = "melt")]
    #[track_caller]
    pub fn unpivot(
        &self,
        kept: impl IntoIterator<Item: IntoColumn>,
        columns: impl IntoIterator<Item: IntoColumn>,
        name: &str,
        value: &str,
    ) -> Result<Self> {
        let lists = [all(kept), all(columns)];
        let names = texts([name, value]);
        self.then("unpivot", move |resolver, rows| {
            let [kept, columns] = lists.each_ref().map(|list| {
                list.iter()
                    .map(|column| column.aliased(&resolver.environment))
                    .collect::<Result<Vec<_>>>()
            });
            resolver.unpivot(rows, Some(&kept?), &columns?, [&names[0], &names[1]], true)
        })
    }

    /// The count, mean, standard deviation, least and greatest value of each column of numbers or
    /// text, as text.
    #[track_caller]
    pub fn describe(&self) -> Result<Self> {
        const FIGURES: [&str; 5] = ["count", "mean", "stddev", "min", "max"];
        let schema = self.arrow_schema()?;
        let rows = self.to_df(schema.fields().iter().map(|field| field.name()))?;
        let fields = || {
            schema
                .fields()
                .iter()
                .filter(|field| field.data_type().is_numeric() || *field.data_type() == STRING)
        };
        let row = |figure: &str| {
            let values = fields().map(|field| {
                let values = Column::named(field.name());
                let values = if ["mean", "stddev"].contains(&figure) && *field.data_type() == STRING
                {
                    values.try_cast("DOUBLE")
                } else {
                    values
                };
                call(figure, [values]).cast("STRING").alias(field.name())
            });
            call(
                "struct",
                [lit(figure).alias("summary")].into_iter().chain(values),
            )
        };
        rows.select([call("inline", [call("array", FIGURES.map(row))])])
    }
}

impl Grouped {
    /// Gives each aggregate a column for each value of `column`. It runs a query for those values,
    /// in order.
    #[track_caller]
    pub fn pivot(self, column: impl IntoColumn) -> Result<Self> {
        let column = column.into_column();
        let found = self
            .rows
            .select([column.clone().alias("value")])?
            .distinct()?
            .sort(["value"])?
            .settled()?;
        let data_type = sql_name(&declared::type_of(found.arrow_schema()?.field(0)));
        let found = found
            .select([Column::named("value").cast("STRING")])?
            .take(MOST_PIVOT_VALUES + 1)?;
        if found.len() > MOST_PIVOT_VALUES {
            return Err(Error::Plan(format!(
                "a pivot's column has over {MOST_PIVOT_VALUES} different values"
            )));
        }
        let values = found
            .iter()
            .map(|row| Ok(lit(row.get::<Option<String>>(0)?).cast(&data_type)))
            .collect::<Result<Vec<_>>>()?;
        Ok(self.pivot_on(column, values))
    }

    /// The same for these values, with no query.
    pub fn pivot_on(
        self,
        column: impl IntoColumn,
        values: impl IntoIterator<Item: Into<Column>>,
    ) -> Self {
        Self {
            pivot: Some((
                column.into_column(),
                values.into_iter().map(Into::into).collect(),
            )),
            ..self
        }
    }

    /// A row for each group, with its keys and then `aggregates`.
    #[track_caller]
    pub fn agg(&self, aggregates: impl IntoIterator<Item: IntoColumn>) -> Result<DataFrame> {
        let keys = self.keys.clone();
        let sets = self.sets.clone();
        let pivot = self.pivot.clone();
        let aggregates = all(aggregates);
        self.rows.then("agg", move |resolver, rows| {
            let environment = resolver.environment.clone();
            let aliased = |list: &[Column]| {
                list.iter()
                    .map(|column| column.aliased(&environment))
                    .collect::<Result<Vec<_>>>()
            };
            match (&pivot, &sets) {
                (Some(_), Some(_)) => {
                    Err(Error::Plan("a rollup or a cube cannot be pivoted".into()))
                }
                (Some((by, values)), _) => resolver.pivot(
                    rows,
                    Some(&aliased(&keys)?),
                    &[by.expr(&environment)?],
                    &aliased(values)?,
                    &aliased(&aggregates)?,
                ),
                (None, _) => grouped_by(
                    resolver,
                    rows,
                    &keys,
                    &[&keys[..], &aggregates].concat(),
                    sets.clone(),
                ),
            }
        })
    }

    /// The number of rows in each group, in a column named `count`.
    #[track_caller]
    pub fn count(&self) -> Result<DataFrame> {
        self.agg([count("*").alias("count")])
    }
}

pub(crate) fn grouped_by(
    resolver: &mut Resolver,
    rows: Relation,
    keys: &[Column],
    items: &[Column],
    sets: Option<GroupByWithModifier>,
) -> Result<Relation> {
    let items = items
        .iter()
        .map(|column| column.item(&resolver.environment))
        .collect::<Result<Vec<_>>>()?;
    // A bare number would be a position.
    let nested = |key: &Column| Ok(ast::Expr::Nested(key.expr(&resolver.environment)?.into()));
    let group = ast::GroupByExpr::Expressions(
        keys.iter().map(nested).collect::<Result<_>>()?,
        Vec::from_iter(sets),
    );
    resolver.selection(
        rows,
        Selection {
            group: (!keys.is_empty()).then_some(&group),
            ..Selection::of(&items)
        },
    )
}
