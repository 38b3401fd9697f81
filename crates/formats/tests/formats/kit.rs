//! The conformance kit: each built-in format passes it, and it catches each way of being wrong.

use std::{
    io::Write,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow_array::{Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
use arrow_schema::SchemaRef;
use fatwood_formats::{
    BatchWriter, Batches, Comparison, Cuts, Depth, DescribeRequest, Description, Error, Files,
    InputFormat, OutputFormat, Predicate, ReadRequest, Registry, Result, Sink, Source, Value,
    conformance::{Rule, check, check_named, check_with_output},
    splitters::fixed_length,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, rows};

#[test]
fn every_built_in_format_conforms() {
    let request = r#"[10/Oct/2000:13:55:36 -0700] "GET /a HTTP/1.0""#;
    let json = r#"{"id":1,"tags":["a"],"at":{"x":0.5}}|{"id":2,"tags":[],"at":null}|{"id":null,"tags":["}\n{"],"at":{"x":2.5}}"#;
    let columns = || {
        vec![(
            "id",
            Arc::new(Int64Array::from_iter(
                (0..40).map(|id| (id != 7).then_some(id)),
            )) as _,
        )]
    };
    let mut arrow = arrow_ipc::writer::FileWriter::try_new(
        Vec::new(),
        &RecordBatch::try_from_iter(columns()).unwrap().schema(),
    )
    .unwrap();
    (0..4).for_each(|part| {
        arrow
            .write(
                &RecordBatch::try_from_iter(columns())
                    .unwrap()
                    .slice(part * 10, 10),
            )
            .unwrap()
    });
    let csv = "id,note,day\n1,\"a\n2,b,c\",2026-01-01\n2,,2026-01-02\r\n3,\"é \"\"x\"\"\",\n4,oak,2026-01-04\n";
    let samples: [(&str, Vec<u8>); 9] = [
        ("text", "oak\r\n\nelm é\nash".into()),
        ("csv", csv.into()),
        ("tsv", csv.replace(',', "\t").into()),
        (
            "log",
            format!("a - - {request} 200 5\nb - ann {request} 404 -\nc - - {request} 200 77\n")
                .into(),
        ),
        ("jsonl", json.replace('|', "\n").into()),
        ("json", format!("[{}]", json.replace('|', ",\n ")).into()),
        ("parquet", crate::parquet::file_in_groups(columns(), 10)),
        ("arrow", arrow.into_inner().unwrap()),
        ("avro", crate::avro::container("null", <[u8]>::to_vec).0),
    ];
    let mut formats = Registry::empty();
    crate::builtin::register(&mut formats);
    assert!(
        Registry::default()
            .inputs()
            .map(|format| &*format.about().name)
            .eq(samples.iter().map(|sample| sample.0))
    );
    for (name, content) in samples {
        let folder = Folder::with(&[(&format!("a.{name}"), content)]);
        check_named(
            &formats,
            name,
            vec![Files::new(folder.path(&format!("a.{name}")))],
        )
        .unwrap();
    }
}

/// Each record is four bytes, of which the first two are its columns.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Pairs {
    flaw: Flaw,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Flaw {
    None,
    DropsAtBoundary,
    RepeatsAtBoundary,
    ChangesOnRereading,
    TrustsItsSample,
    LosesLateColumns,
    LeansOnTheDriver,
    IgnoresProjection,
    StopsBeforeLimit,
    PrunesAMatch,
    PanicsWhenEmpty,
    HidesTruncationInSplits,
    StopsEarlyWhenCompressed,
    WritesColumnsSwapped,
}

#[derive(Serialize, Deserialize)]
struct Pair {
    a: i64,
    b: i64,
}

struct Described;

impl InputFormat for Pairs {
    const NAME: &str = "pairs";
    const PROJECTS: bool = true;

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        assert!(self.flaw != Flaw::PanicsWhenEmpty || request.files[0].info().size > 0);
        request.files[0].memo(|| Ok(Described))?;
        let all = Description::of::<Pair>()?;
        let has_one = (self.flaw == Flaw::TrustsItsSample && request.depth != Depth::Whole)
            || (self.flaw == Flaw::LosesLateColumns && request.files[0].info().size < 50);
        Ok(if has_one {
            Description::new(Arc::new(all.schema.project(&[0])?))
        } else {
            all
        })
    }

    fn cuts(&self, _: &Source) -> Result<Cuts> {
        Ok(Cuts::Anywhere)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        static READS: AtomicU64 = AtomicU64::new(0);
        let mut request = request.clone();
        let flaw = self.flaw;
        let size = file.info().size;
        match flaw {
            Flaw::DropsAtBoundary if request.range.start > 0 => request.range.start += 1,
            Flaw::RepeatsAtBoundary => request.range.end = request.range.end.saturating_add(1),
            Flaw::ChangesOnRereading => request.range.start += READS.fetch_add(1, Relaxed),
            Flaw::LeansOnTheDriver if request.range.start > 0 => {
                drop(file.memo::<Described>(|| Err(Error::refused("no index")))?)
            }
            Flaw::IgnoresProjection => request.schema = request.full_schema.clone(),
            Flaw::StopsBeforeLimit => {
                request.limit = request.limit.map(|limit| limit.saturating_sub(1))
            }
            Flaw::HidesTruncationInSplits if request.range != (0..u64::MAX) => {
                request.range.end = request.range.end.min(size / 4 * 4)
            }
            Flaw::StopsEarlyWhenCompressed if file.is_compressed()? => request.range.end = 40,
            _ => {}
        }
        let below = match &request.predicate {
            Some(Predicate::Compare(name, Comparison::LessOrEqual, Value::Integer(most)))
                if name == "a" =>
            {
                *most as i64
            }
            _ => i64::MAX,
        };
        let pairs = fixed_length(file, 0, 4, request.range.clone(), |bytes| {
            Ok(Pair {
                a: bytes[0].into(),
                b: bytes[1].into(),
            })
        })?;
        request.batches(pairs.filter(move |pair| {
            flaw != Flaw::PrunesAMatch || !matches!(pair, Ok(pair) if pair.a >= below)
        }))
    }
}

impl OutputFormat for Pairs {
    const NAME: &str = "pairs";

    fn writer<'a>(&self, _: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(Box::new(Writer(
            sink,
            if self.flaw == Flaw::WritesColumnsSwapped {
                [1, 0]
            } else {
                [0, 1]
            },
        )))
    }
}

