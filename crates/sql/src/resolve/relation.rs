//! A plan, with what its columns are called.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::{DataType, Schema, SchemaRef},
    common::Column,
    logical_expr::{Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, Sort, SortExpr},
};

use super::Resolver;
use crate::{
    Error, Result,
    error::{Translate, suggest},
    plan::Step,
    semantics::Typed,
    types::canonical::declared,
};

#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<Attribute>,
}

#[derive(Clone)]
pub(crate) struct Attribute {
    /// As it is spelled, and in lower case.
    pub name: String,
    pub folded: String,
    /// The names of its table, in lower case.
    pub qualifiers: Vec<String>,
    pub column: Column,
    pub data_type: DataType,
    pub reach: Reach,
    /// Whether it is an input's, and is text only because no record has a value in it.
    pub is_blank: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Shown,
    /// Only `table.*` includes it, as the second of two columns that `USING` has merged.
    ByTable,
    /// No `*` does, as with `_file`.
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
            reach: Reach::Shown,
            is_blank: false,
        }
    }

    pub fn value(&self) -> Typed {
        Typed::new(Expr::Column(self.column.clone()), self.data_type.clone())
    }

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

    pub fn full_name(&self) -> String {
        self.qualifiers
            .iter()
            .find(|table| !table.starts_with('\0'))
            .map_or(self.name.clone(), |table| format!("{table}.{}", self.name))
    }
}

impl Relation {
    /// `plan` has a column for each of `names`, in order.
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

    /// With what each of `types` declares of the column in its place. A plan knows only their
    /// stored types.
    pub fn declaring(mut self, types: impl IntoIterator<Item = DataType>) -> Self {
        for (column, data_type) in self.columns.iter_mut().zip(types) {
            column.data_type = declared::with_markers_of(&data_type, &column.data_type);
        }
        self
    }

    pub fn shown(&self) -> impl Iterator<Item = &Attribute> {
        self.columns
            .iter()
            .filter(|column| column.reach == Reach::Shown)
    }

    pub fn shown_mut(&mut self) -> impl Iterator<Item = &mut Attribute> {
        self.columns
            .iter_mut()
            .filter(|column| column.reach == Reach::Shown)
    }

    pub fn names(&self) -> Vec<String> {
        self.shown().map(|column| column.name.clone()).collect()
    }

    /// Of its results, in which a repeated name gets `_2`.
    pub fn schema(&self) -> SchemaRef {
        let fields = fatwood_formats::schema::unique_names(self.names())
            .into_iter()
            .zip(self.shown());
        Arc::new(Schema::new(Vec::from_iter(fields.map(|(name, column)| {
            declared::column(name, &column.data_type)
        }))))
    }

    pub fn find(&self, name: &str) -> Result<&Attribute> {
        let folded = name.to_lowercase();
        match self
            .shown()
            .filter(|column| column.folded == folded)
            .collect::<Vec<_>>()[..]
        {
            [only] => Ok(only),
            [] => Err(Error::Plan(format!(
                "unknown column '{name}'{}",
                suggest(name, self.shown().map(|column| &*column.name))
            ))),
            ref several => Err(ambiguous(name, several)),
        }
    }

