//! An output format of any type, linked or loaded.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Address;
use crate::{
    Error, Options, Result,
    format::{About, BatchWriter, OutputFormat, Sink, configured},
    linked::Function,
};

/// An output format of any type. Cloning it is cheap, and it can be sent to another process of this
/// program.
#[derive(Clone)]
pub struct AnyOutput {
    about: Arc<About>,
    code: Arc<dyn Writes>,
    is_built_in: bool,
}

/// [`OutputFormat`], as an object.
pub(crate) trait Writes: Send + Sync {
    /// The format as it travels to another process.
    fn sent(&self) -> Result<SentOutput>;
    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: Sink<'a>,
    ) -> Result<Box<dyn BatchWriter + 'a>>;
}

/// An output format as it travels to another process.
#[derive(Serialize, Deserialize)]
pub(crate) enum SentOutput {
    /// A function that makes the format again from its fields, and those fields as JSON.
    Linked(Function<fn(&String) -> Result<AnyOutput>>, String),
    /// A plugin's format.
    Loaded(Address),
}

impl<F: OutputFormat> Writes for F {
    fn sent(&self) -> Result<SentOutput> {
        let make: fn(&String) -> _ = |fields| {
            serde_json::from_str::<F>(fields)
                .map(AnyOutput::new)
                .map_err(Error::refused)
        };
        Ok(SentOutput::Linked(
            Function(make),
            serde_json::to_string(self).map_err(Error::refused)?,
        ))
    }

    fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: Sink<'a>,
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        F::writer(&configured(self, options)?, schema, sink)
    }
}

impl AnyOutput {
    /// Wraps a linked format, whose fields are its defaults.
    pub fn new<F: OutputFormat>(format: F) -> Self {
        let about = About {
            has_independent_rows: F::HAS_INDEPENDENT_ROWS,
            ..About::new(F::NAME, F::EXTENSIONS, &format)
        };
        Self::of(about, Arc::new(format))
    }

    pub(crate) fn of(about: About, code: Arc<dyn Writes>) -> Self {
        Self {
            about: Arc::new(about),
            code,
            is_built_in: false,
        }
    }

    /// Marks the format as built in, so that its errors do not name it as a plugin.
    pub fn built_in(self) -> Self {
        Self {
            is_built_in: true,
            ..self
        }
    }

    /// Whether this is our own Parquet, whose files can be spliced.
    pub fn is_parquet(&self) -> bool {
        self.is_built_in && self.about.name == "parquet"
    }

    /// The format's name, extensions and options.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// The format itself, with no guard against its panics.
    pub(crate) fn code(&self) -> &Arc<dyn Writes> {
        &self.code
    }

    /// Starts one file, with those of `options` that the format knows.
    pub fn writer<'a>(
        &self,
        schema: SchemaRef,
        options: &Options,
        sink: impl std::io::Write + Send + 'a,
    ) -> Result<Box<dyn BatchWriter + 'a>> {
        let start = || {
            let options = self.about.known_options(options);
            self.code.writer(schema, &options, Box::new(sink))
        };
        if self.is_built_in {
            return start();
        }
        Ok(Box::new(Guarded {
            writer: self.about.run(false, "", start)?,
            about: self.about.clone(),
        }))
    }
}

/// A plugin's writer, whose panics become errors and whose errors name the plugin.
struct Guarded<'a> {
    writer: Box<dyn BatchWriter + 'a>,
    about: Arc<About>,
}

impl BatchWriter for Guarded<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.about.run(false, "", || self.writer.write(batch))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self { writer, about } = *self;
        about.run(false, "", || writer.finish())
    }
}

impl Serialize for AnyOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sent = self.code.sent().map_err(ser::Error::custom)?;
        (sent, self.is_built_in).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyOutput {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (sent, is_built_in) = Deserialize::deserialize(deserializer)?;
        let format = match sent {
            SentOutput::Linked(Function(make), fields) => make(&fields),
            SentOutput::Loaded(address) => address.output(),
        };
        Ok(Self {
            is_built_in,
            ..format.map_err(de::Error::custom)?
        })
    }
}
