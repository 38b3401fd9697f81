//! Logs: a record on each line, whose columns are the named groups of a regular expression.

use std::{
    iter,
    ops::Range,
    sync::{Arc, LazyLock},
};

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Batches, Cuts, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Seen,
    Source,
    cells::{self, Buffers, Candidates, Cell, CellOptions, Cells, FileColumn, Notation},
    lines::{self, Lines, TextFile, TextOptions},
    schema::is_named,
};

/// The pattern of a web server's common or combined format, which may start with a virtual host. A
/// request that is not a method, a path and a protocol is kept whole, as the path. Old servers do not
/// escape a quote in a request, a referer or an agent, so each of those ends at the first quote after
/// which the rest of the line fits.
const WEB: &str = r#"(?x)
    (?:(?<virtual_host>[^\ ]*[^\ ,])\ )??
    (?<host>(?:[^\ ]+,\ )*[^\ ]+) \ (?:-|[^\ .:]+) \ (?<user>[^\[]+?) \ \[(?<time>[0-9]{2}/[^\]]+)\]
    \ "(?:(?<method>[A-Z][A-Z_-]*)\ )? (?<path>(?:[^\\]|\\.)*?)
    (?:\ (?<protocol>[A-Z]+/[0-9.]+))?"
    \ (?<status>[0-9]{3}|-) \ (?<bytes>[0-9]+|-)
    (?:\ "(?<referer>(?:[^\\]|\\.)*?)" \ "(?<agent>(?:[^\\]|\\.)*?)")?
    (?:\ +(?<extra>[^\ ].*?))? \ *"#;
/// The groups of [`WEB`] that are columns only if some line has them: the virtual host, and whatever
/// follows the combined format's fields.
const OPTIONAL: [&str; 2] = ["virtual_host", "extra"];

/// The input format `log`.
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

/// The regular expression that each line must match.
#[derive(Clone)]
struct Pattern {
    regex: Regex,
    /// Whether the expression is [`WEB`], whose columns have fixed types.
    is_web: bool,
}

impl Pattern {
    /// Compiles `pattern` so that it must match a whole line.
    fn compile(pattern: &str) -> Result<Regex> {
        let invalid = |cause| Error::refused(format!("the option pattern is invalid: {cause}"));
        // The pattern must be valid by itself, and not only inside the anchors.
        Regex::new(pattern).map_err(invalid)?;
        RegexBuilder::new(&format!("^(?:{pattern})$"))
            .build()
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

    /// The pattern that the options of `log` ask for.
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
        if pattern.groups().next().is_none() {
            let why = "the option pattern has no named group; write each column as (?<name>…)";
            return Err(Error::refused(why));
        }
        Ok(pattern)
    }

    /// The error for a line that does not match.
    fn mismatch(&self) -> Error {
        let expected = if self.is_web {
            "a web server's common or combined format"
        } else {
            "the pattern"
        };
        Error::malformed(format!(
            "the line does not match {expected}; \
             set the option pattern, or rejects to skip such lines"
        ))
    }

    /// The number and the name of each group that is a column only if some line has it.
    fn optional_groups(&self) -> impl Iterator<Item = (usize, &str)> {
        self.groups()
            .filter(|(_, name)| self.is_web && OPTIONAL.contains(name))
    }

    /// The number and the name of each named group.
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
    /// The number of groups in the pattern, counting group 0.
    groups: usize,
    /// For each line, the place in `text` of each group. Group 0 is the line.
    places: Vec<Option<Range<usize>>>,
    /// Where `text` starts in the file.
    offset: u64,
}

impl Matches {
    /// Matches the next block of `lines`, and rejects those that do not match.
    fn next(lines: &mut Lines, file: &TextFile, pattern: &Pattern) -> Result<Option<Self>> {
        let Some((text, offset)) = lines.next_block()? else {
            return Ok(None);
        };
        let text = text.to_owned();

        let mut captures = pattern.regex.capture_locations();
        let mut places = Vec::new();
        for (start, line) in lines::split(&text).filter(|(_, line)| !line.trim_ascii().is_empty()) {
            let line_offset = offset + start as u64;
            if pattern.regex.captures_read(&mut captures, line).is_some() {
                places.extend((0..captures.len()).map(|group| {
                    let (from, to) = captures.get(group)?;
                    Some(start + from..start + to)
                }));
            } else if !lines.excuses(line_offset + line.len() as u64) {
                file.reject(pattern.mismatch(), line_offset, line.as_bytes())?;
            }
        }
        Ok(Some(Self {
            text,
            groups: captures.len(),
            places,
            offset,
        }))
    }

