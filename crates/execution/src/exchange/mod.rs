//! The two ends of a shuffle: dealing a task's batches to reducers as blocks, and reading them back.

mod blocks;
mod route;
mod scatter;

use arrow::array::RecordBatch;
pub use blocks::{BatchBlock, HeldBatch, decode, read_blocks};
use fatwood_functions::error::{Result, Translate, external};
use fatwood_shuffle::internal::{MapWriter, Sampler};
pub use route::Route;
pub(crate) use route::Router;
pub(crate) use scatter::Scatter;

use crate::{context::TaskContext, keys::SortKeys};

const SAMPLED_KEYS: usize = 256;
/// Sampled keys are cut to this length, since a prefix of a sort key is as good a bound.
const SAMPLED_KEY_BYTES: usize = 256;

/// Routes the batches of one map task, and writes them to `output` as blocks.
pub fn write_blocks(
    batches: impl Iterator<Item = Result<RecordBatch>>,
    route: &Route,
    context: &TaskContext,
    output: &mut MapWriter,
) -> Result<()> {
    let mut batches = batches.peekable();
    let schema = match batches.peek() {
        None => return Ok(()),
        Some(first) => first.as_ref().map_err(Clone::clone)?.schema(),
    };
    let router = Router::new(route, &schema, context.partition).computed()?;
    let mut scatter = Scatter::new(router, context);
    let sampled_keys = match route {
        Route::Sample(order) => Some(SortKeys::new(order, &schema, context.partition).computed()?),
        _ => None,
    };

    let mut sampler = Sampler::new(SAMPLED_KEYS);
    let mut write = |reducer, block| output.push(reducer, block).map_err(external);
    for batch in batches {
        let batch = batch?;
        if let Some(keys) = &sampled_keys {
            let key = |row| {
                keys.encode(&batch.slice(row, 1)).map(|encoded| {
                    let bytes = encoded.row(0).data();
                    bytes[..bytes.len().min(SAMPLED_KEY_BYTES)].to_vec()
                })
            };
            sampler.offer(batch.num_rows(), key).computed()?;
        }
        scatter.push(batch, &mut write).computed()?;
    }
    scatter.flush(&mut write).computed()?;
    output.set_sample(sampler.finish());
    Ok(())
}
