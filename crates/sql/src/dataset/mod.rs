//! Typed rows. A dataset is a DataFrame or an RDD, and the closures that follow it.

mod fit;
mod keyed;

use std::{fmt, sync::Arc};

use datafusion::arrow::array::RecordBatch;
use fatwood_core::{BoxError, Rdd, Record, internal::Site};
use fatwood_formats::internal::{Code, typed};
pub(crate) use fit::check_fit;
pub use keyed::Keyed;

use crate::{
    DataFrame, Result, Session, frame::GUESSED_ROWS, plan::Pipeline, semantics::rows_with_one_nan,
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

enum Source<T> {
    Rdd(Rdd<T>),
    /// The closures over a DataFrame's batches, and whether they only read it.
    Frame(DataFrame, Pipeline<T>, bool),
}

impl DataFrame {
    /// Its rows as `T`. A struct's fields are found by name, ignoring case, and a tuple's by
    /// position.
    ///
    /// Names and types are checked now. A null where `T` has no `Option` is an error when it is
    /// met.
    #[doc(alias = "as")]
    #[track_caller]
    pub fn as_dataset<T: Record>(&self) -> Result<Dataset<T>> {
        let rows = self.then("as_dataset", |resolver, rows| {
            fit::select::<T>(resolver, rows)
        })?;
        let site = Site::here("as_dataset");
        let decoder = Arc::new(typed::Decoder::of::<T>());
        let read = move |batches: &Rdd<RecordBatch>| {
            site.around(|| {
                batches.map_batches("as_dataset", decoder.clone(), |decoder, batches| {
                    batches.into_iter().try_fold(Vec::new(), |mut all, batch| {
                        let mut more = decoder.records::<T>(batch)?;
                        if all.is_empty() {
                            return Ok(more);
                        }
                        all.append(&mut more);
                        Ok(all)
                    })
                })
            })
        };
        Ok(Dataset {
            session: self.session.clone(),
            source: Source::Frame(rows, Arc::new(read), true),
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
        typed::row_type::declared::<T>()
            .map(|_| dataset.to_frame())
            .transpose()?;
        Ok(dataset)
    }
}

impl<T: Record> Dataset<T> {
    /// What `f` makes of each record.
    #[track_caller]
    pub fn map<U: Record>(&self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Dataset<U> {
        self.map_with((), move |(), record| f(record))
    }

    /// [`map`](Self::map), with state.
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

    /// [`map`](Self::map), for a closure that can fail. The action then gives its error.
    #[track_caller]
    pub fn try_map<U: Record, E: Into<BoxError>>(
        &self,
        f: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.try_map_with((), move |(), record| f(record))
    }

    /// [`try_map`](Self::try_map), with state.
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

    /// The records that `keep` is true of.
    #[track_caller]
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.filter_with((), move |(), record| keep(record))
    }

    /// [`filter`](Self::filter), with state.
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

    /// All that `f` gives for each record.
    #[doc(alias = "flatMap", alias = "filter_map")]
    #[track_caller]
    pub fn flat_map<I>(&self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Dataset<I::Item>
    where
        I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
    {
        self.flat_map_with((), move |(), record| f(record))
    }

    /// [`flat_map`](Self::flat_map), with state.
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

    /// Merges all records into one, if there is any.
    #[track_caller]
    pub fn reduce(&self, merge: impl Fn(T, T) -> T + Send + Sync + 'static) -> Result<Option<T>> {
        self.reduce_with((), move |(), a, b| merge(a, b))
    }

    /// [`reduce`](Self::reduce), with state.
    #[track_caller]
    pub fn reduce_with<S: Record>(
        &self,
        state: S,
        merge: impl Fn(&S, T, T) -> T + Send + Sync + 'static,
    ) -> Result<Option<T>> {
        let state = (Arc::new(state), Code::new(merge));
        self.act(|records| {
            records.reduce_with(state.clone(), |(state, merge), a, b| merge(state, a, b))
        })
    }

    /// All its records, in order.
    #[track_caller]
    pub fn collect(&self) -> Result<Vec<T>> {
        self.act(Rdd::collect)
    }

    /// Its first records.
    #[track_caller]
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        self.act(|records| records.take(count))
    }

    /// The number of its records.
    #[track_caller]
    pub fn count(&self) -> Result<u64> {
        self.act(Rdd::count)
    }

    /// Its records as an RDD. As with [`DataFrame::rdd`], any earlier stages run now.
    #[track_caller]
    pub fn rdd(&self) -> Rdd<T> {
        match &self.source {
            Source::Rdd(records) => records.clone(),
            Source::Frame(rows, pipeline, _) => pipeline(&rows.batch_rdd()),
        }
    }

    /// Its records as rows. If `T` cannot be a row, the DataFrame's first use says why.
    ///
    /// A type such as `serde_json::Value` does not tell its columns. Finding them takes a pass over
    /// the records.
    #[doc(alias = "toDF")]
    #[track_caller]
    pub fn into_df(self) -> DataFrame {
        self.to_frame()
            .unwrap_or_else(|error| DataFrame::failed(&self.session, error))
    }

    #[track_caller]
    fn to_frame(&self) -> Result<DataFrame> {
        if let Source::Frame(rows, _, true) = &self.source {
            return Ok(rows.clone());
        }
        let site = Site::here("into_df");
        let row = typed::row_type::declared::<T>()
            .map_or_else(|| self.act(|records| records.find_row_type(&site)), Ok)?;
        let columns = Arc::new(typed::Columns::new(row));
        let schema = columns.schema();
        let write = move |records: &Rdd<T>| {
            site.around(|| {
                records.map_batches("into_df", columns.clone(), |columns, records| {
                    Ok(vec![rows_with_one_nan(columns.batch(&records)?)])
                })
            })
        };
        let (rows, read) = match &self.source {
            Source::Rdd(records) => {
                return DataFrame::of_rdd(&self.session, write(records), schema, GUESSED_ROWS);
            }
            Source::Frame(rows, read, _) => (rows, read.clone()),
        };
        let pipeline: Pipeline<RecordBatch> = Arc::new(move |batches| write(&read(batches)));
        rows.then("into_df", move |resolver, rows| {
            resolver.piped(rows, &schema, pipeline.clone())
        })
    }

    #[track_caller]
    fn then<U>(&self, step: impl Fn(&Rdd<T>) -> Rdd<U> + Send + Sync + 'static) -> Dataset<U> {
        let site = Site::here("");
        let source = match &self.source {
            Source::Rdd(records) => Source::Rdd(site.around(|| step(records))),
            Source::Frame(rows, before, _) => {
                let before = before.clone();
                let both = move |batches: &Rdd<RecordBatch>| {
                    let records = crate::syntax::with_deep_stack(|| before(batches));
                    site.around(|| step(&records))
                };
                Source::Frame(rows.clone(), Arc::new(both), false)
            }
        };
        Dataset {
            session: self.session.clone(),
            source,
        }
    }

    #[track_caller]
    fn act<R>(&self, action: impl Fn(&Rdd<T>) -> Result<R>) -> Result<R> {
        let site = Site::here("");
        match &self.source {
            Source::Rdd(records) => Ok(site.around(|| action(records))?),
            Source::Frame(rows, pipeline, _) => rows.run(&[], |compiled| {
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
            Source::Frame(rows, pipeline, only_reads) => {
                Source::Frame(rows.clone(), pipeline.clone(), *only_reads)
            }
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
