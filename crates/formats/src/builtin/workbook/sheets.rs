//! Opening a workbook, choosing its sheet, and decoding that.

use std::io::{Cursor, Read};

use bytes::Bytes;
use calamine::{Data, DataRef, Dimensions, Reader, SheetType, SheetVisible, Sheets, Xlsx};

use super::{
    COMPOUND_FILE, Merged, Workbook, ZIP,
    area::Position,
    merges,
    rows::{Rows, is_empty},
    xlsx,
};
use crate::{Error, Result, Source, lines::is_text};

/// No workbook is larger than this, as it is stored.
const MAX_BYTES: u64 = 2 << 30;
/// A workbook may expand to this size, or else to [`MAX_EXPANSION`] times its own.
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;
const MAX_EXPANSION: u64 = 200;

/// One sheet, decoded.
pub(super) struct Sheet {
    pub name: String,
    pub grid: Bytes,
    /// The first formula that has no stored value, as when a program has written it.
    pub first_uncomputed: Option<Position>,
}

/// A workbook that is open.
struct Book {
    sheets: Sheets<Cursor<Bytes>>,
    /// The members of its archive. An `.xls` file has none.
    members: Vec<Source>,
}

impl Sheet {
    /// Decodes the sheet of `file` that `options` choose.
    pub fn decode(file: &Source, options: &Workbook) -> Result<Self> {
        let mut book = Book::open(file)?;
        let name = match &options.sheet {
            Some(chosen) => book.sheet_called(chosen)?,
            None => book.only_sheet()?,
        };
        let in_sheet = |error: Error| Error::new(error.kind(), format!("sheet '{name}': {error}"));
        book.decode(&name, options).map_err(in_sheet)
    }
}

pub(super) fn unreadable(cause: impl Into<calamine::Error>) -> Error {
    let cause = cause.into().to_string();
    if cause.contains("password") {
        return Error::refused("the workbook is encrypted; save it without its password");
    }
    Error::malformed(format!("the workbook is truncated or corrupt ({cause})"))
}

impl Book {
    /// Opens `file` as the kind of workbook that its content shows, whatever its name.
    fn open(file: &Source) -> Result<Self> {
        let mut bytes = Vec::new();
        file.stream(0)?
            .take(MAX_BYTES + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::refused("a workbook of over 2 GiB is not read"));
        }
        let bytes = Bytes::from(bytes);
        let content = Cursor::new(bytes.clone());

        if bytes.starts_with(COMPOUND_FILE) {
            let sheets = match calamine::Xls::new(content.clone()) {
                Ok(book) => Sheets::Xls(book),
                Err(_) if matches!(Xlsx::new(content), Err(calamine::XlsxError::Password)) => {
                    return Err(unreadable(calamine::XlsxError::Password));
                }
                Err(cause) => return Err(unreadable(cause)),
            };
            return Ok(Self {
                sheets,
                members: Vec::new(),
            });
        }
        if !bytes.starts_with(ZIP) {
            return Err(not_a_workbook(&bytes));
        }

