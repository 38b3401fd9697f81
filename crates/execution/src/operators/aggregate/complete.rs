//! The aggregate that gives results, and so must bring all rows of a group together.

use std::sync::Arc;

use datafusion_common::Result;
use fatwood_functions::expr::Expr;

use super::{Source, Spec, groups::Groups};
use crate::{
    batches::{Batches, concatenated},
    select::bind_all,
    spill::{HashedSpill, read_pages},
};

/// Groups that still share a part after so many divisions have keys that hash alike.
const MAX_DEPTH: u32 = 10;

/// Aggregates all of `input`. `depth` is how often its rows have been spilled and divided before.
pub(super) fn over(spec: Arc<Spec>, source: Source, input: Batches, depth: u32) -> Result<Batches> {
    let mut groups = Groups::new(&spec)?;
    let mut spill = None;
    for rows in input {
        let fits = groups.add(&source, &rows?)?;
        if fits {
            continue;
        }
        if groups.len() == 1 || depth == MAX_DEPTH {
            groups.keep_in_memory()?;
            continue;
        }

        let spill = match &mut spill {
            Some(spill) => spill,
            absent => absent.insert(new_spill(&spec, depth)?),
        };
        move_to(spill, groups)?;
        groups = Groups::new(&spec)?;
    }

    let Some(mut spill) = spill else {
        let (results, memory) = groups.into_results()?;
        return Ok(Box::new(results.into_iter().map(move |rows| {
            // The reservation lives as long as the results do.
            let _held = &memory;
            Ok(rows)
        })));
    };
    move_to(&mut spill, groups)?;

    let parts = spill.finish()?.into_iter();
    Ok(concatenated(parts.map(move |pages| {
        let states = read_pages(pages, &spec.context);
        over(spec.clone(), Source::States, states, depth + 1)
    })))
}

fn new_spill(spec: &Spec, depth: u32) -> Result<HashedSpill> {
    let keys: Vec<Expr> = (0..spec.key_types.len()).map(Expr::Column).collect();
    let keys = bind_all(&keys, &spec.state_schema, spec.context.partition)?;
    Ok(HashedSpill::new(keys, depth, &spec.context))
}

fn move_to(spill: &mut HashedSpill, mut groups: Groups) -> Result<()> {
    for states in groups.take_states()? {
        spill.push(states)?;
    }
    Ok(())
}
