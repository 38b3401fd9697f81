//! The steps over two DataFrames.

use fatwood_sql::{
    DataFrame, Join, Window,
    functions::{call, lit},
    internal::{all_rows_named, ast::Query},
};

use super::{
    Translator,
    columns::{Existing, each_column},
    expressions::column,
    rows::count,
};
use crate::{
    error::{Result, invalid, unsupported},
    protocol::{
        Encoded, decode,
        relations::{self, LateralJoin, NearestJoin, Relation, RelationKind, SetOperation},
    },
};

fn join_kind(number: i32) -> Join {
    match number {
        2 => Join::Full,
        3 => Join::Left,
        4 => Join::Right,
        5 => Join::Anti,
        6 => Join::Semi,
        _ => Join::Inner,
    }
}

impl Translator<'_> {
    pub fn join(&mut self, join: relations::Join) -> Result<DataFrame> {
        let left = self.relation(&join.left)?;
        let right = self.relation(&join.right)?;
        let kind = join_kind(join.join_type);
        if matches!(kind, Join::Right | Join::Full) {
            self.allow_nulls(&left)?;
        }
        if matches!(kind, Join::Left | Join::Full) {
            self.allow_nulls(&right)?;
        }
        match self.optional(&join.join_condition, &left)? {
            Some(condition) => left.join_on(&right, column(condition), kind),
            None => left.join(&right, join.using_columns, kind),
        }
    }

    pub fn lateral_join(&mut self, join: LateralJoin) -> Result<DataFrame> {
        let left = self.relation(&join.left)?;
        let right = match self.function_as_query(&join.right, &left)? {
            Some(query) => query,
            None => {
                let (query, right) = self.correlated(&join.right, &left)?;
                self.allow_nulls(&right)?;
                query
            }
        };
        let condition = self.optional(&join.join_condition, &left)?;
        left.join_laterally(right, condition, join_kind(join.join_type))
    }

    /// The query for a relation that only calls a table function on the columns of `left`.
    fn function_as_query(
        &mut self,
        relation: &Encoded,
        left: &DataFrame,
    ) -> Result<Option<Box<Query>>> {
        let (name, arguments) = match decode::<Relation>(relation)?.kind {
            Some(RelationKind::UnresolvedTableValuedFunction(call)) => {
                (call.function_name, call.arguments)
            }
            Some(RelationKind::CommonInlineUserDefinedTableFunction(call)) => {
                (self.register_table_function(&call)?, call.arguments)
            }
            _ => return Ok(None),
        };
        Ok(Some(all_rows_named(
            &name,
            Some(self.arguments(&arguments, left)?),
        )))
    }

    /// Pairs each left row with the right rows that rank best for it. It compares all pairs.
    pub fn nearest_join(&mut self, join: NearestJoin) -> Result<DataFrame> {
        let left = self.relation(&join.left)?;
        let right = self.relation(&join.right)?;
        let kind = match &*join.join_type.to_lowercase().replace('_', "") {
            "inner" => Join::Inner,
            "left" | "leftouter" => Join::Left,
            other => return unsupported(format!("a nearest join of the kind {other}")),
        };
        self.allow_nulls(&right)?;
        let ranking = column(self.expression(&join.ranking_expression, &left)?);
        let ranking = if join.direction.eq_ignore_ascii_case("similarity") {
            ranking.desc()
        } else {
            ranking
        };

        let width = left.columns()?.len();
        let own_columns = each_column(&left)?.into_iter().map(|column| column.value());
        let numbered =
            left.select(own_columns.chain([call("monotonically_increasing_id", [""; 0])]))?;
        let pairs = numbered.join_on(&right, lit(true), kind)?;
        let mut columns = Vec::from_iter(each_column(&pairs)?.iter().map(Existing::value));
        let window = Window::partition_by([columns.remove(width)]).order_by([ranking.nulls_last()]);
        columns.push(call("row_number", [""; 0]).over(&window));

        let ranked = pairs.select(columns)?;
        let mut columns = Vec::from_iter(each_column(&ranked)?.iter().map(Existing::value));
        let rank = columns.pop().expect("it has just been added");
        ranked
            .filter(rank.le(count(join.num_results)?))?
            .select(columns)
    }

    pub fn set_operation(&mut self, operation: SetOperation) -> Result<DataFrame> {
        const INTERSECT: i32 = 1;
        const UNION: i32 = 2;
        const EXCEPT: i32 = 3;
        let left = self.relation(&operation.left_input)?;
        let right = self.relation(&operation.right_input)?;
        let keeps_repeats = operation.is_all == Some(true);
        match (operation.set_op_type, keeps_repeats) {
            (INTERSECT, true) => left.intersect_all(&right),
            (INTERSECT, false) => left.intersect(&right),
            (EXCEPT, true) => left.except_all(&right),
            (EXCEPT, false) => left.except(&right),
            (UNION, _) => {
                self.forget(&left)?;
                let both = match (operation.by_name, operation.allow_missing_columns) {
                    (Some(true), Some(true)) => left.union_by_name_or_null(&right)?,
                    (Some(true), _) => left.union_by_name(&right)?,
                    _ => left.union(&right)?,
                };
                if keeps_repeats {
                    Ok(both)
                } else {
                    both.distinct()
                }
            }
            _ => Err(invalid("the kind of a set operation is unknown")),
        }
    }
}
