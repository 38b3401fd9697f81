//! Calls of functions, with their modifiers: `DISTINCT`, `FILTER`, `ORDER BY`, `IGNORE NULLS` and
//! `OVER`.

use std::collections::{BTreeMap, HashMap};

use arrow::datatypes::{DataType, Field};
use datafusion_common::DFSchema;
use datafusion_expr::{Expr, ExprSchemable, SortExpr};
use fatwood_functions::{
    error::{Translate, suggest},
    library::{
        self, CallClauses, CallContext, EnclosingScope, ForeignFunction, HIGHER_ORDER, Kind,
        Lambdas,
    },
    semantics::Typed,
    types::stored,
};

use super::{
    Analyzer, Scope, UPDATE_FIELDS, group, named_arguments::in_order, names::qualifier,
    time_windows::is_time_window, unsupported,
};
use crate::{
    Error, Result,
    environment::Environment,
    parser::ast::{
        self, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
        helpers::attached_token::AttachedToken,
    },
};

/// Functions whose first of three arguments is a unit, written as a bare word. Each is listed with
/// the built-in function that it then stands for.
const TAKE_UNITS: [(&str, &str); 7] = [
    ("timestampadd", "timestampadd"),
    ("dateadd", "timestampadd"),
    ("date_add", "timestampadd"),
    ("timestampdiff", "timestampdiff"),
    ("timediff", "timestampdiff"),
    ("datediff", "timestampdiff"),
    ("date_diff", "timestampdiff"),
];

/// The aggregates that take their values from `WITHIN GROUP (ORDER BY value)`.
const ORDERED_SETS: [&str; 3] = ["mode", "percentile_cont", "percentile_disc"];

impl Analyzer {
    /// Resolves a call. A function that the program has registered hides a built-in one.
    pub(super) fn call(&mut self, call: &ast::Function, scope: &Scope) -> Result<Typed> {
        let name = function_name(call);
        if self.is_sql_function(&name) {
            return self.call_sql_function(&name, call, scope);
        }
        if let Some(function) = self.environment.foreign_functions.get(&name).cloned() {
            return self.call_foreign(&function, call, scope);
        }
        let arguments = arguments(call)?;
        if name == UPDATE_FIELDS {
            return self.update_fields(&arguments, scope);
        }
        let setting = self.call_context();
        // A column hides a function that needs no parentheses, such as `current_date`.
        if call.args == FunctionArguments::None
            && scope.columns.iter().any(|column| column.is_named(&name))
        {
            return self.name(&[name.as_str().into()], scope);
        }

        let user_function = self.environment.functions.get(&name).cloned();
        let kind = match &user_function {
            Some(function) if function.is_aggregate => Some(Kind::Aggregate),
            Some(_) => Some(Kind::Scalar),
            None => library::kind(&name),
        };
        let Modifiers { over, is_plain } = self.modifiers(call, scope)?;
        match kind {
            Some(Kind::Aggregate) => self.has_met_aggregate |= over.window.is_none(),
            Some(Kind::Window) if over.window.is_none() => {
                return Err(Error::Plan(format!("{name} needs OVER")));
            }
            Some(Kind::Window) if over.is_distinct || call.filter.is_some() => {
                return Err(Error::Plan(format!(
                    "{name} is no aggregate, so it takes no DISTINCT or FILTER"
                )));
            }
            Some(Kind::Window) => {}
            Some(Kind::Generator) => {
                return Err(Error::Plan(format!(
                    "{name} must be a whole item of the select list, or stand in FROM"
                )));
            }
            None if library::names().all(|known| known != name) => {
                return Err(unknown_function(&name, &self.environment));
            }
            _ if !is_plain => {
                return Err(Error::Plan(format!(
                    "{name} is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER"
                )));
            }
            _ => {}
        }

        match user_function {
            Some(function) => function.call(self.exprs(&arguments, scope)?, &over, &setting.zone),
            None if is_time_window(&name) => self.time_window_of(call),
            None => self.call_built_in(&setting, &name, &arguments, over, scope),
        }
    }

    /// Resolves a call of a Spark client's function, whose arguments may have keywords.
    fn call_foreign(
        &mut self,
        function: &ForeignFunction,
        call: &ast::Function,
        scope: &Scope,
    ) -> Result<Typed> {
        let Modifiers { over, is_plain } = self.modifiers(call, scope)?;
        if function.is_aggregate {
            self.has_met_aggregate |= over.window.is_none();
        } else if !is_plain {
            return Err(Error::Plan(format!(
                "{} is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER",
                written_name(call)
            )));
        }
        let mut arguments = Vec::new();
        if let FunctionArguments::List(list) = &call.args {
            for (keyword, argument) in with_keywords(&list.args)? {
                arguments.push((keyword, self.expr(&argument, scope)?));
            }
        }
        function.call(arguments, over, &self.call_context())
    }

