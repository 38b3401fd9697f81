//! Where a program's own values and closures meet DataFrames: literals, batches, rows and records.

use std::{fs, sync::Arc};

use chrono::{DateTime, NaiveDate};
use datafusion::arrow::{
    array::{ArrayRef, AsArray, Float64Array, RecordBatch, StringArray},
    datatypes::Int64Type,
};
use fatwood_core::Codec;
use fatwood_sql::{functions::*, prelude::*};
use integration_tests::with_line;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{frames::text, harness::Tasks};

fn session() -> Session {
    Session::new(integration_tests::builder().build().unwrap())
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

fn lines(rows: &[Row]) -> Vec<String> {
    sorted(rows.iter().map(Row::to_string).collect())
}

fn literals_equal_those_of_sql() -> Result<()> {
    let session = session();
    session.set("time_zone", "Europe/Oslo")?;
    let day = NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();
    let local = day.and_hms_micro_opt(1, 2, 3, 450).unwrap();
    let instant = DateTime::parse_from_rfc3339("2024-07-01T12:00:00-03:00").unwrap();
    for (literal, sql) in [
        (lit(day), "DATE '2024-02-29'"),
        (lit(NaiveDate::from_ymd_opt(33, 1, 2)), "DATE '0033-01-02'"),
        (lit(local), "TIMESTAMP_NTZ '2024-02-29 01:02:03.00045'"),
        (lit(local.time()), "TIME '01:02:03.00045'"),
        (lit(instant), "TIMESTAMP '2024-07-01 17:00:00'"),
        (lit(instant.to_utc()), "TIMESTAMP '2024-07-01 17:00:00'"),
        (lit(Decimal::new(-1250, 2)), "-12.50"),
        (lit(Decimal::new(5, 3)), "0.005"),
        (lit(Decimal::new(7, 0)), "7BD"),
        (lit(Decimal::MAX), "79228162514264337593543950335"),
    ] {
        let expected = session.sql(&format!("SELECT {sql} AS x"))?;
        let as_column = session.range(1).select([literal.clone().alias("x")])?;
        let as_parameter = session.sql_params("SELECT :x AS x", [("x", literal)])?;
        for found in [as_column, as_parameter] {
            assert_eq!(found.schema()?, expected.schema()?, "{sql}");
            assert_eq!(text(&found), text(&expected));
        }
    }
    Ok(())
}

fn mapped_batches_equal_sql_and_keep_their_types() -> Result<()> {
    let session = session();
    let numbers = session.sql("SELECT id + 1 AS Rings FROM range(0, 20000, 1, 3)")?;
    let columns = "label STRING";
    let labels = numbers.map_batches_with(columns, "#".to_owned(), |mark, batch| {
        let rings = batch["Rings"].as_primitive::<Int64Type>().values().iter();
        let even = rings.filter(|rings| *rings % 2 == 0);
        let labels = StringArray::from_iter_values(even.map(|rings| format!("{mark}{rings}")));
        RecordBatch::try_from_iter([("any", Arc::new(labels) as ArrayRef)])
    })?;
    let expected = session.sql("SELECT '#' || id AS label FROM range(2, 20001, 2)")?;
    assert_eq!(text(&labels), text(&expected));

    let halves = |_| {
        let half: ArrayRef = Arc::new(Float64Array::from(vec![0.5]));
        RecordBatch::try_from_iter([("n", half)])
    };
    for (columns, expected) in [
        ("n BIGINT", "a DOUBLE for the column n, which is a BIGINT"),
        ("n DOUBLE, m INT", "1 columns, where the schema has 2"),
    ] {
        let message = numbers
            .map_batches(columns, halves)?
            .count()
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(expected) && message.contains("library.rs"),
            "{message}"
        );
    }
    Ok(())
}

