//! Formats that list their own inputs, hold bytes, and call the built-in readers. The kit tries each as a
//! plugin too.

use std::io::Read;

use fatwood_formats::{
    Batches, Cuts, DescribeRequest, Description, Error, Files, FormatReader, InputFormat,
    ReadRequest, Registry, Result, Scan, Source,
    conformance::{Rule, check},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, Rows, rows, zip};

/// A folder or an archive whose file `index` names the CSV files that are its data.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Indexed {
    shuffles: bool,
}

/// A folder or an archive that is one source. Its file `.head` has the header of the rows in `body`.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Parted;

fn csv() -> Result<FormatReader> {
    Registry::default().reader("csv")?.option("delimiter", ":")
}

fn text_of(file: &Source) -> Result<String> {
    let mut text = String::new();
    file.stream(0)?.read_to_string(&mut text)?;
    Ok(text)
}

impl InputFormat for Indexed {
    const NAME: &str = "indexed";
    const EXTENSIONS: &[&str] = &["idx"];
    const LISTS: bool = true;

    fn list(&self, source: &Source) -> Result<Option<Vec<String>>> {
        let index = text_of(&source.file("index")?)?;
        let mut names: Vec<String> = index.lines().map(str::to_owned).collect();
        if self.shuffles {
            fastrand::shuffle(&mut names);
        }
        Ok(Some(names))
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        csv()?.describe(request)
    }

    fn cuts(&self, file: &Source) -> Result<Cuts> {
        csv()?.cuts(file)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        csv()?.read(file, request)
    }
}

impl Parted {
    fn joined(source: &Source) -> Result<Source> {
        let text = text_of(&source.file(".head")?)? + &text_of(&source.file("body")?)?;
        Ok(source.with_content(text))
    }
}

impl InputFormat for Parted {
    const NAME: &str = "parted";
    const EXTENSIONS: &[&str] = &["parted"];
    const LISTS: bool = true;

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let mut joined = request.clone();
        joined.files = request.each_file(Self::joined)?;
        csv()?.describe(&joined)
    }

    fn read(&self, source: &Source, request: &ReadRequest) -> Result<Batches> {
        csv()?.read(&Self::joined(source)?, request)
    }
}

const INDEXED: [(&str, &str); 5] = [
    ("index", "b.csv\nparts/a.csv\nc.csv\n"),
    ("b.csv", "n:wood\n1:oak\n2:elm\n"),
    ("parts/a.csv", "n:wood\n3:ash\n"),
    ("c.csv", "n:wood\n4:yew\n"),
    ("stale.csv", "n:wood\n9:fir\n"),
];
const PARTED: [(&str, &str); 2] = [(".head", "n:wood\n"), ("body", "1:oak\n2:elm\n")];

/// A folder that has `files` in a folder of each of the `names`, and in an archive.
fn samples(names: &[&str], archive: &str, files: &[(&str, &str)]) -> Folder {
    let mut all = vec![(archive.to_owned(), zip(files))];
    for name in names {
        all.extend(
            files
                .iter()
                .map(|(file, text)| (format!("{name}/{file}"), (*text).into())),
        );
    }
    Folder::with(&Vec::from_iter(
        all.iter().map(|(path, content)| (&**path, content)),
    ))
}

fn first_column(files: Files) -> Result<String> {
    let mut formats = Registry::default();
    formats.add_input(Indexed::default()).add_input(Parted);
    let found: Rows = rows(&files.open(&formats)?, 7, &Scan::default())?;
    Ok(found.iter().map(|row| &*row[0]).collect())
}

#[test]
fn a_format_chooses_the_inputs_in_a_folder_or_an_archive() -> Result<(), Error> {
    let folder = samples(&["a.idx", "plain"], "b.idx", &INDEXED);
    for name in ["a.idx", "a.idx/", "b.idx"] {
        assert_eq!(first_column(Files::new(folder.path(name)))?, "1234");
    }
    assert_eq!(first_column(Files::new(folder.path("*.idx")))?, "12341234");
    assert_eq!(
        first_column(Files::new(folder.path("plain")).format("indexed"))?,
        "1234"
    );

    std::fs::remove_file(folder.path("a.idx/c.csv"))?;
    let missing = first_column(Files::new(folder.path("a.idx"))).unwrap_err();
    assert!(
        missing.to_string().contains("c.csv is missing"),
        "{missing}"
    );
    Ok(())
}

#[test]
fn a_folder_or_an_archive_may_be_one_source() -> Result<(), Error> {
    let folder = samples(&["a.parted", "b.parted"], "c.zip", &PARTED);
    assert_eq!(first_column(Files::new(folder.path("*.parted")))?, "1212");
    assert_eq!(
        first_column(Files::new(folder.path("c.zip")).format("parted"))?,
        "12"
    );
    Ok(())
}

#[test]
fn the_kit_takes_folders_and_archives_and_catches_a_listing_that_changes() {
    let indexed = samples(&["a.idx"], "b.idx", &INDEXED);
    let paths = ["a.idx", "b.idx"].map(|name| indexed.path(name));
    check(&Indexed::default(), &paths).unwrap();
    assert_eq!(
        check(&Indexed { shuffles: true }, &paths)
            .unwrap_err()
            .rule(),
        Rule::Listing
    );

    let parted = samples(&["a.parted"], "b.parted", &PARTED);
    check(
        &Parted,
        ["a.parted", "b.parted"].map(|name| parted.path(name)),
    )
    .unwrap();
}
