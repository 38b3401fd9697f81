//! Comma- and tab-separated values.
//!
//! [`layout`] finds each file's [`dialect`], [`titles`] and [`header`] from its [`head`], [`boundary`] the first
//! record of a range, [`tokens`] the fields, [`infer`] the columns, and [`decode`] their values.

mod boundary;
mod decode;
mod dialect;
mod doubts;
mod excel;
mod field;
mod foot;
pub(super) mod grid;
mod head;
mod header;
mod infer;
mod layout;
mod options;
mod records;
mod titles;
mod tokens;
mod typed;
mod write;

use arrow_schema::SchemaRef;
pub(crate) use excel::{ExcelCsv, is_too_long_for_a_sheet};
pub(super) use options::TableOptions;
use options::{Character, CsvOptions, Quote};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use typed::TypedCsv;
use write::Escape;

use super::is_log;
use crate::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    lines::{self, TextFile},
};

/// The input format `csv`, or `tsv` if `IS_TABBED`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Delimited<const IS_TABBED: bool> {
    #[serde(flatten)]
    options: CsvOptions,
}

/// The output format `csv`, or `tsv` if `IS_TABBED`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct DelimitedOutput<const IS_TABBED: bool> {
    /// One character, or tab
    delimiter: Character,
    /// true or false
    header: bool,
    /// What goes before a quote inside quotes: quote, or backslash as Spark expects
    escape: Escape,
}

impl<const IS_TABBED: bool> Default for DelimitedOutput<IS_TABBED> {
    fn default() -> Self {
        Self {
            delimiter: Character(Delimited::<IS_TABBED>::FLAVOR.delimiter()),
            header: true,
            escape: Escape::Quote,
        }
    }
}

impl<const IS_TABBED: bool> Delimited<IS_TABBED> {
    const FLAVOR: Flavor = if IS_TABBED {
        Flavor::Tabs
    } else {
        Flavor::Commas
    };
}

impl Delimited<false> {
    /// A reader of a [`Grid`](grid::Grid).
    fn of_grid(mut table: TableOptions) -> Self {
        table.cells = table.cells.or_decimal_point();
        let options = CsvOptions {
            delimiter: Some(Character(b',')),
            quote: Some(Quote(Some(b'"'))),
            escape: Some(dialect::Escaping::Dump),
            quoted_text: true,
            row_names: Some(false),
            table,
            ..CsvOptions::default()
        };
        Self { options }
    }
}

/// Which of the two formats is in use. They differ in their default delimiter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flavor {
    Commas,
    Tabs,
}

impl Flavor {
    fn delimiter(self) -> u8 {
        if self == Self::Tabs { b'\t' } else { b',' }
    }
}

impl<const IS_TABBED: bool> InputFormat for Delimited<IS_TABBED> {
    const NAME: &str = Self::EXTENSIONS[0];
    const EXTENSIONS: &[&str] = if IS_TABBED { &["tsv", "tab"] } else { &["csv"] };
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    /// A program's log is declined by its name, since its lines often have one comma each, after
    /// the seconds.
    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        !IS_TABBED && !is_log(name) && lines::is_text(head) && head::is_table(head)
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        infer::describe(Self::FLAVOR, &self.options, request)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.options.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let decoder = decode::Decoder::new(Self::FLAVOR, &self.options, file, request)?;
        Ok(Box::new(decoder))
    }
}

impl<const IS_TABBED: bool> OutputFormat for DelimitedOutput<IS_TABBED> {
    const NAME: &str = Delimited::<IS_TABBED>::NAME;
    const EXTENSIONS: &[&str] = Delimited::<IS_TABBED>::EXTENSIONS;
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let writer =
            write::CsvWriter::new(self.delimiter.0, self.escape, &schema, self.header, sink);
        Ok(Box::new(writer))
    }
}
