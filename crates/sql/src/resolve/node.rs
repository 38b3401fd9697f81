//! A query before it is resolved. It is kept, since inference may widen a schema, and a table may
//! be used twice.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use super::{Relation, Resolver};
use crate::{Error, Result, library::Seeds, session::Environment, syntax::with_deep_stack};

const MAX_STEPS: usize = 2_000;

/// A DataFrame's last step. Cloning it is cheap.
#[derive(Clone)]
pub(crate) struct Node(Arc<Step>);

struct Step {
    /// The session as it was then. A view that is written in SQL has none, and sees that of the
    /// query that uses it.
    environment: Option<Arc<Environment>>,
    parent: Option<Node>,
    resolve: Box<Resolve>,
    depth: usize,
    /// Its random values and the origins of its columns follow from this, however often it is
    /// resolved.
    seed: u64,
}

type Resolve = dyn Fn(&mut Resolver, Option<Relation>) -> Result<Relation> + Send + Sync;

impl Node {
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
        let mut parent = self.parent.take();
        while let Some(mut step) = parent.and_then(|Node(step)| Arc::into_inner(step)) {
            parent = step.parent.take();
        }
    }
}

impl Resolver {
    pub fn node(&mut self, node: &Node) -> Result<Relation> {
        let steps: Vec<&Node> =
            std::iter::successors(Some(node), |node| node.0.parent.as_ref()).collect();
        let last = steps
            .into_iter()
            .rev()
            .try_fold(None, |input, step| self.step(step, input).map(Some))?;
        Ok(last.expect("there is a step"))
    }

    /// Only its last step, over what the one before gave.
    pub fn step(&mut self, Node(step): &Node, input: Option<Relation>) -> Result<Relation> {
        let outer_environment = self.environment.clone();
        let outer_seeds = self.seeds.clone();
        // A view in SQL has neither of its own, so it draws other values for each query that uses
        // it.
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
