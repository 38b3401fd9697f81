//! Merged cells. A workbook stores their value in the first cell of their area alone.

use std::{cmp::Reverse, io::BufReader};

use calamine::{DataRef, Dimensions};
use quick_xml::{
    XmlVersion,
    events::{BytesStart, Event},
};

use crate::{Error, Result, Source};

/// The cells of one row that have values, each after its column, from left to right.
pub(super) type Cells<'a> = Vec<(u32, DataRef<'a>)>;

/// The merged areas of a sheet, while its rows are gone through from the top.
pub(super) struct Merges<'a> {
    /// The areas that start in later rows, with the next one last.
    later: Vec<Dimensions>,
    /// The areas that have started, each with its value.
    open: Vec<(Dimensions, DataRef<'a>)>,
}

impl<'a> Merges<'a> {
    pub fn new(mut areas: Vec<Dimensions>) -> Self {
        areas.sort_by_key(|area| Reverse(area.start));
        Self {
            later: areas,
            open: Vec::new(),
        }
    }

    /// Adds the cells of `row` that lie in a merged area to those that have values.
    ///
    /// A row with nothing but merged cells is a title or a heading. It is not filled from left to right,
    /// which would make it look like a header or a record.
    pub fn fill(&mut self, row: u32, cells: &mut Cells<'a>) {
        let place_of = |cells: &Cells, column| cells.binary_search_by_key(&column, |cell| cell.0);
        let mut merged_values = 0;
        while let Some(area) = self.later.pop_if(|area| area.start.0 <= row) {
            if area.start.0 == row
                && let Ok(place) = place_of(cells, area.start.1)
            {
                self.open.push((area, cells[place].1.clone()));
                merged_values += 1;
            }
        }
        self.open.retain(|(area, _)| area.end.0 >= row);

        let has_own_value = cells.len() > merged_values;
        for (area, value) in &self.open {
            let last = if has_own_value {
                area.end.1
            } else {
                area.start.1
            };
            for column in area.start.1..=last.min(MAX_COLUMN) {
                if let Err(place) = place_of(cells, column) {
                    cells.insert(place, (column, value.clone()));
                }
            }
        }
    }
}

/// The last column that a sheet can have.
const MAX_COLUMN: u32 = 16_383;

/// The merged areas of one sheet of an `.ods` file, of which `calamine` does not tell. `content` is its
/// `content.xml`.
pub(super) fn in_ods(content: &Source, sheet: &str) -> Result<Vec<Dimensions>> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(content.stream(0)?));
    reader.config_mut().expand_empty_elements = true;
    let mut areas = Vec::new();
    let mut buffer = Vec::new();
    let mut is_in_sheet = false;
    let (mut row, mut next_row, mut column) = (0_u32, 0_u32, 0_u32);
    loop {
        buffer.clear();
        let element = match reader
            .read_event_into(&mut buffer)
            .map_err(Error::malformed)?
        {
            Event::Start(element) => element,
            Event::Eof => return Ok(areas),
            _ => continue,
        };
        let count = |name| {
            let number = attribute(&element, name).and_then(|text| text.parse().ok());
            number.unwrap_or(1_u32).max(1)
        };
        match element.name().0 {
            "table:table" => {
                is_in_sheet = attribute(&element, "table:name").as_deref() == Some(sheet)
            }
            "table:table-row" if is_in_sheet => {
                (row, column) = (next_row, 0);
                next_row = row.saturating_add(count("table:number-rows-repeated"));
            }
            "table:table-cell" | "table:covered-table-cell" if is_in_sheet => {
                let end = (
                    row.saturating_add(count("table:number-rows-spanned") - 1),
                    column.saturating_add(count("table:number-columns-spanned") - 1),
                );
                if end != (row, column) {
                    areas.push(Dimensions::new((row, column), end));
                }
                column = column.saturating_add(count("table:number-columns-repeated"));
            }
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let attribute = element.try_get_attribute(name).ok()??;
    Some(
        attribute
            .normalized_value(XmlVersion::Implicit1_0)
            .ok()?
            .into_owned(),
    )
}
