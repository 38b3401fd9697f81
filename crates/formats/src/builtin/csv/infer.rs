//! The columns of some CSV files, matched by name, and the notation that each has in each file.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow_schema::{Field, Schema};

use super::{
    CsvOptions, Flavor,
    boundary::DEFAULT_REACH,
    dialect::Escaping,
    layout::Layout,
    records::{BACKSLASH_CONFLICT, Records},
};
use crate::{
    Depth, DescribeRequest, Description, Result, Seen, Source, Tally,
    cells::{self, Buffers, Candidates, Cells, Evidence, FileColumn, Notation},
    lines::TextFile,
    schema::match_names,
};

/// The key, in the schema's metadata, of a length that no record exceeds.
pub(super) const REACH: &str = "csv.reach";
/// The key of the delimiter that the columns' usual notations go with. It is there if some file has
/// not been looked at.
const USUAL_DELIMITER: &str = "csv.delimiter";
/// A key that is there if the files escape their quotes with backslashes, and their heads do not show it.
pub(super) const HAS_BACKSLASHES: &str = "csv.backslashes";
/// How much a reader looks at to find the notations of a file that inference has not seen.
const GLANCE_BYTES: u64 = 16 << 10;

/// Infers the columns and their types from the files that `request` samples.
pub(super) fn describe(
    flavor: Flavor,
    options: &CsvOptions,
    request: &DescribeRequest,
) -> Result<Description> {
    let mut metadata = HashMap::new();
    let (files, seen) = match scan_files(flavor, options, request) {
        Err(error) if error.to_string().ends_with(BACKSLASH_CONFLICT) => {
            metadata.insert(HAS_BACKSLASHES.to_owned(), String::new());
            let options = CsvOptions {
                escape: Some(Escaping::Backslash),
                ..options.clone()
            };
            scan_files(flavor, &options, request)?
        }
        scanned => scanned?,
    };
    let mut columns = Vec::new();
    let mut paths = Vec::new();
    let mut first_layout = None;
    let mut reach = DEFAULT_REACH;
    for mut file in files {
        if !file.layout.names.is_empty() {
            first_layout.get_or_insert(file.layout.clone());
        }
        reach = reach.max(file.longest_block);
        settle_decimal_mark(&mut file.candidates, &file.layout);
        if options.quoted_text {
            file.candidates
                .iter_mut()
                .for_each(Candidates::keep_quoted_text);
        }
        add_file(&mut columns, paths.len(), &file.layout, file.candidates);
        paths.push(file.path);
    }

    let Some(layout) = first_layout else {
        // The sample had no rows, but other files may have some.
        if request.depth == Depth::Sample && !seen.is_everything {
            let mut whole = request.clone();
            whole.depth = Depth::Whole;
            return describe(flavor, options, &whole);
        }
        return Ok(cells::describe([], &seen, HashMap::new()));
    };

    let delimiter = layout.dialect.delimiter;
    metadata.insert(REACH.to_owned(), reach.to_string());
    if seen.skipped_files || request.depth == Depth::SomeFiles {
        metadata.insert(USUAL_DELIMITER.to_owned(), delimiter.to_string());
    }
    let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
    options.table.cells.check_text_columns(&names)?;

    let mut inferred_types = Vec::new();
    for TableColumn { name, evidence } in columns {
        let inferred_type = evidence.inferred_type(delimiter, seen.is_everything);
        for exception in &inferred_type.exceptions {
            let key = exception_key(&name, &paths[exception.file]);
            metadata.insert(key, exception.notation.name());
        }
        inferred_types.push((name, inferred_type));
    }

    let mut description = cells::describe(inferred_types, &seen, metadata);
    description.details.splice(..0, layout_details(&layout));
    Ok(description)
}

/// What the records of one file, or of a range of it, have shown.
struct Scanned {
    path: String,
    layout: Arc<Layout>,
    /// The candidates for each of the file's columns.
    candidates: Vec<Candidates>,
    /// A length that none of the records exceeds.
    longest_block: u64,
}

