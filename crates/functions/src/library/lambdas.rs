//! Functions that take a lambda. A lambda's body is compiled apart from the query, and runs on a
//! batch with a row for each item.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::interleave,
    datatypes::{
        DataType::{self, *},
        Field, Schema,
    },
};
use datafusion_common::{
    Column, DFSchema, Result as Computed,
    tree_node::{Transformed, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Expr, ExprSchemable};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    CallContext,
    arrays::{as_array, item_type, positions, zip},
    is_draw,
    maps::{entries, joined_entries},
    merge_sort::merge_sort,
    pool::{Pool, item_range, take_at},
};
use crate::{
    Error, Result,
    error::Translate,
    expr::StandaloneExpr,
    semantics::{Call, Kernel, Typed, common_type, compacted, weight},
    types::{array_of, sql_name, stored},
};

/// The names of the functions that take a lambda.
pub const HIGHER_ORDER: [&str; 11] = [
    "transform",
    "filter",
    "exists",
    "forall",
    "zip_with",
    "aggregate",
    "reduce",
    "map_filter",
    "map_zip_with",
    "transform_keys",
    "transform_values",
];

/// The arguments of one call of a higher-order function, which are resolved as they are asked for.
pub trait Lambdas: EnclosingScope {
    /// The number of arguments.
    fn count(&self) -> usize;

    /// The argument at `position`, which is no lambda.
    fn value(&mut self, position: usize) -> Result<Typed>;

    /// The body of the lambda at `position`, with its parameters standing for the first of
    /// `values`.
    fn apply(&mut self, position: usize, values: &[Typed]) -> Result<Typed>;
}

/// What a lambda's body may use from the query around it.
pub trait EnclosingScope {
    fn type_of(&self, expr: &Expr) -> Result<DataType>;

    /// Whether the query's grouping computes `expr`, so that the columns in it are out of the
    /// body's reach.
    fn is_grouped(&self, expr: &Expr) -> bool;
}

/// The surroundings of a body that the library writes itself, which may use nothing from outside.
struct NoSurroundings;

impl EnclosingScope for NoSurroundings {
    fn type_of(&self, _: &Expr) -> Result<DataType> {
        Err(Error::Plan(
            "this function takes only literals after its first argument".into(),
        ))
    }

    fn is_grouped(&self, _: &Expr) -> bool {
        false
    }
}

/// Plans a call of one of the [`HIGHER_ORDER`] functions, or of `array_sort` with a lambda.
pub fn higher_order(
    setting: &CallContext,
    name: &str,
    call_site: &mut dyn Lambdas,
) -> Result<Typed> {
    check_argument_count(name, call_site.count())?;
    let collection = call_site.value(0)?;
    if name == "array_sort" {
        return sorted_by(as_array(collection)?, call_site);
    }
    if matches!(name, "aggregate" | "reduce") {
        return fold(as_array(collection)?, call_site);
    }

    // Every other function applies its lambda, which is its last argument, to each of some pairs.
    let pairs = lambda_inputs(setting, name, collection.clone(), call_site)?;
    let pair = parameter(item_type(&pairs));
    let sides: Vec<Typed> = pair.fields()?.into_iter().map(|(_, side)| side).collect();
    let mut body = call_site.apply(call_site.count() - 1, &sides)?;
    if matches!(name, "filter" | "exists" | "forall" | "map_filter") {
        body = body.boolean()?;
    }

    let has_positions = matches!(name, "transform" | "filter" | "exists" | "forall");
    let item = parameter(sides[0].data_type.clone());
    let body_of_item = replaced(body.clone(), &sides[0], &item)?;
    let needs_pairs = body_of_item
        .expr
        .exists(|part| Ok(*part == pair.expr))
        .planned()?;
    let results = if has_positions && !needs_pairs {
        // Most lambdas leave the item's position alone, and then no pairs need to be made.
        over_items(
            as_array(collection.clone())?,
            &item,
            body_of_item,
            call_site,
        )?
    } else {
        over_items(pairs.clone(), &pair, body, call_site)?
    };

    let contains =
        |value: bool| setting.call("array_contains", [results.clone(), Typed::literal(value)]);
    let map = |keys, values| setting.call("map_from_entries", [zip_pairs(keys, values)?]);
    match name {
        "filter" => Ok(kept(as_array(collection)?, results)),
        "exists" => contains(true),
        "forall" => contains(false)?.negated_if(true),
        "map_filter" => setting.call("map_from_entries", [kept(pairs, results)]),
        "transform_keys" => map(results, pairs.field("value")?),
        "transform_values" | "map_zip_with" => map(pairs.field("key")?, results),
        _ => Ok(results),
    }
}

