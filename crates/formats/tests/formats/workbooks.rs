//! Workbooks that another library has written, and those that fatwood writes.

use std::{io::Cursor, sync::Arc};

use arrow_array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use calamine::{Data, Reader, Xlsx};
use fatwood_formats::{Registry, Result, internal::Options};
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};

use crate::folder::{Folder, table, table_after_advice, zip};

const STOCK: &str = "wood STRING,code STRING,kg DOUBLE,day DATE,dry BOOLEAN\
                     |oak\n\"a\\n\",123,1.5,2024-01-31,true|élm,124,20.0,1900-03-01,false";

/// Writes [`STOCK`] with its header's first cell at `row` and `column`.
fn write_stock(sheet: &mut Worksheet, row: u32, column: u16) {
    let date = Format::new().set_num_format("d/m/yy");
    sheet
        .write_row(row, column, ["wood", "code", "kg", "day", "dry"])
        .unwrap();
    for (row, wood, code, kg, day) in [
        (row + 1, "oak\n\"a\\n\"", "123", "1.5", "2024-01-31"),
        (row + 2, "élm", "124", "20", "1900-03-01"),
    ] {
        let day = ExcelDateTime::parse_from_str(day).unwrap();
        sheet.write_row(row, column, [wood, code]).unwrap();
        sheet
            .write(row, column + 2, Formula::new("=1+1").set_result(kg))
            .unwrap();
        sheet
            .write_with_format(row, column + 3, &day, &date)
            .unwrap();
        sheet.write(row, column + 4, code == "123").unwrap();
    }
}

fn workbook(fill: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut book = Workbook::new();
    fill(&mut book);
    book.save_to_buffer().unwrap()
}

pub fn stock_list() -> Vec<u8> {
    workbook(|book| write_stock(book.add_worksheet(), 0, 0))
}

#[test]
fn cells_keep_their_types_whatever_the_file_is_called() {
    for name in ["a.xlsx", "a.XLS", "download"] {
        assert_eq!(table(name, stock_list()), STOCK);
    }
    let folder = Folder::with(&[("in/1.xlsx", stock_list()), ("in/~$1.xlsx", vec![0])]);
    assert_eq!(folder.table("in").unwrap(), STOCK);
}

#[test]
fn titles_and_totals_are_handled_as_in_csv() {
    let book = workbook(|book| {
        let sheet = book.add_worksheet();
        sheet
            .merge_range(1, 2, 1, 6, "Stock list", &Format::new())
            .unwrap();
        write_stock(sheet, 3, 2);
        sheet
            .write(6, 2, "Total")
            .unwrap()
            .write(6, 4, 21.5)
            .unwrap();
    });
    assert_eq!(
        table_after_advice("a.xlsx", &book, &["line 7"], "totals_row=skip"),
        STOCK
    );
    let in_range = Folder::with(&[("a.xlsx", &book)]).option("range", "$D$4:e6");
    assert_eq!(
        in_range.table("a.xlsx").unwrap(),
        "code STRING,kg DOUBLE|123,1.5|124,20.0"
    );
}

#[test]
fn errors_and_formulas_that_were_never_computed_are_null() {
    let book = |results: [&str; 2]| {
        workbook(|book| {
            let sheet = book.add_worksheet();
            sheet.write_row(0, 0, ["kg", "twice"]).unwrap();
            for (row, result) in (1..).zip(results) {
                sheet.write(row, 0, row).unwrap();
                sheet
                    .write(row, 1, Formula::new("=A2*2").set_result(result))
                    .unwrap();
            }
        })
    };
    // Without a result, this library stores a zero.
    assert_eq!(
        table("a.xlsx", book(["", ""])),
        "kg BIGINT,twice STRING|1,|2,"
    );
    assert_eq!(
        table("a.xlsx", book(["0", "4"])),
        "kg BIGINT,twice BIGINT|1,0|2,4"
    );

    let with_error = workbook(|book| {
        let sheet = book.add_worksheet();
        sheet.write(0, 0, "kg").unwrap().write(1, 0, 7).unwrap();
        sheet
            .write(2, 0, Formula::new("=NA()").set_result("#N/A"))
            .unwrap();
        sheet
            .write(1, 1, Formula::new("=1/0").set_result("#DIV/0!"))
            .unwrap();
    });
    assert_eq!(table("a.xlsx", with_error), "kg BIGINT|7|");
}

#[test]
fn of_several_sheets_with_data_the_user_chooses() {
    let book = |hides_notes: bool| {
        workbook(|book| {
            book.add_worksheet().set_name("Empty").unwrap();
            write_stock(book.add_worksheet().set_name("Stock").unwrap(), 0, 0);
            let notes = book.add_worksheet().set_name("Notes").unwrap();
            notes.set_hidden(hides_notes).write(0, 0, "note").unwrap();
        })
    };
    assert_eq!(
        table_after_advice("a.xlsx", book(false), &["'Notes'"], "sheet=Stock"),
        STOCK
    );
    assert_eq!(table("a.xlsx", book(true)), STOCK);
    let chosen = |sheet| {
        Folder::with(&[("a.xlsx", book(false))])
            .option("sheet", sheet)
            .table("a.xlsx")
    };
    assert_eq!(chosen("2").unwrap(), STOCK);
    assert!(
        chosen("Stok")
            .unwrap_err()
            .to_string()
            .contains("'Empty', 'Stock', 'Notes'")
    );
}

