//! A logical plan with the user's names for its columns, and the basic steps that build on one.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion_common::{Column, tree_node::TreeNode};
use datafusion_expr::{Expr, FetchType, Filter, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr};
use fatwood_formats::schema::Unit;
use fatwood_functions::{
    error::{Translate, suggest},
    semantics::Typed,
    types::declared,
};

use super::{Analyzer, projection::projection};
use crate::{Error, Result, logical::Step};

/// A plan, and those of its columns that a query can name. The plan may give other columns too.
#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<Attribute>,
}

/// A column as the user sees it.
#[derive(Clone)]
pub(crate) struct Attribute {
    /// The name as it is spelled.
    pub name: String,
    /// The name in lower case.
    pub folded: String,
    /// The names of the column's table, in lower case.
    pub qualifiers: Vec<String>,
    /// The column of the plan that holds the values.
    pub column: Column,
    pub data_type: DataType,
    pub visibility: Visibility,
    /// Whether the column comes from an input, and is text only because no record has a value.
    pub is_blank: bool,
    /// The unit of a column of the result. It is set only by [`Analyzer::with_units`].
    pub unit: Option<Unit>,
}

/// Which wildcards include a column, from the most visible to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Visibility {
    /// The column is part of the result, and `*` includes it.
    Shown,
    /// Only `table.*` includes the column, as with a key of a join that `USING` has merged.
    ByTable,
    /// No wildcard includes the column, as with `_file`.
    ByName,
}

impl Attribute {
    pub fn new(name: &str, column: Column, data_type: DataType) -> Self {
        Self {
            name: name.to_owned(),
            folded: name.to_lowercase(),
            qualifiers: Vec::new(),
            column,
            data_type,
            visibility: Visibility::Shown,
            is_blank: false,
            unit: None,
        }
    }

    /// An expression that reads the column.
    pub fn value(&self) -> Typed {
        Typed::new(Expr::Column(self.column.clone()), self.data_type.clone())
    }

    /// The column's name, and an expression that reads it.
    pub(super) fn named_value(&self) -> (String, Typed) {
        (self.name.clone(), self.value())
    }

    /// Whether the column is called `name`, in any case.
    pub fn is_named(&self, name: &str) -> bool {
        self.folded == name.to_lowercase()
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            folded: name.to_lowercase(),
            ..self.clone()
        }
    }

    /// The name as `table.column`, if the column has a table that a user could write.
    pub fn full_name(&self) -> String {
        match self
            .qualifiers
            .iter()
            .find(|table| !table.starts_with('\0'))
        {
            Some(table) => format!("{table}.{}", self.name),
            None => self.name.clone(),
        }
    }
}

impl Relation {
    /// Gives `names` to the columns of `plan`, in order.
    pub fn new(plan: LogicalPlan, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let columns = names.into_iter().zip(plan.schema().iter());
        let columns = columns.map(|(name, (table, field))| {
            Attribute::new(
                name.as_ref(),
                Column::from((table, field)),
                field.data_type().clone(),
            )
        });
        Self {
            columns: columns.collect(),
            plan: Arc::new(plan),
        }
    }

    /// Gives each column what the type at its position in `types` declares. A plan knows only the
    /// stored types.
    pub fn with_declared_types(mut self, types: impl IntoIterator<Item = DataType>) -> Self {
        for (column, data_type) in self.columns.iter_mut().zip(types) {
            column.data_type = declared::with_markers_of(&data_type, &column.data_type);
        }
        self
    }

    /// The columns of the result, which `*` stands for.
    pub fn shown(&self) -> impl Iterator<Item = &Attribute> {
        self.columns
            .iter()
            .filter(|column| column.visibility == Visibility::Shown)
    }

    pub fn shown_mut(&mut self) -> impl Iterator<Item = &mut Attribute> {
        self.columns
            .iter_mut()
            .filter(|column| column.visibility == Visibility::Shown)
    }

    /// The names of the shown columns.
    pub fn names(&self) -> Vec<String> {
        self.shown().map(|column| column.name.clone()).collect()
    }

    /// The schema of the result, in which a repeated name gets a suffix such as `_2`.
    pub fn schema(&self) -> SchemaRef {
        let names = fatwood_formats::schema::unique_names(self.names());
        let fields: Vec<_> = names
            .into_iter()
            .zip(self.shown())
            .map(|(name, column)| {
                Unit::mark(declared::column(name, &column.data_type), column.unit)
            })
            .collect();
        Arc::new(Schema::new(fields))
    }