impl Scanned {
    /// What this range and a `later` one of the same file show together.
    fn and(mut self, later: Self) -> Self {
        for (own, other) in self.candidates.iter_mut().zip(&later.candidates) {
            *own = own.and(other);
        }
        self.longest_block = self.longest_block.max(later.longest_block);
        self
    }
}

/// Looks at as much of each file as `request` asks for.
fn scan_files(
    flavor: Flavor,
    options: &CsvOptions,
    request: &DescribeRequest,
) -> Result<(Vec<Scanned>, Seen)> {
    let given = request.given.as_deref();
    let scan = |source: &Source, range: Range<u64>, tally: &mut Tally| {
        let file = TextFile::open_to_describe(source, &options.text)?;
        let layout = Layout::of(flavor, &file, options, given)?;
        let records = Records::new(file, layout.clone(), range, DEFAULT_REACH)?;
        let mut longest_block = 0;
        let candidates = scan_candidates(records, &layout, options, given, |rows, bytes| {
            longest_block = longest_block.max(bytes as u64);
            tally.add(rows, bytes)
        })?;
        Ok(Scanned {
            path: source.info().path.clone(),
            layout,
            candidates,
            longest_block,
        })
    };

    let cuts = |source: &Source| Ok(TextFile::open(source, &options.text)?.cuts());
    if let Some((by_file, seen)) = request.in_ranges(cuts, scan) {
        let joined = |ranges: Vec<Scanned>| ranges.into_iter().reduce(Scanned::and);
        return Ok((by_file.into_iter().filter_map(joined).collect(), seen));
    }
    let mut files = Vec::new();
    let seen = request.sample(|source, tally| {
        files.push(scan(source, 0..u64::MAX, tally)?);
        Ok(())
    })?;
    Ok((files, seen))
}

/// Lets the `columns` of a file with semicolons that show its decimal mark decide for the others.
fn settle_decimal_mark(columns: &mut [Candidates], layout: &Layout) {
    if layout.dialect.delimiter == b';' {
        Candidates::share_decimal_mark(columns);
    }
}

/// A column of the table, and what the files so far have shown of it.
struct TableColumn {
    name: String,
    evidence: Evidence,
}

/// Adds the `candidates` of each column of the file with the number `file` to the table's column of
/// that name, which is appended if it is new.
fn add_file(
    columns: &mut Vec<TableColumn>,
    file: usize,
    layout: &Layout,
    candidates: Vec<Candidates>,
) {
    let positions = match_names(&layout.names, columns.iter().map(|column| &*column.name));
    let index_by_position: HashMap<usize, usize> = positions
        .into_iter()
        .enumerate()
        .filter_map(|(index, position)| Some((position?, index)))
        .collect();
    for (position, candidates) in candidates.into_iter().enumerate() {
        let index = match index_by_position.get(&position) {
            Some(&index) => index,
            None => {
                columns.push(TableColumn {
                    name: layout.names[position].clone(),
                    evidence: Evidence::default(),
                });
                columns.len() - 1
            }
        };
        columns[index]
            .evidence
            .add(file, layout.dialect.delimiter, candidates);
    }
}

/// What was detected of a file's layout, for people to read.
fn layout_details(layout: &Layout) -> Vec<(String, String)> {
    let delimiter = char::from(layout.dialect.delimiter);
    let quote = match layout.dialect.quote {
        Some(quote) => char::from(quote).to_string(),
        None => "none".to_owned(),
    };
    let mut details = vec![
        ("delimiter".to_owned(), format!("{delimiter:?}")),
        ("quote".to_owned(), quote),
        ("header".to_owned(), layout.has_header.to_string()),
    ];
    match layout.dialect.escaping {
        Escaping::Quote => {}
        Escaping::Backslash => details.push(("escape".to_owned(), "backslash".to_owned())),
        Escaping::Dump => details.push(("escape".to_owned(), "dump".to_owned())),
    }
    if layout.title_rows > 0 {
        details.push(("title rows".to_owned(), layout.title_rows.to_string()));
    }
    details
}

