//! A query before it is resolved. It is kept, since inference may widen a schema, and a table may
//! be used twice.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use super::{Relation, Resolver};
use crate::{Error, Result, session::Environment};
use fatwood_functions::{library::Seeds, stack::with_deep_stack};

/// How many steps one DataFrame may have after its source.
const MAX_STEPS: usize = 2_000;

/// A DataFrame's last step. Cloning it is cheap.
#[derive(Clone)]
pub(crate) struct Node(Arc<Step>);

/// One unresolved operation, with a link to the step that gives its input.
struct Step {
    /// The session as it was when the step was made. A view that is written in SQL has none, and
    /// sees the environment of the query that uses it.
    environment: Option<Arc<Environment>>,
    parent: Option<Node>,
    resolve: Box<Resolve>,
    /// How many steps come before this one.
    depth: usize,
    /// The step's random values and the origins of its columns follow from this seed, however
    /// often the step is resolved.
    seed: u64,
}

/// Resolves a step, given its parent's rows if it has a parent.
type Resolve = dyn Fn(&mut Resolver, Option<Relation>) -> Result<Relation> + Send + Sync;

impl Node {
    /// A first step, which has no input.
    pub fn source(
        environment: Option<&Arc<Environment>>,
        resolve: impl Fn(&mut Resolver) -> Result<Relation> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Step {
            environment: environment.cloned(),
            parent: None,
            resolve: Box::new(move |resolver, _| resolve(resolver)),
            depth: 0,
            seed: fastrand::u64(..),
        }))
    }

    /// A step that applies `resolve` to the rows of this one.
    pub fn then(
        &self,
        environment: &Arc<Environment>,
        resolve: impl Fn(&mut Resolver, Relation) -> Result<Relation> + Send + Sync + 'static,
    ) -> Result<Self> {
        if self.0.depth >= MAX_STEPS {
            return Err(Error::Plan(format!(
                "a DataFrame has over {MAX_STEPS} steps; add many columns in one select"
            )));
        }
        let resolve = Box::new(move |resolver: &mut Resolver, input: Option<Relation>| {
            resolve(resolver, input.expect("it has a parent"))
        });
        Ok(Self(Arc::new(Step {
            environment: Some(environment.clone()),
            parent: Some(self.clone()),
            resolve,
            depth: self.0.depth + 1,
            seed: fastrand::u64(..),
        })))
    }

    /// A qualifier that no user can write, for the columns of this very step.
    pub fn tag(&self) -> String {
        format!("\0{:x}", self.0.seed)
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        // A loop frees the ancestors, since recursion over a long chain could overflow the stack.
        let mut parent = self.parent.take();
        while let Some(mut step) = parent.and_then(|Node(step)| Arc::into_inner(step)) {
            parent = step.parent.take();
        }
    }
}

impl Resolver {
    /// Resolves each step that leads to `node`, from the source on.
    pub fn node(&mut self, node: &Node) -> Result<Relation> {
        let steps: Vec<&Node> =
            std::iter::successors(Some(node), |node| node.0.parent.as_ref()).collect();
        let mut rows = None;
        for step in steps.into_iter().rev() {
            rows = Some(self.step(step, rows)?);
        }
        Ok(rows.expect("there is a step"))
    }

    /// Resolves only the last step of a node. `input` is what the step before it gave.
    pub fn step(&mut self, Node(step): &Node, input: Option<Relation>) -> Result<Relation> {
        let outer_environment = self.environment.clone();
        let outer_seeds = self.seeds.clone();
        // A view in SQL keeps the environment and the seeds of the query that uses it, so it draws
        // other random values in each query.
        if let Some(environment) = &step.environment {
            self.environment = environment.clone();
            self.seeds = Arc::new(Seeds::new(step.seed));
        }
        let resolved = with_deep_stack(|| {
            self.within(
                |lexical| *lexical = Default::default(),
                |this| (step.resolve)(this, input),
            )
        });
        self.environment = outer_environment;
        self.seeds = outer_seeds;

        let rows = resolved?;
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        for column in &rows.columns {
            self.note_origin(column, hasher.hash_one((step.seed, &column.folded)));
        }
        Ok(rows)
    }
}
