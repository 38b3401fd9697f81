//! The built-in functions, with Spark's names, types and edge cases.
//!
//! Each family of functions has a table of `Entry` rows. [`CallContext::call`] finds a function's
//! row, casts the arguments to the types of its parameters, and *lowers* the call: it turns it into
//! a DataFusion expression.
//!
//! Throughout these modules, `f` is the [`Invocation`] that is being planned, and `call` is the
//! [`Call`] that a [`Kernel`] is given for each batch when the query runs.

mod aggregate_function;
mod aggregates;
mod array_comparisons;
mod arrays;
mod bitmaps;
mod bits;
mod bytes;
mod charsets;
mod ciphers;
mod clock_times;
mod conditions;
mod corrupt_records;
mod csv;
mod date_patterns;
mod decimal_format;
mod fold;
mod format_string;
mod generators;
mod hashes;
pub mod help;
mod holistic;
mod java_random;
mod java_regex;
mod json;
mod lambdas;
mod latest;
mod maps;
mod matching;
mod merge_sort;
mod moments;
mod number_formats;
mod numbers;
mod options;
mod order;
mod pool;
mod quantiles;
mod random;
mod regression;
mod selections;
mod sentences;
mod sequence;
mod sketches;
mod soundex;
mod sums;
mod text;
mod text_checks;
mod time;
mod time_formats;
mod time_parts;
mod time_series;
mod time_windows;
mod url;
mod user;
mod variants;
mod vectors;
mod window_function;
mod xml;

use std::{
    collections::BTreeMap,
    ops::RangeInclusive,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

pub use aggregate_function::AggregateFunction;
pub use aggregates::CallClauses;
pub use arrays::zip_by_names;
use arrow::{array::ArrayRef, datatypes::DataType};
use datafusion_common::{ScalarValue, tree_node::TreeNode};
use datafusion_expr::{Expr, ScalarUDF};
use fatwood_formats::schema;
pub use holistic::{Quantiles, Statistic};
pub use lambdas::{
    EnclosingScope, HIGHER_ORDER, Lambdas, as_one_call, evaluate_once, higher_order,
};
pub use random::{Seeds, has_draw, is_draw};
pub use user::Aggregator;
pub use user::{ForeignFunction, UserAggregate, UserFunction};
pub use window_function::WindowFunction;

use crate::{
    Error, Result,
    expr::fold_constant,
    semantics::{Call, Kernel, Typed},
    types::{IntervalRange, STRING, TIME, Zone, array_of, sql_name, timestamp, variant},
};

/// A row of a table of functions: the names (separated by spaces), the parameters (separated by
/// commas), and how a call becomes an expression.
///
/// A name that starts with `#` is internal, as an operator's is. A parameter is a kind that
/// [`coerce`] knows. With `?` it may be left out, and with `...` it may come any number of times.
type Entry = (&'static str, &'static str, Lower);

/// Turns a call, whose arguments have been cast, into an expression.
type Lower = fn(Invocation) -> Result<Typed>;

/// How a function relates rows to results, which decides where a query may call it.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    /// A function that gives an array of structs, each of which becomes a row.
    Generator,
}

/// What an [`Entry`] and its table say of one function.
struct Builtin {
    kind: Kind,
    parameters: &'static str,
    lower: Lower,
}

/// Each table of functions, with its title in the manual and the kind of its functions.
const FAMILIES: &[(&str, Kind, &[Entry])] = &[
    ("Nulls, conditions and casts", Kind::Scalar, conditions::ALL),
    ("Numbers", Kind::Scalar, numbers::ALL),
    ("Formats of numbers", Kind::Scalar, number_formats::ALL),
    ("Bits", Kind::Scalar, bits::ALL),
    ("Random values and row numbers", Kind::Scalar, random::ALL),
    ("Text", Kind::Scalar, text::ALL),
    ("Masks and checks of text", Kind::Scalar, text_checks::ALL),
    ("Patterns", Kind::Scalar, matching::ALL),
    ("Bytes and hashes", Kind::Scalar, bytes::ALL),
    ("Encryption", Kind::Scalar, ciphers::ALL),
    ("Character sets", Kind::Scalar, charsets::ALL),
    ("Dates and times", Kind::Scalar, time::ALL),
    ("Dates and times from parts", Kind::Scalar, time_parts::ALL),
    ("Times of day", Kind::Scalar, clock_times::ALL),
    ("Spans of time", Kind::Scalar, time_windows::ALL),
    ("Arrays", Kind::Scalar, arrays::ALL),
    ("Maps", Kind::Scalar, maps::ALL),
    ("JSON", Kind::Scalar, json::ALL),
    ("Variants", Kind::Scalar, variants::ALL),
    ("Rows of variants", Kind::Generator, variants::GENERATORS),
    (
        "Aggregates of variants",
        Kind::Aggregate,
        variants::AGGREGATES,
    ),
    ("CSV", Kind::Scalar, csv::ALL),
    ("XML", Kind::Scalar, xml::ALL),
    ("Vectors", Kind::Scalar, vectors::ALL),
    ("Bitmaps", Kind::Scalar, bitmaps::ALL),
    ("Sketches", Kind::Scalar, sketches::ALL),
    ("Generators", Kind::Generator, generators::ALL),
    ("Aggregates", Kind::Aggregate, aggregates::ALL),
    ("Linear regression", Kind::Aggregate, regression::ALL),
    (
        "Aggregates of vectors",
        Kind::Aggregate,
        vectors::AGGREGATES,
    ),
    (
        "Aggregates of bitmaps",
        Kind::Aggregate,
        bitmaps::AGGREGATES,
    ),
    (
        "Aggregates of sketches",
        Kind::Aggregate,
        sketches::AGGREGATES,
    ),
    ("Windows", Kind::Window, aggregates::WINDOWS),
];

