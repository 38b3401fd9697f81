//! Functions that take a lambda. Its body is compiled apart, and runs on a batch with a row for each item.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use datafusion::{
    arrow::{
        array::{ArrayRef, AsArray},
        compute::interleave,
        datatypes::{
            DataType::{self, *},
            Field, Schema,
        },
    },
    common::{
        Column, DFSchema, Result as Computed,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Expr, Volatility},
};

use super::{
    Setting,
    arrays::{as_array, item_type, positions, zip},
    maps::entries,
    pool::{Pool, picked_from, range},
};
use crate::{
    Error, Result,
    error::Translate,
    plan::compile_expression,
    run::Detached,
    semantics::{Call, Kernel, Typed, common_type, list, weight},
    types::canonical::{array_of, sql_name},
};

pub(crate) const HIGHER_ORDER: [&str; 10] = [
    "transform",
    "filter",
    "exists",
    "forall",
    "zip_with",
    "aggregate",
    "reduce",
    "map_filter",
    "transform_keys",
    "transform_values",
];

/// The arguments of one call, as the query has them.
pub(crate) trait Lambdas {
    fn len(&self) -> usize;

    fn value(&mut self, position: usize) -> Result<Typed>;

    /// The body of the lambda at `position`, with its parameters standing for the first of `values`.
    fn apply(&mut self, position: usize, values: &[Typed]) -> Result<Typed>;

    /// The type of each column that a body may use.
    fn type_of(&self, expr: &Expr) -> Result<DataType>;
}

pub(crate) fn higher_order(setting: &Setting, name: &str, call: &mut dyn Lambdas) -> Result<Typed> {
    let wanted = match name {
        "zip_with" => 3..=3,
        "aggregate" | "reduce" => 3..=4,
        _ => 2..=2,
    };
    if !wanted.contains(&call.len()) {
        return Err(Error::Plan(format!("{name} takes {} arguments, and is given {}", wanted.start(), call.len())));
    }
    let first = call.value(0)?;
    let named = |arrays: [Typed; 2]| zip(["a", "b"].map(String::from).into_iter().zip(arrays).collect());
    let (pairs, lambda) = match (name, &first.data_type) {
        ("aggregate" | "reduce", _) => return fold(as_array(first)?, call),
        ("zip_with", _) => (named([as_array(first.clone())?, as_array(call.value(1)?)?])?, 2),
        ("map_filter" | "transform_keys" | "transform_values", Map(..)) => (entries(first.clone()), 1),
        ("map_filter" | "transform_keys" | "transform_values", other) => {
            return Err(Error::Plan(format!("{name} takes a map, and this is a {}", sql_name(other))));
        }
        _ => (named([as_array(first.clone())?, positions(as_array(first.clone())?)])?, 1),
    };
    let pair = parameter(item_type(&pairs));
    let body = call.apply(lambda, &pair.fields()?.into_iter().map(|(_, value)| value).collect::<Vec<_>>())?;
    let body = if name.starts_with("transform") || name == "zip_with" { body } else { body.boolean()? };
    let results = over_items(pairs.clone(), &pair, body.clone(), &|expr| call.type_of(expr))?;
    let contains = |value: bool| setting.call("array_contains", [results.clone(), Typed::literal(value)]);
    let map = |keys, values| setting.call("map_from_entries", [named([keys, values])?]);
    match name {
        "filter" => Ok(kept(as_array(first)?, results)),
        "exists" => contains(true),
        "forall" => contains(false)?.negated_if(true),
        "map_filter" => setting.call("map_from_entries", [kept(pairs, results)]),
        "transform_keys" => map(results, pairs.field("value")?),
        "transform_values" => map(pairs.field("key")?, results),
        _ => Ok(results),
    }
}