/// `body` with `new` in the place of each `old`.
fn replaced(body: Typed, old: &Typed, new: &Typed) -> Result<Typed> {
    let replace = |part: Expr| {
        Ok(if part == old.expr {
            Transformed::yes(new.expr.clone())
        } else {
            Transformed::no(part)
        })
    };
    Ok(Typed::new(
        body.expr.transform_down(replace).planned()?.data,
        body.data_type,
    ))
}

fn check_argument_count(name: &str, count: usize) -> Result<()> {
    let allowed = match name {
        "zip_with" | "map_zip_with" => 3..=3,
        "aggregate" | "reduce" => 3..=4,
        _ => 2..=2,
    };
    if !allowed.contains(&count) {
        return Err(Error::Plan(format!(
            "{name} takes {} arguments, and is given {count}",
            allowed.start()
        )));
    }
    Ok(())
}

/// The array of pairs that the function `name` applies its lambda to: the items of two arrays, a
/// map's keys and values, or an array's items and their positions. For `map_zip_with` they are
/// triples of a key and its values in two maps.
fn lambda_inputs(
    setting: &CallContext,
    name: &str,
    collection: Typed,
    call_site: &mut dyn Lambdas,
) -> Result<Typed> {
    match name {
        "zip_with" => zip_pairs(as_array(collection)?, as_array(call_site.value(1)?)?),
        "map_zip_with" => joined_entries(setting, [collection, call_site.value(1)?]),
        "map_filter" | "transform_keys" | "transform_values" => match &collection.data_type {
            Map(..) => Ok(entries(collection)),
            other => Err(Error::Plan(format!(
                "{name} takes a map, and this is a {}",
                sql_name(other)
            ))),
        },
        _ => {
            let array = as_array(collection)?;
            zip_pairs(array.clone(), positions(array))
        }
    }
}

/// Two arrays as one array of structs, whose fields are `a` and `b`.
fn zip_pairs(a: Typed, b: Typed) -> Result<Typed> {
    zip(vec![("a".into(), a), ("b".into(), b)])
}

/// The array of what `body` makes of each item of `array`. The body may use no other column.
pub(super) fn each_item(array: Typed, body: impl FnOnce(Typed) -> Result<Typed>) -> Result<Typed> {
    let item = parameter(item_type(&array));
    over_items(array, &item, body(item.clone())?, &NoSurroundings)
}

/// The expression that `body` makes of `values`, for a body that uses the first value twice. If
/// that value's expression is large, the body becomes a lambda, so that it is computed once.
pub fn evaluate_once<const N: usize>(
    values: [Typed; N],
    body: impl FnOnce([Typed; N]) -> Result<Typed>,
) -> Result<Typed> {
    const MAX_REPEATED_WEIGHT: usize = 64;
    if weight(&values[0].expr, MAX_REPEATED_WEIGHT) <= MAX_REPEATED_WEIGHT {
        return body(values);
    }

    // Each value that is no literal becomes a parameter of the lambda.
    let stand_ins = values.clone().map(|value| {
        if value.expr.as_literal().is_some() {
            value
        } else {
            parameter(value.data_type)
        }
    });
    let (parameters, arguments): (Vec<&Typed>, Vec<Typed>) = stand_ins
        .iter()
        .zip(values)
        .filter(|(_, value)| value.expr.as_literal().is_none())
        .unzip();
    let body = body(stand_ins.clone())?;
    let lambda = detach("with", body, &parameters, &NoSurroundings)?;
    Ok(lambda.call(lambda.result.clone(), arguments, |body, call| {
        body.evaluate(call.arrays()?)
    }))
}

