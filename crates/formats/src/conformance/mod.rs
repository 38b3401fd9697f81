//! Tests that any format should pass. Call them from a test of your own.
//!
//! A sample is a path or a URL, or [`Files`] with options. For a format that lists its inputs, it may be
//! a folder or an archive. Good ones have a few kilobytes, and hold
//! what could mislead a reader that starts in the middle. Each is read whole, and all else is
//! compared with that; whether those records are the right ones is for another test to say.

mod damage;
mod pushdown;
mod sample;
mod splits;
mod writing;

use std::fmt;

use sample::Sample;

use crate::{
    Files, InputFormat, Options, OutputFormat, Registry, Result,
    any_format::{AnyInput, AnyOutput},
    format::configured,
    plugin::{Library, serving},
};

/// Checks every [`Rule`] but the round trip, on each of `samples`.
pub fn check(
    format: &impl InputFormat,
    samples: impl IntoIterator<Item: Into<Files>>,
) -> Result<(), Failure> {
    let mut formats = Registry::empty();
    formats.add_input(copy(format)?);
    check_all(formats, samples.into_iter().map(Into::into).collect())
}

/// Checks every [`Rule`] on each of `samples`. For the round trip, `output` must write the sample's
/// records so that `format` reads them back.
pub fn check_with_output(
    format: &impl InputFormat,
    output: &impl OutputFormat,
    samples: impl IntoIterator<Item: Into<Files>>,
) -> Result<(), Failure> {
    let mut formats = Registry::empty();
    formats.add_input(copy(format)?).add_output(copy(output)?);
    check_all(formats, samples.into_iter().map(Into::into).collect())
}

/// Checks the formats of a registry that have this name, as [`check_with_output`] does.
#[doc(hidden)]
pub fn check_named(formats: &Registry, name: &str, samples: Vec<Files>) -> Result<(), Failure> {
    check_all(formats.only(name), samples)
}

/// What the kit demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// A sample can be read, and has records.
    WholeRead,
    /// By a schema from a quick look, a sample gives the same records or a schema conflict.
    Sampling,
    /// Reading a sample again gives the same records.
    SecondRead,
    /// At every split size, the splits' records, concatenated, equal those of the whole.
    SplitLaw,
    /// A split that is sent to another process, with the options and the schema, gives the same
    /// records there.
    Serialisation,
    /// Some columns, or none, hold what they hold in a full read.
    Projection,
    /// With a limit, at least that many of the first records come.
    Limit,
    /// With a predicate, every record that passes it comes.
    Predicate,
    /// An empty file gives no record or an error, and no panic.
    EmptyInput,
    /// A file that is cut short gives an error or its first records, the same however it is split,
    /// and no panic.
    TruncatedInput,
    /// A compressed file gives the same records, or is [refused](crate::Error::refused) with a word
    /// about compression.
    CompressedInput,
    /// What is written is read back.
    RoundTrip,
    /// The format gives the same results when it is loaded as a plugin.
    Loading,
    /// A format that lists its inputs lists the same ones each time, in the same order.
    Listing,
}

/// A broken rule, with the sample, the split size and the first record that differs.
#[derive(Clone)]
pub struct Failure {
    rule: Rule,
    message: String,
}

impl Failure {
    /// The rule that is broken.
    pub fn rule(&self) -> Rule {
        self.rule
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rule {:?} is broken {}", self.rule, self.message)
    }
}

/// A failure is debugged as it is displayed, since that is what a failed test shows.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

/// A copy of a format, made through serde as it would be in another process.
fn copy<F: crate::Settings>(format: &F) -> Result<F, Failure> {
    configured(format, &Options::default()).map_err(|error| Failure {
        rule: Rule::Serialisation,
        message: format!("by the format: {error}"),
    })
}

/// The input format that is checked, and the output format if there is one.
struct Subject {
    input: AnyInput,
    output: Option<AnyOutput>,
}

impl Subject {
    /// The first formats of a registry. `None` if it has no input format.
    fn of(formats: &Registry) -> Option<Self> {
        Some(Self {
            input: formats.inputs().next()?.clone(),
            output: formats.outputs().next().cloned(),
        })
    }
}

/// Checks the first formats of a registry on each sample, both linked and as a plugin.
fn check_all(formats: Registry, samples: Vec<Files>) -> Result<(), Failure> {
    let fail = |rule, message: &str| Failure {
        rule,
        message: message.to_owned(),
    };
    let linked =
        Subject::of(&formats).ok_or_else(|| fail(Rule::WholeRead, "for want of a format"))?;
    let plugin = as_plugin(formats)
        .map_err(|error| fail(Rule::Loading, &format!("by the format: {error}")))?;
    let loaded = Subject::of(&plugin).ok_or_else(|| fail(Rule::Loading, "for want of a format"))?;
    if samples.is_empty() {
        return Err(fail(Rule::WholeRead, "for want of a sample"));
    }

    for files in samples {
        let sample = Sample::open(linked.input.clone(), files.clone())?;
        splits::check(&sample)?;
        pushdown::check(&sample)?;
        damage::check(&sample)?;
        if let Some(output) = &linked.output {
            writing::check(&sample, output, Rule::RoundTrip)?;
        }

        splits::check_loaded(&sample, &loaded.input)?;
        pushdown::check(&Sample::open(loaded.input.clone(), files)?).map_err(|failure| {
            Failure {
                rule: Rule::Loading,
                ..failure
            }
        })?;
        if let Some(output) = &loaded.output {
            writing::check(&sample, output, Rule::Loading)?;
        }
    }
    Ok(())
}

/// A registry in which `formats` are called through the plugin interface.
fn as_plugin(formats: Registry) -> Result<Registry> {
    let library = Library::keep("the kit".as_ref(), None, serving(formats))?;
    let mut loaded = Registry::empty();
    loaded.adopt(library)?;
    Ok(loaded)
}
