//! What stands in `FROM`: tables, views, paths, subqueries and functions that make rows.

use std::sync::Arc;

use datafusion::{
    common::{JoinType, NullHandling, UnnestOptions},
    logical_expr::{LogicalPlan, LogicalPlanBuilder, Operator},
    sql::sqlparser::ast::Spanned,
};
use fatwood_formats::Files;

use super::{
    Attribute, Constraint, Node, Relation, Resolver, Scope, calls::plain_arguments, placed, subquery::subquery,
    unsupported,
};
use crate::{
    Error, Result,
    catalog::Definition,
    error::{Translate, suggest},
    library::{self, Kind},
    plan::Range,
    semantics::Typed,
    session::Environment,
    syntax::{
        self,
        ast::{self, JoinConstraint, JoinOperator, TableFactor},
    },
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
            return unsupported(format!("this kind of join with {name}; write its condition in WHERE"));
        }
        self.lateral(left, &name, &arguments, kind == JoinType::Left, alias_parts(alias))
    }

    /// `left` with the columns of a generator, which may use its own.
    pub(super) fn lateral(
        &mut self,
        mut left: Relation,
        name: &str,
        arguments: &[ast::Expr],
        is_outer: bool,
        (table, names): (String, Vec<String>),
    ) -> Result<Relation> {
        if library::kind(name) != Some(Kind::Generator) {
            return Err(Error::Plan(format!(
                "{name} makes no rows, as explode, posexplode, inline, stack and json_tuple do"
            )));
        }
        let rows = self.setting().call(name, self.exprs(arguments, &Scope::of(&left.columns))?)?;
        let made = self.generate(&mut left, rows, is_outer || name.ends_with("_outer"))?;
        left.columns.extend(Relation { columns: made, ..left.clone() }.alias(&table, &names)?.columns);
        Ok(left)
    }

    /// Has the plan repeat each row for each of its `structs`, and gives their fields.
    pub(super) fn generate(
        &mut self,
        relation: &mut Relation,
        structs: Typed,
        is_outer: bool,
    ) -> Result<Vec<Attribute>> {
        let item = crate::types::canonical::items(&structs.data_type).cloned().expect("a generator gives an array");
        // It must be a column of its own, since unnesting replaces it.
        let column = self.fresh("generated");
        let all = relation
            .plan
            .schema()
            .columns()
            .into_iter()
            .map(Into::into)
            .chain([structs.expr.alias(&column.name)])
            .collect::<Vec<datafusion::logical_expr::Expr>>();
        let options = UnnestOptions::new().with_null_handling(if is_outer {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        });
        *relation = relation
            .clone()
            .with_plan(|plan| plan.project(all)?.unnest_column_with_options(column.clone(), options))?;
        self.compute(relation, Attribute::new("", column, item).value().fields()?)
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
                let parts: Vec<&ast::Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
                let rows = match args {
                    Some(arguments) => self.table_function(&name.to_string().to_lowercase(), &arguments.args),
                    None => self.named(&parts),
                };
                (rows.map_err(|error| placed(error, name.span()))?, alias, sample)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample } => {
                (self.query(subquery)?.only_shown()?, alias, sample)
            }
            TableFactor::Derived { subquery: query, alias, sample, .. } => {
                let rows = self.correlated(query, &Scope::of(left), None)?;
                let correlated = Some(subquery(&rows)).filter(|subquery| !subquery.outer_ref_columns.is_empty());
                (
                    Relation {
                        plan: correlated.map_or(rows.plan, |subquery| Arc::new(LogicalPlan::Subquery(subquery))),
                        ..rows
                    },
                    alias,
                    sample,
                )
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.from(std::slice::from_ref(table_with_joins))?, alias, &None)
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
                (self.pivot(rows, None, value_column, values, aggregate_functions)?, alias, &None)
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
            Some(ast::TableSampleKind::BeforeTableAlias(sample) | ast::TableSampleKind::AfterTableAlias(sample)) => {
                self.table_sample(rows, sample)?
            }
            None => rows,
        };
        let (table, names) = alias_parts(alias.as_ref());
        Ok(self.marked(if alias.is_some() { rows.alias(&table, &names)? } else { rows }))
    }

    /// A path in quotes, a format and a path, or a name.
    fn named(&mut self, parts: &[&ast::Ident]) -> Result<Relation> {
        match parts {
            [path] if path.quote_style == Some('\'') || path.value.contains(['/', '.']) => {
                self.files(&self.path(&path.value).into())
            }
            [name] => {
                self.common_table(&name.value).unwrap_or_else(|| self.table(&name.value))?.alias(&name.value, &[])
            }
            [database, name] if database.value.eq_ignore_ascii_case("default") => {
                self.table(&name.value)?.alias(&name.value, &[])
            }
            [format, path] if self.environment.context.formats().input(&format.value).is_ok() => {
                self.files(&self.path(&path.value).format(&format.value).into())
            }
            _ => Err(Error::Plan(format!("unknown database '{}'; put a path in single quotes", parts[0].value))),
        }
    }

    fn path(&self, path: &str) -> Files {
        let folder = self.lexical.folder.as_ref().filter(|_| !path.contains("://") && path != "-");
        folder.map_or_else(|| Files::new(path), |folder| Files::new(std::path::Path::new(folder).join(path)))
    }

    pub fn table_or_path(&mut self, name: &str) -> Result<Relation> {
        let (Environment { views, catalog, .. }, folded) = (&*self.environment, name.to_lowercase());
        match name.contains(['/', '.']) && !views.contains_key(&folded) && !catalog.contains_key(&folded) {
            true => self.files(&self.path(name).into()),
            false => self.table(name),
        }
    }

    /// A cached table, a temporary view, or what the catalog has.
    pub fn table(&mut self, name: &str) -> Result<Relation> {
        let (environment, folded) = (self.environment.clone(), name.to_lowercase());
        if let Some(view) = environment.cached.get(&folded).or(environment.views.get(&folded)) {
            return self.deeper(name, |this| this.node(view));
        }
        match environment.catalog.get(&folded) {
            Some(Definition::Table(table)) => self.files(&table.source(name, &environment)?),
            Some(Definition::View(view)) => {
                let (query, folder) = (syntax::query(&view.sql, view.double_quotes)?, view.folder.clone());
                let stored = Node::source(Some(&environment.only_stored()), move |this| {
                    this.within(|lexical| lexical.folder = Some(folder.clone()), |this| this.query(&query))
                });
                let in_view = |error| {
                    if let Error::Plan(why) = error { Error::Plan(format!("in the view {name}: {why}")) } else { error }
                };
                self.deeper(name, |this| this.node(&stored)?.selecting(&view.selected))
                    .map_err(|error| if self.depth == 0 { in_view(error) } else { error })?
                    .alias(name, &view.columns)
            }
            None => {
                let known =
                    suggest(&folded, environment.views.keys().chain(environment.catalog.keys()).map(String::as_str));
                Err(Error::Plan(format!(
                    "unknown table '{name}'; put a path in single quotes, or name it with --table{known}"
                )))
            }
        }
    }

    fn table_function(&mut self, name: &str, arguments: &[ast::FunctionArg]) -> Result<Relation> {
        let text = |this: &mut Self, expr: &ast::Expr| {
            let value = this.constant(expr)?.cast(&crate::types::canonical::STRING)?;
            value.as_text().map(str::to_owned).ok_or_else(|| Error::Plan(format!("{name} takes no null")))
        };
        match (name, arguments) {
            ("range", [_, ..]) if arguments.len() <= 4 => {
                let number = |expr| {
                    text(self, &expr)?.parse::<i64>().map_err(|_| Error::Plan("range takes whole numbers".into()))
                };
                let range = match plain_arguments(arguments)?.into_iter().map(number).collect::<Result<Vec<_>>>()?[..] {
                    [end] => Range::new(0, end, 1, None),
                    [start, end, ref rest @ ..] => Range::new(
                        start,
                        end,
                        rest.first().copied().unwrap_or(1),
                        rest.get(1).map(|&count| count as usize),
                    ),
                    [] => unreachable!("there is one"),
                };
                self.computed("range", &Range::schema(), Arc::new(range?))
            }
            ("read", [path, options @ ..]) => {
                let path = text(self, &plain_arguments(std::slice::from_ref(path))?[0])?;
                let files = options.iter().try_fold(self.path(&path), |files, option| match option {
                    ast::FunctionArg::Named { name, arg: ast::FunctionArgExpr::Expr(value), .. }
                        if name.value.eq_ignore_ascii_case("format") =>
                    {
                        Ok(files.format(&text(self, value)?))
                    }
                    ast::FunctionArg::Named { name, arg: ast::FunctionArgExpr::Expr(value), .. } => {
                        Ok(files.option(&name.value, text(self, value)?))
                    }
                    _ => Err(Error::Plan("read takes a path, and then options such as delimiter => ';'".into())),
                });
                self.files(&files?.into())
            }
            _ => Err(Error::Plan(format!(
                "{name} with these arguments makes no table; range(END), range(START, END, STEP), read(PATH) and explode(ARRAY) do"
            ))),
        }
    }

    fn table_sample(&mut self, rows: Relation, sample: &ast::TableSample) -> Result<Relation> {
        let seed = sample.seed.as_ref().map(|seed| self.literal(&seed.value.value)).transpose()?;
        match &sample.quantity {
            Some(ast::TableSampleQuantity { value, unit: Some(ast::TableSampleUnit::Rows), .. }) => {
                rows.limit(0, Some(self.count(value)?))
            }
            Some(ast::TableSampleQuantity { value, unit: Some(ast::TableSampleUnit::Percent), .. }) => {
                let percent = self.constant(value)?;
                self.sample(rows, self.binary(percent, &ast::BinaryOperator::Divide, Typed::literal(100.0))?, seed)
            }
            _ => unsupported(format!("{sample}; write (N PERCENT) or (N ROWS)")),
        }
    }

    pub fn sample(&self, rows: Relation, fraction: Typed, seed: Option<Typed>) -> Result<Relation> {
        rows.filter(self.setting().call("rand", seed)?.compare(Operator::Lt, fraction)?)
    }
}

