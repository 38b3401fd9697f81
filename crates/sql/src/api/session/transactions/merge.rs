//! `MERGE INTO`.
//!
//! Each clause is a query of its own, over the rows for which it is the first that applies. The files in which
//! some clause changes a row are then written anew: with the rows that no clause takes, those that are
//! updated, and those that are inserted. So the many rows that stay as they are pass only an anti join.

use arrow::datatypes::Fields;
use fatwood_formats::{schema::is_named, table::Effect};

use super::{
    super::Run,
    Changing, Filling,
    rewriting::{Touched, check_one_row_each, counts_by_file, updated_columns},
    template::{SOURCE, TARGET, Template, check_nothing_is_drawn},
};
use crate::{
    DataFrame, Error, Result,
    parser::{Matching, Merge, MergeAction, MergeClause, NewValue, ast, in_backticks},
};

/// The queries of one `MERGE`.
struct Queries<'a> {
    run: &'a Run<'a>,
    template: Template,
    /// The rows of the source, which are computed once.
    source: DataFrame,
    /// The target with its alias, as the text of a query has it.
    target_table: String,
    /// The same for the source.
    source_table: String,
    /// The condition after `ON`.
    on: String,
    steps: Vec<Step>,
}

/// One clause, as the text of a query has it.
struct Step {
    matching: Matching,
    /// The clause's own condition.
    condition: String,
    /// The condition that no earlier clause applies, and that this one does.
    guard: String,
    /// The list of the `SELECT` that gives the new rows. `None` for `DELETE`.
    values: Option<String>,
}

impl Run<'_> {
    pub(in super::super) fn merge(&self, merge: &Merge) -> Result<()> {
        let mut table = self.begin(&merge.table, "MERGE")?;
        let source = self.query(&merge.source)?.settled()?;
        table.note_read(&source)?;
        let source = source.cache()?;

        let old_columns = table.columns()?;
        if self.evolves_schema(merge) {
            table.take_columns_of(&wanted_columns(merge, &source)?)?;
        }
        let only_inserts = merge
            .clauses
            .iter()
            .all(|clause| clause.matching == Matching::OnlySource);
        let layout = table.layout(if only_inserts {
            Effect::AddsRows
        } else {
            Effect::ChangesRows
        })?;
        let queries = Queries::new(self, merge, &mut table, source, &old_columns)?;
        let all_rows = table.rows(None)?;
        // A mistake in a clause is an error even if it applies to no row.
        for rows in queries.new_rows(&table, &all_rows, &all_rows)? {
            table.note_read(&rows)?;
        }

        let mut touched = Touched::default();
        let mut matches = 0;
        for step in &queries.steps {
            check_nothing_is_drawn(&queries.of_step(step, &all_rows, "1", "")?)?;
            if let Some(values) = &step.values {
                check_one_row_each(values, |more| queries.of_step(step, &all_rows, "1", more))?;
            }
            if step.matching == Matching::OnlySource {
                continue;
            }
            let (values, grouping) = counts_by_file();
            let counts = queries.of_step(step, &all_rows, &values, &grouping)?;
            table.note_read(&counts)?;
            let Touched { paths, rows } = Touched::by(&counts)?;
            touched.paths.extend(paths);
            if step.matching == Matching::Both {
                matches += rows;
            }
            let metric = if step.values.is_some() {
                "numTargetRowsUpdated"
            } else {
                "numTargetRowsDeleted"
            };
            *table.change.metrics.entry(metric.into()).or_default() += rows;
        }

        let parts = touched.among(&table.parts()?);
        let old_rows = table.rows(Some(&parts))?;
        queries.check_one_match_each(&old_rows, matches)?;
        let mut rows = queries.new_rows(&table, &old_rows, &all_rows)?;
        if !parts.is_empty() {
            for kept in queries.kept_rows(&old_rows)? {
                rows.push(table.copy_of(&kept)?);
            }
        }
        if let Some(first) = rows.pop() {
            table.write(
                rows.iter().try_fold(first, |all, more| all.union(more))?,
                &layout,
            )?;
        }
        table.change.removed = parts;
        table.note_condition(Some(&merge.on));
        table.commit("MERGE")
    }

    fn evolves_schema(&self, merge: &Merge) -> bool {
        merge.evolves_schema || self.environment.settings.merges_schema
    }
}

