//! Files as people really save them give the clean file's rows, and no value is changed.

use fatwood_formats::{Depth, Files, Registry};

use crate::folder::{Folder, gzip};

const CLEAN: &str = "id BIGINT,wood STRING,kg DOUBLE|1,oak,1.5|2,élm,20.25|3,ash,";

#[test]
fn each_way_of_saving_one_table() {
    let plain = "id,wood,kg\n1,oak,1.5\n2,élm,20.25\n3,ash,\n";
    let utf16 = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        plain.to_owned(),
        format!("\u{feff}{plain}"),
        plain.replace('\n', "\r"),
        plain.replace('\n', "\r\n").trim_end().to_owned(),
        plain.replace('\n', "\n\n  \n,,\n"),
        plain.replace(',', " , "),
        plain.replace('\n', ",\n"),
        plain.replace(',', "\t"),
        plain.replace(',', "|"),
        plain.replace(',', ";").replace('.', ","),
        plain.replace("ash,", "ash,N/A"),
        format!("sep=;\n{}", plain.replace(',', ";")),
        format!("Stock list\nExported today\n\n{plain}"),
        format!("Stock list,,\n{plain}"),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let table = Folder::with(&[("Stock [1].CSV", &content)]).table("Stock [1].CSV");
        assert_eq!(
            table.unwrap(),
            CLEAN,
            "{:?}",
            String::from_utf8_lossy(&content)
        );
    }
    let members = [gzip(&plain[..15]), gzip(&plain[15..])].concat();
    assert_eq!(
        Folder::with(&[("a.csv.gz", members)])
            .table("a.csv.gz")
            .unwrap(),
        CLEAN
    );
    let json = r#"[ {"id": 1, "wood": "oak", "kg": 1.5},
        {"kg": 20.25, "id": 2,
         "wood": "\u00e9lm"}, {"id": 3, "wood": "ash"} ]"#;
    assert_eq!(
        Folder::with(&[("a.json", json)]).table("a.json").unwrap(),
        CLEAN
    );
}

#[test]
fn the_files_of_a_folder_are_matched_by_column_name() {
    let folder = Folder::with(&[
        ("in/1.csv", "\u{feff}id,wood,kg\n1,oak,1.5\n"),
        ("in/2.csv", ""),
        ("in/3.csv", "id,wood,kg\n"),
        ("in/4.csv", "\u{feff}KG;Wood;ID\n20.25;élm;2\n"),
        ("in/10.csv", "wood,id\nash,3\n"),
    ]);
    assert_eq!(folder.table("in").unwrap(), CLEAN);
}

#[test]
fn a_file_without_records_has_no_columns_and_no_rows() {
    for (name, content) in [
        ("a.csv", ""),
        ("a.csv", "\u{feff}\r\n"),
        ("a.jsonl", ""),
        ("a.json", "[]\n"),
    ] {
        let table = |folder: Folder| folder.table(name).unwrap();
        assert_eq!(table(Folder::with(&[(name, content)])), "");
        assert_eq!(
            table(Folder::with(&[(name, content)]).option("schema", "n INT")),
            "n INT"
        );
    }
}

#[test]
fn columns_are_found_beyond_the_empty_files_of_a_quick_look() {
    for (extension, content) in [("csv", "n\n1\n"), ("jsonl", "{\"n\":1}\n")] {
        let names: Vec<String> = (0..100)
            .map(|number| format!("{number}.{extension}"))
            .collect();
        let files = names
            .iter()
            .enumerate()
            .map(|(number, name)| (&**name, if number == 2 { content } else { "" }));
        let folder = Folder::with(&Vec::from_iter(files));
        for depth in [Depth::Sample, Depth::SomeFiles] {
            let input = Files::new(folder.path("")).open_with_defaults(
                &Registry::default(),
                &Files::default(),
                depth,
            );
            assert_eq!(input.unwrap().schema_text(), "n BIGINT");
        }
    }
}

