//! The part of a stage that has been compiled so far.

use std::{
    ops::{Add, Range},
    sync::Arc,
};

use datafusion::{
    arrow::{array::RecordBatch, datatypes::Schema},
    common::{Statistics, stats::Precision},
    physical_expr::{Partitioning, PhysicalExpr},
    physical_plan::{
        ExecutionPlanProperties, PlanProperties, execution_plan::replace_children_if_necessary,
    },
};
use fatwood_core::{Rdd, internal::Determinism};

use super::{Node, estimate::GUESSED_ROWS, estimated_rows};
use crate::{
    Error, Result,
    error::Translate,
    plan::{Strategy, one_partition},
    run::{FeedExec, Rows, row_width},
};

/// A plan that each task of a stage runs on its own partition, with what is known of the output.
#[derive(Clone)]
pub(super) struct Fragment {
    /// What each task runs. The leaves are feeds or constants.
    pub plan: Node,
    pub partitions: usize,
    pub determinism: Determinism,
    /// The size of the output, if no filter dropped a row and no join added one.
    pub at_most: Size,
    /// How the next join is to treat these rows.
    pub hint: Option<Strategy>,
    /// The layout of the shuffle, if the plan's partitioning is that of a hash shuffle.
    pub layout: Option<Arc<Layout>>,
}

/// The reducers of a hash shuffle, and those that each task reads.
pub(super) struct Layout {
    pub reducers: usize,
    pub tasks: Vec<Range<usize>>,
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
        properties: Arc<PlanProperties>,
        statistics: Arc<Statistics>,
    ) -> Result<Self> {
        let known =
            |figure: Precision<usize>| figure.get_value().map_or(0.0, |&figure| figure as f64);
        let at_most = Size {
            rows: known(statistics.num_rows),
            bytes: known(statistics.total_byte_size),
        };
        let partitions = rows.num_partitions()?;
        let feed = FeedExec {
            label: label.to_owned(),
            rows: Rows::Planned(rows),
            is_broadcast: false,
            identity: None,
            properties,
            statistics,
        };
        Ok(Self {
            plan: Arc::new(feed),
            partitions,
            determinism: Determinism::Ordered,
            at_most,
            hint: None,
            layout: None,
        })
    }

    /// Gives a lone feed an `identity`, which tells it from all feeds that give other rows.
    pub fn with_identity(self, identity: String) -> Self {
        let Ok(feed) = self.as_feed() else {
            return self;
        };
        let plan = Arc::new(FeedExec {
            identity: Some(identity),
            ..feed.clone()
        });
        Self { plan, ..self }
    }

    /// A leaf that holds or makes its own rows.
    pub fn constant(node: &Node) -> Self {
        let rows = estimated_rows(node).unwrap_or(GUESSED_ROWS);
        let at_most = Size {
            rows,
            bytes: rows * row_width(&node.schema()) as f64,
        };
        Self {
            plan: node.clone(),
            partitions: 1,
            determinism: Determinism::Ordered,
            at_most,
            hint: None,
            layout: None,
        }
    }

    /// This fragment as the only child of `node`, in the same tasks.
    pub fn under(self, node: &Node) -> Result<Self> {
        let plan =
            replace_children_if_necessary(node.clone(), vec![self.plan.clone()]).planned()?;
        Ok(self.with_plan(plan))
    }

    /// This fragment's tasks, running a `plan` that is built on its own plan.
    pub fn with_plan(self, plan: Node) -> Self {
        let widening = row_width(&plan.schema()) as f64 / row_width(&self.plan.schema()) as f64;
        Self {
            plan,
            at_most: Size {
                bytes: self.at_most.bytes * widening,
                ..self.at_most
            },
            ..self
        }
    }

    /// Weakens the fragment's determinism to `determinism`, unless it is weaker already.
    pub fn limit_determinism(self, determinism: Determinism) -> Self {
        Self {
            determinism: self.determinism.max(determinism),
            ..self
        }
    }

    /// A lone feed that every task of a stage reads whole.
    pub fn broadcast(&self) -> Result<Node> {
        let feed = self.as_feed()?;
        Ok(Arc::new(FeedExec {
            label: format!("Broadcast: {}", feed.label),
            is_broadcast: true,
            ..feed.clone()
        }))
    }

    /// A lone feed, standing in for a node that has the same columns under its own names.
    pub fn as_node(&self, node: &Node) -> Result<Self> {
        let properties = one_partition(node.equivalence_properties().clone(), None);
        let feed = FeedExec {
            properties,
            statistics: self.at_most.statistics(&node.schema()),
            ..self.as_feed()?.clone()
        };
        Ok(Self {
            plan: Arc::new(feed),
            ..self.clone()
        })
    }

    /// The RDD of a lone feed.
    pub fn fed_rows(&self) -> Result<Rdd<RecordBatch>> {
        let Rows::Planned(rows) = &self.as_feed()?.rows else {
            unreachable!("only a task's own plan is bound")
        };
        Ok(rows.clone())
    }

    /// The fragment's layout, if it is hashed by exactly these keys. Another side that is hashed
    /// alike then lines up with it.
    pub fn hashed_by(&self, keys: &[Arc<dyn PhysicalExpr>]) -> Option<Arc<Layout>> {
        let Partitioning::Hash(hash_keys, _) = self.plan.output_partitioning() else {
            return None;
        };
        let equal = self.plan.equivalence_properties().eq_group();
        let has_same_keys = hash_keys.len() == keys.len()
            && hash_keys
                .iter()
                .zip(keys)
                .all(|(hash_key, key)| equal.exprs_equal(hash_key, key));
        if has_same_keys {
            self.layout.clone()
        } else {
            None
        }
    }

    fn as_feed(&self) -> Result<&FeedExec> {
        self.plan.downcast_ref().ok_or_else(|| {
            Error::Plan(format!("{} is not the output of a stage", self.plan.name()))
        })
    }

    /// Whether rows that agree on all of `keys` are sure to be in one partition.
    pub fn is_clustered_by(&self, keys: &[Arc<dyn PhysicalExpr>]) -> bool {
        let equal = self.plan.equivalence_properties().eq_group();
        let is_key =
            |expr: &Arc<dyn PhysicalExpr>| keys.iter().any(|key| equal.exprs_equal(key, expr));
        if self.partitions == 1 {
            return true;
        }
        match self.plan.output_partitioning() {
            Partitioning::Hash(hash_keys, _) => {
                !hash_keys.is_empty() && hash_keys.iter().all(is_key)
            }
            _ => false,
        }
    }

    /// A name made of the fragment's main steps, from the feed that decides its partitions upwards.
    pub fn name(&self) -> String {
        let path = std::iter::successors(Some(&self.plan), |node| node.children().last().copied());
        let step = |node: &Node| match node.downcast_ref::<FeedExec>() {
            Some(feed) => feed
                .label
                .split(", ")
                .next()
                .unwrap_or_default()
                .replacen("Scan:", "scan", 1),
            None => node.name().trim_end_matches("Exec").to_owned(),
        };
        let mut steps: Vec<String> = path.map(step).filter(|step| step != "Projection").collect();
        steps.reverse();
        steps.join(" > ")
    }
}

impl Size {
    /// The size as DataFusion's statistics. They are inexact even when the size is real, since each
    /// task sees only a part of it.
    pub fn statistics(self, schema: &Schema) -> Arc<Statistics> {
        let rows = Precision::Inexact(self.rows as usize);
        let bytes = Precision::Inexact(self.bytes as usize);
        Arc::new(
            Statistics::new_unknown(schema)
                .with_num_rows(rows)
                .with_total_byte_size(bytes),
        )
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
