//! The built-in functions, with Spark's names, types and edge cases.

mod aggregates;
mod arrays;
mod bytes;
mod conditions;
mod date_patterns;
mod format_string;
mod generators;
mod java_regex;
mod json;
mod lambdas;
mod maps;
mod matching;
mod numbers;
mod pool;
mod random;
mod sequence;
mod text;
mod time;
mod url;
mod user;
mod xxhash;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

pub(crate) use aggregates::Over;
pub(crate) use arrays::zip_by_names;
use datafusion::{
    arrow::{array::ArrayRef, datatypes::DataType},
    common::tree_node::TreeNode,
    logical_expr::{Expr, ScalarUDF},
};
pub(crate) use lambdas::{HIGHER_ORDER, Lambdas, Surroundings, higher_order, with_one_value};
pub(crate) use random::{Seeds, has_draw, is_draw};
pub use user::Aggregator;
pub(crate) use user::{UserAggregate, UserFunction};

use crate::{
    Error, Result,
    plan::fold_constant,
    semantics::{Call, Kernel, Typed},
    types::canonical::{STRING, Zone, array_of, sql_name, timestamp},
};

/// Its names, its parameters, and how a call becomes an expression.
///
/// A name with `#` is an operator's. A parameter is a kind that [`coerce`] knows. With `?` it may
/// be left out, and with `...` it may come any number of times.
type Entry = (&'static str, &'static str, fn(Invocation) -> Result<Typed>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Scalar,
    Aggregate,
    Window,
    /// It gives an array of structs, each of which becomes a row.
    Generator,
}

static BY_NAME: LazyLock<BTreeMap<&str, (Kind, &Entry)>> = LazyLock::new(|| {
    let scalars = [
        arrays::ALL,
        bytes::ALL,
        conditions::ALL,
        json::ALL,
        maps::ALL,
        matching::ALL,
        numbers::ALL,
        random::ALL,
        text::ALL,
        time::ALL,
    ];
    let others = [
        (Kind::Aggregate, aggregates::ALL),
        (Kind::Window, aggregates::WINDOWS),
        (Kind::Generator, generators::ALL),
    ];
    let tables = scalars
        .into_iter()
        .map(|table| (Kind::Scalar, table))
        .chain(others);
    let entries = tables.flat_map(|(kind, table)| table.iter().map(move |entry| (kind, entry)));
    entries
        .flat_map(|(kind, entry)| entry.0.split(' ').map(move |name| (name, (kind, entry))))
        .collect()
});

pub(crate) fn kind(name: &str) -> Option<Kind> {
    BY_NAME.get(name).map(|(kind, _)| *kind)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME
        .keys()
        .copied()
        .filter(|name| !name.starts_with('#'))
        .chain(HIGHER_ORDER)
        .chain(["grouping", "grouping_id", "struct"])
}

/// The functions of `datafusion-spark` that are used here. Tasks find them by name.
pub(crate) fn borrowed() -> impl Iterator<Item = Arc<ScalarUDF>> {
    use datafusion_spark::function::{hash, string, url};
    [
        hash::crc32(),
        hash::sha1(),
        hash::sha2(),
        string::soundex(),
        url::url_decode(),
        url::url_encode(),
    ]
    .into_iter()
}

/// What a call may depend on, beside its arguments.
#[derive(Clone)]
pub(crate) struct Setting {
    pub zone: Zone,
    pub clock: Arc<Clock>,
    pub seeds: Arc<Seeds>,
}

/// A query's one `now()`.
pub(crate) struct Clock {
    micros: i64,
    is_read: AtomicBool,
}

impl Clock {
    pub fn new() -> Self {
        let micros = chrono::DateTime::<chrono::Utc>::from(SystemTime::now()).timestamp_micros();
        Self {
            micros,
            is_read: AtomicBool::new(false),
        }
    }

    fn read(&self) -> i64 {
        self.is_read.store(true, Relaxed);
        self.micros
    }

    pub fn is_read(&self) -> bool {
        self.is_read.load(Relaxed)
    }
}

/// A call that is being planned.
#[derive(Clone)]
pub(crate) struct Invocation {
    name: String,
    arguments: Vec<Typed>,
    setting: Setting,
    over: Over,
}

impl Setting {
    /// A call of a built-in function.
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        self.call_over(name, arguments.into_iter().collect(), Over::default())
    }

    pub fn call_over(&self, name: &str, arguments: Vec<Typed>, over: Over) -> Result<Typed> {
        let (_, (_, parameters, lower)) = BY_NAME[name];
        let given = arguments
            .iter()
            .map(|argument| sql_name(&argument.data_type))
            .collect::<Vec<_>>()
            .join(", ");
        let mismatch = || {
            Error::Plan(
                format!("the types in {name}({given}) do not fit that function, which is {name}({parameters})")
                    .replace('#', "bitwise "),
            )
        };
        let kinds: Vec<&str> = parameters
            .split(", ")
            .filter(|kind| !kind.is_empty())
            .collect();
        if arguments.len()
            < kinds
                .iter()
                .filter(|kind| !kind.ends_with(['?', '.']))
                .count()
        {
            return Err(mismatch());
        }
        let coerced = arguments
            .into_iter()
            .enumerate()
            .map(|(position, argument)| {
                let kind = kinds
                    .get(position)
                    .or(kinds.last().filter(|kind| kind.ends_with('.')))
                    .ok_or_else(mismatch)?;
                let wanted = coerce(
                    kind.trim_end_matches(['?', '.']),
                    &argument.data_type,
                    &self.zone,
                )
                .ok_or_else(mismatch)?;
                argument.cast(&wanted)
            });
        lower(Invocation {
            name: name.to_owned(),
            arguments: coerced.collect::<Result<_>>()?,
            setting: self.clone(),
            over,
        })
    }
}

