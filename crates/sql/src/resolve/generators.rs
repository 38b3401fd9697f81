//! Functions that make rows, such as `explode`: in `FROM`, in a `LATERAL VIEW` or in the select
//! list.

use datafusion::{
    common::{NullHandling, UnnestOptions},
    logical_expr::Expr,
};

use super::{
    Attribute, Relation, Resolver, Scope,
    calls::{arguments, function_name, plain_arguments},
    unsupported,
};
use crate::{
    Error, Result,
    library::{self, Kind},
    semantics::Typed,
    syntax::ast::{self, TableFactor},
    types::canonical,
};

impl Resolver {
    /// The call that an item of the select list is, if it makes rows. A program's own function
    /// hides one of its name.
    pub(super) fn generator_call<'a>(&self, item: &'a ast::Expr) -> Option<&'a ast::Function> {
        let ast::Expr::Function(call) = item else {
            return None;
        };
        let name = function_name(call);
        (library::kind(&name) == Some(Kind::Generator)
            && !self.environment.functions.contains_key(&name))
        .then_some(call)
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
        let rows = self
            .setting()
            .call(name, self.exprs(arguments, &Scope::of(&left.columns))?)?;
        let made = self.generate(&mut left, rows, is_outer || name.ends_with("_outer"))?;
        left.columns.extend(
            Relation {
                columns: made,
                ..left.clone()
            }
            .alias(&table, &names)?
            .columns,
        );
        Ok(left)
    }

    /// Has the plan repeat each row for each of its `structs`, and gives their fields.
    pub(super) fn generate(
        &mut self,
        relation: &mut Relation,
        structs: Typed,
        is_outer: bool,
    ) -> Result<Vec<Attribute>> {
        let item = canonical::items(&structs.data_type)
            .cloned()
            .expect("a generator gives an array");
        // It must be a column of its own, since unnesting replaces it.
        let column = self.fresh("generated");
        let all = relation
            .plan
            .schema()
            .columns()
            .into_iter()
            .map(Into::into)
            .chain([structs.expr.alias(&column.name)])
            .collect::<Vec<Expr>>();
        let options = UnnestOptions::new().with_null_handling(if is_outer {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        });
        *relation = relation.clone().with_plan(|plan| {
            plan.project(all)?
                .unnest_column_with_options(column.clone(), options)
        })?;
        self.compute(relation, Attribute::new("", column, item).value().fields()?)
    }
}

/// A generator has nothing beside them.
pub(super) fn generator_arguments(call: &ast::Function) -> Result<Vec<ast::Expr>> {
    let is_plain = match &call.args {
        ast::FunctionArguments::List(list) => {
            list.duplicate_treatment != Some(ast::DuplicateTreatment::Distinct)
                && list.clauses.is_empty()
        }
        _ => true,
    };
    if is_plain && call.filter.is_none() && call.over.is_none() && call.within_group.is_empty() {
        return arguments(call);
    }
    let name = function_name(call);
    Err(Error::Plan(format!(
        "{name} is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER"
    )))
}

/// Its name, its arguments and its alias.
type Generator<'a> = (String, Vec<ast::Expr>, Option<&'a ast::TableAlias>);

pub(super) fn generator(factor: &TableFactor) -> Result<Option<Generator<'_>>> {
    let (name, arguments, alias) = match factor {
        TableFactor::Table {
            name,
            args: Some(ast::TableFunctionArgs { args, .. }),
            alias,
            ..
        }
        | TableFactor::Function {
            name, args, alias, ..
        } => (name.to_string().to_lowercase(), args, alias),
        TableFactor::UNNEST {
            alias,
            array_exprs,
            with_offset: false,
            with_ordinality: false,
            ..
        } => {
            return Ok(Some((
                "explode".into(),
                array_exprs.clone(),
                alias.as_ref(),
            )));
        }
        _ => return Ok(None),
    };
    match factor {
        _ if library::kind(&name) != Some(Kind::Generator) => Ok(None),
        TableFactor::Table {
            with_ordinality: true,
            ..
        }
        | TableFactor::Table {
            sample: Some(_), ..
        }
        | TableFactor::Function {
            with_ordinality: true,
            ..
        } => unsupported(factor),
        _ => Ok(Some((name, plain_arguments(arguments)?, alias.as_ref()))),
    }
}
