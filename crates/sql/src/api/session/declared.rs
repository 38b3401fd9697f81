//! The variables of `DECLARE`, and `EXECUTE IMMEDIATE`, whose text and arguments mostly come from them.

use std::{collections::BTreeSet, sync::Arc};

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::lit;
use fatwood_functions::{
    error::{Translate, suggest},
    expr::fold_constant,
    semantics::Typed,
    types::{STRING, declared},
};

use super::Run;
use crate::{
    DataFrame, Error, Result,
    analyzer::Analyzer,
    environment::Declared,
    parser::{
        Assignment, Command, Immediate, NewVariables,
        ast::{self, Expr, SelectItem, SetExpr},
        numbered_parameter,
    },
};

/// How deep `EXECUTE IMMEDIATE` may run itself.
const MAX_DEPTH: usize = 16;

impl Run<'_> {
    /// Runs `DECLARE`.
    pub(super) fn declare(&self, new: &NewVariables) -> Result<()> {
        check_distinct(&new.names)?;
        let is_declared = |name: &&String| self.environment.declared.contains_key(*name);
        if let Some(name) = new
            .names
            .iter()
            .find(is_declared)
            .filter(|_| !new.or_replace)
        {
            return Err(Error::Plan(format!(
                "the variable {name} already exists; write DECLARE OR REPLACE"
            )));
        }

        let mut analyzer = self.analyzer();
        let mut value = match &new.default {
            Some(default) => analyzer.constant(default)?,
            None => Typed::null(),
        };
        if let Some(data_type) = &new.data_type {
            value = converted(value, &analyzer.data_type(data_type)?)?;
        }
        let variable = Declared {
            value,
            default: new.default.as_deref().cloned(),
        };
        self.store(
            new.names
                .iter()
                .map(|name| (name.clone(), variable.clone())),
        );
        Ok(())
    }

    /// Runs `SET VARIABLE`. Every value is computed from the variables as they were before.
    pub(super) fn set_variables(&self, Assignment { names, query }: &Assignment) -> Result<()> {
        // A column that is called `default` hides the keyword.
        if self.query(query).is_ok() {
            return self.assign(names, query);
        }
        let mut query = query.clone();
        let mut body = &mut *query.body;
        while let SetExpr::Query(inner) = body {
            body = &mut inner.body;
        }
        if let SetExpr::Select(select) = body {
            for (item, name) in select.projection.iter_mut().zip(names) {
                if let SelectItem::UnnamedExpr(value) = item
                    && value.to_string().eq_ignore_ascii_case("default")
                {
                    let default = self.variable(name)?.default.clone();
                    *value = default.unwrap_or(Expr::value(ast::Value::Null));
                }
            }
        }
        self.assign(names, &query)
    }

    /// Gives the variables `names` the values in the one row of `query`, or nulls if it has none.
    fn assign(&self, names: &[String], query: &ast::Query) -> Result<()> {
        check_distinct(names)?;
        let rows = self.query(query)?;
        let width = rows.columns()?.len();
        if width != names.len() {
            return Err(Error::Plan(format!(
                "there are {width} values for {} variables",
                names.len()
            )));
        }

        let mut values = None;
        for batch in rows.limit(2)?.batches()? {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let mut row_values = Vec::new();
                for (column, field) in batch.columns().iter().zip(rows.arrow_schema()?.fields()) {
                    let value = ScalarValue::try_from_array(column, row).planned()?;
                    row_values.push(Typed::new(lit(value), declared::type_of(field)));
                }
                if values.replace(row_values).is_some() {
                    return Err(Error::Plan(
                        "the query for a variable gives several rows".into(),
                    ));
                }
            }
        }

        let mut changed = Vec::new();
        for (name, value) in names
            .iter()
            .zip(values.unwrap_or(vec![Typed::null(); width]))
        {
            let mut variable = self.variable(name)?.clone();
            variable.value = converted(value, &variable.value.data_type)?;
            changed.push((name.clone(), variable));
        }
        self.store(changed);
        Ok(())
    }

    /// Runs `DROP TEMPORARY VARIABLE`.
    pub(super) fn drop_variable(&self, name: &str, if_exists: bool) -> Result<()> {
        if !if_exists {
            self.variable(name)?;
        }
        self.session
            .change(|environment| environment.declared.remove(name));
        Ok(())
    }

    /// Runs `EXECUTE IMMEDIATE`. Its arguments are parameters, so none of them becomes SQL.
    pub(super) fn execute(&self, immediate: &Immediate) -> Result<DataFrame> {
        let mut run = Run {
            session: self.session,
            environment: self.environment.clone(),
        };
        let mut command = run.prepare(immediate)?;
        for _ in 0..MAX_DEPTH {
            command = match (command, &immediate.into[..]) {
                (Command::Execute(inner), []) if inner.into.is_empty() => run.prepare(&inner)?,
                (Command::Query(query), names @ [_, ..]) => {
                    run.assign(names, &query)?;
                    return self.listing([], []);
                }
                (command, []) => return run.command(&command),
                _ => return Err(Error::Plan("INTO takes the row of a query".into())),
            };
        }
        Err(Error::Plan(format!(
            "EXECUTE IMMEDIATE is nested more than {MAX_DEPTH} deep"
        )))
    }

    /// Takes the arguments of `immediate` as parameters, and parses its text.
    fn prepare(&mut self, immediate: &Immediate) -> Result<Command> {
        let text = self.constant_text(&immediate.text, "EXECUTE IMMEDIATE")?;
        let mut names = Vec::new();
        let parameters = &mut Arc::make_mut(&mut self.environment).parameters;
        for (argument, number) in immediate.arguments.iter().zip(1..) {
            parameters.insert(numbered_parameter(number), argument.expr.clone());
            if let (Some(name), _) | (None, Expr::Identifier(name)) =
                (&argument.alias, &argument.expr)
            {
                parameters.insert(name.value.to_lowercase(), argument.expr.clone());
            }
            names.extend(argument.alias.iter().map(|name| name.value.to_lowercase()));
        }
        check_distinct(&names)?;
        self.parse_one(&text, self.environment.settings.quotes)
    }

    /// The value of an expression that `clause` needs to be constant text.
    pub(super) fn constant_text(&self, expr: &Expr, clause: &str) -> Result<String> {
        let value = self.analyzer().constant(expr)?;
        match value.as_text() {
            Some(text) if value.data_type == STRING => Ok(text.to_owned()),
            _ => Err(Error::Plan(format!(
                "{clause} takes text, and {expr} is none"
            ))),
        }
    }

    pub(super) fn analyzer(&self) -> Analyzer {
        Analyzer::new(&self.environment, Default::default())
    }

    fn variable(&self, name: &str) -> Result<&Declared> {
        let known = &self.environment.declared;
        known.get(name).ok_or_else(|| {
            let suggestion = suggest(name, known.keys().map(String::as_str));
            Error::Plan(format!(
                "unknown variable '{name}'; DECLARE it first{suggestion}"
            ))
        })
    }

    fn store(&self, variables: impl IntoIterator<Item = (String, Declared)>) {
        self.session
            .change(|environment| environment.declared.extend(variables));
    }
}

/// A literal as one of another type. It fails if the value does not fit.
fn converted(literal: Typed, data_type: &DataType) -> Result<Typed> {
    let cast = literal.cast(data_type)?;
    Ok(Typed::new(fold_constant(cast.expr)?, cast.data_type))
}

/// Fails if a name is there twice.
pub(super) fn check_distinct(names: &[String]) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::Plan(format!("the name {name} is there twice"))),
        None => Ok(()),
    }
}
