//! Spark lets a DataFrame's filter or sort use a column that an earlier step has left out, as in
//! `people.select("name").sort("age")`, and an aggregate of the step before it.

use super::{Analyzer, Relation, relation::Visibility};
use crate::{
    Error, Result,
    environment::SideTable,
    plan::{Operation, Plan},
};

impl Analyzer {
    /// Applies the last step of `plan` to `input`. If that fails for a Spark client, it is tried again
    /// with the columns that the earlier steps had.
    pub(super) fn or_with_earlier_columns(
        &mut self,
        plan: &Plan,
        side_table: &SideTable,
        input: Relation,
        apply: impl Fn(&mut Self, Relation) -> Result<Relation>,
    ) -> Result<Relation> {
        let why = match apply(self, input) {
            Err(Error::Plan(why)) if self.environment.is_spark_client => why,
            outcome => return outcome,
        };
        let operation = &plan.last_step().operation;
        // A select list reaches back only for the file that a row came from.
        if matches!(operation, Operation::Project(_)) && !why.starts_with("input_file_name") {
            return Err(Error::Plan(why));
        }

        let before = plan.input().expect("the step has an input");
        let retried = match (&before.last_step().operation, before.input(), operation) {
            (Operation::Aggregate(groups), Some(source), Operation::Filter(condition)) => self
                .analyze(source, side_table)
                .and_then(|rows| self.aggregation_with(rows, groups, Some(condition), &[])),
            (Operation::Aggregate(groups), Some(source), Operation::Sort(keys)) => self
                .analyze(source, side_table)
                .and_then(|rows| self.aggregation_with(rows, groups, None, keys)),
            _ => self
                .with_earlier_columns(before, side_table)
                .and_then(|rows| apply(self, rows))
                .and_then(Relation::only_shown),
        };
        retried.map_err(|_| Error::Plan(why))
    }

    /// Analyses `plan` so that the columns which its last steps leave out can still be named.
    fn with_earlier_columns(&mut self, plan: &Plan, side_table: &SideTable) -> Result<Relation> {
        let passes_rows_on = |plan: &&Plan| {
            use Operation::*;
            matches!(
                plan.last_step().operation,
                Project(_)
                    | Drop(_)
                    | Filter(_)
                    | Sort(_)
                    | Limit(_)
                    | Hint(_)
                    | Repartition { .. }
            )
        };
        let steps = Vec::from_iter(plan.ancestry().take_while(passes_rows_on));
        let start = plan
            .ancestry()
            .nth(steps.len())
            .expect("a source is no such step");

        let mut rows = self.analyze(start, side_table)?;
        for step in steps.into_iter().rev() {
            let earlier = rows.columns.clone();
            self.keeps_unselected = matches!(
                step.last_step().operation,
                Operation::Project(_) | Operation::Sort(_)
            );
            let next = self.analyze_last_step(step, side_table, Some(rows));
            self.keeps_unselected = false;
            rows = next?;

            for mut column in earlier {
                let is_named = (rows.columns.iter())
                    .any(|kept| kept.column == column.column && kept.folded == column.folded);
                if !is_named && rows.plan.schema().has_column(&column.column) {
                    column.visibility = Visibility::ByName;
                    rows.columns.push(column);
                }
            }
        }
        Ok(rows)
    }
}
