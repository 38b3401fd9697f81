//! What a host and a plugin say to each other, as JSON.
//!
//! All that is here, and in the types that it names, is kept for good: `tests/plugin-v1.txt`
//! records it. It can grow in three ways, which the header states: by a request, by a field that
//! may be missing, and by a value where there was none. So every request is an object, even one
//! that has no fields yet.

use std::ops::Range;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{Bounds, Depth, Error, Options, format::About, notes::Decoding, source::Fact};

/// The answer to any request.
#[derive(Serialize, Deserialize)]
pub(super) enum Outcome<T> {
    Ok(T),
    Err(Error),
    /// The request could not be read, and nothing was done.
    Unknown {
        #[serde(default)]
        why: String,
    },
}

/// The value of an answer that has none yet.
pub(super) type Nothing = IgnoredAny;

/// A request to a plugin's root object.
#[derive(Serialize, Deserialize)]
pub(super) enum ToPlugin {
    /// Lists the plugin's formats. The answer is [`Formats`].
    Formats {},
    /// Calls a method of an input format. The cargo has an object for each file.
    Input {
        format: String,
        options: Options,
        files: Vec<File>,
        call: InputCall,
    },
    /// Starts a file of an output format. The cargo has the schema, and the answer's has a writer.
    Output { format: String, options: Options },
}

/// The formats that a plugin offers.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Formats {
    pub inputs: Vec<About>,
    pub outputs: Vec<About>,
}

/// What a plugin is told of a file, beside the object through which it reads that.
#[derive(Serialize, Deserialize)]
pub(super) struct File {
    pub path: String,
    pub size: u64,
    pub version: String,
    /// A number that is the same for each object that stands for this file of this input.
    pub number: u64,
}

/// The methods of [`InputFormat`](crate::InputFormat). A plugin need know only `Describe` and
/// `Read`.
#[derive(Serialize, Deserialize)]
pub(super) enum InputCall {
    /// Only sets the options, so that an invalid one is reported.
    CheckOptions {},
    /// The cargo has any given schema. The answer is [`Described`], with a schema.
    Describe { depth: Depth },
    /// The cargo has the full schema, in which `columns` are positions. The answer has a stream.
    Read {
        range: Range<u64>,
        columns: Vec<usize>,
        is_schema_given: bool,
        /// A plugin passes over a predicate that it cannot read. A float in one is given by its
        /// bits.
        predicate: Option<Box<RawValue>>,
        limit: Option<usize>,
    },
    /// It is asked only of a format that says that it lists. The answer is a list of names, or null.
    List {},
    /// The answer is [`Cuts`](crate::Cuts).
    Cuts {},
    /// The answer is a list of names.
    Hosts { range: Range<u64> },
    /// The answer is a number.
    Measure { url: String },
    /// The cargo's bytes are the file's head. The answer is a boolean.
    Recognises { name: String },
}

/// A [`Description`](crate::Description) without its schema, which travels as cargo.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Described {
    pub rows: Option<u64>,
    pub bounds: Vec<Bounds>,
    pub may_lack_columns: bool,
    pub details: Vec<(String, String)>,
}

/// A request to a plugin's writer. Each answer has the bytes that have been written since the last.
#[derive(Serialize, Deserialize)]
pub(super) enum ToWriter {
    /// The cargo has a stream of the rows to write.
    Write {},
    Finish {},
}

/// The methods of [`Source`](crate::Source).
#[derive(Serialize, Deserialize)]
pub(super) enum ToFile {
    /// The answer has a reader.
    Fetch { range: Range<u64> },
    /// The answer has a reader.
    Stream {
        offset: u64,
        expected_end: u64,
        is_stored: bool,
    },
    /// The answer is a boolean.
    Is { fact: Fact },
    /// The answer is a path.
    LocalPath {},
    /// The answer is a list of [`File`]s, and its cargo has an object for each.
    Files {},
    /// The answer is whether the user will be told.
    Warn { message: String },
    /// The cargo's bytes are the record. `rejects` is the value of that option, and `offset` counts
    /// the bytes of the decoded text. The answer is whether the record will be listed. If not, it
    /// must not be skipped.
    Reject {
        rejects: String,
        offset: u64,
        why: String,
        #[serde(default)]
        decoding: Decoding,
    },
    /// The cargo has objects, which the host holds for as long as the file's other splits may be
    /// read.
    Keep {},
}

/// A request to a reader of a file's bytes.
#[derive(Serialize, Deserialize)]
pub(super) enum ToReader {
    /// The answer is how many bytes of the buffer have been filled, which is 0 at the end.
    Read {},
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::{super::object::Cargo, *};
    use crate::{Cuts, ErrorKind, Predicate, Registry};

    /// Whether `now` says all that `recorded` does.
    fn covers(now: &Value, recorded: &Value) -> bool {
        match (now, recorded) {
            (Value::Object(now), Value::Object(recorded)) => recorded
                .iter()
                .all(|(key, value)| now.get(key).is_some_and(|now| covers(now, value))),
            (Value::Array(now), Value::Array(recorded)) => {
                now.len() == recorded.len()
                    && now
                        .iter()
                        .zip(recorded)
                        .all(|(now, value)| covers(now, value))
            }
            _ => now == recorded,
        }
    }

    fn read_and_write<T: Serialize + DeserializeOwned>(json: &str) -> serde_json::Result<String> {
        serde_json::to_string(&serde_json::from_str::<T>(json)?)
    }

    #[test]
    fn the_messages_of_version_1_are_still_read_and_written() {
        let lines = include_str!("../../tests/plugin-v1.txt").lines();
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (kind, recorded) = line.split_once(' ').unwrap();
            let written = match kind {
                "plugin" => read_and_write::<ToPlugin>(recorded),
                "file" => read_and_write::<ToFile>(recorded),
                "reader" => read_and_write::<ToReader>(recorded),
                "writer" => read_and_write::<ToWriter>(recorded),
                "predicate" => read_and_write::<Predicate>(recorded),
                "formats" => read_and_write::<Outcome<Formats>>(recorded),
                "described" => read_and_write::<Outcome<Described>>(recorded),
                "cuts" => read_and_write::<Outcome<Cuts>>(recorded),
                "answer" => read_and_write::<Outcome<()>>(recorded),
                other => panic!("{other} is no kind of message"),
            };
            let written = written.unwrap_or_else(|error| panic!("{line}: {error}"));
            let now: Value = serde_json::from_str(&written).unwrap();
            let recorded: Value = serde_json::from_str(recorded).unwrap();
            assert!(covers(&now, &recorded), "{line} has become {written}");
        }
    }

    #[test]
    fn what_a_later_release_adds_is_passed_over_or_declined() {
        let plugin = super::super::serving(Registry::empty());
        let is_known = |request: Value| {
            plugin
                .exchange_if_known::<Nothing>(&request, Cargo::default(), &mut [])
                .unwrap()
                .is_ok()
        };
        assert!(is_known(json!({"Formats": {"later": 1}})));
        assert!(!is_known(json!({"Later": {}})));
        let error: Error =
            serde_json::from_str(r#"{"kind":"Later","message":"why","later":1}"#).unwrap();
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (ErrorKind::Refused, "why")
        );
    }
}
