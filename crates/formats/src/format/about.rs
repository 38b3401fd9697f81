//! What a format says of itself, and its options: listed from its type, and set from the text that
//! users type.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Options, Result, panics::caught};

/// A struct whose fields are a format's options. Any that derives `Serialize`, `Deserialize` and
/// `JsonSchema` is one.
///
/// A field's name is the option's, its doc comment is the help, and its value in the registered
/// format is the default. What a user types is read as the field's type: text, a number, a boolean,
/// a variant's name, or else JSON. `#[serde(flatten)]` takes in a group such as
/// [`TextOptions`](crate::lines::TextOptions), and `#[schemars(skip)]` keeps a field from users.
/// The value reaches other processes through serde.
pub trait Settings: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Settings for T {}

/// A format's constants and options. It is a part of the plugin interface.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct About {
    pub name: String,
    pub extensions: Vec<String>,
    pub schemes: Vec<String>,
    pub options: Vec<OptionSpec>,
    pub projects: bool,
    pub takes_schema: bool,
    pub lists: bool,
    pub has_independent_rows: bool,
    /// Only a linked format can be a table source, so these two never cross the interface.
    #[serde(skip)]
    pub is_table: bool,
    #[serde(skip)]
    pub suffixes: Vec<String>,
}

/// An option, for people to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct OptionSpec {
    pub name: String,
    pub default: Option<String>,
    #[serde(default)]
    pub help: String,
}

impl About {
    pub(crate) fn new(name: &str, extensions: &[&str], defaults: &impl Settings) -> Self {
        let extensions = extensions
            .iter()
            .map(|extension| extension.trim_start_matches('.').to_lowercase())
            .collect();
        Self {
            name: name.to_lowercase(),
            extensions,
            options: options_of(defaults),
            ..Self::default()
        }
    }

    /// Whether users can set `key`.
    pub fn has_option(&self, key: &str) -> bool {
        self.options.iter().any(|option| option.name == key)
    }

    /// The options among `options` that this format has.
    pub(crate) fn known_options(&self, options: &Options) -> Options {
        let mut known = Options::default();
        for (key, value) in options.clone().pairs() {
            if self.has_option(&key) {
                known = known.with(&key, value);
            }
        }
        known
    }

    /// Runs the format's code, and turns a panic into an error. A plugin's errors get its name,
    /// followed by `place`.
    ///
    /// A built-in format panics only where a library meets corrupt bytes, which is the file's
    /// fault.
    pub(crate) fn run<T>(
        &self,
        is_built_in: bool,
        place: &str,
        code: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let outcome = caught(code);
        if is_built_in {
            return outcome.unwrap_or_else(|why| Err(Error::undecodable(&why)));
        }
        outcome
            .unwrap_or_else(|why| Err(Error::panicked(&why)))
            .map_err(|error| error.followed_by(format_args!(" (plugin {}{place})", self.name)))
    }
}

/// The options that a struct has.
pub fn options_of<T: Settings>(defaults: &T) -> Vec<OptionSpec> {
    let mut generator = SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = T::json_schema(&mut generator);
    let values = serde_json::to_value(defaults).ok();
    let option = |(name, field): (&String, &Value)| OptionSpec {
        name: name.to_lowercase(),
        default: values.as_ref().and_then(|values| match values.get(name)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }),
        help: help(field),
    };
    schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .map(option)
        .collect()
}

/// A field's doc comment on one line, followed by an enum's variants unless it names them all.
fn help(field: &Value) -> String {
    let description = field["description"].as_str().unwrap_or_default();
    let text = description.split_whitespace().collect::<Vec<_>>().join(" ");
    let variants = variants(field);
    if variants.iter().all(|variant| text.contains(variant)) {
        return text;
    }
    format!("{text} ({})", variants.join(", "))
        .trim_start()
        .to_owned()
}

/// The names that a JSON schema allows, if it is that of an enum.
fn variants(schema: &Value) -> Vec<&str> {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    let direct = items("enum")
        .chain([&schema["const"]])
        .filter_map(Value::as_str);
    let nested = items("oneOf").chain(items("anyOf")).flat_map(variants);
    direct.chain(nested).collect()
}

/// A copy of `defaults`, with the fields that `options` name set.
pub fn configured<T: Settings>(defaults: &T, options: &Options) -> Result<T> {
    let unfit = |cause| {
        Error::refused(format!(
            "the format's fields do not pass through serde: {cause}"
        ))
    };
    let mut fields = serde_json::to_value(defaults).map_err(unfit)?;
    let mut settings = T::deserialize(&fields).map_err(unfit)?;

    for (key, text) in options.clone().pairs() {
        // Keys are in lower case, and a field's name may not be.
        let name = fields
            .as_object()
            .and_then(|all| all.keys().find(|name| name.to_lowercase() == key))
            .unwrap_or(&key)
            .clone();
        settings = set_field(&mut fields, &name, &text).map_err(|cause| {
            let advice = advice(&cause.to_string());
            Error::refused(format!("option {key}={text} is invalid: {advice}"))
        })?;
    }
    Ok(settings)
}

/// Sets one of `fields` from what a user has typed, and reads them all as a `T`.
///
/// The text is tried as a string, then as JSON, and then trimmed and in lower case. An error is
/// that of the first try.
fn set_field<T: Settings>(fields: &mut Value, name: &str, text: &str) -> serde_json::Result<T> {
    let mut try_value = |value: Value| {
        fields[name] = value;
        T::deserialize(&*fields)
    };
    let first_error = match try_value(Value::from(text)) {
        Ok(settings) => return Ok(settings),
        Err(error) => error,
    };

    if let Ok(json) = serde_json::from_str(text)
        && let Ok(settings) = try_value(json)
    {
        return Ok(settings);
    }

    let word = text.trim().to_lowercase();
    let value = serde_json::from_str(&word).unwrap_or(word.into());
    try_value(value).map_err(|_| first_error)
}

/// Serde's complaint, without Rust's names.
fn advice(cause: &str) -> String {
    let expected = cause
        .rsplit_once(", expected ")
        .map(|(_, expected)| expected);
    match expected {
        Some("a boolean") => "give true or false".into(),
        Some("u64" | "usize") => "give a whole number, 0 or more".into(),
        Some("i64" | "isize") => "give a whole number".into(),
        Some(narrow @ ("u8" | "u16" | "u32" | "i8" | "i16" | "i32")) => {
            let count = 1_i64 << narrow[1..].parse::<u32>().unwrap_or(0);
            let min = if narrow.starts_with('i') {
                -count / 2
            } else {
                0
            };
            format!("give a whole number from {min} to {}", min + count - 1)
        }
        Some("a sequence") => "give a list in JSON, such as [1, 2] or [\"a\", \"b\"]".into(),
        Some("f32" | "f64") => "give a number".into(),
        Some(expected) => format!("give {}", expected.replace('`', "")),
        None => cause.into(),
    }
}
