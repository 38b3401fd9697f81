//! Commands: statements, views, functions, checkpoints and `mergeInto`.

use fatwood_sql::{
    DataFrame,
    internal::{Matching, Merge, MergeAction, MergeClause, NewValue, all_rows_named, ast::Expr},
};
use prost::Message;

use super::write::{write, write_to};
use crate::{
    data::names,
    error::{Result, invalid, unsupported},
    plan::{Translator, foreign_function, foreign_table_function},
    protocol::{
        Encoded,
        commands::{Command, CommandKind, MergeInto, NewView, SqlCommand},
        decode,
        expressions::{Expression, ExpressionKind},
        relations::{CachedRemote, LocalRelation, ReadKind, Relation, RelationKind, Sql},
        required,
        service::{CheckpointResult, ResponseKind, SqlResult},
    },
    session::Client,
};

/// Runs a command, and gives its result if it has one.
pub fn run_command(translator: &mut Translator, command: Command) -> Result<Option<ResponseKind>> {
    use CommandKind::*;
    let client = translator.client;
    match required(command.kind, "a command")? {
        SqlCommand(sql) => {
            let relation = run_sql(translator, sql)?;
            return Ok(Some(ResponseKind::SqlCommandResult(SqlResult { relation })));
        }
        CheckpointCommand(checkpoint) => {
            let rows = translator.relation(&checkpoint.relation)?.cache()?;
            if checkpoint.eager {
                rows.count()?;
            }
            let relation_id = client.frames.lock().keep(rows);
            let relation = Some(Box::new(CachedRemote { relation_id }));
            return Ok(Some(ResponseKind::CheckpointCommandResult(
                CheckpointResult { relation },
            )));
        }
        RemoveCachedRemoteRelationCommand(remove) => {
            client
                .frames
                .lock()
                .remote
                .remove(&remove.relation.unwrap_or_default().relation_id);
        }
        CreateDataframeView(view) => create_view(translator, view)?,
        RegisterFunction(function) => {
            client.engine.set_foreign_function(
                &function.function_name,
                foreign_function(client, &function)?,
            );
        }
        RegisterTableFunction(function) => {
            client.engine.set_table_function(
                &function.function_name,
                foreign_table_function(client, &function)?,
            );
        }
        WriteOperation(operation) => changing(client, || write(translator, operation))?,
        WriteOperationV2(operation) => changing(client, || write_to(translator, operation))?,
        MergeIntoTableCommand(merge) => changing(client, || merge_into(translator, merge))?,

        WriteStreamOperationStart(_)
        | StreamingQueryCommand(_)
        | StreamingQueryManagerCommand(_)
        | StreamingQueryListenerBusCommand(_) => return unsupported("streaming"),
        MlCommand(_) => return unsupported("MLlib"),
        RegisterDataSource(_) => return unsupported("Python data sources"),
        GetResourcesCommand(_) | CreateResourceProfileCommand(_) => {
            return unsupported("resource profiles");
        }
        ExecuteExternalCommand(_) => return unsupported("JVM classes"),
        PipelineCommand(_) => return unsupported("declarative pipelines"),
    }
    Ok(None)
}

/// Does something that may change a table, and notes that for the cached DataFrames.
fn changing<R>(client: &Client, change: impl FnOnce() -> Result<R>) -> Result<R> {
    let outcome = change();
    client.frames.lock().changes += 1;
    outcome
}

/// Runs a statement or plans a query, and gives the relation that stands for its rows.
fn run_sql(translator: &mut Translator, command: SqlCommand) -> Result<Encoded> {
    let client = translator.client;
    let mut input: Relation = decode(&command.input)?;
    let mut views = Vec::new();
    if let Some(RelationKind::WithRelations(with)) = input.kind {
        input = decode(&with.root)?;
        views = with.references;
    }
    let sql = match input.kind {
        Some(RelationKind::Sql(sql)) => sql,
        _ => Sql {
            query: command.sql,
            ..Sql::default()
        },
    };

    let id = uuid::Uuid::new_v4().to_string();
    if let Some(rows) = set_spark_setting(client, &sql.query)? {
        client.frames.lock().remote.insert(id.clone(), rows);
    } else {
        let statement = translator.parse_statement(&sql.query)?;
        if statement.is_query() {
            let rows = translator
                .run_statement(&statement, sql, &views)?
                .recorded()?;
            client.frames.lock().queries.insert(id.clone(), rows);
        } else {
            let rows = changing(client, || translator.run_statement(&statement, sql, &views))?;
            if rows.columns()?.is_empty() {
                return Ok(relation_of(RelationKind::LocalRelation(LocalRelation {
                    data: None,
                    schema: Some("STRUCT<>".into()),
                })));
            }
            client.frames.lock().remote.insert(id.clone(), rows);
        }
    }
    Ok(relation_of(RelationKind::CachedRemoteRelation(
        CachedRemote { relation_id: id },
    )))
}