fn dataset_joins_and_unions_equal_nested_loops() -> Result<()> {
    /// No column can hold this type.
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    enum Mark {
        Tens(i64),
    }
    let tasks = Tasks::default();
    let session = Session::new(tasks.listen(integration_tests::builder()).build()?);
    let left = session.sql("SELECT DISTINCT id FROM range(0, 60, 1, 3)")?;
    let left = left.as_dataset::<i64>()?;
    let right = session
        .range(20)
        .as_dataset::<i64>()?
        .map(|n| Mark::Tens(n % 4));
    let inner = left.join(&right, |n| n / 10, |Mark::Tens(tens)| *tens);
    let outer = left.left_outer_join(&right, |n| n / 10, |Mark::Tens(tens)| *tens);
    let both = left.union(&inner.map(|(n, _)| n + 100)).cache();
    both.clone().into_df().explain()?;
    assert!(tasks.take().is_empty());

    let mut pairs = Vec::new();
    for n in 0..60 {
        let matches = (0..20).map(|m| m % 4).filter(|tens| *tens == n / 10);
        pairs.extend(matches.map(|tens| (n, Mark::Tens(tens))));
    }
    assert_eq!(sorted(inner.collect()?), pairs);
    let matched = pairs.iter().map(|(n, mark)| (*n, Some(mark.clone())));
    let unmatched = (40..60).map(|n| (n, None));
    assert_eq!(
        sorted(outer.collect()?),
        Vec::from_iter(matched.chain(unmatched))
    );

    let expected = Vec::from_iter((0..60).chain(pairs.iter().map(|(n, _)| n + 100)));
    assert_eq!(sorted(both.collect()?), expected);
    let total = both.into_df().agg([sum("value").alias("n")])?;
    assert_eq!(text(&total), format!("n[{}]", expected.iter().sum::<i64>()));
    Ok(())
}

fn a_cached_dataset_computes_each_partition_once() -> Result<()> {
    let session = session();
    let calls = session.context().accumulator(0_u64);
    let numbers = session.sql("SELECT * FROM range(0, 3000, 1, 3)")?;
    let doubled = numbers
        .as_dataset::<i64>()?
        .map_partitions_with(calls.clone(), |calls, numbers| {
            calls.add(1);
            numbers.map(|n| n * 2)
        })
        .cache();
    assert_eq!(doubled.collect()?, Vec::from_iter((0..6000).step_by(2)));
    assert_eq!(doubled.filter(|n| n % 4 == 0).count()?, 1500);
    assert_eq!(doubled.clone().into_df().count()?, 3000);
    assert_eq!(calls.value(), 3);
    Ok(())
}

fn rows_of_every_type_pass_through_shuffles_and_the_cache() -> Result<()> {
    let query = "SELECT id % 7 AS k, nullif(id, 3) * 0.5D AS half, repeat('é', int(id)) AS s, \
        id % 2 = 0 AS even, binary(string(id)) AS bytes, id * 1.25 AS price, NULL AS nothing, \
        DATE '2024-01-01' + int(id) AS day, timestamp(id) AS at, INTERVAL 90 MINUTES AS span, \
        INTERVAL 2 MONTHS AS months, make_interval(1, 0, 0, 2) AS mixed, array() AS empty, \
        array(string(id), NULL) AS list, map('a', array(id)) AS map, \
        if(id = 5, NULL, named_struct('a', id, 'b', array(1.5))) AS nested FROM range(0, 40, 1, 3)";
    for codec in [Codec::Compact, Codec::SelfDescribing] {
        let session = Session::new(integration_tests::builder().codec(codec).build()?);
        session.set("time_zone", "Europe/Oslo")?;
        let frame = session.sql(query)?;
        let expected = frame.collect()?;

        let rows = frame.rdd().cache();
        assert_eq!(rows.collect()?, expected);
        let unique = rows.union(&frame.rdd()).distinct();
        assert_eq!(lines(&unique.collect()?), lines(&expected));
        assert_eq!(unique.first()?.unwrap().schema(), frame.schema()?);

        let by_key = rows
            .key_by(|row| row.get::<i64>("k").unwrap())
            .group_by_key();
        let lengths = by_key.flat_map(|(_, rows)| rows);
        let lengths = lengths.map(|row| row.get::<String>("s").unwrap().chars().count());
        assert_eq!(lengths.sum()?, (0..40).sum::<usize>());

        let again = session.create_data_frame_from_rdd(unique, frame.schema()?)?;
        assert_eq!(lines(&again.collect()?), lines(&expected));
    }
    Ok(())
}

fn rows_are_never_saved_as_their_bytes() -> Result<()> {
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    let rows = session.range(3).rdd();
    assert!(rows.save_as_json(folder.path().join("a")).is_err());
    assert!(rows.save_as_csv(folder.path().join("b")).is_err());
    assert!(rows.save_as_parquet(folder.path().join("c")).is_err());
    let misfit = session.create_data_frame_from_rdd(rows, "id INT")?;
    assert!(
        misfit
            .count()
            .unwrap_err()
            .to_string()
            .contains("id BIGINT")
    );
    Ok(())
}

