//! Functions that take a lambda. Its body is compiled apart, and runs on a batch with a row for
//! each item.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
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
    logical_expr::{Expr, ExprSchemable},
};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    Setting,
    arrays::{as_array, item_type, positions, zip},
    is_draw,
    maps::entries,
    pool::{Pool, picked_from, range},
};
use crate::{
    Error, Result,
    error::Translate,
    plan::compile_expression,
    run::Detached,
    semantics::{Call, Kernel, Typed, common_type, list, weight},
    types::canonical::{array_of, sql_name, stored},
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
pub(crate) trait Lambdas: Surroundings {
    fn len(&self) -> usize;

    fn value(&mut self, position: usize) -> Result<Typed>;

    /// The body of the lambda at `position`, with its parameters standing for the first of
    /// `values`.
    fn apply(&mut self, position: usize, values: &[Typed]) -> Result<Typed>;
}

/// What a body may use from outside.
pub(crate) trait Surroundings {
    fn type_of(&self, expr: &Expr) -> Result<DataType>;

    /// Whether the query's grouping computes `expr`, so that the columns in it are out of the
    /// body's reach.
    fn is_grouped(&self, expr: &Expr) -> bool;
}

/// For a body that the library writes itself.
struct NoSurroundings;

impl Surroundings for NoSurroundings {
    fn type_of(&self, _: &Expr) -> Result<DataType> {
        Err(Error::Plan(
            "this function takes only literals after its first argument".into(),
        ))
    }

    fn is_grouped(&self, _: &Expr) -> bool {
        false
    }
}

pub(crate) fn higher_order(setting: &Setting, name: &str, call: &mut dyn Lambdas) -> Result<Typed> {
    let wanted = match name {
        "zip_with" => 3..=3,
        "aggregate" | "reduce" => 3..=4,
        _ => 2..=2,
    };
    if !wanted.contains(&call.len()) {
        return Err(Error::Plan(format!(
            "{name} takes {} arguments, and is given {}",
            wanted.start(),
            call.len()
        )));
    }
    let first = call.value(0)?;
    let named = |arrays: [Typed; 2]| {
        zip(["a", "b"]
            .map(String::from)
            .into_iter()
            .zip(arrays)
            .collect())
    };
    let (pairs, lambda) = match (name, &first.data_type) {
        ("aggregate" | "reduce", _) => return fold(as_array(first)?, call),
        ("zip_with", _) => (
            named([as_array(first.clone())?, as_array(call.value(1)?)?])?,
            2,
        ),
        ("map_filter" | "transform_keys" | "transform_values", Map(..)) => {
            (entries(first.clone()), 1)
        }
        ("map_filter" | "transform_keys" | "transform_values", other) => {
            return Err(Error::Plan(format!(
                "{name} takes a map, and this is a {}",
                sql_name(other)
            )));
        }
        _ => (
            named([
                as_array(first.clone())?,
                positions(as_array(first.clone())?),
            ])?,
            1,
        ),
    };
    let pair = parameter(item_type(&pairs));
    let body = call.apply(
        lambda,
        &pair
            .fields()?
            .into_iter()
            .map(|(_, value)| value)
            .collect::<Vec<_>>(),
    )?;
    let body = if name.starts_with("transform") || name == "zip_with" {
        body
    } else {
        body.boolean()?
    };
    let results = over_items(pairs.clone(), &pair, body.clone(), call)?;
    let contains =
        |value: bool| setting.call("array_contains", [results.clone(), Typed::literal(value)]);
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
    over_items(array, &item, body(item.clone())?, &NoSurroundings)
}

/// What `body` makes of `values`, of which it uses the first twice. If that one is large, it is
/// computed once.
pub(crate) fn with_one_value<const N: usize>(
    values: [Typed; N],
    body: impl FnOnce([Typed; N]) -> Result<Typed>,
) -> Result<Typed> {
    const LIGHT: usize = 64;
    if weight(&values[0].expr, LIGHT) <= LIGHT {
        return body(values);
    }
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

/// It stands as an outer column, which knows its own type, under a name that no other has.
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

/// A body that has become a function of its parameters, and then of what it uses from outside.
struct Lambda {
    /// Two lambdas have the same name only if they compute the same.
    name: String,
    body: Body,
    result: DataType,
    is_volatile: bool,
    outside: Vec<Typed>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Body {
    /// Each is computed once and becomes one more input, since the expression may name it several
    /// times.
    draws: Vec<Detached>,
    expr: Detached,
}

impl Lambda {
    /// A kernel that is given the `arguments`, and then what the body uses from outside.
    fn call(
        &self,
        result: DataType,
        arguments: Vec<Typed>,
        run: fn(&Body, &Call) -> Computed<ArrayRef>,
    ) -> Typed {
        let kernel = Kernel::with(&self.name, result, self.body.clone(), run);
        if self.is_volatile {
            kernel.volatile()
        } else {
            kernel
        }
        .call(arguments.into_iter().chain(self.outside.clone()))
    }
}

impl Body {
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

fn detach(
    name: &str,
    body: Typed,
    parameters: &[&Typed],
    around: &dyn Surroundings,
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
        ) || around.is_grouped(expr)
    };
    let expr = with_numbered_inputs(body.expr, is_input, &mut inputs)?;
    // An expression prints without its parentheses and without the types of its literals.
    let name = format!(
        "{name}[{expr}]#{:x}h",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(format!("{expr:?}"))
    );
    let is_volatile = expr.is_volatile();

    let outside = inputs
        .iter()
        .skip(parameters.len())
        .map(|input| Ok(Typed::new(input.clone(), around.type_of(input)?)));
    let outside = outside.collect::<Result<Vec<_>>>()?;
    let mut types: Vec<DataType> = parameters
        .iter()
        .copied()
        .chain(&outside)
        .map(|own| stored(&own.data_type))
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
        outside,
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
        let column = Column::new_unqualified(input_name(inputs.insert_full(part).0));
        Ok(Transformed::new(
            column.into(),
            true,
            TreeNodeRecursion::Jump,
        ))
    });
    Ok(replaced.planned()?.data)
}

