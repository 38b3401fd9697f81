//! The files that a query reads. Each input is listed once, however often the query is resolved.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion_common::TableReference;
use datafusion_expr::{LogicalPlan, LogicalPlanBuilder, TableSource};
use fatwood_formats::{Depth, Input, schema::Unit};
use fatwood_functions::{
    error::Translate,
    types::{self, stored},
};

use super::{Analyzer, Relation, relation::Visibility};
use crate::{
    Result,
    logical::{Computed, ComputedTable, FileTable},
    plan::FileSource,
};

/// The hidden column that names each row's file, unless the option `file_column` is set.
const FILE_COLUMN: &str = "_file";

/// The inputs that have been opened, each under the [key](FileSource::key) of its source.
#[derive(Clone, Default)]
pub(crate) struct Inputs(BTreeMap<String, Opened>);

/// An input that has been listed and has a schema.
#[derive(Clone)]
struct Opened {
    /// The name that `--table` gave the input.
    table: Option<String>,
    input: Input,
    /// Whether the session's options apply to the input.
    takes_defaults: bool,
    /// Whether the program has been told a schema that rests on the input.
    is_promised: Arc<AtomicBool>,
}

impl Inputs {
    /// Adds the inputs of `other` that are not here yet.
    pub fn adopt(&mut self, other: &Self) {
        for (key, opened) in &other.0 {
            self.0.entry(key.clone()).or_insert_with(|| opened.clone());
        }
    }

    /// Notes that the program has been told a schema that rests on these inputs, so that
    /// [`Self::corrected`] leaves them alone.
    pub fn promise(&self) {
        for opened in self.0.values() {
            opened.is_promised.store(true, Relaxed);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Input> {
        self.0.values().map(|opened| &opened.input)
    }

    /// The inputs that the session's options apply to.
    pub fn with_defaults(&self) -> impl Iterator<Item = &Input> {
        self.0
            .values()
            .filter(|opened| opened.takes_defaults)
            .map(|opened| &opened.input)
    }

    /// A copy in which each input that `is_doubted` picks is inferred from all its data, unless its
    /// schema is settled or promised. `None` if there is no such input.
    pub fn corrected(&self, is_doubted: impl Fn(&Input) -> bool) -> Option<Result<Self>> {
        let needs_inference = |opened: &Opened| {
            !opened.input.is_settled()
                && !opened.is_promised.load(Relaxed)
                && is_doubted(&opened.input)
        };
        if !self.0.values().any(needs_inference) {
            return None;
        }

        let mut corrected = self.clone();
        for opened in corrected.0.values_mut() {
            if needs_inference(opened) {
                match opened.input.infer_from_all() {
                    Ok(input) => opened.input = input,
                    Err(error) => return Some(Err(error.into())),
                }
            }
        }
        Some(Ok(corrected))
    }

    /// The schema that fits all of the input that holds `file`, as `--schema` takes it.
    pub fn true_schema(&self, file: &str) -> Option<String> {
        let Opened { table, input, .. } =
            self.0.values().find(|opened| opened.input.may_hold(file))?;
        let schema = input.infer_from_all().ok()?.schema_text();
        match table {
            Some(table) => Some(format!("{table}={schema}")),
            None => Some(schema),
        }
    }
}

impl Analyzer {
    /// A scan of `source`, which is opened if this is its first use.
    pub(super) fn files(&mut self, source: &FileSource) -> Result<Relation> {
        let key = source.key();
        let environment = self.environment.clone();
        let hides_file = !source.files.has_option("file_column")
            && !environment.defaults.has_option("file_column");

        if !self.inputs.0.contains_key(&key) {
            let files = if hides_file {
                source.files.clone().option("file_column", FILE_COLUMN)
            } else {
                source.files.clone()
            };
            let input = environment.open(&files, source.takes_defaults, Depth::SomeFiles)?;
            self.inputs.0.insert(
                key.clone(),
                Opened {
                    table: source.table.clone(),
                    input,
                    takes_defaults: source.takes_defaults,
                    is_promised: Arc::default(),
                },
            );
        }

        let input = self.inputs.0[&key].input.clone();
        let label = source.table.clone().unwrap_or_else(|| "files".into());
        let mut relation = self.scan(&label, &input.description().schema, |schema| {
            Arc::new(FileTable::new(input.clone(), schema, source.counted))
        })?;

        let description = input.description();
        for (column, field) in relation.columns.iter_mut().zip(description.schema.fields()) {
            column.is_blank = field
                .metadata()
                .contains_key(fatwood_formats::schema::BLANK);
        }
        if hides_file
            && input.has_file_column()
            && let Some(file_column) = relation.columns.last_mut()
        {
            file_column.visibility = Visibility::ByName;
        }
        if input.snapshot().is_some() {
            return self.with_fixed_lengths(relation, &input.schema_text());
        }
        Ok(relation)
    }

    /// A scan of batches of `schema` that come from an RDD.
    pub(super) fn computed(
        &mut self,
        label: &str,
        schema: &SchemaRef,
        rows: Arc<dyn Computed>,
    ) -> Result<Relation> {
        self.scan(label, schema, |schema| {
            Arc::new(ComputedTable {
                label: label.to_owned(),
                schema,
                rows,
            })
        })
    }

    /// The columns of `schema` as a plan has them, with fresh names and stored types.
    pub(super) fn planned_schema(&mut self, schema: &Schema) -> SchemaRef {
        let zone = self.environment.settings.zone.clone();
        let fields = schema.fields().iter().map(|field| {
            Field::new(
                self.fresh(field.name()).name,
                stored(&types::of_column(field, &zone)),
                true,
            )
        });
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// A relation with the names and types of `schema`, whose columns `plan` gives in their
    /// [planned](Self::planned_schema) form.
    pub(super) fn relation_of(&self, plan: LogicalPlan, schema: &Schema) -> Relation {
        let types = schema
            .fields()
            .iter()
            .map(|field| types::of_column(field, &self.environment.settings.zone));
        Relation::new(plan, schema.fields().iter().map(|field| field.name()))
            .with_declared_types(types)
    }

    /// A scan of the table that `table` makes for the planned form of `schema`.
    pub(super) fn scan(
        &mut self,
        label: &str,
        schema: &Schema,
        table: impl FnOnce(SchemaRef) -> Arc<dyn TableSource>,
    ) -> Result<Relation> {
        let table = table(self.planned_schema(schema));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(label), table, None)
            .and_then(LogicalPlanBuilder::build);
        let relation = self.relation_of(plan.planned()?, schema);
        for (column, field) in relation.columns.iter().zip(schema.fields()) {
            self.note_unit(column, Unit::of(field));
        }
        Ok(relation)
    }
}
