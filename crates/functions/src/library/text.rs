//! Functions of text. Positions count characters, from 1.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, builder::StringViewBuilder},
    datatypes::{DataType::*, Int64Type},
};
use datafusion_common::ScalarValue;
use datafusion_expr::{Operator, binary_expr};
use datafusion_functions::{string, unicode};

use super::{Entry, Invocation, format_string::format_string, int, url::parse_url};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::{STRING, array_of},
};

/// The limit on a text that a function makes from little, as `repeat` does.
const MAX_TEXT_BYTES: usize = 1 << 30;
const TOO_LONG: &str = "a text would be longer than 1 GiB";

pub(super) const ALL: &[Entry] = &[
    ("upper ucase", "string", |f| {
        f.native(string::upper(), STRING)
    }),
    ("lower lcase", "string", |f| {
        f.native(string::lower(), STRING)
    }),
    ("initcap", "string", initcap),
    (
        "length len char_length character_length",
        "string or binary",
        length,
    ),
    ("octet_length", "string or binary", |f| {
        on_bytes(f)?.kernel(Int32, |call| call.each(|bytes: &[u8]| bytes.len() as i32))
    }),
    ("bit_length", "string or binary", |f| {
        on_bytes(f)?.kernel(Int32, |call| {
            call.each(|bytes: &[u8]| 8 * bytes.len() as i32)
        })
    }),
    ("concat", "any...", concat),
    ("concat_ws", "string, any...", concat_ws),
    ("substring substr", "string or binary, int, int?", substr),
    ("left", "string or binary, int", |f| {
        f.call("substring", [f.arg(0), int(1), f.arg(1)])
    }),
    ("right", "string, int", right),
    ("substring_index", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, delimiter, n): (&str, &str, i64)| {
                up_to_nth(text, delimiter, n).to_owned()
            })
        })
    }),
    ("split_part", "string, string, int", split_part),
    ("trim", "string", |f| f.native(string::btrim(), STRING)),
    ("btrim", "string, string?", |f| {
        f.native(string::btrim(), STRING)
    }),
    ("ltrim rtrim", "string, string?", trim_one_side),
    ("lpad rpad", "string or binary, int, string or binary?", pad),
    ("repeat", "string, int", repeat),
    ("space", "int", |f| {
        f.call("repeat", [Typed::text(" "), f.arg(0)])
    }),
    ("replace", "string, string, string?", replace),
    ("translate", "string, string, string", translate),
    (
        "overlay",
        "string or binary, string or binary, int, int?",
        overlay,
    ),
    ("locate position", "string, string, int?", locate),
    ("instr", "string, string", |f| {
        f.call("locate", [f.arg(1), f.arg(0)])
    }),
    ("find_in_set", "string, string", find_in_set),
    (
        "contains startswith endswith",
        "string or binary, string or binary",
        has_part,
    ),
    ("ascii", "string", |f| {
        f.kernel(Int32, |call| {
            call.each(|text: &str| text.chars().next().map_or(0, |first| first as i32))
        })
    }),
    ("chr char", "int", chr),
    ("levenshtein", "string, string", |f| {
        f.kernel(Int32, |call| {
            call.each(|(a, b): (&str, &str)| strsim::levenshtein(a, b) as i32)
        })
    }),
    ("elt", "int, string or binary, string or binary...", elt),
    ("soundex", "string", |f| {
        f.kernel(STRING, |call| call.each(super::soundex::soundex))
    }),
    ("format_string printf", "string, any...", format_string),
    ("parse_url", "string, string, string?", parse_url),
    ("url_encode", "string", |f| {
        f.kernel(STRING, |call| call.each(super::url::encode))
    }),
    ("url_decode", "string", |f| {
        f.kernel(STRING, |call| call.each(super::url::decode))
    }),
];

/// `initcap`, for which only a space ends a word.
fn initcap(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|text: &str| {
            text.split(' ')
                .map(capitalised)
                .collect::<Vec<_>>()
                .join(" ")
        })
    })
}

/// `length`: the number of a text's characters, or of bytes.
fn length(f: Invocation) -> Result<Typed> {
    match f.type_of(0) {
        Binary => f.call("octet_length", f.arguments.clone()),
        _ => f.native(unicode::character_length(), Int32),
    }
}

/// `concat_ws(separator, part, ...)`, whose parts are values or arrays. Nulls are left out.
fn concat_ws(f: Invocation) -> Result<Typed> {
    let mut arrays = Vec::new();
    for part in &f.arguments[1..] {
        let array = if let List(_) = part.data_type {
            let texts = part.clone().cast(&array_of(STRING))?;
            Typed::coalesce(vec![texts, f.call("array", [])?])?
        } else {
            f.call("array", [part.clone().cast(&STRING)?])?
        };
        arrays.push(array);
    }
    // With this, `concat` gives an array even if there are no parts.
    arrays.push(f.call("array", [])?);
    f.call("array_join", [f.call("concat", arrays)?, f.arg(0)])
}

