//! Calls of a Spark client's table functions, whose arguments are values or one table.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_common::JoinType;
use fatwood_functions::{semantics::Typed, types::declared};

use super::{
    Analyzer, Attribute, Relation, Scope,
    calls::{dotted_name, function_name, with_keywords},
    generators::TableAlias,
    unsupported,
};
use crate::{
    Result,
    environment::{TableCall, TableFunction, Transform},
    parser::{
        TABLE_ARGUMENT,
        ast::{self, Expr as Sql, TableFactor},
    },
    plan::Constraint,
};

/// A call of a [`TableFunction`] as it is written.
pub(super) struct ForeignCall<'a> {
    function: TableFunction,
    arguments: &'a [ast::FunctionArg],
    alias: TableAlias,
}

impl Analyzer {
    /// The call that `factor` is, if it calls a table function of the client's.
    pub(super) fn foreign_table_call<'a>(
        &self,
        factor: &'a TableFactor,
    ) -> Option<ForeignCall<'a>> {
        let (TableFactor::Table {
            name,
            args: Some(ast::TableFunctionArgs { args, .. }),
            alias,
            sample: None,
            ..
        }
        | TableFactor::Function {
            name, args, alias, ..
        }) = factor
        else {
            return None;
        };
        Some(ForeignCall {
            function: self
                .environment
                .table_functions
                .get(&dotted_name(name))?
                .clone(),
            arguments: args,
            alias: alias.as_ref().map(TableAlias::from).unwrap_or_default(),
        })
    }

    /// Each row of `left`, beside each row that `call` makes for it.
    pub(super) fn join_table_function(
        &mut self,
        left: Relation,
        kind: JoinType,
        call: &ForeignCall,
        constraint: &Constraint,
    ) -> Result<Relation> {
        if kind != JoinType::Inner {
            return unsupported("an outer join with a Python table function");
        }
        let rows = self.call_foreign_table(left, call)?;
        match constraint {
            Constraint::None => Ok(rows),
            Constraint::On(condition) => self.filter(rows, condition),
            _ => unsupported("USING or NATURAL with a Python table function; write ON"),
        }
    }

    fn call_foreign_table(&mut self, left: Relation, call: &ForeignCall) -> Result<Relation> {
        let passed = Vec::from_iter(left.shown().cloned());
        let mut rows = left;
        let mut keys = Vec::new();
        let mut keywords = Vec::new();
        let mut arguments = Vec::new();
        let mut has_table = false;
        for (keyword, argument) in with_keywords(call.arguments)? {
            keywords.push(keyword);
            let Some((query, window)) = table_argument(&argument) else {
                arguments.push(self.expr(&argument, &Scope::of(&passed))?);
                continue;
            };
            if has_table || !passed.is_empty() {
                return unsupported("a table argument beside another table");
            }
            has_table = true;
            rows = self.grouped_table(query, window)?;
            keys = self.exprs(&window.partition_by, &Scope::of(&rows.columns))?;
            arguments.push(Typed::structure(
                rows.shown().map(Attribute::named_value).collect(),
            ));
        }

        let key_count = keys.len();
        let values = passed
            .iter()
            .map(Attribute::value)
            .chain(keys)
            .chain(arguments);
        let numbered = values
            .enumerate()
            .map(|(position, value)| (position.to_string(), value));
        let input = self.project(rows, numbered.collect())?;

        let passed_fields = (passed.iter())
            .map(|column| Arc::new(declared::column(&column.name, &column.data_type)));
        let fields = passed_fields.chain(call.function.schema.fields().iter().cloned());
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let apply = call.function.apply.clone();
        let passed_count = passed.len();
        let transform: Transform =
            Arc::new(move |batches, input: &SchemaRef, output: &SchemaRef| {
                let call = TableCall {
                    input: input.clone(),
                    output: output.clone(),
                    passed: passed_count,
                    keys: key_count,
                    keywords: keywords.clone(),
                };
                apply(batches, call)
            });
        let mut result = self.transform_batches(input, &transform, Some(&schema))?;

        let made = Relation {
            plan: result.plan.clone(),
            columns: result.columns.split_off(passed_count),
        };
        for (column, before) in result.columns.iter_mut().zip(&passed) {
            column.qualifiers = before.qualifiers.clone();
            self.inherit(&column.column, &before.value().expr);
        }
        let made = made.alias(&call.alias.table, &call.alias.columns)?;
        result.columns.extend(made.columns);
        Ok(result)
    }

    /// The rows of `query`, with those of each group of `window` together and in their order.
    fn grouped_table(&mut self, query: &ast::Query, window: &ast::WindowSpec) -> Result<Relation> {
        let mut rows = self.query(query)?;
        if !window.partition_by.is_empty() {
            rows = self.repartition(rows, None, &window.partition_by)?;
        }
        let by_key = window.partition_by.iter().map(|key| ast::OrderByExpr {
            expr: key.clone(),
            options: Default::default(),
            with_fill: None,
        });
        let order = Vec::from_iter(by_key.chain(window.order_by.iter().cloned()));
        if order.is_empty() {
            return Ok(rows);
        }
        self.sorted_partitions(rows, &order)
    }
}

/// The query of an argument that is a table, with its keys and its order.
fn table_argument(argument: &Sql) -> Option<(&ast::Query, &ast::WindowSpec)> {
    if let Sql::Function(call) = argument
        && function_name(call) == TABLE_ARGUMENT
        && let ast::FunctionArguments::List(list) = &call.args
        && let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(Sql::Subquery(query)))] =
            &list.args[..]
        && let Some(ast::WindowType::WindowSpec(window)) = &call.over
    {
        return Some((query, window));
    }
    None
}
