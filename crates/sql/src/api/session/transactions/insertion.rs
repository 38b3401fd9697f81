//! Adding rows to a table, or replacing some or all of its rows: `INSERT`, and a [`Writer`](crate::Writer).

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use fatwood_formats::{
    internal::{Destination, Options},
    schema::{is_named, variant},
    table::{Definition, Effect, Read},
};
use fatwood_functions::{error::suggest, types::sql_name};

use super::{super::Run, Changing, Filling, only_if, rewriting::Choice};
use crate::{
    DataFrame, Error, Result, SaveMode,
    parser::{self, Target, ast},
    write::PartitionOverwriteMode,
};

/// The options that a writer takes for a table with transactions, in lower case.
const OPTIONS: [&str; 4] = [
    "compression",
    "mergeschema",
    "overwriteschema",
    "replacewhere",
];

/// What a writer's options say about a table with transactions.
#[derive(Default)]
pub(crate) struct TableOptions {
    /// Whether the table takes the columns and fields of the rows that it lacks.
    merges_schema: bool,
    /// Whether an overwrite gives the table the rows' columns and partitions.
    overwrites_schema: bool,
    /// The condition on the rows that an overwrite replaces, as text.
    replace_where: Option<String>,
    /// Which partitions an overwrite replaces. Without it, the session's setting decides.
    pub overwrite_mode: Option<PartitionOverwriteMode>,
    pub(super) parquet: Options,
}

impl TableOptions {
    /// Parses `options`, whose keys are in lower case.
    pub fn parse(options: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let mut parsed = Self::default();
        for (key, value) in options {
            let flag = || {
                let flag = value.trim().to_lowercase().parse();
                flag.map_err(|_| Error::Plan(format!("the option {key} is true or false")))
            };
            match &*key {
                "mergeschema" => parsed.merges_schema = flag()?,
                "overwriteschema" => parsed.overwrites_schema = flag()?,
                "replacewhere" => parsed.replace_where = Some(value),
                "compression" => parsed.parquet = parsed.parquet.with(&key, value),
                _ => {
                    let suggestion = suggest(&key, OPTIONS.into_iter());
                    return Err(Error::Plan(format!("unknown option '{key}'{suggestion}")));
                }
            }
        }
        Ok(parsed)
    }
}

impl Run<'_> {
    /// Writes `rows` to the table of the kind `format` at the destination's path, and makes it if there is none.
    pub(crate) fn save_table(
        &self,
        format: &str,
        destination: &Destination,
        mode: SaveMode,
        options: TableOptions,
        rows: &DataFrame,
    ) -> Result<()> {
        self.begin_path(format, &destination.path)?.save(
            &destination.partition_by,
            mode,
            options,
            rows,
        )
    }
}

