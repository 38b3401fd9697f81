//! XML, as Spark reads it: each element of one name is a row, and its attributes and children are the
//! columns.
//!
//! [`rows`] reads those elements as the file goes by, [`infer`] finds their columns, and [`decode`] their
//! values. [`row_tag`] finds their name, where the user has not given it and it is plain.

mod decode;
mod infer;
mod row_tag;
mod rows;

use std::{
    io::Read,
    iter,
    sync::{Arc, LazyLock},
};

use regex::bytes::Regex;
use row_tag::RowTag;
use rows::Rows;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Batches, Depth, DescribeRequest, Description, Error, InputFormat, ReadRequest, Result, Source,
    cells::CellOptions,
    lines::{RecordSize, TextFile, TextOptions},
};

/// The name of the column for the text of an element that has attributes or children too.
const VALUE: &str = "_VALUE";

/// The input format `xml`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Xml {
    /// The name of the elements that are rows. Without it, the one that the root holds nothing but
    #[serde(rename = "rowTag")]
    row_tag: Option<String>,
    /// Such as windows-1252. Without it: what the file declares, else UTF-8
    encoding: Option<String>,
    /// Refuse a longer row. At most 1GiB
    max_record_size: RecordSize,
    #[serde(flatten)]
    cells: CellOptions,
}

impl Xml {
    fn open(&self, file: &Source) -> Result<TextFile> {
        let encoding = match &self.encoding {
            Some(named) => Some(named.clone()),
            None => declared_encoding(file)?,
        };
        let options = serde_json::json!({
            "encoding": encoding,
            "max_record_size": self.max_record_size,
        });
        TextFile::open(
            file,
            &TextOptions::deserialize(options).map_err(Error::refused)?,
        )
    }

    fn rows(&self, file: &Source, tag: &RowTag) -> Result<Rows> {
        Rows::new(self.open(file)?, tag.clone(), self.max_record_size)
    }

    /// The name of the rows: the user's, or else what the first file that has any elements shows.
    fn row_tag(&self, files: &[Source]) -> Result<RowTag> {
        if let Some(name) = &self.row_tag {
            return Ok(RowTag::named(name));
        }
        for file in files {
            let found = self
                .open(file)
                .and_then(|text| RowTag::detect(text, self.max_record_size));
            if let Some(tag) = found.map_err(|error| error.in_file(&file.info().path))? {
                return Ok(tag);
            }
        }
        // Every root is empty, so there are no rows of any name.
        Ok(RowTag::named(""))
    }
}

/// The encoding in the declaration at the start of `file`. One that says UTF-16 in ASCII is wrong.
fn declared_encoding(file: &Source) -> Result<Option<String>> {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)^<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)"#).expect("it is valid")
    });
    let mut head = Vec::new();
    file.stream_until(0, 256)?
        .take(256)
        .read_to_end(&mut head)?;
    let found = DECLARATION.captures(&head);
    let label = found.map(|found| String::from_utf8_lossy(&found[1]).to_lowercase());
    Ok(label.filter(|label| !label.starts_with("utf-16")))
}

impl InputFormat for Xml {
    const NAME: &str = "xml";
    const EXTENSIONS: &[&str] = &["xml"];
    const PROJECTS: bool = true;
    const TAKES_SCHEMA: bool = true;

    fn recognises(&self, _: &str, head: &[u8]) -> bool {
        head.trim_ascii_start().starts_with(b"<?xml")
    }

    fn describe(&self, request: &DescribeRequest) -> Result<Description> {
        let tag = self.row_tag(&request.files)?;
        let options = self.cells.clone().or_decimal_point();
        let mut shape = infer::Shape::new(&options, VALUE);
        let mut has_rows = false;
        let seen = request.sample(|file, tally| {
            let mut rows = self.rows(file, &tag)?;
            while let Some(block) = rows.next_block()? {
                has_rows = true;
                shape.add_rows(&block, &options)?;
                if !tally.add(block.rows.len(), block.bytes) {
                    break;
                }
            }
            Ok(())
        })?;
        if !has_rows && !seen.is_everything && request.depth == Depth::Sample {
            let mut whole = request.clone();
            whole.depth = Depth::Whole;
            return self.describe(&whole);
        }
        if let Some(name) = &self.row_tag
            && !has_rows
            && seen.is_everything
            && request.given.is_none()
        {
            return Err(Error::refused(format!(
                "no element is called '{name}', as the option rowTag says; XML heeds the case of names"
            )));
        }

        let schema = shape
            .schema(seen.is_everything)
            .with_metadata(tag.to_metadata());
        let mut description = Description::new(Arc::new(schema));
        description.rows = Some(seen.estimated_rows);
        description.may_lack_columns = !seen.is_everything;
        description.details.push(("rowTag".to_owned(), tag.name));
        Ok(description)
    }

    fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let tag = match RowTag::noted_in(&request.full_schema) {
            Some(tag) => tag,
            None => self.row_tag(std::slice::from_ref(file))?,
        };
        let text = self.open(file)?;
        let mut rows = Rows::new(text.clone(), tag, self.max_record_size)?;
        let request = request.clone();
        let options = self.cells.clone();
        let mut next_batch = move || match rows.next_block()? {
            Some(block) => decode::batch(&text, &block, &request, &options).map(Some),
            None => Ok(None),
        };
        Ok(Box::new(iter::from_fn(move || next_batch().transpose())))
    }
}
