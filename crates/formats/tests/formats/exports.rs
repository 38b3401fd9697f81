//! What banks, surveys, spreadsheets, databases and statistics programs export: it is read rightly, or
//! refused with its line and an option that works.

use fatwood_formats::schema::Unit;

use crate::{
    folder::{Folder, table, table_after_advice},
    split_law::check,
};

/// The type and the values of a column with these cells, in a file with semicolons.
fn column(cells: &[&str]) -> String {
    let rows: String = cells.iter().map(|cell| format!("x;{cell}\n")).collect();
    let whole = table("a.csv", format!("a;b\n{rows}"));
    whole.replace("a STRING,b ", "").replace("|x,", "|")
}

#[test]
fn amounts_are_the_numbers_as_written() {
    for (cells, expected) in [
        (
            &["$9.50", "$1,200.00", "-$3.25", "$-1.00", "0"][..],
            "DOUBLE|9.5|1200.0|-3.25|-1.0|0.0",
        ),
        (
            &["\" $(4.50)\"", "\" $ -   \"", "($2.00)"],
            "DOUBLE|-4.5|0.0|-2.0",
        ),
        (&["9,50 €", "1.200,00 €"], "DOUBLE|9.5|1200.0"),
        (&["CHF 1'234.50", "CHF 7.00"], "DOUBLE|1234.5|7.0"),
        (&["9.5%", "62%", "-1 %"], "DOUBLE|9.5|62.0|-1.0"),
        (&["£5", "£12"], "BIGINT|5|12"),
        (&["+1200,00", "-800,00"], "DOUBLE|1200.0|-800.0"),
        (&["+3", "-2"], "BIGINT|3|-2"),
        (&["12", "−35"], "BIGINT|12|-35"),
        (&["(35)", "120"], "BIGINT|-35|120"),
        (&["12,50-", "3,00"], "DOUBLE|-12.5|3.0"),
        (&["1\u{a0}299,99", "35,00"], "DOUBLE|1299.99|35.0"),
        (&["1 299", "35"], "BIGINT|1299|35"),
        (&["\" 25 \"", "\"8   \""], "BIGINT|25|8"),
        (&["1e+05", "2"], "DOUBLE|100000.0|2.0"),
        (
            &["$12345678901234567.89"],
            "DECIMAL(38,2)|12345678901234567.89",
        ),
        (
            &["9.5", "#DIV/0!", "#WERT!", "\"NA\"", "Err:502"],
            "DOUBLE|9.5||||",
        ),
    ] {
        assert_eq!(column(cells), expected);
    }
}

#[test]
fn telephone_numbers_codes_and_mixed_units_stay_text() {
    for cells in [
        &["+4930123456", "+15551234567"][..],
        &["+4930123456", "5551234"],
        &["612 345 678", "912 345 678"],
        &["+47 912 345 678", "555 123"],
        &["(555)", "(212)"],
        &["$5", "€7"],
        &["9.5%", "0.095"],
        &["12E3", "40E1", "7812"],
        &["CAD 101", "CAD 202"],
        &["$007"],
        &["1.2.10", "1.3.11"],
    ] {
        assert_eq!(column(cells), format!("STRING|{}", cells.join("|")));
    }
}

#[test]
fn a_late_value_in_another_unit_makes_the_column_text() {
    for (early, late) in [("$5", "€5"), ("$5", "5"), ("5551234", "+4930123456")] {
        let content = format!("n\n{}{late}\n", format!("{early}\n").repeat(200_000));
        let found = table("a.csv", content);
        assert!(
            found.starts_with("n STRING") && found.ends_with(late),
            "{late}"
        );
    }
    let two_files = Folder::with(&[("in/1.csv", "n\n$5\n"), ("in/2.csv", "n\n€5\n")]);
    assert_eq!(two_files.table("in").unwrap(), "n STRING|$5|€5");
}

#[test]
fn a_column_keeps_its_unit_unless_it_is_kept_as_text() {
    let folder = || Folder::with(&[("a.csv", "price,share\n$9.50,5 %\n$12.00,7.5 %\n")]);
    let input = folder().open("a.csv").unwrap();
    let fields = input.description().schema.fields().iter();
    let units: Vec<String> = fields
        .map(|field| Unit::of(field).unwrap().spell("-3"))
        .collect();
    assert_eq!(units, ["-$3.00", "-3 %"]);

    assert_eq!(
        folder()
            .option("text_columns", "Price")
            .table("a.csv")
            .unwrap(),
        "price STRING,share DOUBLE|$9.50,5.0|$12.00,7.5"
    );
    assert!(
        folder()
            .option("text_columns", "cost")
            .table("a.csv")
            .is_err()
    );
    assert_eq!(
        folder()
            .option("schema", "price DECIMAL(4,2)")
            .table("a.csv")
            .unwrap(),
        "price DECIMAL(4,2)|9.50|12.00"
    );
    let mixed = Folder::with(&[("a.csv", "price\n$1\n€2\n")]).option("schema", "price INT");
    assert!(
        mixed
            .table("a.csv")
            .unwrap_err()
            .to_string()
            .contains("line 3")
    );
}