/// What `body` makes of each item. It may use no other column.
pub(super) fn each_item(array: Typed, body: impl FnOnce(Typed) -> Result<Typed>) -> Result<Typed> {
    let item = parameter(item_type(&array));
    over_items(array, &item, body(item.clone())?, &|_| {
        Err(Error::Plan("this function takes only literals after its first argument".into()))
    })
}

/// What `body` makes of `values`, of which it uses the first twice. If that one is random or large, it is computed once.
pub(crate) fn with_one_value<const N: usize>(
    values: [Typed; N],
    body: impl FnOnce([Typed; N]) -> Result<Typed>,
) -> Result<Typed> {
    const LIGHT: usize = 64;
    if !is_volatile(&values[0]) && weight(&values[0].expr, LIGHT) <= LIGHT {
        return body(values);
    }
    let stand_ins =
        values.clone().map(|value| if value.expr.as_literal().is_some() { value } else { parameter(value.data_type) });
    let (parameters, arguments): (Vec<&Typed>, Vec<Typed>) =
        stand_ins.iter().zip(values).filter(|(_, value)| value.expr.as_literal().is_none()).unzip();
    let body = body(stand_ins.clone())?;
    let (result, (name, body, _)) =
        (body.data_type.clone(), detach("with", body, &parameters, &|_| unreachable!("it uses only those"))?);
    Ok(Kernel::with(&name, result, body, |body, call| body.evaluate(call.arrays()?)).call(arguments))
}

/// It stands as an outer column, which knows its own type, under a name that no other has.
fn parameter(data_type: DataType) -> Typed {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let name = format!("\0{}", NEXT.fetch_add(1, Relaxed));
    Typed::new(
        Expr::OuterReferenceColumn(Field::new(&name, data_type.clone(), true).into(), Column::new_unqualified(name)),
        data_type,
    )
}

type TypeOf<'a> = &'a dyn Fn(&Expr) -> Result<DataType>;

/// A body as a function of its `parameters` and of what it uses from outside, which is also given back, with its name.
fn detach(name: &str, body: Typed, parameters: &[&Typed], type_of: TypeOf) -> Result<(String, Detached, Vec<Typed>)> {
    let mut inputs: Vec<Expr> = parameters.iter().map(|parameter| parameter.expr.clone()).collect();
    let renamed = body.expr.transform_down(|expr| {
        use Expr::*;
        if !matches!(
            expr,
            Column(_) | OuterReferenceColumn(..) | AggregateFunction(_) | WindowFunction(_) | ScalarSubquery(_)
        ) {
            return Ok(Transformed::no(expr));
        }
        let position = inputs.iter().position(|known| *known == expr).unwrap_or(inputs.len());
        inputs.extend((position == inputs.len()).then_some(expr));
        Ok(Transformed::new(
            Column(datafusion::common::Column::new_unqualified(format!("x{position}"))),
            true,
            TreeNodeRecursion::Jump,
        ))
    });
    let body = renamed.planned()?.data;
    let outside =
        inputs.split_off(parameters.len()).into_iter().map(|expr| Ok(Typed::new(expr.clone(), type_of(&expr)?)));
    let outside = outside.collect::<Result<Vec<_>>>()?;
    let fields = parameters
        .iter()
        .copied()
        .chain(&outside)
        .zip(0..)
        .map(|(input, position)| Field::new(format!("x{position}"), input.data_type.clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let compiled = compile_expression(body.clone(), &DFSchema::try_from(schema.clone()).planned()?)?;
    Ok((format!("{name}[{body}]"), Detached::new(&compiled, schema).planned()?, outside))
}

fn is_volatile(body: &Typed) -> bool {
    body.expr
        .exists(|expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Volatile))
        })
        .unwrap_or(true)
}

