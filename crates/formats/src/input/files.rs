//! A path, and how to read it.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use super::{PipeCopy, Plan, Selection, own_listing};
use crate::{
    Depth, Error, Input, InputFormat, Options, Registry, Result,
    any_format::AnyInput,
    format::{InputOptions, configured, options_of},
    listing::{Archives, Listing, NameRules},
    paths, storage,
};

/// A file, a folder, a glob or a URL, with any format and options that the user chose. A path
/// converts into it.
#[derive(Clone, Default)]
#[must_use]
pub struct Files {
    path: String,
    format: Option<String>,
    options: Options,
    /// The local copy from which a pipe at `path` is read.
    copy: Option<String>,
    /// More paths, whose files follow those of `path`.
    other_paths: Vec<String>,
    name_rules: NameRules,
    /// What is read of the table at `path`, if that has been opened already.
    selection: Option<Selection>,
}

impl Files {
    /// The files at `path`, in the format that their extension or else their content shows.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: paths::without_file_scheme(&path.as_ref().to_string_lossy()).into(),
            ..Self::default()
        }
    }

    /// Names the files' format, in place of their extension.
    pub fn format(self, name: &str) -> Self {
        Self {
            format: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets one of the format's options.
    pub fn option(self, key: &str, value: impl std::fmt::Display) -> Self {
        Self {
            options: self.options.with(key, value),
            ..self
        }
    }

    /// Adds the files at another path, which is no pipe.
    #[doc(hidden)]
    pub fn and(mut self, path: &str) -> Self {
        self.other_paths
            .push(paths::without_file_scheme(path).into());
        self
    }

    /// Includes the files whose names start with `_`, but for those in which engines keep their
    /// records.
    #[doc(hidden)]
    pub fn with_underscored_names(mut self) -> Self {
        self.name_rules.keeps_underscored = true;
        self
    }

    /// Leaves out the files in subfolders, unless they lie in a partition, as Spark does.
    #[doc(hidden)]
    pub fn without_plain_folders(mut self) -> Self {
        self.name_rules.skips_plain_folders = true;
        self
    }

    /// Leaves out the files whose own names do not match the glob `pattern`.
    #[doc(hidden)]
    pub fn with_names_like(mut self, pattern: &str) -> Self {
        self.name_rules.file_pattern = Some(pattern.to_owned());
        self
    }

    /// Reads `selection`, in place of the table as it is when these files are opened.
    #[doc(hidden)]
    pub fn selecting(self, selection: Selection) -> Self {
        Self {
            selection: Some(selection),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn option_value(&self, key: &str) -> Option<&str> {
        self.options.get(key)
    }

    #[doc(hidden)]
    pub fn named_format(&self) -> Option<&str> {
        self.format.as_deref()
    }

    /// The options, for a table source that is to begin a transaction.
    #[doc(hidden)]
    pub fn all_options(&self) -> &Options {
        &self.options
    }

    #[doc(hidden)]
    pub fn has_option(&self, key: &str) -> bool {
        self.options.keys().any(|known| known == key)
    }

    /// Adds `name` to the columns that the option `text_columns` keeps as text.
    #[doc(hidden)]
    pub fn with_text_column(self, name: &str) -> Self {
        let names = match self.options.get("text_columns") {
            Some(others) => format!("{others},{name}"),
            None => name.to_owned(),
        };
        self.option("text_columns", names)
    }

    #[doc(hidden)]
    pub fn without_option(self, key: &str) -> Self {
        Self {
            options: self.options.without(key),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn without_format(self) -> Self {
        Self {
            format: None,
            ..self
        }
    }

    /// A text that is the same for two of these if they name the same files, format and options. It may
    /// hold a password.
    #[doc(hidden)]
    pub fn key(&self) -> String {
        let Self {
            path,
            format,
            options,
            copy,
            other_paths,
            name_rules,
            selection,
        } = self;
        format!(
            "{:?}",
            (
                path,
                format,
                options,
                copy,
                other_paths,
                name_rules,
                selection
            )
        )
    }

    /// The path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path as it may be shown, without any credentials in a web address.
    #[doc(hidden)]
    pub fn shown_path(&self) -> Cow<'_, str> {
        paths::shown(&self.path)
    }

    /// Gives the files' columns, such as `id BIGINT, tags ARRAY<STRING>`, so that no type is
    /// inferred.
    pub fn schema(self, columns: &str) -> Self {
        self.option("schema", columns)
    }

    /// Lists the files, and infers their schema from a sample. An option that their format does not
    /// know is an error.
    pub fn open(&self, registry: &Registry) -> Result<Input> {
        self.open_with_defaults(registry, &Self::default(), Depth::Sample)
    }

    /// Lists the files and infers their schema to `depth`, with the format and options of
    /// `defaults` where these files have none.
    #[doc(hidden)]
    pub fn open_with_defaults(
        &self,
        registry: &Registry,
        defaults: &Self,
        depth: Depth,
    ) -> Result<Input> {
        let named = match self.format.as_ref().or(defaults.format.as_ref()) {
            Some(name) => Some(registry.input(name)?),
            None => None,
        };
        let format = registry
            .source_for(&self.path)
            .or(named)
            .or_else(|| registry.table_source_for(&self.path));
        let options = self.options.or(&defaults.options);
        if let Some(format) = format {
            return self.open_by(Ok(format), options, depth);
        }

        // A listing refuses a table's folder, so other folders cost no more requests.
        self.open_by(Err(registry.clone()), options.clone(), depth)
            .or_else(|error| match registry.table_source_at(&self.path) {
                Some(source) => self.open_by(Ok(source), options, depth),
                None => Err(error),
            })
    }

    /// Opens the table at the path, which is of the kind `source`.
    fn open_table(&self, source: AnyInput, options: Options) -> Result<Input> {
        if !self.other_paths.is_empty() {
            return Err(Error::refused(
                "a table is read from one path; join several with UNION ALL",
            ));
        }
        let configured = source.with(&options)?;
        let selection = match &self.selection {
            Some(selection) => selection.clone(),
            None => Selection::new(configured.call_guarded(|code| code.open(&self.path))?),
        };
        let plan = Plan {
            path: self.shown_path().into_owned(),
            options,
            format: Ok(source),
        };
        Input::of_table(plan, configured, selection)
    }

    /// Lists the files and infers their schema from a sample, in a `format` that need not be
    /// registered.
    #[doc(hidden)]
    pub fn open_as(&self, format: impl InputFormat) -> Result<Input> {
        self.open_by(
            Ok(AnyInput::new(format).built_in()),
            self.options.clone(),
            Depth::Sample,
        )
    }

    /// Lists the files and infers their schema. `format` is the format if that is known, and
    /// otherwise the registry in which to look for it.
    pub(crate) fn open_by(
        &self,
        format: Result<AnyInput, Registry>,
        options: Options,
        depth: Depth,
    ) -> Result<Input> {
        if let Ok(source) = &format
            && source.about().is_table
        {
            let input = self
                .open_table(source.clone(), options)
                .map_err(|error| error.in_file(&self.path))?;
            self.check_options([&input])?;
            return Ok(input);
        }

        let path = if self.path == "-" {
            "standard input"
        } else {
            &self.path
        };
        // A format that lists its inputs must be known before any file in a folder of its own is seen.
        let by_extension = |registry: &Registry| registry.input_for(path.trim_end_matches('/'));
        let format = format.or_else(|registry| match by_extension(&registry) {
            Some(format) if format.about().lists => Ok(format),
            _ => Err(registry),
        });
        let listing = self.list(path, &format, &options)?;

        let plan = Plan {
            path: paths::shown(path).into_owned(),
            options,
            format,
        };
        let input = Input::open(plan, listing, depth)?;
        self.check_options([&input])?;
        Ok(input)
    }

    /// Starts the listing of these files, which go by the name `path`.
    fn list(
        &self,
        path: &str,
        format: &Result<AnyInput, Registry>,
        options: &Options,
    ) -> Result<Listing> {
        let takes_archives = |format: &AnyInput| {
            format.about().lists || format.about().extensions.iter().any(|own| own == "zip")
        };
        // A caller that takes every name wants the files themselves.
        let enters_archives = !self.name_rules.keeps_underscored
            && match format {
                Ok(format) => !takes_archives(format),
                Err(registry) => registry.input_for("any.zip").is_none(),
            };
        let is_claimed = |format: &AnyInput| {
            paths::url(path).is_some_and(|(scheme, _)| format.about().schemes.contains(&scheme))
        };

        let mut listing = match (format, &self.copy) {
            (Ok(format), _) if is_claimed(format) => {
                let size = format
                    .with(options)
                    .and_then(|format| format.call_guarded(|code| code.measure(path)));
                let size = size.map_err(|error| error.in_file(path))?;
                return Ok(Listing::of_source(path, size.max(1)));
            }
            (_, Some(copy)) => Listing::of_copy(path, copy)?,
            (_, None) => Listing::new(path)?,
        };
        if enters_archives {
            let max_expansion = configured(&InputOptions::default(), options)?.max_expansion;
            let (outer_path, archives) = Archives::along(path, max_expansion)?;
            if outer_path != path {
                listing = Listing::new(outer_path)?;
            }
            listing.archives = Some(archives);
        }
        listing = listing.with_name_rules(&self.name_rules)?;
        if !self.other_paths.is_empty() {
            listing = listing.followed_by(path, &self.other_paths)?;
        }

        match format {
            Ok(format) if format.about().lists => {
                own_listing::relist(listing.whole(path)?, path, &format.with(options)?)
            }
            _ => Ok(listing),
        }
    }

    /// The files at another `path`, with the same options.
    #[cfg(feature = "conformance")]
    pub(crate) fn at(&self, path: &Path) -> Self {
        Self {
            options: self.options.clone(),
            ..Self::new(path)
        }
    }

    #[cfg(feature = "conformance")]
    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    /// If the path can be read only once, as `-` for standard input can: copies it to the file that
    /// `place` names. Only its first lines are copied if it `is_in_steps`.
    #[doc(hidden)]
    pub fn copy_pipe<E: From<Error>>(
        &self,
        place: impl FnOnce() -> Result<PathBuf, E>,
        is_in_steps: bool,
    ) -> Result<Option<PipeCopy>, E> {
        let Some(pipe) = storage::for_path(&self.path)?.pipe(&self.path)? else {
            return Ok(None);
        };
        let copy = PipeCopy::new(&self.path, pipe, place()?, is_in_steps);
        Ok(Some(copy.map_err(|error| error.in_file(&self.path))?))
    }

    /// Reads the path from `copy`, which [`copy_pipe`](Self::copy_pipe) has made.
    #[doc(hidden)]
    pub fn with_copy(self, copy: &Path) -> Self {
        Self {
            copy: Some(copy.to_string_lossy().into()),
            ..self
        }
    }

    /// Fails if an option is set that none of `inputs` knows.
    #[doc(hidden)]
    pub fn check_options<'a>(&self, inputs: impl IntoIterator<Item = &'a Input>) -> Result<()> {
        let common = options_of(&InputOptions::default());
        let mut known: Vec<&str> = Vec::new();
        for input in inputs {
            let format_options = &input.reading().format().about().options;
            for option in format_options.iter().chain(&common) {
                known.push(&option.name);
            }
        }
        known.sort_unstable();
        known.dedup();

        match self.options.keys().find(|key| !known.contains(key)) {
            None => Ok(()),
            Some(key) => Err(Error::refused(format!(
                "no input knows the option '{key}'; the options are {}",
                known.join(", ")
            ))),
        }
    }
}

/// It shows no password, and so no option's value.
impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Files")
            .field("path", &self.shown_path())
            .field("format", &self.format)
            .field("options", &Vec::from_iter(self.options.keys()))
            .finish_non_exhaustive()
    }
}

impl<P: AsRef<Path>> From<P> for Files {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}
