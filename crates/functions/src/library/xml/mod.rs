//! Functions of XML text. They never read another file: a document's own entities are refused, whether
//! they are internal or external.

mod document;
mod infer;
mod path;
mod path_functions;
mod path_parser;
mod typed;
mod write;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, StringViewBuilder},
    datatypes::DataType::{self, *},
};
use datafusion_common::{DataFusionError, Result as Computed};
use document::{Document, Fault};
use path::Value;
use path_parser::Expression;
use serde::{Deserialize, Serialize};

use super::{
    Entry, Invocation, corrupt_records, fold::Checked, options::Options, time_formats::TimeFormats,
};
use crate::{
    Error, Result,
    error::Translate,
    semantics::{Call, Kernel, Typed, list},
    types::{STRING, array_of, sql_name, struct_of, variant},
};

pub(super) const ALL: &[Entry] = &[
    ("xpath", "string, string", |f| {
        with_path(f, array_of(STRING), node_values)
    }),
    ("xpath_string", "string, string", |f| {
        with_path(f, STRING, |call| {
            call.rows(evaluator(call, |value, document| {
                value.text(document).into_owned()
            })?)
        })
    }),
    ("xpath_boolean", "string, string", |f| {
        with_path(f, Boolean, |call| {
            call.rows(evaluator(call, |value, _| value.boolean())?)
        })
    }),
    ("xpath_double xpath_number", "string, string", |f| {
        with_path(f, Float64, doubles)
    }),
    ("xpath_float", "string, string", |f| {
        with_path(f, Float64, doubles)?.cast(&Float32)
    }),
    ("xpath_long", "string, string", |f| integer(f, Int64)),
    ("xpath_int", "string, string", |f| integer(f, Int32)),
    ("xpath_short", "string, string", |f| integer(f, Int16)),
    ("from_xml", "string, string, map?", from_xml),
    ("to_xml", "any, map?", to_xml),
    ("schema_of_xml", "any, map?", schema_of_xml),
];

/// Lowers a function of a document and a constant XPath expression, which is checked here.
fn with_path(
    f: Invocation,
    result: DataType,
    run: fn(&Call) -> Computed<ArrayRef>,
) -> Result<Typed> {
    // As in Spark, an empty path or document gives a null.
    let Some(path) = f.literal_text_or_null(1)?.filter(|path| !path.is_empty()) else {
        return Typed::null().cast(&result);
    };
    Expression::parse(&path).map_err(Error::Plan)?;
    let arguments = [f.arg(0), Typed::text(path)];
    f.with_arguments(arguments).kernel(result, run)
}

/// A function that evaluates the call's path in a row's document, and passes the value to `take`.
fn evaluator<T>(
    call: &Call,
    mut take: impl FnMut(Value, &Document) -> T,
) -> Computed<impl FnMut(usize) -> Checked<Option<T>>> {
    let path = call.arguments[1].as_string_view().iter().next().flatten();
    let path = Expression::parse(path.unwrap_or(".")).map_err(DataFusionError::Execution)?;
    let texts = call.texts(0);
    Ok(move |row| {
        let Some(text) = texts(row).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let document = Document::for_paths(text).map_err(|fault| fault.describe(text))?;
        Ok(Some(take(path.evaluate(&document)?, &document)))
    })
}

fn doubles(call: &Call) -> Computed<ArrayRef> {
    call.rows(evaluator(call, |value, document| value.number(document))?)
}

/// A function that gives a path's number as an integer, or 0 for what is no number.
fn integer(f: Invocation, result: DataType) -> Result<Typed> {
    let number = with_path(f.clone(), Float64, doubles)?;
    f.call("nanvl", [number, Typed::literal(0.0)])?
        .cast(&result)
}

/// The kernel of `xpath`: the value of each node that is found. An element has none, and gives a null.
fn node_values(call: &Call) -> Computed<ArrayRef> {
    let mut values = StringViewBuilder::new();
    let mut append = evaluator(call, |value, document| -> Checked<usize> {
        let nodes = value.nodes()?;
        values.extend(nodes.iter().map(|&node| document.own_value(node)));
        Ok(nodes.len())
    })?;
    let mut lengths = Vec::with_capacity(call.rows);
    for row in 0..call.rows {
        let length = append(row).and_then(Option::transpose);
        lengths.push(length.map_err(DataFusionError::Execution)?);
    }
    drop(append);
    let values = Arc::new(values.finish());
    Ok(Arc::new(list(&call.result, values, lengths.into_iter())))
}