    /// Resolves a call of a built-in function. Some of these look at how their arguments are
    /// written, and not only at their values.
    fn call_built_in(
        &mut self,
        setting: &CallContext,
        name: &str,
        arguments: &[Sql],
        over: CallClauses,
        scope: &Scope,
    ) -> Result<Typed> {
        let with_unit = TAKE_UNITS.iter().find(|(written, _)| *written == name);
        match (name, arguments) {
            ("struct", _) => self.structure(arguments.iter(), scope),
            ("input_file_name", []) => self.input_file_name(setting, scope),
            ("input_file_name", _) => Err(Error::Plan("input_file_name takes no argument".into())),
            ("arrays_zip", [_, ..]) => self.zipped(arguments, scope),
            ("count", [] | [Sql::Wildcard(_)]) if !over.is_distinct => {
                setting.call_over("count", vec![Typed::literal(1_i64)], over)
            }
            ("count", [Sql::QualifiedWildcard(..)]) => Err(Error::Plan(
                "count takes no table.*; write count(*), or count a column of that table".into(),
            )),
            ("grouping", [key]) => {
                group::grouping(vec![self.expr(key, scope)?]).cast(&DataType::Int8)
            }
            ("grouping_id", []) => Ok(group::grouping(scope.keys.to_vec())),
            ("grouping" | "grouping_id", _) => Ok(group::grouping(self.exprs(arguments, scope)?)),
            (_, [Sql::Identifier(unit), _, _]) if let Some((_, built_in)) = with_unit => {
                let mut values = vec![Typed::text(&unit.value)];
                values.extend(self.exprs(&arguments[1..], scope)?);
                setting.call(built_in, values)
            }
            _ if HIGHER_ORDER.contains(&name) || (name == "array_sort" && arguments.len() == 2) => {
                let mut arguments = LambdaArguments {
                    analyzer: self,
                    arguments,
                    scope,
                };
                library::higher_order(setting, name, &mut arguments)
            }
            _ => {
                let mut values = Vec::new();
                for argument in arguments {
                    if let Some(table) = table_of_wildcard(argument) {
                        let columns = self.wildcard(&table, scope)?;
                        values.extend(columns.into_iter().map(|(_, value)| value));
                    } else {
                        values.push(self.expr(argument, scope)?);
                    }
                }
                setting.call_over(name, values, over)
            }
        }
    }

    /// The path of a row's file. A Spark client gets it as a URL.
    fn input_file_name(&mut self, setting: &CallContext, scope: &Scope) -> Result<Typed> {
        let path = self.name(&["_file".into()], scope).map_err(|_| {
            Error::Plan("input_file_name needs one table of files in its own FROM".into())
        })?;
        if !self.environment.is_spark_client {
            return Ok(path);
        }
        let test = |name, text| setting.call(name, vec![path.clone(), Typed::text(text)]);
        let start = Typed::case(
            [
                (test("contains", "://")?, Typed::text("")),
                (test("startswith", "/")?, Typed::text("file://")),
            ],
            Typed::text(format!("file://{}/", std::env::current_dir()?.display())),
        )?;
        setting.call("concat", vec![start, path])
    }

    /// Resolves all that a call has beside its name and its arguments.
    fn modifiers(&mut self, call: &ast::Function, scope: &Scope) -> Result<Modifiers> {
        let mut nulls = call.null_treatment;
        let mut order = &call.within_group[..];
        let mut is_distinct = false;
        if let FunctionArguments::List(list) = &call.args {
            is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => {
                        nulls = Some(*treatment)
                    }
                    FunctionArgumentClause::OrderBy(keys) => order = keys,
                    other => return unsupported(other),
                }
            }
        }
        let mut within_group = None;
        if let [key] = &call.within_group[..]
            && ORDERED_SETS.contains(&&*function_name(call))
        {
            let ascends = key.options.sort != Some(ast::OrderBySort::Desc);
            within_group = Some((self.expr(&key.expr, scope)?, ascends));
            order = &[];
        }
        if call.over.is_some() && !order.is_empty() {
            return unsupported("an order of its own in a window function");
        }
        let is_plain = !is_distinct
            && nulls.is_none()
            && order.is_empty()
            && call.filter.is_none()
            && call.over.is_none();

        let mut conditions = Vec::new();
        if let Some(filter) = &call.filter {
            conditions.push(self.expr(filter, scope)?.boolean()?.expr);
        }
        conditions.extend(self.lexical.only_where.clone());
        let order = order
            .iter()
            .map(|key| self.sort_key(key, scope))
            .collect::<Result<_>>()?;
        let window = match &call.over {
            Some(window) => Some(self.window(window, scope)?),
            None => None,
        };

        let over = CallClauses {
            is_distinct,
            ignores_nulls: nulls == Some(ast::NullTreatment::IgnoreNulls),
            respects_nulls: nulls == Some(ast::NullTreatment::RespectNulls),
            filter: conditions.into_iter().reduce(Expr::and),
            order,
            within_group,
            window,
        };
        Ok(Modifiers { over, is_plain })
    }

    pub(super) fn sort_key(&mut self, key: &ast::OrderByExpr, scope: &Scope) -> Result<SortExpr> {
        let value = self.expr(&key.expr, scope)?;
        sorted(value, &key.options)
    }
}