#[test]
fn short_years_have_one_pivot_and_no_guessed_order() {
    for (cells, expected) in [
        (
            &["9/30/23", "1/15/69", "1/15/70"][..],
            "DATE|2023-09-30|2069-01-15|1970-01-15",
        ),
        (&["31/01/24", "15/02/24"], "DATE|2024-01-31|2024-02-15"),
        (&["01.02.24", "05.02.24"], "DATE|2024-02-01|2024-02-05"),
        (&["14 Mar 24", "2-Sept-24"], "DATE|2024-03-14|2024-09-02"),
        (
            &["9/22/2023, 12:33 PM", "12/2/2023, 1:05\u{202f}AM"],
            "TIMESTAMP_NTZ|2023-09-22T12:33:00|2023-12-02T01:05:00",
        ),
        (
            &["Thu, 14 Mar 2024 10:00:00 GMT"],
            "TIMESTAMP|2024-03-14T10:00:00Z",
        ),
    ] {
        assert_eq!(column(cells), expected);
    }
    for (content, advice, expected) in [
        ("day\n01/02/03\n", "date_order=mdy", "day DATE|2003-01-02"),
        (
            "day\n24/01/31\n24/02/15\n",
            "date_order=ymd",
            "day DATE|2024-01-31|2024-02-15",
        ),
    ] {
        assert_eq!(
            table_after_advice("a.csv", content, &["line 2"], advice),
            expected
        );
    }
}

#[test]
fn headers_of_numbers_and_tables_without_one_are_told_apart() {
    for (content, expected) in [
        (
            "land,2020-01-22,2020-01-23\nPeru,1,2\n",
            "land STRING,2020-01-22 BIGINT,2020-01-23 BIGINT|Peru,1,2",
        ),
        (
            "land,2021,2020\nPeru,1,2\n",
            "land STRING,2021 BIGINT,2020 BIGINT|Peru,1,2",
        ),
        (
            ",0,1\n0,5.5,6\n1,8.5,9\n",
            "_c0 BIGINT,0 DOUBLE,1 BIGINT|0,5.5,6|1,8.5,9",
        ),
        ("0,1\noak,3\nelm,4\n", "0 STRING,1 BIGINT|oak,3|elm,4"),
        (
            "a,400,410,420\nb,0.5,0.2,0.1\nc,0.1,0.2,0.3\n",
            "a STRING,400 DOUBLE,410 DOUBLE,420 DOUBLE|b,0.5,0.2,0.1|c,0.1,0.2,0.3",
        ),
        (
            "2001,2005\n2003,2007\n",
            "_c0 BIGINT,_c1 BIGINT|2001,2005|2003,2007",
        ),
        (
            "18.09.2017;3\n19.09.2017;4\n",
            "_c0 DATE,_c1 BIGINT|2017-09-18,3|2017-09-19,4",
        ),
        (
            "a,b,c\na,b,d\ne,b,c\n",
            "_c0 STRING,_c1 STRING,_c2 STRING|a,b,c|a,b,d|e,b,c",
        ),
        (
            "Id,Why?,\n,Response,Other\n7,oak,elm\n",
            "Id BIGINT,Why? STRING,Other STRING|7,oak,elm",
        ),
        (
            "1,2,3\n4,5,6\n",
            "_c0 BIGINT,_c1 BIGINT,_c2 BIGINT|1,2,3|4,5,6",
        ),
        (
            "RENT,-£8.00\nPAY,£11.00\n",
            "_c0 STRING,_c1 DOUBLE|RENT,-8.0|PAY,11.0",
        ),
        (
            "\"a\",\"b\"\n\"x\",1,2\n\"y\",3,4\n",
            "_c0 STRING,a BIGINT,b BIGINT|x,1,2|y,3,4",
        ),
        (
            "a\tb\nx\t1\t2\ny\t3\t4\n",
            "_c0 STRING,a BIGINT,b BIGINT|x,1,2|y,3,4",
        ),
    ] {
        assert_eq!(table("a.csv", content), expected);
    }
    for (content, place, advice, expected) in [
        (
            "state,2022\nOhio,-1.5\nUtah,2.5\n",
            "line 1",
            "header=true",
            "state STRING,2022 DOUBLE|Ohio,-1.5|Utah,2.5",
        ),
        (
            "red,big\nblue,big\nred,small\n",
            "line 1",
            "header=false",
            "_c0 STRING,_c1 STRING|red,big|blue,big|red,small",
        ),
        (
            "a,b\nx,9,50\ny,3,20\n",
            "line 2",
            "row_names=true",
            "_c0 STRING,a BIGINT,b BIGINT|x,9,50|y,3,20",
        ),
    ] {
        assert_eq!(
            table_after_advice("a.csv", content, &[place], advice),
            expected
        );
    }
}

