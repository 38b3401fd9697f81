//! What crosses to an executor and back, and what is refused.

use std::{
    collections::BTreeSet,
    fs, iter, process,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use fatwood_core::{
    formats::{
        Batches, DescribeRequest, Description, InputFormat, ReadRequest, Source,
        arrow_array::{RecordBatch, UInt64Array},
        arrow_schema::{DataType, Field, Schema},
    },
    prelude::*,
};
use fatwood_sql::Session;
use integration_tests::with_line;
use serde::{Deserialize, Serialize};

use crate::harness::{Cluster, wait_until};

const MASTERS: [&str; 2] = ["local-strict[2]", "local-cluster[2,1]"];

fn a_capturing_closure_is_refused_before_any_task_runs() {
    for master in MASTERS {
        let cx = Cluster::on(master);
        let step = std::hint::black_box(7);
        let pairs = cx
            .range(0..9, 3)
            .key_by(|n| n % 2)
            .reduce_by_key(|a, b| a + b);
        let (line, mapped) = with_line!(pairs.map(move |(_, n)| n + step));
        for (line, error) in [
            (line, mapped.repartition(2).count().err()),
            with_line!(pairs.reduce_by_key(move |a, b| a + b + step).count().err()),
            with_line!(pairs.sort_by(move |(_, n)| n % step).count().err()),
            with_line!(pairs.for_each(move |(_, n)| assert!(n > step)).err()),
            with_line!(pairs.values().fold(0, move |a, b| a + b + step).err()),
        ] {
            let message = error.unwrap().to_string();
            assert!(
                message.contains(&format!("{}:{line}: ", file!())) && message.contains("map_with"),
                "{message}"
            );
        }
        assert!(cx.started().is_empty());
        assert_eq!(
            pairs
                .map_with(step, |step, (_, n)| n + step)
                .reduce(|a, b| a + b)
                .unwrap(),
            Some(50)
        );
    }
}

fn a_state_or_a_result_that_needs_names_says_so() {
    for master in MASTERS {
        let numbers = Cluster::on(master).range(0..1, 1);
        let value = serde_json::json!({"wood": "oak"});
        let as_state = numbers
            .map_with(value, |value, _| value.to_string())
            .count()
            .unwrap_err()
            .to_string();
        let as_result = numbers
            .map(serde_json::Value::from)
            .collect()
            .unwrap_err()
            .to_string();
        for message in [as_state, as_result] {
            assert!(
                message.contains(file!()) && message.contains("Codec::SelfDescribing"),
                "{message}"
            );
        }
    }
}

fn a_task_cannot_read_an_accumulator_or_add_from_another_thread() {
    for master in MASTERS {
        let cx = Cluster::on(master);
        let numbers = cx.range(0..1, 1);
        let total = cx.accumulator(0);
        let message = numbers
            .map_with(total.clone(), |total, _| total.value())
            .count()
            .unwrap_err()
            .to_string();
        assert!(message.contains("can only add"), "{message}");
        let from_thread = numbers.map_with(total, |total, n| {
            let helper = std::thread::Builder::new().name("fatwood-test".into());
            std::thread::scope(|scope| {
                helper
                    .spawn_scoped(scope, || total.add(n))
                    .unwrap()
                    .join()
                    .is_ok()
            })
        });
        assert_eq!(from_thread.collect().unwrap(), [false]);
    }
}

fn each_process_has_one_copy_of_a_broadcast_until_it_is_dropped() -> Result<()> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(from = "u8")]
    struct Counted(u8);
    impl From<u8> for Counted {
        fn from(value: u8) -> Self {
            MADE.fetch_add(1, SeqCst);
            Self(value)
        }
    }
    impl Drop for Counted {
        fn drop(&mut self) {
            DROPPED.fetch_add(1, SeqCst);
        }
    }
    let cx = Cluster::on("local-cluster[2,2]");
    let numbers = cx.range(0..8, 8);
    let shared = cx.broadcast(Counted(5));
    for _ in 0..3 {
        let seen = numbers
            .map_with(shared.clone(), |shared, _| {
                (process::id(), shared.0, MADE.load(SeqCst))
            })
            .collect()?;
        let expected = cx
            .joined()
            .into_values()
            .map(|executor| (executor.process, 5, 1))
            .collect();
        assert_eq!(BTreeSet::from_iter(seen), expected);
    }
    drop(shared);
    wait_until(|| numbers.map(|_| DROPPED.load(SeqCst)).collect().unwrap() == [1; 8]);
    Ok(())
}

/// Each message here is far above gRPC's usual limit of 4 MiB.
fn no_message_is_too_large() -> Result<()> {
    let cx = Cluster::on("local-cluster[2,1]");
    let text = "oak ".repeat(5 << 20);
    let state = (text.clone(), cx.broadcast(text.clone()));
    let tripled = cx
        .parallelize([text.clone(), text.clone()], 2)
        .map_with(state, |(a, b), c| a.clone() + b + &c);
    let gathered = tripled.repartition(1);
    assert!(gathered.collect()? == [text.repeat(3), text.repeat(3)]);
    assert_eq!(
        gathered
            .iter()?
            .map(|text| text.unwrap().len())
            .sum::<usize>(),
        6 * text.len()
    );
    Ok(())
}

