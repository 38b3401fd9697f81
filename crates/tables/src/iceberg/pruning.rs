//! Ruling out data files by their partitions and their statistics.

use fatwood_formats::{Bounds, Comparison, Predicate, Value};

use super::{
    literal::Literal,
    manifests::Entry,
    metadata::PartitionSpec,
    transform::Transform,
    types::{Field, Primitive},
};

/// A predicate, prepared for the files of one partition spec.
pub(super) enum Pruner<'a> {
    All(Vec<Pruner<'a>>),
    Any(Vec<Pruner<'a>>),
    /// A condition on one column, which is tested on its statistics.
    Statistics {
        id: i32,
        column_type: Primitive,
        condition: &'a Predicate,
    },
    /// A condition on one of the values of a partition.
    Partition {
        position: usize,
        transform: Transform,
        value_type: Primitive,
        condition: Predicate,
    },
}

impl<'a> Pruner<'a> {
    pub fn new(predicate: &'a Predicate, columns: &[Field], spec: &PartitionSpec) -> Self {
        let each = |parts: &'a [Predicate]| {
            let parts = parts.iter().map(|part| Self::new(part, columns, spec));
            parts.collect()
        };
        let name = match predicate {
            Predicate::And(parts) => return Self::All(each(parts)),
            Predicate::Or(parts) => return Self::Any(each(parts)),
            Predicate::Compare(name, ..) | Predicate::In(name, _) | Predicate::IsNull(name) => name,
            _ => return Self::All(Vec::new()),
        };
        let column = columns.iter().find(|column| column.name == *name);
        let Some((column, column_type)) =
            column.and_then(|column| Some((column, column.primitive()?)))
        else {
            return Self::All(Vec::new());
        };

        let mut tests = Vec::new();
        for (position, field) in spec.fields.iter().enumerate() {
            if field.source_id == column.id
                && let Some(condition) = project(predicate, field.transform, column_type)
            {
                tests.push(Self::Partition {
                    position,
                    transform: field.transform,
                    value_type: field.transform.result_type(column_type),
                    condition,
                });
            }
        }
        tests.push(Self::Statistics {
            id: column.id,
            column_type,
            condition: predicate,
        });
        Self::All(tests)
    }

    /// False only if no row of `file` can pass the predicate.
    pub fn may_match(&self, file: &Entry) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.may_match(file)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(file)),
            Self::Statistics {
                id,
                column_type,
                condition,
            } => condition.may_match(&|_| file.bounds(*id, *column_type)),
            Self::Partition {
                position,
                transform,
                value_type,
                condition,
            } => {
                let value = file.partition.values[*position].as_ref();
                may_have_overflowed(value, *transform)
                    || condition.may_match(&|_| bounds_of_one(value, *value_type))
            }
        }
    }
}

/// The bounds of a single value, which may be null.
fn bounds_of_one(literal: Option<&Literal>, of_type: Primitive) -> Bounds {
    let value = literal.and_then(|literal| literal.to_value(of_type));
    let mut bounds = Bounds::between(value.clone(), value);
    bounds.nulls = Some(literal.is_none().into());
    bounds.rows = Some(1);
    bounds
}

/// Whether a partition value may be that of one of the least integers, which writers round down past the
/// least of all, so that it wraps around.
fn may_have_overflowed(value: Option<&Literal>, transform: Transform) -> bool {
    let (Some(Literal::Integer(value)), Transform::Truncate(width)) = (value, transform) else {
        return false;
    };
    let is_near = |max: i128| (max - i128::from(width)..=max).contains(value);
    is_near(i32::MAX.into()) || is_near(i64::MAX.into())
}

/// A condition on the partition value that holds wherever `condition` holds for a row. `None` if there is
/// none to speak of.
fn project(condition: &Predicate, transform: Transform, source: Primitive) -> Option<Predicate> {
    use Comparison::*;
    match transform {
        Transform::Identity => return Some(condition.clone()),
        Transform::Void | Transform::Unknown => return None,
        _ => {}
    }
    let keeps_order = !matches!(transform, Transform::Bucket(_));
    let projection = Projection { transform, source };

    Some(match condition {
        Predicate::IsNull(_) => condition.clone(),
        Predicate::Compare(name, Equal, value) => {
            Predicate::In(name.clone(), projection.partitions_of(value, 0)?)
        }
        Predicate::In(name, values) => {
            let mut partitions = Vec::new();
            for value in values {
                partitions.extend(projection.partitions_of(value, 0)?);
            }
            Predicate::In(name.clone(), partitions)
        }
        Predicate::Compare(name, comparison @ (Less | LessOrEqual), value) if keeps_order => {
            let step = if *comparison == Less { -1 } else { 0 };
            let last = projection.partitions_of(value, step)?.pop()?;
            Predicate::Compare(name.clone(), LessOrEqual, last)
        }
        Predicate::Compare(name, comparison @ (Greater | GreaterOrEqual), value) if keeps_order => {
            let step = if *comparison == Greater { 1 } else { 0 };
            let first = projection.partitions_of(value, step)?.into_iter().next()?;
            Predicate::Compare(name.clone(), GreaterOrEqual, first)
        }
        _ => return None,
    })
}

/// A transform of a column of the type `source`.
struct Projection {
    transform: Transform,
    source: Primitive,
}

impl Projection {
    /// The partition values, in ascending order, under which `value` may be stored. One that is stored as
    /// an integer is first moved by `step`, which turns `< 10` into `<= 9`.
    fn partitions_of(&self, value: &Value, step: i128) -> Option<Vec<Value>> {
        let mut literal = Literal::of_value(value)?;
        // A value of another type, such as a decimal of another scale, has other digits.
        if literal.to_value(self.source).as_ref() != Some(value) {
            return None;
        }
        if let Literal::Integer(number) = &mut literal {
            *number = number.checked_add(step)?;
        }

        let partition = self.transform.apply(&literal, self.source)?;
        let mut partitions = vec![partition.to_value(self.transform.result_type(self.source))?];
        // Up to its release 0.10, Iceberg put times before 1970 into the next period.
        if let Literal::Integer(period @ ..0) = partition
            && self.transform.is_period()
        {
            partitions.push(Value::Integer(period + 1));
        }
        Some(partitions)
    }
}
