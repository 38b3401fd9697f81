//! From the optimised logical plan to the physical one, a node at a time.
//!
//! Columns lose their names for positions. A sort is kept only where something above can see its
//! order, and is added for a window without partitions.

mod aggregate;
mod distinct_aggregate;
mod expanding;
mod join;
mod not_in;
mod select;
mod simpler_aggregate;
mod tables;
mod usage;
mod window;
mod window_shortcuts;

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{DFSchema, NullHandling, Result, internal_datafusion_err, not_impl_err};
use datafusion_expr::{
    self as logical, FetchType, LogicalPlan, MaterializedCteId, MaterializedCtePlan, SkipType,
    Subquery,
};
use fatwood_execution::plan::{Operator, SortKey};
use fatwood_functions::expr::{Expr, Lowering};

use self::expanding::{with_expansions, without};
use super::node::{Kind, Node, PhysicalPlan, Subplan};
use crate::logical::Step;

pub(super) fn lower(plan: &LogicalPlan) -> Result<PhysicalPlan> {
    let mut lowerer = Lowerer::default();
    let root = lowerer.node(plan, Order::Matters)?;
    Ok(PhysicalPlan {
        root: lowerer.finished(root),
        subplans: lowerer.subplans,
    })
}

/// Whether anything above a node can see the order of its rows.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Matters,
    Any,
}

impl Order {
    /// What holds for the input of a step that computes `exprs`. A random value and a row's number
    /// follow from the row's place, so they see the order.
    fn beneath<'a>(self, exprs: impl IntoIterator<Item = &'a logical::Expr>) -> Self {
        if exprs.into_iter().any(logical::Expr::is_volatile) {
            Self::Matters
        } else {
            self
        }
    }
}

/// The state of lowering one query.
#[derive(Default)]
struct Lowerer {
    subplans: Vec<Arc<Subplan>>,
    scalar_subqueries: HashMap<Subquery, Arc<Subplan>>,
    materialized: HashMap<MaterializedCteId, Arc<Subplan>>,
    /// Each use so far of a recursive table whose definition is still being lowered.
    work_table_uses: Vec<String>,
    /// Whether some scan so far reads a column of structs.
    reads_structs: bool,
}

/// A lowered input, with what the logical plan calls its columns.
struct Scope<'a> {
    names: &'a DFSchema,
    schema: &'a Schema,
}

impl<'a> Scope<'a> {
    fn of(logical: &'a LogicalPlan, lowered: &'a Node) -> Self {
        Self {
            names: logical.schema(),
            schema: &lowered.schema,
        }
    }
}

impl Lowerer {
    /// The last step for a plan all of whose columns are wanted.
    fn finished(&self, root: Node) -> Node {
        if self.reads_structs {
            usage::with_used_fields(&root)
        } else {
            root
        }
    }