/// The functions that the analyzer plans by itself, since they look at how their arguments are
/// written, or at the query around them.
const SPECIAL_FORMS: [&str; 6] = [
    "grouping",
    "grouping_id",
    "input_file_name",
    "session_window",
    "struct",
    "window",
];

/// The functions of all the tables, under each of their names.
static BY_NAME: LazyLock<BTreeMap<&str, Builtin>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::new();
    for &(_, kind, table) in FAMILIES {
        for &(names, parameters, lower) in table {
            for name in names.split(' ') {
                by_name.insert(
                    name,
                    Builtin {
                        kind,
                        parameters,
                        lower,
                    },
                );
            }
        }
    }
    by_name
});

/// The kind of the function of this name, if one of the tables has it.
pub fn kind(name: &str) -> Option<Kind> {
    BY_NAME.get(name).map(|builtin| builtin.kind)
}

/// The names of all the built-in functions that a query may call.
pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME
        .keys()
        .copied()
        .filter(|name| !name.starts_with('#'))
        .chain(HIGHER_ORDER)
        .chain(SPECIAL_FORMS)
}

/// What a call may depend on, beside its arguments.
#[derive(Clone)]
pub struct CallContext {
    pub zone: Zone,
    pub clock: Arc<Clock>,
    pub seeds: Arc<Seeds>,
    /// The database that `USE` has chosen.
    pub database: String,
}

/// Spark's name for the catalog, which may stand before that of a database.
pub const CATALOG: &str = "spark_catalog";

/// The one instant that every `now()` of a query gives.
pub struct Clock {
    micros: i64,
    is_read: AtomicBool,
}

impl Clock {
    pub fn start() -> Self {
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

    /// Whether a function has asked for the time.
    pub fn is_read(&self) -> bool {
        self.is_read.load(Relaxed)
    }
}

/// A call that is being planned. Its arguments have been cast to the types of the parameters.
#[derive(Clone)]
pub struct Invocation {
    name: String,
    arguments: Vec<Typed>,
    setting: CallContext,
    over: CallClauses,
}

impl CallContext {
    /// Plans a call of a built-in function that has no clauses beside its arguments.
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        self.call_over(
            name,
            arguments.into_iter().collect(),
            CallClauses::default(),
        )
    }

    /// Plans a call of a built-in function, with the clauses in `over`. Panics if no table has
    /// `name`.
    pub fn call_over(&self, name: &str, arguments: Vec<Typed>, over: CallClauses) -> Result<Typed> {
        let builtin = &BY_NAME[name];
        (builtin.lower)(Invocation {
            name: name.to_owned(),
            arguments: self.cast_arguments(name, builtin.parameters, arguments)?,
            setting: self.clone(),
            over,
        })
    }

    /// Casts each argument to the type in which its parameter takes it. Fails if the number or the
    /// types of the arguments do not fit.
    fn cast_arguments(
        &self,
        name: &str,
        parameters: &str,
        arguments: Vec<Typed>,
    ) -> Result<Vec<Typed>> {
        let argument_types = arguments
            .iter()
            .map(|argument| sql_name(&argument.data_type))
            .collect::<Vec<_>>()
            .join(", ");
        let mismatch = || {
            let message = format!(
                "the types in {name}({argument_types}) do not fit that function, \
                 which is {name}({parameters})"
            );
            Error::Plan(message.replace('#', "bitwise "))
        };

        let kinds: Vec<&str> = parameters
            .split(", ")
            .filter(|kind| !kind.is_empty())
            .collect();
        let required = kinds
            .iter()
            .filter(|kind| !kind.ends_with(['?', '.']))
            .count();
        if arguments.len() < required {
            return Err(mismatch());
        }

        let variadic = kinds.last().filter(|kind| kind.ends_with('.'));
        let mut coerced = Vec::new();
        for (position, argument) in arguments.into_iter().enumerate() {
            let kind = kinds.get(position).or(variadic).ok_or_else(mismatch)?;
            let kind = kind.trim_end_matches(['?', '.']);
            let wanted = coerce(kind, &argument.data_type, &self.zone).ok_or_else(mismatch)?;
            coerced.push(argument.cast(&wanted)?);
        }
        Ok(coerced)
    }
}