/// `substring(value, start, length)`, of text or of bytes.
fn substr(f: Invocation) -> Result<Typed> {
    let f = f.with_defaults(2, [int(i32::MAX.into())]);
    if f.type_of(0) == Binary {
        return f.kernel(Binary, |call| {
            call.each(|(bytes, start, length): (&[u8], i64, i64)| {
                part_of_bytes(bytes, start, length).to_vec()
            })
        });
    }
    f.kernel(STRING, |call| {
        let texts = call.array(0)?;
        let starts = call.array(1)?;
        let lengths = call.array(2)?;
        let rows = texts
            .as_string_view()
            .iter()
            .zip(starts.as_primitive::<Int64Type>())
            .zip(lengths.as_primitive::<Int64Type>());
        let mut results = StringViewBuilder::with_capacity(call.rows);
        for row in rows {
            match row {
                ((Some(text), Some(start)), Some(length)) => {
                    results.append_value(substring(text, start, length))
                }
                _ => results.append_null(),
            }
        }
        Ok(Arc::new(results.finish()))
    })
}

/// `right(text, n)`: the last `n` characters.
fn right(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|(text, n): (&str, i64)| {
            let end = if n > 0 { substring(text, -n, n) } else { "" };
            end.to_owned()
        })
    })
}

/// `split_part(text, delimiter, n)`: the `n`th part, or an empty text if there is none.
fn split_part(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|(text, delimiter, n): (&str, &str, i64)| {
            if n == 0 {
                return Err("split_part counts from 1, or back from -1");
            }
            let mut parts: Vec<&str> = if delimiter.is_empty() {
                vec![text]
            } else {
                text.split(delimiter).collect()
            };
            if n < 0 {
                parts.reverse();
            }
            let part = parts.get(n.unsigned_abs() as usize - 1);
            Ok(part.copied().unwrap_or_default().to_owned())
        })
    })
}

/// `ltrim` and `rtrim`. Spark takes the characters to trim first, and DataFusion takes them last.
fn trim_one_side(mut f: Invocation) -> Result<Typed> {
    f.arguments.reverse();
    let function = if f.name == "ltrim" {
        string::ltrim()
    } else {
        string::rtrim()
    };
    f.native(function, STRING)
}

/// `repeat(text, n)`, which is empty for a negative `n`.
fn repeat(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|(text, n): (&str, i64)| {
            let copies = n.max(0) as usize;
            if text.len().saturating_mul(copies) > MAX_TEXT_BYTES {
                return Err(TOO_LONG);
            }
            Ok(text.repeat(copies))
        })
    })
}

/// `replace(text, old, new)`. An empty `old` matches nowhere.
fn replace(f: Invocation) -> Result<Typed> {
    f.with_defaults(2, [Typed::text("")])
        .kernel(STRING, |call| {
            call.each(|(text, old, new): (&str, &str, &str)| {
                if old.is_empty() {
                    text.to_owned()
                } else {
                    text.replace(old, new)
                }
            })
        })
}

/// `translate(text, from, to)`: each character of `from` becomes the one at the same position in
/// `to`, or is dropped if `to` is too short.
fn translate(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|(text, from, to): (&str, &str, &str)| {
            let translated = |old: char| match from.chars().position(|listed| listed == old) {
                Some(position) => to.chars().nth(position),
                None => Some(old),
            };
            text.chars().filter_map(translated).collect::<String>()
        })
    })
}

/// `overlay(value, new, start, length)`: `new` in the place of a part of text or of bytes. A
/// negative `length` stands for that of `new`.
fn overlay(f: Invocation) -> Result<Typed> {
    let f = all_text_or_all_bytes(f.with_defaults(3, [int(-1)]), [0, 1])?;
    if f.type_of(0) == Binary {
        return f.kernel(Binary, |call| {
            call.each(|(bytes, new, start, length): (&[u8], &[u8], i64, i64)| {
                let length = if length < 0 { new.len() as i64 } else { length };
                let before = part_of_bytes(bytes, 1, start.saturating_sub(1));
                let after = part_of_bytes(bytes, start.saturating_add(length), i32::MAX.into());
                [before, new, after].concat()
            })
        });
    }
    f.kernel(STRING, |call| {
        call.each(|(text, new, start, length): (&str, &str, i64, i64)| {
            let length = if length < 0 {
                new.chars().count() as i64
            } else {
                length
            };
            let before = substring(text, 1, start.saturating_sub(1));
            let after = substring(text, start.saturating_add(length), i32::MAX.into());
            [before, new, after].concat()
        })
    })
}