    /// Skips the line of `record`, or returns `error` with that line's number.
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

    /// The first record in which `group` has matched.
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

    /// Any of the first three lines may be a web server's, since the first may have been cut by a
    /// rotation.
    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        let head = String::from_utf8_lossy(head);
        let mut first = head.lines().filter(|line| !line.trim().is_empty()).take(3);
        first.any(|line| line.contains("] \"") && Pattern::web().regex.is_match(line))
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let pattern = Pattern::of(self)?;
        let given = &request.given;
        let names: Vec<&str> = pattern.groups().map(|(_, name)| name).collect();
        self.cells.check_text_columns(&names)?;
        let mut buffers = Buffers::default();
        let mut unseen: Vec<(usize, &str)> = pattern.optional_groups().collect();
        let mut columns: Vec<_> = pattern
            .groups()
            .map(|(_, name)| {
                (
                    name.to_owned(),
                    Candidates::new(&self.cells, name, given.as_deref()),
                )
            })
            .collect();

        let seen = request.sample(|source, tally| {
            let file = TextFile::open_to_describe(source, &self.text)?;
            let mut lines = Lines::new(file.clone(), 0..u64::MAX)?;
            while let Some(block) = Matches::next(&mut lines, &file, &pattern)? {
                if !pattern.is_web {
                    let cells = self.cells.respelled(&block, None);
                    for ((group, _), (_, candidates)) in pattern.groups().zip(&mut columns) {
                        candidates.add_all(&cells, group, &mut buffers);
                    }
                }
                unseen.retain(|&(group, _)| block.first_with(group).is_none());
                if !tally.add(block.len(), block.text.len()) {
                    break;
                }
            }
            Ok(())
        })?;

        if pattern.is_web {
            return Ok(describe_web(&pattern, &unseen, &seen));
        }
        let columns = columns
            .into_iter()
            .map(|(name, candidates)| (name, candidates.inferred_type(seen.is_everything)));
        Ok(cells::describe(columns, &seen, Default::default()))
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
            Some(FileColumn {
                position: group,
                notation: Notation::of(&full_schema, field.name()),
            })
        };
        let columns: Vec<_> = schema.fields().iter().map(column).collect();
        let options = self.cells.clone();
        let dates = cells::temporal_positions(&schema, &columns);
        let has_fixed_types = is_schema_given || pattern.is_web;
        let wants_all = !is_schema_given && schema.fields().len() == full_schema.fields().len();
        let missed_groups: Vec<usize> = pattern
            .optional_groups()
            .filter(|(_, name)| wants_all && full_schema.index_of(name).is_err())
            .map(|(group, _)| group)
            .collect();

        let mut lines = Lines::new(file.clone(), request.range.clone())?;
        let mut next_batch = move || {
            let Some(block) = Matches::next(&mut lines, &file, &pattern)? else {
                return Ok(None);
            };
            if let Some(record) = missed_groups
                .iter()
                .find_map(|&group| block.first_with(group))
            {
                let why = "this line has more fields than those before it";
                block.reject(&file, record, Error::schema_conflict(why))?;
            }
            let mut reject = |record, _, error| block.reject(&file, record, error);
            let cells = options.respelled(&block, Some(&dates));
            cells::batch(&cells, &schema, &columns, has_fixed_types, &mut reject).map(Some)
        };
        Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
    }
}

/// Describes a web server's log. `unseen` are the optional groups that no line of the sample has.
fn describe_web(pattern: &Pattern, unseen: &[(usize, &str)], seen: &Seen) -> Description {
    let field = |name: &str| {
        let data_type = match name {
            "time" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            "status" | "bytes" => DataType::Int64,
            _ => DataType::Utf8View,
        };
        Field::new(name, data_type, true)
    };
    let fields: Vec<Field> = pattern
        .groups()
        .filter(|group| !unseen.contains(group))
        .map(|(_, name)| field(name))
        .collect();

    let mut description = Description::new(Arc::new(Schema::new(fields)));
    description.rows = Some(seen.estimated_rows);
    description.may_lack_columns = !unseen.is_empty() && !seen.is_everything;
    description
}
