//! `EXPLAIN ANALYZE`: runs a query, and tells what was decided and what each operator did.

use std::{fmt::Write, time::Instant};

use super::Compiler;
use crate::{
    Result,
    plan::Plan,
    run::{Runtime, Totals},
    session::Environment,
};

pub(crate) fn analyze(environment: &Environment, plan: &Plan) -> Result<String> {
    let (start, totals) = (Instant::now(), environment.context.accumulator(Totals::default()));
    let mut compiler = Compiler::new(environment, false);
    compiler.runtime = Runtime::new(environment.settings.codegen, Some(totals.clone()));
    let last = compiler.compile(&plan.physical)?;
    let rows = compiler.rdd(&last)?.map(|batch| batch.num_rows()).collect()?.into_iter().sum::<usize>();

    let mut text = "== Decisions ==\n".to_owned();
    compiler.decisions.iter().for_each(|decision| _ = writeln!(text, "{decision}"));
    text += "\n== Stages, with each operator's rows and its own time in all tasks ==\n";
    for (stage, operators) in totals.value().0 {
        let _ = writeln!(text, "stage {stage}:");
        operators.lines().for_each(|line| _ = writeln!(text, "{line}"));
    }
    Ok(format!("{text}\n{rows} rows in {:.3} s\n", start.elapsed().as_secs_f64()))
}