/// The error for a name that is no function's.
pub(crate) fn unknown_function(name: &str, environment: &Environment) -> Error {
    if let Some(advice) = crate::parser::advice::for_function(name) {
        return Error::Plan(format!("not supported: the function {name}; {advice}"));
    }
    let suggestion = suggest(name, environment.function_names());
    Error::Plan(format!("unknown function '{name}'{suggestion}"))
}

/// A sort key for `value`. Unless `options` say otherwise, nulls sort as the least values.
pub(super) fn sorted(value: Typed, options: &ast::OrderByOptions) -> Result<SortExpr> {
    let ascends = options.sort != Some(ast::OrderBySort::Desc);
    let are_nulls_first = options.nulls_first.unwrap_or(ascends);
    let value = Typed::comparable(vec![value])?.remove(0).normalised();
    if value.data_type.is_nested() && are_nulls_first != ascends {
        // Arrow would move the nulls inside the value too, and those stay the least.
        let pair = Typed::structure(vec![
            ("is_null".into(), value.clone().null_test(true)),
            ("value".into(), value),
        ]);
        return Ok(pair.expr.sort(ascends, ascends));
    }
    Ok(value.expr.sort(ascends, are_nulls_first))
}

/// What a call has beside its name and its arguments.
struct Modifiers {
    over: CallClauses,
    /// Whether the call is written with no modifier. `over` may still have a pivot's condition.
    is_plain: bool,
}

/// The unresolved arguments of a higher-order function, which resolves each when it needs it.
struct LambdaArguments<'a> {
    analyzer: &'a mut Analyzer,
    arguments: &'a [Sql],
    scope: &'a Scope<'a>,
}

impl Lambdas for LambdaArguments<'_> {
    fn count(&self) -> usize {
        self.arguments.len()
    }

    fn value(&mut self, position: usize) -> Result<Typed> {
        self.analyzer.expr(&self.arguments[position], self.scope)
    }

    fn apply(&mut self, position: usize, values: &[Typed]) -> Result<Typed> {
        match &self.arguments[position] {
            Sql::Lambda(lambda) if lambda.params.len() <= values.len() => {
                let parameters = lambda
                    .params
                    .iter()
                    .map(|parameter| parameter.name.value.to_lowercase())
                    .zip(values.iter().cloned());
                self.analyzer.within(
                    |lexical| lexical.lambdas.extend(parameters),
                    |analyzer| analyzer.expr(&lambda.body, self.scope),
                )
            }
            // As in Spark, any other expression is a lambda that ignores its parameters.
            body if !matches!(body, Sql::Lambda(_)) => self.analyzer.expr(body, self.scope),
            _ => Err(Error::Plan(format!(
                "argument {} must be a lambda such as x -> x + 1, with at most {} parameters",
                position + 1,
                values.len()
            ))),
        }
    }
}

impl EnclosingScope for LambdaArguments<'_> {
    fn is_grouped(&self, expr: &Expr) -> bool {
        group::is_grouped(expr, self.scope.keys)
    }

    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        let columns = self
            .scope
            .columns
            .iter()
            .map(|column| (column.column.clone(), stored(&column.data_type)));
        // The map drops a column that is in scope twice.
        let types: BTreeMap<_, _> = columns.collect();
        let fields = types.into_iter().map(|(column, data_type)| {
            let field = Field::new(column.name, data_type, true);
            (column.relation, field.into())
        });
        let schema = DFSchema::new_with_metadata(fields.collect(), HashMap::new()).planned()?;
        expr.get_type(&schema).planned()
    }
}