#[test]
fn types_change_no_value() {
    for (content, expected) in [
        ("code\n007\n12\n", "code STRING|007|12"),
        (
            "id\n12345678901234567890\n1\n",
            "id DECIMAL(38,0)|12345678901234567890|1",
        ),
        (
            "day,ok\n31/01/2024,TRUE\n02/03/2024,false\n",
            "day DATE,ok BOOLEAN|2024-01-31,true|2024-03-02,false",
        ),
        (
            "a,a,,b\n1,2,3,x\n",
            "a BIGINT,a_2 BIGINT,_c2 BIGINT,b STRING|1,2,3,x",
        ),
        ("1,oak\n2,elm\n", "_c0 BIGINT,_c1 STRING|1,oak|2,elm"),
        (
            "item,n\n5\" nail,1\n\" a \",2\n",
            "item STRING,n BIGINT|5\" nail,1| a ,2",
        ),
        (
            "note\tn\n\"open\t1\nsay \"hi\"\t2\n",
            "note STRING,n BIGINT|\"open,1|say \"hi\",2",
        ),
    ] {
        assert_eq!(
            Folder::with(&[("a.csv", content)]).table("a.csv").unwrap(),
            expected
        );
    }
    let mixed = Folder::with(&[("a.jsonl", "{\"code\":1}\n{\"code\":\"x\"}\n")]);
    assert_eq!(mixed.table("a.jsonl").unwrap(), "code STRING|1|x");
}

#[test]
fn what_is_ambiguous_names_its_line_and_the_option_that_settles_it() {
    for (content, place, (key, value), expected) in [
        (
            "wood,mass\n,kg\noak,1\nelm,2\nash,4\n",
            "line 2",
            ("units_row", "skip"),
            "wood STRING,mass BIGINT|oak,1|elm,2|ash,4",
        ),
        (
            "wood,mass\n,-\noak,1\nelm,2\nash,4\n",
            "line 2",
            ("units_row", "skip"),
            "wood STRING,mass BIGINT|oak,1|elm,2|ash,4",
        ),
        (
            "wood,mass\noak,1\nelm,2\nTotal,3\n",
            "line 4",
            ("totals_row", "skip"),
            "wood STRING,mass BIGINT|oak,1|elm,2",
        ),
        (
            "day\n01/02/2024\n",
            "line 2",
            ("date_order", "dmy"),
            "day DATE|2024-02-01",
        ),
    ] {
        let folder = Folder::with(&[("a.csv", content)]);
        let message = folder.table("a.csv").unwrap_err().to_string();
        assert!(
            message.contains(place) && message.contains(key),
            "{message}"
        );
        assert_eq!(folder.option(key, value).table("a.csv").unwrap(), expected);
    }
}

#[test]
fn a_sep_line_that_names_no_separator_is_a_header() {
    for end in ["\r\n", "\n\n"] {
        assert_eq!(
            Folder::with(&[("a.csv", format!("sep={end}1{end}"))])
                .table("a.csv")
                .unwrap(),
            "sep= BIGINT|1"
        );
    }
}

#[test]
fn other_encodings_are_named_or_replaced() {
    let folder = || Folder::with(&[("a.csv", b"id,wood\n1,\xe9lm\n")]);
    assert_eq!(
        folder()
            .option("encoding", "latin1")
            .table("a.csv")
            .unwrap(),
        "id BIGINT,wood STRING|1,élm"
    );
    assert_eq!(
        folder()
            .option("invalid_bytes", "replace")
            .table("a.csv")
            .unwrap(),
        "id BIGINT,wood STRING|1,\u{fffd}lm"
    );
}

#[test]
fn a_given_schema_picks_columns_by_name_and_never_rounds() {
    for (name, content) in [
        ("a.csv", "id,kg,x\n007,1.5,y\n"),
        ("a.jsonl", "{\"id\":7,\"kg\":1.5,\"x\":[]}\n"),
    ] {
        let table = |schema| {
            Folder::with(&[(name, content)])
                .option("schema", schema)
                .table(name)
        };
        assert_eq!(
            table("KG DECIMAL(4,2), id INT").unwrap(),
            "KG DECIMAL(4,2),id INT|1.50,7"
        );
        assert!(
            table("kg BIGINT").unwrap_err().to_string().contains("line"),
            "{name}"
        );
    }
}

#[test]
fn a_type_that_breaks_off_is_refused() {
    use fatwood_formats::schema::parse_type;

    assert!(parse_type("TIMESTAMP WITHOUT TIME ZONE").is_ok());
    for text in [
        "TIMESTAMP WITHOUT",
        "TIMESTAMP WITHOUT TIME",
        "TIMESTAMP WITH",
    ] {
        assert!(parse_type(text).is_err(), "{text}");
    }
}

#[test]
fn a_value_after_the_sample_widens_its_column() {
    let early = "1000000000000\n".repeat(50_000);
    for (late, expected) in [
        ("0.5", "n DOUBLE"),
        ("many", "n STRING"),
        ("01", "n STRING"),
    ] {
        let table = Folder::with(&[("a.csv", format!("n\n{early}{late}\n"))])
            .table("a.csv")
            .unwrap();
        assert!(
            table.starts_with(expected) && table.ends_with(&format!("|{late}")),
            "{late}"
        );
    }
}

