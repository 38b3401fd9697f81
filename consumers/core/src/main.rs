//! Checks that `fatwood-core` has the RDDs, with every format.

#[path = "../../files.rs"]
mod files;

use fatwood_core::prelude::*;

fn main() -> Result<()> {
    files::write_and_read(&Context::local()?)
}