/// `expr` as one call over its columns, into which the optimiser cannot look. It must be made of nothing but
/// columns of `schema`, literals, operators and scalar functions.
pub fn as_one_call(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let result = expr.get_type(schema).planned()?;
    let lambda = detach("computed", Typed::new(expr, result.clone()), &[], schema)?;
    let call = lambda.call(result, Vec::new(), |body, call| {
        body.evaluate(call.arrays()?)
    });
    Ok(call.expr)
}

impl EnclosingScope for DFSchema {
    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self).planned()
    }

    fn is_grouped(&self, _: &Expr) -> bool {
        false
    }
}

/// A new parameter for a lambda. It stands in the body as an outer column, which knows its own
/// type, under a name that no other has.
fn parameter(data_type: DataType) -> Typed {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let name = format!("\0{}", NEXT.fetch_add(1, Relaxed));
    Typed::new(
        Expr::OuterReferenceColumn(
            Field::new(&name, stored(&data_type), true).into(),
            Column::new_unqualified(name),
        ),
        data_type,
    )
}

/// A body that has become a function of its parameters, and then of its captures.
struct Lambda {
    /// Two lambdas have the same name only if they compute the same.
    name: String,
    body: Body,
    result: DataType,
    is_volatile: bool,
    /// The expressions of the enclosing query that the body uses.
    captures: Vec<Typed>,
}

/// The compiled body of a [`Lambda`], which travels to executors.
#[derive(Clone, Serialize, Deserialize)]
struct Body {
    /// The body's calls of functions such as `rand`. Each is computed once and becomes one more
    /// input, since the expression may name it several times.
    draws: Vec<StandaloneExpr>,
    expr: StandaloneExpr,
}

impl Lambda {
    /// A call of a kernel that is given the `arguments`, and then the captures.
    fn call(
        &self,
        result: DataType,
        arguments: Vec<Typed>,
        run: fn(&Body, &Call) -> Computed<ArrayRef>,
    ) -> Typed {
        let mut kernel = Kernel::with(&self.name, result, self.body.clone(), run);
        if self.is_volatile {
            kernel = kernel.volatile();
        }
        kernel.call(arguments.into_iter().chain(self.captures.clone()))
    }
}

impl Body {
    /// Runs the body on a column for each parameter, and then one for each capture.
    fn evaluate(&self, mut inputs: Vec<ArrayRef>) -> Computed<ArrayRef> {
        let draws = self
            .draws
            .iter()
            .map(|draw| draw.evaluate(inputs.clone()))
            .collect::<Computed<Vec<_>>>()?;
        inputs.extend(draws);
        self.expr.evaluate(inputs)
    }
}

