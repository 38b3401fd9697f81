//! Functions of text. Positions count characters, from 1.

use arrow::{
    array::{Array, AsArray},
    datatypes::DataType::*,
};
use datafusion_common::ScalarValue;
use datafusion_functions::{string, unicode};
use memchr::memmem::Finder;

use super::{
    Entry, Invocation, arrays::push_joined, format_string::format_string, int, latest::Latest,
    url::parse_url,
};
use crate::{
    Result,
    semantics::{Allowance, Kernel, Typed},
    types::{STRING, array_of},
};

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
    ("octet_length", "string or binary", |f| byte_length(f, 1)),
    ("bit_length", "string or binary", |f| byte_length(f, 8)),
    ("concat", "any...", concat),
    ("concat_ws", "string, any...", concat_ws),
    ("substring substr", "string or binary, int, int?", substr),
    ("left", "string or binary, int", |f| {
        f.call("substring", [f.arg(0), int(1), f.arg(1)])
    }),
    ("right", "string, int", right),
    ("substring_index", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each_text(|(text, delimiter, n): (&str, &str, i64), result| {
                result.push_str(up_to_nth(text, delimiter, n))
            })
        })
    }),
    ("split_part", "string, string, int", split_part),
    ("btrim", "string, string?", |f| {
        f.native(string::btrim(), STRING)
    }),
    ("trim ltrim rtrim", "string, string?", trim),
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
    ("instr", "string, string, int?, int?", instr),
    (
        "sentences",
        "string, string?, string?",
        super::sentences::sentences,
    ),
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
    ("elt", "int, string or binary, string or binary...", elt),
    ("quote", "string", |f| {
        f.kernel(STRING, |call| {
            call.each(|text: &str| format!("'{}'", text.replace('\'', r"\'")))
        })
    }),
    ("soundex", "string", |f| {
        f.kernel(STRING, |call| call.each(super::soundex::soundex))
    }),
    ("format_string printf", "string, any...", format_string),
    (
        "parse_url try_parse_url",
        "string, string, string?",
        parse_url,
    ),
    ("url_encode", "string", |f| {
        f.kernel(STRING, |call| call.each(super::url::encode))
    }),
    ("url_decode try_url_decode", "string", |f| {
        f.kernel(STRING, |call| call.each(super::url::decode))
    }),
];

/// `initcap`, for which only a space ends a word.
fn initcap(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each_text(|text: &str, result| {
            for word in text.split_inclusive(' ') {
                let start = result.len();
                if word.is_ascii() {
                    result.push_str(word);
                    result[start..].make_ascii_lowercase();
                    result[start..=start].make_ascii_uppercase();
                } else {
                    result.push_str(&capitalised(word));
                }
            }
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
    if !f
        .arguments
        .iter()
        .any(|part| matches!(part.data_type, List(_)))
    {
        return as_texts(f)?.kernel(STRING, |call| {
            let separator_in = call.texts(0);
            let parts: Vec<_> = (1..call.arguments.len())
                .map(|position| call.texts(position))
                .collect();
            call.text_rows(|row, joined| {
                push_joined(
                    joined,
                    parts.iter().filter_map(|part_in| part_in(row)),
                    separator_in(row)?,
                );
                Some(())
            })
        });
    }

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
        call.each_text(|(text, start, length): (&str, i64, i64), result| {
            result.push_str(substring(text, start, length))
        })
    })
}

/// `right(text, n)`: the last `n` characters.
fn right(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each_text(|(text, n): (&str, i64), result| {
            if n > 0 {
                result.push_str(substring(text, -n, n));
            }
        })
    })
}

/// `split_part(text, delimiter, n)`: the `n`th part, or an empty text if there is none.
fn split_part(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        let mut finders = Latest::new();
        call.each_text(|(text, delimiter, n): (&str, &str, i64), result| {
            let delimiter = finders.get(delimiter, finder);
            let skipped = match n {
                0 => return Err("split_part counts from 1, or back from -1"),
                1.. => Some(n as usize - 1),
                _ => parts(text, delimiter)
                    .count()
                    .checked_sub(n.unsigned_abs() as usize),
            };
            let part = skipped.and_then(|skipped| parts(text, delimiter).nth(skipped));
            result.push_str(part.unwrap_or_default());
            Ok(())
        })
    })
}

/// What searches for `part` in many texts.
pub(super) fn finder(part: &str) -> Finder<'static> {
    Finder::new(part).into_owned()
}