fn a_records_type_guides_what_is_inferred_from_text() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Address {
        zip: String,
        version: String,
        answer: String,
        agent: u32,
        floor: Option<i32>,
        year: String,
    }
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("year=2024"))?;
    let early = "90210,1.10,TRUE,007,,1\n".repeat(30_000);
    fs::write(
        folder.path().join("year=2024/a.csv"),
        format!("Zip,version,answer,agent,floor,n\n{early}01234,2,false,8,,2\n"),
    )?;
    let address = |zip: &str, version: &str, answer: &str, agent| Address {
        zip: zip.into(),
        version: version.into(),
        answer: answer.into(),
        agent,
        floor: None,
        year: "2024".into(),
    };

    let rows = session.read().csv(folder.path())?;
    let all = rows.as_dataset::<Address>()?.collect()?;
    assert_eq!(all[0], address("90210", "1.10", "TRUE", 7));
    assert_eq!(all[30_000], address("01234", "2", "false", 8));

    let last = rows
        .filter(col("n").gt(1))?
        .select([col("zip").alias("code")])?;
    let codes = last.as_dataset::<String>()?;
    codes.into_df().create_or_replace_temp_view("codes")?;
    assert_eq!(text(&session.table("codes")?), "code[01234]");

    // As text, the versions would sort in another order than the DataFrame has.
    let by_version = rows.sort(["version"])?.select(["version"])?;
    assert!(by_version.as_dataset::<String>().is_err());
    Ok(())
}

/// Panics at the number 3.
#[derive(Clone, Serialize, Deserialize)]
struct Fragile;

impl Aggregator for Fragile {
    type Input = i64;
    type Output = i64;

    fn add(&mut self, number: i64) {
        fragile(number);
    }

    fn merge(&mut self, _: Self) {}

    fn finish(&self) -> i64 {
        0
    }
}

fn fragile(number: i64) -> i64 {
    assert!(number != 3, "the saw jammed");
    number
}

fn a_panic_names_the_programs_line_and_none_of_ours() -> Result<()> {
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.parquet");
    session.range(5).write().parquet(&path)?;
    session.register_files("t", &path);
    let run = |sql: &str| session.sql(sql)?.collect().map(drop);

    let (scalar, registered) = with_line!(session.register_function("one", fragile));
    registered?;
    let (aggregate, registered) = with_line!(session.register_aggregate("many", Fragile));
    registered?;
    let frame = session.range(5);
    let ids = frame.as_dataset::<i64>()?;
    let jam = |batch: RecordBatch| Ok::<_, String>(batch.slice(0, fragile(3) as usize));
    let check = |n: &i64| fragile(*n);
    for (line, outcome) in [
        (scalar, run("SELECT one(id) FROM range(5)")),
        (scalar, run("SELECT * FROM t WHERE one(id) > 0")),
        (scalar, run("SELECT one(3)")),
        (aggregate, run("SELECT many(id) FROM t GROUP BY id % 2")),
        with_line!(ids.map(fragile).into_df().count().map(drop)),
        with_line!(ids.union(&ids).map(fragile).count().map(drop)),
        with_line!(ids.map_partitions(|n| n.map(fragile)).count().map(drop)),
        with_line!(ids.join(&ids, check, |n| *n).count().map(drop)),
        with_line!(frame.map_batches("id BIGINT", jam)?.count().map(drop)),
    ] {
        let message = outcome.unwrap_err().to_string();
        let names_the_line = message.contains(&format!("library.rs:{line},"));
        assert!(
            names_the_line && message.contains("the saw jammed"),
            "{message}"
        );
        assert!(!message.contains("crates/"), "{message}");
    }
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        mapped_batches_equal_sql_and_keep_their_types,
        dataset_joins_and_unions_equal_nested_loops,
        a_cached_dataset_computes_each_partition_once,
        rows_of_every_type_pass_through_shuffles_and_the_cache,
        a_records_type_guides_what_is_inferred_from_text,
        a_panic_names_the_programs_line_and_none_of_ours,
        literals_equal_those_of_sql,
    ],
    once: [rows_are_never_saved_as_their_bytes],
}
