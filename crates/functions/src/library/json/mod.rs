//! Functions of JSON text. What is not JSON, or does not fit, gives a null.

mod infer;
mod parser;
mod path;
mod typed;
mod value;
mod variant;
mod write;

use std::sync::Arc;

use arrow::datatypes::DataType::*;
use parser::Wanted;
use path::Path;
pub(super) use variant::parse_variant;

use super::{
    Entry, Invocation, corrupt_records, latest::Latest, options::Options, time_formats::TimeFormats,
};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::{STRING, array_of, sql_name},
};

pub(super) const ALL: &[Entry] = &[
    ("get_json_object", "string, string", |f| {
        f.kernel(STRING, |call| {
            let mut paths = Latest::new();
            call.each_text(|(json, path): (&str, &str), text| {
                paths.get(path, Path::new).as_ref()?.find(json, text)
            })
        })
    }),
    // The value of an object's field, whatever characters its name has.
    ("#json_field", "string, string", |f| {
        f.kernel(STRING, |call| {
            let mut names = Latest::new();
            call.each_text(|(json, name): (&str, &str), text| {
                let wanted = names.get(name, |name| {
                    Wanted::Fields(vec![(name.to_owned(), Wanted::All)])
                });
                parser::parse(json, wanted)?.field(name)?.write_text(text)
            })
        })
    }),
    ("json_array_length", "string", |f| {
        f.kernel(Int32, |call| {
            let wanted = Wanted::Items(Box::new(Wanted::Nothing));
            call.each(|json: &str| Some(parser::parse(json, &wanted)?.items()?.len() as i32))
        })
    }),
    ("json_object_keys", "string", json_object_keys),
    ("from_json", "string, string, map?", from_json),
    ("to_json", "any, map?", to_json),
    ("schema_of_json", "string, map?", schema_of_json),
];

const LEADING_ZEROS: &str = "allowNumericLeadingZeros";

/// `json_object_keys`: the keys of the outermost object, in order.
fn json_object_keys(f: Invocation) -> Result<Typed> {
    f.kernel(array_of(STRING), |call| {
        call.each_list_of_texts(|json: &str, keys| {
            for (key, _) in parser::parse(json, &Wanted::All)?.fields()? {
                keys.push(key);
            }
            Some(())
        })
    })
}

/// `schema_of_json(text, options)`. The text is a constant.
fn schema_of_json(f: Invocation) -> Result<Typed> {
    let options = Options::of(
        &f,
        1,
        &[LEADING_ZEROS, "prefersDecimal", "primitivesAsString"],
    )?;
    let inference = infer::Inference {
        prefers_decimals: options.flag("prefersDecimal")? == Some(true),
        has_only_text: options.flag("primitivesAsString")? == Some(true),
    };
    let text = f.literal_text(0)?;
    match parser::parse_with(
        &text,
        &Wanted::All,
        options.flag(LEADING_ZEROS)? == Some(true),
    ) {
        Some(value) => Ok(Typed::text(sql_name(&inference.type_of(&value)))),
        None => f.refuse(&format!("takes JSON, and '{text:.60}' is none")),
    }
}

/// `from_json(text, schema, options)`. The schema is a constant.
fn from_json(f: Invocation) -> Result<Typed> {
    let own = ["mode", LEADING_ZEROS, corrupt_records::OPTION];
    let options = Options::of(&f, 2, &[&TimeFormats::OPTIONS[..], &own].concat())?;
    let fails_fast = match options.get("mode").map(str::to_uppercase).as_deref() {
        None | Some("PERMISSIVE") => false,
        Some("FAILFAST") => true,
        Some(_) => return f.refuse("has the modes PERMISSIVE and FAILFAST"),
    };
    let declared = f.literal_type(1)?;
    let reader = typed::Reader {
        corrupt_record: corrupt_records::position_in(&declared, &options)?,
        formats: TimeFormats::of(&options)?,
        allows_leading_zeros: options.flag(LEADING_ZEROS)? == Some(true),
        fails_fast,
        declared: declared.clone(),
    };
    let kernel = Kernel::with(&f.name, declared, reader, typed::Reader::read);
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}

/// `to_json(value, options)`: a struct, an array or a map as JSON text.
fn to_json(f: Invocation) -> Result<Typed> {
    if !f.type_of(0).is_nested() {
        return f.refuse("takes a struct, an array or a map");
    }
    let known = [&TimeFormats::OPTIONS[..], &["ignoreNullFields", "sortKeys"]].concat();
    let options = Options::of(&f, 1, &known)?;
    let style = write::Style {
        keeps_nulls: options.flag("ignoreNullFields")? == Some(false),
        sorts_keys: options.flag("sortKeys")? == Some(true),
    };
    let state = (f.type_of(0), TimeFormats::of(&options)?, style);
    let kernel = Kernel::with(
        &f.name,
        STRING,
        state,
        |(declared, formats, style), call| {
            let values = formats.write(&call.array(0)?, declared)?;
            let texts = write::write(&values, &formats.with_text(declared), *style)?;
            Ok(Arc::new(texts))
        },
    );
    Ok(kernel.call([f.arg(0), options.as_argument()]))
}