pub(crate) fn one_row() -> Result<Relation> {
    Ok(Relation::new(LogicalPlanBuilder::empty(true).build().planned()?, [""; 0]))
}

type Generator<'a> = (String, Vec<ast::Expr>, Option<&'a ast::TableAlias>);

fn generator(factor: &TableFactor) -> Result<Option<Generator<'_>>> {
    let (name, arguments, alias) = match factor {
        TableFactor::Table { name, args: Some(ast::TableFunctionArgs { args, .. }), alias, .. }
        | TableFactor::Function { name, args, alias, .. } => (name.to_string().to_lowercase(), args, alias),
        TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality: false, .. } => {
            return Ok(Some(("explode".into(), array_exprs.clone(), alias.as_ref())));
        }
        _ => return Ok(None),
    };
    (library::kind(&name) == Some(Kind::Generator))
        .then(|| Ok((name, plain_arguments(arguments)?, alias.as_ref())))
        .transpose()
}

fn alias_parts(alias: Option<&ast::TableAlias>) -> (String, Vec<String>) {
    alias
        .map(|alias| (alias.name.value.clone(), alias.columns.iter().map(|column| column.name.value.clone()).collect()))
        .unwrap_or_default()
}

fn join_kind(operator: &JoinOperator) -> Result<(JoinType, Constraint)> {
    use JoinOperator::*;
    let (kind, constraint) = match operator {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) => (JoinType::Inner, constraint),
        Left(constraint) | LeftOuter(constraint) => (JoinType::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (JoinType::Right, constraint),
        FullOuter(constraint) => (JoinType::Full, constraint),
        Semi(constraint) | LeftSemi(constraint) => (JoinType::LeftSemi, constraint),
        Anti(constraint) | LeftAnti(constraint) => (JoinType::LeftAnti, constraint),
        RightSemi(constraint) => (JoinType::RightSemi, constraint),
        RightAnti(constraint) => (JoinType::RightAnti, constraint),
        _ => return unsupported("this kind of join"),
    };
    let name = |name: &ast::ObjectName| name.0.last().and_then(|part| part.as_ident()).map(|part| part.value.clone());
    Ok((
        kind,
        match constraint {
            JoinConstraint::On(condition) => Constraint::On(condition.clone().into()),
            JoinConstraint::Using(names) => Constraint::Using(names.iter().filter_map(name).collect()),
            JoinConstraint::Natural => Constraint::Natural,
            JoinConstraint::None => Constraint::None,
        },
    ))
}