#[test]
fn a_merged_cell_gives_its_value_to_each_of_its_rows() {
    let book = workbook(|book| {
        let sheet = book.add_worksheet();
        sheet.write_row(0, 0, ["yard", "kg"]).unwrap();
        sheet
            .merge_range(1, 0, 2, 0, "north", &Format::new())
            .unwrap();
        sheet
            .write(3, 0, "south")
            .unwrap()
            .write_column(1, 1, [1, 2, 3])
            .unwrap();
    });
    assert_eq!(
        table("a.xlsx", &book),
        "yard STRING,kg BIGINT|north,1|north,2|south,3"
    );
    let first_only = Folder::with(&[("a.xlsx", &book)]).option("merged", "first");
    assert_eq!(
        first_only.table("a.xlsx").unwrap(),
        "yard STRING,kg BIGINT|north,1|,2|south,3"
    );
}

#[test]
fn an_ods_file_has_merged_cells_times_and_dates() {
    let cell = |kind: &str, attributes: &str, text: &str| {
        format!(
            r#"<table:table-cell office:value-type="{kind}" {attributes}><text:p>{text}</text:p></table:table-cell>"#
        )
    };
    let rows = [
        cell("string", "", "yard") + &cell("string", "", "at"),
        cell("string", r#"table:number-rows-spanned="2""#, "north")
            + &cell("time", r#"office:time-value="PT09H30M00S""#, ""),
        "<table:covered-table-cell/>".to_owned()
            + &cell("time", r#"office:time-value="PT26H00M01.5S""#, ""),
    ];
    let rows = rows
        .map(|row| format!("<table:table-row>{row}</table:table-row>"))
        .concat();
    let content = format!(
        r#"<office:document-content><office:body><office:spreadsheet><table:table table:name="A">{rows}</table:table></office:spreadsheet></office:body></office:document-content>"#
    );
    let book = zip(&[
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", &content),
    ]);
    assert_eq!(
        table("a.ods", book),
        "yard STRING,at STRING|north,09:30:00|north,26:00:01.500"
    );
}

#[test]
fn what_only_has_a_workbooks_name_is_named() {
    for (content, cause) in [
        ("<html><table>", "HTML"),
        ("a\tb\n1\t2\n", "--input-format"),
    ] {
        let error = Folder::with(&[("a.xls", content)])
            .table("a.xls")
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let error = Folder::with(&[("a.csv", stock_list())])
        .table("a.csv")
        .unwrap_err();
    assert!(error.to_string().contains(".xlsx"), "{error}");
}

fn written(column: ArrayRef) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_from_iter([("=name", column)])?;
    let mut bytes = Vec::new();
    let format = Registry::default().output("xlsx")?;
    let mut writer = format.writer(batch.schema(), &Options::default(), &mut bytes)?;
    writer.write(&batch)?;
    writer.finish()?;
    Ok(bytes)
}

/// The cells under the header, as `calamine` reads them.
fn written_cells(column: ArrayRef) -> Vec<Data> {
    let mut book = Xlsx::new(Cursor::new(written(column).unwrap())).unwrap();
    assert!(book.worksheet_formula("Sheet1").unwrap().is_empty());
    let cells = book.worksheet_range("Sheet1").unwrap();
    cells.rows().skip(1).map(|row| row[0].clone()).collect()
}

#[test]
fn no_written_value_is_changed_or_made_a_formula() {
    let texts = ["=1+1", "007", " a\r\n_x0041_\u{1} "];
    assert_eq!(
        written_cells(Arc::new(StringArray::from(texts.to_vec()))),
        texts.map(Data::from)
    );

    let numbers = Arc::new(Int64Array::from(vec![
        999_999_999_999_999,
        1_234_567_890_123_456_789,
    ]));
    assert_eq!(
        written_cells(numbers.clone()),
        [
            Data::Float(999_999_999_999_999.0),
            "1234567890123456789".into()
        ]
    );
    assert_eq!(
        table("a.xlsx", written(numbers).unwrap()),
        "=name BIGINT|999999999999999|1234567890123456789"
    );

    let days = Arc::new(Date32Array::from(vec![19_753, -30_000]));
    assert!(matches!(
        written_cells(days.clone())[..],
        [Data::DateTime(_), Data::String(_)]
    ));
    assert_eq!(
        table("a.xlsx", written(days).unwrap()),
        "=name DATE|2024-01-31|1887-11-12"
    );
}

#[test]
fn what_a_sheet_cannot_hold_is_refused() {
    let long = written(Arc::new(StringArray::from(vec![
        "a".into(),
        "x".repeat(32_768),
    ])));
    let message = long.unwrap_err().to_string();
    assert!(
        message.contains("row 2, column =name") && message.contains("32,767"),
        "{message}"
    );
    let many = written(Arc::new(Int64Array::from(vec![0; 1 << 20])));
    assert!(many.unwrap_err().to_string().contains("1,048,575 rows"));
}