/// The [name](dotted_name) of the called function.
pub(super) fn function_name(call: &ast::Function) -> String {
    dotted_name(&call.name)
}

/// The name of the called function in its own case, without the number that follows the name of a
/// function that a Spark client has sent with its call.
pub(super) fn written_name(call: &ast::Function) -> String {
    let parts = call.name.0.iter().filter_map(|part| part.as_ident());
    let name = Vec::from_iter(parts.map(|part| &*part.value)).join(".");
    name.split('\0').next().unwrap_or_default().to_owned()
}

/// Each of `arguments` with its keyword, which is empty for one that is given by position.
pub(super) fn with_keywords(arguments: &[FunctionArg]) -> Result<Vec<(String, Sql)>> {
    let with_keyword = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok((String::new(), value.clone())),
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Ok((name.value.clone(), value.clone())),
        other => unsupported(format!("the argument {other}")),
    };
    arguments.iter().map(with_keyword).collect()
}

/// A function's name in lower case, with that of its database if it is written.
pub(super) fn dotted_name(name: &ast::ObjectName) -> String {
    let parts = name.0.iter().filter_map(|part| part.as_ident());
    qualifier(&Vec::from_iter(parts.map(|part| part.value.to_lowercase())))
}

/// The [plain arguments](plain_arguments) of a call.
pub(super) fn arguments(call: &ast::Function) -> Result<Vec<Sql>> {
    match (&call.args, &call.parameters) {
        (FunctionArguments::None, FunctionArguments::None) => Ok(Vec::new()),
        (FunctionArguments::List(list), FunctionArguments::None) => {
            plain_arguments(&in_order(&function_name(call), &list.args)?)
        }
        _ => unsupported(call),
    }
}

/// The name before the star if `argument` is `name.*`, which is empty for a bare `*`.
pub(super) fn table_of_wildcard(argument: &Sql) -> Option<Vec<ast::Ident>> {
    match argument {
        Sql::Wildcard(_) => Some(Vec::new()),
        Sql::QualifiedWildcard(name, _) => {
            let parts = name.0.iter().filter_map(|part| part.as_ident());
            Some(parts.cloned().collect())
        }
        _ => None,
    }
}

/// The expressions of `arguments`, which must be unnamed. A `*` becomes [`Sql::Wildcard`].
pub(super) fn plain_arguments(arguments: &[FunctionArg]) -> Result<Vec<Sql>> {
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr.clone()),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {
            Ok(Sql::Wildcard(AttachedToken::empty()))
        }
        FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => Ok(
            Sql::QualifiedWildcard(table.clone(), AttachedToken::empty()),
        ),
        other => unsupported(format!("the argument {other}")),
    };
    arguments.iter().map(plain).collect()
}

#[cfg(test)]
mod tests {
    use crate::api::answer;

    #[test]
    fn an_argument_out_of_range_is_refused() {
        let wide = format!("SELECT date_format(now(), '{}')", "y".repeat(70_000));
        for (sql, part) in [
            ("SELECT stack(0, 1, 2)", "from 1 to 10000 rows"),
            ("SELECT stack(10001, 1, 2)", "from 1 to 10000 rows"),
            ("SELECT map_filter(array(1), (k, v) -> true)", "takes a map"),
            ("SELECT transform_keys(NULL, (k, v) -> k)", "takes a map"),
            (&*wide, "from 1 to 6 times"),
        ] {
            assert!(answer(sql).contains(part), "{}", answer(sql));
        }
    }

    #[test]
    fn the_farthest_instants_are_printed_and_have_no_fields() {
        for (micros, text) in [
            (i64::MAX, "+294247-01-10 04:00:54.775807"),
            (i64::MIN, "-290308-12-21 19:59:05.224192"),
        ] {
            assert_eq!(
                answer(&format!("SELECT timestamp_micros({micros})")),
                format!("[{text}]")
            );
            assert!(
                answer(&format!("SELECT hour(timestamp_micros({micros}))"))
                    .contains("beyond the years")
            );
        }
    }

    /// Spark takes only a literal there.
    #[test]
    fn whether_first_ignores_nulls_may_be_any_constant() {
        let first = |flag| {
            answer(&format!(
                "SELECT first(v, {flag}) FROM VALUES (NULL), (7) t(v)"
            ))
        };
        assert_eq!(first("1 = 1"), answer("SELECT 7"));
        assert_eq!(first("1 = 2"), answer("SELECT CAST(NULL AS INT)"));
        assert!(first("v > 0").contains("must be a literal"));
    }
}
