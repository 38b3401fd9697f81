//! Comma- and tab-separated values.
//!
//! [`layout`] finds each file's separator and header from its [`head`], [`boundary`] the first
//! record of a range, [`tokens`] the fields, [`infer`] the columns, and [`decode`] their values.

mod boundary;
mod decode;
mod doubts;
mod excel;
mod field;
mod foot;
mod head;
mod infer;
mod layout;
mod names;
mod options;
mod records;
mod tokens;
mod typed;
mod write;

use arrow_schema::SchemaRef;
pub(crate) use excel::ExcelCsv;
use options::{Character, CsvOptions};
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

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Delimited<const IS_TABBED: bool> {
    #[serde(flatten)]
    options: CsvOptions,
}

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
            delimiter: Character(Delimited::<IS_TABBED>::KIND.delimiter()),
            header: true,
            escape: Escape::Quote,
        }
    }
}

impl<const IS_TABBED: bool> Delimited<IS_TABBED> {
    const KIND: Csv = if IS_TABBED { Csv::Tabs } else { Csv::Commas };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Csv {
    Commas,
    Tabs,
}

impl Csv {
    fn delimiter(self) -> u8 {
        if self == Self::Tabs { b'\t' } else { b',' }
    }
}

impl<const IS_TABBED: bool> InputFormat for Delimited<IS_TABBED> {
    const NAME: &str = Self::EXTENSIONS[0];
    const EXTENSIONS: &[&str] = if IS_TABBED { &["tsv", "tab"] } else { &["csv"] };
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    /// The lines of a program's log often have one comma each, after the seconds.
    fn recognises(&self, name: &str, head: &[u8]) -> bool {
        !IS_TABBED && !is_log(name) && lines::is_text(head) && head::is_table(head)
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        infer::describe(Self::KIND, &self.options, request)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.options.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        Ok(Box::new(decode::Decoder::new(
            Self::KIND,
            &self.options,
            file,
            request,
        )?))
    }
}

impl<const IS_TABBED: bool> OutputFormat for DelimitedOutput<IS_TABBED> {
    const NAME: &str = Delimited::<IS_TABBED>::NAME;
    const EXTENSIONS: &[&str] = Delimited::<IS_TABBED>::EXTENSIONS;
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(Box::new(write::CsvWriter::new(
            self.delimiter.0,
            self.escape,
            self.header.then_some(&*schema),
            sink,
        )))
    }
}
