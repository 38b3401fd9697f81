//! Columns, literals and functions for DataFrames.
//!
//! Each function is the SQL one of its name. Text is a column's name where the parameter is
//! [`IntoColumn`], as the first always is. Where it is `Into<Column>`, as for a pattern, text
//! stands for itself. [`call`] reaches all the rest, and those that are written in Rust.

use super::{Case, Column, IntoColumn};
use crate::parser::{
    self,
    ast::{self, Expr, Ident, SelectItem},
};

/// The column called `name`. A dot marks a table or a field, as in `t.address.city`; backticks keep
/// a dot inside a name, and `*` is all columns.
pub fn col(name: &str) -> Column {
    let mut parts = split_name(name);
    let item = if name == "*" {
        SelectItem::Wildcard(Default::default())
    } else if name.ends_with(".*") {
        parts.pop();
        let qualifier = ast::SelectItemQualifiedWildcardKind::ObjectName(parts.into());
        SelectItem::QualifiedWildcard(qualifier, Default::default())
    } else if parts.len() == 1 {
        SelectItem::UnnamedExpr(Expr::Identifier(parts.remove(0)))
    } else {
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))
    };
    Column::from_item(move |_| Ok(item.clone()))
}

/// Splits a column's name at the dots that are outside backticks.
fn split_name(name: &str) -> Vec<Ident> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut is_quoted = false;
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            // Between backticks, a doubled backtick stands for one.
            '`' if is_quoted && characters.peek() == Some(&'`') => {
                characters.next();
                part.push('`');
            }
            '`' => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(Ident::new(std::mem::take(&mut part))),
            _ => part.push(character),
        }
    }
    parts.push(Ident::new(part));
    parts
}

/// A literal value: a number, a `rust_decimal::Decimal`, text, bytes, a boolean, or one of `chrono`'s
/// dates and times. `None` is a null.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// let day = chrono::NaiveDate::from_ymd_opt(2024, 2, 29).unwrap();
/// let price = rust_decimal::Decimal::new(1250, 2);
/// let rows = Session::local()?.range(1).select([lit(day).alias("day"), lit(price).alias("price")])?;
/// assert_eq!(rows.schema()?.to_string(), "day DATE, price DECIMAL(4,2)");
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
pub fn lit(value: impl Into<Column>) -> Column {
    value.into()
}

/// An expression in SQL, perhaps with `AS` and a name.
pub fn expr(sql: &str) -> Column {
    let sql = sql.to_owned();
    Column::from_item(move |quotes| parser::item(&sql, quotes))
}

/// Calls any function by its name, whether it is built in or registered.
#[doc(alias = "callUDF", alias = "call_function")]
pub fn call(name: &str, arguments: impl IntoIterator<Item: IntoColumn>) -> Column {
    let name = name.to_owned();
    let arguments = arguments.into_iter().map(IntoColumn::into_column).collect();
    Column::from_parts(arguments, move |arguments| {
        Expr::Function(parser::call(&name, arguments))
    })
}

/// Starts a `CASE`, which gives `value` where `condition` holds.
pub fn when(condition: impl IntoColumn, value: impl Into<Column>) -> Case {
    Case(Vec::new()).when(condition, value)
}

/// The number of different values that are not null.
#[doc(alias = "countDistinct")]
pub fn count_distinct(column: impl IntoColumn) -> Column {
    Column::from_parts(vec![column.into_column()], |arguments| {
        let mut count = parser::call("count", arguments);
        if let ast::FunctionArguments::List(list) = &mut count.args {
            list.duplicate_treatment = Some(ast::DuplicateTreatment::Distinct);
        }
        Expr::Function(count)
    })
}

/// A struct with a field for each column.
#[doc(alias = "struct")]
pub fn struct_of(columns: impl IntoIterator<Item: IntoColumn>) -> Column {
    call("struct", columns)
}

/// A timestamp cut down to a unit such as `month`.
pub fn date_trunc(unit: &str, column: impl IntoColumn) -> Column {
    call("date_trunc", [lit(unit), column.into_column()])
}

/// The texts that are not null, with a separator between them.
pub fn concat_ws(separator: &str, columns: impl IntoIterator<Item: IntoColumn>) -> Column {
    let columns = columns.into_iter().map(IntoColumn::into_column);
    call("concat_ws", [lit(separator)].into_iter().chain(columns))
}

