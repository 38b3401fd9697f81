//! Functions of text. Positions count characters, from 1.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, AsArray, builder::StringViewBuilder},
        datatypes::DataType::*,
    },
    functions::{string, unicode},
    logical_expr::{Operator, binary_expr},
};
use datafusion_spark::function::{string as spark, url};

use super::{Entry, Invocation, int};
use crate::{
    Result,
    semantics::Typed,
    types::canonical::{STRING, array_of},
};

/// For what a function makes from little, as `repeat` does.
const LONGEST_TEXT: usize = 1 << 30;
const TOO_LONG: &str = "a text would be longer than 1 GiB";

pub(super) const ALL: &[Entry] = &[
    ("upper ucase", "string", |f| f.native(string::upper(), STRING)),
    ("lower lcase", "string", |f| f.native(string::lower(), STRING)),
    ("initcap", "string", |f| {
        f.kernel(STRING, |call| call.each(|text: &str| text.split(' ').map(capitalised).collect::<Vec<_>>().join(" ")))
    }),
    ("length len char_length character_length", "any", |f| match f.type_of(0) {
        Binary => f.call("octet_length", f.arguments.clone()),
        _ => Typed::native(unicode::character_length(), [f.call("concat", [f.at(0)])?.cast(&STRING)?], Int32),
    }),
    ("octet_length", "binary", |f| f.kernel(Int32, |call| call.each(|bytes: &[u8]| bytes.len() as i32))),
    ("bit_length", "binary", |f| f.kernel(Int32, |call| call.each(|bytes: &[u8]| 8 * bytes.len() as i32))),
    ("concat", "any...", concat),
    ("concat_ws", "string, any...", |f| {
        let part = |part: &Typed| match part.data_type {
            List(_) => Typed::coalesce(vec![part.clone().cast(&array_of(STRING))?, f.call("array", [])?]),
            _ => f.call("array", [part.clone().cast(&STRING)?]),
        };
        let parts = f.arguments[1..].iter().map(part).chain([f.call("array", [])]).collect::<Result<Vec<_>>>()?;
        f.call("array_join", [f.call("concat", parts)?, f.at(0)])
    }),
    ("substring substr", "string, int, int?", |f| {
        f.or(2, [int(i32::MAX.into())]).kernel(STRING, |call| {
            let (texts, mut results) = (call.array(0)?, StringViewBuilder::with_capacity(call.rows));
            let numbers = [call.array(1)?, call.array(2)?];
            let [starts, lengths] =
                [0, 1].map(|which| numbers[which].as_primitive::<datafusion::arrow::datatypes::Int64Type>());
            for ((text, start), length) in texts.as_string_view().iter().zip(starts).zip(lengths) {
                results.append_option(
                    text.zip(start).zip(length).map(|((text, start), length)| substring(text, start, length)),
                );
            }
            Ok(Arc::new(results.finish()))
        })
    }),
    ("left", "string, int", |f| f.call("substring", [f.at(0), int(1), f.at(1)])),
    ("right", "string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, n): (&str, i64)| if n > 0 { substring(text, -n, n) } else { "" }.to_owned())
        })
    }),
    ("substring_index", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, cut, n): (&str, &str, i64)| {
                match n {
                    _ if n == 0 || cut.is_empty() => "",
                    1.. => text.match_indices(cut).nth(n as usize - 1).map_or(text, |(at, _)| &text[..at]),
                    _ => text
                        .rmatch_indices(cut)
                        .nth(n.unsigned_abs() as usize - 1)
                        .map_or(text, |(at, _)| &text[at + cut.len()..]),
                }
                .to_owned()
            })
        })
    }),
    ("split_part", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, cut, n): (&str, &str, i64)| {
                let mut parts: Vec<&str> = if cut.is_empty() { vec![text] } else { text.split(cut).collect() };
                (n < 0).then(|| parts.reverse());
                let position =
                    (n.unsigned_abs() as usize).checked_sub(1).ok_or("split_part counts from 1, or back from -1");
                position.map(|position| parts.get(position).copied().unwrap_or_default().to_owned())
            })
        })
    }),
    ("trim", "string", |f| f.native(string::btrim(), STRING)),
    ("btrim", "string, string?", |f| f.native(string::btrim(), STRING)),
    ("ltrim rtrim", "string, string?", |mut f| {
        f.arguments.reverse();
        let function = if f.name == "ltrim" { string::ltrim() } else { string::rtrim() };
        f.native(function, STRING)
    }),
    ("lpad", "string, int, string?", |f| {
        f.or(2, [Typed::text(" ")]).kernel(STRING, |call| {
            call.each(|(text, width, pad): (&str, i64, &str)| padding(text, width, pad).map(|(text, pad)| pad + text))
        })
    }),
    ("rpad", "string, int, string?", |f| {
        f.or(2, [Typed::text(" ")]).kernel(STRING, |call| {
            call.each(|(text, width, pad): (&str, i64, &str)| {
                padding(text, width, pad).map(|(text, pad)| text.to_owned() + &pad)
            })
        })
    }),
    ("repeat", "string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, n): (&str, i64)| {
                if text.len().saturating_mul(n.max(0) as usize) > LONGEST_TEXT {
                    Err(TOO_LONG)
                } else {
                    Ok(text.repeat(n.max(0) as usize))
                }
            })
        })
    }),
    ("space", "int", |f| f.call("repeat", [Typed::text(" "), f.at(0)])),
    ("replace", "string, string, string?", |f| {
        f.or(2, [Typed::text("")]).kernel(STRING, |call| {
            call.each(
                |(text, old, new): (&str, &str, &str)| {
                    if old.is_empty() { text.to_owned() } else { text.replace(old, new) }
                },
            )
        })
    }),
    ("translate", "string, string, string", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, from, to): (&str, &str, &str)| {
                text.chars()
                    .filter_map(|old| {
                        from.chars().position(|known| known == old).map_or(Some(old), |at| to.chars().nth(at))
                    })
                    .collect::<String>()
            })
        })
    }),
    ("overlay", "string, string, int, int?", |f| {
        f.or(3, [int(-1)]).kernel(STRING, |call| {
            call.each(|(text, new, at, length): (&str, &str, i64, i64)| {
                let length = if length < 0 { new.chars().count() as i64 } else { length };
                [
                    substring(text, 1, at.saturating_sub(1)),
                    new,
                    substring(text, at.saturating_add(length), i32::MAX.into()),
                ]
                .concat()
            })
        })
    }),
    ("locate position", "string, string, int?", |f| {
        f.or(2, [int(1)]).kernel(Int32, |call| {
            call.each(|(part, text, start): (&str, &str, i64)| {
                let rest = substring(text, start, i32::MAX.into());
                rest.find(part)
                    .filter(|_| start > 0)
                    .map_or(0, |at| if part.is_empty() { 1 } else { rest[..at].chars().count() as i32 + start as i32 })
            })
        })
    }),
    ("instr", "string, string", |f| f.call("locate", [f.at(1), f.at(0)])),
    ("find_in_set", "string, string", |f| {
        f.kernel(Int32, |call| {
            call.each(|(item, set): (&str, &str)| {
                set.split(',').position(|known| known == item).map_or(0, |at| at as i32 + 1)
            })
        })
    }),
    ("contains", "string, string", |f| f.native(string::contains(), Boolean)),
    ("startswith", "string, string", |f| f.native(string::starts_with(), Boolean)),
    ("endswith", "string, string", |f| f.native(string::ends_with(), Boolean)),
    ("ascii", "string", |f| {
        f.kernel(Int32, |call| call.each(|text: &str| text.chars().next().map_or(0, |first| first as i32)))
    }),
    ("chr char", "int", |f| {
        f.kernel(STRING, |call| call.each(|code: i64| String::from_iter((code >= 0).then_some(char::from(code as u8)))))
    }),
    ("levenshtein", "string, string", |f| {
        f.kernel(Int32, |call| call.each(|(a, b): (&str, &str)| strsim::levenshtein(a, b) as i32))
    }),
    ("elt", "int, string, string...", |f| f.call("element_at", [f.call("array", f.arguments[1..].to_vec())?, f.at(0)])),
    ("soundex", "string", |f| borrowed(f, spark::soundex())),
    ("format_string printf", "string, any...", |f| borrowed(f, spark::format_string())),
    ("parse_url", "string, string, string?", |f| borrowed(f, url::parse_url())),
    ("url_encode", "string", |f| borrowed(f, url::url_encode())),
    ("url_decode", "string", |f| borrowed(f, url::url_decode())),
];

