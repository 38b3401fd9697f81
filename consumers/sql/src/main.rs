//! Checks that the prelude of `fatwood-sql` has the RDDs too, with every format.

#[path = "../../files.rs"]
mod files;

use fatwood_sql::prelude::*;

fn main() -> Result<()> {
    let cx = Context::local()?;
    files::write_and_read(&cx)?;

    let session = Session::new(cx);
    let trips = session.sql("SELECT * FROM 'trips.csv'")?;
    for file in [
        "trips.parquet",
        "trips.arrow",
        "trips.csv.gz",
        "trips.jsonl.zst",
    ] {
        trips.write().save(file)?;
        let total = session.sql(&format!("SELECT sum(km) FROM '{file}'"))?;
        assert_eq!(total.collect()?[0].get::<i64>(0)?, 15);
    }
    Ok(())
}
