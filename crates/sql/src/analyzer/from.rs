//! The shape of `FROM`: joins, subqueries, pivots, samples and aliases.

use std::sync::Arc;

use arrow::datatypes::DataType::Float64;
use datafusion_common::{JoinType, ScalarValue};
use datafusion_expr::{LogicalPlan, LogicalPlanBuilder, Operator};
use fatwood_functions::{error::Translate, expr::fold_constant, semantics::Typed};
use sqlparser::ast::Spanned;

use super::{
    Analyzer, Attribute, Relation, Scope,
    calls::dotted_name,
    generators::{TableAlias, table_generator},
    item_name,
    pivot::parts_of,
    placed,
    subquery::subquery,
    unsupported,
};
use crate::{
    Error, Result,
    parser::ast::{self, JoinConstraint, JoinOperator, TableFactor},
    plan::Constraint,
};

impl Analyzer {
    /// Resolves a `FROM` clause. Without any table, it gives one row of no columns.
    pub(super) fn from(&mut self, tables: &[ast::TableWithJoins]) -> Result<Relation> {
        let mut all: Option<Relation> = None;
        for ast::TableWithJoins { relation, joins } in tables {
            // As in Spark, a comma binds as tightly as JOIN does.
            let mut rows = match all {
                None => self.factor(relation, &[])?,
                Some(left) => self.joined(left, JoinType::Inner, relation, &Constraint::None)?,
            };
            for join in joins {
                rows = self.join_with(rows, join)?;
            }
            all = Some(rows);
        }
        all.map_or_else(one_row, Ok)
    }

    /// Applies one `JOIN` to `left`.
    fn join_with(&mut self, left: Relation, join: &ast::Join) -> Result<Relation> {
        let (kind, constraint) = join_kind(&join.join_operator)?;
        // `ASOF` reaches the parser as `GLOBAL`.
        if join.global {
            let right = self.factor(&join.relation, &[])?;
            return self.join_as_of(left, kind, right, &constraint);
        }
        self.joined(left, kind, &join.relation, &constraint)
    }

    /// Joins `left` with the next table of `FROM`, which may be a generator over its columns.
    fn joined(
        &mut self,
        left: Relation,
        kind: JoinType,
        factor: &TableFactor,
        constraint: &Constraint,
    ) -> Result<Relation> {
        if let Some(call) = self.foreign_table_call(factor) {
            return self.join_table_function(left, kind, &call, constraint);
        }
        let Some(generator) = table_generator(factor)? else {
            let right = self.factor(factor, &left.columns)?;
            return self.join(left, kind, right, constraint);
        };
        let condition = match constraint {
            Constraint::None => None,
            Constraint::On(condition) if condition.to_string() == "true" => None,
            Constraint::On(condition) => Some(condition),
            _ => {
                return unsupported(format!(
                    "USING or NATURAL with {}; write ON",
                    generator.name
                ));
            }
        };
        let mut generate = |left, is_outer| {
            self.lateral(
                left,
                &generator.name,
                &generator.arguments,
                is_outer,
                &generator.alias,
            )
        };
        match (kind, condition) {
            (JoinType::Inner | JoinType::Left, None) => generate(left, kind == JoinType::Left),
            (JoinType::Inner, Some(condition)) => {
                let rows = generate(left, false)?;
                self.filter(rows, condition)
            }
            _ => {
                let right = self.within(
                    |lexical| lexical.outer.push(left.columns.clone()),
                    |this| this.factor(factor, &[]),
                )?;
                self.join(left, kind, lateral(right.only_shown()?), constraint)
            }
        }
    }

    /// Joins `left` with the rows of `query`, which may use its columns.
    pub(super) fn join_laterally(
        &mut self,
        left: Relation,
        kind: JoinType,
        query: &ast::Query,
        constraint: &Constraint,
    ) -> Result<Relation> {
        // A function that makes rows needs no subquery.
        if let ast::SetExpr::Select(select) = &*query.body
            && let [only] = &select.from[..]
            && let TableFactor::Table { args: Some(_), .. } = &only.relation
        {
            return self.joined(left, kind, &only.relation, constraint);
        }
        let right = self.correlated(query, &Scope::of(&left.columns), None)?;
        self.join(left, kind, lateral(right), constraint)
    }