/// The parts of `text` that a `delimiter` separates. An empty one separates nothing.
#[inline]
pub(super) fn parts<'a>(text: &'a str, delimiter: &Finder) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let found = match delimiter.needle() {
            [] => None,
            // Parts tend to be short, and a plain loop is the quickest to start.
            &[wanted] => text.bytes().position(|byte| byte == wanted),
            _ => delimiter.find(text.as_bytes()),
        };
        let Some(end) = found else {
            return Some(text);
        };
        rest = Some(&text[end + delimiter.needle().len()..]);
        Some(&text[..end])
    })
}

/// `trim`, `ltrim` and `rtrim`. Spark takes the characters to trim first, and DataFusion takes them last.
fn trim(mut f: Invocation) -> Result<Typed> {
    f.arguments.reverse();
    let function = match &*f.name {
        "ltrim" => string::ltrim(),
        "rtrim" => string::rtrim(),
        _ => string::btrim(),
    };
    f.native(function, STRING)
}

/// `repeat(text, n)`, which is empty for a negative `n`.
fn repeat(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        let mut allowance = Allowance::of("repeat");
        call.each_text(|(text, n): (&str, i64), result| {
            let copies = n.max(0) as usize;
            allowance.spend(copies, text.len())?;
            push_copies(result, text, copies);
            Ok::<_, String>(())
        })
    })
}

/// `replace(text, old, new)`. An empty `old` matches nowhere.
fn replace(f: Invocation) -> Result<Typed> {
    f.with_defaults(2, [Typed::text("")])
        .kernel(STRING, |call| {
            let mut finders = Latest::new();
            call.each_text(|(text, old, new): (&str, &str, &str), result| {
                push_joined(result, parts(text, finders.get(old, finder)), new)
            })
        })
}

