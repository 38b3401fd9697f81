//! The conformance kit: each built-in format passes it, and it catches each way of being wrong.

use std::{
    io::Write,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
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
    let json = concat!(
        r#"{"id":1,"tags":["a"],"at":{"x":0.5}}|"#,
        r#"{"id":2,"tags":[],"at":null}|"#,
        r#"{"id":null,"tags":["}\n{"],"at":{"x":2.5}}"#
    );
    let ids = (0..40).map(|id| (id != 7).then_some(id));
    let columns = vec![("id", Arc::new(Int64Array::from_iter(ids)) as ArrayRef)];
    let batch = RecordBatch::try_from_iter(columns.clone()).unwrap();
    let mut arrow = arrow_ipc::writer::FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    for part in 0..4 {
        arrow.write(&batch.slice(part * 10, 10)).unwrap();
    }
    let csv = "id,note,day\n1,\"a\n2,b,c\",2026-01-01\n2,,2026-01-02\r\n3,\"é \"\"x\"\"\",\n\
               4,oak,2026-01-04\n";
    let samples: [(&str, Vec<u8>); 12] = [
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
        ("parquet", crate::parquet::file_in_groups(columns, 10)),
        ("arrow", arrow.into_inner().unwrap()),
        ("avro", crate::avro::container("null", <[u8]>::to_vec).file),
        ("orc", crate::orc::SAMPLE.to_vec()),
        ("xml", crate::xml::BOOKS.into()),
        ("xlsx", crate::workbooks::stock_list()),
    ];

    let mut formats = Registry::empty();
    crate::builtin::register(&mut formats);
    // Every built-in format has a sample.
    assert!(
        Registry::default()
            .inputs()
            .map(|format| &*format.about().name)
            .eq(samples.iter().map(|(name, _)| *name))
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

// The ways in which `Pairs` can be wrong.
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

/// A memo that `describe` leaves on a file, and that `read` must not count on.
struct Described;

impl InputFormat for Pairs {
    const NAME: &str = "pairs";
    const PROJECTS: bool = true;

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        assert!(self.flaw != Flaw::PanicsWhenEmpty || request.files[0].info().size > 0);
        request.files[0].memo(|| Ok(Described))?;
        let all = Description::of::<Pair>()?;
        let omits_a_column = (self.flaw == Flaw::TrustsItsSample && request.depth != Depth::Whole)
            || (self.flaw == Flaw::LosesLateColumns && request.files[0].info().size < 50);
        Ok(if omits_a_column {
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
                file.memo::<Described>(|| Err(Error::refused("no index")))?;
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

        let bound = match &request.predicate {
            Some(Predicate::Compare(name, Comparison::LessOrEqual, Value::Integer(bound)))
                if name == "a" =>
            {
                *bound as i64
            }
            _ => i64::MAX,
        };
        let pairs = fixed_length(file, 0, 4, request.range.clone(), |bytes| {
            Ok(Pair {
                a: bytes[0].into(),
                b: bytes[1].into(),
            })
        })?;
        // The flaw takes `a <= bound` for `a < bound`.
        request.batches(pairs.filter(move |pair| match pair {
            Ok(pair) if flaw == Flaw::PrunesAMatch => pair.a < bound,
            _ => true,
        }))
    }
}

impl OutputFormat for Pairs {
    const NAME: &str = "pairs";

    fn writer<'a>(&self, _: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let column_order = if self.flaw == Flaw::WritesColumnsSwapped {
            [1, 0]
        } else {
            [0, 1]
        };
        Ok(Box::new(Writer { sink, column_order }))
    }
}

struct Writer<'a> {
    sink: Sink<'a>,
    column_order: [usize; 2],
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let [a, b] = self
            .column_order
            .map(|column| batch.column(column).as_primitive::<Int64Type>().values());
        for (a, b) in iter::zip(a, b) {
            self.sink.write_all(&[*a as u8, *b as u8, 0, 0])?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// A folder with `a.pairs`, which has 40 records.
fn pairs() -> Folder {
    let content: Vec<u8> = (0..40).flat_map(|a| [a, a % 2 + 7, 0, 0]).collect();
    Folder::with(&[("a.pairs", content)])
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
    let expected = "at split size 80: record 21 differs\n  \
                    expected: [\"20\", \"7\"] (of 40 in all)\n     \
                    found: [\"21\", \"8\"] (of 39)";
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

/// The N of `count://N`.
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
    assert_eq!(hosts(32), "host0 host2");
    assert_eq!(hosts(1), "host0 host1 host2 host3");
}

#[test]
fn options_are_the_fields_and_a_given_schema_is_converted_to() {
    let mut formats = Registry::empty();
    formats.add_input(Count { step: 2 });
    let step = formats.input("count").unwrap().about().options[0].clone();
    assert_eq!(&*step.name, "step");
    assert_eq!(step.default.as_deref(), Some("2"));
    assert_eq!(&*step.help, "From one number to the next");

    let read = |files: Files| -> Result<String> {
        let input = files.open(&formats)?;
        Ok(rows(&input, 16, &Default::default())?.concat().join(" "))
    };
    assert_eq!(read(Files::new("count://2")).unwrap(), "0 0 1 2");
    let converted = Files::new("count://2")
        .option("STEP", " -3")
        .schema("B DOUBLE, c INT");
    assert_eq!(read(converted).unwrap(), "0.0  -3.0 ");
    let error = read(Files::new("count://2").option("step", "two"))
        .unwrap_err()
        .to_string();
    assert_eq!(
        error,
        "count://2: option step=two is invalid: give a whole number (plugin count)"
    );
}
