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
    lineage::Partitions,
    rdd::{Chunks, Code, DriverList, Recipe, State},
    step::Site,
};

/// Splits that have up to so many ranges in all are sent with their stage.
const MAX_PACKED_RANGES: usize = 64;

/// What a source's tasks know of its files. It is empty until the files are listed.
struct Listing(OnceLock<Listed>);

/// An open input, and its splits.
struct Listed {
    input: Arc<Reading>,
    split_count: usize,
    splits: DriverList<Split>,
}

impl Listing {
    fn listed(&self) -> &Listed {
        self.0.get().expect("files are listed before a job starts")
    }

    /// Keeps an input and its splits, unless it has been filled already. Returns the number of the
    /// splits that it holds.
    fn fill(&self, input: &Input, splits: Vec<Split>) -> usize {
        let split_count = splits.len();
        let ranges: usize = splits.iter().map(|split| split.ranges.len().max(1)).sum();
        let splits = if ranges <= MAX_PACKED_RANGES {
            DriverList::Small(Arc::new(splits))
        } else {
            DriverList::new(splits)
        };
        let listed = self.0.get_or_init(|| Listed {
            input: input.reading().clone(),
            split_count,
            splits,
        });
        listed.split_count
    }

    /// The machines that hold a partition's split, and the split's size.
    fn hosts_and_size(&self, partition: usize) -> (Vec<String>, u64) {
        match &self.listed().splits {
            DriverList::Here(splits) | DriverList::Small(splits) => {
                (splits[partition].hosts.clone(), splits[partition].size())
            }
            DriverList::Attached(_) => unreachable!("the driver places tasks"),
        }
    }
}

impl Serialize for Listing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let listed = self.listed();
        (&listed.input, listed.split_count, &listed.splits).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Listing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (input, split_count, splits) = Deserialize::deserialize(deserializer)?;
        let listed = Listed {
            input,
            split_count,
            splits,
        };
        Ok(Self(listed.into()))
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

    /// The batches that `scan` asks for, of the input that `open` gives.
    pub(super) fn read_batches(
        &self,
        site: Site,
        open: impl Fn(&Self) -> Result<Input> + Send + Sync + 'static,
        scan: Scan,
    ) -> Rdd<RecordBatch> {
        let read = |scan: &Scan, piece: Piece| piece.read_as(scan, |batch| Ok(vec![batch]));
        self.read_files(site, open, scan, read, RecordBatch::num_rows)
    }

    /// What `read` makes of each split of the input that `open` gives. `open` is called when the
    /// partitions are first needed.
    ///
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
            let list = {
                let context = context.clone();
                let open = open.clone();
                let listing = listing.clone();
                move |_: &[usize]| {
                    let input = open(&context)?;
                    let splits = match chosen {
                        Some(count) => exact_splits(&input, count)?,
                        None => context.splits(&input)?,
                    };
                    Ok(listing.fill(&input, splits))
                }
            };
            let locate = {
                let listing = listing.clone();
                move |partition| listing.hosts_and_size(partition)
            };
            let recipe = Recipe::new(&context, site.clone(), Vec::new())
                .partitions(Partitions::Computed(Box::new(list)))
                .stored_on(locate);

            let state = (listing, state.clone(), read.clone(), rows.clone());
            recipe.build(state, |(listing, state, read, rows), partition, task| {
                let Listed { input, splits, .. } = listing.listed();
                let piece = Piece {
                    input: input.clone(),
                    split: splits.item(partition, task)?,
                    notebook: Some(task.notebook()),
                };

                let reader = task.clone();
                let count_rows = move |chunk: fatwood_formats::Result<Vec<T>>| {
                    let chunk = chunk?;
                    reader.record(|figures| {
                        figures.records_read += chunk.iter().map(&*rows).sum::<usize>() as u64
                    });
                    Ok(chunk)
                };
                Ok(Chunks::new(task, read(&state, piece).map(count_rows)))
            })
        })
    }
}

/// Cuts an input into exactly `count` splits. Some are empty if the files cannot be cut so finely.
fn exact_splits(input: &Input, count: usize) -> Result<Vec<Split>> {
    let bytes: u64 = input.files().iter().map(|file| file.size).sum();
    let split_size = bytes.div_ceil(Partitions::check(count)? as u64).max(1);
    let pieces = input.splits(split_size)?;

    // There may be more or fewer pieces than `count`, so each split takes a run of them.
    let joined = |part| {
        let mut split = Split::default();
        for piece in &pieces[part_of(pieces.len(), part, count)] {
            split.ranges.extend(piece.ranges.clone());
            split.hosts.extend(piece.hosts.clone());
        }
        split
    };
    Ok((0..count).map(joined).collect())
}