    /// The one shown column that is called `name`, in any case.
    pub fn find(&self, name: &str) -> Result<&Attribute> {
        let folded = name.to_lowercase();
        let named: Vec<&Attribute> = self
            .shown()
            .filter(|column| column.folded == folded)
            .collect();
        match named[..] {
            [only] => Ok(only),
            [] => Err(Error::Plan(format!(
                "unknown column '{name}'{}",
                suggest(name, self.shown().map(|column| &*column.name))
            ))),
            ref several => Err(ambiguous(name, several)),
        }
    }

    /// Keeps the columns, and replaces the plan by what `build` makes of it.
    pub fn with_plan(
        self,
        build: impl FnOnce(LogicalPlanBuilder) -> datafusion_common::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        let plan = build(self.plan.into())
            .and_then(LogicalPlanBuilder::build)
            .planned()?;
        Ok(Self {
            plan: Arc::new(plan),
            ..self
        })
    }

    pub fn filter(self, condition: Typed) -> Result<Self> {
        let plan =
            LogicalPlan::Filter(Filter::try_new(condition.boolean()?.expr, self.plan).planned()?);
        Ok(Self {
            plan: Arc::new(plan),
            ..self
        })
    }

    /// Sorts the rows by `keys`, if there are any.
    pub fn sort(self, keys: Vec<SortExpr>) -> Self {
        if keys.is_empty() {
            return self;
        }
        let sort = Sort {
            expr: keys,
            input: self.plan,
            fetch: None,
        };
        Self {
            plan: Arc::new(LogicalPlan::Sort(sort)),
            ..self
        }
    }

    pub fn limit(self, skip: usize, fetch: Option<usize>) -> Result<Self> {
        // No input has this many rows, and the optimiser adds the two numbers in 64 bits.
        const ALL: usize = i64::MAX as usize / 2;
        self.with_plan(|plan| plan.limit(skip.min(ALL), fetch.filter(|fetch| *fetch < ALL)))
    }

    /// The last limit of a plan in which no step looks at more than one row at a time.
    pub fn streaming_limit(&self) -> Option<usize> {
        let has_subquery = |expr: &Expr| {
            let is_subquery = |part: &Expr| {
                Ok(matches!(
                    part,
                    Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)
                ))
            };
            expr.exists(is_subquery).unwrap_or(true)
        };
        let mut limit = None;
        let mut plan = &*self.plan;
        loop {
            match plan {
                _ if plan.expressions().iter().any(has_subquery) => return None,
                LogicalPlan::TableScan(_) => return limit,
                LogicalPlan::Limit(step)
                    if let Ok(FetchType::Literal(fetch)) = step.get_fetch_type() =>
                {
                    limit = limit.or(fetch);
                }
                LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {}
                LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) if limit.is_some() => {}
                _ => return None,
            }
            plan = plan.inputs()[0];
        }
    }

    /// Keeps only the shown columns, and removes repeated rows.
    pub fn distinct(self) -> Result<Self> {
        Typed::comparable_each(self.shown().map(Attribute::value))?;
        self.only_shown()?.with_plan(LogicalPlanBuilder::distinct)
    }

    /// Puts `step` on top of the plan.
    pub fn under(self, step: Step) -> Self {
        Self {
            plan: Arc::new(step.over(self.plan)),
            ..self
        }
    }

    /// Drops all but the shown columns, from the plan too.
    pub fn only_shown(self) -> Result<Self> {
        let shown = self.shown().cloned().collect();
        self.keep(shown)
    }

    /// Narrows the plan to `columns`. The plan gives a column once, even if it is listed twice.
    pub fn keep(self, columns: Vec<Attribute>) -> Result<Self> {
        let mut seen = HashSet::new();
        let kept: Vec<Column> = columns
            .iter()
            .map(|column| column.column.clone())
            .filter(|column| seen.insert(column.clone()))
            .collect();
        if kept == self.plan.schema().columns() {
            return Ok(Self { columns, ..self });
        }
        let plan = projection(kept.into_iter().map(Expr::Column).collect(), self.plan)?;
        Ok(Self {
            plan: Arc::new(plan),
            columns,
        })
    }

    /// Keeps the columns of these names, in this order.
    pub fn selecting(self, names: &[String]) -> Result<Self> {
        if self.names() == names {
            return Ok(self);
        }
        let columns = names
            .iter()
            .map(|name| self.find(name).cloned())
            .collect::<Result<_>>()?;
        self.keep(columns)
    }

    /// Makes `table` the only qualifier of the columns, or leaves them none if it is empty. If
    /// there are any `names`, the shown columns take them.
    pub fn alias(mut self, table: &str, names: &[String]) -> Result<Self> {
        if !names.is_empty() && names.len() != self.shown().count() {
            return Err(Error::Plan(format!(
                "{} names are given for the columns {}",
                names.len(),
                self.names().join(", ")
            )));
        }
        self.columns
            .retain(|column| column.visibility != Visibility::ByTable);
        for (column, name) in self.shown_mut().zip(names) {
            *column = column.renamed(name);
        }
        for column in &mut self.columns {
            column.qualifiers = if table.is_empty() {
                Vec::new()
            } else {
                vec![table.to_lowercase()]
            };
        }
        Ok(self)
    }
}

