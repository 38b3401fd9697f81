//! At every split size, the splits' records are the file's records, as an independent reader finds
//! them.

use fastrand::Rng;
use fatwood_formats::{Files, Registry, Scan};

use crate::folder::{Folder, Rows, rows};

/// Asserts that a file with this name and content gives the `expected` rows at every split size.
pub fn check(name: &str, content: &[u8], expected: &Rows) {
    check_in(&Folder::with(&[(name, content)]), name, content, expected);
}

fn check_in(folder: &Folder, name: &str, content: &[u8], expected: &Rows) {
    for size in 1..=content.len() as u64 + 1 {
        // A new input, so that nothing learnt at one size helps at the next.
        let found = folder
            .open(name)
            .and_then(|input| rows(&input, size, &Scan::default()));
        assert_eq!(
            found.as_ref().ok(),
            Some(expected),
            "at size {size}: {:?}",
            String::from_utf8_lossy(content)
        );
    }
}

/// Up to `max_pieces` random pieces, joined.
fn text(random: &mut Rng, pieces: &[&str], max_pieces: usize) -> String {
    (0..random.usize(..=max_pieces))
        .map(|_| *random.choice(pieces).unwrap())
        .collect()
}

#[test]
fn text_lines() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let body = text(
            &mut random,
            &["a", "é", "語", " ", "\n", "\n", "\r\n", "\r"],
            40,
        );
        let expected = body
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .lines()
            .map(|line| vec![line.to_owned()])
            .collect();
        let content = if random.bool() {
            format!("\u{feff}{body}")
        } else {
            body
        };
        check("a.txt", content.as_bytes(), &expected);
    }
}

#[test]
fn text_with_any_delimiter() {
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let body = text(&mut random, &["a", "é", "\n", "<", ">", "<>", "--"], 25);
        let delimiter = ["<>", "é", "--", "\n"][seed as usize % 4];
        let expected = body
            .split_terminator(delimiter)
            .map(|record| vec![record.to_owned()])
            .collect();
        let folder = Folder::with(&[("a.txt", &body)]).option("record_delimiter", delimiter);
        check_in(&folder, "a.txt", body.as_bytes(), &expected);
    }
}

#[test]
fn logs() {
    let expected: Rows = (0..6)
        .map(|id| vec![id.to_string(), "é".repeat(id + 1)])
        .collect();
    let body: String = expected
        .iter()
        .map(|row| format!("[{}] {}\r\n\n", row[0], row[1]))
        .collect();
    let folder = Folder::with(&[("a.log", &body)]);
    let files = Files::new(folder.path("a.log"))
        .format("log")
        .option("pattern", r"\[(?<id>\d+)\] (?<text>.*)");
    for size in 1..=body.len() as u64 {
        let input = files.open(&Registry::default()).unwrap();
        assert_eq!(rows(&input, size, &Scan::default()).unwrap(), expected);
    }
}

#[test]
fn json_arrays() {
    let expected: Rows = (0..5)
        .map(|id| vec![id.to_string(), "],[{".repeat(id + 1)])
        .collect();
    let objects: Vec<_> = expected
        .iter()
        .zip(0..)
        .map(|(row, id)| serde_json::json!({ "id": id, "note": row[1] }))
        .collect();
    check("a.json", &serde_json::to_vec(&objects).unwrap(), &expected);
    check(
        "a.json",
        &serde_json::to_vec_pretty(&objects).unwrap(),
        &expected,
    );
}

/// A random CSV file, and the rows that the `csv` crate finds in it.
fn random_csv(random: &mut Rng, records: usize) -> (Vec<u8>, Rows) {
    let ending = *random
        .choice(&[
            csv::Terminator::Any(b'\n'),
            csv::Terminator::CRLF,
            csv::Terminator::Any(b'\r'),
        ])
        .unwrap();
    let style = if random.bool() {
        csv::QuoteStyle::Always
    } else {
        csv::QuoteStyle::Necessary
    };
    let mut writer = csv::WriterBuilder::new()
        .terminator(ending)
        .quote_style(style)
        .from_writer(Vec::new());
    writer.write_record(["a", "b", "c"]).unwrap();
    for _ in 0..records {
        let mut field = || {
            text(
                random,
                &["x", "é", ",", "\"", "\n", "\r\n", "\nx,y,z\n", "\",\""],
                3,
            )
        };
        writer
            .write_record([format!("k{}", field()), field(), field()])
            .unwrap();
    }
    let mut content = writer.into_inner().unwrap();
    // The last line may lose some or all of its ending.
    while random.bool() && matches!(content.last(), Some(b'\n' | b'\r')) {
        content.pop();
    }

    let records = csv::Reader::from_reader(&content[..]).into_records();
    let expected = records
        .map(|record| record.unwrap().iter().map(str::to_owned).collect())
        .collect();
    (content, expected)
}

#[test]
fn csv_with_newlines_and_rows_inside_quotes() {
    for seed in 0..40 {
        let (content, expected) = random_csv(&mut Rng::with_seed(seed), 1 + seed as usize % 7);
        check("a.csv", &content, &expected);
    }
}

/// Tasks run in any order, so here no split can lean on the one before it.
#[test]
fn csv_splits_read_alone() {
    let quoted_rows = "1,2,3\n".repeat(500_000);
    let long = (
        format!("a,b,c\nk,\"{quoted_rows}\",z\nl,m,n\n").into_bytes(),
        vec![
            vec!["k".into(), quoted_rows, "z".into()],
            ["l", "m", "n"].map(String::from).into(),
        ],
    );
    for (content, expected) in [random_csv(&mut Rng::with_seed(1), 10_000), long] {
        let folder = Folder::with(&[("a.csv", &content)]);
        let open = || folder.open("a.csv").unwrap();
        let splits = open().splits(content.len() as u64 / 7).unwrap();
        let count = |split| {
            open()
                .read(split, &Scan::default())
                .map(|batch| batch.unwrap().num_rows())
                .sum::<usize>()
        };
        assert_eq!(splits.iter().map(count).sum::<usize>(), expected.len());
        assert!(rows(&open(), 20_011, &Scan::default()).unwrap() == expected);
    }
}

#[test]
fn json_lines() {
    for seed in 0..25 {
        let mut random = Rng::with_seed(seed);
        let mut content = String::new();
        let mut expected = Rows::new();
        for id in 0..random.usize(1..7) {
            let note = text(&mut random, &["x", "語", "\"", "\n", "}{", "\\"], 4);
            content += &serde_json::json!({ "id": id, "note": note }).to_string();
            content += *random.choice(&["\n", "\r\n", "\n\n", " \n"]).unwrap();
            expected.push(vec![id.to_string(), note]);
        }
        let content = if random.bool() {
            content.trim_end()
        } else {
            &content
        };
        check("a.jsonl", content.as_bytes(), &expected);
    }
}
