//! Lines of text, as strings or borrowed.

use std::sync::Arc;

use fatwood_formats::{
    Files, Input, Scan,
    arrow_array::{RecordBatch, cast::AsArray},
    internal::Piece,
};

use super::word::Word;
use crate::{
    Context, Rdd, Record, Result,
    rdd::{
        Chunks, Code,
        wide::{MapSide, Placement, reducing},
    },
    step::{Determinism, Site},
};

/// Lines that closures borrow, so that none becomes a `String`. [`Context::text`] makes it.
#[derive(Clone, Debug)]
#[must_use = "nothing runs until an action is called"]
pub struct Text(Rdd<RecordBatch>);

/// Takes the pairs of [`Text::reduce_by_key`]. `M` is the closure that merges their values.
pub struct Emitter<'a, V, M> {
    table: &'a mut MapSide<Word<Box<str>>, V>,
    merge: &'a M,
}

impl Context {
    /// The lines of a file, a folder or a glob, without their endings.
    #[doc(alias = "textFile")]
    #[track_caller]
    pub fn text_file(&self, files: impl Into<Files>) -> Rdd<String> {
        let files = files.into();
        let read = |(): &(), piece: Piece| {
            piece.read_as(&only_lines(), |batch| {
                Ok(lines(&batch).map(str::to_owned).collect())
            })
        };
        let site = Site::here(format!("text_file '{}'", files.shown_path()));
        self.read_files(site, open_as_text(files), (), read, |_| 1)
    }

    /// The lines that [`text_file`](Self::text_file) gives, for closures that borrow them.
    #[track_caller]
    pub fn text(&self, files: impl Into<Files>) -> Text {
        let files = files.into();
        let site = Site::here(format!("text '{}'", files.shown_path()));
        Text(self.read_batches(site, open_as_text(files), only_lines()))
    }
}

/// A function that opens `files` in the built-in text format, whatever their names.
fn open_as_text(files: Files) -> impl Fn(&Context) -> Result<Input> + Send + Sync {
    let files = files.format("text");
    move |context| {
        Ok(context
            .spooled(&files)?
            .open(&fatwood_formats::Registry::default())?)
    }
}

/// A scan of the lines alone, without the columns of partition folders.
fn only_lines() -> Scan {
    let mut scan = Scan::default();
    scan.columns = Some(vec![0]);
    scan
}

fn lines(batch: &RecordBatch) -> impl Iterator<Item = &str> {
    batch.column(0).as_string_view().iter().flatten()
}

impl Text {
    /// Cuts the files into this many partitions.
    pub fn set_parallelism(&self, partitions: usize) -> Self {
        Self(self.0.resized(partitions).unwrap_or_else(|| self.0.clone()))
    }

    /// The records that `f` pushes for each line.
    #[doc(alias = "flatMap")]
    #[track_caller]
    pub fn flat_map<U: Send + 'static>(
        &self,
        f: impl Fn(&str, &mut Vec<U>) + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.flat_map_with((), move |(), line, output| f(line, output))
    }

    /// [`flat_map`](Self::flat_map), with state.
    #[track_caller]
    pub fn flat_map_with<S: Record, U: Send + 'static>(
        &self,
        state: S,
        f: impl Fn(&S, &str, &mut Vec<U>) + Send + Sync + 'static,
    ) -> Rdd<U> {
        self.0.map_chunks(
            self.0.narrow(Site::here("flat_map")),
            state,
            move |state, batches| {
                let mut output = Vec::new();
                let mut line_output = Vec::new();
                for line in batches.iter().flat_map(lines) {
                    f(state, line, &mut line_output);
                    output.append(&mut line_output);
                }
                Ok(output)
            },
        )
    }

    /// [`Rdd::reduce_by_key`] over the pairs that `f` emits for each line. Their keys are borrowed
    /// too.
    ///
    /// ```
    /// # let cx = fatwood_core::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("woods.txt").display().to_string();
    /// std::fs::write(&path, "oak elm\noak\n")?;
    /// let counts = cx.text(&path).reduce_by_key(
    ///     |line, counts| line.split_whitespace().for_each(|word| counts.emit(word, 1_u64)),
    ///     |a, b| a + b,
    /// );
    /// assert_eq!(counts.lookup(&"oak".to_owned())?, [2]);
    /// # Ok::<(), fatwood_core::Error>(())
    /// ```
    #[doc(alias = "reduceByKey")]
    #[track_caller]
    pub fn reduce_by_key<V: Record, M: Fn(V, V) -> V + Send + Sync + 'static>(
        &self,
        f: impl Fn(&str, &mut Emitter<V, M>) + Send + Sync + 'static,
        merge: M,
    ) -> Rdd<(String, V)> {
        self.reduce_by_key_with((), move |(), line, pairs| f(line, pairs), merge)
    }

    /// [`reduce_by_key`](Self::reduce_by_key), with state for `f`.
    #[track_caller]
    pub fn reduce_by_key_with<S: Record, V: Record, M: Fn(V, V) -> V + Send + Sync + 'static>(
        &self,
        state: S,
        f: impl Fn(&S, &str, &mut Emitter<V, M>) + Send + Sync + 'static,
        merge: M,
    ) -> Rdd<(String, V)> {
        let site = Site::here("reduce_by_key");
        let merge = Code::new(merge);
        let recipe = self
            .0
            .narrow(site.part("combine"))
            .limit_determinism(Determinism::Unordered);
        let state = (
            self.0.upstream(),
            Arc::new(state),
            Code::new(f),
            merge.clone(),
        );
        let partial = recipe.build(state, |(parent, state, f, merge), partition, task| {
            let batches = parent.compute(partition, task)?;
            let words = MapSide::run(task, batches, move |table, batches| {
                let mut emitter = Emitter {
                    table,
                    merge: &*merge,
                };
                for batch in &batches {
                    for line in lines(batch) {
                        f(&state, line, &mut emitter);
                    }
                }
            });
            let strings = words.map(|pairs| pairs.map(with_string_keys));
            Ok(Chunks::<(String, V)>::new(task, strings))
        });

        Rdd::resizable(move |partitions| {
            let placement = Placement::for_parents(partitions, &[partial.node()]);
            let combiner = reducing(merge.clone(), |merge, a, b| merge(a, b));
            partial.merge_at(site.clone(), &placement, combiner)
        })
    }
}

fn with_string_keys<V>(pairs: Vec<(Word<Box<str>>, V)>) -> Vec<(String, V)> {
    pairs
        .into_iter()
        .map(|(word, value)| (word.into(), value))
        .collect()
}

impl<V: Record, M: Fn(V, V) -> V> Emitter<'_, V, M> {
    /// Adds a pair. The key is copied only if it is new.
    #[inline]
    pub fn emit(&mut self, key: &str, value: V) {
        self.table.fold(
            Word::new(key),
            Word::equals,
            Word::into_owned,
            value,
            |folded, value| match folded {
                Some(folded) => (self.merge)(folded, value),
                None => value,
            },
        );
    }
}
