//! Typed rows. A dataset is a DataFrame or an RDD, and the closures that follow it.

mod cache;
mod joins;
mod keyed;

use std::{fmt, sync::Arc};

use arrow::array::RecordBatch;
use fatwood_core::{BoxError, Context, Partition, Rdd, Record, internal::Site};
use fatwood_formats::internal::{Code, typed};
use fatwood_functions::{semantics::rows_with_one_nan, stack::with_deep_stack};
pub use keyed::Keyed;

use super::frame::GUESSED_ROWS;
use crate::{
    DataFrame, Result, Session,
    environment::Transform,
    logical::{Computed, Pipeline},
    plan::{Operation, RecordType},
};

/// Rows as values of a serde type. It is lazy, and its closures run in the same stage as the steps
/// around them.
///
/// A struct's fields are its columns; a tuple's are `_1`, `_2` and so on, and any other type is one
/// column, `value`.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// let numbers = Session::local()?.range(4).as_dataset::<i64>()?;
/// let squares = numbers.filter(|n| *n > 1).map(|n| (n, n * n));
/// assert_eq!(squares.collect()?, [(2, 4), (3, 9)]);
/// assert_eq!(squares.into_df().columns()?, ["_1", "_2"]);
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[must_use = "nothing runs until an action is called"]
pub struct Dataset<T> {
    session: Session,
    source: Source<T>,
}

/// Where a dataset's records come from.
enum Source<T> {
    Rdd(Rdd<T>),
    Frame {
        rows: DataFrame,
        /// Decodes the DataFrame's batches, and applies the closures that follow.
        pipeline: Pipeline<T>,
        /// Whether no closure follows, so that the records are still the DataFrame's rows.
        only_decodes: bool,
    },
    /// An RDD that is made only for an action, since making it may run the stages of DataFrames.
    Deferred(Deferred<T>),
}

type Deferred<T> = Arc<dyn Fn() -> Result<Rdd<T>> + Send + Sync>;

/// A deferred dataset's rows, as the source of a DataFrame.
struct DeferredRows(Deferred<RecordBatch>);

impl Computed for DeferredRows {
    fn count(&self) -> f64 {
        GUESSED_ROWS
    }

    fn rows(&self, context: &Context, is_explained: bool) -> Result<Rdd<RecordBatch>> {
        if is_explained {
            return Ok(context.range(0..0, 1).filter_map(|_| None));
        }
        (self.0)()
    }
}

impl DataFrame {
    /// The rows as values of `T`. A struct's fields are found by name, ignoring case, and a tuple's
    /// by position.
    ///
    /// This call checks names and types. A null where `T` has no `Option` is an error when it is
    /// met.
    ///
    /// `T` also guides the types that were inferred from text, as from CSV, in the columns that no
    /// step has computed with. A `String` gets `1.10` as the file spells it, and an integer takes `007`.
    #[doc(alias = "as")]
    #[track_caller]
    pub fn as_dataset<T: Record>(&self) -> Result<Dataset<T>> {
        let record = RecordType {
            name: std::any::type_name::<T>(),
            shape: typed::Shape::of::<T>(),
            declared: typed::row_type::declared::<T>(),
        };
        let guided = self.guided_by(&record)?;
        let rows = guided.then("as_dataset", Operation::FitToRecord(record))?;
        let site = Site::here("as_dataset");
        let decoder = Arc::new(typed::Decoder::of::<T>());
        let decode = move |batches: &Rdd<RecordBatch>| {
            site.around(|| {
                batches.map_batches("as_dataset", decoder.clone(), |decoder, batches| {
                    let mut records = Vec::new();
                    for batch in batches {
                        let mut decoded = decoder.records::<T>(batch)?;
                        // The first batch's records are moved, and not copied.
                        if records.is_empty() {
                            records = decoded;
                        } else {
                            records.append(&mut decoded);
                        }
                    }
                    Ok(records)
                })
            })
        };
        Ok(Dataset {
            session: self.session.clone(),
            source: Source::Frame {
                rows,
                pipeline: Arc::new(decode),
                only_decodes: true,
            },
        })
    }
}

impl Session {
    /// The records of an RDD as a dataset. It fails if `T` cannot be a row.
    #[doc(alias = "createDataset")]
    #[track_caller]
    pub fn create_dataset<T: Record>(&self, records: Rdd<T>) -> Result<Dataset<T>> {
        let dataset = Dataset {
            session: self.clone(),
            source: Source::Rdd(records),
        };
        // A type that does not declare its columns is not checked, since that takes a pass over the
        // records.
        if typed::row_type::declared::<T>().is_some() {
            drop(dataset.to_frame()?);
        }
        Ok(dataset)
    }
}

