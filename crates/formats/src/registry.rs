//! The formats that a program knows.

use std::sync::Arc;

use crate::{Error, InputFormat, OutputFormat, Result, codec};

/// Formats by name and by file extension. The default holds the built-in ones, and a later entry wins.
#[derive(Clone)]
pub struct Registry {
    inputs: Vec<Arc<dyn InputFormat>>,
    outputs: Vec<Arc<dyn OutputFormat>>,
}

impl Default for Registry {
    fn default() -> Self {
        #[allow(unused_mut, reason = "every format is optional")]
        let mut registry = Self { inputs: Vec::new(), outputs: Vec::new() };
        // In the order in which they yield to each other when the content must decide.
        #[cfg(feature = "text")]
        registry.add(|| crate::text::Text);
        #[cfg(feature = "csv")]
        registry
            .add_output(crate::csv::ExcelCsv)
            .add(|| crate::csv::Delimited::<false>)
            .add(|| crate::csv::Delimited::<true>);
        #[cfg(feature = "log")]
        registry.add_input(crate::log::Log);
        #[cfg(feature = "json")]
        registry.add(|| crate::json::Json::<false>).add(|| crate::json::Json::<true>);
        #[cfg(feature = "parquet")]
        registry.add(|| crate::parquet::Parquet);
        #[cfg(feature = "arrow")]
        registry.add(|| crate::ipc::Ipc);
        #[cfg(feature = "avro")]
        registry.add_input(crate::avro::Avro);
        registry
    }
}

impl Registry {
    /// Adds a format to read.
    pub fn add_input(&mut self, format: impl InputFormat) -> &mut Self {
        self.inputs.retain(|known| known.name() != format.name());
        self.inputs.push(Arc::new(format));
        self
    }

    /// Adds a format to write.
    pub fn add_output(&mut self, format: impl OutputFormat) -> &mut Self {
        self.outputs.retain(|known| known.name() != format.name());
        self.outputs.push(Arc::new(format));
        self
    }

    #[allow(dead_code, reason = "every format is optional")]
    fn add<F: InputFormat + OutputFormat>(&mut self, format: fn() -> F) -> &mut Self {
        self.add_input(format()).add_output(format())
    }

    /// The formats that can be read.
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = &Arc<dyn InputFormat>> {
        self.inputs.iter()
    }

    /// The formats that can be written.
    pub fn outputs(&self) -> impl Iterator<Item = &Arc<dyn OutputFormat>> {
        self.outputs.iter()
    }

    /// The input format with this name.
    pub fn input(&self, name: &str) -> Result<Arc<dyn InputFormat>> {
        let found = self.inputs().find(|format| format.name().eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| unknown("input", name, self.inputs().map(|format| format.name())))
    }

    /// The output format with this name.
    pub fn output(&self, name: &str) -> Result<Arc<dyn OutputFormat>> {
        let found = self.outputs().find(|format| format.name().eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| unknown("output", name, self.outputs().map(|format| format.name())))
    }

    /// The input format that a path's extension selects.
    pub fn input_for(&self, path: &str) -> Option<Arc<dyn InputFormat>> {
        let extension = codec::extension_and_codec(path).0.unwrap_or_default();
        self.inputs.iter().rfind(|format| format.extensions().contains(&extension.as_str())).cloned()
    }

    /// The output format that a path's extension selects.
    pub fn output_for(&self, path: &str) -> Option<Arc<dyn OutputFormat>> {
        let extension = codec::extension_and_codec(path).0.unwrap_or_default();
        self.outputs.iter().rfind(|format| format.extensions().contains(&extension.as_str())).cloned()
    }
}

fn unknown<'a>(direction: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    Error::refused(format!("there is no {direction} format '{name}'; the formats are {known}"))
}
