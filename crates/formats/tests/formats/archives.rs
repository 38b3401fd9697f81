//! Zip archives as folders, and what Hadoop leaves behind.

use std::io::Write;

use fatwood_formats::{Files, Registry, Scan};

use crate::folder::{Folder, gzip, rows, table, zip};

#[test]
fn an_archive_is_read_as_a_folder_is() {
    let archive = zip(&[
        ("all/year=2024/10.csv", b"n\n3\n".to_vec()),
        ("all/year=2024/9.csv.gz", gzip("n\n2\n")),
        ("all/year=2023/1.csv", b"n\n1\n".to_vec()),
        ("__MACOSX/all/._1.csv", vec![0, 5, 22]),
        ("notes.json", b"{\"m\":1}".to_vec()),
    ]);
    let folder = Folder::with(&[("a.zip", &archive), ("b.ZIP", &zip(&[("x.csv", "n\n4\n")]))]);
    let all = "n BIGINT,year BIGINT|1,2023|2,2024|3,2024";
    assert_eq!(folder.table("a.zip/all").unwrap(), all);
    assert_eq!(folder.table("a.zip/**/*.csv*").unwrap(), all);
    assert_eq!(folder.table("a.zip/notes.json").unwrap(), "m BIGINT|1");
    assert_eq!(folder.table("b.ZIP").unwrap(), "n BIGINT|4");
    assert_eq!(folder.table("*.ZIP/x.csv").unwrap(), "n BIGINT|4");
    for (path, cause) in [
        ("a.zip", "different formats"),
        ("a.zip/none.csv", "no such data file"),
    ] {
        let message = folder.table(path).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_member_may_be_in_a_format_that_seeks() {
    let numbers = (0..100_000_i64).map(|n| n.wrapping_mul(0x1234_5678_9abc_def1));
    let column = std::sync::Arc::new(arrow_array::Int64Array::from_iter_values(numbers));
    let parquet = crate::parquet::file_in_groups(vec![("n", column)], 30_000);
    for (name, content) in [
        ("a.parquet", parquet),
        ("a.xlsx", crate::workbooks::stock_list()),
    ] {
        assert_eq!(
            table("a.zip", zip(&[(name, &content)])),
            table(name, &content)
        );
    }
}

#[test]
fn no_cut_or_flipped_byte_of_an_archive_changes_the_rows_silently() {
    let whole = zip(&[("a.txt", "oak\nelm\nash\n")]);
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 0x10;
        for damaged in [&whole[..position], &flipped] {
            let found = Folder::with(&[("a.zip", damaged)]).table("a.zip");
            assert!(
                found.is_err() || found.unwrap() == "value STRING|oak|elm|ash",
                "{position}"
            );
        }
    }
}

#[test]
fn an_archive_that_says_it_expands_too_far_is_refused_unread() {
    let mut archive = zip(&[("a.txt", "oak\n")]);
    // A member's size stands 24 bytes into its entry in the directory.
    let entry = memchr::memmem::find(&archive, b"PK\x01\x02").unwrap();
    archive[entry + 24..entry + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    let folder = || Folder::with(&[("a.zip", &archive)]);
    let message = folder().table("a.zip").unwrap_err().to_string();
    assert!(message.contains("max_expansion"), "{message}");
    let message = folder()
        .option("max_expansion", "100000000")
        .table("a.zip")
        .unwrap_err()
        .to_string();
    assert!(message.contains("corrupt"), "{message}");
}

/// Blocks as Hadoop's codecs frame them. Each has the chunks that are listed for it.
fn hadoop_blocks(blocks: &[&[&str]], compress: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut file = Vec::new();
    for chunks in blocks {
        file.extend((chunks.concat().len() as u32).to_be_bytes());
        for chunk in *chunks {
            let compressed = compress(chunk.as_bytes());
            file.extend((compressed.len() as u32).to_be_bytes());
            file.extend(compressed);
        }
    }
    file
}

#[test]
fn hadoops_codecs_are_read_whole_or_not_at_all() {
    let blocks: &[&[&str]] = &[&["id,wood\n1,o", "ak\n"], &[], &["2,elm\n"]];
    let zlib = |text: &str| {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let mut frames = snap::write::FrameEncoder::new(Vec::new());
    frames.write_all(b"id,wood\n1,oak\n2,elm\n").unwrap();
    for (name, content) in [
        (
            "part-0.csv.snappy",
            hadoop_blocks(blocks, |chunk| {
                snap::raw::Encoder::new().compress_vec(chunk).unwrap()
            }),
        ),
        (
            "part-0.csv.lz4",
            hadoop_blocks(blocks, lz4_flex::block::compress),
        ),
        (
            "part-0.deflate",
            [zlib("id,wood\n1,o"), zlib("ak\n2,elm\n")].concat(),
        ),
        ("a.csv.snappy", frames.into_inner().unwrap()),
    ] {
        assert_eq!(table(name, &content), "id BIGINT,wood STRING|1,oak|2,elm");
        for lost in 1..8 {
            let cut = Folder::with(&[(name, &content[..content.len() - lost])]);
            assert!(cut.table(name).is_err(), "{name} without {lost} bytes");
        }
    }
}

#[test]
fn a_file_url_names_a_local_path() {
    let folder = Folder::with(&[("a b/k=x%3Ay/1.csv", "n\n1\n")]);
    for start in ["file://", "file:", "FILE://localhost"] {
        let url = format!("{start}{}", folder.path("a%20b/k=x%3Ay/*.csv"));
        let input = Files::new(url).open(&Registry::default()).unwrap();
        assert_eq!(rows(&input, 100, &Scan::default()).unwrap(), [["1"]]);
    }
}

#[test]
fn a_big_endian_arrow_stream_is_refused() {
    use arrow_ipc::{Endianness, MessageBuilder, MessageHeader, MetadataVersion, SchemaBuilder};

    let mut builder = flatbuffers::FlatBufferBuilder::new();
    let fields = builder.create_vector::<flatbuffers::WIPOffset<arrow_ipc::Field>>(&[]);
    let mut schema = SchemaBuilder::new(&mut builder);
    schema.add_endianness(Endianness::Big);
    schema.add_fields(fields);
    let schema = schema.finish();
    let mut message = MessageBuilder::new(&mut builder);
    message.add_version(MetadataVersion::V5);
    message.add_header_type(MessageHeader::Schema);
    message.add_header(schema.as_union_value());
    let message = message.finish();
    builder.finish(message, None);

    let message = builder.finished_data();
    let length = (message.len() as u32).to_le_bytes();
    let stream = [&[0xff; 4][..], &length, message, &[0xff; 4], &[0; 4]].concat();
    let error = Folder::with(&[("a.arrows", stream)])
        .table("a.arrows")
        .unwrap_err();
    assert!(error.to_string().contains("big-endian"), "{error}");
}