    fn node(&mut self, plan: &LogicalPlan, order: Order) -> Result<Node> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Values(values) => tables::values(values),
            LogicalPlan::EmptyRelation(empty) => tables::empty(empty),
            LogicalPlan::SubqueryAlias(alias) => self.node(&alias.input, order),
            LogicalPlan::Projection(projection) => self.projection(projection, order),
            LogicalPlan::Filter(filter) => self.filter(filter, order),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Sort(sort) => self.sort(sort, order),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Unnest(unnest) => self.explode(unnest, order),
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.node(input, order));
                Ok(Kind::Union.over(inputs.collect::<Result<_>>()?, schema_of(&union.schema)))
            }
            LogicalPlan::RecursiveQuery(query) => self.recursive(query),
            LogicalPlan::MaterializedCte(part) => self.materialized(part, order),
            _ if let Some(step) = Step::of(plan) => self.step(step, plan.inputs()[0], order),
            other => not_impl_err!("the step {}", other.display()),
        }
    }

    fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e logical::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let mut lowering = Lowering {
            names: scope.names,
            schema: scope.schema,
            subquery: &mut |subquery| self.scalar_subquery(subquery),
        };
        lowering.lower_all(exprs)
    }

    fn expr(&mut self, expr: &logical::Expr, scope: &Scope) -> Result<Expr> {
        Ok(self.exprs([expr], scope)?.remove(0))
    }

    /// The keys of an order. A value that comes a second time decides nothing, and is left out.
    fn sort_keys(&mut self, keys: &[logical::SortExpr], scope: &Scope) -> Result<Vec<SortKey>> {
        let mut lowered: Vec<SortKey> = Vec::new();
        for key in keys {
            let value = self.expr(&key.expr, scope)?;
            if lowered.iter().all(|earlier| earlier.value != value) {
                lowered.push(SortKey {
                    value,
                    is_descending: !key.asc,
                    nulls_first: key.nulls_first,
                });
            }
        }
        Ok(lowered)
    }

    fn sort(&mut self, sort: &logical::Sort, order: Order) -> Result<Node> {
        let input = self.node(&sort.input, Order::Any)?;
        if order == Order::Any && sort.fetch.is_none() {
            return Ok(input);
        }
        let mut keys = self.sort_keys(&sort.expr, &Scope::of(&sort.input, &input))?;
        let width = input.width();
        let input = with_expansions(input, keys.iter_mut().map(|key| &mut key.value));
        without(sorted(input, keys, sort.fetch), |column| column >= width)
    }

    fn limit(&mut self, limit: &logical::Limit) -> Result<Node> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return not_impl_err!("a LIMIT or an OFFSET that is no constant");
        };
        let input = self.node(&limit.input, Order::Matters)?;
        Ok(Kind::Operator(Operator::Limit { skip, fetch }).keeping_columns_of(input))
    }

    fn explode(&mut self, unnest: &logical::Unnest, order: Order) -> Result<Node> {
        let [(column, _)] = unnest.list_type_columns[..] else {
            return not_impl_err!("unnesting anything but one array");
        };
        let input = self.node(&unnest.input, order)?;

        let mut types: Vec<DataType> = types_of(&input.schema).collect();
        let DataType::List(item) = &types[column] else {
            return not_impl_err!("unnesting a {}", types[column]);
        };
        types[column] = item.data_type().clone();

        let is_outer = unnest.options.null_handling == NullHandling::PreserveAndExpandEmpty;
        let operator = Operator::Explode { column, is_outer };
        Ok(Kind::Operator(operator).over(vec![input], named(&unnest.schema, types)))
    }

    fn step(&mut self, step: &Step, input: &LogicalPlan, order: Order) -> Result<Node> {
        Ok(match step {
            Step::Ordered => self.node(input, Order::Matters)?,
            Step::Boundary => self.node(input, order)?,
            Step::Hint(strategy) => {
                Kind::Hint(*strategy).keeping_columns_of(self.node(input, order)?)
            }
            Step::Coalesce(count) => {
                Kind::Coalesce(*count).keeping_columns_of(self.node(input, order)?)
            }
            Step::Repartition(count, keys) => {
                let lowered = self.node(input, Order::Any)?;
                let keys = self.exprs(keys, &Scope::of(input, &lowered))?;
                Kind::Repartition(*count, keys).keeping_columns_of(lowered)
            }
            Step::SortPartitions(keys) => {
                let lowered = self.node(input, order)?;
                let keys = self.sort_keys(keys, &Scope::of(input, &lowered))?;
                Kind::SortPartitions(keys).keeping_columns_of(lowered)
            }
            Step::Typed(pipeline, schema) => {
                let input = self.node(input, Order::Matters)?;
                Kind::Typed(pipeline.clone()).over(vec![input], schema_of(schema))
            }
        })
    }

    fn recursive(&mut self, query: &logical::RecursiveQuery) -> Result<Node> {
        let first = self.node(&query.static_term, Order::Any)?;
        let later = self.node(&query.recursive_term, Order::Any)?;
        self.work_table_uses.retain(|name| *name != query.name);

        let kind = Kind::Recursive {
            name: query.name.clone(),
            is_distinct: query.is_distinct,
        };
        Ok(kind.over(vec![first, later], schema_of(&query.schema)))
    }

    /// Lowers the definition of a materialised `WITH` table with the query that follows it, or one
    /// use of such a table.
    fn materialized(&mut self, part: &MaterializedCtePlan, order: Order) -> Result<Node> {
        match part {
            MaterializedCtePlan::Cte(table) => {
                if !self.materialized.contains_key(&table.id()) {
                    let body = self.subplan(table.body(), Order::Matters)?;
                    self.materialized.insert(table.id(), body);
                }
                self.node(table.continuation(), order)
            }
            MaterializedCtePlan::Scan(scan) => {
                let body = self.materialized.get(&scan.id()).cloned().ok_or_else(|| {
                    internal_datafusion_err!("the table {} is used outside its WITH", scan.name())
                })?;
                self.work_table_uses.extend(body.work_tables.clone());
                Ok(read(&body))
            }
        }
    }

    fn scalar_subquery(&mut self, subquery: &Subquery) -> Result<Expr> {
        let subplan = match self.scalar_subqueries.get(subquery) {
            Some(known) => known.clone(),
            None => self.subplan(&subquery.subquery, Order::Any)?,
        };
        self.scalar_subqueries
            .insert(subquery.clone(), subplan.clone());
        self.work_table_uses.extend(subplan.work_tables.clone());

        let data_type = subplan.root.schema.field(0).data_type().clone();
        Ok(Expr::Subquery(subplan.number, data_type))
    }

    /// Lowers `plan` as a query that runs by itself.
    fn subplan(&mut self, plan: &LogicalPlan, order: Order) -> Result<Arc<Subplan>> {
        let earlier_uses = self.work_table_uses.len();
        let root = self.node(plan, order)?;
        Ok(self.add_subplan(root, earlier_uses))
    }

    /// Makes `root` a query that runs by itself. Before it was lowered, there were so many `earlier_uses` of
    /// recursive tables.
    fn add_subplan(&mut self, root: Node, earlier_uses: usize) -> Arc<Subplan> {
        let root = self.finished(root);
        let subplan = Arc::new(Subplan {
            number: self.subplans.len(),
            root,
            work_tables: self
                .work_table_uses
                .iter()
                .skip(earlier_uses)
                .cloned()
                .collect(),
        });
        self.subplans.push(subplan.clone());
        subplan
    }
}

