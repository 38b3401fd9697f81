//! Checking that a DataFrame's columns fit a Rust type.

use arrow::datatypes::DataType::Struct;
use fatwood_formats::internal::typed::Shape;
use fatwood_functions::types::check_fit;

use super::{Analyzer, Attribute, Relation};
use crate::{Error, Result, plan::RecordType};

impl Analyzer {
    /// Selects the columns that a `record` reads, in its order and with its names, and checks their
    /// types.
    pub(super) fn fit_to_record(
        &mut self,
        rows: Relation,
        record: &RecordType,
    ) -> Result<Relation> {
        let shape = record.shape;
        let declared = record.declared.clone();
        let names: Option<Vec<String>> = match (&declared, shape) {
            (Some(Struct(fields)), Shape::Struct(_)) => {
                Some(fields.iter().map(|field| field.name().clone()).collect())
            }
            (_, Shape::Struct(names)) => Some(names.iter().map(|name| name.to_string()).collect()),
            _ => None,
        };

        let unfit =
            |cause: Error| Error::Plan(format!("the rows do not fit {}: {cause}", record.name));
        let columns: Vec<Attribute> = match names {
            Some(names) => names
                .iter()
                .map(|name| Ok(rows.find(name)?.renamed(name)))
                .collect::<Result<_>>()
                .map_err(unfit)?,
            None => rows.shown().cloned().collect(),
        };
        shape
            .check_width(columns.len())
            .map_err(|cause| unfit(cause.into()))?;

        let wanted_types = match (declared, shape) {
            (Some(Struct(fields)), _) => fields
                .iter()
                .map(|field| field.data_type().clone())
                .collect(),
            (declared, Shape::Value | Shape::List) => Vec::from_iter(declared),
            _ => Vec::new(),
        };
        for (column, wanted) in columns.iter().zip(&wanted_types) {
            let what = format!("column {}", column.name);
            check_fit(&column.data_type, wanted, &what).map_err(unfit)?;
        }
        self.finish(Relation { columns, ..rows })
    }
}
