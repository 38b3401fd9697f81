//! A DataFrame's plan with what the analyzer has made of it, and how both grow by a step.

use std::sync::Arc;

use fatwood_formats::Input;
use fatwood_functions::stack::with_deep_stack;

use crate::{
    DataFrame, Error, Result, Session,
    analyzer::{Analyzer, Inputs, Relation, one_row},
    environment::{Environment, SideTable, Unresolved},
    parser::Quotes,
    plan::Operation,
};

/// A plan whose names and types have been resolved.
pub(super) struct Analyzed {
    /// The plan as it was written, which is analysed again when an inferred schema is corrected.
    pub unresolved: Unresolved,
    pub rows: Relation,
    /// The analyzer as it was after making `rows`, so that the next step need not start over.
    pub analyzer: Analyzer,
}

impl Analyzed {
    /// Analyses every step of a plan. `inputs` are those that have been opened already.
    pub fn new(
        unresolved: Unresolved,
        environment: &Arc<Environment>,
        inputs: Inputs,
    ) -> Result<Self> {
        let mut analyzer = Analyzer::new(environment, inputs);
        let rows = with_deep_stack(|| analyzer.analyze(&unresolved.plan, &unresolved.side_table));
        Self::or_corrected(unresolved, analyzer, rows)
    }

    /// This plan analysed again as a subquery of `outer`, so that later steps may use its columns.
    pub fn inside(&self, outer: &Self) -> Result<Self> {
        let mut analyzer = outer.analyzer.inside(&outer.rows);
        analyzer.inputs.adopt(&self.analyzer.inputs);
        let Unresolved { plan, side_table } = &self.unresolved;
        let rows = with_deep_stack(|| analyzer.analyze(plan, side_table))?;
        Ok(Self {
            unresolved: self.unresolved.clone(),
            rows,
            analyzer,
        })
    }

    /// Adds the step that `build` gives, and analyses only that. The step may also read `other`,
    /// whose opened inputs it reuses.
    pub fn next_step(
        &self,
        session: &Session,
        other: Option<&Self>,
        build: impl FnOnce(Quotes, &mut SideTable) -> Result<Operation>,
    ) -> Result<DataFrame> {
        let mut analyzer = self.analyzer.clone();
        if let Some(other) = other {
            analyzer.inputs.adopt(&other.analyzer.inputs);
        }

        let environment = session.environment();
        let mut unresolved = self.unresolved.clone();
        let analyzed = with_deep_stack(|| {
            let operation = build(environment.settings.quotes, &mut unresolved.side_table)?;
            unresolved.push(&environment, operation)?;

            let input = Some(self.rows.clone());
            let rows = analyzer.analyze_last_step(&unresolved.plan, &unresolved.side_table, input);
            Self::or_corrected(unresolved, analyzer, rows)
        })?;
        Ok(DataFrame::of(session, analyzed))
    }

    /// Keeps the `rows` that `analyzer` has made. If it failed, the plan may name a column or need
    /// a type that only the rest of the data shows, so it is tried again with schemas from all of
    /// it.
    fn or_corrected(
        unresolved: Unresolved,
        analyzer: Analyzer,
        rows: Result<Relation>,
    ) -> Result<Self> {
        match rows {
            Ok(rows) => Ok(Self {
                unresolved,
                rows,
                analyzer,
            }),
            Err(Error::Plan(why)) => match analyzer.inputs.corrected(may_lack_columns) {
                Some(inputs) => Self::new(unresolved, &analyzer.environment, inputs?),
                None => Err(Error::Plan(why)),
            },
            Err(other) => Err(other),
        }
    }

    /// This plan analysed again, with the schema of each doubted input inferred from all its data.
    /// `None` if there is no such input whose schema may still change.
    pub fn corrected(&self, is_doubted: impl Fn(&Input) -> bool) -> Option<Result<Self>> {
        let inputs = self.analyzer.inputs.corrected(is_doubted)?;
        let environment = &self.analyzer.environment;
        Some(inputs.and_then(|inputs| Self::new(self.unresolved.clone(), environment, inputs)))
    }

    /// The rows for one action, in a logical plan that gives exactly the shown columns.
    pub fn for_action(&self) -> Result<Relation> {
        let mut analyzer = self.analyzer.clone();
        let mut rows = self.rows.clone();
        if analyzer.has_read_clock() {
            // `current_timestamp` is the time of the action, and not that of the step.
            analyzer = Analyzer::new(&self.analyzer.environment, self.analyzer.inputs.clone());
            rows = analyzer.analyze(&self.unresolved.plan, &self.unresolved.side_table)?;
        }
        let rows = analyzer.finish(rows)?;
        Ok(analyzer.with_units(rows))
    }
}

/// Drops the logical plan on a deep stack, since dropping recurses as deep as the plan is.
impl Drop for Analyzed {
    fn drop(&mut self) {
        let empty_plan = one_row().expect("it has no input").plan;
        with_deep_stack(|| self.rows.plan = empty_plan);
    }
}

/// Whether records beyond the sample of `input` may have columns that its schema lacks.
pub(super) fn may_lack_columns(input: &Input) -> bool {
    input.description().may_lack_columns
}