const STOCK: &str = "wood STRING,kg BIGINT,day DATE|oak,1,2024-01-31|elm,2,2024-02-01";
const STOCK_ROWS: &str = "oak,1,2024-01-31\nelm,2,2024-02-01\n";

#[test]
fn what_stands_around_a_table_is_no_part_of_it() {
    let long_comment = "# a comment, of which there are many\n".repeat(2000);
    for top in [
        "# logger 7, north field, wet\nwood,kg,day\n",
        "#version 2\nwood,kg,day\n# checked\n",
        &format!("{long_comment}wood,kg,day\n"),
        "Office,,\n,,\nwood,kg,day\n,,\n",
        "Item,,Sum\nOpening,,\"1,000.00\"\n\nwood,kg,day\n",
        "wood,kg,day\nWhich?,How heavy?,When?\n\"{\"\"ImportId\"\":1}\",\"{\"\"ImportId\"\":2}\",\"{\"\"ImportId\"\":3}\"\n",
    ] {
        assert_eq!(table("a.csv", format!("{top}{STOCK_ROWS}")), STOCK, "{top}");
    }
    assert_eq!(table("a.csv", "# x,y\n1,2\n"), "# x BIGINT,y BIGINT|1,2");
    assert_eq!(
        table("a.csv", "Statement\na,b,c,d\n\"\"\n"),
        "a STRING,b STRING,c STRING,d STRING"
    );
    assert_eq!(
        table("a.csv", "tag,n\n#oak,1\n#2,2\n"),
        "tag STRING,n BIGINT|#oak,1|#2,2"
    );
    assert_eq!(
        table("a.csv", "film,year\nAlien,1979\nTotal Recall,1990\n"),
        "film STRING,year BIGINT|Alien,1979|Total Recall,1990"
    );

    for (top, bottom, place, advice) in [
        (
            "wood,kg,day\nWhich,How heavy,When\nQ1,Q2,Q3\n",
            "",
            "line 3",
            "units_row=skip",
        ),
        (
            "a,b,c\n1,2,3\n4,5,6\n\nwood,kg,day\n",
            "",
            "line 5",
            "skip_lines=4",
        ),
        (
            "wood,kg,day\n",
            "\nx,y,z\n1,2,3\n",
            "line 5",
            "skip_last_lines=2",
        ),
        (
            "wood,kg,day\n",
            "\nSouth,,\nwood,kg,day\nash,3,\n",
            "line 6",
            "skip_last_lines=3",
        ),
        (
            "wood,kg,day\n",
            "Stock total,3,\n",
            "line 4",
            "totals_row=skip",
        ),
        ("wood,kg,day\n", "Total,3,,\n", "line 4", "totals_row=skip"),
        (
            "wood,kg,day\n",
            "Total Stock,3,\n",
            "line 4",
            "totals_row=skip",
        ),
        (
            "wood,kg,day\n",
            ",,\n\"Source: the yard, 2024\",,\n",
            "line 5",
            "skip_last_lines=1",
        ),
        (
            "wood,kg,day\n",
            "\nAll rights reserved\nPage 1\n",
            "line 5",
            "skip_last_lines=2",
        ),
    ] {
        let content = format!("{top}{STOCK_ROWS}{bottom}");
        assert_eq!(
            table_after_advice("a.csv", content, &[place], advice),
            STOCK
        );
    }
}

#[test]
fn short_rows_are_padded_only_where_they_are_the_rule() {
    assert_eq!(
        table("a.csv", "id,wood,note\n1,oak\n2,elm,damp\n3,ash\n4,yew"),
        "id BIGINT,wood STRING,note STRING|1,oak,|2,elm,damp|3,ash,|4,yew,"
    );
    let rare = "id,wood,note\n1,oak,dry\n2,elm\n3,ash,dry\n";
    assert_eq!(
        table_after_advice("a.csv", rare, &["line 3"], "short_rows=pad"),
        "id BIGINT,wood STRING,note STRING|1,oak,dry|2,elm,|3,ash,dry"
    );
    let cut = Folder::with(&[("a.csv", "a,b,c,d\n1,2,3\n4,5,6\n7,8,9\n1,2")]);
    assert!(
        cut.table("a.csv")
            .unwrap_err()
            .to_string()
            .contains("line 5")
    );
}