/// The source's columns that the statement gives to the table: all with a `*`, and else those that it names.
fn wanted_columns(merge: &Merge, source: &DataFrame) -> Result<Fields> {
    let is_wanted = |name: &str| {
        merge.clauses.iter().any(|clause| match &clause.action {
            MergeAction::Delete => false,
            MergeAction::SetAll => true,
            MergeAction::Set(values) => values.iter().any(|value| {
                value
                    .path
                    .iter()
                    .take(2)
                    .any(|own| own.eq_ignore_ascii_case(name))
            }),
            MergeAction::SetInOrder(_) => false,
        })
    };
    let columns = source.arrow_schema()?.fields().clone();
    Ok(columns
        .iter()
        .filter(|column| is_wanted(column.name()))
        .cloned()
        .collect())
}

impl<'a> Queries<'a> {
    /// `old_columns` are those that the table had before the statement.
    fn new(
        run: &'a Run<'a>,
        merge: &Merge,
        table: &mut Changing,
        source: DataFrame,
        old_columns: &Fields,
    ) -> Result<Self> {
        let mut template = Template::default();
        let on = template.hold_condition(table, Some(&source), Some(&merge.on))?;
        let columns = &table.columns()?;
        let source_columns = source.arrow_schema()?.fields().clone();

        let mut steps = Vec::<Step>::new();
        for clause in &merge.clauses {
            let condition =
                template.hold_condition(table, Some(&source), clause.condition.as_ref())?;
            let earlier = steps.iter().filter(|step| step.matching == clause.matching);
            let guard = earlier.map(|step| format!("{} IS NOT TRUE", step.condition));
            let guard = Vec::from_iter(guard.chain([condition.clone()])).join(" AND ");

            let no_columns = Fields::empty();
            let old = if clause.matching == Matching::OnlySource {
                &no_columns
            } else {
                old_columns
            };
            let values = new_values(run, merge, clause, columns, &source_columns)?
                .map(|values| updated_columns(columns, old, &merge.alias, &values, &mut template))
                .transpose()?;
            steps.push(Step {
                matching: clause.matching,
                condition,
                guard,
                values,
            });
        }
        Ok(Self {
            run,
            template,
            source,
            target_table: format!("{TARGET} AS {}", in_backticks(&merge.alias)),
            source_table: format!("{SOURCE} AS {}", in_backticks(&merge.source_alias)),
            on,
            steps,
        })
    }

    fn query(&self, text: &str, target: &DataFrame) -> Result<DataFrame> {
        self.template
            .query(self.run, text, &[(TARGET, target), (SOURCE, &self.source)])
    }

    /// The query `SELECT values` of the rows that `step` takes, with `more` text at its end.
    fn of_step(
        &self,
        step: &Step,
        target: &DataFrame,
        values: &str,
        more: &str,
    ) -> Result<DataFrame> {
        let Self {
            target_table,
            source_table,
            on,
            ..
        } = self;
        let tables = match step.matching {
            Matching::Both => format!("{target_table} JOIN {source_table}"),
            Matching::OnlyTarget => format!("{target_table} LEFT ANTI JOIN {source_table}"),
            Matching::OnlySource => format!("{source_table} LEFT ANTI JOIN {target_table}"),
        };
        let guard = &step.guard;
        self.query(
            &format!("SELECT {values} FROM {tables} ON {on} WHERE {guard} {more}"),
            target,
        )
    }

    /// The condition that one of the clauses of this kind applies. `None` if there is no such clause.
    fn any_applies(&self, matching: Matching) -> Option<String> {
        let steps = self.steps.iter().filter(|step| step.matching == matching);
        let conditions = Vec::from_iter(steps.map(|step| &*step.condition));
        (!conditions.is_empty()).then(|| format!("({})", conditions.join(" OR ")))
    }

