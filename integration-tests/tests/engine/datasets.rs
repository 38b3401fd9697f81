//! Typed rows, and functions that are written in Rust.

use std::{collections::BTreeMap, fs};

use fatwood_sql::{functions::*, prelude::*};
use integration_tests::with_line;
use serde::{Deserialize, Serialize};

use crate::{
    frames::text,
    harness::{Mode, Tasks},
    operators::TABLES,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Trip {
    city: String,
    km: f64,
    tip: Option<u32>,
    stops: Vec<Stop>,
    fares: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stop {
    name: String,
    wait: Option<i16>,
}

fn session() -> Session {
    Session::new(integration_tests::builder().build().unwrap())
}

fn trips() -> Vec<Trip> {
    let trip = |n: u32| Trip {
        city: ["Oslo", "Lima"][n as usize % 2].into(),
        km: f64::from(n) / 2.0,
        tip: (!n.is_multiple_of(3)).then_some(n),
        stops: (0..n % 3)
            .map(|stop| Stop {
                name: format!("s{stop}"),
                wait: (stop > 0).then_some(5),
            })
            .collect(),
        fares: (0..n % 2).map(|_| ("day".into(), n.into())).collect(),
    };
    (0..3000).map(trip).collect()
}

fn records_pass_through_rdds_files_and_sql_unchanged() -> Result<()> {
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    let rows = session
        .create_dataset(session.context().parallelize(trips(), 3))?
        .into_df();
    assert_eq!(
        rows.schema()?.to_string(),
        "city STRING, km DOUBLE, tip BIGINT, stops ARRAY<STRUCT<name: STRING, wait: SMALLINT>>, \
         fares MAP<STRING, BIGINT>"
    );
    rows.write().parquet(folder.path().join("trips"))?;
    session
        .read()
        .parquet(folder.path().join("trips"))?
        .create_or_replace_temp_view("trips")?;
    let typed = session
        .sql("SELECT fares, KM, 1 AS other, city, stops, tip FROM trips ORDER BY km DESC")?
        .as_dataset::<Trip>()?;
    assert!(typed.collect()?.into_iter().eq(trips().into_iter().rev()));
    assert_eq!(
        typed.filter(|trip| trip.km < 1.0).rdd().collect()?,
        [trips()[1].clone(), trips()[0].clone()]
    );
    assert_eq!(
        text(&typed.map(|trip| (trip.km, trip.city)).into_df().limit(1)?),
        "_1,_2[1499.5,Lima]"
    );
    assert_eq!(
        rows.rdd()
            .map(|row| row.get::<f64>("km").unwrap())
            .stats()?
            .sum(),
        2_249_250.0
    );
    Ok(())
}

fn typed_steps_equal_plain_iterators() -> Result<()> {
    let session = session();
    let typed = session
        .create_dataset(session.context().parallelize(trips(), 3))?
        .into_df()
        .as_dataset::<Trip>()?;
    let waits = typed
        .flat_map(|trip| trip.stops)
        .map_with(2, |factor, stop| i64::from(stop.wait.unwrap_or(0)) * factor);
    assert_eq!(waits.count()?, 3000);
    assert_eq!(waits.reduce(|a, b| a + b)?, Some(10_000));
    assert_eq!(waits.take(3)?, vec![0, 0, 10]);
    let by_city = typed.group_by_key(|trip| trip.city.clone());
    assert_eq!(
        text(&by_city.count().into_df().sort(["_1"])?),
        "_1,_2[Lima,1500][Oslo,1500]"
    );
    let longest = by_city
        .reduce(|a, b| if a.km > b.km { a } else { b })
        .into_df();
    assert_eq!(
        text(&longest.select(["_2.km"])?.sort(["km"])?),
        "km[1499.0][1499.5]"
    );
    assert_eq!(
        by_city.map_groups(|_, trips| trips.len()).collect()?,
        [1500, 1500]
    );
    Ok(())
}

fn a_typed_step_shares_its_neighbours_stage() -> Result<()> {
    let tasks = Tasks::default();
    let ids = TABLES
        .session_in(Mode::ManyTasks, &tasks)
        .sql("SELECT id FROM big WHERE id % 2 = 0")?
        .as_dataset::<i64>()?;
    let rows = ids
        .filter(|id| id % 3 == 0)
        .map(|id| id + 1)
        .into_df()
        .filter(col("value").gt(11_990))?;
    assert!(rows.explain()?.contains("Typed"));
    assert!(tasks.take().is_empty());
    assert_eq!(text(&rows), "value[11995]");
    assert_eq!(tasks.take().len(), 6);
    Ok(())
}

/// Flat records take a quicker way than nested ones.
fn flat_records_are_read_by_name_with_their_nulls() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Plank {
        wood: Option<String>,
        id: u8,
        is_dry: bool,
        metres: Option<f32>,
        count: i64,
    }
    let planks = |ids: &str| {
        let columns = "id % 2 = 0 AS is_dry, 7 AS count, nullif(id, 1) * 0.5D AS metres, \
            if(id = 2, NULL, 'é' || id) AS wood";
        session()
            .sql(&format!("SELECT {columns}, id FROM range({ids})"))?
            .as_dataset::<Plank>()?
            .collect()
    };
    let plank = |id: u8| {
        let wood = (id != 2).then(|| format!("é{id}"));
        let metres = (id != 1).then_some(f32::from(id) / 2.0);
        Plank {
            wood,
            id,
            is_dry: id.is_multiple_of(2),
            metres,
            count: 7,
        }
    };
    assert_eq!(planks("200")?, (0..200).map(plank).collect::<Vec<_>>());
    assert!(
        planks("255, 257")
            .unwrap_err()
            .to_string()
            .contains("a row does not fit")
    );
    Ok(())
}

fn dates_and_decimals_come_and_go() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sale {
        day: chrono::NaiveDate,
        price: String,
    }
    let sales = session()
        .create_data_frame([("2024-02-28", "1.50")], "day DATE, price DECIMAL(5,2)")?
        .as_dataset::<Sale>()?;
    let later = sales
        .map(|sale| Sale {
            day: sale.day.succ_opt().unwrap(),
            ..sale
        })
        .into_df();
    assert_eq!(text(&later), "day,price[2024-02-29,1.50]");
    assert_eq!(later.schema()?.to_string(), "day DATE, price STRING");
    Ok(())
}