#[test]
fn each_way_of_escaping_keeps_the_split_law() {
    let expected = |texts: [&str; 3]| {
        let numbered = texts.iter().zip(1..);
        numbered
            .map(|(text, id)| vec![format!("{id}"), text.to_string()])
            .collect()
    };
    let spark = "id,text\n1,\"a\\\",\n2,\\\"b\"\n2,\"c\\\\\"\n3,d\\e\n";
    check(
        "a.csv",
        spark.as_bytes(),
        &expected(["a\",\n2,\"b", "c\\", "d\\e"]),
    );
    let dump = "1\ta\\\n2\\\tb\\\\\n2\t\\N\n3\t\"c\\td\\n\n";
    check(
        "a.tsv",
        dump.as_bytes(),
        &expected(["a\n2\tb\\", "", "\"c\td\n"]),
    );
    let spaced = "\"id\", \"text\"\n1,  \"a,\n2, b\"\n2, c\n3, \"\"\"\" \n";
    check(
        "a.csv",
        spaced.as_bytes(),
        &expected(["a,\n2, b", "c", "\""]),
    );
}

#[test]
fn a_backslash_before_a_quote_is_understood_however_late_it_comes() {
    let content = format!(
        "id,text\n{}2,\"say \\\"a,b\\\"\"\n",
        "1,plain\n".repeat(100_000)
    );
    assert!(table("a.csv", content).ends_with("|1,plain|2,say \"a,b\""));
}

#[test]
fn json_as_python_and_javascript_write_it() {
    for (content, expected) in [
        (
            "{\"x\":NaN,\"a\":[1,-Infinity],\"t\":\"NaN\"}\n{\"x\":Infinity,\"a\":[],\"t\":NaN}\n",
            "x DOUBLE,a ARRAY<DOUBLE>,t STRING|NaN,[1.0, -inf],NaN|inf,[],",
        ),
        ("[{\"s\":\n{\"x\":NaN}}]", "s STRUCT<x: DOUBLE>|{x: NaN}"),
        (
            r#"{"t":"\ud83d \\ud83d \ud83c\udf32\udf32"}"#,
            "t STRING|\u{fffd} \\ud83d 🌲\u{fffd}",
        ),
        (
            "[[\"wood\",\"kg\"],\n[\"oak\",7],[\"007\",null]]",
            "wood STRING,kg BIGINT|oak,7|007,",
        ),
        (
            "[[1,\"2\"],[null,null],[3,\"4\"]]",
            "_c0 BIGINT,_c1 STRING|1,2|,|3,4",
        ),
        (
            "[\"wood\",\"kg\"]\n[\"a\\nb\",1.5]\n",
            "wood STRING,kg DOUBLE|a\nb,1.5",
        ),
    ] {
        assert_eq!(table("a.json", content), expected);
    }
    assert!(
        Folder::with(&[("a.jsonl", "{\"x\":1NaN}\n")])
            .table("a.jsonl")
            .is_err()
    );
}

#[test]
fn an_object_over_many_lines_may_be_cut_anywhere_in_a_number() {
    for padding in 0..12 {
        let numbers = "-97.5e+1,".repeat(2000);
        let content = format!("{{\n\"{}\":[{numbers}1]}}", "k".repeat(padding + 1));
        assert!(table("a.json", content).ends_with("-975.0, 1.0]"));
    }
}

#[test]
fn a_web_log_may_have_a_virtual_host_and_raw_quotes() {
    let time = "[01/Jul/2024:00:00:01 +0000]";
    let content = format!(
        "shop.example:443 192.0.2.1 - - {time} \"GET /a\"b HTTP/1.1\" 200 12 \"-\" \"say \"hi\"!\"\n\
         192.0.2.9 - ann lee {time} \"GET / HTTP/1.1\" 404 -\n"
    );
    let found = table("access.log", content);
    let rows: Vec<&str> = found.split('|').skip(1).collect();
    assert!(found.starts_with("virtual_host STRING,host STRING,user STRING,"));
    assert_eq!(
        rows,
        [
            "shop.example:443,192.0.2.1,,2024-07-01T00:00:01Z,GET,/a\"b,HTTP/1.1,200,12,,say \"hi\"!",
            ",192.0.2.9,ann lee,2024-07-01T00:00:01Z,GET,/,HTTP/1.1,404,,,"
        ]
    );
}
