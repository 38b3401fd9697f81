//! Checks that `fatwood-cluster` runs a shuffle in other processes.

use fatwood_core::prelude::*;

fn main() -> Result<()> {
    fatwood_cluster::init();
    let cx = Context::builder().master("local-cluster[2,1]").build()?;
    let mut counts = cx
        .range(0..10, 4)
        .map(|n| (n % 2, 1_u64))
        .reduce_by_key(|a, b| a + b)
        .collect()?;
    counts.sort();
    assert_eq!(counts, [(0, 5), (1, 5)]);
    Ok(())
}
