//! A function of a Spark client that makes any number of rows from each row of its arguments.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::Rdd;

/// Makes the RDD of a call's rows from that of its input.
type Apply = dyn Fn(&Rdd<RecordBatch>, TableCall) -> Rdd<RecordBatch> + Send + Sync;

/// A function that stands in `FROM`, and is computed over whole partitions.
#[derive(Clone)]
pub struct TableFunction {
    /// The columns that it makes.
    pub schema: SchemaRef,
    /// Its step over RDDs.
    pub apply: Arc<Apply>,
}

/// What the batches of one call of a [`TableFunction`] hold.
pub struct TableCall {
    /// The columns that are passed on, then the keys, and then the arguments.
    pub input: SchemaRef,
    /// The columns that are passed on, and then those that the function makes.
    pub output: SchemaRef,
    /// How many columns are passed on.
    pub passed: usize,
    /// How many keys there are. Rows that agree on them follow each other, and form one group.
    pub keys: usize,
    /// The name of each argument, which is empty for one that is given by position.
    pub keywords: Vec<String>,
}
