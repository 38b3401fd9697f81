//! From files to a DataFrame.

use std::fmt::Display;

use fatwood_formats::Files;

use crate::{DataFrame, Result, Session, resolve::Node};

/// Which files to read, and how. [`Session::read`] makes it.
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

    /// Lists a file, a folder, a glob or a URL, and samples its schema.
    pub fn load(self, path: impl Into<Files>) -> Result<DataFrame> {
        let files = self
            .format
            .iter()
            .fold(path.into(), |files, name| files.format(name));
        let source = self
            .options
            .iter()
            .fold(files, |files, (key, value)| files.option(key, value))
            .into();
        DataFrame::start(
            &self.session,
            Node::source(Some(&self.session.environment()), move |resolver| {
                resolver.files(&source)
            }),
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
