//! FASTQ: DNA reads of four lines each. They are `@` and a name, the bases, `+`, and a quality
//! character for each base.
//!
//! A quality line may start with `@` too, so that alone does not show where a read starts. But two
//! lines after a name comes `+`, and two lines after qualities come the next read's bases, which
//! never start with that.

use std::{array, collections::VecDeque, io::Write, iter, sync::Arc};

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

/// One DNA read, which is one row.
#[derive(Serialize)]
struct Read {
    /// The byte of the file at which the read starts. It is not a column.
    #[serde(skip)]
    offset: u64,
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
        let fields = schema::parse(&columns)?;
        Ok(Description::new(Arc::new(Schema::new(fields))))
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let range = request.range.clone();
        let mut lines = file.lines_from(range.clone())?;

        // Any range but the first may start in the middle of a read.
        let mut first_lines = VecDeque::new();
        if range.start > 0 {
            match seek_first_read(&mut lines, range.end)? {
                Some(lines_taken) => first_lines = lines_taken,
                None => return request.batches(iter::empty::<Result<Read>>()),
            }
        }
        let mut lines = first_lines.into_iter().map(Ok).chain(lines);

        // The first read after the range is parsed too. If it is damaged, the next range would pass
        // over it unseen.
        let reads = iter::from_fn(move || match next_read(&file, &mut lines) {
            Ok(Some(read)) if read.offset >= range.end => None,
            outcome => outcome.transpose(),
        });
        request.batches(reads)
    }

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        if !head.starts_with(b"@") {
            return false;
        }
        let third_line = head.split(|byte| *byte == b'\n').nth(2);
        third_line.is_some_and(|line| line.starts_with(b"+"))
    }
}

/// Skips lines until a read starts, and returns the three lines of it that were taken to find out.
///
/// Returns `None` if no read starts before the offset `end`.
fn seek_first_read(
    lines: &mut impl Iterator<Item = Result<Line>>,
    end: u64,
) -> Result<Option<VecDeque<Line>>> {
    let mut window = VecDeque::new();
    for line in lines {
        window.push_back(line?);
        if window[0].offset() >= end {
            break;
        }
        if window.len() == 3 {
            if window[0].starts_with('@') && window[2].starts_with('+') {
                return Ok(Some(window));
            }
            window.pop_front();
        }
    }
    Ok(None)
}

/// Parses the next four lines as a read, after any blank lines. Returns `None` at the file's end.
fn next_read(
    file: &TextFile,
    lines: &mut impl Iterator<Item = Result<Line>>,
) -> Result<Option<Read>> {
    let malformed = |line: &Line, why: &str| file.locate(Error::malformed(why), line.offset());

    let name = loop {
        let Some(line) = lines.next().transpose()? else {
            return Ok(None);
        };
        if !line.trim_ascii().is_empty() {
            break line;
        }
    };
    if !name.starts_with('@') {
        return Err(malformed(&name, "a read must start with @"));
    }

    let mut next_line = || match lines.next() {
        Some(line) => line,
        None => Err(malformed(&name, "the file ends inside this read")),
    };
    let sequence = next_line()?;
    let plus = next_line()?;
    let quality = next_line()?;
    if sequence.starts_with(['@', '+']) || !plus.starts_with('+') {
        let why = "a read must have one line of bases, and then one that starts with +";
        return Err(malformed(&sequence, why));
    }
    if quality.len() != sequence.len() {
        let why = format!(
            "there are {} qualities for {} bases",
            quality.len(),
            sequence.len()
        );
        return Err(malformed(&quality, &why));
    }

    // The id ends at the first space or tab, and the rest of the line is the description.
    let id_end = name
        .bytes()
        .position(|byte| byte == b' ' || byte == b'\t')
        .unwrap_or(name.len());
    Ok(Some(Read {
        offset: name.offset(),
        id: name.part(1..id_end),
        description: name.part(id_end + 1..name.len()),
        sequence,
        quality,
    }))
}

impl OutputFormat for FastqOutput {
    const NAME: &str = Fastq::NAME;
    const EXTENSIONS: &[&str] = Fastq::EXTENSIONS;
    const HAS_INDEPENDENT_ROWS: bool = true;

    fn writer<'a>(&self, schema: SchemaRef, sink: Sink<'a>) -> Result<Box<dyn BatchWriter + 'a>> {
        let fields = schema.fields();
        let position_of = |name| {
            fields
                .iter()
                .position(|field| schema::is_named(field, name))
        };
        let positions: Option<Vec<usize>> = COLUMNS.into_iter().map(position_of).collect();
        match positions {
            Some(positions) if fields.len() == COLUMNS.len() => {
                Ok(Box::new(Writer { sink, positions }))
            }
            _ => Err(Error::refused(format!(
                "FASTQ holds exactly the columns {}",
                COLUMNS.join(", ")
            ))),
        }
    }
}

/// Writes each row as the four lines of a read.
struct Writer<'a> {
    sink: Sink<'a>,
    /// The position in a batch of each of [`COLUMNS`].
    positions: Vec<usize>,
}

impl Writer<'_> {
    /// Writes one row, whose cells are in the order of [`COLUMNS`]. Refuses a row that would not be
    /// read back as it is.
    fn write_row(&mut self, cells: [Option<&str>; 4]) -> Result<()> {
        let invalid = || Error::refused(format!("this row is not a valid read: {cells:?}"));
        let [Some(id), description, Some(bases), Some(quality)] = cells else {
            return Err(invalid());
        };
        let has_line_break = cells
            .iter()
            .flatten()
            .any(|text| text.contains(['\n', '\r']));
        if has_line_break
            || bases.len() != quality.len()
            || id.contains([' ', '\t'])
            || bases.starts_with(['@', '+'])
        {
            return Err(invalid());
        }

        match description {
            Some(description) => writeln!(self.sink, "@{id} {description}\n{bases}\n+\n{quality}")?,
            None => writeln!(self.sink, "@{id}\n{bases}\n+\n{quality}")?,
        }
        Ok(())
    }
}

impl BatchWriter for Writer<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut columns = Vec::new();
        for &position in &self.positions {
            columns.push(schema::convert(
                batch.column(position),
                &DataType::Utf8View,
            )?);
        }
        for row in 0..batch.num_rows() {
            let cells = array::from_fn(|index| {
                let column = columns[index].as_string_view();
                column.is_valid(row).then(|| column.value(row))
            });
            self.write_row(cells)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
