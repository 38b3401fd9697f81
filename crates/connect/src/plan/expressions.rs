//! Expressions as syntax trees.

use fatwood_sql::{
    Column, DataFrame, DataType,
    functions::col,
    internal::{
        CORRELATED_VIEW, TABLE_ARGUMENT, UPDATE_FIELDS, all_rows_named,
        ast::{self, AccessExpr, Expr, Ident, SelectItem},
        call, type_named,
    },
};
use regex::RegexBuilder;

use super::{Translator, columns::each_column};
use crate::{
    data::{
        literals::{self, tree_of},
        names::{are_alike, parts},
        types::engine_type,
    },
    error::{Result, invalid, unsupported},
    protocol::{
        Encoded, decode,
        expressions::{
            Alias, Attribute, Cast, CastTarget, Expression, ExpressionKind, ExtractValue, Lambda,
            Regex, SortOrder, Star, Subquery, UpdateFields,
        },
        required,
    },
};

/// The kind of an expression that a message must have.
pub fn kind_of(encoded: &Encoded) -> Result<ExpressionKind> {
    required(decode::<Expression>(encoded)?.kind, "an expression")
}

/// The column that computes `tree`. An alias at its top names it.
pub fn column(tree: Expr) -> Column {
    Column::of_syntax(item(tree), Default::default())
}

fn item(tree: Expr) -> SelectItem {
    match tree {
        Expr::Named { expr, name } => SelectItem::ExprWithAlias {
            expr: *expr,
            alias: name,
        },
        other => SelectItem::UnnamedExpr(other),
    }
}

/// `tree` without an alias at its top.
pub fn unnamed(tree: Expr) -> Expr {
    match tree {
        Expr::Named { expr, .. } => unnamed(*expr),
        other => other,
    }
}

/// The sort key for a key of `ORDER BY`.
pub fn sort_column(key: ast::OrderByExpr) -> Column {
    Column::of_syntax(SelectItem::UnnamedExpr(key.expr), key.options)
}

