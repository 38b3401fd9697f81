//! Batches that an operator has written to the scratch folder, for lack of memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion_common::Result;
use fatwood_functions::{error::external, expr::BoundExpr};
use fatwood_shuffle::internal::{Block, Fetched, SpillFile, SpilledBlock};

use crate::{
    batches::Batches,
    context::TaskContext,
    exchange::{BatchBlock, Router, Scatter, decode},
};

/// Into how many parts rows are divided by the hash of their keys.
const PARTS: usize = 16;

/// Writes batches to one file, which is made for the first of them.
pub(crate) struct Spiller {
    file: Option<Arc<SpillFile>>,
    is_compressed: bool,
    context: TaskContext,
}

/// One batch on disk. Its file is deleted once none of its batches is left.
#[derive(Clone)]
pub(crate) struct Page {
    block: SpilledBlock,
    pub rows: usize,
}

/// Spills rows into parts, so that rows with equal keys are in one part and keep their order.
pub(crate) struct HashedSpill {
    scatter: Scatter<'static>,
    spiller: Spiller,
    parts: Vec<Vec<Page>>,
}

impl Spiller {
    pub fn new(context: &TaskContext) -> Self {
        Self {
            file: None,
            is_compressed: true,
            context: context.clone(),
        }
    }

    /// A spiller for numbers that are read several times, for which compression costs more than it saves.
    pub fn uncompressed(context: &TaskContext) -> Self {
        Self {
            is_compressed: false,
            ..Self::new(context)
        }
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<Page> {
        let block = BatchBlock::new(rows.schema(), rows.columns(), rows.num_rows())?;
        self.write_block(&block)
    }

    fn write_block(&mut self, block: &BatchBlock) -> Result<Page> {
        self.context.check_cancelled()?;
        let file = match &mut self.file {
            Some(file) => file,
            absent => absent.insert(
                SpillFile::create(&self.context.resources, self.is_compressed).map_err(external)?,
            ),
        };
        Ok(Page {
            block: file.append(block).map_err(external)?,
            rows: block.records(),
        })
    }
}

impl Page {
    pub fn read(&self) -> Result<RecordBatch> {
        let bytes = self.block.read().map_err(external)?;
        decode(Fetched::Encoded(bytes)).map_err(external)
    }
}

/// The batches of `pages`, which are read as they are asked for.
pub(crate) fn read_pages(pages: Vec<Page>, context: &TaskContext) -> Batches {
    let context = context.clone();
    Box::new(pages.into_iter().map(move |page| {
        context.check_cancelled()?;
        page.read()
    }))
}

impl HashedSpill {
    /// `depth` is how often these rows have been divided before. Two inputs that are spilled at the
    /// same depth have equal keys in parts of the same number.
    pub fn new(keys: Vec<BoundExpr>, depth: u32, spiller: Spiller) -> Self {
        Self {
            scatter: Scatter::new(Router::for_spilling(keys, PARTS, depth), &spiller.context),
            spiller,
            parts: vec![Vec::new(); PARTS],
        }
    }

    pub fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.scatter.push(rows, &mut |part, block| {
            self.parts[part].push(self.spiller.write_block(&block)?);
            Ok(())
        })
    }

    /// The pages of each part.
    pub fn finish(mut self) -> Result<Vec<Vec<Page>>> {
        self.scatter.flush(&mut |part, block| {
            self.parts[part].push(self.spiller.write_block(&block)?);
            Ok(())
        })?;
        Ok(self.parts)
    }
}