/// The type in which a parameter of this `kind` takes an argument of the type `actual`, or `None`
/// if it takes no such argument.
fn coerce(kind: &str, actual: &DataType, zone: &Zone) -> Option<DataType> {
    use DataType::*;
    if let Some(other_kind) = kind.strip_suffix(" or interval") {
        return match IntervalRange::of(actual) {
            Some(_) => Some(actual.clone()),
            None => coerce(other_kind, actual, zone),
        };
    }
    if let Some(other_kind) = kind.strip_suffix(" or time") {
        return match *actual {
            TIME => Some(TIME),
            _ => coerce(other_kind, actual, zone),
        };
    }

    let is_null_or_text = matches!(*actual, Null | STRING);
    let is_variant = variant::is(actual);
    Some(match (kind, actual) {
        ("any", _) | ("array", List(_)) | ("map", Map(..)) => actual.clone(),
        ("string or binary", Binary) => Binary,
        ("string" | "string or binary", _) if !actual.is_nested() || is_variant => STRING,
        ("variant", _) if is_variant || actual.is_null() => variant::data_type(Some(zone)),
        ("binary", _) if is_null_or_text || *actual == Binary => Binary,
        ("boolean", _) if is_null_or_text || *actual == Boolean => Boolean,
        ("int", _) if is_null_or_text || actual.is_numeric() => Int64,
        ("int or boolean", _) if is_null_or_text || actual.is_numeric() || *actual == Boolean => {
            Int64
        }
        ("number or timestamp", Timestamp(_, Some(_))) => Float64,
        ("number or timestamp", _) => return coerce("number", actual, zone),
        ("double", _) if is_null_or_text || actual.is_numeric() => Float64,
        ("number", _) if actual.is_numeric() => actual.clone(),
        ("number", _) if is_null_or_text => Float64,
        ("integer", _) if actual.is_integer() => actual.clone(),
        ("integer", _) if is_null_or_text => Int32,
        ("date", Date32 | Timestamp(..) | Null | &STRING) => Date32,
        ("timestamp", Timestamp(_, None)) => crate::types::NTZ,
        ("timestamp" | "instant", Date32 | Timestamp(..) | Null | &STRING) => timestamp(zone),
        ("time", &TIME | Null | &STRING) => TIME,
        // These three take no text, since Spark does not cast it for the functions that have them.
        ("bytes", Binary | Null) => Binary,
        ("whole number", _) if actual.is_integer() || *actual == Null => Int64,
        ("vector", List(item)) if item.data_type().is_numeric() => array_of(Float32),
        ("array", Null) => array_of(Null),
        _ => return None,
    })
}

impl Invocation {
    /// A copy of the argument at `position`.
    fn arg(&self, position: usize) -> Typed {
        self.arguments[position].clone()
    }

    fn type_of(&self, position: usize) -> DataType {
        self.arguments[position].data_type.clone()
    }

    /// Fills in the arguments that were left out. `defaults` has one for each parameter from
    /// `first` on.
    fn with_defaults(mut self, first: usize, defaults: impl IntoIterator<Item = Typed>) -> Self {
        let supplied = self.arguments.len() - first;
        self.arguments.extend(defaults.into_iter().skip(supplied));
        self
    }

    /// Replaces all the arguments.
    fn with_arguments(self, arguments: impl IntoIterator<Item = Typed>) -> Self {
        Self {
            arguments: arguments.into_iter().collect(),
            ..self
        }
    }

    /// Lowers the call to a [`Kernel`] of the same name, which applies `run` to each batch.
    fn kernel(
        self,
        result: DataType,
        run: fn(&Call) -> datafusion_common::Result<ArrayRef>,
    ) -> Result<Typed> {
        Ok(Kernel::new(&self.name, result, run).call(self.arguments))
    }

    /// Lowers the call to one of DataFusion's functions.
    fn native(self, function: Arc<ScalarUDF>, result: DataType) -> Result<Typed> {
        Typed::native(function, self.arguments, result)
    }

