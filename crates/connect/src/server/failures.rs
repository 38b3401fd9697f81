//! An error as the exception that a client raises for it.

use std::collections::BTreeMap;

use fatwood_formats::ErrorKind;
use indexmap::IndexMap;
use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Status};

use crate::{
    error::Error,
    protocol::service::{ErrorDetails, ErrorInfo, Packed, RpcStatus},
    python::FAILURE,
};

const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
const ARITHMETIC: &str = "java.lang.ArithmeticException";
const GENERAL: &str = "org.apache.spark.SparkException";

/// Spark's exception and error condition for the messages that hold some words. The first that fits counts.
const BY_WORDS: [(&str, &str, &str); 18] = [
    (FAILURE, "org.apache.spark.api.python.PythonException", ""),
    (
        "syntax error: ",
        "org.apache.spark.sql.catalyst.parser.ParseException",
        "PARSE_SYNTAX_ERROR",
    ),
    (
        "not supported: ",
        "java.lang.UnsupportedOperationException",
        "",
    ),
    (
        "unknown column '",
        ANALYSIS,
        "UNRESOLVED_COLUMN.WITH_SUGGESTION",
    ),
    ("unknown table '", ANALYSIS, "TABLE_OR_VIEW_NOT_FOUND"),
    ("unknown database '", ANALYSIS, "SCHEMA_NOT_FOUND"),
    ("unknown function '", ANALYSIS, "UNRESOLVED_ROUTINE"),
    (
        "unknown setting '",
        "org.apache.spark.SparkNoSuchElementException",
        "SQL_CONF_NOT_FOUND",
    ),
    ("' is ambiguous", ANALYSIS, "AMBIGUOUS_REFERENCE"),
    ("no such file", ANALYSIS, "PATH_NOT_FOUND"),
    ("no file matches", ANALYSIS, "PATH_NOT_FOUND"),
    ("the output already exists", ANALYSIS, "PATH_ALREADY_EXISTS"),
    ("division by zero", ARITHMETIC, "DIVIDE_BY_ZERO"),
    ("overflow", ARITHMETIC, "ARITHMETIC_OVERFLOW"),
    (
        "cannot be cast to DATE",
        "java.time.DateTimeException",
        "CAST_INVALID_INPUT",
    ),
    (
        "cannot be cast to TIME",
        "java.time.DateTimeException",
        "CAST_INVALID_INPUT",
    ),
    (
        "TRY_CAST gives a null",
        "java.lang.NumberFormatException",
        "CAST_INVALID_INPUT",
    ),
    ("the job was cancelled", GENERAL, "OPERATION_CANCELED"),
];

/// How much of a message goes into a call's trailers, which clients keep small. It goes there twice.
const MAX_SHORT_BYTES: usize = 900;
/// How many long messages are kept for clients to fetch.
const MAX_KEPT: usize = 100;

/// The recent errors whose messages were too long for their trailers, by their random ids.
#[derive(Default)]
pub struct Failures(Mutex<IndexMap<String, ErrorDetails>>);

impl Failures {
    /// The status with which a call ends in `error`.
    pub fn status(&self, error: &Error) -> Status {
        let mut message = error.to_string();
        let known = BY_WORDS
            .iter()
            .find(|(words, ..)| message.to_lowercase().contains(&words.to_lowercase()));
        let (class, condition) = match (known, error) {
            (Some((_, class, condition)), _) => (*class, *condition),
            (None, Error::Plan(_)) => (ANALYSIS, ""),
            (None, Error::Format(cause)) if cause.kind() == ErrorKind::Refused => (ANALYSIS, ""),
            (None, Error::Operator(_)) => ("org.apache.spark.SparkRuntimeException", ""),
            _ => (GENERAL, ""),
        };
        match message.split_once(FAILURE) {
            Some((_, traceback)) => message = traceback.to_owned(),
            // Programs look for these words of Spark's.
            None if condition == "PATH_NOT_FOUND" => message.insert_str(0, "Path does not exist: "),
            None => {}
        }
        self.status_of(class, condition, message)
    }

    /// The status for a handle that the server does not know, or no longer does.
    pub fn bad_handle(&self, condition: &str, why: &str) -> Status {
        self.status_of(
            "org.apache.spark.SparkSQLException",
            condition,
            why.to_owned(),
        )
    }

    fn status_of(&self, class: &str, condition: &str, mut message: String) -> Status {
        let mut metadata = BTreeMap::from([("classes".to_owned(), format!("[\"{class}\"]"))]);
        if !condition.is_empty() {
            metadata.insert("errorClass".into(), condition.into());
            message.insert_str(0, &format!("[{condition}] "));
        }
        if message.len() > MAX_SHORT_BYTES {
            let id = uuid::Uuid::new_v4().to_string();
            metadata.insert("errorId".into(), id.clone());
            let details = ErrorDetails {
                error_type_hierarchy: vec![class.to_owned()],
                message: message.clone(),
            };
            let mut kept = self.0.lock();
            if kept.len() >= MAX_KEPT {
                kept.shift_remove_index(0);
            }
            kept.insert(id, details);
            message.truncate(message.floor_char_boundary(MAX_SHORT_BYTES));
            message += "...";
        }

        let info = ErrorInfo {
            reason: class.to_owned(),
            domain: "org.apache.spark".into(),
            metadata,
        };
        let details = RpcStatus {
            code: Code::Internal as i32,
            message: message.clone(),
            details: vec![Packed {
                type_url: "type.googleapis.com/google.rpc.ErrorInfo".into(),
                value: info.encode_to_vec(),
            }],
        };
        Status::with_details(Code::Internal, message, details.encode_to_vec().into())
    }

    /// The whole of the error `id`, which is then forgotten.
    pub fn take(&self, id: &str) -> Option<ErrorDetails> {
        self.0.lock().shift_remove(id)
    }
}
