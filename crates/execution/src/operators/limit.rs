//! `LIMIT` and `OFFSET`.

use crate::batches::{Batches, generated};

/// Leaves out the first `skip` rows of `input`, and keeps `fetch` of the others. It reads no more
/// than that takes.
pub(crate) fn limit(mut skip: usize, fetch: Option<usize>, mut input: Batches) -> Batches {
    let mut wanted = fetch.unwrap_or(usize::MAX);
    generated(move || {
        while wanted > 0
            && let Some(rows) = input.next().transpose()?
        {
            let skipped = skip.min(rows.num_rows());
            let kept = wanted.min(rows.num_rows() - skipped);
            skip -= skipped;
            wanted -= kept;
            if kept > 0 {
                return Ok(Some(rows.slice(skipped, kept)));
            }
        }
        Ok(None)
    })
}