impl Changing<'_> {
    /// Writes `rows`, whose columns are matched by name, and makes the table if there is none.
    pub(crate) fn save(
        mut self,
        partition_by: &[String],
        mode: SaveMode,
        mut options: TableOptions,
        rows: &DataFrame,
    ) -> Result<()> {
        let overwrites = matches!(mode, SaveMode::Overwrite | SaveMode::OverwritePartitions);
        if mode == SaveMode::OverwritePartitions {
            options.overwrite_mode = Some(PartitionOverwriteMode::Dynamic);
        }
        let usual_mode = self.run.environment.settings.partition_overwrite_mode;
        let is_dynamic =
            options.overwrite_mode.unwrap_or(usual_mode) == PartitionOverwriteMode::Dynamic;
        let old = self.placed(self.transaction.definition())?;
        let has_partitions = old.as_ref().is_some_and(|old| !old.partition_by.is_empty());
        let keeps_some =
            options.replace_where.is_some() || !overwrites || (is_dynamic && has_partitions);
        if self.exists() && options.overwrites_schema && keeps_some {
            return Err(Error::Plan(
                "overwriteSchema needs an overwrite of the whole table, and not of some rows or partitions".into(),
            ));
        }

        let rows = rows.settled()?;
        let mut definition = old.unwrap_or_default();
        if !self.exists() || options.overwrites_schema {
            definition.columns = columns_of(&rows)?;
            definition.partition_by = partition_by.to_vec();
            self.define(&definition, true)?;
            if self.exists() {
                options.overwrite_mode = Some(PartitionOverwriteMode::Static);
            }
        } else if mode == SaveMode::Ignore {
            return Ok(());
        } else if mode == SaveMode::ErrorIfExists {
            return Err(Error::Plan(format!(
                "{} already exists; append to it or overwrite it (on the command line, with --append or \
                 --overwrite)",
                self.name
            )));
        } else if !partition_by.is_empty() {
            definition.partition_by = partition_by.to_vec();
            self.define(&definition, false)?;
        }
        if mode == SaveMode::OverwritePartitions && definition.partition_by.is_empty() {
            return Err(Error::Plan(format!(
                "{} has no partitions to overwrite",
                self.name
            )));
        }

        check_nothing_is_cut(rows.arrow_schema()?.fields(), &self.columns()?)?;
        let target = Target {
            by_name: true,
            overwrites,
            ..Target::default()
        };
        self.insert(&target, options, &rows)
    }

    /// Runs an `INSERT` into the table, which must exist or have been defined.
    pub(crate) fn insert(
        mut self,
        target: &Target,
        options: TableOptions,
        rows: &DataFrame,
    ) -> Result<()> {
        let settings = &self.run.environment.settings;
        let is_by_name = target.by_name && target.columns.is_empty();
        if is_by_name && (options.merges_schema || settings.merges_schema) {
            self.take_columns_of(rows.settled()?.arrow_schema()?.fields())?;
        } else if is_by_name {
            check_no_new_column(&self.definition()?, rows)?;
        }
        self.parquet_options = options.parquet;
        self.note_read(rows)?;
        // A program may mean to append rows that it read long ago, and that loses none.
        if let Some(read) = &mut self.change.read
            && !target.overwrites
            && !self.run.environment.is_command_line
        {
            read.version = None;
        }

        let definition = self.definition()?;
        let fixed =
            self.run
                .fixed_partitions(target, &definition.partition_by, &self.columns()?)?;
        let filling = Filling {
            listed: target.columns.clone(),
            by_name: target.by_name,
            fixed,
        };
        let mut rows = self.fitted(rows, filling)?;

        let mode = options
            .overwrite_mode
            .unwrap_or(settings.partition_overwrite_mode);
        let is_dynamic = mode == PartitionOverwriteMode::Dynamic
            && target.fixed.len() < definition.partition_by.len();
        let replace_where = match options.replace_where.filter(|_| target.overwrites) {
            Some(text) => Some(parser::expression(&text, settings.quotes)?),
            None => target.replace_where.clone(),
        };
        let layout = self.layout(if target.overwrites {
            Effect::ReplacesFiles
        } else {
            Effect::AddsRows
        })?;
        if let Some(condition) = &replace_where {
            let why = format!("a new row does not match what it replaces, which is {condition}");
            rows = only_if(&rows, condition.clone(), &why)?;
        }

        if target.overwrites && self.exists() {
            match replace_where.or_else(|| self.in_fixed_partitions(target).filter(|_| !is_dynamic))
            {
                Some(condition) => {
                    let alias = parser::own_name(&target.name);
                    let choice = Choice::new(&mut self, alias, Some(&condition))?;
                    self.remove_rows(&choice)?;
                    self.note_condition(Some(&condition));
                }
                None if is_dynamic => self.change.replaces_partitions = true,
                None => self.remove_all_rows()?,
            }
        }
        self.write(rows, &layout)?;
        let mode = if target.overwrites {
            "Overwrite"
        } else {
            "Append"
        };
        self.change.parameters.insert("mode".into(), mode.into());
        self.commit("WRITE")
    }

    /// Runs `TRUNCATE TABLE`.
    pub(in super::super) fn truncate(mut self) -> Result<()> {
        self.layout(Effect::ReplacesFiles)?;
        self.remove_all_rows()?;
        self.commit("TRUNCATE")
    }

    pub(super) fn remove_all_rows(&mut self) -> Result<()> {
        self.change.removed = self.parts()?;
        self.change.add_read(Read::default());
        Ok(())
    }

    /// The condition that a row has the values in `PARTITION (…)`, if the target has any.
    fn in_fixed_partitions(&self, target: &Target) -> Option<ast::Expr> {
        let columns = self.columns().ok()?;
        let has_value = |(name, value): &(String, ast::Expr)| {
            let column = columns.iter().find(|column| is_named(column, name))?;
            let data_type = parser::type_named(sql_name(column.data_type()));
            let value = ast::Expr::Cast {
                kind: ast::CastKind::Cast,
                expr: Box::new(value.clone()),
                data_type,
                format: None,
            };
            let column = ast::Expr::Identifier(ast::Ident::with_quote('`', name));
            Some(ast::Expr::IsNotDistinctFrom(
                Box::new(column),
                Box::new(value),
            ))
        };
        let both = |left, right| ast::Expr::BinaryOp {
            left: Box::new(left),
            op: ast::BinaryOperator::And,
            right: Box::new(right),
        };
        target.fixed.iter().filter_map(has_value).reduce(both)
    }

    /// Adds to the table those of `columns`, and of the fields inside them, that it lacks.
    pub(super) fn take_columns_of(&mut self, columns: &Fields) -> Result<()> {
        let mut definition = self.definition()?;
        let merged = merged_fields(&definition.columns.clone().into(), columns);
        definition.columns = merged.iter().map(|column| Field::clone(column)).collect();
        self.define(&definition, false)
    }
}

