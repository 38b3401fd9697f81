//! SQL from a client, and the functions that stand in `FROM`.

use fatwood_sql::{
    Column, DataFrame, Statement,
    internal::{all_rows_named, numbered_parameter},
};

use super::{Translator, expressions::column};
use crate::{
    data::literals,
    error::{Error, Result, invalid},
    protocol::{
        Encoded, decode,
        relations::{Relation, RelationKind, Sql, WithRelations},
        required,
    },
};

impl Translator<'_> {
    /// A relation whose subqueries or whose SQL refer to other relations.
    pub fn with_relations(&mut self, with: WithRelations) -> Result<DataFrame> {
        if let Some(RelationKind::Sql(sql)) = decode::<Relation>(&with.root)?.kind {
            let rows = self.query(sql, &with.references)?;
            return self.source(rows);
        }
        for reference in with.references {
            let common = decode::<Relation>(&reference)?.common;
            let id = required(
                common.and_then(|common| common.plan_id),
                "the id of a subquery",
            )?;
            self.references.insert(id, reference);
        }
        self.relation(&with.root)
    }

    /// The rows of a statement that changes nothing. Each of `views` is a relation with an alias.
    pub fn query(&mut self, sql: Sql, views: &[Encoded]) -> Result<DataFrame> {
        let statement = self.parse_statement(&sql.query)?;
        if !statement.has_rows() {
            return Err(invalid(
                "a statement that changes something must be sent as a command",
            ));
        }
        self.run_statement(&statement, sql, views)
    }

    /// Parses one statement for the client's own session.
    pub fn parse_statement(&self, text: &str) -> Result<Statement> {
        match <[Statement; 1]>::try_from(self.client.engine.script(text)?) {
            Ok([statement]) => Ok(statement),
            Err(_) => Err(Error::Syntax("there is more than one statement".into())),
        }
    }

    /// Runs a statement with the parameters of `sql`.
    pub fn run_statement(
        &mut self,
        statement: &Statement,
        sql: Sql,
        views: &[Encoded],
    ) -> Result<DataFrame> {
        let mut named_views = Vec::new();
        for view in views {
            if let Some(RelationKind::SubqueryAlias(alias)) = decode::<Relation>(view)?.kind {
                let rows = self.relation(&alias.input)?;
                self.forget(&rows)?;
                named_views.push((alias.alias, rows));
            }
        }
        statement.run_with(self.parameters(sql)?, &named_views)
    }

    /// The value of each `:name` and of each `?`.
    fn parameters(&mut self, sql: Sql) -> Result<Vec<(String, Column)>> {
        let no_columns = self.session.range(1);
        let mut parameters = Vec::new();
        for argument in sql.args {
            parameters.push((argument.key, literals::syntax(argument.value.as_deref())?));
        }
        for argument in sql.named_arguments {
            parameters.push((argument.key, self.expression(&argument.value, &no_columns)?));
        }
        let mut in_order = self.expressions(&sql.pos_arguments, &no_columns)?;
        for literal in &sql.pos_args {
            in_order.push(literals::syntax(Some(literal))?);
        }
        parameters.extend((1..).map(numbered_parameter).zip(in_order));
        Ok(parameters
            .into_iter()
            .map(|(name, value)| (name, column(value)))
            .collect())
    }

    /// The rows of `FROM name(arguments)`.
    pub fn table_function(&mut self, name: &str, arguments: &[Encoded]) -> Result<DataFrame> {
        let one_row = self.source(self.session.range(1).select([""; 0])?)?;
        let arguments = self.arguments(arguments, &one_row)?;
        let query = all_rows_named(name, Some(arguments));
        match self.outer {
            Some(_) => one_row.join_laterally(query, None, Default::default()),
            None => self.session.query(&query),
        }
    }
}