struct Writer<'a>(Sink<'a>, [usize; 2]);

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let [a, b] = self
            .1
            .map(|column| batch.column(column).as_primitive::<Int64Type>().values());
        Ok(iter::zip(a, b).try_for_each(|(a, b)| self.0.write_all(&[*a as u8, *b as u8, 0, 0]))?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

fn pairs() -> Folder {
    Folder::with(&[(
        "a.pairs",
        (0..40)
            .flat_map(|a| [a, a % 2 + 7, 0, 0])
            .collect::<Vec<u8>>(),
    )])
}

#[test]
fn each_flaw_breaks_its_rule() {
    let folder = pairs();
    let outcome =
        |flaw| check_with_output(&Pairs { flaw }, &Pairs { flaw }, [folder.path("a.pairs")]);
    outcome(Flaw::None).unwrap();
    for (flaw, rule) in [
        (Flaw::DropsAtBoundary, Rule::SplitLaw),
        (Flaw::RepeatsAtBoundary, Rule::SplitLaw),
        (Flaw::ChangesOnRereading, Rule::SecondRead),
        (Flaw::TrustsItsSample, Rule::Sampling),
        (Flaw::LosesLateColumns, Rule::Sampling),
        (Flaw::LeansOnTheDriver, Rule::Serialisation),
        (Flaw::IgnoresProjection, Rule::Projection),
        (Flaw::StopsBeforeLimit, Rule::Limit),
        (Flaw::PrunesAMatch, Rule::Predicate),
        (Flaw::PanicsWhenEmpty, Rule::EmptyInput),
        (Flaw::HidesTruncationInSplits, Rule::TruncatedInput),
        (Flaw::StopsEarlyWhenCompressed, Rule::CompressedInput),
        (Flaw::WritesColumnsSwapped, Rule::RoundTrip),
    ] {
        let failure = outcome(flaw).unwrap_err();
        assert_eq!(failure.rule(), rule, "{flaw:?}: {failure}");
    }
    let path = folder.path("a.pairs");
    let expected = "at split size 80: record 21 differs\n  expected: [\"20\", \"7\"] (of 40 in all)\n     found: [\"21\", \"8\"] (of 39)";
    assert_eq!(
        outcome(Flaw::DropsAtBoundary).unwrap_err().to_string(),
        format!("the rule SplitLaw is broken by {path} {expected}")
    );
    assert_eq!(
        check(&Pairs { flaw: Flaw::None }, [""; 0])
            .unwrap_err()
            .rule(),
        Rule::WholeRead
    );
}

/// `count://N` is the numbers below N, in steps.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Count {
    /// From one number
    /// to the next
    step: i64,
}

