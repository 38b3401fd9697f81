//! A plugin for the tests. It reads and writes a line as a row, and fails where its option says.

use std::{io::Write, iter, sync::Arc};

use fatwood_core::formats::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, Error, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    arrow_array::{Int8Array, RecordBatch, cast::AsArray},
    arrow_schema::SchemaRef,
    lines::{TextFile, TextOptions},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Unruly {
    /// Where to fail
    fault: Fault,
    #[serde(flatten)]
    text: TextOptions,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Fault {
    #[default]
    Nowhere,
    Describe,
    Open,
    Next,
    Drop,
    Schema,
    Write,
}

impl Fault {
    /// Panics if `place` is where this fault lies.
    fn strike(self, place: Self) {
        assert!(self != place, "boom");
    }
}

#[derive(Serialize, Deserialize)]
struct Row {
    word: String,
}

impl InputFormat for Unruly {
    const NAME: &str = "unruly";
    const EXTENSIONS: &[&str] = &["words"];

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        self.fault.strike(Fault::Describe);
        Description::of::<Row>()
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        /// Strikes when the reader that owns it is dropped.
        struct Trap(Fault);
        impl Drop for Trap {
            fn drop(&mut self) {
                self.0.strike(Fault::Drop);
            }
        }

        self.fault.strike(Fault::Open);
        if self.fault == Fault::Schema {
            let batch =
                RecordBatch::try_from_iter([("word", Arc::new(Int8Array::from(vec![1])) as _)])?;
            return Ok(Box::new(iter::once(Ok(batch))));
        }
        let trap = Trap(self.fault);
        let text = TextFile::open(file, &self.text)?;
        let rows = text.parse_lines(request.range.clone(), move |line| {
            // Naming the whole trap makes the closure own it.
            let Trap(fault) = &trap;
            fault.strike(Fault::Next);
            if line.contains(' ') {
                Err(Error::malformed("two words"))
            } else {
                Ok(Some(Row { word: line.into() }))
            }
        })?;
        request.batches(rows)
    }
}

impl OutputFormat for Unruly {
    const NAME: &str = "unruly";
    const EXTENSIONS: &[&str] = &["words"];

    fn writer<'a>(&self, _: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        Ok(Box::new(Writer {
            sink,
            fault: self.fault,
        }))
    }
}

struct Writer<'a> {
    sink: Sink<'a>,
    fault: Fault,
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.fault.strike(Fault::Write);
        for word in batch.column(0).as_string_view().iter().flatten() {
            writeln!(self.sink, "{word}")?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

fatwood_core::formats::export_plugin!(inputs: [Unruly::default()], outputs: [Unruly::default()]);
