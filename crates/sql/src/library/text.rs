//! Functions of text. Positions count characters, from 1.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, AsArray, builder::StringViewBuilder},
        datatypes::DataType::*,
    },
    common::ScalarValue,
    functions::{string, unicode},
    logical_expr::{Operator, binary_expr},
};
use datafusion_spark::function::{string as spark, url};

use super::{Entry, Invocation, int};
use crate::{
    Result,
    semantics::{Kernel, Typed},
    types::canonical::{STRING, array_of},
};

/// For what a function makes from little, as `repeat` does.
const LONGEST_TEXT: usize = 1 << 30;
const TOO_LONG: &str = "a text would be longer than 1 GiB";

pub(super) const ALL: &[Entry] = &[
    ("upper ucase", "string", |f| {
        f.native(string::upper(), STRING)
    }),
    ("lower lcase", "string", |f| {
        f.native(string::lower(), STRING)
    }),
    ("initcap", "string", |f| {
        f.kernel(STRING, |call| {
            call.each(|text: &str| {
                text.split(' ')
                    .map(capitalised)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
        })
    }),
    (
        "length len char_length character_length",
        "string or binary",
        |f| match f.type_of(0) {
            Binary => f.call("octet_length", f.arguments.clone()),
            _ => f.native(unicode::character_length(), Int32),
        },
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
    ("concat_ws", "string, any...", |f| {
        let part = |part: &Typed| match part.data_type {
            List(_) => Typed::coalesce(vec![
                part.clone().cast(&array_of(STRING))?,
                f.call("array", [])?,
            ]),
            _ => f.call("array", [part.clone().cast(&STRING)?]),
        };
        let parts = f.arguments[1..]
            .iter()
            .map(part)
            .chain([f.call("array", [])])
            .collect::<Result<Vec<_>>>()?;
        f.call("array_join", [f.call("concat", parts)?, f.at(0)])
    }),
    ("substring substr", "string or binary, int, int?", |f| {
        let f = f.or(2, [int(i32::MAX.into())]);
        if f.type_of(0) == Binary {
            return f.kernel(Binary, |call| {
                call.each(|(bytes, start, length): (&[u8], i64, i64)| {
                    part_of_bytes(bytes, start, length).to_vec()
                })
            });
        }
        f.kernel(STRING, |call| {
            let texts = call.array(0)?;
            let mut results = StringViewBuilder::with_capacity(call.rows);
            let numbers = [call.array(1)?, call.array(2)?];
            let [starts, lengths] = [0, 1].map(|which| {
                numbers[which].as_primitive::<datafusion::arrow::datatypes::Int64Type>()
            });
            for ((text, start), length) in texts.as_string_view().iter().zip(starts).zip(lengths) {
                results.append_option(
                    text.zip(start)
                        .zip(length)
                        .map(|((text, start), length)| substring(text, start, length)),
                );
            }
            Ok(Arc::new(results.finish()))
        })
    }),
    ("left", "string or binary, int", |f| {
        f.call("substring", [f.at(0), int(1), f.at(1)])
    }),
    ("right", "string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, n): (&str, i64)| {
                if n > 0 { substring(text, -n, n) } else { "" }.to_owned()
            })
        })
    }),
    ("substring_index", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, cut, n): (&str, &str, i64)| up_to_nth(text, cut, n).to_owned())
        })
    }),
    ("split_part", "string, string, int", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, cut, n): (&str, &str, i64)| {
                let mut parts: Vec<&str> = if cut.is_empty() {
                    vec![text]
                } else {
                    text.split(cut).collect()
                };
                (n < 0).then(|| parts.reverse());
                let position = (n.unsigned_abs() as usize)
                    .checked_sub(1)
                    .ok_or("split_part counts from 1, or back from -1");
                position.map(|position| parts.get(position).copied().unwrap_or_default().to_owned())
            })
        })
    }),
    ("trim", "string", |f| f.native(string::btrim(), STRING)),
    ("btrim", "string, string?", |f| {
        f.native(string::btrim(), STRING)
    }),
    ("ltrim rtrim", "string, string?", |mut f| {
        f.arguments.reverse();
        let function = if f.name == "ltrim" {
            string::ltrim()
        } else {
            string::rtrim()
        };
        f.native(function, STRING)
    }),
    ("lpad rpad", "string or binary, int, string or binary?", pad),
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
    ("space", "int", |f| {
        f.call("repeat", [Typed::text(" "), f.at(0)])
    }),
    ("replace", "string, string, string?", |f| {
        f.or(2, [Typed::text("")]).kernel(STRING, |call| {
            call.each(|(text, old, new): (&str, &str, &str)| {
                if old.is_empty() {
                    text.to_owned()
                } else {
                    text.replace(old, new)
                }
            })
        })
    }),
    ("translate", "string, string, string", |f| {
        f.kernel(STRING, |call| {
            call.each(|(text, from, to): (&str, &str, &str)| {
                text.chars()
                    .filter_map(|old| {
                        from.chars()
                            .position(|known| known == old)
                            .map_or(Some(old), |at| to.chars().nth(at))
                    })
                    .collect::<String>()
            })
        })
    }),
    (
        "overlay",
        "string or binary, string or binary, int, int?",
        |f| {
            let f = with_one_kind(f.or(3, [int(-1)]), [0, 1])?;
            if f.type_of(0) == Binary {
                return f.kernel(Binary, |call| {
                    call.each(|(bytes, new, at, length): (&[u8], &[u8], i64, i64)| {
                        let after =
                            at.saturating_add(if length < 0 { new.len() as i64 } else { length });
                        [
                            part_of_bytes(bytes, 1, at.saturating_sub(1)),
                            new,
                            part_of_bytes(bytes, after, i32::MAX.into()),
                        ]
                        .concat()
                    })
                });
            }
            f.kernel(STRING, |call| {
                call.each(|(text, new, at, length): (&str, &str, i64, i64)| {
                    let length = if length < 0 {
                        new.chars().count() as i64
                    } else {
                        length
                    };
                    [
                        substring(text, 1, at.saturating_sub(1)),
                        new,
                        substring(text, at.saturating_add(length), i32::MAX.into()),
                    ]
                    .concat()
                })
            })
        },
    ),
    ("locate position", "string, string, int?", |f| {
        let mut f = f.or(2, [int(1)]);
        f.arguments[2] = Typed::coalesce(vec![f.at(2), int(0)])?;
        f.kernel(Int32, |call| {
            call.each(|(part, text, start): (&str, &str, i64)| {
                let rest = substring(text, start, i32::MAX.into());
                rest.find(part).filter(|_| start > 0).map_or(0, |at| {
                    if part.is_empty() {
                        1
                    } else {
                        rest[..at].chars().count() as i32 + start as i32
                    }
                })
            })
        })
    }),
    ("instr", "string, string", |f| {
        f.call("locate", [f.at(1), f.at(0)])
    }),
    ("find_in_set", "string, string", |f| {
        f.kernel(Int32, |call| {
            call.each(|(item, set): (&str, &str)| {
                set.split(',')
                    .position(|known| known == item)
                    .map_or(0, |at| at as i32 + 1)
            })
        })
    }),
    (
        "contains startswith endswith",
        "string or binary, string or binary",
        |f| {
            let f = with_one_kind(f, [0, 1])?;
            match (&*f.name, f.type_of(0)) {
                ("contains", STRING) => f.native(string::contains(), Boolean),
                ("startswith", STRING) => f.native(string::starts_with(), Boolean),
                ("endswith", STRING) => f.native(string::ends_with(), Boolean),
                ("contains", _) => f.kernel(Boolean, |call| {
                    call.each(|(all, part): (&[u8], &[u8])| {
                        (0..=all.len()).any(|at| all[at..].starts_with(part))
                    })
                }),
                ("startswith", _) => f.kernel(Boolean, |call| {
                    call.each(|(all, part): (&[u8], &[u8])| all.starts_with(part))
                }),
                _ => f.kernel(Boolean, |call| {
                    call.each(|(all, part): (&[u8], &[u8])| all.ends_with(part))
                }),
            }
        },
    ),
    ("ascii", "string", |f| {
        f.kernel(Int32, |call| {
            call.each(|text: &str| text.chars().next().map_or(0, |first| first as i32))
        })
    }),
    ("chr char", "int", |f| {
        f.kernel(STRING, |call| {
            call.each(|code: i64| String::from_iter((code >= 0).then_some(char::from(code as u8))))
        })
    }),
    ("levenshtein", "string, string", |f| {
        f.kernel(Int32, |call| {
            call.each(|(a, b): (&str, &str)| strsim::levenshtein(a, b) as i32)
        })
    }),
    ("elt", "int, string or binary, string or binary...", |f| {
        let f = with_one_kind(f.clone(), 1..f.arguments.len())?;
        let count = f.arguments.len() as i64 - 1;
        let position = Kernel::new("position_in_elt", Int64, |call| {
            call.each(|(position, count): (i64, i64)| match position {
                _ if (1..=count).contains(&position) => Ok(position - 1),
                _ => Err(format!(
                    "elt has no value {position} among its {count}, which it counts from 1"
                )),
            })
        });
        f.call(
            "get",
            [
                f.call("array", f.arguments[1..].to_vec())?,
                position.call([f.at(0), int(count)]),
            ],
        )
    }),
    ("soundex", "string", |f| borrowed(f, spark::soundex())),
    (
        "format_string printf",
        "string, any...",
        super::format_string::format_string,
    ),
    (
        "parse_url",
        "string, string, string?",
        super::url::parse_url,
    ),
    ("url_encode", "string", |f| borrowed(f, url::url_encode())),
    ("url_decode", "string", |f| borrowed(f, url::url_decode())),
];

