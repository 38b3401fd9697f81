//! Calls the methods of RDDs that a feature gates. The `core` and `sql` programs share this file,
//! and each gets those methods through its own crate.

use serde::{Deserialize, Serialize};

use crate::{Context, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trip {
    city: String,
    km: i64,
}

/// Writes `trips.csv` and `trips.jsonl`, and reads them back.
pub fn write_and_read(cx: &Context) -> Result<()> {
    let trips = vec![
        Trip {
            city: "Oslo".into(),
            km: 12,
        },
        Trip {
            city: "Lima".into(),
            km: 3,
        },
    ];
    let records = cx.parallelize(trips.clone(), 1);
    records.save_as_csv("trips.csv")?;
    records.save_as_json("trips.jsonl")?;

    assert_eq!(cx.csv_file::<Trip>("trips.csv").collect()?, trips);
    assert_eq!(cx.json_file::<Trip>("trips.jsonl").collect()?, trips);
    assert_eq!(
        cx.text_file("trips.csv").collect()?,
        ["city,km", "Oslo,12", "Lima,3"]
    );
    let lengths = cx
        .text("trips.csv")
        .flat_map(|line, lengths| lengths.push(line.len()));
    assert_eq!(lengths.collect()?, [7, 7, 6]);
    Ok(())
}