/// `translate(text, from, to)`: each character of `from` becomes the one at the same position in
/// `to`, or is dropped if `to` is too short.
fn translate(f: Invocation) -> Result<Typed> {
    f.kernel(STRING, |call| {
        call.each_text(|(text, from, to): (&str, &str, &str), result| {
            let translated = |old: char| match from.chars().position(|listed| listed == old) {
                Some(position) => to.chars().nth(position),
                None => Some(old),
            };
            result.extend(text.chars().filter_map(translated));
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
        call.each_text(
            |(text, new, start, length): (&str, &str, i64, i64), result| {
                let length = if length < 0 {
                    new.chars().count() as i64
                } else {
                    length
                };
                let before = substring(text, 1, start.saturating_sub(1));
                let after = substring(text, start.saturating_add(length), i32::MAX.into());
                result.extend([before, new, after]);
            },
        )
    })
}

/// `locate(part, text, start)`: where `part` first occurs from `start` on. It gives 0 if there is
/// no such place, and for a `start` that is null or below 1.
fn locate(f: Invocation) -> Result<Typed> {
    let mut f = f.with_defaults(2, [int(1)]);
    f.arguments[2] = Typed::coalesce(vec![f.arg(2), int(0)])?;
    f.kernel(Int32, |call| {
        let mut finders = Latest::new();
        call.each(|(part, text, start): (&str, &str, i64)| {
            if start <= 0 {
                return 0;
            }
            let rest = substring(text, start, i32::MAX.into());
            match finders.get(part, finder).find(rest.as_bytes()) {
                None => 0,
                Some(_) if part.is_empty() => 1,
                Some(offset) => rest[..offset].chars().count() as i32 + start as i32,
            }
        })
    })
}

/// `instr(text, part, start, occurrence)`. A negative start counts from the end, and searches backwards.
/// Occurrences may overlap.
fn instr(f: Invocation) -> Result<Typed> {
    if f.arguments.len() == 2 {
        return f.call("locate", [f.arg(1), f.arg(0)]);
    }
    let mut f = f.with_defaults(3, [int(1)]);
    for position in [2, 3] {
        f.arguments[position] = f.arg(position).cast(&Int32)?;
    }
    f.kernel(Int32, |call| {
        call.each(|(text, part, start, occurrence): (&str, &str, i32, i32)| {
            if occurrence < 1 {
                return Err(format!("instr counts occurrences from 1, not {occurrence}"));
            }
            if part.is_empty() {
                return Ok(1);
            }
            let skipped = (start.unsigned_abs() as usize).wrapping_sub(1);
            let earlier = occurrence as usize - 1;
            let offsets = text.char_indices().map(|(offset, _)| offset);
            let is_found = |offset: &usize| text[*offset..].starts_with(part);
            let found = if start < 0 {
                offsets.rev().skip(skipped).filter(is_found).nth(earlier)
            } else {
                offsets.skip(skipped).filter(is_found).nth(earlier)
            };
            Ok(found.map_or(0, |offset| text[..offset].chars().count() as i32 + 1))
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
        call.each_text(|code: i64, result| {
            if code >= 0 {
                result.push(char::from(code as u8));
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

/// `octet_length` and `bit_length`: the number of a value's bytes, times the `units` in each.
fn byte_length(f: Invocation, units: i32) -> Result<Typed> {
    let kernel = Kernel::with(&f.name, Int32, units, |&units, call| {
        if *call.type_of(0) == Binary {
            return call.each(|bytes: &[u8]| units * bytes.len() as i32);
        }
        call.each(|text: &str| units * text.len() as i32)
    });
    Ok(kernel.call(f.arguments))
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
        let mut allowance = Allowance::of(if is_left { "lpad" } else { "rpad" });
        if call.result == Binary {
            return call.each(|(bytes, width, pad): (&[u8], i64, &[u8])| {
                let kept = part_of_bytes(bytes, 1, width);
                let missing = padding_length(width, bytes.len());
                allowance.spend(missing, pad.len().min(1))?;
                let pad: Vec<u8> = pad.iter().copied().cycle().take(missing).collect();
                Ok::<_, String>(if is_left {
                    [&pad, kept].concat()
                } else {
                    [kept, &pad].concat()
                })
            });
        }
        call.each_text(|(text, width, pad): (&str, i64, &str), result| {
            let missing = padding_length(width, text.chars().count());
            let kept = if missing == 0 {
                substring(text, 1, width)
            } else {
                text
            };
            let pad_length = pad.chars().count().max(1);
            allowance.spend(missing / pad_length, pad.len())?;

            let (before, after) = if is_left { ("", kept) } else { (kept, "") };
            result.push_str(before);
            push_copies(result, pad, missing / pad_length);
            result.extend(pad.chars().take(missing % pad_length));
            result.push_str(after);
            Ok::<_, String>(())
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

    if f.arguments.is_empty() {
        return Ok(Typed::text(""));
    }
    as_texts(f)?.kernel(STRING, |call| {
        let parts: Vec<_> = (0..call.arguments.len())
            .map(|position| call.texts(position))
            .collect();
        call.text_rows(|row, joined| {
            for part_in in &parts {
                joined.push_str(part_in(row)?);
            }
            Some(())
        })
    })
}

/// Casts every argument to text.
fn as_texts(f: Invocation) -> Result<Invocation> {
    let texts = f
        .arguments
        .iter()
        .map(|argument| argument.clone().cast(&STRING));
    let texts: Vec<Typed> = texts.collect::<Result<_>>()?;
    Ok(f.with_arguments(texts))
}

/// Up to `length` characters of `text`, from `start` on. A negative `start` counts from the end.
#[inline]
fn substring(text: &str, start: i64, length: i64) -> &str {
    let first = if start < 0 {
        text.chars().count() as i64 + start
    } else {
        (start - 1).max(0)
    };
    let end = first.saturating_add(length.max(0)).max(0);
    let first = first.max(0);
    let rest = &text[offset_of(text, first as usize)..];
    &rest[..offset_of(rest, (end - first) as usize)]
}

/// The byte at which the character at `position` starts, or the length of a text that has fewer.
#[inline]
fn offset_of(text: &str, position: usize) -> usize {
    if position >= text.len() {
        return text.len();
    }
    if text.as_bytes()[..position].is_ascii() {
        return position;
    }
    text.char_indices()
        .nth(position)
        .map_or(text.len(), |(offset, _)| offset)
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
    let starts = memchr::memchr_iter(delimiter.as_bytes()[0], text.as_bytes());
    let mut offsets = starts.filter(|&at| text[at..].starts_with(delimiter));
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
fn padding_length(width: i64, length: usize) -> usize {
    (width.max(0) as usize).saturating_sub(length)
}

/// Appends so many `copies` of `text` to `result`, by doubling those that are there.
fn push_copies(result: &mut String, text: &str, copies: usize) {
    if copies == 0 {
        return;
    }
    let start = result.len();
    let end = start + copies * text.len();
    result.push_str(text);
    while result.len() < end {
        let length = (result.len() - start).min(end - result.len());
        result.extend_from_within(start..start + length);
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