fn on_bytes(f: Invocation) -> Result<Invocation> {
    let bytes = f.at(0).cast(&Binary)?;
    Ok(f.with([bytes]))
}

/// With text for the arguments at these `positions`, unless all of them are bytes.
fn with_one_kind(
    mut f: Invocation,
    positions: impl IntoIterator<Item = usize> + Clone,
) -> Result<Invocation> {
    if positions
        .clone()
        .into_iter()
        .any(|position| f.type_of(position) != Binary)
    {
        for position in positions {
            f.arguments[position] = f.at(position).cast(&STRING)?;
        }
    }
    Ok(f)
}

fn pad(f: Invocation) -> Result<Typed> {
    let is_left = f.name == "lpad";
    let usual = if f.type_of(0) == Binary {
        Typed::literal(ScalarValue::Binary(Some(vec![0])))
    } else {
        Typed::text(" ")
    };
    let f = with_one_kind(f.or(2, [usual]), [0, 2])?;
    let kernel = Kernel::with(&f.name, f.type_of(0), is_left, |&is_left, call| {
        if call.result == Binary {
            return call.each(|(bytes, width, pad): (&[u8], i64, &[u8])| {
                let kept = part_of_bytes(bytes, 1, width);
                let pad: Vec<u8> = pad
                    .iter()
                    .copied()
                    .cycle()
                    .take(missing(width, bytes.len())?)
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
                .take(missing(width, text.chars().count())?)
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
                    .map(|part| {
                        part.is_valid(row)
                            .then(|| part.as_binary::<i32>().value(row))
                    })
                    .collect::<Option<Vec<_>>>()
                    .map(|parts| parts.concat())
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

/// A negative `start` counts from the end.
fn substring(text: &str, start: i64, length: i64) -> &str {
    let is_ascii = text.is_ascii();
    let count = || if is_ascii { text.len() } else { text.chars().count() } as i64;
    let first = if start < 0 {
        count() + start
    } else {
        (start - 1).max(0)
    };
    let offset = |position: i64| match position.max(0) as usize {
        position if is_ascii => position.min(text.len()),
        position => text
            .char_indices()
            .nth(position)
            .map_or(text.len(), |(offset, _)| offset),
    };
    &text[offset(first)..offset(first.saturating_add(length.max(0)))]
}

/// As [`substring`], by bytes.
fn part_of_bytes(bytes: &[u8], start: i64, length: i64) -> &[u8] {
    let first = if start < 0 {
        bytes.len() as i64 + start
    } else {
        (start - 1).max(0)
    };
    let offset = |position: i64| (position.max(0) as usize).min(bytes.len());
    &bytes[offset(first)..offset(first.saturating_add(length.max(0)))]
}

/// What precedes the `n`th `cut`, or follows it if `n` counts back from the end. Cuts may overlap.
fn up_to_nth<'a>(text: &'a str, cut: &str, n: i64) -> &'a str {
    if n == 0 || cut.is_empty() {
        return "";
    }
    let mut cuts = text
        .char_indices()
        .map(|(at, _)| at)
        .filter(|&at| text[at..].starts_with(cut));
    let skipped = n.unsigned_abs() as usize - 1;
    if n > 0 {
        cuts.nth(skipped).map_or(text, |at| &text[..at])
    } else {
        cuts.nth_back(skipped)
            .map_or(text, |at| &text[at + cut.len()..])
    }
}

/// How much padding brings something of this `length` to a `width`.
fn missing(width: i64, length: usize) -> Result<usize, &'static str> {
    let missing = (width.max(0) as usize).saturating_sub(length);
    if missing > LONGEST_TEXT / 4 {
        Err(TOO_LONG)
    } else {
        Ok(missing)
    }
}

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