        let members = file.with_content(bytes.clone()).files()?;
        let sizes = members.iter().map(|member| member.info().size);
        let size = sizes.fold(0, u64::saturating_add);
        if size > ALWAYS_ALLOWED_BYTES.max(MAX_EXPANSION * bytes.len() as u64) {
            return Err(Error::refused(format!(
                "the workbook would expand to over {MAX_EXPANSION} times its size"
            )));
        }
        let has = |name: &str| {
            members
                .iter()
                .any(|member| member.info().path.ends_with(name))
        };
        let sheets = if has("/workbook.bin") {
            Sheets::Xlsb(calamine::Xlsb::new(content).map_err(unreadable)?)
        } else if has("/content.xml") {
            Sheets::Ods(calamine::Ods::new(content).map_err(unreadable)?)
        } else {
            Sheets::Xlsx(Xlsx::new(content).map_err(unreadable)?)
        };
        Ok(Self { sheets, members })
    }

    /// The sheet that has the `chosen` name, in any case, or else that number.
    fn sheet_called(&self, chosen: &str) -> Result<String> {
        let names = self.sheets.sheet_names();
        let folded = |name: &str| name.trim().to_lowercase();
        let by_name = names.iter().find(|name| *name == chosen);
        let by_name = by_name.or_else(|| names.iter().find(|name| folded(name) == folded(chosen)));
        let by_number = || names.get(chosen.parse::<usize>().ok()?.checked_sub(1)?);
        by_name.or_else(by_number).cloned().ok_or_else(|| {
            Error::refused(format!(
                "it has no sheet '{chosen}'; the sheets are '{}'",
                names.join("', '")
            ))
        })
    }

    /// The one sheet that has data. Hidden sheets count only if no other has any.
    fn only_sheet(&mut self) -> Result<String> {
        let mut worksheets = self.sheets.sheets_metadata().to_vec();
        worksheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
        let first = worksheets
            .first()
            .ok_or_else(|| Error::refused("it has no sheet of cells"))?;
        let first_name = first.name.clone();
        if worksheets.len() == 1 {
            return Ok(first_name);
        }

        let mut with_data = Vec::new();
        for sheet in worksheets {
            if self.has_data(&sheet.name)? {
                with_data.push(sheet);
            }
        }
        if with_data
            .iter()
            .any(|sheet| sheet.visible == SheetVisible::Visible)
        {
            with_data.retain(|sheet| sheet.visible == SheetVisible::Visible);
        }
        let names: Vec<String> = with_data.into_iter().map(|sheet| sheet.name).collect();
        match &names[..] {
            [] => Ok(first_name),
            [only] => Ok(only.clone()),
            several => Err(Error::refused(format!(
                "it has data in the sheets '{}'; set the option sheet to one of them",
                several.join("', '")
            ))),
        }
    }

    fn has_data(&mut self, name: &str) -> Result<bool> {
        let Sheets::Xlsx(book) = &mut self.sheets else {
            let cells = self.sheets.worksheet_range(name).map_err(unreadable)?;
            return Ok(cells
                .used_cells()
                .any(|(_, _, value)| !is_empty(&borrowed(value))));
        };
        let mut cells = book.worksheet_cells_reader(name).map_err(unreadable)?;
        while let Some(cell) = cells.next_cell().map_err(unreadable)? {
            if !is_empty(cell.get_value()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn decode(&mut self, name: &str, options: &Workbook) -> Result<Sheet> {
        if let Sheets::Xlsx(book) = &mut self.sheets {
            return xlsx::decode(book, &self.members, name, options);
        }

        let areas = if options.merged == Merged::Fill {
            self.merged_areas(name)?
        } else {
            Vec::new()
        };
        let cells = self.sheets.worksheet_range(name).map_err(unreadable)?;
        let (top, left) = cells.start().unwrap_or_default();
        let mut rows = Rows::new(options.range.clone(), areas);
        for (row, column, value) in cells.used_cells() {
            rows.add((top + row as u32, left + column as u32), borrowed(value))?;
        }
        Ok(Sheet {
            name: name.to_owned(),
            grid: rows.finish()?,
            first_uncomputed: None,
        })
    }

    fn merged_areas(&mut self, name: &str) -> Result<Vec<Dimensions>> {
        match &mut self.sheets {
            Sheets::Xls(book) => book.merge_cells_by_sheet_name(name).map_err(unreadable),
            Sheets::Xlsx(book) => book.merge_cells_by_sheet_name(name).map_err(unreadable),
            Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(name).map_err(unreadable),
            Sheets::Ods(_) => {
                // Embedded charts have such a file too, in folders of their own.
                let is_content = |member: &&Source| member.info().path.ends_with("/content.xml");
                let contents = self.members.iter().filter(is_content);
                let content = contents.min_by_key(|member| member.info().path.len());
                content.map_or(Ok(Vec::new()), |content| merges::in_ods(content, name))
            }
        }
    }
}

/// Programs often give the extension `.xls` to HTML, XML or tab-separated text.
fn not_a_workbook(content: &[u8]) -> Error {
    let head = &content[..content.len().min(1024)];
    let is_text = is_text(head) || encoding_rs::Encoding::for_bom(head).is_some();
    Error::refused(match head.iter().find(|byte| byte.is_ascii_graphic()) {
        Some(b'<') if is_text => {
            "this is HTML or XML, and not a workbook; open it in a spreadsheet, and save it as .xlsx"
        }
        Some(_) if is_text => {
            "this is text, and not a workbook; name its format (on the command line, with \
             --input-format csv)"
        }
        _ => "this is not a workbook",
    })
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}
