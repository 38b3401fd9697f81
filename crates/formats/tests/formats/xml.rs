//! XML: the columns that Spark would give, and no entity from outside.

use crate::folder::{Folder, table, table_after_advice};

pub const BOOKS: &str = r#"<?xml version="1.0"?>
<shelf xmlns="urn:a">
  <book id="007"><title>Oak &amp; <![CDATA[<elm>]]>&#233;</title><price unit="kg">9.5</price><tag>a</tag><tag>b</tag></book>
  <!-- none is lent -->
  <book id="8"><title/><price>12</price><day>2024-01-31</day></book>
  <book id="9"><tag>c</tag></book>
</shelf>"#;

#[test]
fn attributes_children_and_repeats_become_columns() {
    let expected = "_id STRING,title STRING,price STRUCT<_unit: STRING, _VALUE: DOUBLE>,\
                    tag ARRAY<STRING>,day DATE\
                    |007,Oak & <elm>é,{_unit: kg, _VALUE: 9.5},[a, b],\
                    |8,,{_unit: , _VALUE: 12.0},,2024-01-31|9,,,[c],";
    assert_eq!(table("a.xml", BOOKS), expected);
    assert_eq!(table("download", BOOKS), expected);

    let given = Folder::with(&[("a.xml", BOOKS)]).option("schema", "_ID INT, price FLOAT");
    assert_eq!(
        given.table("a.xml").unwrap(),
        "_ID INT,price FLOAT|7,9.5|8,12.0|9,"
    );
}

#[test]
fn rows_that_are_not_plain_are_asked_for() {
    let feed = "<feed><title>t</title><item><n>1</n></item><item><n>2</n></item></feed>";
    assert_eq!(
        table_after_advice("a.xml", feed, &[], "rowTag=item"),
        "n BIGINT|1|2"
    );

    let late = format!(
        "<a>{}\n<c><n>2</n></c></a>",
        "<b><n>1</n></b>".repeat(80_000)
    );
    assert_eq!(
        table_after_advice("a.xml", late, &["line 2"], "rowTag=c"),
        "n BIGINT|2"
    );

    let misspelt = Folder::with(&[("a.xml", feed)]).option("rowTag", "Item");
    assert!(
        misspelt
            .table("a.xml")
            .unwrap_err()
            .to_string()
            .contains("'Item'")
    );
    assert_eq!(
        table("a.xml", "<a><b><n>1</n><m>x</m></b></a>"),
        "n BIGINT,m STRING|1,x"
    );
}

#[test]
fn what_comes_after_the_sample_widens_the_columns() {
    let early = "<r><n>1</n></r>".repeat(40_000);
    for (late, columns, row) in [
        ("<n>0.5</n>", "n DOUBLE", "0.5"),
        ("<n>2</n><n>3</n>", "n ARRAY<BIGINT>", "[2, 3]"),
        (
            "<n a=\"x\">2</n>",
            "n STRUCT<_a: STRING, _VALUE: BIGINT>",
            "{_a: x, _VALUE: 2}",
        ),
        ("<m>x</m>", "n BIGINT,m STRING", ",x"),
    ] {
        let found = table("a.xml", format!("<a>{early}<r>{late}</r></a>"));
        assert!(
            found.starts_with(&format!("{columns}|")) && found.ends_with(&format!("|{row}")),
            "{late}"
        );
    }
}

#[test]
fn the_declared_encoding_is_heeded() {
    let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><a><r><w>\xe9lm</w></r></a>";
    assert_eq!(table("a.xml", latin), "w STRING|élm");
    let text = "\u{feff}<?xml version='1.0' encoding='UTF-16'?><a><r><w>élm</w></r></a>";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(table("a.xml", utf16), "w STRING|élm");
}

#[test]
fn entities_damage_and_excess_are_refused_at_their_line() {
    let deep = format!("<a>\n{}", "<b>".repeat(200));
    for (content, cause) in [
        (
            "<!DOCTYPE a [<!ENTITY e SYSTEM \"secret.txt\">]>\n<a><r><n>&e;</n></r></a>",
            "&e;",
        ),
        ("<a><r><n>1</n></r>\n<r><n>2</n></r>", "truncated"),
        ("<a>\n<r><n>1</m></r></a>", "invalid XML"),
        (&deep, "nested"),
    ] {
        let folder = Folder::with(&[("a.xml", content), ("secret.txt", "hidden")]);
        let message = folder.table("a.xml").unwrap_err().to_string();
        assert!(
            message.contains(cause) && message.contains("line 2"),
            "{message}"
        );
    }
    let long = format!("<a><r><n>{}</n></r></a>", "x".repeat(3 << 20));
    let limited = Folder::with(&[("a.xml", long)]).option("max_record_size", "1MiB");
    assert!(
        limited
            .table("a.xml")
            .unwrap_err()
            .to_string()
            .contains("max_record_size")
    );
}