/// How a value is spelled as XML.
#[derive(Clone, Serialize, Deserialize)]
struct Dialect {
    /// A field whose name starts with this is an attribute.
    attribute_prefix: String,
    /// The field that holds an element's own text.
    value_tag: String,
    /// The text that stands for a null.
    null: Option<String>,
    trims: bool,
    has_attributes: bool,
    formats: TimeFormats,
}

impl Dialect {
    /// The dialect that the argument at `position` asks for, and all its options. The function has the
    /// options `own` beside those that are common.
    fn of(f: &Invocation, position: usize, own: &[&str]) -> Result<(Self, Options)> {
        let common = ["attributePrefix", "valueTag", "nullValue", "rowTag"];
        let known = [own, &common, &TimeFormats::OPTIONS].concat();
        let options = Options::of(f, position, &known)?;
        let dialect = Self {
            attribute_prefix: options.get("attributePrefix").unwrap_or("_").to_owned(),
            value_tag: options.get("valueTag").unwrap_or("_VALUE").to_owned(),
            null: options.get("nullValue").map(str::to_owned),
            trims: options.flag("ignoreSurroundingSpaces")? != Some(false),
            has_attributes: options.flag("excludeAttribute")? != Some(true),
            formats: TimeFormats::of(&options)?,
        };
        Ok((dialect, options))
    }

    /// The text that a value is read from, unless it stands for a null.
    fn value_in<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = if self.trims {
            text.trim_matches(|character| character <= ' ')
        } else {
            text
        };
        (Some(text) != self.null.as_deref()).then_some(text)
    }
}

const READING_OPTIONS: [&str; 3] = ["mode", "ignoreSurroundingSpaces", "excludeAttribute"];

/// `from_xml(text, schema, options)`: a struct of the outermost element's attributes and children.
fn from_xml(f: Invocation) -> Result<Typed> {
    let declared = f.literal_type(1)?;
    if !matches!(declared, Struct(_)) {
        return f.refuse("takes the fields of a struct, such as 'id INT, name STRING'");
    }
    if variant::is_in(&declared) {
        return f.refuse("reads no VARIANT");
    }
    let known = [&READING_OPTIONS[..], &[corrupt_records::OPTION]].concat();
    let (dialect, options) = Dialect::of(&f, 2, &known)?;
    let mode = options.get("mode").unwrap_or("PERMISSIVE").to_uppercase();
    if mode != "PERMISSIVE" && mode != "FAILFAST" {
        return f.refuse("knows the modes PERMISSIVE and FAILFAST");
    }
    let reader = typed::Reader {
        declared: declared.clone(),
        dialect,
        is_strict: mode == "FAILFAST",
        corrupt_record: corrupt_records::position_in(&declared, &options)?,
    };
    let kernel = Kernel::with(&f.name, declared, reader, typed::Reader::read);
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}

/// `to_xml(struct, options)`.
fn to_xml(f: Invocation) -> Result<Typed> {
    if !matches!(f.type_of(0), Struct(_)) {
        return f.refuse("takes a struct");
    }
    if variant::is_in(&f.type_of(0)) {
        return f.refuse("takes no VARIANT; cast it");
    }
    let (mut dialect, options) = Dialect::of(&f, 1, &["indent", "arrayElementName"])?;
    dialect.formats = dialect.formats.or_iso()?;
    let option = |name, default: &str| options.get(name).unwrap_or(default).to_owned();
    let writer = write::Writer {
        declared: f.type_of(0),
        dialect,
        row_tag: option("rowTag", "ROW"),
        item_tag: option("arrayElementName", "item"),
        indent: option("indent", "    "),
    };
    let kernel = Kernel::with(&f.name, STRING, writer, write::Writer::write);
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}

/// `schema_of_xml(text, options)`: the type of a constant document, as `from_xml` takes it.
fn schema_of_xml(f: Invocation) -> Result<Typed> {
    let (dialect, _) = Dialect::of(&f, 1, &READING_OPTIONS)?;
    let text = f.literal_text(0)?;
    let document = match Document::of_first_element(&text) {
        Ok(document) => document,
        Err(Fault::Malformed(_)) => {
            let only_text = struct_of([(corrupt_records::DEFAULT_NAME, STRING)]);
            return Ok(Typed::text(sql_name(&only_text)));
        }
        Err(fault) => return f.refuse(&format!("fails: {}", fault.describe(&text))),
    };
    let found = infer::type_of(&document, &dialect, &f.timestamp()).planned()?;
    Ok(Typed::text(sql_name(&found)))
}
