//! Transformations only record lineage. An action runs it, and no more of it than it needs.

use fatwood_core::prelude::*;

fn main() -> Result<()> {
    let cx = Context::local()?;

    let numbers = cx.parallelize(1..50_000_i64, 5);
    println!("{}", numbers.to_debug_string());

    let shifted = numbers.map(|x| x + 60_000);
    println!("{}", shifted.to_debug_string());

    let shifted = shifted.map(|x| x + 20_000);
    println!("{}", shifted.to_debug_string());

    println!("{:?}", shifted.take(5)?);
    Ok(())
}