    /// The rows that are updated, of the `touched` ones, and those that are inserted, since none of `all`
    /// matches them. There is one query for each clause.
    fn new_rows(
        &self,
        table: &Changing,
        touched: &DataFrame,
        all: &DataFrame,
    ) -> Result<Vec<DataFrame>> {
        let mut rows = Vec::new();
        for step in &self.steps {
            let target = if step.matching == Matching::OnlySource {
                all
            } else {
                touched
            };
            if let Some(values) = &step.values {
                rows.push(
                    table.fitted(&self.of_step(step, target, values, "")?, Filling::by_name())?,
                );
            }
        }
        Ok(rows)
    }

    /// The queries of those `touched` rows that no clause takes.
    fn kept_rows(&self, touched: &DataFrame) -> Result<Vec<DataFrame>> {
        let Self {
            target_table,
            source_table,
            on,
            ..
        } = self;
        let not_taken = self
            .any_applies(Matching::Both)
            .map(|applies| format!("LEFT ANTI JOIN {source_table} ON {on} AND {applies}"))
            .unwrap_or_default();
        let texts = match self.any_applies(Matching::OnlyTarget) {
            None => vec![format!("{target_table} {not_taken}")],
            Some(applies) => vec![
                format!("{target_table} LEFT SEMI JOIN {source_table} ON {on} {not_taken}"),
                format!(
                    "{target_table} LEFT ANTI JOIN {source_table} ON {on} WHERE {applies} IS NOT TRUE"
                ),
            ],
        };
        let query = |tables: &String| self.query(&format!("SELECT * FROM {tables}"), touched);
        texts.iter().map(query).collect()
    }

    /// Fails if several rows of the source would update one of the `touched` rows. So many pairs of rows
    /// have `matched`.
    fn check_one_match_each(&self, touched: &DataFrame, matched: u64) -> Result<()> {
        let updates = |step: &Step| step.matching == Matching::Both && step.values.is_some();
        let Some(applies) = self.any_applies(Matching::Both) else {
            return Ok(());
        };
        if matched < 2 || !self.steps.iter().any(updates) {
            return Ok(());
        }

        let Self {
            target_table,
            source_table,
            on,
            ..
        } = self;
        let text = format!(
            "SELECT 1 FROM {target_table} LEFT SEMI JOIN {source_table} ON {on} AND {applies}"
        );
        let rows = self.query(&text, touched)?.count()?;
        if rows == matched {
            return Ok(());
        }
        Err(Error::Plan(format!(
            "several rows of the source match the same row of the target ({matched} matches for {rows} \
             rows), so it is not clear which one should change it; keep one row for each key, as with \
             QUALIFY row_number() OVER (PARTITION BY key ORDER BY time DESC) = 1"
        )))
    }
}

/// The values that a clause gives to the table's `columns`. `None` for `DELETE`.
fn new_values(
    run: &Run,
    merge: &Merge,
    clause: &MergeClause,
    columns: &Fields,
    source_columns: &Fields,
) -> Result<Option<Vec<NewValue>>> {
    let value_for = |name: &String, value| NewValue {
        path: vec![name.clone()],
        value,
    };
    Ok(Some(match &clause.action {
        MergeAction::Delete => return Ok(None),
        MergeAction::Set(values) => values.clone(),
        MergeAction::SetInOrder(values) if values.len() != columns.len() => {
            let (values, columns) = (values.len(), columns.len());
            return Err(Error::Plan(format!(
                "{values} values are given for {columns} columns"
            )));
        }
        MergeAction::SetInOrder(values) => {
            let pairs = columns.iter().zip(values);
            pairs
                .map(|(column, value)| value_for(column.name(), value.clone()))
                .collect()
        }
        MergeAction::SetAll => {
            let mut values = Vec::new();
            for name in columns.iter().map(|column| column.name()) {
                if source_columns.iter().any(|column| is_named(column, name)) {
                    let parts =
                        [&merge.source_alias, name].map(|part| ast::Ident::with_quote('`', part));
                    values.push(value_for(name, ast::Expr::CompoundIdentifier(parts.into())));
                } else if !run.evolves_schema(merge) {
                    return Err(Error::Plan(format!(
                        "a * needs each column of the target in the source, which lacks {name}; list the \
                         columns, or write MERGE WITH SCHEMA EVOLUTION"
                    )));
                }
            }
            values
        }
    }))
}