fn a_rust_decimal_stays_a_decimal_through_closures_and_shuffles() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sale {
        price: rust_decimal::Decimal,
    }
    let sales = session()
        .create_data_frame([("1.50",), ("10.25",)], "price DECIMAL(5,2)")?
        .as_dataset::<Sale>()?;
    let doubled = sales.map(|sale| Sale {
        price: sale.price + sale.price,
    });
    let frame = doubled.clone().into_df();
    assert_eq!(frame.schema()?.to_string(), "price DECIMAL(38,18)");
    assert_eq!(
        text(&frame.agg([max("price").alias("most")])?),
        "most[20.500000000000000000]"
    );
    let totals = doubled
        .rdd()
        .map(|sale| (0, sale.price))
        .reduce_by_key(|a, b| a + b)
        .collect()?;
    assert_eq!(totals, [(0, rust_decimal::Decimal::new(235, 1))]);
    Ok(())
}

fn a_type_tells_its_columns_without_any_record() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Wood {
        Oak,
        Elm,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Felling {
        wood: Wood,
        day: Option<chrono::NaiveDate>,
        at: chrono::DateTime<chrono::Utc>,
        local: Vec<chrono::NaiveDateTime>,
        note: String,
    }
    let session = session();
    let at = chrono::DateTime::from_timestamp_micros(1_700_000_000_123_456).unwrap();
    session.set("time_zone", "Europe/Oslo")?;
    let one = Felling {
        wood: Wood::Elm,
        day: None,
        at,
        local: vec![at.naive_utc()],
        note: "2024-01-01".into(),
    };
    for records in [vec![], vec![one]] {
        let rows = session
            .create_dataset(session.context().parallelize(records.clone(), 1))?
            .into_df();
        let expected =
            "wood STRING, day DATE, at TIMESTAMP, local ARRAY<TIMESTAMP_NTZ>, note STRING";
        assert_eq!(rows.schema()?.to_string(), expected);
        assert_eq!(
            rows.filter(col("note").is_not_null())?
                .as_dataset::<Felling>()?
                .collect()?,
            records
        );
    }
    Ok(())
}

fn a_given_value_that_its_column_would_change_is_refused() {
    let session = session();
    let message = |rows: Result<DataFrame>| {
        rows.and_then(|rows| rows.collect())
            .unwrap_err()
            .to_string()
    };
    assert!(
        message(session.create_data_frame([("1.005",)], "price DECIMAL(5,2)")).contains("1.005")
    );
    assert!(message(session.create_data_frame([(1e300,)], "x FLOAT")).contains("1e300"));
}

