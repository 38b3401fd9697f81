//! Compiling parts of a plan that do not depend on each other at the same time, so that their stages overlap.
//!
//! A branch learns nothing from its neighbours, so a plan does not depend on which of them ends first.

use std::{collections::HashMap, hash::Hash, mem, sync::Arc};

use fatwood_execution::plan::Operator;
use parking_lot::Mutex;

use super::{Compiler, Estimates, Kind, Node};
use crate::Result;

/// Results that are computed once for each key, by the first branch that asks. The others wait for it.
pub(super) struct Memo<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    /// The result for `key`. `compute` is called unless that is known.
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        let cell = self.0.lock().entry(key).or_default().clone();
        let mut cell = cell.lock();
        if let Some(known) = &*cell {
            return Ok(known.clone());
        }
        Ok(cell.insert(compute()?).clone())
    }

    /// A memo that shares its results for the `kept` keys with this one.
    pub fn with_only(&self, kept: impl Iterator<Item = K>) -> Self {
        let mut cells = self.0.lock();
        let shared = kept.map(|key| (key.clone(), cells.entry(key).or_default().clone()));
        Self(Mutex::new(shared.collect()))
    }
}

impl Compiler<'_> {
    /// What `compile` gives for each of `branches`. They overlap if `runs_stages` is true of several.
    pub(super) fn in_branches<T: Send, R: Send>(
        &mut self,
        branches: Vec<T>,
        runs_stages: impl Fn(&T) -> bool,
        compile: impl Fn(&mut Compiler, T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let second_with_stages = branches.iter().filter(|branch| runs_stages(branch)).nth(1);
        if second_with_stages.is_none() || self.explanation.is_some() {
            return branches
                .into_iter()
                .map(|branch| compile(self, branch))
                .collect();
        }

        let outer = Arc::new(mem::take(&mut self.estimates));
        let ended = self.settings.context.run_branches(branches, |branch| {
            let mut compiler = self.fork(Estimates::inside(outer.clone()));
            let result = compile(&mut compiler, branch)?;
            Ok((
                result,
                compiler.estimates.without_outer(),
                compiler.decisions,
            ))
        });
        self.estimates = Arc::into_inner(outer).expect("the branches have ended");

        let mut results = Vec::new();
        for (result, estimates, decisions) in ended? {
            results.push(result);
            self.estimates.absorb(estimates);
            self.decisions.extend(decisions);
        }
        Ok(results)
    }

    /// A compiler for one branch.
    fn fork(&self, estimates: Estimates) -> Self {
        Self {
            settings: self.settings,
            runtime: self.runtime.clone(),
            explanation: None,
            decisions: Vec::new(),
            estimates,
            exchanges: self.exchanges.clone(),
            key_sets: self.key_sets.clone(),
            subplans: self.subplans,
            scalars: self.scalars.clone(),
            materialized: self.materialized.clone(),
            work_tables: self.work_tables.clone(),
        }
    }
}

/// Whether compiling `node` may run a stage.
pub(super) fn has_stages(node: &Node) -> bool {
    match &node.kind {
        Kind::Scan(_) | Kind::Computed(..) | Kind::Values(_) | Kind::WorkTable(_) => false,
        Kind::Operator(Operator::Select(_) | Operator::Explode { .. })
        | Kind::Union
        | Kind::Hint(_)
        | Kind::Coalesce(_)
        | Kind::Typed(_) => node.inputs.iter().any(has_stages),
        _ => true,
    }
}
