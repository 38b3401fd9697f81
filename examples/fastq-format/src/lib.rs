//! FASTQ: DNA reads of four lines each. They are `@` and a name, the bases, `+`, and a quality
//! character for each base.
//!
//! A quality line may start with `@` too, so that alone does not show where a read starts. But two
//! lines after a name comes `+`, and two lines after qualities come the next read's bases, which
//! never start with that.

use std::{collections::VecDeque, fmt::Display, io::Write, iter, sync::Arc};

use fatwood_formats::{
    BatchWriter, Batches, Cuts, DescribeRequest, Description, Error, InputFormat, OutputFormat,
    ReadRequest, Result, Sink, Source,
    arrow_array::{Array, RecordBatch, cast::AsArray},
    arrow_schema::{DataType, Schema, SchemaRef},
    lines::{Line, TextFile, TextOptions},
    schema,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const COLUMNS: [&str; 4] = ["id", "description", "sequence", "quality"];

/// Reads FASTQ.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Fastq {
    #[serde(flatten)]
    text: TextOptions,
}

/// Writes FASTQ.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FastqOutput;

fatwood_formats::export_plugin!(inputs: [Fastq::default()], outputs: [FastqOutput]);

#[derive(Serialize)]
struct Read {
    id: Option<Line>,
    description: Option<Line>,
    sequence: Line,
    quality: Line,
}

impl InputFormat for Fastq {
    const NAME: &str = "fastq";
    const EXTENSIONS: &[&str] = &["fastq", "fq"];
    const PROJECTS: bool = true;

    fn describe(&self, _: &DescribeRequest) -> Result<Description> {
        let columns = COLUMNS.map(|name| format!("{name} STRING")).join(", ");
        Ok(Description::new(Arc::new(Schema::new(schema::parse(
            &columns,
        )?))))
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let range = request.range.clone();
        let mut lines = file.lines_from(range.clone())?;
        let mut ahead = VecDeque::<Line>::new();
        while range.start > 0
            && !(ahead.len() == 3 && ahead[0].starts_with('@') && ahead[2].starts_with('+'))
        {
            if ahead.len() == 3 {
                ahead.pop_front();
            }
            match lines.next().transpose()? {
                Some(line) if ahead.front().unwrap_or(&line).offset() < range.end => {
                    ahead.push_back(line)
                }
                _ => return request.batches(iter::empty::<Result<Read>>()),
            }
        }
        let mut lines = ahead.into_iter().map(Ok).chain(lines);
        // The first read after the range is parsed too. If it is damaged, the next range would pass
        // over it unseen.
        let mut next = move || {
            Ok(next_read(&file, &mut lines)?
                .filter(|(offset, _)| *offset < range.end)
                .map(|(_, read)| read))
        };
        request.batches(iter::from_fn(move || next().transpose()))
    }

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.starts_with(b"@")
            && head
                .split(|byte| *byte == b'\n')
                .nth(2)
                .is_some_and(|line| line.starts_with(b"+"))
    }
}

/// With its offset.
fn next_read(
    file: &TextFile,
    lines: &mut impl Iterator<Item = Result<Line>>,
) -> Result<Option<(u64, Read)>> {
    let is_blank =
        |line: &Result<Line>| line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty());
    let Some(name) = lines.find(|line| !is_blank(line)).transpose()? else {
        return Ok(None);
    };
    let fault = |line: &Line, why: &dyn Display| file.locate(Error::malformed(why), line.offset());
    if !name.starts_with('@') {
        return Err(fault(&name, &"a read must start with @"));
    }
    let mut next = || {
        lines
            .next()
            .unwrap_or_else(|| Err(fault(&name, &"the file ends inside this read")))
    };
    let sequence = next()?;
    let plus = next()?;
    let quality = next()?;
    if sequence.starts_with(['@', '+']) || !plus.starts_with('+') {
        return Err(fault(
            &sequence,
            &"a read must have one line of bases, and then one that starts with +",
        ));
    }
    if quality.len() != sequence.len() {
        return Err(fault(
            &quality,
            &format_args!(
                "there are {} qualities for {} bases",
                quality.len(),
                sequence.len()
            ),
        ));
    }
    let end = name
        .bytes()
        .position(|byte| byte == b' ' || byte == b'\t')
        .unwrap_or(name.len());
    Ok(Some((
        name.offset(),
        Read {
            id: name.part(1..end),
            description: name.part(end + 1..name.len()),
            sequence,
            quality,
        },
    )))
}

impl OutputFormat for FastqOutput {
    const NAME: &str = Fastq::NAME;
    const EXTENSIONS: &[&str] = Fastq::EXTENSIONS;
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let position = |name| {
            schema
                .fields()
                .iter()
                .position(|field| schema::is_named(field, name))
        };
        match COLUMNS
            .into_iter()
            .map(position)
            .collect::<Option<Vec<_>>>()
        {
            Some(columns) if schema.fields().len() == COLUMNS.len() => {
                Ok(Box::new(Writer { sink, columns }))
            }
            _ => Err(Error::refused(format!(
                "FASTQ holds exactly the columns {}",
                COLUMNS.join(", ")
            ))),
        }
    }
}

struct Writer<'a> {
    sink: Sink<'a>,
    columns: Vec<usize>,
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let texts = self
            .columns
            .iter()
            .map(|&column| schema::convert(batch.column(column), &DataType::Utf8View));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let cells = [0, 1, 2, 3].map(|at| {
                texts[at]
                    .is_valid(row)
                    .then(|| texts[at].as_string_view().value(row))
            });
            let has_line_break = cells
                .iter()
                .flatten()
                .any(|text| text.contains(['\n', '\r']));
            match cells {
                [Some(id), description, Some(bases), Some(quality)]
                    if bases.len() == quality.len()
                        && !(has_line_break
                            || id.contains([' ', '\t'])
                            || bases.starts_with(['@', '+'])) =>
                {
                    let (space, description) = description.map_or(("", ""), |text| (" ", text));
                    writeln!(
                        self.sink,
                        "@{id}{space}{description}\n{bases}\n+\n{quality}"
                    )?;
                }
                _ => {
                    return Err(Error::refused(format!(
                        "this row is not a valid read: {cells:?}"
                    )));
                }
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