fn the_error_of_a_closure_ends_the_query() -> Result<()> {
    let session = session();
    session.register_try_function("number", |text: String| text.parse::<i64>())?;
    let texts = |last: &str| {
        session.sql(&format!(
            "SELECT * FROM VALUES ('1'), ('{last}') AS t(value)"
        ))
    };
    let typed = |last| {
        texts(last)?
            .as_dataset::<String>()?
            .try_map(|text| text.parse::<i64>())
            .collect()
    };
    let untyped = |last| {
        texts(last)?
            .select([call("number", ["value"])])?
            .as_dataset::<i64>()?
            .collect()
    };
    assert_eq!(typed("2")?, vec![1, 2]);
    assert_eq!(untyped("2")?, vec![1, 2]);
    for result in [typed("x"), untyped("x")] {
        assert!(result.unwrap_err().to_string().contains("digit"));
    }
    Ok(())
}

fn rows_for_a_table_may_not_ask_for_another_layout() -> Result<()> {
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    session.set("warehouse", folder.path().display())?;
    let write = || session.range(2).write().mode(SaveMode::Append);
    write().save_as_table("t")?;
    write().format("parquet").insert_into("t")?;
    assert!(
        write()
            .format("csv")
            .save_as_table("t")
            .unwrap_err()
            .to_string()
            .contains("keeps its format")
    );
    assert!(
        write()
            .partition_by(["id"])
            .insert_into("t")
            .unwrap_err()
            .to_string()
            .contains("keeps its partitions")
    );
    assert_eq!(session.table("t")?.count()?, 4);
    Ok(())
}

fn a_type_that_does_not_fit_is_refused_before_any_task() -> Result<()> {
    let tasks = Tasks::default();
    let session = TABLES.session_in(Mode::OneThread, &tasks);
    for (sql, expected) in [
        (
            "SELECT s AS nme, 1 AS wait FROM big",
            "unknown column 'name'; the known names are nme",
        ),
        (
            "SELECT s AS name, 1.5 AS wait FROM big",
            "column wait is a DECIMAL(2,1), where a SMALLINT is needed",
        ),
        (
            "SELECT id AS name, 1 AS wait FROM big",
            "column name is a BIGINT",
        ),
    ] {
        let message = session
            .sql(sql)?
            .as_dataset::<Stop>()
            .unwrap_err()
            .to_string();
        assert!(
            message.contains(expected) && message.contains("datasets.rs"),
            "{message}"
        );
    }
    let nested = session
        .sql("SELECT array(struct('a' AS name))")?
        .as_dataset::<Vec<Stop>>()
        .unwrap_err()
        .to_string();
    assert!(
        nested.contains("has no field 'wait'") && tasks.take().is_empty(),
        "{nested}"
    );
    for sql in [
        "SELECT s AS name, 1 AS wait FROM big",
        "SELECT 'a' AS name, 99999 AS wait",
    ] {
        assert!(
            session
                .sql(sql)?
                .as_dataset::<Stop>()?
                .collect()
                .unwrap_err()
                .to_string()
                .contains("does not fit")
        );
    }
    Ok(())
}

fn a_schema_that_a_program_was_told_never_changes() -> Result<()> {
    let session = session();
    let folder = tempfile::tempdir().unwrap();
    let whole_numbers = format!("1,{}\n", "m".repeat(40)).repeat(100_000);
    fs::write(
        folder.path().join("a.csv"),
        format!("n,m\n{whole_numbers}0.5,1\n"),
    )
    .unwrap();
    let read = || session.read().csv(folder.path())?.select(["n"]);
    assert_eq!(
        read()?.as_dataset::<f64>()?.reduce(|a, b| a + b)?,
        Some(100_000.5)
    );
    assert_eq!(read()?.as_dataset::<f64>()?.rdd().stats()?.sum(), 100_000.5);
    assert!(
        read()?
            .as_dataset::<i64>()?
            .count()
            .unwrap_err()
            .to_string()
            .contains("DOUBLE")
    );
    let told = read()?;
    assert_eq!(told.schema()?.to_string(), "n BIGINT");
    assert!(
        told.select([sum("n")])?
            .collect()
            .unwrap_err()
            .to_string()
            .contains("line 100002")
    );
    Ok(())
}

