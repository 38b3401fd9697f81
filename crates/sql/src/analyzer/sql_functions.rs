//! Calls of the functions of `CREATE FUNCTION`. The body takes the place of the call, so it is as fast as
//! if it had been written there.

use std::sync::Arc;

use datafusion_expr::{Expr, LogicalPlan};
use fatwood_functions::{library, semantics::Typed};

use super::{
    Analyzer, Attribute, Lexical, Relation, Scope, group::refuse_aggregates,
    names::outer_reference, rewrite::rewrite, subquery::subquery, unsupported,
};
use crate::{
    Error, Result,
    catalog::Function,
    parser::{
        self, Returns,
        ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr},
    },
};

/// What the parameters stand for in the body of one call.
pub(super) struct Arguments {
    /// The function's name, which may qualify its parameters. All names here are in lower case.
    function: String,
    values: Vec<(String, Typed)>,
    /// The columns that the values may read.
    columns: Vec<Attribute>,
}

impl Arguments {
    /// The argument that the leading `parts` name, and how many parts that takes. In a subquery, the
    /// columns that it reads are outer ones.
    pub fn find(&self, parts: &[String], is_in_subquery: bool) -> Result<Option<(Typed, usize)>> {
        let named = |name: &String| self.values.iter().find(|(known, _)| known == name);
        let ((name, value), parts_used) = match parts {
            [function, name, ..]
                if self.function.rsplit('.').next() == Some(function)
                    && let Some(found) = named(name) =>
            {
                (found, 2)
            }
            _ if let Some(found) = named(&parts[0]) => (found, 1),
            _ => return Ok(None),
        };
        let mut value = value.clone();
        if is_in_subquery {
            let is_settled = !library::has_draw(&value.expr);
            if !is_settled || refuse_aggregates(value.clone(), name).is_err() {
                return unsupported(format!(
                    "an aggregate or a random value as {name}, which a subquery uses; \
                     compute it in a subquery of its own first"
                ));
            }
            rewrite(&mut value.expr, |part| {
                let is_read = |column: &&Attribute| part.try_as_col() == Some(&column.column);
                Ok(self
                    .columns
                    .iter()
                    .find(is_read)
                    .map(|column| outer_reference(column).expr))
            })?;
        }
        Ok(Some((value, parts_used)))
    }
}

impl Analyzer {
    /// Whether `name` stands for a function in SQL. A program's own function hides one, and so does a
    /// built-in one that a later release has added.
    pub(super) fn is_sql_function(&self, name: &str) -> bool {
        self.environment.sql_function(name).is_some()
            && !self.environment.functions.contains_key(name)
            && library::kind(name).is_none()
    }

    /// Resolves the function `name` with a null for each argument, and fails if its body is invalid.
    pub fn check_function(&mut self, name: &str) -> Result<()> {
        let function = self.function_named(name);
        let mut values = Vec::new();
        for parameter in &function.parameters {
            let data_type = self.data_type(&parameter.data_type)?;
            if let Some(default) = &parameter.default {
                self.constant(&parser::expression(default, function.double_quotes)?)?
                    .cast(&data_type)?;
            }
            values.push((
                parameter.name.to_lowercase(),
                Typed::null().cast(&data_type)?,
            ));
        }
        let arguments = Arguments {
            function: name.to_owned(),
            values,
            columns: Vec::new(),
        };
        match function.returns {
            Returns::Value(_) => self.value_of(&function, arguments).map(drop),
            Returns::Table(_) => self.table_of(&function, arguments).map(drop),
        }
    }

    /// Resolves a call in an expression.
    pub(super) fn call_sql_function(
        &mut self,
        name: &str,
        call: &ast::Function,
        scope: &Scope,
    ) -> Result<Typed> {
        let written = match &call.args {
            FunctionArguments::List(list)
                if list.duplicate_treatment.is_none()
                    && list.clauses.is_empty()
                    && call.filter.is_none()
                    && call.over.is_none()
                    && call.within_group.is_empty() =>
            {
                &list.args
            }
            _ => return Err(Error::Plan(format!("{name} takes only plain arguments"))),
        };
        let function = self.function_named(name);
        let arguments = self.arguments_for(name, &function, written, scope)?;
        self.value_of(&function, arguments)
    }

    /// Resolves a call in `FROM`, whose arguments may use the columns of `left`.
    pub(super) fn call_table_function(
        &mut self,
        name: &str,
        written: &[FunctionArg],
        left: &[Attribute],
    ) -> Result<Relation> {
        let function = self.function_named(name);
        let arguments = self.arguments_for(name, &function, written, &Scope::of(left))?;
        let mut rows = self.table_of(&function, arguments)?;
        let subquery = subquery(&rows);
        let is_from_left = |outer: &Expr| match outer {
            Expr::OuterReferenceColumn(_, column) => {
                left.iter().any(|known| known.column == *column)
            }
            _ => false,
        };
        if subquery.outer_ref_columns.iter().any(is_from_left) {
            rows.plan = Arc::new(LogicalPlan::Subquery(subquery));
        }
        rows.alias(name.rsplit('.').next().unwrap_or_default(), &[])
    }

