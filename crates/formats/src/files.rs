//! A path, and how to read it.

use std::{path::Path, sync::Arc};

use crate::{Error, Input, InputFormat, Options, Registry, Result};

/// A file, a folder or a glob, with any format and options that the user chose. A path converts into it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Files {
    path: String,
    format: Option<String>,
    options: Options,
}

impl Files {
    /// The files at `path`, in the format that their extension names.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_string_lossy().into(), ..Self::default() }
    }

    /// Names their format, in place of their extension.
    pub fn format(self, name: &str) -> Self {
        Self { format: Some(name.to_owned()), ..self }
    }

    /// Sets one of their format's options.
    pub fn option(self, key: &str, value: impl std::fmt::Display) -> Self {
        Self { options: self.options.with(key, value), ..self }
    }

    /// The path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Lists them, and infers their schema from a sample. An option that their format does not know is an error.
    pub fn open(&self, registry: &Registry) -> Result<Input> {
        self.open_with_defaults(registry, &Self::default())
    }

    /// The same, with the format and options of `defaults` where these have none.
    #[doc(hidden)]
    pub fn open_with_defaults(&self, registry: &Registry, defaults: &Self) -> Result<Input> {
        let format = self.format.as_deref().or(defaults.format.as_deref());
        let input = Input::open(registry, &self.path, format, self.options.or(&defaults.options))?;
        self.check_options([&input]).map(|()| input)
    }

    #[doc(hidden)]
    pub fn open_as(&self, format: Arc<dyn InputFormat>) -> Result<Input> {
        let input = Input::open_as(&self.path, format, self.options.clone())?;
        self.check_options([&input]).map(|()| input)
    }

    /// Fails if it has an option that none of `inputs` knows.
    #[doc(hidden)]
    pub fn check_options<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> Result<()> {
        let mut known: Vec<&str> =
            inputs.into_iter().flat_map(|input| input.format().options()).map(|option| option.name()).collect();
        known.sort_unstable();
        known.dedup();
        match self.options.keys().find(|key| !known.contains(key)) {
            None => Ok(()),
            Some(key) if known.is_empty() => {
                Err(Error::refused(format!("no input knows the option '{key}', or any other")))
            }
            Some(key) => {
                Err(Error::refused(format!("no input knows the option '{key}'; the options are {}", known.join(", "))))
            }
        }
    }
}

impl<P: AsRef<Path>> From<P> for Files {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
