//! What a host and a plugin say to each other, as JSON. Names here are kept for good; fields and variants may be added.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Bounds, Depth, Options, format::About, notes::Note, source::Fact};

#[derive(Serialize, Deserialize)]
pub(super) enum ToPlugin {
    Formats,
    /// With an object for each file.
    Input {
        format: String,
        options: Options,
        files: Vec<File>,
        call: InputCall,
    },
    /// With the schema. The answer is a writer.
    Output {
        format: String,
        options: Options,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Formats {
    pub inputs: Vec<About>,
    pub outputs: Vec<About>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct File {
    pub path: String,
    pub size: u64,
    pub version: String,
    /// The same for each object that stands for this file of this input.
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum InputCall {
    CheckOptions,
    /// With any given schema. The answer is [`Described`], with a schema.
    Describe {
        depth: Depth,
    },
    /// With the full schema, in which `columns` are positions. The answer is a stream.
    Read {
        range: Range<u64>,
        columns: Vec<usize>,
        is_schema_given: bool,
        /// A plugin passes over one that it cannot read.
        predicate: Option<Box<RawValue>>,
        limit: Option<usize>,
    },
    Cuts,
    Hosts {
        range: Range<u64>,
    },
    Measure {
        url: String,
    },
    /// With the head as bytes.
    Recognises {
        name: String,
    },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Described {
    pub rows: Option<u64>,
    pub bounds: Vec<Bounds>,
    pub may_lack_columns: bool,
    pub details: Vec<(String, String)>,
}

/// Each is answered with the bytes that have been written since the last.
#[derive(Serialize, Deserialize)]
pub(super) enum ToWriter {
    /// With a stream.
    Write,
    Finish,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToFile {
    /// The answer to these two is a reader.
    Fetch {
        range: Range<u64>,
    },
    Stream {
        offset: u64,
        expected_end: u64,
        is_stored: bool,
    },
    Is(Fact),
    LocalPath,
    Note(Note),
    /// With an object, which the host holds for as long as the file's other splits may be read.
    Keep,
}

/// The answer is how many bytes of the buffer have been filled.
#[derive(Serialize, Deserialize)]
pub(super) enum ToReader {
    Read,
}