fn relation_of(kind: RelationKind) -> Encoded {
    let relation = Relation {
        common: None,
        kind: Some(kind),
    };
    relation.encode_to_vec().into()
}

/// Runs `text` on `spark.conf` if it is `SET some.key` or `SET some.key = value`.
fn set_spark_setting(client: &Client, text: &str) -> Result<Option<DataFrame>> {
    let text = text.trim().trim_end_matches(';');
    let Some((verb, rest)) = text.split_once(char::is_whitespace) else {
        return Ok(None);
    };
    let (key, value) = match rest.split_once('=') {
        Some((key, value)) => (key.trim(), Some(value.trim())),
        None => (rest.trim(), None),
    };
    let is_key = key.contains('.') && !key.contains([' ', ':']);
    if !verb.eq_ignore_ascii_case("set") || !is_key {
        return Ok(None);
    }

    let engine = &client.engine;
    let mut config = client.config.lock();
    if let Some(value) = value
        && let Some(warning) = config.set(engine, key, value)?
    {
        engine.context().warn(warning);
    }
    let value = config
        .get(engine, key)
        .unwrap_or_else(|| "<undefined>".into());
    engine
        .create_data_frame([(key, value)], "key STRING, value STRING")
        .map(Some)
}

fn create_view(translator: &mut Translator, view: NewView) -> Result<()> {
    let engine = &translator.client.engine;
    let mut name = names::plain(&view.name);
    if view.is_global {
        name.insert_str(0, "global_temp.");
    }
    if !view.replace && engine.has_temporary_view(&name) {
        return Err(invalid(format!("the temporary view {name} already exists")));
    }
    translator
        .relation(&view.input)?
        .in_session(engine)
        .create_or_replace_temp_view(&name)
}

fn merge_into(translator: &mut Translator, merge: MergeInto) -> Result<()> {
    const SOURCE: &str = "fatwood_merge_source";
    let source = translator.rows_to_write(&merge.source_table_plan)?;
    source.create_or_replace_temp_view(SOURCE)?;
    let source_alias = match decode::<Relation>(&merge.source_table_plan)?.kind {
        Some(RelationKind::SubqueryAlias(alias)) => alias.alias,
        Some(RelationKind::Read(ref read))
            if let Some(ReadKind::NamedTable(table)) = &read.kind =>
        {
            own_name(&table.unparsed_identifier)
        }
        _ => SOURCE.to_owned(),
    };

    let mut clauses = Vec::new();
    for (matching, actions) in [
        (Matching::Both, &merge.match_actions),
        (Matching::OnlySource, &merge.not_matched_actions),
        (Matching::OnlyTarget, &merge.not_matched_by_source_actions),
    ] {
        for action in actions {
            clauses.push(merge_clause(translator, matching, action, &source)?);
        }
    }
    let statement = Merge {
        table: names::plain(&merge.target_table_name),
        alias: own_name(&merge.target_table_name),
        source: all_rows_named(SOURCE, None),
        source_alias,
        on: translator.expression(&merge.merge_condition, &source)?,
        clauses,
        evolves_schema: merge.with_schema_evolution,
    };
    translator.session.merge(&statement)?;
    translator.client.engine.refresh_cached_tables();
    Ok(())
}

/// A table's name without that of its database.
fn own_name(table: &str) -> String {
    names::parts(table).pop().unwrap_or_default()
}

fn merge_clause(
    translator: &mut Translator,
    matching: Matching,
    action: &Encoded,
    source: &DataFrame,
) -> Result<MergeClause> {
    const DELETE: i32 = 1;
    const INSERT_ALL: i32 = 3;
    const UPDATE_ALL: i32 = 5;
    let Some(ExpressionKind::MergeAction(action)) = decode::<Expression>(action)?.kind else {
        return Err(invalid("a clause of a merge has no action"));
    };
    let mut values = Vec::new();
    for assignment in &action.assignments {
        let path = match translator.expression(&assignment.key, source)? {
            Expr::Identifier(name) => vec![name.value],
            Expr::CompoundIdentifier(parts) => parts.into_iter().map(|part| part.value).collect(),
            other => return Err(invalid(format!("{other} is no column to assign to"))),
        };
        let value = translator.expression(&assignment.value, source)?;
        values.push(NewValue { path, value });
    }
    Ok(MergeClause {
        matching,
        condition: translator.optional(&action.condition, source)?,
        action: match action.action_type {
            DELETE => MergeAction::Delete,
            INSERT_ALL | UPDATE_ALL => MergeAction::SetAll,
            _ => MergeAction::Set(values),
        },
    })
}