impl Translator<'_> {
    /// The columns of a select list over `input`.
    pub fn items(&mut self, expressions: &[Encoded], input: &DataFrame) -> Result<Vec<Column>> {
        let mut items = Vec::new();
        for expression in expressions {
            match kind_of(expression)? {
                ExpressionKind::Alias(alias) if alias.name.len() > 1 => {
                    let item = SelectItem::ExprWithAliases {
                        expr: unnamed(self.expression(&alias.expr, input)?),
                        aliases: alias.name.into_iter().map(Ident::new).collect(),
                    };
                    items.push(Column::of_syntax(item, Default::default()));
                }
                ExpressionKind::ExpressionString(sql) => {
                    items.push(self.parsed_column(&sql.expression))
                }
                ExpressionKind::UnresolvedStar(Star {
                    unparsed_target: Some(target),
                    ..
                }) => items.push(col(&target)),
                _ => items.extend(self.expanded(expression, input)?.into_iter().map(column)),
            }
        }
        Ok(items)
    }

    /// The trees of `expressions`, where a `*` stands for a tree for each of its columns.
    pub fn expressions(&mut self, expressions: &[Encoded], input: &DataFrame) -> Result<Vec<Expr>> {
        let mut trees = Vec::new();
        for expression in expressions {
            trees.extend(self.expanded(expression, input)?);
        }
        Ok(trees)
    }

    fn expanded(&mut self, expression: &Encoded, input: &DataFrame) -> Result<Vec<Expr>> {
        match kind_of(expression)? {
            ExpressionKind::UnresolvedStar(star) => self.star(star, input),
            ExpressionKind::UnresolvedRegex(regex) => self.matching(regex, input),
            kind => Ok(vec![self.deeper(|this| this.of_kind(kind, input))?]),
        }
    }

    /// The tree of an expression over `input` that stands for one value.
    pub fn expression(&mut self, expression: &Encoded, input: &DataFrame) -> Result<Expr> {
        let kind = kind_of(expression)?;
        self.deeper(|this| this.of_kind(kind, input))
    }

    /// The tree of an expression that a message may lack.
    pub fn optional(&mut self, expression: &Encoded, input: &DataFrame) -> Result<Option<Expr>> {
        if expression.is_empty() {
            return Ok(None);
        }
        self.expression(expression, input).map(Some)
    }

    fn of_kind(&mut self, kind: ExpressionKind, input: &DataFrame) -> Result<Expr> {
        use ExpressionKind::*;
        match kind {
            Literal(literal) => literals::syntax(Some(&literal)),
            UnresolvedAttribute(attribute) => self.attribute(attribute),
            UnresolvedFunction(call) => self.function(
                &call.function_name,
                &call.arguments,
                call.is_distinct,
                input,
            ),
            CallFunction(call) => self.function(&call.function_name, &call.arguments, false, input),
            CommonInlineUserDefinedFunction(function) => self.python_call(function, input),
            ExpressionString(sql) => match self.parsed_column(&sql.expression).syntax()? {
                SelectItem::UnnamedExpr(tree) => Ok(tree),
                SelectItem::ExprWithAlias { expr, alias } => Ok(named(expr, alias.value)),
                several => Err(invalid(format!(
                    "{several} is several columns, where one is needed"
                ))),
            },
            Alias(alias) => self.alias(alias, input),
            Cast(cast) => self.cast(cast, input),
            SortOrder(order) => self.expression(&order.child, input),
            LambdaFunction(lambda) => self.lambda(lambda, input),
            UnresolvedNamedLambdaVariable(variable) => Ok(identifier(variable.name_parts)),
            Window(window) => self.window(window, input),
            UnresolvedExtractValue(extraction) => self.extract(extraction, input),
            UpdateFields(update) => self.update_fields(update, input),
            SubqueryExpression(subquery) => self.subquery(subquery, input),
            DirectShufflePartitionId(_) => unsupported("repartitionById"),
            UnresolvedStar(_) | UnresolvedRegex(_) => {
                Err(invalid("several columns stand where one is needed"))
            }
            NamedArgumentExpression(_) | MergeAction(_) => {
                Err(invalid("an expression stands out of its place"))
            }
        }
    }

    /// A column by its name, which may be that of one particular DataFrame.
    fn attribute(&self, attribute: Attribute) -> Result<Expr> {
        let parts = parts(&attribute.unparsed_identifier);
        let Some(id) = attribute.plan_id else {
            return Ok(identifier(parts));
        };
        let frame = self.frame_of(id, &attribute.unparsed_identifier)?;
        if !frame
            .columns()?
            .iter()
            .any(|name| are_alike(name, &parts[0]))
        {
            // The name starts with that of a table, or is a hidden or an unknown one.
            let name = identifier(parts);
            frame.select([column(name.clone())]).map(drop)?;
            return Ok(name);
        }
        let whole = tree_of(frame.col(&parts[0]))?;
        let Some(last) = parts[1..].last() else {
            return Ok(whole);
        };
        let fields = parts[1..]
            .iter()
            .map(|name| AccessExpr::Dot(Expr::Identifier(Ident::new(name))));
        Ok(named(access(whole, fields.collect()), last.clone()))
    }

    /// The DataFrame of the plan `id`, whose `column` is wanted.
    fn frame_of(&self, id: i64, column: &str) -> Result<&DataFrame> {
        match self.known.frames.get(&id) {
            Some((_, frame)) => Ok(frame),
            None => Err(invalid(format!(
                "the column '{column}' belongs to a DataFrame that this one is not made from"
            ))),
        }
    }

    fn star(&self, star: Star, input: &DataFrame) -> Result<Vec<Expr>> {
        if let Some(id) = star.plan_id {
            let frame = self.frame_of(id, "*")?;
            return frame
                .columns()?
                .iter()
                .map(|name| tree_of(frame.col(name)))
                .collect();
        }
        let Some(target) = star.unparsed_target else {
            return Ok(each_column(input)?
                .into_iter()
                .map(|column| column.tree)
                .collect());
        };
        let prefix = parts(target.trim_end_matches(".*"));
        let names = input.select([col(&target)])?.columns()?;
        Ok(names
            .into_iter()
            .map(|name| identifier([&prefix[..], &[name]].concat()))
            .collect())
    }

    /// The columns whose names match a pattern between backticks.
    fn matching(&self, regex: Regex, input: &DataFrame) -> Result<Vec<Expr>> {
        let Some(pattern) = regex
            .col_name
            .strip_prefix('`')
            .and_then(|rest| rest.strip_suffix('`'))
        else {
            return Ok(vec![identifier(parts(&regex.col_name))]);
        };
        // Java's `(name)?+.+` is Spark's idiom for all the other columns.
        let (pattern, is_wanted) = match pattern.strip_suffix("?+.+") {
            Some(left_out) => (left_out, false),
            None => (pattern, true),
        };
        let whole = RegexBuilder::new(&format!("^(?:{pattern})$"))
            .case_insensitive(true)
            .build();
        let whole = whole.map_err(invalid)?;
        let frame = match regex.plan_id {
            Some(id) => self.frame_of(id, pattern)?,
            None => input,
        };
        let mut names = frame.columns()?;
        names.retain(|name| whole.is_match(name) == is_wanted);
        names.iter().map(|name| tree_of(frame.col(name))).collect()
    }

    fn alias(&mut self, alias: Alias, input: &DataFrame) -> Result<Expr> {
        let Ok([name]) = <[String; 1]>::try_from(alias.name) else {
            return Err(invalid(
                "only a whole item of a select list can have several names",
            ));
        };
        Ok(named(unnamed(self.expression(&alias.expr, input)?), name))
    }

    fn cast(&mut self, cast: Cast, input: &DataFrame) -> Result<Expr> {
        const WITHOUT_ANSI: i32 = 1;
        const TRY: i32 = 3;
        let data_type = match required(cast.target, "a type to cast to")? {
            CastTarget::Type(data_type) => engine_type(Some(&data_type))?.to_string(),
            CastTarget::TypeStr(text) => text,
        };
        let kind = match cast.eval_mode {
            WITHOUT_ANSI => {
                return unsupported(
                    "a cast without ANSI rules; try_cast gives a null for a bad value",
                );
            }
            TRY => ast::CastKind::TryCast,
            _ => ast::CastKind::Cast,
        };
        Ok(Expr::Cast {
            kind,
            expr: self.expression(&cast.expr, input)?.into(),
            data_type: type_named(data_type),
            format: None,
        })
    }

    fn lambda(&mut self, lambda: Lambda, input: &DataFrame) -> Result<Expr> {
        let parameters = lambda
            .arguments
            .iter()
            .map(|variable| ast::LambdaFunctionParameter {
                name: Ident::new(variable.name_parts.join(".")),
                data_type: None,
            });
        Ok(Expr::Lambda(ast::LambdaFunction {
            params: ast::OneOrManyWithParens::Many(parameters.collect()),
            body: self.expression(&lambda.function, input)?.into(),
            syntax: ast::LambdaSyntax::Arrow,
        }))
    }

    /// A field of a struct, an item of an array or a value of a map.
    fn extract(&mut self, extraction: ExtractValue, input: &DataFrame) -> Result<Expr> {
        let whole = self.expression(&extraction.child, input)?;
        let index = self.expression(&extraction.extraction, input)?;
        // Only the type tells a field from a key, and Spark names the two differently.
        if let Expr::Value(value) = &index
            && let ast::Value::SingleQuotedString(name) = &value.value
            && !matches!(self.type_of(&whole, input), Some(DataType::Map(..)) | None)
        {
            return Ok(access(
                whole,
                vec![AccessExpr::Dot(Expr::Identifier(Ident::new(name)))],
            ));
        }
        Ok(access(
            whole,
            vec![AccessExpr::Subscript(ast::Subscript::Index { index })],
        ))
    }

    /// The type of `tree`, unless it needs more than the columns of `input`.
    fn type_of(&self, tree: &Expr, input: &DataFrame) -> Option<DataType> {
        let schema = input.select([column(tree.clone())]).ok()?.schema().ok()?;
        Some(schema.fields().first()?.data_type().clone())
    }

    fn update_fields(&mut self, update: UpdateFields, input: &DataFrame) -> Result<Expr> {
        let whole = self.expression(&update.struct_expression, input)?;
        let path = Expr::CompoundIdentifier(
            parts(&update.field_name)
                .into_iter()
                .map(Ident::new)
                .collect(),
        );
        let value = self.optional(&update.value_expression, input)?;
        Ok(Expr::Function(call(
            UPDATE_FIELDS,
            [whole, path].into_iter().chain(value),
        )))
    }

    fn subquery(&mut self, subquery: Subquery, input: &DataFrame) -> Result<Expr> {
        const SCALAR: i32 = 1;
        const EXISTS: i32 = 2;
        const TABLE: i32 = 3;
        let relation = required(
            self.references.get(&subquery.plan_id).cloned(),
            "the plan of a subquery",
        )?;
        let (query, rows) = self.correlated(&relation, input)?;
        Ok(match subquery.subquery_type {
            SCALAR => Expr::Subquery(query),
            EXISTS => Expr::Exists {
                subquery: query,
                negated: false,
            },
            TABLE => {
                let options = subquery.table_arg_options.unwrap_or_default();
                let mut window =
                    self.window_keys(&options.partition_spec, &options.order_spec, &rows)?;
                if options.with_single_partition == Some(true) {
                    window.partition_by = vec![Expr::value(ast::Value::Boolean(true))];
                }
                let mut argument = call(TABLE_ARGUMENT, [Expr::Subquery(query)]);
                argument.over = Some(ast::WindowType::WindowSpec(window));
                Expr::Function(argument)
            }
            _ => {
                let mut values = self.expressions(&subquery.in_subquery_values, input)?;
                let value = if values.len() == 1 {
                    values.remove(0)
                } else {
                    Expr::Tuple(values)
                };
                Expr::InSubquery {
                    expr: value.into(),
                    subquery: query,
                    negated: false,
                }
            }
        })
    }

    /// A query for the rows of `relation`, which may use the columns of `outer`, and those rows.
    pub fn correlated(
        &mut self,
        relation: &Encoded,
        outer: &DataFrame,
    ) -> Result<(Box<ast::Query>, DataFrame)> {
        let around = self.outer.replace(outer.clone());
        let known_outside = self.known.frames.clone();
        let rows = self.relation(relation);
        self.outer = around;
        for (id, known) in known_outside {
            self.known.frames.insert(id, known);
        }

        let rows = rows?;
        let view = format!("{CORRELATED_VIEW} {:x}", fastrand::u64(..));
        rows.create_or_replace_temp_view(&view)?;
        Ok((all_rows_named(&view, None), rows))
    }

    /// A key of `ORDER BY`.
    pub fn sort_key(&mut self, order: &SortOrder, input: &DataFrame) -> Result<ast::OrderByExpr> {
        const DESCENDING: i32 = 2;
        const NULLS_FIRST: i32 = 1;
        let sort = if order.direction == DESCENDING {
            ast::OrderBySort::Desc
        } else {
            ast::OrderBySort::Asc
        };
        Ok(ast::OrderByExpr {
            expr: unnamed(self.expression(&order.child, input)?),
            options: ast::OrderByOptions {
                sort: Some(sort),
                nulls_first: (order.null_ordering != 0)
                    .then_some(order.null_ordering == NULLS_FIRST),
            },
            with_fill: None,
        })
    }
}

fn identifier(parts: Vec<String>) -> Expr {
    let mut parts = Vec::from_iter(parts.into_iter().map(Ident::new));
    match parts.len() {
        1 => Expr::Identifier(parts.remove(0)),
        _ => Expr::CompoundIdentifier(parts),
    }
}

pub fn named(tree: Expr, name: String) -> Expr {
    Expr::Named {
        expr: tree.into(),
        name: Ident::new(name),
    }
}

fn access(root: Expr, access_chain: Vec<AccessExpr>) -> Expr {
    Expr::CompoundFieldAccess {
        root: Expr::Nested(root.into()).into(),
        access_chain,
    }
}