fn over_items(array: Typed, item: &Typed, body: Typed, type_of: TypeOf) -> Result<Typed> {
    let (result, varies) = (array_of(body.data_type.clone()), is_volatile(&body));
    let (name, body, outside) = detach("each", body, &[item], type_of)?;
    let kernel = Kernel::with(&name, result, body, |body, call| {
        let lists = call.array(0)?;
        let items =
            || (0..call.rows).flat_map(|row| range(&lists, row).unwrap_or_default().map(move |item| (row, item)));
        let own = picked_from(lists.as_list::<i32>().values(), items().map(|(_, item)| Some(item)))?;
        let results = evaluate(body, vec![own], call, 1, &items().map(|(row, _)| row).collect::<Vec<_>>())?;
        Ok(Arc::new(list(&call.result, results, (0..call.rows).map(|row| range(&lists, row).map(|items| items.len())))))
    });
    Ok(if varies { kernel.volatile() } else { kernel }.call([array].into_iter().chain(outside)))
}

/// `rows` says which row each value of the `parameters` belongs to. The call's arguments from `first` on come from outside.
fn evaluate(
    body: &Detached,
    mut parameters: Vec<ArrayRef>,
    call: &Call,
    first: usize,
    rows: &[usize],
) -> Computed<ArrayRef> {
    for position in first..call.arguments.len() {
        parameters.push(picked_from(&call.array(position)?, rows.iter().copied().map(Some))?);
    }
    body.evaluate(parameters)
}

/// The items whose mark is true.
fn kept(array: Typed, marks: Typed) -> Typed {
    let kernel = Kernel::new("kept", array.data_type.clone(), |call| {
        let (lists, marks) =
            (Call { arguments: vec![call.array(0)?], result: call.result.clone(), ..*call }, call.array(1)?);
        let all = marks.as_list::<i32>().values().as_boolean();
        let is_kept =
            |(_, mark): &(usize, usize)| datafusion::arrow::array::Array::is_valid(all, *mark) && all.value(*mark);
        Pool::new(&lists, 1)?.lists(|pool, row| {
            Ok(pool
                .items(0, row)
                .zip(range(&marks, row))
                .map(|(items, marks)| items.zip(marks).filter(is_kept).map(|(item, _)| item).collect()))
        })
    });
    kernel.call([array, marks])
}

/// All rows take their first item together, then their second, and so on.
fn fold(array: Typed, call: &mut dyn Lambdas) -> Result<Typed> {
    let (start, item) = (call.value(1)?, parameter(item_type(&array)));
    let grown = call.apply(2, &[parameter(start.data_type.clone()), item.clone()])?.data_type;
    let so_far = parameter(common_type(&start.data_type, &grown)?);
    let body = call.apply(2, &[so_far.clone(), item.clone()])?.cast(&so_far.data_type)?;
    let (name, body, outside) = detach("fold", body, &[&so_far, &item], &|expr| call.type_of(expr))?;
    let kernel = Kernel::with(&name, so_far.data_type.clone(), body, |body, call| {
        let (lists, mut rounds) = (call.array(0)?, vec![call.array(1)?]);
        let mut last: Vec<(usize, usize)> = (0..call.rows).map(|row| (0, row)).collect();
        let mut rows: Vec<usize> = (0..call.rows).collect();
        for position in 0.. {
            rows.retain(|&row| range(&lists, row).is_some_and(|items| items.len() > position));
            if rows.is_empty() {
                break;
            }
            let so_far = picked_from(&rounds[position], rows.iter().map(|&row| Some(last[row].1)))?;
            let items = picked_from(
                lists.as_list::<i32>().values(),
                rows.iter().map(|&row| range(&lists, row)?.nth(position)),
            )?;
            rounds.push(evaluate(body, vec![so_far, items], call, 2, &rows)?);
            rows.iter().enumerate().for_each(|(place, &row)| last[row] = (position + 1, place));
        }
        Ok(interleave(&rounds.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &last)?)
    });
    let folded = kernel.call([array.clone(), start.cast(&so_far.data_type)?].into_iter().chain(outside));
    let finished = if call.len() > 3 { call.apply(3, &[folded])? } else { folded };
    Typed::case([(array.null_test(false), finished)], Typed::null())
}
