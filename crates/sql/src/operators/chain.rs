//! Filters and projections that follow each other, as one operator.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{AsArray, RecordBatch},
        compute::FilterBuilder,
        datatypes::{Schema, SchemaRef},
    },
    common::Result,
    physical_expr::{PhysicalExpr, expressions::Column},
    physical_plan::{ExecutionPlan, filter::FilterExec, projection::ProjectionExec},
};
use serde::{Deserialize, Serialize};

use super::{Batches, Node, coalesce::coalesced};
#[cfg(feature = "codegen")]
use crate::codegen::Segments;
use crate::run::{batch, evaluate};

/// The setting `codegen`: when filters and projections are compiled to native code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codegen {
    /// Never compile.
    Off,
    /// Use compiled code where it measures faster.
    On,
    /// Use compiled code from the first row on, for tests and measurements.
    Always,
}

/// One projection or one filter. With a filter, the values are bare columns.
#[derive(Clone)]
pub(crate) struct Step {
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    pub values: Vec<Arc<dyn PhysicalExpr>>,
    #[cfg_attr(not(feature = "codegen"), expect(dead_code))]
    pub input: SchemaRef,
    pub output: SchemaRef,
}

/// Steps that run one after another on each batch, as native code or with vectorised kernels.
#[derive(Clone)]
pub(crate) struct Chain {
    steps: Vec<Step>,
    #[cfg(feature = "codegen")]
    segments: Arc<Segments>,
}

impl Codegen {
    pub const DEFAULT: Self = if cfg!(feature = "codegen") {
        Self::On
    } else {
        Self::Off
    };

    pub const fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Always => "always",
        }
    }

    /// Parses a value of the setting. The error says what to give instead.
    pub fn named(name: &str) -> Result<Self, &'static str> {
        if matches!(name, "off" | "false") {
            return Ok(Self::Off);
        }
        if Self::DEFAULT == Self::Off {
            return Err("off, since this program was built without the feature 'codegen'");
        }
        match name {
            "on" | "true" => Ok(Self::On),
            "always" => Ok(Self::Always),
            _ => Err("on, off or always"),
        }
    }
}

impl Step {
    /// The steps that end in `node`, in the order in which they run, and their input.
    pub fn chain(mut node: &Node) -> Option<(Vec<Self>, &Node)> {
        let mut steps = Vec::new();
        while let Some(step) = Self::of(node) {
            steps.push(step);
            node = node.children()[0];
        }
        steps.reverse();
        (!steps.is_empty()).then_some((steps, node))
    }

    /// The step for `node`, if that is a projection or a filter without a limit.
    pub fn of(node: &Node) -> Option<Self> {
        let input = node.children().first()?.schema();
        let output = node.schema();
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let values = projection
                .expr()
                .iter()
                .map(|value| value.expr.clone())
                .collect();
            return Some(Self {
                filter: None,
                values,
                input,
                output,
            });
        }

        let filter = node
            .downcast_ref::<FilterExec>()
            .filter(|filter| filter.fetch().is_none())?;
        let kept_columns = match filter.projection().as_deref() {
            Some(columns) => columns.to_vec(),
            None => (0..input.fields().len()).collect(),
        };
        let values = kept_columns
            .into_iter()
            .map(|column| Arc::new(Column::new(input.field(column).name(), column)) as _);
        Some(Self {
            filter: Some(filter.predicate().clone()),
            values: values.collect(),
            input,
            output,
        })
    }

    /// A projection that computes `values`, each as a nullable column.
    pub fn values(values: Vec<Arc<dyn PhysicalExpr>>, input: SchemaRef) -> Result<Self> {
        let mut fields = Vec::new();
        for value in &values {
            let field = value.return_field(&input)?;
            fields.push(field.as_ref().clone().with_nullable(true));
        }
        let output = Arc::new(Schema::new(fields));
        Ok(Self {
            filter: None,
            values,
            input,
            output,
        })
    }

    /// Runs `steps` on `rows` with the vectorised kernels.
    pub fn interpret(steps: &[Self], rows: RecordBatch) -> Result<RecordBatch> {
        steps.iter().try_fold(rows, |rows, step| step.apply(&rows))
    }

    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut count = rows.num_rows();
        if count == 0 {
            return Ok(RecordBatch::new_empty(self.output.clone()));
        }
        let mut columns = evaluate(&self.values, rows)?;
        if let Some(passes) = evaluate(&self.filter, rows)?.pop()
            && passes.as_boolean().true_count() < count
        {
            let mut builder = FilterBuilder::new(passes.as_boolean());
            if columns.len() > 1 {
                builder = builder.optimize();
            }
            let predicate = builder.build();
            columns = columns
                .iter()
                .map(|column| predicate.filter(column))
                .collect::<Result<_, _>>()?;
            count = predicate.count();
        }
        batch(&self.output, columns, count)
    }
}

impl Chain {
    /// Runs the chain on each batch of `input`, and joins the small batches that filters leave.
    pub(super) fn over(self: Arc<Self>, input: Batches) -> Batches {
        let has_filter = self.steps.iter().any(|step| step.filter.is_some());
        let output = input.map(move |rows| self.apply(rows?));
        if has_filter {
            coalesced(output)
        } else {
            Box::new(output)
        }
    }
}

#[cfg(feature = "codegen")]
impl Chain {
    pub fn new(steps: Vec<Step>, codegen: Codegen) -> Self {
        Self {
            steps,
            segments: Arc::new(Segments::new(codegen)),
        }
    }

    /// Makes this chain share the compiled code of `other`, which is its copy in another task.
    pub(super) fn sharing(self, other: &Self) -> Self {
        Self {
            segments: other.segments.clone(),
            ..self
        }
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        self.segments.apply(&self.steps, rows)
    }

    /// For each step, whether it will be compiled once that pays.
    pub fn compilable(&self) -> Vec<bool> {
        self.segments.covered(&self.steps)
    }

    /// Whether any step is running as native code.
    pub(super) fn is_compiled(&self) -> bool {
        self.segments.is_compiled()
    }
}

#[cfg(not(feature = "codegen"))]
impl Chain {
    pub fn new(steps: Vec<Step>, _: Codegen) -> Self {
        Self { steps }
    }

    pub(super) fn sharing(self, _: &Self) -> Self {
        self
    }

    pub(super) fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Step::interpret(&self.steps, rows)
    }

    pub fn compilable(&self) -> Vec<bool> {
        vec![false; self.steps.len()]
    }

    pub(super) fn is_compiled(&self) -> bool {
        false
    }
}