/// Compiles `body` apart from the query. Its inputs are numbered in this order: the `parameters`,
/// the captures, and the draws.
fn detach(
    name: &str,
    body: Typed,
    parameters: &[&Typed],
    surroundings: &dyn EnclosingScope,
) -> Result<Lambda> {
    let mut inputs: IndexSet<Expr> = parameters
        .iter()
        .map(|parameter| parameter.expr.clone())
        .collect();
    let is_input = |expr: &Expr| {
        use Expr::*;
        matches!(
            expr,
            Column(_)
                | OuterReferenceColumn(..)
                | AggregateFunction(_)
                | WindowFunction(_)
                | ScalarSubquery(_)
        ) || surroundings.is_grouped(expr)
    };
    let expr = with_numbered_inputs(body.expr, is_input, &mut inputs)?;
    // An expression prints without its parentheses and without the types of its literals.
    let name = format!(
        "{name}[{expr}]#{:x}h",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(format!("{expr:?}"))
    );
    let is_volatile = expr.is_volatile();

    let mut captures = Vec::new();
    for input in inputs.iter().skip(parameters.len()) {
        captures.push(Typed::new(input.clone(), surroundings.type_of(input)?));
    }
    let mut types: Vec<DataType> = parameters
        .iter()
        .copied()
        .chain(&captures)
        .map(|input| stored(&input.data_type))
        .collect();

    let expr = with_numbered_inputs(expr, is_draw, &mut inputs)?;
    let draws = &inputs[types.len()..];
    let compiled_draws = draws
        .iter()
        .map(|draw| compile(draw.clone(), &types))
        .collect::<Result<_>>()?;
    for draw in draws {
        types.push(draw.get_type(&DFSchema::empty()).planned()?);
    }

    let compiled = Body {
        draws: compiled_draws,
        expr: compile(expr, &types)?,
    };
    Ok(Lambda {
        name,
        body: compiled,
        result: body.data_type,
        is_volatile,
        captures,
    })
}

fn input_name(position: usize) -> String {
    format!("x{position}")
}

/// `expr` with a column in the place of each part that `is_input`, named by its position among the
/// `inputs`.
fn with_numbered_inputs(
    expr: Expr,
    is_input: impl Fn(&Expr) -> bool,
    inputs: &mut IndexSet<Expr>,
) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        if !is_input(&part) {
            return Ok(Transformed::no(part));
        }
        let (position, _) = inputs.insert_full(part);
        let column = Column::new_unqualified(input_name(position));
        Ok(Transformed::new(
            column.into(),
            true,
            TreeNodeRecursion::Jump,
        ))
    });
    Ok(replaced.planned()?.data)
}