/// `locate(part, text, start)`: where `part` first occurs from `start` on. It gives 0 if there is
/// no such place, and for a `start` that is null or below 1.
fn locate(f: Invocation) -> Result<Typed> {
    let mut f = f.with_defaults(2, [int(1)]);
    f.arguments[2] = Typed::coalesce(vec![f.arg(2), int(0)])?;
    f.kernel(Int32, |call| {
        call.each(|(part, text, start): (&str, &str, i64)| {
            if start <= 0 {
                return 0;
            }
            let rest = substring(text, start, i32::MAX.into());
            match rest.find(part) {
                None => 0,
                Some(_) if part.is_empty() => 1,
                Some(offset) => rest[..offset].chars().count() as i32 + start as i32,
            }
        })
    })
}

/// `find_in_set(item, set)`: an item's position in a list that commas separate, or 0.
fn find_in_set(f: Invocation) -> Result<Typed> {
    f.kernel(Int32, |call| {
        call.each(|(item, set): (&str, &str)| {
            set.split(',')
                .position(|member| member == item)
                .map_or(0, |position| position as i32 + 1)
        })
    })
}

/// `contains`, `startswith` and `endswith`, of text or of bytes.
fn has_part(f: Invocation) -> Result<Typed> {
    let f = all_text_or_all_bytes(f, [0, 1])?;
    match (&*f.name, f.type_of(0)) {
        ("contains", STRING) => f.native(string::contains(), Boolean),
        ("startswith", STRING) => f.native(string::starts_with(), Boolean),
        ("endswith", STRING) => f.native(string::ends_with(), Boolean),
        ("contains", _) => f.kernel(Boolean, |call| {
            call.each(|(bytes, part): (&[u8], &[u8])| {
                (0..=bytes.len()).any(|at| bytes[at..].starts_with(part))
            })
        }),
        ("startswith", _) => f.kernel(Boolean, |call| {
            call.each(|(bytes, part): (&[u8], &[u8])| bytes.starts_with(part))
        }),
        _ => f.kernel(Boolean, |call| {
            call.each(|(bytes, part): (&[u8], &[u8])| bytes.ends_with(part))
        }),
    }
}

/// `chr(code)`: the character of the code's lowest byte, or an empty text for a negative code.
fn chr(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each(|code: i64| {
            if code < 0 {
                String::new()
            } else {
                char::from(code as u8).to_string()
            }
        })
    })
}

/// `elt(n, value, ...)`: the `n`th of the values. It fails if there is none.
fn elt(f: Invocation) -> Result<Typed> {
    let f = all_text_or_all_bytes(f.clone(), 1..f.arguments.len())?;
    let count = f.arguments.len() as i64 - 1;
    let to_index = Kernel::new("position_in_elt", Int64, |call| {
        call.each(|(position, count): (i64, i64)| {
            if !(1..=count).contains(&position) {
                return Err(format!(
                    "elt has no value {position} among its {count}, which it counts from 1"
                ));
            }
            Ok(position - 1)
        })
    });
    let values = f.call("array", f.arguments[1..].to_vec())?;
    let index = to_index.call([f.arg(0), int(count)]);
    f.call("get", [values, index])
}

/// Casts the one argument to bytes.
fn on_bytes(f: Invocation) -> Result<Invocation> {
    let bytes = f.arg(0).cast(&Binary)?;
    Ok(f.with_arguments([bytes]))
}

/// Casts the arguments at these `positions` to text, unless all of them are bytes.
fn all_text_or_all_bytes(
    mut f: Invocation,
    positions: impl IntoIterator<Item = usize> + Clone,
) -> Result<Invocation> {
    let are_all_bytes = positions
        .clone()
        .into_iter()
        .all(|position| f.type_of(position) == Binary);
    if !are_all_bytes {
        for position in positions {
            f.arguments[position] = f.arg(position).cast(&STRING)?;
        }
    }
    Ok(f)
}

/// `lpad(value, width, pad)` and `rpad`, of text or of bytes. A longer value is cut to the width.
fn pad(f: Invocation) -> Result<Typed> {
    let is_left = f.name == "lpad";
    let default_pad = if f.type_of(0) == Binary {
        Typed::literal(ScalarValue::Binary(Some(vec![0])))
    } else {
        Typed::text(" ")
    };
    let f = all_text_or_all_bytes(f.with_defaults(2, [default_pad]), [0, 2])?;
    let kernel = Kernel::with(&f.name, f.type_of(0), is_left, |&is_left, call| {
        if call.result == Binary {
            return call.each(|(bytes, width, pad): (&[u8], i64, &[u8])| {
                let kept = part_of_bytes(bytes, 1, width);
                let pad: Vec<u8> = pad
                    .iter()
                    .copied()
                    .cycle()
                    .take(padding_length(width, bytes.len())?)
                    .collect();
                Ok::<_, &str>(if is_left {
                    [&pad, kept].concat()
                } else {
                    [kept, &pad].concat()
                })
            });
        }
        call.each(|(text, width, pad): (&str, i64, &str)| {
            let kept = substring(text, 1, width);
            let pad: String = pad
                .chars()
                .cycle()
                .take(padding_length(width, text.chars().count())?)
                .collect();
            Ok::<_, &str>(if is_left {
                pad + kept
            } else {
                kept.to_owned() + &pad
            })
        })
    });
    Ok(kernel.call(f.arguments))
}

