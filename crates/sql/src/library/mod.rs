//! The built-in functions, with Spark's names, types and edge cases.

mod aggregates;
mod arrays;
mod bytes;
mod conditions;
mod date_patterns;
mod generators;
mod json;
mod lambdas;
mod maps;
mod matching;
mod numbers;
mod pool;
mod sequence;
mod text;
mod time;
mod user;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

pub(crate) use aggregates::Over;
use datafusion::{
    arrow::{array::ArrayRef, datatypes::DataType},
    logical_expr::ScalarUDF,
};
pub(crate) use lambdas::{HIGHER_ORDER, Lambdas, higher_order, with_one_value};
pub use user::Aggregator;
pub(crate) use user::{UserAggregate, UserFunction};

use crate::{
    Error, Result,
    semantics::{Call, Kernel, Typed},
    types::canonical::{STRING, Zone, array_of, sql_name, timestamp},
};

/// Its names, its parameters, and how a call becomes an expression.
///
/// A name with `#` is an operator's. A parameter is a kind that [`coerce`] knows. With `?` it may be left out, and
/// with `...` it may come any number of times.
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
        text::ALL,
        time::ALL,
    ];
    let others =
        [(Kind::Aggregate, aggregates::ALL), (Kind::Window, aggregates::WINDOWS), (Kind::Generator, generators::ALL)];
    let tables = scalars.into_iter().map(|table| (Kind::Scalar, table)).chain(others);
    let entries = tables.flat_map(|(kind, table)| table.iter().map(move |entry| (kind, entry)));
    entries.flat_map(|(kind, entry)| entry.0.split(' ').map(move |name| (name, (kind, entry)))).collect()
});

pub(crate) fn kind(name: &str) -> Option<Kind> {
    BY_NAME.get(name).map(|(kind, _)| *kind)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied().filter(|name| !name.starts_with('#')).chain(HIGHER_ORDER).chain([
        "grouping",
        "grouping_id",
        "struct",
    ])
}

/// The functions of `datafusion-spark` that are used here. Tasks find them by name.
pub(crate) fn borrowed() -> impl Iterator<Item = Arc<ScalarUDF>> {
    use datafusion_spark::function::{hash, string, url};
    [hash::crc32(), hash::sha1(), hash::sha2(), hash::xxhash64(), string::format_string(), string::soundex()]
        .into_iter()
        .chain([url::parse_url(), url::url_decode(), url::url_encode()])
}

/// What a call may depend on, beside its arguments.
#[derive(Clone)]
pub(crate) struct Setting {
    pub zone: Zone,
    /// The query's one `now()`, in microseconds.
    pub now: i64,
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
        let given = arguments.iter().map(|argument| sql_name(&argument.data_type)).collect::<Vec<_>>().join(", ");
        let mismatch = || {
            Error::Plan(
                format!("the types in {name}({given}) do not fit that function, which is {name}({parameters})")
                    .replace('#', "bitwise "),
            )
        };
        let kinds: Vec<&str> = parameters.split(", ").filter(|kind| !kind.is_empty()).collect();
        if arguments.len() < kinds.iter().filter(|kind| !kind.ends_with(['?', '.'])).count() {
            return Err(mismatch());
        }
        let coerced = arguments.into_iter().enumerate().map(|(position, argument)| {
            let kind = kinds.get(position).or(kinds.last().filter(|kind| kind.ends_with('.'))).ok_or_else(mismatch)?;
            let wanted =
                coerce(kind.trim_end_matches(['?', '.']), &argument.data_type, &self.zone).ok_or_else(mismatch)?;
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
        ("string", _) if !given.is_nested() => STRING,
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
        Self { arguments: arguments.into_iter().collect(), ..self }
    }

    fn kernel(self, result: DataType, run: fn(&Call) -> datafusion::common::Result<ArrayRef>) -> Result<Typed> {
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

    fn literal_text(&self, position: usize) -> Result<String> {
        self.arguments[position].as_text().map(str::to_owned).ok_or_else(|| self.needs_literal(position))
    }

    fn literal_integer(&self, position: usize) -> Result<i64> {
        self.arguments[position].as_integer().ok_or_else(|| self.needs_literal(position))
    }

    fn needs_literal(&self, position: usize) -> Error {
        Error::Plan(format!("argument {} of {} must be a literal", position + 1, self.name))
    }

    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(Error::Plan(format!("{} {why}", self.name)))
    }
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
            (&*wide, "repeated over 19 times"),
        ] {
            assert!(answer(sql).contains(part), "{}", answer(sql));
        }
    }

    #[test]
    fn the_farthest_instants_have_a_local_time_in_every_zone() {
        for (zone, micros) in [("+14:00", i64::MAX), ("-12:00", i64::MIN)] {
            let at = format!("timestamp_micros({micros})");
            let parts = format!("months_between({at}, {at}), from_utc_timestamp({at}, '{zone}') IS NULL");
            assert_eq!(answer(&format!("SET TIME ZONE '{zone}'; SELECT {parts}")), "[0.0,false]");
        }
    }
}
