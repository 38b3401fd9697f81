//! The builder that reads files as a DataFrame.

use std::fmt::Display;

use fatwood_formats::Files;

use crate::{DataFrame, Result, Session, environment::Unresolved, plan::Operation};

/// A builder that says which files to read, and how. [`Session::read`] makes it.
#[derive(Clone, Debug)]
#[must_use = "nothing is read until a path is named"]
#[doc(alias = "DataFrameReader")]
pub struct Reader {
    session: Session,
    format: Option<String>,
    options: Vec<(String, String)>,
}

impl Reader {
    pub(super) fn new(session: Session) -> Self {
        Self {
            session,
            format: None,
            options: Vec::new(),
        }
    }

    /// Names the format. By default the files' extension or content shows it.
    pub fn format(self, name: &str) -> Self {
        Self {
            format: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets an option of the format.
    pub fn option(mut self, key: &str, value: impl Display) -> Self {
        self.options.push((key.to_owned(), value.to_string()));
        self
    }

    /// Gives the columns, as a [`Schema`](crate::Schema) or as text such as
    /// `id BIGINT, name STRING`.
    pub fn schema(self, columns: impl Display) -> Self {
        self.option("schema", columns)
    }

    /// Reads a file, a folder, a glob or a URL as a DataFrame. This call only lists the files and
    /// samples their schema.
    pub fn load(self, path: impl Into<Files>) -> Result<DataFrame> {
        let mut files: Files = path.into();
        if let Some(format) = &self.format {
            files = files.format(format);
        }
        for (key, value) in &self.options {
            files = files.option(key, value);
        }

        let read = Operation::Read(files.into());
        DataFrame::start(
            &self.session,
            Unresolved::source(&self.session.environment(), read),
        )
    }

    /// [Loads](Self::load) CSV.
    pub fn csv(self, path: impl Into<Files>) -> Result<DataFrame> {
        self.format("csv").load(path)
    }

    /// [Loads](Self::load) JSON Lines, or JSON arrays.
    pub fn json(self, path: impl Into<Files>) -> Result<DataFrame> {
        self.format("jsonl").load(path)
    }

    /// [Loads](Self::load) Parquet.
    pub fn parquet(self, path: impl Into<Files>) -> Result<DataFrame> {
        self.format("parquet").load(path)
    }

    /// [Loads](Self::load) lines of text, in a column named `value`.
    pub fn text(self, path: impl Into<Files>) -> Result<DataFrame> {
        self.format("text").load(path)
    }
}