#[test]
fn each_file_of_a_folder_may_spell_its_names_and_values_in_its_own_way() {
    let folder = Folder::with(&[
        ("in/1.csv", "order_id,day,kg\n1,2024-01-31,1.5\n"),
        ("in/2.csv", "Order ID;Day;KG\n2;13.02.2024;1.234,5\n"),
        ("in/3.csv", "ORDER-ID,day,kg\n3,03/14/2024,\"1,234.25\"\n"),
    ]);
    let expected = "order_id BIGINT,day DATE,kg DOUBLE\
                    |1,2024-01-31,1.5|2,2024-02-13,1234.5|3,2024-03-14,1234.25";
    assert_eq!(folder.table("in").unwrap(), expected);
    let apart = Folder::with(&[
        ("in/1.csv", "t-1,a b,a_b\n1,2,3\n"),
        ("in/2.csv", "t1,a_b\n4,5\n"),
    ]);
    assert_eq!(
        apart.table("in").unwrap(),
        "t-1 BIGINT,a b BIGINT,a_b BIGINT,t1 BIGINT|1,2,3,|,,5,4"
    );
}

#[test]
fn a_point_before_three_digits_among_semicolons_is_settled_by_another_column_or_an_option() {
    let table = |content: &str| Folder::with(&[("a.csv", content)]).table("a.csv");
    assert_eq!(
        table("n;kg\n1.234;0,5\n").unwrap(),
        "n BIGINT,kg DOUBLE|1234,0.5"
    );
    assert_eq!(
        table("n;kg\n1.234;0.5\n").unwrap(),
        "n DOUBLE,kg DOUBLE|1.234,0.5"
    );
    let message = table("n;wood\n1.234;oak\n").unwrap_err().to_string();
    assert!(
        message.contains("line 2") && message.contains("decimal"),
        "{message}"
    );
}

#[test]
fn options_name_other_spellings_of_dates_and_nulls() {
    let folder = Folder::with(&[("a.csv", "day,n,wood\n31/01/24,-,oak\n-,2,-\n")]);
    let table = folder
        .option("date_format", "%d/%m/%y")
        .option("null_value", "-")
        .table("a.csv");
    assert_eq!(
        table.unwrap(),
        "day DATE,n BIGINT,wood STRING|2024-01-31,,oak|,2,"
    );
    let refused = Folder::with(&[("a.csv", "a\n1\n")])
        .option("date_format", "dd/MM/yy")
        .table("a.csv");
    assert!(refused.unwrap_err().to_string().contains("%d/%m/%y"));
}

#[test]
fn remarks_do_not_hide_a_row_of_totals() {
    let folder = Folder::with(&[(
        "a.csv",
        "wood,mass\noak,1\nelm,2\nTotal,3\n,\nExported today,\n",
    )]);
    let message = folder.table("a.csv").unwrap_err().to_string();
    assert!(
        message.contains("line 4") && message.contains("skip_last_lines=2"),
        "{message}"
    );
    assert_eq!(
        folder
            .option("skip_last_lines", "2")
            .table("a.csv")
            .unwrap(),
        "wood STRING,mass BIGINT|oak,1|elm,2"
    );
}

#[test]
fn files_that_were_joined_end_to_end_have_one_header() {
    let folder = Folder::with(&[(
        "a.csv",
        "\u{feff}id,wood\n1,oak\n\u{feff}id,wood\n2,elm\nid,wood\n3,ash\n",
    )]);
    assert_eq!(
        folder.table("a.csv").unwrap(),
        "id BIGINT,wood STRING|1,oak|2,elm|3,ash"
    );
}

#[test]
fn json_keys_that_differ_by_case_are_one_column_unless_an_object_has_both() {
    let table = |content: &str| {
        Folder::with(&[("a.jsonl", content)])
            .table("a.jsonl")
            .unwrap()
    };
    assert_eq!(table("{\"kg\":1}\n{\"KG\":2}\n"), "kg BIGINT|1|2");
    assert_eq!(
        table("{\"kg\":1}\n{\"KG\":2}\n{\"kg\":3,\"KG\":4}\n"),
        "kg BIGINT,KG_2 BIGINT|1,|,2|3,4"
    );
}

#[test]
fn a_partition_named_na_is_a_value() {
    let folder = Folder::with(&[
        ("in/region=NA/a.csv", "n\n1\n"),
        ("in/region=7/a.csv", "n\n2\n"),
    ]);
    assert_eq!(
        folder.table("in").unwrap(),
        "n BIGINT,region STRING|2,7|1,NA"
    );
}
