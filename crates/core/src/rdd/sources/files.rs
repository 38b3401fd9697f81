//! RDDs over files. Each split is one partition, and the files are listed when the partitions are
//! first needed.

use std::sync::{Arc, OnceLock};

use fatwood_formats::{
    Files, Input, Scan, Split,
    arrow_array::RecordBatch,
    internal::{Piece, Reading, Stream},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::part_of;
use crate::{
    Context, Rdd, Result,
    lineage::{Partitions, Site},
    rdd::{Chunks, Code, Recipe, State},
    remote::Supply,
};

/// It is filled once the files are listed.
struct Listing(OnceLock<Listed>);

/// An input, the number of its splits, and those.
type Listed = (Arc<Reading>, usize, Supply<Split>);

impl Listing {
    fn listed(&self) -> &Listed {
        self.0.get().expect("files are listed before a job starts")
    }
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.listed().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Listing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Listed::deserialize(deserializer)?.into()))
    }
}

impl Context {
    /// The Arrow batches of files in any format that the context knows.
    #[doc(alias = "hadoopFile", alias = "newAPIHadoopFile")]
    #[track_caller]
    pub fn read(&self, files: impl Into<Files>) -> Rdd<RecordBatch> {
        let files = files.into();
        let site = Site::here(format!("read '{}'", files.shown_path()));
        self.read_batches(
            site,
            move |context| Ok(context.spooled(&files)?.open(context.formats())?),
            Scan::default(),
        )
    }

    /// What `read` makes of each split of an input that is open already.
    #[doc(hidden)]
    #[track_caller]
    pub fn scan<S: State>(
        &self,
        input: &Input,
        state: S,
        read: impl Fn(&S, Piece) -> Stream<Vec<RecordBatch>> + Send + Sync + 'static,
    ) -> Rdd<RecordBatch> {
        let opened = input.clone();
        self.read_files(
            Site::here(format!("scan {input:?}")),
            move |_| Ok(opened.clone()),
            state,
            read,
            RecordBatch::num_rows,
        )
    }

    pub(super) fn read_batches(
        &self,
        site: Site,
        open: impl Fn(&Self) -> Result<Input> + Send + Sync + 'static,
        scan: Scan,
    ) -> Rdd<RecordBatch> {
        let read = |scan: &Scan, piece: Piece| piece.read_as(scan, |batch| Ok(vec![batch]));
        self.read_files(site, open, scan, read, RecordBatch::num_rows)
    }

    /// `rows` says how many of the files' records a record of the RDD stands for.
    pub(crate) fn read_files<S: State, T: 'static>(
        &self,
        site: Site,
        open: impl Fn(&Self) -> Result<Input> + Send + Sync + 'static,
        state: S,
        read: impl Fn(&S, Piece) -> Stream<Vec<T>> + Send + Sync + 'static,
        rows: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Rdd<T> {
        let context = self.clone();
        let open = Arc::new(open);
        let read = Code::new(read);
        let rows = Code::new(rows);
        Rdd::resizable(move |chosen| {
            let listing = Arc::new(Listing(OnceLock::new()));
            let lister = context.clone();
            let open = open.clone();
            let listed = listing.clone();
            let list = move |_: &[usize]| {
                let input = open(&lister)?;
                let splits =
                    chosen.map_or_else(|| lister.splits(&input), |count| exactly(&input, count))?;
                Ok(listed
                    .0
                    .get_or_init(|| (input.reading().clone(), splits.len(), Supply::new(splits)))
                    .1)
            };
            let recipe = Recipe::new(&context, site.clone(), Vec::new())
                .partitions(Partitions::Found(Box::new(list)));
            let placed = listing.clone();
            let recipe = recipe.stored_on(move |partition| match &placed.listed().2 {
                Supply::Here(splits) => (splits[partition].hosts.clone(), splits[partition].size()),
                Supply::Attached(_) => unreachable!("the driver places tasks"),
            });
            let state = (listing, state.clone(), read.clone(), rows.clone());
            recipe.build(state, |(listing, state, read, rows), partition, task| {
                let (input, _, splits) = listing.listed();
                let reader = task.clone();
                let counted = move |chunk: fatwood_formats::Result<Vec<T>>| {
                    let chunk = chunk?;
                    reader.record(|figures| {
                        figures.records_read += chunk.iter().map(&*rows).sum::<usize>() as u64
                    });
                    Ok(chunk)
                };
                let split = splits.item(partition, task)?;
                let notebook = Some(task.notebook());
                Ok(Chunks::new(
                    task,
                    read(
                        &state,
                        Piece {
                            input: input.clone(),
                            split,
                            notebook,
                        },
                    )
                    .map(counted),
                ))
            })
        })
    }
}

/// `count` splits. Some are empty if the files cannot be cut so finely.
fn exactly(input: &Input, count: usize) -> Result<Vec<Split>> {
    let bytes: u64 = input.files().iter().map(|file| file.size).sum();
    let cut = input.splits(bytes.div_ceil(Partitions::check(count)? as u64).max(1))?;
    let joined = |part| {
        let mut split = Split::default();
        for piece in &cut[part_of(cut.len(), part, count)] {
            split.ranges.extend(piece.ranges.clone());
            split.hosts.extend(piece.hosts.clone());
        }
        split
    };
    Ok((0..count).map(joined).collect())
}