/// Not all of those take views.
fn borrowed(f: Invocation, function: Arc<datafusion::logical_expr::ScalarUDF>) -> Result<Typed> {
    let plain = |value: Typed| {
        if value.data_type == STRING {
            Typed::new(datafusion::logical_expr::cast(value.expr, Utf8), Utf8)
        } else {
            value
        }
    };
    Typed::native(function, f.arguments.into_iter().map(plain), STRING)
}

fn concat(f: Invocation) -> Result<Typed> {
    let types = || f.arguments.iter().map(|part| &part.data_type);
    if types().any(|part| part.is_nested()) {
        return f.call("flatten", [f.call("array", f.arguments.clone())?]);
    } else if types().next().is_some() && types().all(|part| *part == Binary) {
        return f.kernel(Binary, |call| {
            let parts = call.arrays()?;
            call.rows(|row| {
                parts
                    .iter()
                    .map(|part| part.is_valid(row).then(|| part.as_binary::<i32>().value(row)))
                    .collect::<Option<Vec<_>>>()
                    .map(|parts| parts.concat())
            })
        });
    }
    let parts = f.arguments.into_iter().map(|part| Ok(part.cast(&STRING)?.expr)).collect::<Result<Vec<_>>>()?;
    let joined = parts.into_iter().reduce(|joined, part| binary_expr(joined, Operator::StringConcat, part));
    Ok(joined.map_or(Typed::text(""), |joined| Typed::new(joined, STRING)))
}

/// A negative `start` counts from the end.
fn substring(text: &str, start: i64, length: i64) -> &str {
    let is_ascii = text.is_ascii();
    let count = || if is_ascii { text.len() } else { text.chars().count() } as i64;
    let first = if start < 0 { count() + start } else { (start - 1).max(0) };
    let offset = |position: i64| match position.max(0) as usize {
        position if is_ascii => position.min(text.len()),
        position => text.char_indices().nth(position).map_or(text.len(), |(offset, _)| offset),
    };
    &text[offset(first)..offset(first.saturating_add(length.max(0)))]
}

/// What is kept of `text`, and what fills the rest of the `width`.
fn padding<'a>(text: &'a str, width: i64, pad: &str) -> Result<(&'a str, String), &'static str> {
    let missing = Some((width.max(0) as usize).saturating_sub(text.chars().count()))
        .filter(|missing| *missing <= LONGEST_TEXT / 4);
    Ok((substring(text, 1, width), pad.chars().cycle().take(missing.ok_or(TOO_LONG)?).collect()))
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters.as_str().to_lowercase().chars()).collect()
}
