//! The aggregate that gives results, and so must bring all rows of a group together.

use std::sync::Arc;

use datafusion_common::Result;

use super::{Source, Spec, groups::Groups};
use crate::{
    batches::{Batches, concatenated},
    spill::{HashedSpill, read_pages},
};

/// Groups that still share a part after so many divisions have keys that hash alike.
pub(super) const MAX_DEPTH: u32 = 10;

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
            absent => absent.insert(spec.new_spill(depth)?),
        };
        move_to(spill, groups)?;
        groups = Groups::new(&spec)?;
    }

    let Some(mut spill) = spill else {
        let (results, memory) = groups.into_results()?;
        return Ok(memory.held_by(Box::new(results.into_iter().map(Ok))));
    };
    move_to(&mut spill, groups)?;

    let parts = spill.finish()?.into_iter();
    Ok(concatenated(parts.map(move |pages| {
        let states = read_pages(pages, &spec.context);
        over(spec.clone(), Source::States, states, depth + 1)
    })))
}

fn move_to(spill: &mut HashedSpill, mut groups: Groups) -> Result<()> {
    for states in groups.take_states()? {
        spill.push(states)?;
    }
    Ok(())
}