/// A node that reads the materialised rows of `subplan`.
fn read(subplan: &Arc<Subplan>) -> Node {
    Kind::Materialized(subplan.clone()).over(Vec::new(), subplan.root.schema.clone())
}

/// `input` in the order of `keys`, and cut at `limit` if there is one. It is sorted only if it is not
/// in that order already.
fn sorted(input: Node, keys: Vec<SortKey>, limit: Option<usize>) -> Node {
    let operator = if !input.order.starts_with(&keys) {
        Operator::Sort { keys, limit }
    } else if limit.is_some() {
        Operator::Limit {
            skip: 0,
            fetch: limit,
        }
    } else {
        return input;
    };
    Kind::Operator(operator).keeping_columns_of(input)
}

fn types_of(schema: &Schema) -> impl Iterator<Item = DataType> {
    schema
        .fields()
        .iter()
        .map(|field| field.data_type().clone())
}

/// Columns of these `types`, under the logical plan's `names`.
fn named(names: &DFSchema, types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = names.fields().iter().zip(types);
    let fields = fields.map(|(field, data_type)| Field::new(field.name(), data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The columns of a logical plan, as a physical one has them.
fn schema_of(logical: &DFSchema) -> SchemaRef {
    named(logical, types_of(logical.as_arrow()))
}