    /// Resolves one table of `FROM`, with its sample and its alias. `left` has the columns that a
    /// `LATERAL` subquery may use.
    fn factor(&mut self, factor: &TableFactor, left: &[Attribute]) -> Result<Relation> {
        if let Some(call) = self.foreign_table_call(factor) {
            return self.join_table_function(one_row()?, JoinType::Inner, &call, &Constraint::None);
        }
        if let Some(generator) = table_generator(factor)? {
            return self.lateral(
                one_row()?,
                &generator.name,
                &generator.arguments,
                false,
                &generator.alias,
            );
        }

        let (rows, alias, sample) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality: false,
                sample,
                partitions,
                ..
            } if with_hints.is_empty() && partitions.is_empty() => {
                let parts: Vec<&ast::Ident> =
                    name.0.iter().filter_map(|part| part.as_ident()).collect();
                let rows = match (args, version) {
                    (Some(arguments), None) => {
                        self.table_function(&dotted_name(name), &arguments.args)
                    }
                    (Some(_), Some(_)) => return unsupported(factor),
                    (None, Some(version)) => self.named_as_of(&parts, version),
                    (None, None) => self.named(&parts),
                };
                let rows = rows.map_err(|error| placed(error, name.span()))?;
                (rows, alias, sample)
            }
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample,
            } => (self.query(subquery)?.only_shown()?, alias, sample),
            TableFactor::Derived {
                lateral: true,
                subquery,
                alias,
                sample,
            } => {
                let rows = self.correlated(subquery, &Scope::of(left), None)?;
                (lateral(rows), alias, sample)
            }
            TableFactor::Function {
                name,
                args,
                with_ordinality: false,
                alias,
                ..
            } => {
                let name = dotted_name(name);
                let rows = if self.is_sql_function(&name) {
                    self.call_table_function(&name, args, left)?
                } else {
                    self.table_function(&name, args)?
                };
                (rows, alias, &None)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let rows = self.from(std::slice::from_ref(table_with_joins))?;
                (rows, alias, &None)
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source: ast::PivotValueSource::List(values),
                default_on_null: None,
                alias,
            } => {
                let rows = self.factor(table, left)?;
                let rows = self.pivot(rows, None, value_column, values, aggregate_functions)?;
                (rows, alias, &None)
            }
            TableFactor::Unpivot {
                table,
                value,
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let rows = self.factor(table, left)?;
                let keeps_nulls = *null_inclusion == Some(ast::NullInclusion::IncludeNulls);
                let value_names: Vec<String> = parts_of(value).iter().map(item_name).collect();
                let rows =
                    self.unpivot(rows, None, columns, &name.value, &value_names, keeps_nulls)?;
                (rows, alias, &None)
            }
            other => return unsupported(other),
        };

        let mut rows = match sample {
            Some(
                ast::TableSampleKind::BeforeTableAlias(sample)
                | ast::TableSampleKind::AfterTableAlias(sample),
            ) => self.table_sample(rows, sample)?,
            None => rows,
        };
        if let Some(alias) = alias {
            let alias = TableAlias::from(alias);
            rows = rows.alias(&alias.table, &alias.columns)?;
        }
        Ok(self.with_join_hint(rows))
    }

    /// Applies a `TABLESAMPLE` clause.
    pub(super) fn table_sample(
        &mut self,
        rows: Relation,
        sample: &ast::TableSample,
    ) -> Result<Relation> {
        let seed = sample
            .seed
            .as_ref()
            .map(|seed| self.literal(&seed.value.value))
            .transpose()?;
        if let Some(ast::TableSampleBucket {
            bucket,
            total,
            on: None,
        }) = &sample.bucket
        {
            let [bucket, total] = [self.literal(&bucket.value)?, self.literal(&total.value)?];
            let fraction = self.binary(bucket, &ast::BinaryOperator::Divide, total)?;
            return self.sample(rows, fraction, seed);
        }
        match &sample.quantity {
            Some(ast::TableSampleQuantity {
                value,
                unit: Some(ast::TableSampleUnit::Rows),
                ..
            }) => rows.limit(0, Some(self.count(value)?)),
            Some(ast::TableSampleQuantity {
                value,
                unit: Some(ast::TableSampleUnit::Percent),
                ..
            }) => {
                let percent = self.constant(value)?;
                let hundred = Typed::literal(100.0);
                let fraction = self.binary(percent, &ast::BinaryOperator::Divide, hundred)?;
                self.sample(rows, fraction, seed)
            }
            _ => unsupported(format!("{sample}; write (N PERCENT) or (N ROWS)")),
        }
    }

    /// Keeps each row with the probability `fraction`.
    pub(super) fn sample(
        &self,
        rows: Relation,
        fraction: Typed,
        seed: Option<Typed>,
    ) -> Result<Relation> {
        let fraction = fraction.cast(&Float64)?;
        if let Some(ScalarValue::Float64(Some(share))) =
            fold_constant(fraction.expr.clone())?.as_literal()
            && !(0.0..=1.0).contains(share)
        {
            return Err(Error::Plan(format!(
                "the fraction must be from 0 to 1, and not {share}"
            )));
        }
        let draw = self.call_context().call("rand", seed)?;
        rows.filter(draw.compare(Operator::Lt, fraction)?)
    }

    /// A DataFrame's sample.
    pub(super) fn seeded_sample(
        &self,
        rows: Relation,
        fraction: f64,
        seed: u64,
    ) -> Result<Relation> {
        let seed = Typed::literal(seed.cast_signed());
        self.sample(rows, Typed::literal(fraction), Some(seed))
    }
}

