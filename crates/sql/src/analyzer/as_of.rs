//! `ASOF JOIN`, which gives each row on the left the nearest one on the right.
//!
//! It is planned as one sort and no join: the rows of both sides are put in one order, in which each row
//! from the left takes the last one from the right before it.

use datafusion_common::{JoinType, ScalarValue};
use datafusion_expr::{Operator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use fatwood_functions::{library::CallClauses, semantics::Typed};

use super::{
    Analyzer, Attribute, Relation, Scope, calls::sorted, expr::comparison,
    group::refuse_aggregates, join::KeyPair,
};
use crate::{
    Error, Result,
    parser::ast::{self, BinaryOperator, Expr as Sql},
    plan::{Constraint, SetOperation},
};

/// One comparison of the join's condition, with the value of the left side first.
struct Comparison {
    left: Typed,
    operator: Operator,
    right: Typed,
}

impl Analyzer {
    pub(super) fn join_as_of(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: Relation,
        constraint: &Constraint,
    ) -> Result<Relation> {
        let mut pairs = Vec::new();
        let mut comparisons = Vec::new();
        match (kind, constraint) {
            (JoinType::Inner | JoinType::Left, Constraint::On(condition)) => {
                self.add_comparisons(condition, [&left, &right], &mut comparisons)?;
            }
            (JoinType::Inner | JoinType::Left, Constraint::Using(names)) => {
                for (name, number) in names.iter().zip(1..) {
                    let (left, right) = (left.find(name)?.clone(), right.find(name)?.clone());
                    comparisons.push(Comparison {
                        left: left.value(),
                        operator: if number == names.len() {
                            Operator::GtEq
                        } else {
                            Operator::Eq
                        },
                        right: right.value(),
                    });
                    pairs.push(KeyPair { left, right });
                }
            }
            _ => return Err(misfit()),
        }
        comparisons.sort_by_key(|comparison| comparison.operator != Operator::Eq);
        let inequality = match &comparisons[..] {
            [keys @ .., last]
                if last.operator != Operator::Eq
                    && keys.iter().all(|key| key.operator == Operator::Eq) =>
            {
                last.operator
            }
            _ => return Err(misfit()),
        };

        let left_columns = left.columns.clone();
        let right_columns: Vec<Attribute> = right.shown().cloned().collect();
        let mut both = self.stack_sides(left, right, comparisons)?;
        let mut columns = both.columns.clone();
        let left_values = columns.split_off(columns.len() - left_columns.len());
        let [compared @ .., is_left, right_row] = &columns[..] else {
            unreachable!("the sides have been stacked so")
        };

        let mut nearest = self.nearest(compared, inequality, is_left, right_row)?;
        self.windows(&mut both, vec![&mut nearest.expr])?;
        both = both.filter(is_left.value())?;
        if kind == JoinType::Inner {
            both = both.filter(nearest.clone().null_test(false))?;
        }

        let right_values = self.compute(&mut both, nearest.fields()?)?;
        let originals = left_columns.into_iter().chain(right_columns);
        both.columns.clear();
        for (original, value) in originals.zip(left_values.into_iter().chain(right_values)) {
            for key in pairs
                .iter_mut()
                .flat_map(|pair| [&mut pair.left, &mut pair.right])
            {
                if key.column == original.column && key.folded == original.folded {
                    key.column = value.column.clone();
                }
            }
            both.columns.push(Attribute {
                column: value.column,
                ..original
            });
        }
        self.merge_keys(both, kind, pairs)
    }

    /// Adds each of the comparisons that `AND` joins in `condition`.
    fn add_comparisons(
        &mut self,
        condition: &Sql,
        sides: [&Relation; 2],
        found: &mut Vec<Comparison>,
    ) -> Result<()> {
        let (first, operator, second) = match condition {
            Sql::Nested(inner) => return self.add_comparisons(inner, sides, found),
            Sql::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => {
                self.add_comparisons(left, sides, found)?;
                return self.add_comparisons(right, sides, found);
            }
            Sql::BinaryOp { left, op, right } => {
                (left, comparison(op).map_err(|_| misfit())?, right)
            }
            _ => return Err(misfit()),
        };
        let swapped = match operator {
            Operator::NotEq | Operator::IsNotDistinctFrom => None,
            _ => operator.swap(),
        };
        let swapped = swapped.ok_or_else(misfit)?;

        let columns = [&sides[0].columns[..], &sides[1].columns].concat();
        let scope = Scope::of(&columns);
        let first = refuse_aggregates(self.expr(first, &scope)?, "a join's condition")?;
        let second = refuse_aggregates(self.expr(second, &scope)?, "a join's condition")?;
        let is_of = |value: &Typed, side: usize| {
            let mut used = value.expr.column_refs().into_iter();
            used.all(|used| {
                sides[side]
                    .columns
                    .iter()
                    .any(|column| column.column == *used)
            })
        };
        let (left, operator, right) = if is_of(&first, 0) && is_of(&second, 1) {
            (first, operator, second)
        } else if is_of(&first, 1) && is_of(&second, 0) {
            (second, swapped, first)
        } else {
            return Err(misfit());
        };
        found.push(Comparison {
            left,
            operator,
            right,
        });
        Ok(())
    }

    /// The rows of both sides. Their columns are the compared values, whether the row is from the left, a
    /// struct of a row from the right, and then the columns of a row from the left.
    fn stack_sides(
        &mut self,
        left: Relation,
        mut right: Relation,
        comparisons: Vec<Comparison>,
    ) -> Result<Relation> {
        let mut values = Vec::new();
        for comparison in comparisons {
            // A null matches nothing.
            right = right.filter(comparison.right.clone().null_test(false))?;
            let pair = Typed::comparable(vec![comparison.left, comparison.right])?;
            values.push(("compared", pair[0].clone(), pair[1].clone()));
        }
        values.push(("is_left", Typed::literal(true), Typed::literal(false)));
        let right_row = Typed::structure(right.shown().map(Attribute::named_value).collect());
        values.push(("right_row", Typed::null(), right_row));
        values.extend(
            left.columns
                .iter()
                .map(|column| ("left", column.value(), Typed::null())),
        );

        let (left_values, right_values) = values
            .into_iter()
            .map(|(name, left, right)| ((name.to_owned(), left), (name.to_owned(), right)))
            .unzip();
        let left = self.project(left, left_values)?;
        let right = self.project(right, right_values)?;
        self.combine(left, SetOperation::Union, true, right)
    }

    /// The window function that gives each row the last `right_row` that meets the `inequality`.
    fn nearest(
        &self,
        compared: &[Attribute],
        inequality: Operator,
        is_left: &Attribute,
        right_row: &Attribute,
    ) -> Result<Typed> {
        let (time, keys) = compared.split_last().expect("there is an inequality");
        let direction = |ascends: bool| ast::OrderByOptions {
            sort: (!ascends).then_some(ast::OrderBySort::Desc),
            // A row from the left whose time is null has no row from the right before it.
            nulls_first: Some(true),
        };
        let looks_back = matches!(inequality, Operator::Gt | Operator::GtEq);
        let takes_ties = matches!(inequality, Operator::GtEq | Operator::LtEq);
        let order = vec![
            sorted(time.value(), &direction(looks_back))?,
            sorted(is_left.value(), &direction(takes_ties))?,
        ];
        let frame = WindowFrame::new_bounds(
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(ScalarValue::UInt64(None)),
            WindowFrameBound::CurrentRow,
        );
        let partition = keys
            .iter()
            .map(|key| key.value().normalised().expr)
            .collect();
        let over = CallClauses {
            ignores_nulls: true,
            window: Some((partition, order, frame)),
            ..CallClauses::default()
        };
        self.call_context()
            .call_over("last_value", vec![right_row.value()], over)
    }
}

fn misfit() -> Error {
    Error::Plan(
        "an ASOF JOIN is inner or LEFT, and compares its two sides by equalities and by exactly one of \
         >=, >, <= and <"
            .into(),
    )
}
