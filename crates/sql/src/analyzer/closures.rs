//! The steps that call a closure of the program.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_common::DFSchema;
use fatwood_functions::{error::Translate, types};

use super::{Analyzer, Relation};
use crate::{
    Result,
    environment::{Chooser, Transform},
    logical::Step,
};

impl Analyzer {
    /// Computes the columns that `choose` picks. Repeated names are numbered before it sees them.
    pub(super) fn choose_columns(
        &mut self,
        mut rows: Relation,
        choose: &Chooser,
    ) -> Result<Relation> {
        let schema = rows.schema();
        for (column, field) in rows.shown_mut().zip(schema.fields()) {
            *column = column.renamed(field.name());
        }
        self.aggregation(rows, &choose(&schema)?)
    }

    /// What `transform` makes of the batches of `rows`, in their order. The result has the columns
    /// of `schema`, or else those of `rows`.
    pub(super) fn transform_batches(
        &mut self,
        rows: Relation,
        transform: &Transform,
        schema: Option<&SchemaRef>,
    ) -> Result<Relation> {
        let input_schema = rows.schema();
        let output_schema = match schema {
            Some(schema) => {
                let fields = types::columns(schema.fields(), &self.environment.settings.zone);
                Arc::new(Schema::new(fields))
            }
            None => input_schema.clone(),
        };
        let schema = schema.unwrap_or(&input_schema).clone();
        let input = self.finish(rows)?;
        let planned = DFSchema::try_from(self.planned_schema(&schema)).planned()?;

        let transform = transform.clone();
        let pipeline = move |batches: &_| transform(batches, &input_schema, &output_schema);
        let plan = Step::Typed(Arc::new(pipeline), Arc::new(planned)).over(input.plan);
        Ok(self.relation_of(plan, &schema))
    }
}
