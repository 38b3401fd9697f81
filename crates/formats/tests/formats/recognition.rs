//! Without a known extension, the content decides.

use crate::folder::{Folder, gzip};

const COMMON: &str = "10.0.0.1 - - [05/Mar/2026:10:00:00 +0100] \"GET /a?b=c HTTP/1.1\" 304 -";

#[test]
fn each_text_format_is_told_from_the_others() {
    for (content, format) in [
        ("id;wood\n1;oak\n", "csv"),
        ("{\"id\": 1}\n", "jsonl"),
        ("\u{feff} [\n{\"id\": 1}]", "jsonl"),
        (COMMON, "log"),
        ("[info] started\n[warn] slow, but fine\n", "text"),
    ] {
        let folder = Folder::with(&[
            ("plain", content.as_bytes()),
            ("packed.2.gz", &gzip(content)),
        ]);
        for name in ["plain", "packed.2.gz"] {
            assert!(
                format.starts_with(folder.open(name).unwrap().format()),
                "{content} in {name}"
            );
        }
    }
    let message = Folder::with(&[("picture", b"\x89PNG\0\0\x01")])
        .open("picture")
        .unwrap_err()
        .to_string();
    assert!(message.contains("--input-format"), "{message}");
}

#[test]
fn a_web_servers_log_has_typed_columns() {
    let combined = r#"::1 - ann [05/Mar/2026:10:00:01 +0000] "-" 400 12 "-" "a \"b\" c""#;
    assert_eq!(
        Folder::with(&[("access.log", format!("{COMMON}\n{combined}\n"))])
            .table("access.log")
            .unwrap(),
        "host STRING,user STRING,time TIMESTAMP,method STRING,path STRING,protocol STRING,\
         status BIGINT,bytes BIGINT,referer STRING,agent STRING\
         |10.0.0.1,,2026-03-05T09:00:00Z,GET,/a?b=c,HTTP/1.1,304,,,\
         |::1,ann,2026-03-05T10:00:01Z,,,,400,12,,a \\\"b\\\" c"
    );
}