fn length(url: &str) -> Result<u64> {
    url["count://".len()..].parse().map_err(Error::refused)
}

impl InputFormat for Count {
    const NAME: &str = "count";
    const SCHEMES: &[&str] = &["count"];

    fn measure(&self, url: &str) -> Result<u64> {
        Ok(16 * length(url)?)
    }

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        Description::of::<Pair>()
    }

    fn cuts(&self, source: &Source) -> Result<Cuts> {
        Ok(Cuts::Keys(0..length(&source.info().path)?))
    }

    fn hosts(&self, _: &Source, range: std::ops::Range<u64>) -> Result<Vec<String>> {
        Ok(vec![format!("host{}", range.start)])
    }

    fn read(&self, _: &Source, request: &ReadRequest) -> Result<Batches> {
        let keys = request.range.clone();
        let step = self.step;
        request.batches(keys.map(move |key| {
            Ok(Pair {
                a: key as i64,
                b: key as i64 * step,
            })
        }))
    }
}

#[test]
fn a_source_that_is_no_file_is_cut_by_keys() {
    check(&Count { step: 2 }, ["count://37"]).unwrap();
    let input = Files::new("COUNT://4")
        .open(Registry::default().add_input(Count { step: 2 }))
        .unwrap();
    let hosts = |size| {
        input
            .splits(size)
            .unwrap()
            .into_iter()
            .flat_map(|split| split.hosts)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [hosts(32), hosts(1)],
        ["host0 host2", "host0 host1 host2 host3"]
    );
}

#[test]
fn options_are_the_fields_and_a_given_schema_is_converted_to() {
    let mut formats = Registry::empty();
    let step = formats
        .add_input(Count { step: 2 })
        .input("count")
        .unwrap()
        .about()
        .options[0]
        .clone();
    assert_eq!(
        (&*step.name, step.default.as_deref(), &*step.help),
        ("step", Some("2"), "From one number to the next")
    );
    let read = |files: Files| {
        Ok::<_, Error>(
            rows(&files.open(&formats)?, 16, &Default::default())?
                .concat()
                .join(" "),
        )
    };
    assert_eq!(read(Files::new("count://2")).unwrap(), "0 0 1 2");
    assert_eq!(
        read(
            Files::new("count://2")
                .option("STEP", " -3")
                .schema("B DOUBLE, c INT")
        )
        .unwrap(),
        "0.0  -3.0 "
    );
    let error = read(Files::new("count://2").option("step", "two"))
        .unwrap_err()
        .to_string();
    assert_eq!(
        error,
        "count://2: option step=two is invalid: give a whole number (plugin count)"
    );
}
