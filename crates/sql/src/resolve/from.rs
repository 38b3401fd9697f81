//! The shape of `FROM`: joins, subqueries, pivots, samples and aliases.

use std::sync::Arc;

use datafusion::{
    common::JoinType,
    logical_expr::{LogicalPlan, LogicalPlanBuilder, Operator},
    sql::sqlparser::ast::Spanned,
};

use super::{
    Attribute, Constraint, Relation, Resolver, Scope, generators::generator, placed,
    subquery::subquery, unsupported,
};
use crate::{
    Result,
    error::Translate,
    semantics::Typed,
    syntax::ast::{self, JoinConstraint, JoinOperator, TableFactor},
};

impl Resolver {
    pub(super) fn from(&mut self, tables: &[ast::TableWithJoins]) -> Result<Relation> {
        let mut all: Option<Relation> = None;
        for ast::TableWithJoins { relation, joins } in tables {
            // As in Spark, a comma binds as tightly as JOIN does.
            let mut rows = match all {
                None => self.factor(relation, &[])?,
                Some(left) => self.joined(left, JoinType::Inner, relation, &Constraint::None)?,
            };
            for join in joins {
                let (kind, constraint) = join_kind(&join.join_operator)?;
                rows = self.joined(rows, kind, &join.relation, &constraint)?;
            }
            all = Some(rows);
        }
        all.map_or_else(one_row, Ok)
    }

    fn joined(
        &mut self,
        left: Relation,
        kind: JoinType,
        factor: &TableFactor,
        constraint: &Constraint,
    ) -> Result<Relation> {
        let Some((name, arguments, alias)) = generator(factor)? else {
            let right = self.factor(factor, &left.columns)?;
            return self.join(left, kind, right, constraint);
        };
        let is_unconditional = matches!(constraint, Constraint::None)
            || matches!(constraint, Constraint::On(condition) if condition.to_string() == "true");
        if !is_unconditional || !matches!(kind, JoinType::Inner | JoinType::Left) {
            return unsupported(format!(
                "this kind of join with {name}; write its condition in WHERE"
            ));
        }
        self.lateral(
            left,
            &name,
            &arguments,
            kind == JoinType::Left,
            alias_parts(alias),
        )
    }

    /// `left` has the columns that a `LATERAL` subquery may use.
    fn factor(&mut self, factor: &TableFactor, left: &[Attribute]) -> Result<Relation> {
        if let Some((name, arguments, alias)) = generator(factor)? {
            return self.lateral(one_row()?, &name, &arguments, false, alias_parts(alias));
        }
        let (rows, alias, sample) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: false,
                sample,
                partitions,
                ..
            } if with_hints.is_empty() && partitions.is_empty() => {
                let parts: Vec<&ast::Ident> =
                    name.0.iter().filter_map(|part| part.as_ident()).collect();
                let rows = match args {
                    Some(arguments) => {
                        self.table_function(&name.to_string().to_lowercase(), &arguments.args)
                    }
                    None => self.named(&parts),
                };
                (
                    rows.map_err(|error| placed(error, name.span()))?,
                    alias,
                    sample,
                )
            }
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample,
            } => (self.query(subquery)?.only_shown()?, alias, sample),
            TableFactor::Derived {
                subquery: query,
                alias,
                sample,
                ..
            } => {
                let rows = self.correlated(query, &Scope::of(left), None)?;
                let correlated =
                    Some(subquery(&rows)).filter(|subquery| !subquery.outer_ref_columns.is_empty());
                (
                    Relation {
                        plan: correlated.map_or(rows.plan, |subquery| {
                            Arc::new(LogicalPlan::Subquery(subquery))
                        }),
                        ..rows
                    },
                    alias,
                    sample,
                )
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => (
                self.from(std::slice::from_ref(table_with_joins))?,
                alias,
                &None,
            ),
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source: ast::PivotValueSource::List(values),
                default_on_null: None,
                alias,
            } => {
                let rows = self.factor(table, left)?;
                (
                    self.pivot(rows, None, value_column, values, aggregate_functions)?,
                    alias,
                    &None,
                )
            }
            TableFactor::Unpivot {
                table,
                value: ast::Expr::Identifier(value),
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let rows = self.factor(table, left)?;
                (
                    self.unpivot(
                        rows,
                        None,
                        columns,
                        [&name.value, &value.value],
                        *null_inclusion == Some(ast::NullInclusion::IncludeNulls),
                    )?,
                    alias,
                    &None,
                )
            }
            other => return unsupported(other),
        };
        let rows = match sample {
            Some(
                ast::TableSampleKind::BeforeTableAlias(sample)
                | ast::TableSampleKind::AfterTableAlias(sample),
            ) => self.table_sample(rows, sample)?,
            None => rows,
        };
        let (table, names) = alias_parts(alias.as_ref());
        Ok(self.marked(if alias.is_some() {
            rows.alias(&table, &names)?
        } else {
            rows
        }))
    }

    fn table_sample(&mut self, rows: Relation, sample: &ast::TableSample) -> Result<Relation> {
        let seed = sample
            .seed
            .as_ref()
            .map(|seed| self.literal(&seed.value.value))
            .transpose()?;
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
                self.sample(
                    rows,
                    self.binary(percent, &ast::BinaryOperator::Divide, Typed::literal(100.0))?,
                    seed,
                )
            }
            _ => unsupported(format!("{sample}; write (N PERCENT) or (N ROWS)")),
        }
    }

    pub fn sample(&self, rows: Relation, fraction: Typed, seed: Option<Typed>) -> Result<Relation> {
        rows.filter(
            self.setting()
                .call("rand", seed)?
                .compare(Operator::Lt, fraction)?,
        )
    }
}

pub(crate) fn one_row() -> Result<Relation> {
    Ok(Relation::new(
        LogicalPlanBuilder::empty(true).build().planned()?,
        [""; 0],
    ))
}

fn alias_parts(alias: Option<&ast::TableAlias>) -> (String, Vec<String>) {
    alias
        .map(|alias| {
            (
                alias.name.value.clone(),
                alias
                    .columns
                    .iter()
                    .map(|column| column.name.value.clone())
                    .collect(),
            )
        })
        .unwrap_or_default()
}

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
    let name = |name: &ast::ObjectName| {
        name.0
            .last()
            .and_then(|part| part.as_ident())
            .map(|part| part.value.clone())
    };
    Ok((
        kind,
        match constraint {
            JoinConstraint::On(condition) => Constraint::On(condition.clone().into()),
            JoinConstraint::Using(names) => {
                Constraint::Using(names.iter().filter_map(name).collect())
            }
            JoinConstraint::Natural => Constraint::Natural,
            JoinConstraint::None => Constraint::None,
        },
    ))
}
