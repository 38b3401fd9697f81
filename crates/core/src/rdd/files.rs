//! RDDs over files. Each split is one partition.

use std::sync::{Arc, OnceLock};

use fatwood_formats::{
    Input, Options, Scan, Split,
    arrow_array::{RecordBatch, cast::AsArray},
};

use super::{Chunks, Rdd, Recipe};
use crate::{Context, Result, lineage::Partitions};

impl Context {
    /// The lines of a file, a folder or a glob, without their endings. The files are listed at the first action.
    #[doc(alias = "textFile")]
    #[track_caller]
    pub fn text_file(&self, path: &str) -> Rdd<String> {
        let (context, owned_path) = (self.clone(), path.to_owned());
        let open = move || Ok(Input::open(context.formats(), &owned_path, Some("text"), Options::default())?);
        self.read_files(format!("text_file '{path}'"), open, Scan::default(), |batch| {
            batch.column(0).as_string_view().iter().flatten().map(str::to_owned).collect()
        })
    }

    /// The batches of an input in any format.
    #[track_caller]
    pub fn read(&self, input: &Input, scan: Scan) -> Rdd<RecordBatch> {
        let opened = input.clone();
        self.read_files(format!("read {input:?}"), move || Ok(opened.clone()), scan, |batch| vec![batch])
    }

    #[track_caller]
    fn read_files<T: 'static>(
        &self,
        name: String,
        open: impl Fn() -> Result<Input> + Send + Sync + 'static,
        scan: Scan,
        records: fn(RecordBatch) -> Vec<T>,
    ) -> Rdd<T> {
        let listing: Arc<OnceLock<(Input, Vec<Split>)>> = Arc::default();
        let (context, listed) = (self.clone(), listing.clone());
        let list = move || {
            let input = open()?;
            let splits = context.splits(&input)?;
            Ok(listed.get_or_init(|| (input, splits)).1.len())
        };
        let recipe = Recipe { partitions: Partitions::Found(Box::new(list)), ..Recipe::new(name, Vec::new()) };
        recipe.build(self, move |partition, task| {
            let (input, splits) = listing.get().expect("files are listed before a job starts");
            let reader = task.clone();
            let chunks = input.read(&splits[partition], &scan).map(move |batch| {
                let batch = batch?;
                reader.record(|figures| figures.records_read += batch.num_rows() as u64);
                Ok(records(batch))
            });
            Ok(Chunks::new(task, chunks))
        })
    }
}