/// Compiles an expression of numbered inputs, which have these types.
fn compile(expr: Expr, inputs: &[DataType]) -> Result<StandaloneExpr> {
    let fields = inputs
        .iter()
        .enumerate()
        .map(|(position, data_type)| Field::new(input_name(position), data_type.clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    StandaloneExpr::compile(expr, schema).planned()
}

/// The array of the values of `body`, with the parameter `item` standing for each item of `array`.
fn over_items(
    array: Typed,
    item: &Typed,
    body: Typed,
    surroundings: &dyn EnclosingScope,
) -> Result<Typed> {
    let lambda = detach("each", body, &[item], surroundings)?;
    Ok(lambda.call(array_of(lambda.result.clone()), vec![array], map_batch))
}

/// The kernel of [`over_items`]. Its arguments are the array, and then the captures.
fn map_batch(body: &Body, call: &Call) -> Computed<ArrayRef> {
    let (_, offsets, items, nulls) = compacted(&call.array(0)?)?.into_parts();
    let mut row_of_each_item = Vec::new();
    if call.arguments.len() > 1 {
        for (row, &end) in offsets[1..].iter().enumerate() {
            row_of_each_item.resize(end as usize, row);
        }
    }
    let results = evaluate_with_captures(body, vec![items], call, 1, &row_of_each_item)?;
    Ok(call.lists(offsets, results, nulls))
}

/// Runs `body` on a column for each of its parameters. `rows` says which row of `call` each of
/// their values belongs to. The call's arguments from `first_capture` on are the captures.
fn evaluate_with_captures(
    body: &Body,
    parameters: Vec<ArrayRef>,
    call: &Call,
    first_capture: usize,
    rows: &[usize],
) -> Computed<ArrayRef> {
    let mut inputs = parameters;
    for position in first_capture..call.arguments.len() {
        let capture = call.array(position)?;
        inputs.push(take_at(&capture, rows.iter().copied().map(Some))?);
    }
    body.evaluate(inputs)
}

/// The items of `array` for which the array `marks` holds true at the same position.
fn kept(array: Typed, marks: Typed) -> Typed {
    let kernel = Kernel::new("kept", array.data_type.clone(), |call| {
        let marks = call.lists_in(1)?;
        let all_marks = marks.values().as_boolean();
        let is_true = |mark: usize| all_marks.is_valid(mark) && all_marks.value(mark);
        let pool = Pool::new(&call.arguments[..1], 1)?;
        pool.lists(call, |row, picked| {
            let marked = pool.items(0, row)?.zip(item_range(&marks, row)?);
            picked.extend(
                marked
                    .filter(|&(_, mark)| is_true(mark))
                    .map(|(item, _)| item),
            );
            Some(())
        })
    });
    kernel.call([array, marks])
}

/// `array_sort(array, (left, right) -> order)`, where `order` is negative if `left` comes first.
fn sorted_by(array: Typed, call_site: &mut dyn Lambdas) -> Result<Typed> {
    let [left, right] = [(); 2].map(|()| parameter(item_type(&array)));
    let order = call_site.apply(1, &[left.clone(), right.clone()])?;
    if !order.data_type.is_integer() {
        return Err(Error::Plan(
            "the lambda of array_sort must give a whole number, such as -1, 0 or 1".into(),
        ));
    }
    let lambda = detach("sorted", order.cast(&Int64)?, &[&left, &right], call_site)?;
    Ok(
        lambda.call(array.data_type.clone(), vec![array], |body, call| {
            merge_sort(call, |left, right, rows| {
                evaluate_with_captures(body, vec![left, right], call, 1, rows)
            })
        }),
    )
}

/// `aggregate(array, start, merge, finish)`, of which `finish` may be left out.
fn fold(array: Typed, call_site: &mut dyn Lambdas) -> Result<Typed> {
    let start = call_site.value(1)?;
    let item = parameter(item_type(&array));

    // The accumulator's type must hold both the start and what `merge` makes of it.
    let trial = call_site.apply(2, &[parameter(start.data_type.clone()), item.clone()])?;
    let accumulator = parameter(common_type(&start.data_type, &trial.data_type)?);
    let body = call_site
        .apply(2, &[accumulator.clone(), item.clone()])?
        .cast(&accumulator.data_type)?;

    let lambda = detach("fold", body, &[&accumulator, &item], call_site)?;
    let arguments = vec![array.clone(), start.cast(&accumulator.data_type)?];
    let folded = lambda.call(accumulator.data_type, arguments, fold_batch);
    let finished = if call_site.count() > 3 {
        call_site.apply(3, &[folded])?
    } else {
        folded
    };
    Typed::case([(array.null_test(false), finished)], Typed::null())
}

/// The kernel of [`fold`]. Its arguments are the array, the start, and then the captures.
///
/// It works in rounds: all rows take their first item together, then their second, and so on.
fn fold_batch(body: &Body, call: &Call) -> Computed<ArrayRef> {
    let lists = call.lists_in(0)?;
    // The starts, and then the accumulators of the rows that took part in each round.
    let mut rounds = vec![call.array(1)?];
    // Where each row's latest accumulator is, as `interleave` takes it: (round, index).
    let mut latest: Vec<(usize, usize)> = (0..call.rows).map(|row| (0, row)).collect();
    let mut active_rows: Vec<usize> = (0..call.rows).collect();

    for round in 0.. {
        active_rows.retain(|&row| item_range(&lists, row).is_some_and(|items| items.len() > round));
        if active_rows.is_empty() {
            break;
        }
        let accumulator_positions = active_rows.iter().map(|&row| Some(latest[row].1));
        let accumulators = take_at(&rounds[round], accumulator_positions)?;
        let item_positions = active_rows
            .iter()
            .map(|&row| item_range(&lists, row)?.nth(round));
        let items = take_at(lists.values(), item_positions)?;

        let merged =
            evaluate_with_captures(body, vec![accumulators, items], call, 2, &active_rows)?;
        rounds.push(merged);
        for (index, &row) in active_rows.iter().enumerate() {
            latest[row] = (round + 1, index);
        }
    }

    let rounds: Vec<&dyn Array> = rounds.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&rounds, &latest)?)
}
