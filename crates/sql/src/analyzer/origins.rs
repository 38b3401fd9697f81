//! Where a column comes from, and what follows from that: which DataFrame may call it its own, how
//! its text compares, and what unit its numbers have.

use datafusion_common::Column;
use datafusion_expr::{Expr, Operator};
use fatwood_formats::schema::Unit;
use fatwood_functions::{
    semantics::{TextLength, Typed},
    types::{STRING, declared},
};

use super::{Analyzer, Attribute, Relation};
use crate::{Result, plan::Origin};

/// What is known of a column beside its type.
#[derive(Clone, Copy, Default)]
pub(super) struct Provenance {
    origin: Option<Origin>,
    /// The length of a table's `CHAR(n)`.
    fixed_length: Option<usize>,
    /// The unit that an input's amounts were written with.
    unit: Option<Unit>,
}

impl Analyzer {
    pub fn origin(&self, column: &Attribute) -> Option<Origin> {
        self.provenance.get(&column.column)?.origin
    }

    /// Records the origin of `column`, unless it has one already.
    pub(super) fn note_origin(&mut self, column: &Attribute, origin: Origin) {
        self.provenance
            .entry(column.column.clone())
            .or_default()
            .origin
            .get_or_insert(origin);
    }

    /// Gives each shown column of `rows` the origin at its position, where there is one.
    pub(super) fn restore_origins(&mut self, rows: &Relation, origins: &[Option<Origin>]) {
        for (column, origin) in rows.shown().zip(origins) {
            if let Some(origin) = origin {
                self.note_origin(column, *origin);
            }
        }
    }

    /// Applies a `step` that keeps the positions of the columns of `rows`. For a Spark client they
    /// also keep their origins, so that `first.union(second).select(first.id)` finds its column.
    pub(super) fn keeping_origins(
        &mut self,
        rows: Relation,
        step: impl FnOnce(&mut Self, Relation) -> Result<Relation>,
    ) -> Result<Relation> {
        let origins = Vec::from_iter(rows.shown().map(|column| self.origin(column)));
        let result = step(self, rows)?;
        if self.environment.is_spark_client {
            self.restore_origins(&result, &origins);
        }
        Ok(result)
    }

    pub(super) fn unit(&self, column: &Attribute) -> Option<Unit> {
        self.provenance.get(&column.column)?.unit
    }

    pub(super) fn note_unit(&mut self, column: &Attribute, unit: Option<Unit>) {
        if unit.is_some() || self.unit(column).is_some() {
            self.provenance
                .entry(column.column.clone())
                .or_default()
                .unit = unit;
        }
    }

    /// Gives a unit to each column of `rows` that is an input's column with one, and has only been
    /// passed on.
    pub fn with_units(&self, mut rows: Relation) -> Relation {
        for column in &mut rows.columns {
            column.unit = self.unit(column);
        }
        rows
    }

    /// Notes that `column` has the values of `source`, if that is a column too.
    pub(super) fn inherit(&mut self, column: &Column, source: &Expr) {
        if let Some(known) = source
            .try_as_col()
            .and_then(|source| self.provenance.get(source))
        {
            self.provenance.insert(column.clone(), *known);
        }
    }

    /// Pads each `CHAR(n)` column in the `rows` of a table with this `schema`, and records its
    /// length.
    pub(super) fn with_fixed_lengths(&mut self, rows: Relation, schema: &str) -> Result<Relation> {
        if !schema.contains("CHAR(") {
            return Ok(rows);
        }
        let fields = fatwood_formats::schema::parse(schema)?;
        let type_of = |column: &Attribute| {
            fields
                .iter()
                .find(|field| column.is_named(field.name()))
                .map(declared::type_of)
        };
        let rows = self.replace(rows, |column| match type_of(column) {
            Some(declared) => Ok(column.value().padded_to(&declared)),
            None => Ok(column.value()),
        })?;

        for column in rows.shown() {
            if let Some(TextLength {
                characters,
                is_fixed: true,
            }) = type_of(column).as_ref().and_then(TextLength::of)
            {
                self.provenance
                    .entry(column.column.clone())
                    .or_default()
                    .fixed_length = Some(characters);
            }
        }
        Ok(rows)
    }

    /// Pads the operands of a comparison to one length, if one is a `CHAR(n)` column and each other
    /// is such a column or a literal.
    pub(super) fn padded_alike(&self, operands: Vec<Typed>) -> Result<Vec<Typed>> {
        let fixed_length = |operand: &Typed| match &operand.expr {
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => {
                self.provenance.get(column)?.fixed_length
            }
            _ => None,
        };
        let length = |operand: &Typed| match operand.expr.as_literal() {
            Some(value) if value.is_null() => Some(0),
            Some(_) => operand.as_text().map(|text| text.chars().count()),
            None => fixed_length(operand),
        };
        if operands
            .iter()
            .all(|operand| fixed_length(operand).is_none())
        {
            return Ok(operands);
        }
        let Some(lengths) = operands.iter().map(length).collect::<Option<Vec<usize>>>() else {
            return Ok(operands);
        };

        let longest = lengths.iter().copied().max().unwrap_or(0);
        let padded = |(operand, length): (Typed, usize)| {
            if length == longest || operand.data_type != STRING {
                return Ok(operand);
            }
            self.call_context()
                .call("rpad", [operand, Typed::literal(longest as i64)])
        };
        operands.into_iter().zip(lengths).map(padded).collect()
    }

    /// `left` and `right` compared, with the padding that a `CHAR(n)` calls for.
    pub(super) fn compare(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let [left, right] = self
            .padded_alike(vec![left, right])?
            .try_into()
            .expect("there are two");
        left.compare(operator, right)
    }
}
