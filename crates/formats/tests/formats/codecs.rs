//! Every codec: all members are read, damage is noticed, and an endless record is refused.

use std::io::Write;

use crate::{
    folder::{Folder, gzip},
    split_law::check,
};

const EXTENSIONS: [&str; 5] = ["gz", "zst", "bz2", "xz", "lz4"];

fn compress(extension: &str, text: &str) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder: Box<dyn Write> = match extension {
        "gz" => return gzip(text),
        "zst" => {
            let mut encoder = zstd::Encoder::new(&mut packed, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            Box::new(encoder.auto_finish())
        }
        "bz2" => Box::new(bzip2::write::BzEncoder::new(
            &mut packed,
            bzip2::Compression::fast(),
        )),
        "xz" => Box::new(liblzma::write::XzEncoder::new(&mut packed, 0)),
        _ => {
            let checked = lz4_flex::frame::FrameInfo::new().content_checksum(true);
            Box::new(
                lz4_flex::frame::FrameEncoder::with_frame_info(checked, &mut packed).auto_finish(),
            )
        }
    };
    encoder.write_all(text.as_bytes()).unwrap();
    drop(encoder);
    packed
}

#[test]
fn every_member_is_read_at_every_split_size() {
    let expected = vec![
        vec!["1".to_owned(), "oak".to_owned()],
        vec!["2".to_owned(), "elm".to_owned()],
    ];
    for extension in EXTENSIONS {
        let members = ["id,wood\n1,o", "", "ak\n2,elm\n"]
            .map(|text| compress(extension, text))
            .concat();
        check(&format!("a.csv.{extension}"), &members, &expected);
        assert_eq!(
            Folder::with(&[("part-00000", members)]).table("").unwrap(),
            "id BIGINT,wood STRING|1,oak|2,elm"
        );
    }
}

#[test]
fn no_cut_or_flipped_byte_changes_the_rows_silently() {
    for extension in EXTENSIONS {
        let name = format!("a.txt.{extension}");
        let whole = compress(extension, "oak\nelm\nash\n");
        for position in 1..whole.len() {
            let mut flipped = whole.clone();
            flipped[position] ^= 0x10;
            for damaged in [&whole[..position], &flipped] {
                let table = Folder::with(&[(&name, damaged)]).table(&name);
                assert!(
                    table.is_err() || table.unwrap() == "value STRING|oak|elm|ash",
                    "{extension} at {position}"
                );
            }
        }
    }
}

#[test]
fn an_endless_record_is_refused_at_its_limit() {
    let endless = compress("zst", &"x".repeat(1 << 20)).repeat(100_000);
    for (name, start) in [
        ("a.txt.zst", ""),
        ("a.csv.zst", "a,b\n1,"),
        ("a.jsonl.zst", "{\"a\":\""),
    ] {
        let folder = Folder::with(&[(name, [&compress("zst", start)[..], &endless].concat())]);
        let message = folder
            .option("max_record_size", "2MiB")
            .table(name)
            .unwrap_err()
            .to_string();
        assert!(message.contains("max_record_size"), "{message}");
    }
}