    fn function_named(&self, name: &str) -> Function {
        self.environment
            .sql_function(name)
            .expect("it has been found")
            .clone()
    }

    /// Gives each parameter its argument, by position or by name, or else its default.
    fn arguments_for(
        &mut self,
        name: &str,
        function: &Function,
        written: &[FunctionArg],
        scope: &Scope,
    ) -> Result<Arguments> {
        let parameters = &function.parameters;
        let mismatch = || {
            let names: Vec<&str> = parameters
                .iter()
                .map(|parameter| &*parameter.name)
                .collect();
            Error::Plan(format!(
                "the arguments do not fit {name}({})",
                names.join(", ")
            ))
        };

        let mut given = vec![None; parameters.len()];
        for (position, argument) in written.iter().enumerate() {
            let (position, value) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (Some(position), value),
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => {
                    let mut names = parameters.iter().map(|parameter| &parameter.name);
                    (
                        names.position(|known| known.eq_ignore_ascii_case(&name.value)),
                        value,
                    )
                }
                _ => return Err(mismatch()),
            };
            match position.and_then(|position| given.get_mut(position)) {
                Some(place @ None) => *place = Some(self.expr(value, scope)?),
                _ => return Err(mismatch()),
            }
        }

        let mut values = Vec::new();
        for (parameter, value) in parameters.iter().zip(given) {
            let value = match (value, &parameter.default) {
                (Some(value), _) => value,
                (None, Some(default)) => {
                    self.constant(&parser::expression(default, function.double_quotes)?)?
                }
                (None, None) => return Err(mismatch()),
            };
            let value = value.cast(&self.data_type(&parameter.data_type)?)?;
            values.push((parameter.name.to_lowercase(), value.keeping_its_type()));
        }
        Ok(Arguments {
            function: name.to_owned(),
            values,
            columns: scope.columns.to_vec(),
        })
    }

    /// The value of a function that returns one.
    fn value_of(&mut self, function: &Function, arguments: Arguments) -> Result<Typed> {
        let Returns::Value(data_type) = &function.returns else {
            let name = arguments.function;
            return Err(Error::Plan(format!(
                "{name} returns a table, so it belongs in FROM"
            )));
        };
        let body = without_select(parser::expression(&function.sql, function.double_quotes)?);
        let has_met_aggregate = std::mem::take(&mut self.has_met_aggregate);
        let value = self.in_body(function, arguments, |this| {
            this.expr(&body, &Scope::of(&[]))
        });
        if std::mem::replace(&mut self.has_met_aggregate, has_met_aggregate) {
            return Err(Error::Plan(
                "a function's body can use an aggregate only in a subquery".into(),
            ));
        }
        match data_type {
            Some(data_type) => value?
                .cast(&self.data_type(data_type)?)
                .map(Typed::keeping_its_type),
            None => value,
        }
    }

    /// The rows of a function that returns a table.
    fn table_of(&mut self, function: &Function, arguments: Arguments) -> Result<Relation> {
        let Returns::Table(columns) = &function.returns else {
            let name = arguments.function;
            return Err(Error::Plan(format!("{name} returns a value, and no table")));
        };
        let body = parser::query(&function.sql, function.double_quotes)?;
        let rows = self.in_body(function, arguments, |this| {
            this.correlated(&body, &Scope::of(&[]), None)
        })?;
        if columns.is_empty() {
            return Ok(rows);
        }
        let names: Vec<String> = columns.iter().map(|(name, _)| name.clone()).collect();
        let types = columns
            .iter()
            .map(|(_, data_type)| self.data_type(data_type));
        let types = types.collect::<Result<Vec<_>>>()?;
        self.cast_to(rows.alias("", &names)?, &types)
    }

    /// Runs `resolve` where only the function's arguments can be seen. A stored function sees nothing that
    /// ends with the session.
    fn in_body<R>(
        &mut self,
        function: &Function,
        arguments: Arguments,
        resolve: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let name = arguments.function.clone();
        let environment = self.environment.clone();
        if !environment.temporary_functions.contains_key(&name) {
            self.environment = environment.only_stored();
        }
        self.environment = self.environment.clone().using(&function.database);
        let inside = Lexical {
            arguments: Some(Arc::new(arguments)),
            folder: Some(function.folder.clone()),
            ..Lexical::default()
        };
        let outcome = self.expand_definition(&name, |this| {
            this.within(|lexical| *lexical = inside, resolve)
        });
        self.environment = environment;
        match outcome {
            Err(Error::Plan(why)) if self.depth == 0 => {
                Err(Error::Plan(format!("in the function {name}: {why}")))
            }
            outcome => outcome,
        }
    }
}

/// The `value` of `(SELECT value)`, which needs no subquery. Any other expression stays as it is.
fn without_select(body: ast::Expr) -> ast::Expr {
    if let ast::Expr::Subquery(query) = &body
        && let SetExpr::Select(select) = &*query.body
        && let [SelectItem::UnnamedExpr(value)] = &select.projection[..]
        && query.to_string() == format!("SELECT {value}")
    {
        return value.clone();
    }
    body
}
