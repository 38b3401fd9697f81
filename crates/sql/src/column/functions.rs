//! Columns, literals and functions for DataFrames.
//!
//! Each function is the SQL one of its name. Text is a column's name where the parameter is
//! [`IntoColumn`], as the first always is. Where it is `Into<Column>`, as for a pattern, text
//! stands for itself. [`call`] reaches all the rest, and those that are written in Rust.

use super::{Case, Column, IntoColumn};
use crate::syntax::{
    self,
    ast::{self, Expr, Ident, SelectItem},
};

/// A column. A dot marks a table or a field, as in `t.address.city`; backticks keep one in a name,
/// and `*` is all columns.
pub fn col(name: &str) -> Column {
    let mut parts = vec![String::new()];
    let mut is_quoted = false;
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if characters
                .next_if(|next| is_quoted && *next == '`')
                .is_none() =>
            {
                is_quoted = !is_quoted
            }
            '.' if !is_quoted => parts.push(String::new()),
            _ => parts.last_mut().expect("there is one").push(character),
        }
    }
    let mut parts: Vec<Ident> = parts.into_iter().map(Ident::new).collect();
    let item = match (name == "*", name.ends_with(".*"), parts.len()) {
        (true, ..) => SelectItem::Wildcard(Default::default()),
        (_, true, count) => SelectItem::QualifiedWildcard(
            ast::SelectItemQualifiedWildcardKind::ObjectName(parts[..count - 1].to_vec().into()),
            Default::default(),
        ),
        (.., 1) => SelectItem::UnnamedExpr(Expr::Identifier(parts.remove(0))),
        _ => SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)),
    };
    Column::from_item(move |_| Ok(item.clone()))
}

/// A value. `None` is a null.
pub fn lit(value: impl Into<Column>) -> Column {
    value.into()
}

/// An expression in SQL, perhaps with `AS` and a name.
pub fn expr(sql: &str) -> Column {
    let sql = sql.to_owned();
    Column::from_item(move |environment| syntax::item(&sql, environment.settings.quotes))
}

/// Any function, by its name.
#[doc(alias = "callUDF", alias = "call_function")]
pub fn call(name: &str, arguments: impl IntoIterator<Item: IntoColumn>) -> Column {
    let name = name.to_owned();
    Column::of(
        arguments.into_iter().map(IntoColumn::into_column).collect(),
        move |arguments| Expr::Function(syntax::call(&name, arguments)),
    )
}

/// Starts a `CASE`.
pub fn when(condition: impl IntoColumn, value: impl Into<Column>) -> Case {
    Case(Vec::new()).when(condition, value)
}

/// The number of different values that are not null.
#[doc(alias = "countDistinct")]
pub fn count_distinct(column: impl IntoColumn) -> Column {
    Column::of(vec![column.into_column()], |arguments| {
        let mut count = syntax::call("count", arguments);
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
    call(
        "concat_ws",
        [lit(separator)]
            .into_iter()
            .chain(columns.into_iter().map(IntoColumn::into_column)),
    )
}

macro_rules! of_nothing {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "()`.")]
        pub fn $name() -> Column {
            call(stringify!($name), [""; 0])
        }
    )*};
}

macro_rules! of_columns {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "`, of any number of columns.")]
        pub fn $name(columns: impl IntoIterator<Item: IntoColumn>) -> Column {
            call(stringify!($name), columns)
        }
    )*};
}

/// Further parameters in square brackets are columns or numbers, and those in round ones may be
/// text.
macro_rules! of_column {
    ($($name:ident $([$($other:ident),*])? $(($($value:ident),*))?)*) => {$(
        #[doc = concat!(
            "SQL's `", stringify!($name), "(column", $($(", ", stringify!($other),)*)? $($(", ", stringify!($value),)*)? ")`."
        )]
        pub fn $name(column: impl IntoColumn $($(, $other: impl IntoColumn)*)? $($(, $value: impl Into<Column>)*)?) -> Column {
            call(stringify!($name), [column.into_column() $($(, $other.into_column())*)? $($(, $value.into())*)?])
        }
    )*};
}

macro_rules! with_lambda {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "(array, item -> …)`.")]
        pub fn $name(array: impl IntoColumn, body: impl FnOnce(Column) -> Column) -> Column {
            call(stringify!($name), [array.into_column(), lambda(body)])
        }
    )*};
}

of_nothing!(cume_dist current_date current_timestamp dense_rank monotonically_increasing_id percent_rank rank row_number spark_partition_id uuid);
of_columns!(array arrays_zip coalesce concat greatest grouping_id least map xxhash64);
with_lambda!(exists filter forall transform);
of_column! {
    approx_count_distinct avg bool_and bool_or collect_list collect_set corr[other] count count_if covar_samp[other] first grouping last
    max max_by[key] median min min_by[key] mode percentile[share] stddev stddev_pop sum var_pop variance
    lag[offset] lead[offset] nth_value[position] ntile
    abs bround[places] ceil exp floor isnan ln log10 pmod[divisor] pow[exponent] rand round[places] signum sqrt try_divide[divisor]
    base64 initcap instr(part) length lower lpad[width](pad) ltrim md5 regexp_extract(pattern, group) regexp_replace(pattern, replacement)
    repeat[times] replace(old, new) reverse rpad[width](pad) rtrim sha2[bits] split(pattern) substring[start, length] translate(from, to) trim upper
    add_months[months] date_add[days] date_format(pattern) date_sub[days] datediff[start] dayofmonth dayofweek dayofyear from_unixtime hour last_day
    minute month months_between[start] quarter second to_date(pattern) to_timestamp(pattern) trunc(unit) unix_timestamp weekofyear year
    array_contains(value) array_distinct array_join(separator) array_max array_min element_at(index) explode explode_outer flatten from_json(schema)
    get_json_object(path) map_keys map_values posexplode size slice[start, length] sort_array to_json
}

/// Its parameter is named after how deep it lies in others.
fn lambda(body: impl FnOnce(Column) -> Column) -> Column {
    thread_local! {
        static DEPTH: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
    }
    let name = format!("item#{}", DEPTH.replace(DEPTH.get() + 1));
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
