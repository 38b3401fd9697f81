//! Reading files, and saving them.

use std::{fmt::Debug, fs};

use chrono::NaiveDate;
use fatwood_core::{Codec, internal::Fault, prelude::*};
use serde::{Deserialize, Serialize};

use crate::harness::{Watched, sorted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Log {
    code: String,
    kg: f64,
    note: Option<String>,
    rings: Option<u16>,
    wood: Wood,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Wood {
    Oak,
    Elm,
}

fn logs() -> Vec<Log> {
    vec![
        Log {
            code: "12".into(),
            kg: 1234.5,
            note: None,
            rings: Some(40),
            wood: Wood::Oak,
        },
        Log {
            code: "34".into(),
            kg: 2.0,
            note: Some(" a,\n\"b\"".into()),
            rings: None,
            wood: Wood::Elm,
        },
        Log {
            code: "56".into(),
            kg: 0.25,
            note: Some(String::new()),
            rings: Some(7),
            wood: Wood::Oak,
        },
    ]
}

/// Writes a file in the context's folder, and gives its path.
fn write(cx: &Watched, name: &str, content: impl AsRef<[u8]>) -> std::path::PathBuf {
    let path = cx.folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// Checks that the records read back from each format, when every first attempt fails.
fn round_trip<T: Record + PartialEq + Debug>(records: &[T]) -> Result<()> {
    let cx = Watched::with(|builder, _| {
        builder
            .split_size(20)
            .faults(|task| (task.attempt == 0).then_some(Fault::AtEnd))
    });
    let rdd = cx.parallelize(records.to_vec(), 4);
    let path = |name: &str| cx.folder.path().join(name);
    for (json, csv, parquet) in [("j", "c", "p/"), ("x.jsonl.gz", "x.tsv", "x.parquet")] {
        rdd.save_as_json(path(json))?;
        rdd.save_as_csv(path(csv))?;
        rdd.save_as_parquet(path(parquet))?;
        for read in [
            cx.json_file::<T>(path(json)),
            cx.csv_file(path(csv)),
            cx.parquet_file(path(parquet)),
        ] {
            assert_eq!(read.collect()?, records, "{read}");
        }
    }
    Ok(())
}

fn what_is_saved_reads_back_once_despite_retries() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Felled {
        day: NaiveDate,
        by: Option<String>,
    }
    let day = NaiveDate::from_ymd_opt(2026, 3, 1).unwrap();
    round_trip(&logs())?;
    round_trip::<Log>(&[])?;
    round_trip(&[("oak".to_owned(), u64::MAX), ("007".to_owned(), 2)])?;
    round_trip(&[("oak".to_owned(), "elm".to_owned())])?;
    round_trip(&[1.5, -2.0])?;
    round_trip(&[
        Felled { day, by: None },
        Felled {
            day,
            by: Some("saw".into()),
        },
    ])
}

fn an_output_is_whole_or_absent_and_is_not_replaced_unasked() -> Result<()> {
    let cx = Watched::new();
    let numbers = cx.range(0..6, 3);
    let path = cx.folder.path().join("out");
    assert!(
        numbers
            .try_map(|n| if n < 5 { Ok(n) } else { Err("bad") })
            .save_as_text(&path)
            .is_err()
    );
    assert_eq!(fs::read_dir(cx.folder.path())?.count(), 0);
    numbers.save_as_text(&path)?;
    assert!(
        numbers
            .save_as_text(&path)
            .unwrap_err()
            .to_string()
            .contains("already exists")
    );
    cx.text_file(&path)
        .map(|line| line + "!")
        .save_as_text(Output::new(&path).overwrite())?;
    assert_eq!(cx.text_file(&path).collect()?.concat(), "0!1!2!3!4!5!");
    Ok(())
}

fn a_spreadsheets_csv_fills_the_same_struct() -> Result<()> {
    let cx = Watched::new();
    let saved = "\u{feff}Yard stock\r\n\r\nWOOD;Code;Unused;Kg;Rings;Note\r\n\
                 oak;12;x;1.234,5;40;\r\n;;;;;\r\n\
                 ELM ; 34 ;x;2;n/a;\" a,\n\"\"b\"\"\"\r\nOak;56;x;0,25;7;\"\"";
    assert_eq!(
        cx.csv_file::<Log>(write(&cx, "stock.dat", saved))
            .collect()?,
        logs()
    );
    let days = Files::new(write(&cx, "days.csv", "day\n01/02/2026\n"));
    assert!(
        cx.csv_file::<NaiveDate>(days.clone())
            .count()
            .unwrap_err()
            .to_string()
            .contains("date_order")
    );
    assert_eq!(
        cx.csv_file::<NaiveDate>(days.option("date_order", "mdy"))
            .first()?,
        NaiveDate::from_ymd_opt(2026, 1, 2)
    );
    Ok(())
}

fn rows_need_no_struct() -> Result<()> {
    // A result is encoded only on its way from another process.
    let codec = if integration_tests::is_on_cluster() {
        Codec::SelfDescribing
    } else {
        Codec::Compact
    };
    let cx = Watched::with(|builder, _| builder.codec(codec));
    let path = write(&cx, "a.csv", "code,kg\n007,1.5\n");
    let table = cx.folder.path().join("a.parquet");
    let rows = cx.csv_file::<serde_json::Value>(&path);
    let expected = [serde_json::json!({"code": "007", "kg": 1.5})];
    rows.save_as_parquet(&table)?;
    assert!(rows.collect()? == expected);
    assert!(cx.parquet_file::<serde_json::Value>(&table).collect()? == expected);

    let lists = cx.csv_file::<Vec<String>>(&path);
    lists.save_as_parquet(Output::new(&table).overwrite())?;
    assert_eq!(
        cx.parquet_file::<Vec<String>>(&table).collect()?,
        [["007", "1.5"]]
    );
    assert!(
        lists
            .save_as_csv(cx.folder.path().join("b"))
            .unwrap_err()
            .to_string()
            .contains("column value is nested")
    );
    assert_eq!(cx.csv_file::<Log>(write(&cx, "empty.csv", "")).count()?, 0);
    Ok(())
}

fn a_record_that_does_not_fit_names_its_place() {
    let cx = Watched::new();
    let csv = |name, text| cx.csv_file::<Log>(write(&cx, name, text));
    cx.parallelize([("oak".to_owned(), 1)], 1)
        .save_as_parquet(cx.folder.path().join("d.parquet"))
        .unwrap();
    for (rdd, expected) in [
        (
            csv("a.csv", "code,kg,wood,rings\nx,1,Oak,1\nx,1,Oak,1.5\n"),
            "a.csv, line 3: '1.5' in column rings is not u16",
        ),
        (
            csv("b.csv", "code,kilos\nx,1\n"),
            "b.csv, line 2: missing field `kg`; the columns are code, kilos",
        ),
        (
            cx.json_file(write(&cx, "c.json", "\n{\"code\":1}")),
            "c.json, line 2: the record does not fit",
        ),
        (
            cx.parquet_file(cx.folder.path().join("d.parquet")),
            "d.parquet: a row does not fit",
        ),
        (
            cx.json_file("nowhere/*.json"),
            "nowhere/*.json: no file matches",
        ),
        (
            cx.csv_file(Files::new(cx.folder.path().join("a.csv")).option("sep", ";")),
            "the options are",
        ),
    ] {
        let message = rdd.count().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

fn text_has_a_task_for_each_split_and_can_be_cut_anew() -> Result<()> {
    let cx = Watched::with(|builder, _| builder.split_size(1000));
    let path = write(&cx, "woods", "oak elm\r\noak\n".repeat(300));
    let lines = cx.text_file(&path);
    assert_eq!(lines.count()?, 600);
    assert_eq!(cx.attempts_by_stage(), vec![4]);
    assert_eq!(
        lines.set_parallelism(9).collect()?,
        ["oak elm", "oak"].repeat(300)
    );
    assert_eq!(lines.collect()?.len(), 600);
    assert_eq!(cx.attempts_by_stage(), [9, 4]);

    let text = cx.text(&path).set_parallelism(3);
    let counts = text.reduce_by_key(
        |line, counts| {
            for word in line.split(' ') {
                counts.emit(word, 1);
            }
        },
        |a, b| a + b,
    );
    assert_eq!(
        sorted(counts.collect()?),
        vec![("elm".into(), 300), ("oak".into(), 600)]
    );
    assert_eq!(cx.attempts_by_stage(), vec![3, 3]);
    assert_eq!(
        text.flat_map(|line, lengths| lengths.extend(line.split(' ').map(str::len)))
            .reduce(|a, b| a + b)?,
        Some(2700)
    );
    assert_eq!(
        cx.read(Files::new(&path).format("text"))
            .map(|batch| batch.num_rows())
            .fold(0, |a, b| a + b)?,
        600
    );
    Ok(())
}

fn whole_files() -> Result<()> {
    let cx = Watched::new();
    let paths = [
        write(&cx, "in/a.txt", "\u{feff}oak\r\n"),
        write(&cx, "in/b", ""),
        write(&cx, "in/c.zip", b"\xff\0"),
    ];
    let [a, b, c] = paths.map(|path| path.display().to_string());
    assert_eq!(
        cx.whole_text_files(cx.folder.path().join("in/[ab]*"))
            .collect()?,
        [(a, "oak\r\n".into()), (b, String::new())]
    );
    assert_eq!(
        cx.binary_files(cx.folder.path().join("in")).collect()?[2],
        (c, vec![255, 0])
    );

    let module = write(&cx, "code/__init__.py", "pass").display().to_string();
    write(&cx, "code/_SUCCESS", "");
    assert_eq!(
        cx.whole_text_files(cx.folder.path().join("code"))
            .collect()?,
        [(module, "pass".into())]
    );
    Ok(())
}

fn partition_folders_fill_a_csvs_records() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Sale {
        year: u16,
        wood: String,
        city: Option<String>,
        kg: f64,
    }
    let cx = Watched::new();
    for (folder, header) in [("named", "wood,kg\n"), ("bare", "")] {
        let first = format!("{folder}/Year=2023/city=a%2Fb/1.csv");
        write(&cx, &first, format!("{header}oak,1.5\n"));
        let second = format!("{folder}/Year=2024/city=__HIVE_DEFAULT_PARTITION__/1.csv");
        write(&cx, &second, format!("{header}elm,2\n"));

        let files = Files::new(cx.folder.path().join(folder)).option("header", !header.is_empty());
        let sale = |year, wood: &str, city: Option<&str>, kg| Sale {
            year,
            wood: wood.into(),
            city: city.map(Into::into),
            kg,
        };
        assert_eq!(
            cx.csv_file::<Sale>(files.clone()).collect()?,
            [
                sale(2023, "oak", Some("a/b"), 1.5),
                sale(2024, "elm", None, 2.0)
            ]
        );
        let whole = cx.csv_file::<(String, f64, i32, Option<String>)>(files.clone());
        assert_eq!(whole.collect()?[1], ("elm".into(), 2.0, 2024, None));
        assert_eq!(cx.csv_file::<(String, f64)>(files).count()?, 2);
    }

    let maps = cx.csv_file::<serde_json::Value>(cx.folder.path().join("named"));
    assert_eq!(
        maps.map(|map| format!("{} {}", map["Year"], map["city"]))
            .collect()?,
        [r#"2023 "a/b""#, "2024 null"]
    );
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        partition_folders_fill_a_csvs_records,
        what_is_saved_reads_back_once_despite_retries,
        an_output_is_whole_or_absent_and_is_not_replaced_unasked,
        a_spreadsheets_csv_fills_the_same_struct,
        rows_need_no_struct,
        a_record_that_does_not_fit_names_its_place,
        text_has_a_task_for_each_split_and_can_be_cut_anew,
        whole_files,
    ],
}