/// The type in which a parameter of this `kind` takes a value.
fn coerce(kind: &str, given: &DataType, zone: &Zone) -> Option<DataType> {
    use DataType::*;
    let is_open = matches!(*given, Null | STRING);
    Some(match (kind, given) {
        ("any", _) | ("array", List(_)) | ("map", Map(..)) => given.clone(),
        ("string or binary", Binary) => Binary,
        ("string" | "string or binary", _) if !given.is_nested() => STRING,
        ("binary", _) if is_open || *given == Binary => Binary,
        ("boolean", _) if is_open || *given == Boolean => Boolean,
        ("int", _) if is_open || given.is_numeric() => Int64,
        ("double", _) if is_open || given.is_numeric() => Float64,
        ("number", _) if given.is_numeric() => given.clone(),
        ("number", _) if is_open => Float64,
        ("integer", _) if given.is_integer() => given.clone(),
        ("integer", _) if is_open => Int32,
        ("date", Date32 | Timestamp(..) | Null | &STRING) => Date32,
        ("timestamp", Timestamp(_, None)) => crate::types::canonical::NTZ,
        ("timestamp" | "instant", Date32 | Timestamp(..) | Null | &STRING) => timestamp(zone),
        ("array", Null) => array_of(Null),
        _ => return None,
    })
}

impl Invocation {
    fn at(&self, position: usize) -> Typed {
        self.arguments[position].clone()
    }

    fn type_of(&self, position: usize) -> DataType {
        self.arguments[position].data_type.clone()
    }

    /// With these for the parameters from `first` on that were left out.
    fn or(mut self, first: usize, defaults: impl IntoIterator<Item = Typed>) -> Self {
        let given = self.arguments.len() - first;
        self.arguments.extend(defaults.into_iter().skip(given));
        self
    }

    fn with(self, arguments: impl IntoIterator<Item = Typed>) -> Self {
        Self {
            arguments: arguments.into_iter().collect(),
            ..self
        }
    }

    fn kernel(
        self,
        result: DataType,
        run: fn(&Call) -> datafusion::common::Result<ArrayRef>,
    ) -> Result<Typed> {
        Ok(Kernel::new(&self.name, result, run).call(self.arguments))
    }

    fn native(self, function: Arc<ScalarUDF>, result: DataType) -> Result<Typed> {
        Typed::native(function, self.arguments, result)
    }

    fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        self.setting.call(name, arguments)
    }

    fn timestamp(&self) -> DataType {
        timestamp(&self.setting.zone)
    }

    /// An argument, as a literal if it is a constant.
    fn folded(&self, position: usize) -> Result<Typed> {
        let Typed { expr, data_type } = self.at(position);
        let is_constant =
            !expr.is_volatile() && !expr.exists(|part| Ok(needs_rows(part))).unwrap_or(true);
        Ok(Typed::new(
            if is_constant {
                fold_constant(expr)?
            } else {
                expr
            },
            data_type,
        ))
    }

    fn literal_text(&self, position: usize) -> Result<String> {
        self.folded(position)?
            .as_text()
            .map(str::to_owned)
            .ok_or_else(|| self.needs_literal(position))
    }

    fn literal_integer(&self, position: usize) -> Result<i64> {
        self.folded(position)?
            .as_integer()
            .ok_or_else(|| self.needs_literal(position))
    }

    fn needs_literal(&self, position: usize) -> Error {
        Error::Plan(format!(
            "argument {} of {} must be a literal",
            position + 1,
            self.name
        ))
    }

    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(Error::Plan(format!("{} {why}", self.name)))
    }
}

fn needs_rows(expr: &Expr) -> bool {
    use Expr::*;
    matches!(
        expr,
        AggregateFunction(_) | WindowFunction(_) | ScalarSubquery(_) | Exists(_) | InSubquery(_)
    )
}

fn int(value: i64) -> Typed {
    Typed::literal(value)
}

#[cfg(test)]
mod tests {
    use crate::session::answer;

    #[test]
    fn an_argument_out_of_range_is_refused() {
        let wide = format!("SELECT date_format(now(), '{}')", "y".repeat(70_000));
        for (sql, part) in [
            ("SELECT stack(0, 1, 2)", "from 1 to 10000 rows"),
            ("SELECT stack(10001, 1, 2)", "from 1 to 10000 rows"),
            ("SELECT map_filter(array(1), (k, v) -> true)", "takes a map"),
            ("SELECT transform_keys(NULL, (k, v) -> k)", "takes a map"),
            (&*wide, "from 1 to 6 times"),
        ] {
            assert!(answer(sql).contains(part), "{}", answer(sql));
        }
    }

    #[test]
    fn the_farthest_instants_are_printed_and_have_no_fields() {
        for (micros, text) in [
            (i64::MAX, "+294247-01-10 04:00:54.775807"),
            (i64::MIN, "-290308-12-21 19:59:05.224192"),
        ] {
            assert_eq!(
                answer(&format!("SELECT timestamp_micros({micros})")),
                format!("[{text}]")
            );
            assert!(
                answer(&format!("SELECT hour(timestamp_micros({micros}))"))
                    .contains("beyond the years")
            );
        }
    }
}