/// `concat`, of arrays, of bytes, or of any other values as text.
fn concat(f: Invocation) -> Result<Typed> {
    let types = || f.arguments.iter().map(|part| &part.data_type);
    if types().any(|part| part.is_nested()) {
        return f.call("flatten", [f.call("array", f.arguments.clone())?]);
    }
    if !f.arguments.is_empty() && types().all(|part| *part == Binary) {
        return f.kernel(Binary, |call| {
            let columns = call.arrays()?;
            call.rows(|row| {
                let parts: Option<Vec<&[u8]>> = columns
                    .iter()
                    .map(|column| {
                        column
                            .is_valid(row)
                            .then(|| column.as_binary::<i32>().value(row))
                    })
                    .collect();
                parts.map(|parts| parts.concat())
            })
        });
    }

    let parts = f
        .arguments
        .into_iter()
        .map(|part| Ok(part.cast(&STRING)?.expr))
        .collect::<Result<Vec<_>>>()?;
    let joined = parts
        .into_iter()
        .reduce(|joined, part| binary_expr(joined, Operator::StringConcat, part));
    Ok(joined.map_or(Typed::text(""), |joined| Typed::new(joined, STRING)))
}

/// Up to `length` characters of `text`, from `start` on. A negative `start` counts from the end.
fn substring(text: &str, start: i64, length: i64) -> &str {
    let is_ascii = text.is_ascii();
    let first = if start < 0 {
        let count = if is_ascii {
            text.len()
        } else {
            text.chars().count()
        };
        count as i64 + start
    } else {
        (start - 1).max(0)
    };
    let offset = |position: i64| {
        let position = position.max(0) as usize;
        if is_ascii {
            return position.min(text.len());
        }
        text.char_indices()
            .nth(position)
            .map_or(text.len(), |(offset, _)| offset)
    };
    &text[offset(first)..offset(first.saturating_add(length.max(0)))]
}

/// Up to `length` bytes, from `start` on. Positions count as they do in [`substring`].
fn part_of_bytes(bytes: &[u8], start: i64, length: i64) -> &[u8] {
    let first = if start < 0 {
        bytes.len() as i64 + start
    } else {
        (start - 1).max(0)
    };
    let offset = |position: i64| (position.max(0) as usize).min(bytes.len());
    &bytes[offset(first)..offset(first.saturating_add(length.max(0)))]
}

/// The text before the `n`th `delimiter`, or after it if `n` counts back from the end. Delimiters
/// may overlap.
fn up_to_nth<'a>(text: &'a str, delimiter: &str, n: i64) -> &'a str {
    if n == 0 || delimiter.is_empty() {
        return "";
    }
    let mut offsets = text
        .char_indices()
        .map(|(at, _)| at)
        .filter(|&at| text[at..].starts_with(delimiter));
    let skipped = n.unsigned_abs() as usize - 1;
    if n > 0 {
        offsets.nth(skipped).map_or(text, |at| &text[..at])
    } else {
        offsets
            .nth_back(skipped)
            .map_or(text, |at| &text[at + delimiter.len()..])
    }
}

/// How much padding brings something of this `length` to a `width`.
fn padding_length(width: i64, length: usize) -> Result<usize, &'static str> {
    let missing = (width.max(0) as usize).saturating_sub(length);
    if missing > MAX_TEXT_BYTES / 4 {
        Err(TOO_LONG)
    } else {
        Ok(missing)
    }
}

/// `word` with its first letter in title case, and the others in lower case.
fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    let Some(first) = letters.next() else {
        return String::new();
    };
    // A letter that stands for two has a title case of its own, or becomes two capitals of which
    // the second is lowered.
    let capitals: Vec<char> = match first {
        'Ǆ'..='ǆ' => vec!['ǅ'],
        'Ǉ'..='ǉ' => vec!['ǈ'],
        'Ǌ'..='ǌ' => vec!['ǋ'],
        'Ǳ'..='ǳ' => vec!['ǲ'],
        _ => first.to_uppercase().collect(),
    };
    let rest: String = capitals[1..].iter().copied().chain(letters).collect();
    format!("{}{}", capitals[0], rest.to_lowercase())
}
