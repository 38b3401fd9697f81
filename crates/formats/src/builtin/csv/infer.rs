//! The columns of some CSV files, matched by name.

use indexmap::IndexMap;

use super::{Csv, CsvOptions, boundary::DEFAULT_REACH, layout::Layout, records::Records};
use crate::{
    Depth, DescribeRequest, Description, Result,
    cells::{self, Candidates, Cells},
    lines::TextFile,
};

/// The key, in the schema's metadata, of a length that no record exceeds.
pub(super) const REACH: &str = "csv.reach";

pub(super) fn describe(format: Csv, options: &CsvOptions, request: &DescribeRequest) -> Result<Description> {
    let (blank, given) = (Candidates::new(&options.cells), request.given.as_deref());
    let mut columns: IndexMap<String, (String, Candidates)> = IndexMap::new();
    let (mut first_layout, mut reach, mut buffer) = (None, DEFAULT_REACH, Vec::new());
    let seen = request.sample(|source, tally| {
        let file = TextFile::open_to_describe(source, &options.text)?;
        let layout = Layout::of(format, &file, options, given)?;
        let mut column_of = |name: &String| {
            let entry = columns.entry(name.to_lowercase());
            let index = entry.index();
            entry.or_insert_with(|| (name.clone(), blank.for_column(name, given)));
            index
        };
        let indexes: Vec<usize> = layout.names.iter().map(&mut column_of).collect();
        if !indexes.is_empty() {
            first_layout.get_or_insert(layout.clone());
        }
        let mut records = Records::new(file, layout, 0..u64::MAX, reach)?;
        while let Some(block) = records.next_block()? {
            reach = reach.max(block.byte_length() as u64);
            for (position, &index) in indexes.iter().enumerate() {
                columns[index].1.add_all(&block, position, &mut buffer);
            }
            if !tally.add(block.len(), block.byte_length()) {
                break;
            }
        }
        Ok(())
    })?;
    let Some(layout) = first_layout else {
        let mut whole = request.clone();
        whole.depth = Depth::Whole;
        return match request.depth == Depth::Sample && !seen.is_everything {
            true => describe(format, options, &whole),
            false => Ok(cells::describe([], format.delimiter(), &seen, Default::default())),
        };
    };
    let metadata = [(REACH.to_owned(), reach.to_string())].into();
    let mut description = cells::describe(columns.into_values(), layout.dialect.delimiter, &seen, metadata);
    let dialect = [
        ("delimiter".to_owned(), format!("{:?}", char::from(layout.dialect.delimiter))),
        ("quote".to_owned(), layout.dialect.quote.map_or("none".to_owned(), |quote| char::from(quote).to_string())),
        ("header".to_owned(), layout.has_header.to_string()),
    ];
    description.details.splice(..0, dialect);
    Ok(description)
}
