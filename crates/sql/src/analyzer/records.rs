//! Fitting a DataFrame's columns to a Rust type.
//!
//! The types in a file of text are only guesses. So where such a column reaches the record untouched,
//! the record's type decides: `007` fills an integer, and `1.10` a `String`.

use arrow::datatypes::DataType::{self, Struct};
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{Expr, LogicalPlan};
use fatwood_formats::internal::typed::Shape;
use fatwood_functions::types::{self, STRING, check_fit};

use super::{Analyzer, Attribute, Relation};
use crate::{Error, Result, logical::FileTable, plan::RecordType};

/// A column of an input whose type was inferred from text.
struct Guessed {
    /// The name that the input has for it.
    name: String,
    /// Whether its values are in the names of folders.
    is_in_folders: bool,
}

impl Analyzer {
    /// Selects the columns that a `record` reads, in its order and with its names, and checks their
    /// types.
    pub(super) fn fit_to_record(
        &mut self,
        rows: Relation,
        record: &RecordType,
    ) -> Result<Relation> {
        let unfit =
            |cause: Error| Error::Plan(format!("the rows do not fit {}: {cause}", record.name));
        let columns = record.columns_in(&rows).map_err(unfit)?;

        let zone = self.environment.settings.zone.clone();
        let mut casts = vec![None; columns.len()];
        for ((column, wanted), cast) in columns.iter().zip(record.column_types()).zip(&mut casts) {
            if is_cast_to_fit(column, &wanted, &rows.plan) {
                *cast = Some(types::of(&wanted, &zone));
            } else {
                let what = format!("column {}", column.name);
                check_fit(&column.data_type, &wanted, &what).map_err(unfit)?;
            }
        }

        let mut rows = Relation { columns, ..rows };
        if casts.iter().any(Option::is_some) {
            let mut values = Vec::new();
            for (column, cast) in rows.columns.iter().zip(casts) {
                let value = match cast {
                    Some(data_type) => column.value().cast(&data_type)?,
                    None => column.value(),
                };
                values.push((column.name.clone(), value));
            }
            rows = self.project(rows, values)?;
        }
        self.finish(rows)
    }
}

impl RecordType {
    /// The names of the columns in the files beneath `rows` that this record wants as text, and that
    /// inference took for numbers or booleans. A date is left as it is, and fills a `String` in ISO 8601.
    pub(crate) fn columns_to_read_as_text(&self, rows: &Relation) -> Vec<String> {
        let columns = self.columns_in(rows).unwrap_or_default();
        let mut names = Vec::new();
        for (column, wanted) in columns.iter().zip(self.column_types()) {
            if is_text(&wanted)
                && is_number_or_boolean(&column.data_type)
                && let Some(guessed) = guessed_source(column, &rows.plan)
                && !guessed.is_in_folders
                // The option that keeps columns as text has commas between their names.
                && !guessed.name.contains(',')
            {
                names.push(guessed.name);
            }
        }
        names
    }

    /// The columns of `rows` that the record reads, in its order and with its names.
    fn columns_in(&self, rows: &Relation) -> Result<Vec<Attribute>> {
        let by_name = |name: &str| Ok(rows.find(name)?.renamed(name));
        let columns: Vec<Attribute> = match (&self.declared, self.shape) {
            (Some(Struct(fields)), Shape::Struct(_)) => {
                let names = fields.iter().map(|field| field.name().as_str());
                names.map(by_name).collect::<Result<_>>()?
            }
            (_, Shape::Struct(names)) => {
                names.iter().copied().map(by_name).collect::<Result<_>>()?
            }
            _ => rows.shown().cloned().collect(),
        };
        self.shape.check_width(columns.len())?;
        Ok(columns)
    }

    /// The type that the record wants for each of its columns. Empty if it does not tell.
    fn column_types(&self) -> Vec<DataType> {
        match (&self.declared, self.shape) {
            (Some(Struct(fields)), _) => fields
                .iter()
                .map(|field| field.data_type().clone())
                .collect(),
            (declared, Shape::Value | Shape::List) => Vec::from_iter(declared.clone()),
            _ => Vec::new(),
        }
    }
}

/// Whether `column` of `plan` has a guessed type, from which a cast gives the `wanted` one: text such
/// as `007` as a number, or a folder's whole number as text.
fn is_cast_to_fit(column: &Attribute, wanted: &DataType, plan: &LogicalPlan) -> bool {
    if column.data_type == STRING && is_number_or_boolean(wanted) && !wanted.is_decimal() {
        guessed_source(column, plan).is_some()
    } else if column.data_type.is_integer() && is_text(wanted) {
        guessed_source(column, plan).is_some_and(|guessed| guessed.is_in_folders)
    } else {
        false
    }
}

fn is_text(wanted: &DataType) -> bool {
    wanted.is_string() || matches!(wanted, DataType::Dictionary(..))
}

fn is_number_or_boolean(data_type: &DataType) -> bool {
    data_type.is_numeric() || *data_type == DataType::Boolean
}

/// The input's column that `column` of `plan` is, if its type is a guess that no step depends on.
fn guessed_source(column: &Attribute, mut plan: &LogicalPlan) -> Option<Guessed> {
    let mut column = column.column.clone();
    loop {
        let position = plan.schema().maybe_index_of_column(&column)?;
        let allowed_uses = match plan {
            LogicalPlan::TableScan(scan) => {
                let input = &scan.source.downcast_ref::<FileTable>()?.input;
                if !input.is_inferred_from_text(position) {
                    return None;
                }
                let name = input.description().schema.field(position).name().clone();
                let is_in_folders = input.partition_columns().contains(&name);
                return Some(Guessed {
                    name,
                    is_in_folders,
                });
            }
            LogicalPlan::Projection(projection) => {
                let Expr::Column(source) = projection.expr[position].clone().unalias() else {
                    return None;
                };
                column = source;
                1
            }
            LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => 0,
            _ => return None,
        };

        let exprs = plan.expressions();
        let uses = exprs.iter().filter(|expr| may_read(expr, &column.name));
        if uses.count() > allowed_uses {
            return None;
        }
        plan = plan.inputs()[0];
    }
}

/// Whether `expr` reads the plan's column `name`, or has a subquery, which might.
fn may_read(expr: &Expr, name: &str) -> bool {
    let reads = |part: &Expr| {
        Ok(match part {
            Expr::Column(column) => column.name == name,
            Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) => true,
            _ => false,
        })
    };
    expr.exists(reads).unwrap_or(true)
}
