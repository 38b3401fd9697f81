//! The formats that a program knows.
//!
//! A registry is only a table. [`default_registry`](crate::default_registry) fills one with the
//! built-in formats, and [`Registry::load_plugin`], in `plugin`, adds those of a library.

use crate::{
    Error, InputFormat, OutputFormat, Result,
    any_format::{AnyInput, AnyOutput, FormatLibrary},
    codec,
    format::About,
    paths, storage,
    table_source::TableSource,
};

/// The built-in formats that are younger than the plugin interface. A plugin for one of them must still
/// load, so it takes that format's name and extensions.
const YIELDING: [&str; 6] = ["delta", "iceberg", "orc", "postgres", "xlsx", "xml"];

/// Formats by name, by file extension and by URL scheme. The default holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    inputs: Vec<AnyInput>,
    outputs: Vec<AnyOutput>,
    plugins: Vec<&'static dyn FormatLibrary>,
}

impl std::fmt::Debug for Registry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let inputs = Vec::from_iter(self.inputs.iter().map(|format| &format.about().name));
        let outputs = Vec::from_iter(self.outputs.iter().map(|format| &format.about().name));
        f.debug_struct("Registry")
            .field("inputs", &inputs)
            .field("outputs", &outputs)
            .finish()
    }
}

impl Registry {
    /// A registry without the built-in formats.
    pub fn empty() -> Self {
        Self {
            inputs: Vec::new(),
            outputs: Vec::new(),
            plugins: Vec::new(),
        }
    }

    /// Adds a format to read, whose fields are its defaults. It takes over its name and extensions
    /// from earlier ones.
    pub fn add_input(&mut self, format: impl InputFormat) -> &mut Self {
        let format = AnyInput::new(format);
        self.inputs
            .retain(|known| known.about().name != format.about().name);
        self.inputs.push(format);
        self
    }

    /// Adds a kind of table, whose fields are its defaults. It takes over its name and schemes from
    /// earlier formats.
    pub fn add_table_source(&mut self, source: impl TableSource) -> &mut Self {
        let source = AnyInput::of_table(source);
        self.inputs
            .retain(|known| known.about().name != source.about().name);
        self.inputs.push(source);
        self
    }

    /// Adds a format to write, whose fields are its defaults. It takes over its name and extensions
    /// from earlier ones.
    pub fn add_output(&mut self, format: impl OutputFormat) -> &mut Self {
        let format = AnyOutput::new(format);
        self.outputs
            .retain(|known| known.about().name != format.about().name);
        self.outputs.push(format);
        self
    }

    /// Adds all the formats of a library that has been loaded, or none if any claims what is taken.
    pub(crate) fn adopt(&mut self, library: &'static dyn FormatLibrary) -> Result<()> {
        if self
            .plugins
            .iter()
            .any(|known| std::ptr::addr_eq(*known, library))
        {
            return Ok(());
        }

        let mut extended = self.clone();
        for format in library.inputs() {
            self.check_claims(format.about(), extended.inputs().map(AnyInput::about))?;
            extended
                .inputs
                .retain(|known| known.about().name != format.about().name);
            extended.inputs.push(format);
        }
        for format in library.outputs() {
            self.check_claims(format.about(), extended.outputs().map(AnyOutput::about))?;
            extended.outputs.push(format);
        }
        extended.plugins.push(library);
        *self = extended;
        Ok(())
    }

    /// Fails if a plugin's format claims a name, an extension or a scheme that is taken.
    fn check_claims<'a>(&self, new: &About, known: impl Iterator<Item = &'a About>) -> Result<()> {
        let clash = |claim: String, owner: String| {
            Err(Error::refused(format!(
                "the plugin's format '{}' claims {claim}, which belongs to {owner}",
                new.name
            )))
        };
        if let Some(scheme) = new
            .schemes
            .iter()
            .find(|scheme| storage::SCHEMES.contains(&scheme.as_str()))
        {
            return clash(
                format!("the scheme {scheme}"),
                "fatwood's own storage".into(),
            );
        }

        for old in known {
            let plugin = self.plugins.iter().find(|plugin| plugin.has(&old.name));
            let yields = plugin.is_none() && YIELDING.contains(&&*old.name);
            if let Some(claim) = shared_claim(new, old).filter(|_| !yields) {
                let place = plugin.map_or("this program".into(), |plugin| {
                    plugin.path().display().to_string()
                });
                return clash(claim, format!("the format '{}' of {place}", old.name));
            }
        }
        Ok(())
    }

    /// A registry of only the formats that have this name.
    #[cfg(feature = "conformance")]
    pub(crate) fn only(&self, name: &str) -> Self {
        Self {
            inputs: Vec::from_iter(self.input(name)),
            outputs: Vec::from_iter(self.output(name)),
            plugins: Vec::new(),
        }
    }

    /// Marks all the formats as built in, so that none names itself as a plugin in its errors.
    pub(crate) fn built_in(self) -> Self {
        Self {
            inputs: self.inputs.into_iter().map(AnyInput::built_in).collect(),
            outputs: self.outputs.into_iter().map(AnyOutput::built_in).collect(),
            ..self
        }
    }
}

