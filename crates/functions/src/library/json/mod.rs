//! Functions of JSON text. What is not JSON, or does not fit, gives a null.

mod parser;
mod path;
mod typed;
mod value;
mod write;

use std::sync::Arc;

use arrow::{array::AsArray, datatypes::DataType::*};
use fatwood_formats::schema::{parse, parse_declared};
use parser::Wanted;
use path::Path;

use super::{Entry, Invocation, latest::Latest};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::{self, STRING, array_of},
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
    ("from_json", "string, string", from_json),
    ("to_json", "any", to_json),
];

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

/// `from_json(text, schema)`. The schema is a constant: a type, or the fields of a struct.
fn from_json(f: Invocation) -> Result<Typed> {
    let schema = f.literal_text(1)?;
    let result =
        parse_declared(&schema).or_else(|_| parse(&schema).map(|fields| Struct(fields.into())))?;
    let result = types::of(&result, &f.setting.zone);
    let kernel = Kernel::with(&f.name, result.clone(), result, |declared, call| {
        typed::from_json(call.array(0)?.as_string_view(), declared)
    });
    Ok(kernel.call([f.arg(0)]))
}

/// `to_json`: a struct, an array or a map as JSON text.
fn to_json(f: Invocation) -> Result<Typed> {
    if !f.type_of(0).is_nested() {
        return f.refuse("takes a struct, an array or a map");
    }
    let kernel = Kernel::with(&f.name, STRING, f.type_of(0), |declared, call| {
        Ok(Arc::new(write::write(&call.array(0)?, declared)?))
    });
    Ok(kernel.call(f.arguments))
}
