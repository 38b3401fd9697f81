//! Workbooks: `.xlsx`, `.xlsb`, `.xls` and `.ods` are read, and `.xlsx` is written.
//!
//! [`sheets`] chooses a sheet and walks over its cells, [`merges`] fills in those that are merged, and
//! [`rows`] spells them as a [grid](super::csv::grid), which is then read as CSV is.

mod area;
mod merges;
mod rows;
mod sheets;
mod write;
mod xlsx;

use std::sync::Arc;

use area::Area;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sheets::Sheet;
pub(crate) use write::WorkbookOutput;

use super::csv::{TableOptions, grid};
use crate::{Batches, DescribeRequest, Description, InputFormat, ReadRequest, Result, Source};

/// How an `.xls` file starts, and an encrypted `.xlsx` file too.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const ZIP: &[u8] = b"PK\x03\x04";

/// The input format `xlsx`, which reads the other kinds of workbook too.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Workbook {
    /// A sheet's name, or its number from 1. Without it, the only visible sheet that has data
    sheet: Option<String>,
    /// The cells to read, such as B3:F100, B3:F or B:F. Without it, all
    range: Option<Area>,
    /// fill gives a merged cell's value to each of its cells, and first only to the first
    merged: Merged,
    #[serde(flatten)]
    table: TableOptions,
}

/// Which cells of a merged area get its value.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Merged {
    #[default]
    Fill,
    First,
}

impl Workbook {
    /// The chosen sheet of `file`. It is decoded once, for inference and for reading.
    fn sheet_of(&self, file: &Source) -> Result<Arc<Sheet>> {
        file.memo(|| Sheet::decode(file, self))
    }
}

impl InputFormat for Workbook {
    const NAME: &str = "xlsx";
    const EXTENSIONS: &[&str] = &["xlsx", "xlsm", "xlsb", "xls", "ods"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    /// The names of an archive's first members stand in its head.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let has = |text: &[u8]| memchr::memmem::find(head, text).is_some();
        let is_zipped = head.starts_with(ZIP)
            && (has(b"xl/work") || has(b"xl/_rels") || has(b"opendocument.spreadsheet"));
        is_zipped || head.starts_with(COMPOUND_FILE)
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let spell = |file: &Source| Ok(self.sheet_of(file)?.grid.clone());
        let mut description = grid::describe(request, &self.table, spell)?;
        let name = self.sheet_of(&request.files[0])?.name.clone();
        description.details.insert(0, ("sheet".to_owned(), name));
        Ok(description)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let sheet = self.sheet_of(file)?;
        if let Some(cell) = sheet.first_uncomputed {
            file.warn(format_args!(
                "the formula in {} has no stored value, so it and its like are null; to compute them, \
                 open the workbook in a spreadsheet and save it",
                area::cell_name(cell)
            ));
        }
        grid::read(file, sheet.grid.clone(), &self.table, request)
    }
}
