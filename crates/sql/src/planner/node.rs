//! The physical plan of a whole query, before it is cut into stages.

use std::{fmt, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use fatwood_execution::plan::{Aggregate, Join, Operator, Select, SortKey};
use fatwood_formats::{Input, Scan};
use fatwood_functions::expr::Expr;

use crate::{
    logical::{ComputedTable, Pipeline, Strategy},
    tasks::RuntimeFilter,
};

/// A query, with the queries whose results it waits for.
pub(super) struct PhysicalPlan {
    pub root: Node,
    /// Each subplan stands at its own number.
    pub subplans: Vec<Arc<Subplan>>,
}

/// A query that runs once, however often it is used: a scalar subquery, or a materialised table.
pub(super) struct Subplan {
    pub number: usize,
    pub root: Node,
    /// The recursive tables whose latest round it reads. It runs again in each of their rounds.
    pub work_tables: Vec<String>,
}

pub(super) type Node = Arc<NodeData>;

/// One step of a plan, with all that feeds it.
pub(super) struct NodeData {
    pub kind: Kind,
    pub inputs: Vec<Node>,
    pub schema: SchemaRef,
    /// The order that the rows are sure to be in. Empty if there is none.
    pub order: Vec<SortKey>,
}

/// What a node does.
#[derive(Clone)]
pub(super) enum Kind {
    /// An operator that tasks run, once its input has been brought together as it needs.
    Operator(Operator),
    Scan(Box<FileScan>),
    /// These columns of a table that an RDD gives.
    Computed(ComputedTable, Vec<usize>),
    Values(RecordBatch),
    /// The rows of each input, one input after another.
    Union,
    /// Asks the next join above to use this strategy.
    Hint(Strategy),
    /// Shuffles the rows by the hash of some keys, or else evenly. Without a number of partitions,
    /// their size decides it.
    Repartition(Option<usize>, Vec<Expr>),
    /// Sorts each partition by itself.
    SortPartitions(Vec<SortKey>),
    /// Merges partitions down to this number, without a shuffle.
    Coalesce(usize),
    /// A dataset's closures.
    Typed(Pipeline<RecordBatch>),
    Materialized(Arc<Subplan>),
    /// A recursive table. The first input gives its first rows, and the second each later round.
    Recursive {
        name: String,
        is_distinct: bool,
    },
    /// The latest round of the recursive table with this name.
    WorkTable(String),
}

/// A scan of some columns of an input's files.
#[derive(Clone)]
pub(super) struct FileScan {
    pub label: String,
    pub input: Input,
    pub scan: Scan,
    /// How many rows the files seem to have.
    pub rows: f64,
    /// The least and the greatest value of each scanned column, where they are known.
    pub ranges: Vec<Option<(f64, f64)>>,
    /// The runtime filters that have been added while stages were cut.
    pub runtime_filters: Vec<PlannedFilter>,
}

/// A runtime filter, with what is known of its keys for estimates.
#[derive(Clone)]
pub(super) struct PlannedFilter {
    pub filter: RuntimeFilter,
    pub key_values: Values,
}

/// The estimated values of one column.
#[derive(Clone, Copy)]
pub(super) struct Values {
    pub distinct: f64,
    /// From how many values the column's were drawn, before any filter. If that is unknown, the
    /// column is taken for a key.
    pub domain: f64,
    /// The least and the greatest value, if they are known.
    pub range: Option<(f64, f64)>,
    /// The rows of the table that the column comes from.
    pub table_rows: f64,
}

impl Kind {
    /// The node that does this with `inputs`, and gives the columns of `schema`.
    pub fn over(self, inputs: Vec<Node>, schema: SchemaRef) -> Node {
        let order = match &self {
            Self::Operator(Operator::Sort { keys, .. }) => keys.clone(),
            Self::Operator(Operator::Select(select)) => projected_order(&inputs[0].order, select),
            Self::Operator(Operator::Window(window)) if window.partition_by.is_empty() => {
                inputs[0].order.clone()
            }
            Self::Operator(Operator::Limit { .. } | Operator::GroupLimit(_))
            | Self::Hint(_)
            | Self::Coalesce(_) => inputs[0].order.clone(),
            _ => Vec::new(),
        };
        Arc::new(NodeData {
            kind: self,
            inputs,
            schema,
            order,
        })
    }

    /// The node that does this with `input`, and gives the same columns.
    pub fn keeping_columns_of(self, input: Node) -> Node {
        let schema = input.schema.clone();
        self.over(vec![input], schema)
    }
}

/// The rows of `input` for which `condition` is true.
pub(super) fn filtered(input: Node, condition: Expr) -> Node {
    let select = Select {
        filter: Some(condition),
        values: (0..input.width()).map(Expr::Column).collect(),
    };
    Kind::Operator(Operator::Select(select)).keeping_columns_of(input)
}

/// As much of the start of `order` as `select` keeps the keys of.
pub(super) fn projected_order(order: &[SortKey], select: &Select) -> Vec<SortKey> {
    let projected = |key: &SortKey| {
        let position = select.values.iter().position(|value| *value == key.value)?;
        Some(SortKey {
            value: Expr::Column(position),
            ..key.clone()
        })
    };
    order.iter().map_while(projected).collect()
}

impl NodeData {
    pub fn width(&self) -> usize {
        self.schema.fields().len()
    }

    /// The same step over other inputs, which have the same columns.
    pub fn with_inputs(&self, inputs: Vec<Node>) -> Node {
        self.kind.clone().over(inputs, self.schema.clone())
    }

    pub fn as_select(&self) -> Option<&Select> {
        match &self.kind {
            Kind::Operator(Operator::Select(select)) => Some(select),
            _ => None,
        }
    }

    pub fn as_aggregate(&self) -> Option<&Aggregate> {
        match &self.kind {
            Kind::Operator(Operator::Aggregate(aggregate)) => Some(aggregate),
            _ => None,
        }
    }

    /// The join, if the node is one that has keys.
    pub fn as_hash_join(&self) -> Option<&Join> {
        match &self.kind {
            Kind::Operator(Operator::Join(join)) if join.has_keys() => Some(join),
            _ => None,
        }
    }

    /// The node's own step, on one line.
    fn describe(&self) -> String {
        match &self.kind {
            Kind::Operator(operator) => {
                let inputs: Vec<&Schema> = self.inputs.iter().map(|input| &*input.schema).collect();
                operator.describe(&inputs, &self.schema)
            }
            Kind::Scan(scan) => scan.label.clone(),
            Kind::Computed(table, _) => columns_label(&table.label, &self.schema),
            Kind::Values(rows) => format!("Values: {} rows", rows.num_rows()),
            Kind::Union => "Union".into(),
            Kind::Hint(strategy) => format!("Hint: {strategy}"),
            Kind::Repartition(count, keys) => {
                let count = count.map_or("by size".into(), |count| count.to_string());
                format!(
                    "Repartition: {count}, keys=[{}]",
                    Expr::list_text(keys, &self.schema)
                )
            }
            Kind::SortPartitions(keys) => format!("Sort partitions: {} keys", keys.len()),
            Kind::Coalesce(count) => format!("Coalesce: {count}"),
            Kind::Typed(_) => columns_label("Typed", &self.schema),
            Kind::Materialized(subplan) => format!("Materialized: subplan {}", subplan.number),
            Kind::Recursive { name, .. } => format!("Recursive: {name}"),
            Kind::WorkTable(name) => format!("Latest round of {name}"),
        }
    }

    /// Writes a line for the node and for each one beneath it.
    fn write_tree(&self, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}{}", "  ".repeat(depth), self.describe())?;
        for input in &self.inputs {
            input.write_tree(depth + 1, f)?;
        }
        Ok(())
    }
}

/// `name`, followed by the columns of `schema`.
pub(super) fn columns_label(name: &str, schema: &Schema) -> String {
    let names: Vec<&str> = schema
        .fields()
        .iter()
        .map(|field| &**field.name())
        .collect();
    format!("{name}, columns=[{}]", names.join(", "))
}

impl fmt::Display for PhysicalPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.write_tree(0, f)?;
        for subplan in &self.subplans {
            writeln!(f, "subplan {}:", subplan.number)?;
            subplan.root.write_tree(1, f)?;
        }
        Ok(())
    }
}