impl Analyzer {
    /// Has the plan compute `values` too, and gives a column for each. These are not added to
    /// `relation.columns`.
    pub(super) fn compute(
        &mut self,
        relation: &mut Relation,
        values: Vec<(String, Typed)>,
    ) -> Result<Vec<Attribute>> {
        let mut computed = Vec::new();
        let mut attributes = Vec::new();
        for (name, Typed { expr, data_type }) in values {
            let column = match expr {
                Expr::Column(column) => column,
                expr => {
                    let column = self.fresh(&name);
                    let expr = expr.unalias();
                    self.inherit(&column, &expr);
                    computed.push(expr.alias(&column.name));
                    column
                }
            };
            attributes.push(Attribute::new(&name, column, data_type));
        }

        if !computed.is_empty() {
            let mut exprs = column_exprs(&relation.plan);
            exprs.extend(computed);
            relation.plan = Arc::new(projection(exprs, relation.plan.clone())?);
        }
        Ok(attributes)
    }

    /// A relation of exactly these `values`, each under a fresh name in the plan.
    pub(super) fn project(
        &mut self,
        relation: Relation,
        values: Vec<(String, Typed)>,
    ) -> Result<Relation> {
        let mut names = Vec::new();
        let mut exprs = Vec::new();
        let mut types = Vec::new();
        for (name, Typed { expr, data_type }) in values {
            let column = self.fresh(&name);
            self.inherit(&column, &expr);
            names.push(name);
            exprs.push(expr.alias(column.name));
            types.push(data_type);
        }
        let plan = projection(exprs, relation.plan)?;
        Ok(Relation::new(plan, names).with_declared_types(types))
    }

    /// Makes the plan give one column for each shown column, in order, and nothing else.
    pub fn finish(&mut self, relation: Relation) -> Result<Relation> {
        let relation = relation.only_shown()?;
        if relation.plan.schema().fields().len() == relation.columns.len() {
            return Ok(relation);
        }
        let values = relation
            .columns
            .iter()
            .map(Attribute::named_value)
            .collect();
        self.project(relation, values)
    }

    /// Replaces the value of each shown column by what `change` gives for it.
    pub(super) fn replace(
        &mut self,
        mut relation: Relation,
        mut change: impl FnMut(&Attribute) -> Result<Typed>,
    ) -> Result<Relation> {
        let values = relation
            .shown()
            .map(|column| Ok((column.name.clone(), change(column)?)))
            .collect::<Result<_>>()?;
        let changed = self.compute(&mut relation, values)?;
        for (column, changed) in relation.shown_mut().zip(changed) {
            column.column = changed.column;
            column.data_type = changed.data_type;
            column.is_blank = false;
        }
        Ok(relation)
    }
}

/// The error for a name that could mean any of `columns`.
pub(super) fn ambiguous(name: &str, columns: &[&Attribute]) -> Error {
    let meanings: Vec<String> = columns.iter().map(|column| column.full_name()).collect();
    let advice = if meanings.iter().all(|meaning| *meaning == meanings[0]) {
        ", so give each side an alias"
    } else {
        ""
    };
    Error::Plan(format!(
        "the column '{name}' is ambiguous; it could be {}{advice}",
        meanings.join(" or ")
    ))
}

/// An expression for each column of `plan`, with which a projection passes them all on.
pub(super) fn column_exprs(plan: &LogicalPlan) -> Vec<Expr> {
    let columns = plan.schema().columns();
    columns.into_iter().map(Expr::Column).collect()
}
