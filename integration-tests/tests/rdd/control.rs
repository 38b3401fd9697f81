//! Several jobs at once, cancellation, and what listeners and tracing are told.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
};

use fatwood_core::{Error, events::Event, prelude::*};

use crate::harness::Watched;

/// An RDD that takes years, and a way to wait until it has begun.
fn endless(cx: &Context) -> (Rdd<i64>, mpsc::Receiver<()>) {
    let (begun, receiver) = mpsc::channel();
    let rdd = cx.range(0..i64::MAX, 1).filter(move |n| {
        if *n != 0 {
            return false;
        }
        begun.send(()).is_ok()
    });
    (rdd, receiver)
}

fn jobs_on_several_threads_share_a_shuffle() {
    let cx = Watched::new();
    let shared = cx.range(0..10_000, 6).repartition(3);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(shared.count().unwrap(), 10_000));
        }
    });
    assert_eq!(cx.attempts_by_stage(), [6, 3, 3, 3, 3, 3, 3, 3, 3]);
}

fn cancelling_one_action_leaves_the_others() -> Result<()> {
    let cx = Watched::new();
    let (first, first_begun) = endless(&cx);
    let (second, second_begun) = endless(&cx);
    let first = first.spawn(|rdd| rdd.count());
    let second = second.spawn(|rdd| rdd.count());
    first_begun.recv().unwrap();
    second_begun.recv().unwrap();
    first.cancel();
    assert!(matches!(first.wait(), Err(Error::Cancelled)));
    assert_eq!(cx.range(0..5, 2).count()?, 5);
    assert_eq!(cx.attempts().len(), 3);
    cx.cancel_all();
    assert!(matches!(second.wait(), Err(Error::Cancelled)));
    assert_eq!(cx.range(0..5, 2).count()?, 5);
    Ok(())
}

fn inside_tokio_a_dropped_future_frees_its_thread() {
    for mut runtime in [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ] {
        runtime.build().unwrap().block_on(async {
            let cx = Context::builder().threads(1).build().unwrap();
            let (rdd, begun) = endless(&cx);
            let request = tokio::spawn(rdd.spawn(|rdd| rdd.count()));
            begun.recv().unwrap();
            request.abort();
            assert_eq!(cx.range(0..5, 2).spawn(|rdd| rdd.count()).await.unwrap(), 5);
            assert_eq!(cx.range(0..5, 2).count().unwrap(), 5);
        });
    }
}

fn an_action_inside_a_task_is_an_error() {
    let cx = Watched::with(|builder, _| builder.threads(1));
    let inner = cx.range(0..5, 2);
    let direct = inner.clone();
    let spawned = inner;
    for outer in [
        cx.range(0..1, 1).try_map(move |_| direct.count()),
        cx.range(0..1, 1)
            .try_map(move |_| spawned.spawn(|rdd| rdd.count()).wait()),
    ] {
        assert!(
            outer
                .count()
                .unwrap_err()
                .to_string()
                .contains("an action was called inside a task")
        );
    }
}

fn events_come_in_order_with_their_figures() -> Result<()> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let lines = heard.clone();
    let cx = Context::builder().threads(1).listener(move |event| {
        lines.lock().unwrap().push(match event {
            Event::JobStarted { action, .. } => action.split(' ').next().unwrap().to_owned(),
            Event::StageStarted { kind, tasks, .. } => format!("{tasks} {kind:?}"),
            Event::TaskStarted { task, .. } => format!("({}", task.partition),
            Event::TaskEnded { task, .. } => format!("{})", task.partition),
            Event::StageEnded { figures: f, .. } => {
                format!("{}>{}", f.shuffle_records_read, f.shuffle_records_written)
            }
            Event::JobEnded { error, .. } => format!("{error:?}"),
            _ => unreachable!(),
        });
    });
    cx.build()?.range(0..10, 2).repartition(1).count()?;
    assert_eq!(
        heard.lock().unwrap().join(" "),
        "count 2 Map (0 0) (1 1) 0>10 1 Reduce (0 0) 10>0 None"
    );
    Ok(())
}

fn each_task_has_a_span_under_its_jobs() -> Result<()> {
    use tracing_subscriber::{Layer, filter, layer, prelude::*, registry::LookupSpan};
    struct Paths(Arc<Mutex<Vec<String>>>);
    impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Paths {
        fn on_event(&self, event: &tracing::Event<'_>, context: layer::Context<'_, S>) {
            let names: Vec<_> = context
                .event_scope(event)
                .unwrap()
                .from_root()
                .map(|span| span.name())
                .collect();
            self.0.lock().unwrap().push(names.join(" > "));
        }
    }
    let paths = Arc::<Mutex<Vec<String>>>::default();
    let ours = filter::Targets::new()
        .with_targets([module_path!(), "fatwood"].map(|name| (name, tracing::Level::TRACE)));
    tracing_subscriber::registry()
        .with(Paths(paths.clone()))
        .with(ours)
        .init();
    let numbers = Context::local()?.range(0..2, 2);
    tracing::info_span!("request").in_scope(|| numbers.for_each(|_| tracing::info!("a record")))?;
    assert_eq!(*paths.lock().unwrap(), ["request > job > task"; 2]);
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        jobs_on_several_threads_share_a_shuffle,
    ],
    once: [
        cancelling_one_action_leaves_the_others,
        inside_tokio_a_dropped_future_frees_its_thread,
        an_action_inside_a_task_is_an_error,
        events_come_in_order_with_their_figures,
        each_task_has_a_span_under_its_jobs,
    ],
}