/// Defines functions that take no argument.
macro_rules! nullary_functions {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "()`.")]
        pub fn $name() -> Column {
            call(stringify!($name), [""; 0])
        }
    )*};
}

/// Defines functions that take any number of columns.
macro_rules! variadic_functions {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "`, of any number of columns.")]
        pub fn $name(columns: impl IntoIterator<Item: IntoColumn>) -> Column {
            call(stringify!($name), columns)
        }
    )*};
}

/// Defines functions whose first parameter is a column.
///
/// Further parameters follow the function's name. For those in square brackets text is a column's
/// name, and for those in round brackets it is a literal.
macro_rules! column_functions {
    ($($name:ident $([$($other:ident),*])? $(($($value:ident),*))?)*) => {$(
        #[doc = concat!(
            "SQL's `", stringify!($name), "(column",
            $($(", ", stringify!($other),)*)?
            $($(", ", stringify!($value),)*)?
            ")`."
        )]
        pub fn $name(
            column: impl IntoColumn
            $($(, $other: impl IntoColumn)*)?
            $($(, $value: impl Into<Column>)*)?
        ) -> Column {
            let arguments = [
                column.into_column()
                $($(, $other.into_column())*)?
                $($(, $value.into())*)?
            ];
            call(stringify!($name), arguments)
        }
    )*};
}

/// Defines functions that take an array and a closure over its items.
macro_rules! lambda_functions {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "(array, item -> …)`.")]
        pub fn $name(array: impl IntoColumn, body: impl FnOnce(Column) -> Column) -> Column {
            call(stringify!($name), [array.into_column(), lambda(body)])
        }
    )*};
}

nullary_functions! {
    cume_dist current_date current_timestamp dense_rank monotonically_increasing_id percent_rank
    rank row_number spark_partition_id uuid
}
variadic_functions!(array arrays_zip coalesce concat greatest grouping_id least map xxhash64);
lambda_functions!(exists filter forall transform);
column_functions! {
    // Aggregates
    approx_count_distinct avg bool_and bool_or collect_list collect_set corr[other] count count_if
    covar_samp[other] first grouping last max max_by[key] median min min_by[key] mode
    percentile[share] stddev stddev_pop sum var_pop variance

    // Window functions
    lag[offset] lead[offset] nth_value[position] ntile

    // Numbers
    abs bround[places] ceil exp floor isnan ln log10 pmod[divisor] pow[exponent] rand round[places]
    signum sqrt try_divide[divisor]

    // Text
    base64 initcap instr(part) length lower lpad[width](pad) ltrim md5
    regexp_extract(pattern, group) regexp_replace(pattern, replacement) repeat[times]
    replace(old, new) reverse rpad[width](pad) rtrim sha2[bits] split(pattern)
    substring[start, length] translate(from, to) trim upper

    // Dates and times
    add_months[months] date_add[days] date_format(pattern) date_sub[days] datediff[start] dayofmonth
    dayofweek dayofyear from_unixtime hour last_day minute month months_between[start] quarter
    second to_date(pattern) to_timestamp(pattern) trunc(unit) unix_timestamp weekofyear year

    // Arrays, maps and JSON
    array_contains(value) array_distinct array_join(separator) array_max array_min element_at(index)
    explode explode_outer flatten from_json(schema) get_json_object(path) map_keys map_values
    posexplode size slice[start, length] sort_array to_json
}

/// A SQL lambda with one parameter. The parameter is named after how deep the lambda lies in
/// others, so that it hides none of theirs.
fn lambda(body: impl FnOnce(Column) -> Column) -> Column {
    thread_local! {
        static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
    }
    let depth = DEPTH.get();
    let name = format!("item#{depth}");
    DEPTH.set(depth + 1);
    let body = body(Column::named(&name));
    DEPTH.set(DEPTH.get() - 1);

    body.map(move |body| {
        let params = ast::OneOrManyWithParens::One(ast::LambdaFunctionParameter {
            name: Ident::new(&name),
            data_type: None,
        });
        Expr::Lambda(ast::LambdaFunction {
            params,
            body,
            syntax: ast::LambdaSyntax::Arrow,
        })
    })
}
