//! Functions that make rows, such as `explode`: in `FROM`, in a `LATERAL VIEW` or in the select
//! list.

use datafusion_common::{NullHandling, UnnestOptions};
use fatwood_functions::{
    library::{self, Kind},
    semantics::Typed,
    types,
};

use super::{
    Analyzer, Attribute, Relation, Scope,
    calls::{arguments, function_name, plain_arguments},
    named_arguments::in_order,
    relation::column_exprs,
    unsupported,
};
use crate::{
    Error, Result,
    parser::ast::{self, TableFactor},
};

impl Analyzer {
    /// The call that `item` is, if it calls a generator. A program's own function hides a generator
    /// of the same name.
    pub(super) fn generator_call<'a>(&self, item: &'a ast::Expr) -> Option<&'a ast::Function> {
        let ast::Expr::Function(call) = item else {
            return None;
        };
        let name = function_name(call);
        let is_generator = library::kind(&name) == Some(Kind::Generator)
            && !self.environment.functions.contains_key(&name);
        is_generator.then_some(call)
    }

    /// Adds the columns of the generator `name` to `left`, whose columns its arguments may use. If
    /// `is_outer`, a row for which it makes nothing is kept.
    pub(super) fn lateral(
        &mut self,
        mut left: Relation,
        name: &str,
        arguments: &[ast::Expr],
        is_outer: bool,
        alias: &TableAlias,
    ) -> Result<Relation> {
        if library::kind(name) != Some(Kind::Generator) {
            return Err(Error::Plan(format!(
                "{name} makes no rows, as explode, posexplode, inline, stack and json_tuple do"
            )));
        }
        let arguments = self.exprs(arguments, &Scope::of(&left.columns))?;
        let structs = self.call_context().call(name, arguments)?;
        let is_outer = is_outer || name.ends_with("_outer");
        let columns = self.generate(&mut left, structs, is_outer)?;

        let generated = Relation {
            plan: left.plan.clone(),
            columns,
        };
        let generated = generated.alias(&alias.table, &alias.columns)?;
        left.columns.extend(generated.columns);
        Ok(left)
    }

    /// Has the plan repeat each row for each item of the array `structs`, and gives a column for
    /// each field of the items.
    pub(super) fn generate(
        &mut self,
        relation: &mut Relation,
        structs: Typed,
        is_outer: bool,
    ) -> Result<Vec<Attribute>> {
        let item = types::items(&structs.data_type)
            .cloned()
            .expect("a generator gives an array");

        // The array must be a column of its own, since unnesting replaces it.
        let column = self.fresh("generated");
        let mut exprs = column_exprs(&relation.plan);
        exprs.push(structs.expr.alias(&column.name));

        let null_handling = if is_outer {
            NullHandling::PreserveAndExpandEmpty
        } else {
            NullHandling::Drop
        };
        let options = UnnestOptions::new().with_null_handling(null_handling);
        *relation = relation.clone().with_plan(|plan| {
            plan.project(exprs)?
                .unnest_column_with_options(column.clone(), options)
        })?;

        let fields = Attribute::new("", column, item).value().fields()?;
        self.compute(relation, fields)
    }
}

/// The arguments of a call of a generator, which takes no modifier such as `DISTINCT`.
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

/// A call of a generator that stands as a table in `FROM`.
pub(super) struct TableGenerator {
    /// The function's name, in lower case.
    pub name: String,
    pub arguments: Vec<ast::Expr>,
    pub alias: TableAlias,
}

/// The names in `AS t(a, b)`. Whatever is not written is empty.
#[derive(Default)]
pub(super) struct TableAlias {
    pub table: String,
    pub columns: Vec<String>,
}

impl From<&ast::TableAlias> for TableAlias {
    fn from(alias: &ast::TableAlias) -> Self {
        let columns = alias.columns.iter().map(|column| column.name.value.clone());
        Self {
            table: alias.name.value.clone(),
            columns: columns.collect(),
        }
    }
}

/// The generator that `factor` calls, if it calls one. `UNNEST` stands for `explode`.
pub(super) fn table_generator(factor: &TableFactor) -> Result<Option<TableGenerator>> {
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
            return Ok(Some(TableGenerator {
                name: "explode".into(),
                arguments: array_exprs.clone(),
                alias: alias.as_ref().map(TableAlias::from).unwrap_or_default(),
            }));
        }
        _ => return Ok(None),
    };
    if library::kind(&name) != Some(Kind::Generator) {
        return Ok(None);
    }

    let has_other_clause = match factor {
        TableFactor::Table {
            with_ordinality,
            sample,
            ..
        } => *with_ordinality || sample.is_some(),
        TableFactor::Function {
            with_ordinality, ..
        } => *with_ordinality,
        _ => false,
    };
    if has_other_clause {
        return unsupported(factor);
    }
    Ok(Some(TableGenerator {
        arguments: plain_arguments(&in_order(&name, arguments)?)?,
        name,
        alias: alias.as_ref().map(TableAlias::from).unwrap_or_default(),
    }))
}