    /// Plans a call of another built-in function.
    fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        self.setting.call(name, arguments)
    }

    /// The type of timestamps in the query's time zone.
    fn timestamp(&self) -> DataType {
        timestamp(&self.setting.zone)
    }

    /// The argument at `position`, as a literal if it is a constant.
    fn folded(&self, position: usize) -> Result<Typed> {
        let Typed { expr, data_type } = self.arg(position);
        let is_constant =
            !expr.is_volatile() && !expr.exists(|part| Ok(needs_rows(part))).unwrap_or(true);
        let expr = if is_constant {
            fold_constant(expr)?
        } else {
            expr
        };
        Ok(Typed::new(expr, data_type))
    }

    /// The value of an argument that must be constant text.
    fn literal_text(&self, position: usize) -> Result<String> {
        self.folded(position)?
            .as_text()
            .map(str::to_owned)
            .ok_or_else(|| self.needs_literal(position))
    }

    /// The value of an argument that must be constant text, or `None` if it is a constant null.
    fn literal_text_or_null(&self, position: usize) -> Result<Option<String>> {
        match self.folded(position)?.expr.as_literal() {
            Some(value) if value.is_null() => Ok(None),
            _ => self.literal_text(position).map(Some),
        }
    }

    /// The type that a constant argument spells, by its name or as the fields of a struct.
    fn literal_type(&self, position: usize) -> Result<DataType> {
        let text = self.literal_text(position)?;
        let as_fields = |_| schema::parse(&text).map(|fields| DataType::Struct(fields.into()));
        let parsed = schema::parse_declared(&text).or_else(as_fields)?;
        Ok(crate::types::of(&parsed, &self.setting.zone))
    }

    /// The range of fields of the argument at `position`, if that is an interval.
    fn interval_range(&self, position: usize) -> Option<IntervalRange> {
        IntervalRange::of(&self.arguments[position].data_type)
    }

    /// Whether the function is one that gives a null where its namesake would fail.
    fn is_try(&self) -> bool {
        self.name.starts_with("try_")
    }

    /// The value of an argument that must be a constant integer.
    fn literal_integer(&self, position: usize) -> Result<i64> {
        self.folded(position)?
            .as_integer()
            .ok_or_else(|| self.needs_literal(position))
    }

    /// The value of an optional argument, which must be a constant integer in `range`.
    fn integer_within<T: TryFrom<i64>>(
        &self,
        position: usize,
        range: RangeInclusive<i64>,
    ) -> Result<Option<T>> {
        if position >= self.arguments.len() {
            return Ok(None);
        }
        let value = self.literal_integer(position)?;
        match T::try_from(value) {
            Ok(fitted) if range.contains(&value) => Ok(Some(fitted)),
            _ => self.refuse(&format!(
                "takes a number from {} to {} as argument {}, not {value}",
                range.start(),
                range.end(),
                position + 1
            )),
        }
    }

    /// The value of an argument that must be a constant double.
    fn literal_double(&self, position: usize) -> Result<f64> {
        match self.folded(position)?.expr.as_literal() {
            Some(ScalarValue::Float64(Some(value))) => Ok(*value),
            _ => Err(self.needs_literal(position)),
        }
    }

    /// An argument that must be constant, as a literal.
    fn constant(&self, position: usize) -> Result<Typed> {
        let folded = self.folded(position)?;
        match folded.expr.as_literal() {
            Some(_) => Ok(folded),
            None => Err(self.needs_literal(position)),
        }
    }

    /// The value of an argument that must be a constant boolean.
    fn literal_boolean(&self, position: usize) -> Result<bool> {
        match self.folded(position)?.expr.as_literal() {
            Some(ScalarValue::Boolean(Some(value))) => Ok(*value),
            _ => Err(self.needs_literal(position)),
        }
    }

    /// The error for an argument that must be a literal, and is not.
    fn needs_literal(&self, position: usize) -> Error {
        Error::Plan(format!(
            "argument {} of {} must be a literal",
            position + 1,
            self.name
        ))
    }

    /// Fails with a message that is the function's name, followed by `why`.
    fn refuse<T>(&self, why: &str) -> Result<T> {
        Err(Error::Plan(format!("{} {why}", self.name)))
    }
}

/// Whether `expr` is an aggregate, a window function or a subquery, none of which can be folded.
fn needs_rows(expr: &Expr) -> bool {
    use Expr::*;
    matches!(
        expr,
        AggregateFunction(_) | WindowFunction(_) | ScalarSubquery(_) | Exists(_) | InSubquery(_)
    )
}

/// A `BIGINT` literal.
fn int(value: i64) -> Typed {
    Typed::literal(value)
}