/// `rows` as the right side of a join, which may use the columns of the left.
fn lateral(mut rows: Relation) -> Relation {
    let subquery = subquery(&rows);
    if !subquery.outer_ref_columns.is_empty() {
        rows.plan = Arc::new(LogicalPlan::Subquery(subquery));
    }
    rows
}

/// A relation of one row and no columns.
pub(crate) fn one_row() -> Result<Relation> {
    let plan = LogicalPlanBuilder::empty(true).build().planned()?;
    Ok(Relation::new(plan, std::iter::empty::<&str>()))
}

/// The type and the constraint of a join as it is written.
fn join_kind(operator: &JoinOperator) -> Result<(JoinType, Constraint)> {
    use JoinOperator::*;
    let (kind, constraint) = match operator {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) => {
            (JoinType::Inner, constraint)
        }
        Left(constraint) | LeftOuter(constraint) => (JoinType::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (JoinType::Right, constraint),
        FullOuter(constraint) => (JoinType::Full, constraint),
        Semi(constraint) | LeftSemi(constraint) => (JoinType::LeftSemi, constraint),
        Anti(constraint) | LeftAnti(constraint) => (JoinType::LeftAnti, constraint),
        RightSemi(constraint) => (JoinType::RightSemi, constraint),
        RightAnti(constraint) => (JoinType::RightAnti, constraint),
        _ => return unsupported("this kind of join"),
    };
    let last_part = |name: &ast::ObjectName| {
        name.0
            .last()
            .and_then(|part| part.as_ident())
            .map(|part| part.value.clone())
    };
    let constraint = match constraint {
        JoinConstraint::On(condition) => Constraint::On(condition.clone().into()),
        JoinConstraint::Using(names) => {
            Constraint::Using(names.iter().filter_map(last_part).collect())
        }
        JoinConstraint::Natural => Constraint::Natural,
        JoinConstraint::None => Constraint::None,
    };
    Ok((kind, constraint))
}
