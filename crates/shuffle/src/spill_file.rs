//! A file in which an operator keeps the blocks that it has no memory for.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Result,
    block::Block,
    block_file::{BlockFileWriter, Extent},
    resources::Resources,
};

/// A scratch file whose blocks can be read in any order, also while it grows. It is deleted when it
/// and all its [`SpilledBlock`]s have been dropped.
pub struct SpillFile {
    writer: Mutex<BlockFileWriter>,
    resources: Arc<Resources>,
}

/// One block in a [`SpillFile`].
#[derive(Clone)]
pub struct SpilledBlock {
    file: Arc<SpillFile>,
    extent: Extent,
}

impl SpillFile {
    /// Makes an empty file in the scratch folder.
    pub fn create(resources: &Arc<Resources>, is_compressed: bool) -> Result<Arc<Self>> {
        let mut writer = BlockFileWriter::create(&resources.scratch)?;
        if !is_compressed {
            writer = writer.uncompressed();
        }
        Ok(Arc::new(Self {
            writer: Mutex::new(writer),
            resources: resources.clone(),
        }))
    }

    /// Adds `block` to the end of the file.
    pub fn append(self: &Arc<Self>, block: &impl Block) -> Result<SpilledBlock> {
        let bytes = block.encode()?;
        let extent = self.writer.lock().append(&bytes, &self.resources.scratch)?;
        Ok(SpilledBlock {
            file: self.clone(),
            extent,
        })
    }
}

impl SpilledBlock {
    /// What [`Block::encode`] made of the block.
    pub fn read(&self) -> Result<Vec<u8>> {
        let SpillFile { writer, resources } = &*self.file;
        writer.lock().read(self.extent, &resources.scratch)
    }
}