/// The columns of a table that is made of `rows`.
pub(super) fn columns_of(rows: &DataFrame) -> Result<Vec<Field>> {
    let schema = rows.arrow_schema()?;
    let columns = schema.fields().iter();
    Ok(columns
        .map(|column| Field::clone(column).with_nullable(true))
        .collect())
}

fn check_no_new_column(table: &Definition, rows: &DataFrame) -> Result<()> {
    match rows
        .columns()?
        .iter()
        .find(|name| table.position(name).is_none())
    {
        Some(name) => {
            let suggestion = suggest(
                name,
                table.columns.iter().map(|column| column.name().as_str()),
            );
            Err(Error::Plan(format!(
                "the table has no column '{name}'{suggestion}; to add it, set the output option \
                 mergeSchema=true, or SET merge_schema = on"
            )))
        }
        None => Ok(()),
    }
}

/// Fails if one of the `given` columns or fields has fractions or times that its counterpart in the `table`
/// would cut off.
fn check_nothing_is_cut(given: &Fields, table: &Fields) -> Result<()> {
    for field in given {
        if let Some(column) = table.iter().find(|column| is_named(column, field.name())) {
            check_holds_all_of(column, field)?;
        }
    }
    Ok(())
}

fn check_holds_all_of(column: &Field, given: &Field) -> Result<()> {
    use DataType::*;
    let is_cut = match (given.data_type(), column.data_type()) {
        (Struct(given), Struct(fields)) => return check_nothing_is_cut(given, fields),
        (List(given), List(inner)) | (Map(given, _), Map(inner, _)) => {
            return check_holds_all_of(inner, given);
        }
        (Decimal128(_, given), Decimal128(_, scale)) => given > scale,
        (Decimal128(_, scale), to) => *scale > 0 && to.is_integer(),
        (Float32 | Float64, Decimal128(..)) | (Float64, Float32) | (Timestamp(..), Date32) => true,
        (from, to) => from.is_floating() && to.is_integer(),
    };
    if !is_cut {
        return Ok(());
    }
    let [given, own] = [given, column].map(|field| sql_name(field.data_type()));
    Err(Error::Plan(format!(
        "{} is a {own} in the table, which would round these values of the type {given}; CAST them if that \
         is meant",
        column.name()
    )))
}

/// The `old` fields with all that the `new` ones add to them.
fn merged_fields(old: &Fields, new: &Fields) -> Fields {
    let named =
        |fields: &Fields, name: &str| fields.iter().find(|field| is_named(field, name)).cloned();
    let kept = old.iter().map(|field| match named(new, field.name()) {
        Some(new) => merged_field(field, &new),
        None => field.clone(),
    });
    let added = new
        .iter()
        .filter(|field| named(old, field.name()).is_none());
    kept.chain(added.map(|field| Arc::new(Field::clone(field).with_nullable(true))))
        .collect()
}

fn merged_field(old: &FieldRef, new: &FieldRef) -> FieldRef {
    let is_variant = variant::is(old.data_type()) || variant::is(new.data_type());
    let data_type = match (old.data_type(), new.data_type()) {
        (DataType::Struct(old), DataType::Struct(new)) if !is_variant => {
            DataType::Struct(merged_fields(old, new))
        }
        (DataType::List(old), DataType::List(new)) => DataType::List(merged_field(old, new)),
        (DataType::Map(old, is_sorted), DataType::Map(new, _)) => {
            DataType::Map(merged_field(old, new), *is_sorted)
        }
        (same, _) => same.clone(),
    };
    Arc::new(Field::clone(old).with_data_type(data_type))
}