fn compile(expr: Expr, inputs: &[DataType]) -> Result<Detached> {
    let fields = inputs
        .iter()
        .enumerate()
        .map(|(position, own)| Field::new(input_name(position), own.clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let compiled = compile_expression(expr, &DFSchema::try_from(schema.clone()).planned()?)?;
    Detached::new(&compiled, schema).planned()
}

fn over_items(array: Typed, item: &Typed, body: Typed, around: &dyn Surroundings) -> Result<Typed> {
    let lambda = detach("each", body, &[item], around)?;
    Ok(lambda.call(
        array_of(lambda.result.clone()),
        vec![array],
        |body, call| {
            let lists = call.array(0)?;
            let items = || {
                (0..call.rows).flat_map(|row| {
                    range(&lists, row)
                        .unwrap_or_default()
                        .map(move |item| (row, item))
                })
            };
            let own = picked_from(
                lists.as_list::<i32>().values(),
                items().map(|(_, item)| Some(item)),
            )?;
            let results = evaluate(
                body,
                vec![own],
                call,
                1,
                &items().map(|(row, _)| row).collect::<Vec<_>>(),
            )?;
            Ok(Arc::new(list(
                &call.result,
                results,
                (0..call.rows).map(|row| range(&lists, row).map(|items| items.len())),
            )))
        },
    ))
}

/// `rows` says which row each value of the `parameters` belongs to. The call's arguments from
/// `first` on come from outside.
fn evaluate(
    body: &Body,
    mut parameters: Vec<ArrayRef>,
    call: &Call,
    first: usize,
    rows: &[usize],
) -> Computed<ArrayRef> {
    for position in first..call.arguments.len() {
        parameters.push(picked_from(
            &call.array(position)?,
            rows.iter().copied().map(Some),
        )?);
    }
    body.evaluate(parameters)
}

/// The items whose mark is true.
fn kept(array: Typed, marks: Typed) -> Typed {
    let kernel = Kernel::new("kept", array.data_type.clone(), |call| {
        let lists = Call {
            arguments: vec![call.array(0)?],
            result: call.result.clone(),
            ..*call
        };
        let marks = call.array(1)?;
        let all = marks.as_list::<i32>().values().as_boolean();
        let is_kept = |(_, mark): &(usize, usize)| {
            datafusion::arrow::array::Array::is_valid(all, *mark) && all.value(*mark)
        };
        Pool::new(&lists, 1)?.lists(|pool, row| {
            Ok(pool
                .items(0, row)
                .zip(range(&marks, row))
                .map(|(items, marks)| {
                    items
                        .zip(marks)
                        .filter(is_kept)
                        .map(|(item, _)| item)
                        .collect()
                }))
        })
    });
    kernel.call([array, marks])
}

/// All rows take their first item together, then their second, and so on.
fn fold(array: Typed, call: &mut dyn Lambdas) -> Result<Typed> {
    let start = call.value(1)?;
    let item = parameter(item_type(&array));
    let grown = call
        .apply(2, &[parameter(start.data_type.clone()), item.clone()])?
        .data_type;
    let so_far = parameter(common_type(&start.data_type, &grown)?);
    let body = call
        .apply(2, &[so_far.clone(), item.clone()])?
        .cast(&so_far.data_type)?;
    let lambda = detach("fold", body, &[&so_far, &item], call)?;
    let arguments = vec![array.clone(), start.cast(&so_far.data_type)?];
    let folded = lambda.call(so_far.data_type, arguments, |body, call| {
        let lists = call.array(0)?;
        let mut rounds = vec![call.array(1)?];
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
            rows.iter()
                .enumerate()
                .for_each(|(place, &row)| last[row] = (position + 1, place));
        }
        Ok(interleave(
            &rounds.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            &last,
        )?)
    });
    let finished = if call.len() > 3 {
        call.apply(3, &[folded])?
    } else {
        folded
    };
    Typed::case([(array.null_test(false), finished)], Typed::null())
}