fn a_stage_may_be_thousands_of_steps_deep() -> Result<()> {
    let cx = Cluster::on("local-cluster[1,1]");
    assert_eq!(
        (0..20_000)
            .fold(cx.range(0..2, 1), |rdd, _| rdd.map(|n| n + 1))
            .collect()?,
        [20_000, 20_001]
    );
    Ok(())
}

fn a_panic_comes_back_with_its_line() {
    let cx = Cluster::on("local-cluster[2,1]");
    let fail_at_seven = |n| if n == 7 { panic!("boom at {n}") } else { n };
    let (line, broken) = with_line!(cx.range(0..9, 3).map(fail_at_seven));
    let message = broken.repartition(2).count().unwrap_err().to_string();
    assert!(
        message.starts_with(&format!(
            "map at {}:{line}, partition 2: panicked: boom at 7",
            file!()
        )),
        "{message}"
    );
}

/// A file's size, scaled, as its one row. It says that the file is on `host`.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Sizes {
    pub scale: u64,
    pub host: Option<String>,
}

impl InputFormat for Sizes {
    const NAME: &str = "sizes";
    const EXTENSIONS: &[&str] = &["size"];

    fn describe(&self, _: &DescribeRequest) -> fatwood_core::formats::Result<Description> {
        Ok(Description::new(Arc::new(Schema::new(vec![Field::new(
            "size",
            DataType::UInt64,
            true,
        )]))))
    }

    fn hosts(
        &self,
        _: &Source,
        _: std::ops::Range<u64>,
    ) -> fatwood_core::formats::Result<Vec<String>> {
        Ok(Vec::from_iter(self.host.clone()))
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> fatwood_core::formats::Result<Batches> {
        let sizes = Arc::new(UInt64Array::from(vec![file.info().size * self.scale]));
        Ok(Box::new(iter::once(Ok(RecordBatch::try_new(
            request.schema.clone(),
            vec![sizes],
        )?))))
    }
}

fn a_linked_format_travels_with_its_fields() -> fatwood_sql::Result<()> {
    let cx = Cluster::with("local-cluster[1,1]", |builder| {
        builder.input_format(Sizes {
            scale: 10,
            host: None,
        })
    });
    let path = cx.folder.path().join("a.size");
    let session = Session::new(Context::clone(&cx));
    let mut text = Vec::new();
    fs::write(&path, "oak").unwrap();
    session.register_files("t", &path);
    session.register_files("u", Files::new(&path).option("scale", 2));
    session
        .sql("SELECT t.size + u.size AS sum FROM t, u")?
        .write()
        .stream_to(&mut text)?;
    assert_eq!(text, b"sum\n36\n");
    assert_eq!(cx.read(&path).map(|batch| batch.num_rows()).collect()?, [1]);
    Ok(())
}

/// `/proc/self/cwd` is another folder once a task has changed its executor's.
fn a_path_that_an_executor_cannot_see_is_a_clear_error() -> Result<()> {
    let cx = Cluster::on("local-cluster[1,1]");
    let lines = cx.text_file("/proc/self/cwd/Cargo.toml");
    assert!(lines.count()? > 0);
    cx.range(0..1, 1)
        .for_each(|_| std::env::set_current_dir("/").unwrap())?;
    let message = lines.count().unwrap_err().to_string();
    assert!(message.contains(&format!(
        "Cargo.toml: the file is gone, or cannot be seen on {}",
        cx.joined()[&0].host
    )));
    Ok(())
}

fn a_cluster_starts_runs_and_stops_inside_any_tokio_runtime() {
    for mut runtime in [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ] {
        runtime.build().unwrap().block_on(async {
            let cx = Cluster::on("local-cluster[2,1]");
            let dealt = cx.range(0..9, 3).repartition(2);
            assert_eq!(dealt.count().unwrap(), 9);
            assert_eq!(dealt.spawn(|rdd| rdd.count()).await.unwrap(), 9);
        });
    }
}

integration_tests::tests! {
    once: [
        a_capturing_closure_is_refused_before_any_task_runs,
        a_state_or_a_result_that_needs_names_says_so,
        a_task_cannot_read_an_accumulator_or_add_from_another_thread,
        each_process_has_one_copy_of_a_broadcast_until_it_is_dropped,
        no_message_is_too_large,
        a_stage_may_be_thousands_of_steps_deep,
        a_panic_comes_back_with_its_line,
        a_linked_format_travels_with_its_fields,
        a_path_that_an_executor_cannot_see_is_a_clear_error,
        a_cluster_starts_runs_and_stops_inside_any_tokio_runtime,
    ],
}
