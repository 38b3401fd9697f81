//! Functions that another process computes, a batch of rows at a time.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Fields, Schema},
};
use fatwood_core::Record;
use fatwood_formats::{internal::Function, schema::convert};

use crate::{
    Error, Result,
    error::external,
    library::{CallClauses, CallContext},
    semantics::{Kernel, Typed},
    types::{self, declared},
};

/// Computes a value for each row of a batch of arguments. A column has the name of its argument,
/// which is empty for one that is given by position.
pub type OverBatches<S> = fn(&S, &RecordBatch) -> Result<ArrayRef>;

/// Turns arguments with their names into an expression.
type Plan = dyn Fn(Vec<(String, Typed)>, &CallContext) -> Typed + Send + Sync;

/// A scalar or aggregate function that takes arguments of any type.
///
/// It is evaluated once for each row, and never at planning, since each call may be costly or have an
/// effect. An aggregate is given one column, which holds each group's arguments as an array of structs.
#[derive(Clone)]
pub struct ForeignFunction {
    pub is_aggregate: bool,
    plan: Arc<Plan>,
}

impl ForeignFunction {
    /// The function that calls `run` with `state`, and gives values of the declared type `result`.
    pub fn new<S: Record>(
        name: &str,
        is_aggregate: bool,
        result: DataType,
        state: S,
        run: OverBatches<S>,
    ) -> Self {
        // Kernels are told apart by their names. These numbers lie above those of functions in Rust.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 32);
        let name = format!("{name}#{}", NEXT.fetch_add(1, Relaxed));
        let state = Arc::new(state);

        let plan = move |arguments: Vec<(String, Typed)>, context: &CallContext| {
            let columns: Fields = arguments
                .iter()
                .map(|(name, value)| declared::column(name, &value.data_type))
                .collect();
            let keywords = Vec::from_iter(arguments.iter().map(|(name, _)| &**name)).join(",");
            let kernel = Kernel::with(
                &name,
                types::of(&result, &context.zone),
                (state.clone(), columns, Function(run)),
                |(state, columns, Function(run)), call| {
                    let mut arguments = call.arrays()?;
                    arguments.truncate(columns.len());
                    let schema = Arc::new(Schema::new(columns.clone()));
                    let options = RecordBatchOptions::new()
                        .with_row_count(Some(call.rows))
                        .with_match_field_names(false);
                    let rows = RecordBatch::try_new_with_options(schema, arguments, &options)?;
                    let values = run(state, &rows).map_err(external)?;
                    convert(&values, &call.result).map_err(external)
                },
            );
            // The last argument tells calls apart that differ only in their keywords.
            let values = arguments.into_iter().map(|(_, value)| value);
            kernel
                .volatile()
                .call(values.chain([Typed::text(keywords)]))
        };
        Self {
            is_aggregate,
            plan: Arc::new(plan),
        }
    }

    /// Plans a call of this function.
    pub fn call(
        &self,
        arguments: Vec<(String, Typed)>,
        over: CallClauses,
        context: &CallContext,
    ) -> Result<Typed> {
        if !self.is_aggregate {
            return Ok((self.plan)(arguments, context));
        }
        if arguments.is_empty() {
            return Err(Error::Plan("an aggregate needs an argument".into()));
        }
        // The fields of a struct need names of their own, so a position stands in for a missing one.
        let fields = arguments
            .into_iter()
            .enumerate()
            .map(|(position, (name, value))| {
                let name = if name.is_empty() {
                    position.to_string()
                } else {
                    name
                };
                (name, value)
            });
        let groups = context.call_over(
            "collect_list",
            vec![Typed::structure(fields.collect())],
            over,
        )?;
        Ok((self.plan)(vec![(String::new(), groups)], context))
    }
}