/// The key of the notation that a column has in one file.
fn exception_key(column: &str, path: &str) -> String {
    format!("{} in {path}", Notation::key(column))
}

/// The candidates for each column of one file. `wants_more` is told the rows and bytes of each
/// block, and returns false to stop.
fn scan_candidates(
    mut records: Records,
    layout: &Layout,
    options: &CsvOptions,
    given: Option<&Schema>,
    mut wants_more: impl FnMut(usize, usize) -> bool,
) -> Result<Vec<Candidates>> {
    let mut buffers = Buffers::default();
    let mut columns: Vec<Candidates> = layout
        .names
        .iter()
        .map(|name| Candidates::new(&options.table.cells, name, given))
        .collect();
    while let Some(block) = records.next_block()? {
        let cells = options.table.cells.respelled(&block, None);
        for (position, column) in columns.iter_mut().enumerate() {
            column.add_all(&cells, position, &mut buffers);
        }
        if !wants_more(block.len(), block.byte_length()) {
            break;
        }
    }
    Ok(columns)
}

/// For each column of the `table`, its position in this file and its notation there.
///
/// A file that inference has not seen may have its own notations. Where no schema conflict would
/// bring them to light, because a value reads in both or the types are fixed, its first rows
/// decide.
pub(super) fn columns_in(
    file: &TextFile,
    layout: &Arc<Layout>,
    options: &CsvOptions,
    table: &Schema,
    has_fixed_types: bool,
) -> Result<Vec<Option<FileColumn>>> {
    let source = file.source();
    let delimiter = layout.dialect.delimiter;
    let table_names = table.fields().iter().map(|field| &**field.name());
    let positions = match_names(&layout.names, table_names);

    // The metadata has a usual delimiter only if inference has not seen every file.
    let usual_delimiter = table.metadata().get(USUAL_DELIMITER);
    let has_other_delimiter = usual_delimiter.is_some_and(|usual| *usual != delimiter.to_string());
    let glanced = if has_other_delimiter || (has_fixed_types && usual_delimiter.is_some()) {
        Some(source.memo(|| glance(source, layout, options, table, &positions))?)
    } else {
        None
    };

    let notation_of = |field: &Field, position: usize| {
        let key = exception_key(field.name(), &source.info().path);
        if let Some(exception) = Notation::stored(table, &key) {
            return exception;
        }
        let usual = Notation::of(table, field.name());
        if let Some(glanced) = &glanced
            && !field.data_type().is_string()
            && (has_other_delimiter || !glanced[position].allows(usual))
        {
            return glanced[position].notation(delimiter);
        }
        usual
    };
    let columns = table
        .fields()
        .iter()
        .zip(positions)
        .map(|(field, position)| {
            let position = position?;
            Some(FileColumn {
                position,
                notation: notation_of(field, position),
            })
        });
    Ok(columns.collect())
}

/// The candidates for each column of a file, from its first rows and for the types of the `table`.
/// `positions` says where the file has each column of the table.
fn glance(
    source: &Source,
    layout: &Arc<Layout>,
    options: &CsvOptions,
    table: &Schema,
    positions: &[Option<usize>],
) -> Result<Vec<Candidates>> {
    let mut fields = Vec::new();
    for (field, position) in table.fields().iter().zip(positions) {
        if let Some(position) = *position {
            fields.push(Field::clone(field).with_name(&layout.names[position]));
        }
    }
    let given = Schema::new(fields);

    let file = TextFile::open_to_describe(source, &options.text)?;
    let first_rows = 0..layout.data_start + GLANCE_BYTES;
    let records = Records::new(file, layout.clone(), first_rows, u64::MAX)?;
    let mut candidates = scan_candidates(records, layout, options, Some(&given), |_, _| true)?;
    settle_decimal_mark(&mut candidates, layout);
    Ok(candidates)
}