    /// The same columns, from a plan that is built on this one.
    pub fn with_plan(
        self,
        build: impl FnOnce(LogicalPlanBuilder) -> datafusion::common::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self {
            plan: Arc::new(
                build(self.plan.into())
                    .and_then(LogicalPlanBuilder::build)
                    .planned()?,
            ),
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

    pub fn sort(self, expr: Vec<SortExpr>) -> Self {
        if expr.is_empty() {
            self
        } else {
            Self {
                plan: Arc::new(LogicalPlan::Sort(Sort {
                    expr,
                    input: self.plan,
                    fetch: None,
                })),
                ..self
            }
        }
    }

    pub fn limit(self, skip: usize, fetch: Option<usize>) -> Result<Self> {
        // No input has this many rows, and a plan could not encode the number.
        const ALL: usize = i64::MAX as usize / 2;
        if u32::try_from(skip).is_err() {
            return Err(Error::Plan(format!(
                "not supported: an OFFSET above {}",
                u32::MAX
            )));
        }
        self.with_plan(|plan| plan.limit(skip, fetch.filter(|fetch| *fetch < ALL)))
    }

    pub fn distinct(self) -> Result<Self> {
        Typed::comparable_each(self.shown().map(Attribute::value))?;
        self.only_shown()?.with_plan(LogicalPlanBuilder::distinct)
    }

    pub fn under(self, step: Step) -> Self {
        Self {
            plan: Arc::new(step.over(self.plan)),
            ..self
        }
    }

    pub fn only_shown(self) -> Result<Self> {
        let shown = self.shown().cloned().collect();
        self.keep(shown)
    }

    /// With a plan that gives these columns and no others. One that is listed twice is given once.
    pub fn keep(self, columns: Vec<Attribute>) -> Result<Self> {
        let mut seen = std::collections::HashSet::new();
        let kept: Vec<Column> = columns
            .iter()
            .map(|column| column.column.clone())
            .filter(|column| seen.insert(column.clone()))
            .collect();
        if kept == self.plan.schema().columns() {
            return Ok(Self { columns, ..self });
        }
        let plan = Projection::try_new(kept.into_iter().map(Expr::Column).collect(), self.plan)
            .planned()?;
        Ok(Self {
            plan: Arc::new(LogicalPlan::Projection(plan)),
            columns,
        })
    }

    /// Exactly the columns of these names.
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

    /// Under one table's name, and perhaps with other names for its columns.
    pub fn alias(mut self, table: &str, names: &[String]) -> Result<Self> {
        if !names.is_empty() && names.len() != self.shown().count() {
            return Err(Error::Plan(format!(
                "{} names are given for the columns {}",
                names.len(),
                self.names().join(", ")
            )));
        }
        self.columns.retain(|column| column.reach != Reach::ByTable);
        self.shown_mut()
            .zip(names)
            .for_each(|(column, name)| *column = column.renamed(name));
        self.columns.iter_mut().for_each(|column| {
            column.qualifiers = Vec::from_iter((!table.is_empty()).then(|| table.to_lowercase()))
        });
        Ok(self)
    }
}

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

impl Resolver {
    /// Has the plan compute `values` too, and gives their columns. They are not added to the
    /// relation's.
    pub fn compute(
        &mut self,
        relation: &mut Relation,
        values: Vec<(String, Typed)>,
    ) -> Result<Vec<Attribute>> {
        let mut computed = Vec::new();
        let attribute = |(name, Typed { expr, data_type }): (String, Typed)| match expr {
            Expr::Column(column) => Attribute::new(&name, column, data_type),
            expr => {
                let column = self.fresh(&name);
                let expr = expr.unalias();
                self.inherit(&column, &expr);
                computed.push(expr.alias(&column.name));
                Attribute::new(&name, column, data_type)
            }
        };
        let attributes = values.into_iter().map(attribute).collect();
        if !computed.is_empty() {
            let all = relation
                .plan
                .schema()
                .columns()
                .into_iter()
                .map(Expr::Column)
                .chain(computed);
            relation.plan = Arc::new(LogicalPlan::Projection(
                Projection::try_new(all.collect(), relation.plan.clone()).planned()?,
            ));
        }
        Ok(attributes)
    }

    /// Exactly these columns, each under a new name in the plan.
    pub fn project(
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
        let plan = LogicalPlan::Projection(Projection::try_new(exprs, relation.plan).planned()?);
        Ok(Relation::new(plan, names).declaring(types))
    }

    /// With a plan that gives each shown column once, in order, and nothing else.
    pub fn finish(&mut self, relation: Relation) -> Result<Relation> {
        let relation = relation.only_shown()?;
        if relation.plan.schema().fields().len() == relation.columns.len() {
            return Ok(relation);
        }
        let values = relation
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.value()))
            .collect();
        self.project(relation, values)
    }

    /// Each shown column as `change` leaves it.
    pub fn replace(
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
            (column.column, column.data_type, column.is_blank) =
                (changed.column, changed.data_type, false);
        }
        Ok(relation)
    }
}
