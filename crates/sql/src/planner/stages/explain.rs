//! `EXPLAIN`, which describes the stages and runs none, and `EXPLAIN ANALYZE`.

use std::{fmt::Write, time::Instant};

use fatwood_execution::compilable;

use super::{Compiler, Fragment, Purpose, tasks::task_count_text};
use crate::{
    Result,
    optimizer::readable,
    planner::{Plan, Planner},
    tasks::Totals,
};

impl Planner {
    /// Describes a query's plans and stages, without running any.
    pub fn explain(&self, plan: &Plan) -> Result<String> {
        let mut compiler = Compiler::new(self, plan, Purpose::Explain);
        let last = compiler.compile_query(&plan.physical.root)?;
        compiler.explain_fragment("result stage", &last);
        Ok(format!(
            "== Parsed plan ==\n{}\n\n{}\n== Stages, from estimated sizes ==\n{}",
            readable(&plan.logical)?,
            plans(plan)?,
            compiler.explanation.unwrap_or_default()
        ))
    }

    /// Runs a query, and tells what was decided and what each operator did.
    pub fn analyze(&self, plan: &Plan) -> Result<String> {
        let start = Instant::now();
        let totals = self.context.accumulator(Totals::default());
        let mut compiler = Compiler::new(self, plan, Purpose::Analyze(totals.clone()));
        let last = compiler.compile_query(&plan.physical.root)?;
        let rows = compiler
            .rdd(&last)
            .map(|batch| batch.num_rows())
            .collect()?
            .into_iter()
            .sum::<usize>();

        let mut text = "== Decisions ==\n".to_owned();
        for decision in &compiler.decisions {
            let _ = writeln!(text, "{decision}");
        }
        text += "\n== Stages, with each operator's rows and its own time in all tasks ==\n";
        for (stage, operators) in totals.value().0 {
            let _ = writeln!(text, "stage {stage}:");
            for line in operators.lines() {
                let _ = writeln!(text, "{line}");
            }
        }
        Ok(format!(
            "{text}\n{rows} rows in {:.3} s\n",
            start.elapsed().as_secs_f64()
        ))
    }
}

/// The optimised and the physical plan, as text.
pub(super) fn plans(plan: &Plan) -> Result<String> {
    let optimised = readable(&plan.optimised)?;
    let physical = &plan.physical;
    Ok(format!(
        "== Optimised plan ==\n{optimised}\n\n== Physical plan ==\n{physical}"
    ))
}

impl Compiler<'_> {
    /// Adds a fragment's operators to the explanation, if there is one.
    pub(super) fn explain_fragment(&mut self, title: &str, fragment: &Fragment) {
        let Some(explanation) = &mut self.explanation else {
            return;
        };
        let _ = writeln!(
            explanation,
            "{title}: {}",
            task_count_text(fragment.partitions)
        );
        let mut waiting = vec![(&fragment.plan, 1)];
        // For each step that remains in the current chain, whether it is compiled.
        let mut marks = Vec::new();
        while let Some((node, depth)) = waiting.pop() {
            if marks.is_empty() {
                marks = compilable(node, self.runtime.codegen).unwrap_or_default();
            }
            let is_compiled = marks.pop() == Some(true);
            let line = node.describe();
            let mark = if is_compiled { " [compiled]" } else { "" };
            let _ = writeln!(explanation, "{}{}{mark}", "  ".repeat(depth), line);
            waiting.extend(node.inputs.iter().rev().map(|child| (child, depth + 1)));
        }
    }
}
