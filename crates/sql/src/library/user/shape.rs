//! Between a function's Rust types and its columns.

use std::{
    any::type_name,
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, BooleanArray},
        compute::filter,
        datatypes::{DataType, Field, FieldRef, Fields},
    },
    common::{DataFusionError, Result as Computed},
};
use fatwood_formats::{internal::typed, schema::convert};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    dataset::check_fit,
    semantics::{Typed, structs},
};

/// The Arrow types of a function's Rust types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Shape {
    /// It differs from that of any function that had the same name before.
    pub name: String,
    parameters: Fields,
    is_tuple: bool,
    pub result: DataType,
}

impl Shape {
    pub fn of<A: DeserializeOwned, R: DeserializeOwned>(name: &str) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let unknown = |rust: &str| {
            let advice = match rust.starts_with("core::result::Result<") {
                true => "use register_try_function",
                false => "use numbers, decimals, text, dates, structs, lists and maps",
            };
            Error::Plan(format!(
                "the function {name}: {rust} has no SQL type; {advice}"
            ))
        };
        let input = typed::row_type::field::<A>().ok_or_else(|| unknown(type_name::<A>()))?;
        let result = typed::row_type::declared::<R>().ok_or_else(|| unknown(type_name::<R>()))?;
        let (parameters, is_tuple) = match input.data_type() {
            DataType::Struct(fields) if fields.first().is_some_and(|first| first.name() == "0") => {
                (fields.clone(), true)
            }
            _ => ([input].into(), false),
        };
        Ok(Self {
            name: format!("{name}#{}", NEXT.fetch_add(1, Relaxed)),
            parameters,
            is_tuple,
            result,
        })
    }

    pub fn check(&self, arguments: Vec<Typed>) -> Result<Vec<Typed>> {
        let name = self.written_name();
        if arguments.len() != self.parameters.len() {
            let wanted = self.parameters.len();
            let given = arguments.len();
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(Error::Plan(format!(
                "{name} takes {wanted} argument{plural}, and is given {given}"
            )));
        }
        for ((argument, parameter), number) in arguments.iter().zip(&self.parameters).zip(1..) {
            check_fit(
                &argument.data_type,
                parameter.data_type(),
                &format!("argument {number} of {name}"),
            )?;
        }
        Ok(arguments)
    }

    /// The inputs of the rows that have all that is not optional, and which rows those are.
    pub fn read<A: DeserializeOwned>(
        &self,
        arguments: &[ArrayRef],
        rows: usize,
    ) -> Computed<(Vec<A>, BooleanArray)> {
        let needed = arguments
            .iter()
            .zip(&self.parameters)
            .filter(|(_, parameter)| !parameter.is_nullable());
        let nulls: Vec<_> = needed
            .filter_map(|(values, _)| values.logical_nulls())
            .collect();
        let is_present = BooleanArray::from(
            (0..rows)
                .map(|row| nulls.iter().all(|nulls| nulls.is_valid(row)))
                .collect::<Vec<_>>(),
        );
        let column = |(values, parameter): (&ArrayRef, &FieldRef)| {
            typed::fitted(&filter(values, &is_present)?, parameter.data_type())
                .map_err(|cause| self.failure(cause))
        };
        let mut columns = arguments
            .iter()
            .zip(&self.parameters)
            .map(column)
            .collect::<Computed<Vec<_>>>()?;
        let tuples = DataType::Struct(
            columns
                .iter()
                .zip(0..)
                .map(|(values, position)| {
                    Field::new(position.to_string(), values.data_type().clone(), true)
                })
                .collect(),
        );
        let inputs = if self.is_tuple {
            structs(&tuples, columns, None, is_present.true_count())?
        } else {
            columns.remove(0)
        };
        Ok((
            typed::values(&inputs).map_err(|cause| self.failure(cause))?,
            is_present,
        ))
    }

    pub fn write<R: Serialize>(&self, results: &[R], to: &DataType) -> Computed<ArrayRef> {
        convert(
            &typed::array(results, &self.result).map_err(|cause| self.failure(cause))?,
            to,
        )
        .map_err(|cause| self.failure(cause))
    }

    pub fn failure(&self, cause: impl fmt::Display) -> DataFusionError {
        DataFusionError::Execution(format!("the function {}: {cause}", self.written_name()))
    }

    fn written_name(&self) -> &str {
        self.name.split('#').next().unwrap_or_default()
    }
}