/// For fatwood's other crates.
#[doc(hidden)]
impl Registry {
    /// Adds a built-in format to write. Any other with its name or extensions takes precedence.
    pub fn add_built_in_output(&mut self, format: impl OutputFormat) -> &mut Self {
        self.outputs.insert(0, AnyOutput::new(format).built_in());
        self
    }

    /// Adds a built-in kind of table, unless a format has its name. Any other with its schemes takes
    /// precedence.
    pub fn add_built_in_table_source<S: TableSource>(&mut self, source: S) -> &mut Self {
        if self.input(S::NAME).is_err() {
            self.inputs.insert(0, AnyInput::of_table(source).built_in());
        }
        self
    }

    /// The table source that reads the table whose top is the folder `path`, if there is both.
    pub fn table_source_at(&self, path: &str) -> Option<AnyInput> {
        let storage = storage::for_path(path)
            .ok()
            .filter(|_| !paths::is_web(path))?;
        let kind = crate::listing::table_at(&*storage, path).ok()??;
        let source = self.input(kind.source).ok()?;
        source.about().is_table.then_some(source)
    }

    /// The table source that the end of `path` selects.
    pub fn table_source_for(&self, path: &str) -> Option<AnyInput> {
        let path = path.to_lowercase();
        let claims = |source: &&AnyInput| {
            let suffixes = &source.about().suffixes;
            suffixes.iter().any(|suffix| path.ends_with(suffix))
        };
        self.inputs.iter().rfind(claims).cloned()
    }

    /// The input formats, in the order in which they were added.
    pub fn inputs(&self) -> impl DoubleEndedIterator<Item = &AnyInput> {
        self.inputs.iter()
    }

    /// The output formats. Where two have the same name or extension, the later one counts.
    pub fn outputs(&self) -> impl Iterator<Item = &AnyOutput> {
        self.outputs.iter()
    }

    /// The input format that has this name, in any case.
    pub fn input(&self, name: &str) -> Result<AnyInput> {
        self.inputs()
            .find(|format| format.about().name.eq_ignore_ascii_case(name))
            .cloned()
            .ok_or_else(|| unknown("input", name, self.inputs().map(AnyInput::about)))
    }

    /// The output format that has this name, in any case.
    pub fn output(&self, name: &str) -> Result<AnyOutput> {
        self.outputs
            .iter()
            .rfind(|format| format.about().name.eq_ignore_ascii_case(name))
            .cloned()
            .ok_or_else(|| unknown("output", name, self.outputs().map(AnyOutput::about)))
    }

    /// The input format that a path's extension selects.
    pub fn input_for(&self, path: &str) -> Option<AnyInput> {
        let claimant = |extension: &str| {
            let claims =
                |format: &&AnyInput| format.about().extensions.iter().any(|own| own == extension);
            self.inputs.iter().rfind(claims).cloned()
        };
        if paths::has_extension(path, "zip")
            && let Some(format) = claimant("zip")
        {
            return Some(format);
        }
        claimant(&codec::extension_and_codec(path).0?)
    }

    /// The input format that claims a URL's scheme.
    pub fn source_for(&self, url: &str) -> Option<AnyInput> {
        let (scheme, _) = paths::url(url)?;
        self.inputs
            .iter()
            .rfind(|format| format.about().schemes.contains(&scheme))
            .cloned()
    }

    /// The output format that a path's extension selects.
    pub fn output_for(&self, path: &str) -> Option<AnyOutput> {
        let extension = codec::extension_and_codec(path).0?;
        self.outputs
            .iter()
            .rfind(|format| format.about().extensions.contains(&extension))
            .cloned()
    }
}

/// The first thing that both formats claim, in the words of an error.
fn shared_claim(new: &About, old: &About) -> Option<String> {
    if new.name == old.name {
        return Some("its name".to_owned());
    }
    if let Some(extension) = new
        .extensions
        .iter()
        .find(|extension| old.extensions.contains(extension))
    {
        return Some(format!("the extension .{extension}"));
    }
    let scheme = new
        .schemes
        .iter()
        .find(|scheme| old.schemes.contains(scheme))?;
    Some(format!("the scheme {scheme}"))
}

/// The error for a name that no format has. `direction` is `input` or `output`.
fn unknown<'a>(direction: &str, name: &str, known: impl Iterator<Item = &'a About>) -> Error {
    let known = known
        .map(|about| &*about.name)
        .collect::<Vec<_>>()
        .join(", ");
    Error::refused(format!(
        "there is no {direction} format '{name}'; the formats are {known}, and a plugin can add \
         more"
    ))
}
