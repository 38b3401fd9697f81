//! The part of a stage that has been compiled so far.

use std::{ops::Add, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use fatwood_core::{Rdd, internal::Determinism};
use fatwood_execution::{
    plan::{Join, Operator, Plan, SortKey},
    row_width,
};
use fatwood_functions::expr::Expr;

use super::clustering::{Clustering, Layout};
use crate::{Result, logical::Strategy, planner::node::projected_order};

/// A plan that each task of a stage runs on its own partition, with what is known of the output.
#[derive(Clone)]
pub(super) struct Fragment {
    pub plan: Arc<Plan>,
    /// What each leaf of the plan reads, from left to right.
    pub feeds: Vec<Feed>,
    pub partitions: usize,
    pub determinism: Determinism,
    /// The size of the output, if no filter dropped a row and no join added one.
    pub at_most: Size,
    /// How the next join is to treat these rows.
    pub hint: Option<Strategy>,
    pub clustering: Option<Clustering>,
}

/// The rows of one leaf of a fragment.
#[derive(Clone)]
pub(super) struct Feed {
    pub rows: Rdd<RecordBatch>,
    /// What the feed reads, if that is known. Two feeds with the same identity give the same rows.
    pub identity: Option<String>,
}

/// An amount of data, real or estimated.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub rows: f64,
    pub bytes: f64,
}

impl Fragment {
    /// A fragment that is a lone feed: a leaf that reads the partitions of `rows`.
    pub fn feed(
        label: &str,
        rows: Rdd<RecordBatch>,
        schema: &SchemaRef,
        size: Size,
    ) -> Result<Self> {
        let leaf = Operator::Feed {
            label: label.to_owned(),
            is_broadcast: false,
        };
        Ok(Self {
            plan: Plan::new(leaf, Vec::new(), schema.clone()),
            partitions: rows.num_partitions()?,
            feeds: vec![Feed {
                rows,
                identity: None,
            }],
            determinism: Determinism::Ordered,
            at_most: size,
            hint: None,
            clustering: None,
        })
    }

    /// Gives a lone feed an `identity`, which tells it from all feeds that give other rows.
    pub fn with_identity(mut self, identity: String) -> Self {
        self.feeds[0].identity = Some(identity);
        self
    }

    /// Has every task of a stage read the only partition of a lone feed.
    pub fn broadcast(self) -> Self {
        let leaf = Operator::Feed {
            label: self.plan.describe(),
            is_broadcast: true,
        };
        Self {
            plan: Plan::new(leaf, Vec::new(), self.plan.schema.clone()),
            ..self
        }
    }

    /// A lone feed that gives its columns the names of `schema`.
    pub fn renamed(self, schema: &SchemaRef) -> Self {
        Self {
            plan: Plan::new(self.plan.operator.clone(), Vec::new(), schema.clone()),
            ..self
        }
    }

    /// This fragment followed by `operator`, in the same tasks.
    pub fn then(self, operator: Operator, schema: SchemaRef) -> Self {
        let widening = row_width(&schema) as f64 / row_width(&self.plan.schema) as f64;
        Self {
            clustering: self.clustering.and_then(|before| before.after(&operator)),
            plan: Plan::new(operator, vec![self.plan], schema),
            at_most: Size {
                bytes: self.at_most.bytes * widening,
                ..self.at_most
            },
            ..self
        }
    }

    /// This fragment followed by an `operator` that leaves its columns as they are.
    pub fn then_keeping_columns(self, operator: Operator) -> Self {
        let schema = self.plan.schema.clone();
        self.then(operator, schema)
    }

    /// Runs `join` in the tasks of `right`. The `left` fragment is broadcast, or has tasks that line
    /// up with those.
    pub fn joined(join: Join, left: Self, right: Self, schema: SchemaRef) -> Self {
        // Most joins follow a foreign key, and are no longer than their longer side.
        let rows = if join.has_keys() {
            left.at_most.rows.max(right.at_most.rows)
        } else {
            left.at_most.rows.max(1.0) * right.at_most.rows.max(1.0)
        };
        let determinism = left.determinism.max(right.determinism);
        Self {
            at_most: Size::of_rows(rows, &schema),
            clustering: Clustering::after_join(
                &join,
                left.clustering.as_ref(),
                right.clustering.as_ref(),
            ),
            plan: Plan::new(Operator::Join(join), vec![left.plan, right.plan], schema),
            feeds: [left.feeds, right.feeds].concat(),
            partitions: right.partitions,
            determinism: determinism.max(Determinism::Unordered),
            hint: None,
        }
    }

    /// Weakens the fragment's determinism to `determinism`, unless it is weaker already.
    pub fn limit_determinism(self, determinism: Determinism) -> Self {
        Self {
            determinism: self.determinism.max(determinism),
            ..self
        }
    }

    /// Notes that no partition has more than `rows`.
    pub fn limited_to(self, rows: usize) -> Self {
        let kept = (rows as f64 * self.partitions as f64 / self.at_most.rows.max(1.0)).min(1.0);
        Self {
            at_most: Size {
                rows: self.at_most.rows * kept,
                bytes: self.at_most.bytes * kept,
            },
            ..self
        }
    }

    /// The fragment's layout, if it is hashed by exactly these keys.
    pub fn hashed_by(&self, keys: &[Expr]) -> Option<Arc<Layout>> {
        self.clustering.as_ref()?.layout_by(keys)
    }

    /// Whether rows that agree on all of `keys` are sure to be in one partition.
    pub fn is_clustered_by(&self, keys: &[Expr]) -> bool {
        let covers = |clustering: &Clustering| clustering.covers(keys);
        self.partitions == 1 || self.clustering.as_ref().is_some_and(covers)
    }

    /// The order that the rows of each partition are sure to be in, from a sort in this fragment.
    pub fn order(&self) -> Vec<SortKey> {
        let mut selects = Vec::new();
        let mut node = &self.plan;
        loop {
            match &node.operator {
                Operator::Sort { keys, .. } => {
                    return selects.into_iter().rfold(keys.clone(), |order, select| {
                        projected_order(&order, select)
                    });
                }
                Operator::Select(select) => selects.push(select),
                Operator::Window(_) | Operator::GroupLimit(_) | Operator::Limit { .. } => {}
                _ => return Vec::new(),
            }
            node = &node.inputs[0];
        }
    }

    /// A name made of the fragment's main steps, from the feed that decides its partitions upwards.
    pub fn name(&self) -> String {
        let path = std::iter::successors(Some(&self.plan), |node| node.inputs.last());
        let step = |node: &Arc<Plan>| match &node.operator {
            Operator::Feed { label, .. } => {
                let source = label.split(", ").next().unwrap_or_default();
                source.replacen("Scan:", "scan", 1)
            }
            operator => operator.name().to_owned(),
        };
        let mut steps: Vec<String> = path.map(step).filter(|step| step != "Projection").collect();
        steps.reverse();
        steps.join(" > ")
    }
}

impl Size {
    /// A guess at the size of so many rows with the columns of `schema`.
    pub fn of_rows(rows: f64, schema: &SchemaRef) -> Self {
        Self {
            rows,
            bytes: rows * row_width(schema) as f64,
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            bytes: self.bytes + other.bytes,
        }
    }
}
