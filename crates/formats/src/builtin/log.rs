//! Logs: a record on each line, whose columns are the named groups of a regular expression.

use std::{iter, ops::Range, sync::Arc, sync::LazyLock};

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    cells::{self, Candidates, Cell, CellOptions, Cells, Notation},
    lines::{self, Lines, TextFile, TextOptions},
    schema::is_named,
};

/// A request that is not a method, a path and a protocol is kept whole, as the path.
const WEB: &str = r#"(?x)
    (?<host>[^\ ]+) \ [^\ ]+ \ (?<user>[^\[]+?) \ \[(?<time>[0-9]{2}/[^\]]+)\]
    \ "(?:(?<method>[A-Z][A-Z_-]*)\ )? (?<path>(?:[^"\\]|\\.)*?) (?:\ (?<protocol>[A-Z]+/[0-9.]+))?"
    \ (?<status>[0-9]{3}|-) \ (?<bytes>[0-9]+|-)
    (?:\ "(?<referer>(?:[^"\\]|\\.)*)" \ "(?<agent>(?:[^"\\]|\\.)*)")? (?:\ +(?<extra>[^\ ].*?))? \ *"#;
/// Whatever follows the combined format's fields. It is a column only if some line has it.
const EXTRA: &str = "extra";

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Log {
    /// A regular expression with groups such as (?<name>…). Without it: a web server's common or
    /// combined format
    pattern: Option<String>,
    #[serde(flatten)]
    cells: CellOptions,
    #[serde(flatten)]
    text: TextOptions,
}

#[derive(Clone)]
struct Pattern {
    regex: Regex,
    is_web: bool,
}

impl Pattern {
    /// It must match a whole line.
    fn compile(pattern: &str) -> Result<Regex> {
        let invalid = |cause| Error::refused(format!("the option pattern is invalid: {cause}"));
        Regex::new(pattern)
            .and_then(|_| RegexBuilder::new(&format!("^(?:{pattern})$")).build())
            .map_err(invalid)
    }

    fn web() -> Self {
        static REGEX: LazyLock<Regex> =
            LazyLock::new(|| Pattern::compile(WEB).expect("it is valid"));
        Self {
            regex: REGEX.clone(),
            is_web: true,
        }
    }

    fn of(log: &Log) -> Result<Self> {
        let is_custom =
            |pattern: &String| !matches!(&*pattern.to_lowercase(), "common" | "combined");
        let Some(pattern) = log.pattern.clone().filter(is_custom) else {
            return Ok(Self::web());
        };
        let pattern = Self {
            regex: Self::compile(&pattern)?,
            is_web: false,
        };
        let why = "the option pattern has no named group; write each column as (?<name>…)";
        if pattern.groups().next().is_none() {
            Err(Error::refused(why))
        } else {
            Ok(pattern)
        }
    }

    fn groups(&self) -> impl Iterator<Item = (usize, &str)> {
        self.regex
            .capture_names()
            .enumerate()
            .filter_map(|(group, name)| Some((group, name?)))
    }
}

/// The lines of a block that match.
struct Matches {
    text: String,
    groups: usize,
    /// For each line, the place of each group. Group 0 is the line.
    places: Vec<Option<Range<usize>>>,
    offset: u64,
}

impl Matches {
    fn next(lines: &mut Lines, file: &TextFile, pattern: &Pattern) -> Result<Option<Self>> {
        let Some((text, offset)) = lines
            .next_block()?
            .map(|(text, offset)| (text.to_owned(), offset))
        else {
            return Ok(None);
        };
        let mut found = pattern.regex.capture_locations();
        let mut places = Vec::new();
        for (start, line) in lines::split(&text).filter(|(_, line)| !line.trim_ascii().is_empty()) {
            let place = offset + start as u64;
            if pattern.regex.captures_read(&mut found, line).is_some() {
                places.extend(
                    (0..found.len())
                        .map(|group| found.get(group).map(|(from, to)| start + from..start + to)),
                );
            } else if !lines.excuses(place + line.len() as u64) {
                let expected = if pattern.is_web {
                    "a web server's common or combined format"
                } else {
                    "the pattern"
                };
                let why = format!(
                    "the line does not match {expected}; set the option pattern, or rejects to skip such lines"
                );
                file.reject(Error::malformed(why), place, line.as_bytes())?;
            }
        }
        Ok(Some(Self {
            text,
            groups: found.len(),
            places,
            offset,
        }))
    }

    fn reject(&self, file: &TextFile, record: usize, error: Error) -> Result<()> {
        let line = self.places[record * self.groups]
            .clone()
            .unwrap_or_default();
        file.reject(
            error,
            self.offset + line.start as u64,
            self.text[line].as_bytes(),
        )
    }

    fn first_with(&self, group: usize) -> Option<usize> {
        (0..self.len()).find(|record| self.places[record * self.groups + group].is_some())
    }
}

// SAFETY: each cell is empty, or a `str` that is sliced from `text` with the usual check of
// character boundaries.
unsafe impl Cells for Matches {
    fn len(&self) -> usize {
        self.places.len() / self.groups
    }

    fn width(&self) -> usize {
        self.groups
    }

    fn cell(&self, record: usize, group: usize) -> Cell<'_> {
        let text = self.places[record * self.groups + group]
            .clone()
            .map(|place| &self.text[place])
            .filter(|text| *text != "-");
        Cell {
            text: text.unwrap_or_default().as_bytes().into(),
            is_quoted: text == Some(""),
        }
    }
}

impl InputFormat for Log {
    const NAME: &str = "log";
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    /// The first line may have been cut by a rotation.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let head = String::from_utf8_lossy(head);
        let mut first = head.lines().filter(|line| !line.trim().is_empty()).take(3);
        first.any(|line| line.contains("] \"") && Pattern::web().regex.is_match(line))
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let pattern = Pattern::of(self)?;
        let given = &request.given;
        let mut buffer = Vec::new();
        let blank = Candidates::new(&self.cells);
        let mut has_extra = false;
        let mut columns: Vec<_> = pattern
            .groups()
            .map(|(_, name)| (name.to_owned(), blank.for_column(name, given.as_deref())))
            .collect();
        let seen = request.sample(|source, tally| {
            let file = TextFile::open_to_describe(source, &self.text)?;
            let mut lines = Lines::new(file.clone(), 0..u64::MAX)?;
            while let Some(block) = Matches::next(&mut lines, &file, &pattern)? {
                for ((group, _), (_, candidates)) in pattern
                    .groups()
                    .zip(&mut columns)
                    .filter(|_| !pattern.is_web)
                {
                    candidates.add_all(&self.cells.respelled(&block, None), group, &mut buffer);
                }
                has_extra |= block.first_with(block.groups - 1).is_some();
                if !tally.add(block.len(), block.text.len()) {
                    break;
                }
            }
            Ok(())
        })?;
        if !pattern.is_web {
            let columns = columns
                .into_iter()
                .map(|(name, candidates)| (name, candidates.inferred_type(seen.is_everything)));
            return Ok(cells::describe(columns, &seen, Default::default()));
        }
        let field = |(_, name): (usize, &str)| match name {
            "time" => Field::new(
                name,
                DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
                true,
            ),
            "status" | "bytes" => Field::new(name, DataType::Int64, true),
            _ => Field::new(name, DataType::Utf8View, true),
        };
        let fields: Vec<Field> = pattern
            .groups()
            .filter(|(_, name)| has_extra || *name != EXTRA)
            .map(field)
            .collect();
        let mut found = Description::new(Arc::new(Schema::new(fields)));
        (found.rows, found.may_lack_columns) =
            (Some(seen.estimated_rows), !has_extra && !seen.is_everything);
        Ok(found)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        Ok(TextFile::open(file, &self.text)?.cuts())
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let file = TextFile::open(file, &self.text)?;
        let pattern = Pattern::of(self)?;
        let ReadRequest {
            schema,
            full_schema,
            is_schema_given,
            ..
        } = request.clone();
        let column = |field: &Arc<Field>| {
            let (group, _) = pattern.groups().find(|(_, name)| is_named(field, name))?;
            Some((group, Notation::of(&full_schema, field.name())))
        };
        let columns: Vec<_> = schema.fields().iter().map(column).collect();
        let options = self.cells.clone();
        let dates = cells::dates(&schema, &columns);
        let wants_all = !is_schema_given && schema.fields().len() == full_schema.fields().len();
        let would_miss_extra = pattern.is_web && wants_all && full_schema.index_of(EXTRA).is_err();
        let mut lines = Lines::new(file.clone(), request.range.clone())?;
        let mut next_batch = move || {
            let Some(block) = Matches::next(&mut lines, &file, &pattern)? else {
                return Ok(None);
            };
            if let Some(record) = would_miss_extra
                .then(|| block.first_with(block.groups - 1))
                .flatten()
            {
                block.reject(
                    &file,
                    record,
                    Error::schema_conflict("this line has more fields than those before it"),
                )?;
            }
            let mut reject = |record, _, error| block.reject(&file, record, error);
            let cells = options.respelled(&block, Some(&dates));
            cells::batch(
                &cells,
                &schema,
                &columns,
                is_schema_given || pattern.is_web,
                &mut reject,
            )
            .map(Some)
        };
        Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
    }
}
