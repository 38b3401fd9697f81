//! The columns of some CSV files, matched by name, and the notation that each has in each file.

use std::{collections::HashMap, sync::Arc};

use arrow_schema::{FieldRef, Schema};

use super::{Csv, CsvOptions, boundary::DEFAULT_REACH, layout::Layout, names, records::Records};
use crate::{
    Depth, DescribeRequest, Description, Result,
    cells::{self, Candidates, Cells, Evidence, Notation},
    lines::TextFile,
};

/// The key, in the schema's metadata, of a length that no record exceeds.
pub(super) const REACH: &str = "csv.reach";
/// The key of the delimiter that the columns' usual notations go with. It is there if some file has
/// not been looked at.
const USUAL_DELIMITER: &str = "csv.delimiter";
/// How much a reader looks at to find the notations of such a file.
const GLANCE: u64 = 16 << 10;

pub(super) fn describe(
    format: Csv,
    options: &CsvOptions,
    request: &DescribeRequest,
) -> Result<Description> {
    let given = request.given.as_deref();
    let mut columns = Vec::<(String, Evidence)>::new();
    let mut paths = Vec::new();
    let mut first_layout = None;
    let mut reach = DEFAULT_REACH;
    let seen = request.sample(|source, tally| {
        let file = TextFile::open_to_describe(source, &options.text)?;
        let layout = Layout::of(format, &file, options, given)?;
        if !layout.names.is_empty() {
            first_layout.get_or_insert(layout.clone());
        }
        let records = Records::new(file, layout.clone(), 0..u64::MAX, reach)?;
        let found = look(records, &layout, options, given, |rows, bytes| {
            reach = reach.max(bytes as u64);
            tally.add(rows, bytes)
        })?;
        let known = names::positions(&layout.names, columns.iter().map(|(name, _)| &**name));
        let known: HashMap<usize, usize> = known
            .into_iter()
            .zip(0..)
            .filter_map(|(at, to)| Some((at?, to)))
            .collect();
        for (position, candidates) in found.into_iter().enumerate() {
            let column = known.get(&position).copied().unwrap_or_else(|| {
                columns.push((layout.names[position].clone(), Evidence::default()));
                columns.len() - 1
            });
            columns[column]
                .1
                .add(paths.len(), layout.dialect.delimiter, candidates);
        }
        paths.push(source.info().path.clone());
        Ok(())
    })?;
    let Some(layout) = first_layout else {
        let mut whole = request.clone();
        whole.depth = Depth::Whole;
        return match request.depth == Depth::Sample && !seen.is_everything {
            true => describe(format, options, &whole),
            false => Ok(cells::describe([], &seen, Default::default())),
        };
    };
    let delimiter = layout.dialect.delimiter;
    let mut metadata = HashMap::from([(REACH.to_owned(), reach.to_string())]);
    if seen.skipped_files || request.depth == Depth::SomeFiles {
        metadata.insert(USUAL_DELIMITER.to_owned(), delimiter.to_string());
    }
    let inferred_type = |(name, evidence): (String, Evidence)| {
        (name, evidence.inferred_type(delimiter, seen.is_everything))
    };
    let columns: Vec<_> = columns.into_iter().map(inferred_type).collect();
    for (name, inferred_type) in &columns {
        metadata.extend(
            inferred_type
                .exceptions
                .iter()
                .map(|&(file, own)| (exception(name, &paths[file]), own.name())),
        );
    }
    let mut description = cells::describe(columns, &seen, metadata);
    let dialect = [
        (
            "delimiter".to_owned(),
            format!("{:?}", char::from(delimiter)),
        ),
        (
            "quote".to_owned(),
            layout
                .dialect
                .quote
                .map_or("none".to_owned(), |quote| char::from(quote).to_string()),
        ),
        ("header".to_owned(), layout.has_header.to_string()),
    ];
    description.details.splice(..0, dialect);
    Ok(description)
}

/// The key of the notation that a column has in one file.
fn exception(column: &str, path: &str) -> String {
    format!("{} in {path}", Notation::key(column))
}

/// The candidates for each column of one file. `goes_on` is told the rows and bytes of each block.
fn look(
    mut records: Records,
    layout: &Layout,
    options: &CsvOptions,
    given: Option<&Schema>,
    mut goes_on: impl FnMut(usize, usize) -> bool,
) -> Result<Vec<Candidates>> {
    let blank = Candidates::new(&options.cells);
    let mut buffer = Vec::new();
    let mut columns: Vec<Candidates> = layout
        .names
        .iter()
        .map(|name| blank.for_column(name, given))
        .collect();
    while let Some(block) = records.next_block()? {
        for (position, column) in columns.iter_mut().enumerate() {
            column.add_all(
                &options.cells.respelled(&block, None),
                position,
                &mut buffer,
            );
        }
        if !goes_on(block.len(), block.byte_length()) {
            break;
        }
    }
    if layout.dialect.delimiter == b';' {
        Candidates::share_decimal_mark(&mut columns);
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
) -> Result<Vec<Option<(usize, Notation)>>> {
    let source = file.source();
    let delimiter = layout.dialect.delimiter;
    let is_usual = table
        .metadata()
        .get(USUAL_DELIMITER)
        .map(|usual| *usual == delimiter.to_string());
    let positions = names::positions(
        &layout.names,
        table.fields().iter().map(|field| &**field.name()),
    );
    let glance = || {
        let own = |(field, at): (&FieldRef, &Option<usize>)| {
            Some((**field).clone().with_name(&layout.names[(*at)?]))
        };
        let own = Schema::new(
            table
                .fields()
                .iter()
                .zip(&positions)
                .filter_map(own)
                .collect::<Vec<_>>(),
        );
        let file = TextFile::open_to_describe(source, &options.text)?;
        let records = Records::new(
            file,
            layout.clone(),
            0..layout.data_start + GLANCE,
            u64::MAX,
        )?;
        look(records, layout, options, Some(&own), |_, _| true)
    };
    let own = is_usual
        .filter(|is_usual| has_fixed_types || !is_usual)
        .map(|_| source.memo(glance))
        .transpose()?;
    let column = |(field, position): (&FieldRef, &Option<usize>)| {
        let position = (*position)?;
        let usual = Notation::of(table, field.name());
        let own = own
            .as_ref()
            .map(|own| &own[position])
            .filter(|_| !field.data_type().is_string());
        let own = own
            .filter(|own| is_usual == Some(false) || !own.allows(usual))
            .map(|own| own.notation(delimiter));
        let known = Notation::stored(table, &exception(field.name(), &source.info().path));
        Some((position, known.or(own).unwrap_or(usual)))
    };
    Ok(table.fields().iter().zip(&positions).map(column).collect())
}