/// A weighted mean, as the weighted sum of the values and the sum of their weights.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Weighted(f64, f64);

impl Aggregator for Weighted {
    type Input = (f64, Option<u32>);
    type Output = Option<f64>;

    fn add(&mut self, (value, weight): Self::Input) {
        let weight = f64::from(weight.unwrap_or(0));
        self.merge(Self(value * weight, weight));
    }

    fn merge(&mut self, other: Self) {
        self.0 += other.0;
        self.1 += other.1;
    }

    fn finish(&self) -> Option<f64> {
        (self.1 > 0.0).then(|| self.0 / self.1)
    }
}

fn functions_in_rust_serve_sql_and_data_frames() -> Result<()> {
    let session = TABLES.session_in(Mode::ManyTasks, &Tasks::default());
    session.register_function("Letters", |text: String| {
        text.chars().map(String::from).collect::<Vec<_>>()
    })?;
    session.register_function_with(
        "or_else",
        session.context().broadcast(-1_i64),
        |fallback, n: Option<i64>| n.unwrap_or(**fallback),
    )?;
    session.register_aggregate("weighted", Weighted::default())?;
    let differences = "SELECT count(*) AS n FROM big \
        WHERE or_else(k) <> coalesce(k, -1) OR NOT size(letters(s)) <=> length(s)";
    assert_eq!(text(&session.sql(differences)?), "n[0]");
    let ours = session
        .table("big")?
        .group_by([call("or_else", ["k"]).alias("k")])
        .agg([call("weighted", ["v", "id"]).alias("w")])?;
    let theirs = session.sql(
        "SELECT coalesce(k, -1) AS k, sum(v * id) / sum(id) FILTER (WHERE v IS NOT NULL) AS w \
         FROM big GROUP BY 1",
    )?;
    assert_eq!(text(&ours.sort(["k"])?), text(&theirs.sort(["k"])?));
    assert!(
        session
            .sql("SELECT letters(id) FROM big")
            .unwrap_err()
            .to_string()
            .contains("argument 1 of Letters is a BIGINT")
    );
    Ok(())
}

fn a_function_is_not_taken_for_a_built_in_one_whose_name_it_starts_with() -> Result<()> {
    let session = TABLES.session_in(Mode::ManyTasks, &Tasks::default());
    session.register_function("monthly", |n: i64| 12 / n)?;
    let count = |test: &str| {
        session
            .sql(&format!("SELECT id FROM big WHERE v <> 0 AND {test}"))?
            .count()
    };
    assert_eq!(count("monthly(v) > 0")?, count("v <= 12")?);
    Ok(())
}

fn a_capturing_function_runs_only_on_threads() -> Result<()> {
    let session = session();
    let step = std::hint::black_box(2_i64);
    session.register_function("stepped", move |n: i64| n + step)?;
    let numbers = session.range(1).as_dataset::<i64>()?;
    let (line, typed) = with_line!(numbers.map(move |n| n + step).collect());
    let untyped = session
        .sql("SELECT stepped(id) FROM range(1)")?
        .as_dataset::<i64>()?
        .collect();
    if integration_tests::is_on_cluster() {
        let message = typed.unwrap_err().to_string();
        assert!(message.contains(&format!("datasets.rs:{line}: its closure captures")));
        assert!(untyped.unwrap_err().to_string().contains("stepped"));
    } else {
        assert_eq!(typed?, [2]);
        assert_eq!(untyped?, [2]);
    }
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        records_pass_through_rdds_files_and_sql_unchanged,
        typed_steps_equal_plain_iterators,
        a_typed_step_shares_its_neighbours_stage,
        flat_records_are_read_by_name_with_their_nulls,
        dates_and_decimals_come_and_go,
        a_rust_decimal_stays_a_decimal_through_closures_and_shuffles,
        a_schema_that_a_program_was_told_never_changes,
        functions_in_rust_serve_sql_and_data_frames,
        a_capturing_function_runs_only_on_threads,
        a_type_tells_its_columns_without_any_record,
        the_error_of_a_closure_ends_the_query,
    ],
    once: [
        a_given_value_that_its_column_would_change_is_refused,
        rows_for_a_table_may_not_ask_for_another_layout,
        a_type_that_does_not_fit_is_refused_before_any_task,
        a_function_is_not_taken_for_a_built_in_one_whose_name_it_starts_with,
    ],
}