impl<T: Record> Dataset<T> {
    /// Replaces each record with what `f` makes of it.
    #[track_caller]
    pub fn map<U: Record>(&self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Dataset<U> {
        self.map_with((), move |(), record| f(record))
    }

    /// Like [`map`](Self::map), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn map_with<S: Record, U: Record>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> U + Send + Sync + 'static,
    ) -> Dataset<U> {
        let state = (Arc::new(state), Code::new(f));
        self.then(move |records| {
            records.map_with(state.clone(), |(state, f), record| f(state, record))
        })
    }

    /// Like [`map`](Self::map), for a closure that can fail. The action that runs it then gives the
    /// closure's error.
    #[track_caller]
    pub fn try_map<U: Record, E: Into<BoxError>>(
        &self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.try_map_with((), move |(), record| f(record))
    }

    /// Like [`try_map`](Self::try_map), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn try_map_with<S: Record, U: Record, E: Into<BoxError>>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let state = (Arc::new(state), Code::new(f));
        self.then(move |records| {
            records.try_map_with(state.clone(), |(state, f), record| f(state, record))
        })
    }

    /// The records for which `keep` is true.
    #[track_caller]
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.filter_with((), move |(), record| keep(record))
    }

    /// Like [`filter`](Self::filter), but `keep` also receives a reference to `state`.
    #[track_caller]
    pub fn filter_with<S: Record>(
        &self,
        state: S,
        keep: impl Fn(&S, &T) -> bool + Send + Sync + 'static,
    ) -> Self {
        let state = (Arc::new(state), Code::new(keep));
        self.then(move |records| {
            records.filter_with(state.clone(), |(state, keep), record| keep(state, record))
        })
    }

    /// Replaces each record with all the items that `f` gives for it.
    #[doc(alias = "flatMap", alias = "filter_map")]
    #[track_caller]
    pub fn flat_map<I>(&self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
    {
        self.flat_map_with((), move |(), record| f(record))
    }

    /// Like [`flat_map`](Self::flat_map), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn flat_map_with<S: Record, I>(
        &self,
        state: S,
        f: impl Fn(&S, T) -> I + Send + Sync + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
    {
        let state = (Arc::new(state), Code::new(f));
        self.then(move |records| {
            records.flat_map_with(state.clone(), |(state, f), record| {
                f(state, record).into_iter()
            })
        })
    }

    /// Replaces each partition with what `f` makes of it. Use it for what is set up once a task, such
    /// as a connection.
    ///
    /// ```
    /// let numbers = fatwood_sql::Session::local()?.range(100).as_dataset::<i64>()?;
    /// let sums = numbers.map_partitions(|numbers| [numbers.sum::<i64>()]);
    /// assert_eq!(sums.reduce(|a, b| a + b)?, Some(4950));
    /// # Ok::<(), fatwood_sql::Error>(())
    /// ```
    #[doc(alias = "mapPartitions")]
    #[track_caller]
    pub fn map_partitions<I>(
        &self,
        f: impl Fn(Partition<T>) -> I + Send + Sync + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
    {
        self.map_partitions_with((), move |(), records| f(records))
    }

    /// Like [`map_partitions`](Self::map_partitions), but `f` also receives a reference to `state`.
    #[track_caller]
    pub fn map_partitions_with<S: Record, I>(
        &self,
        state: S,
        f: impl Fn(&S, Partition<T>) -> I + Send + Sync + 'static,
    ) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
    {
        let state = (Arc::new(state), Code::new(f));
        self.then(move |records| {
            records.map_partitions_with(state.clone(), |(state, f), records| {
                f(state, records).into_iter()
            })
        })
    }

    /// Merges all records into one. Gives `None` if there are no records.
    #[track_caller]
    pub fn reduce(&self, merge: impl Fn(T, T) -> T + Send + Sync + 'static) -> Result<Option<T>> {
        self.reduce_with((), move |(), a, b| merge(a, b))
    }

    /// Like [`reduce`](Self::reduce), but `merge` also receives a reference to `state`.
    #[track_caller]
    pub fn reduce_with<S: Record>(
        &self,
        state: S,
        merge: impl Fn(&S, T, T) -> T + Send + Sync + 'static,
    ) -> Result<Option<T>> {
        let state = (Arc::new(state), Code::new(merge));
        self.run_action(|records| {
            records.reduce_with(state.clone(), |(state, merge), a, b| merge(state, a, b))
        })
    }

    /// Runs the dataset, and gives all its records, in order.
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>> {
        self.run_action(Rdd::collect)
    }

    /// The first `count` records.
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        self.run_action(|records| records.take(count))
    }

    /// The number of records.
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        self.run_action(Rdd::count)
    }

    /// The records as an RDD. As with [`DataFrame::rdd`], this call runs any earlier stages.
    #[track_caller]
    pub fn rdd(&self) -> Rdd<T> {
        match self.try_rdd() {
            Ok(records) => records,
            Err(error) => self.session.context().failed(error),
        }
    }

    /// The records as an RDD, or the error of an earlier stage.
    fn try_rdd(&self) -> Result<Rdd<T>> {
        with_deep_stack(|| match &self.source {
            Source::Rdd(records) => Ok(records.clone()),
            Source::Frame { rows, pipeline, .. } => Ok(pipeline(&rows.batch_rdd()?)),
            Source::Deferred(make) => make(),
        })
    }

    /// A dataset of the RDD that `make` gives when an action needs it.
    fn deferred<U>(&self, make: impl Fn() -> Result<Rdd<U>> + Send + Sync + 'static) -> Dataset<U> {
        Dataset {
            session: self.session.clone(),
            source: Source::Deferred(Arc::new(make)),
        }
    }

    /// The records as the rows of a DataFrame. If `T` cannot be a row, the DataFrame's first use
    /// says why.
    ///
    /// A type such as `serde_json::Value` does not tell its columns. Finding them takes a pass over
    /// the records.
    #[doc(alias = "toDF")]
    #[track_caller]
    pub fn into_df(self) -> DataFrame {
        self.to_frame()
            .unwrap_or_else(|error| DataFrame::failed(&self.session, error))
    }

    /// The records as the rows of a DataFrame, or the reason why `T` cannot be a row.
    #[track_caller]
    fn to_frame(&self) -> Result<DataFrame> {
        if let Source::Frame {
            rows,
            only_decodes: true,
            ..
        } = &self.source
        {
            return Ok(rows.clone());
        }

        let site = Site::here("into_df");
        let row_type = match typed::row_type::declared::<T>() {
            Some(row_type) => row_type,
            None => self.run_action(|records| records.find_row_type(&site))?,
        };
        let columns = Arc::new(typed::Columns::new(row_type));
        let schema = columns.schema();
        let encode = move |records: &Rdd<T>| {
            site.around(|| {
                records.map_batches("into_df", columns.clone(), |columns, records| {
                    Ok(vec![rows_with_one_nan(columns.batch(&records)?)])
                })
            })
        };

        match &self.source {
            Source::Rdd(records) => {
                DataFrame::of_rdd(&self.session, encode(records), schema, GUESSED_ROWS)
            }
            Source::Frame { rows, pipeline, .. } => {
                let to_records = pipeline.clone();
                let transform: Transform =
                    Arc::new(move |batches, _, _| encode(&to_records(batches)));
                rows.transform_step("into_df", Some(schema), transform)
            }
            Source::Deferred(make) => {
                let make = make.clone();
                let rows = DeferredRows(Arc::new(move || Ok(encode(&make()?))));
                DataFrame::of_computed(&self.session, Arc::new(rows), schema)
            }
        }
    }

    /// Adds a step over the RDD of records, which is attributed to the caller's line.
    #[track_caller]
    fn then<U>(&self, step: impl Fn(&Rdd<T>) -> Rdd<U> + Send + Sync + 'static) -> Dataset<U> {
        let site = Site::here("");
        let source = match &self.source {
            Source::Rdd(records) => Source::Rdd(site.around(|| step(records))),
            Source::Frame { rows, pipeline, .. } => {
                let before = pipeline.clone();
                let extended = move |batches: &Rdd<RecordBatch>| {
                    let records = with_deep_stack(|| before(batches));
                    site.around(|| step(&records))
                };
                Source::Frame {
                    rows: rows.clone(),
                    pipeline: Arc::new(extended),
                    only_decodes: false,
                }
            }
            Source::Deferred(_) => {
                let before = self.clone();
                Source::Deferred(Arc::new(move || {
                    let records = before.try_rdd()?;
                    Ok(site.around(|| step(&records)))
                }))
            }
        };
        Dataset {
            session: self.session.clone(),
            source,
        }
    }

    /// Runs `action` on the RDD of records. Over a DataFrame it starts again if a sampled schema
    /// has to be corrected.
    #[track_caller]
    fn run_action<R>(&self, action: impl Fn(&Rdd<T>) -> Result<R>) -> Result<R> {
        let site = Site::here("");
        match &self.source {
            Source::Rdd(_) | Source::Deferred(_) => {
                let records = self.try_rdd()?;
                site.around(|| action(&records))
            }
            Source::Frame { rows, pipeline, .. } => rows.run(&[], |compiled| {
                let records = pipeline(&compiled.rows);
                site.around(|| action(&records))
            }),
        }
    }
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        let source = match &self.source {
            Source::Rdd(records) => Source::Rdd(records.clone()),
            Source::Frame {
                rows,
                pipeline,
                only_decodes,
            } => Source::Frame {
                rows: rows.clone(),
                pipeline: pipeline.clone(),
                only_decodes: *only_decodes,
            },
            Source::Deferred(make) => Source::Deferred(make.clone()),
        };
        Self {
            session: self.session.clone(),
            source,
        }
    }
}

impl<T> fmt::Debug for Dataset<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset<{}>", std::any::type_name::<T>())
    }
}
