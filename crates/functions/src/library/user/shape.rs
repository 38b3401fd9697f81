//! Converts between the Rust types of a program's function and Arrow columns.

use std::{
    any::type_name,
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow::{
    array::{Array, ArrayRef, BooleanArray},
    compute::filter,
    datatypes::{DataType, Field, Fields},
};
use datafusion_common::{DataFusionError, Result as Computed};
use fatwood_core::internal::{Site, partition_of_thread};
use fatwood_formats::{internal::typed, schema::convert};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    error::external,
    semantics::{Typed, structs},
    types::check_fit,
};

/// The Arrow types of a function's Rust types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Shape {
    /// The function's name, and a number by which it differs from any that had that name before.
    pub name: String,
    parameters: Fields,
    /// Whether the function takes its arguments as one tuple.
    is_tuple: bool,
    pub result: DataType,
    /// The line that registered the function.
    site: Site,
}

/// The Rust values that a batch of arguments holds.
pub(super) struct Inputs<A> {
    /// A value for each row that is present.
    pub values: Vec<A>,
    /// For each row, whether it has all the arguments that are not optional.
    pub is_present: BooleanArray,
}

impl Shape {
    /// The shape of a function from `A` to `R`. Fails if either has no SQL type.
    #[track_caller]
    pub fn of<A: DeserializeOwned, R: DeserializeOwned>(name: &str) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let unknown = |rust: &str| {
            let advice = if rust.starts_with("core::result::Result<") {
                "use register_try_function"
            } else {
                "use numbers, decimals, text, dates, structs, lists and maps"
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
            site: Site::here(format!("the function {name}")),
        })
    }

    /// Gives the `arguments` back if their number and their types fit the parameters.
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

    /// Reads a batch of arguments, but for the rows with a null where a parameter is not optional.
    pub fn read<A: DeserializeOwned>(
        &self,
        arguments: &[ArrayRef],
        rows: usize,
    ) -> Computed<Inputs<A>> {
        let needed = arguments
            .iter()
            .zip(&self.parameters)
            .filter(|(_, parameter)| !parameter.is_nullable());
        let nulls: Vec<_> = needed
            .filter_map(|(values, _)| values.logical_nulls())
            .collect();
        let is_present: Vec<bool> = (0..rows)
            .map(|row| nulls.iter().all(|nulls| nulls.is_valid(row)))
            .collect();
        let is_present = BooleanArray::from(is_present);

        let mut columns = Vec::new();
        for (values, parameter) in arguments.iter().zip(&self.parameters) {
            let present = filter(values, &is_present)?;
            let fitted = typed::fitted(&present, parameter.data_type())
                .map_err(|cause| self.failure(cause))?;
            columns.push(fitted);
        }

        let inputs = if self.is_tuple {
            let fields = columns.iter().enumerate().map(|(position, values)| {
                Field::new(position.to_string(), values.data_type().clone(), true)
            });
            let tuple_type = DataType::Struct(fields.collect());
            structs(&tuple_type, columns, None, is_present.true_count())?
        } else {
            columns.remove(0)
        };
        let values = typed::values(&inputs).map_err(|cause| self.failure(cause))?;
        Ok(Inputs { values, is_present })
    }

    /// The function's results as a column of the type `to`.
    pub fn write<R: Serialize>(&self, results: &[R], to: &DataType) -> Computed<ArrayRef> {
        let column = typed::array(results, &self.result).map_err(|cause| self.failure(cause))?;
        convert(&column, to).map_err(|cause| self.failure(cause))
    }

    /// Runs the program's own `code`. A panic in it becomes an error that names the function and the
    /// line that registered it.
    pub fn guard<R>(&self, code: impl FnOnce() -> R) -> Computed<R> {
        let outcome = self.site.guard(partition_of_thread(), || Ok(code()));
        outcome.map_err(external)
    }

    /// An error of this function, which names it.
    pub fn failure(&self, cause: impl fmt::Display) -> DataFusionError {
        DataFusionError::Execution(format!("the function {}: {cause}", self.written_name()))
    }

    /// The function's name as queries write it, without its number.
    fn written_name(&self) -> &str {
        self.name.split('#').next().unwrap_or_default()
    }
}
