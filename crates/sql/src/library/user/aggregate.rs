//! An [`Aggregator`] as DataFusion runs it, and as it travels to executors.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{DataType, Field, FieldRef},
    },
    common::{Result as Computed, ScalarValue},
    logical_expr::{
        Accumulator, AggregateUDFImpl, Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use fatwood_shuffle::internal::{decode_value, encode_value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned, ser};

use super::shape::Shape;

/// The state of an aggregate function for one group.
/// [`Session::register_aggregate`](crate::Session::register_aggregate) takes the state of an empty
/// one.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Product(i64);
///
/// impl Aggregator for Product {
///     type Input = i64;
///     type Output = i64;
///
///     fn add(&mut self, factor: i64) {
///         self.0 *= factor;
///     }
///
///     fn merge(&mut self, other: Self) {
///         self.0 *= other.0;
///     }
///
///     fn finish(&self) -> i64 {
///         self.0
///     }
/// }
///
/// let session = Session::local()?;
/// session.register_aggregate("product", Product(1))?;
/// assert_eq!(session.sql("SELECT product(id) FROM range(1, 5)")?.collect()?[0].get::<i64>(0)?, 24);
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
pub trait Aggregator: Record {
    /// Its argument, or a tuple of several. A row with a null is left out, unless that argument is
    /// an `Option`.
    type Input: DeserializeOwned;
    /// Its result.
    type Output: Serialize + DeserializeOwned;

    /// Takes one row.
    fn add(&mut self, input: Self::Input);

    /// Takes the state of other rows of the same group. Rows come in any order.
    fn merge(&mut self, other: Self);

    /// The result so far.
    fn finish(&self) -> Self::Output;
}

/// An [`Aggregator`], whatever its type.
pub(crate) struct UserAggregate(Arc<dyn Start>, Signature);

trait Start: Send + Sync {
    fn shape(&self) -> (&Shape, &DataType);

    fn start(&self) -> Box<dyn Accumulator>;

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Start>>>;
}

#[derive(Clone, Serialize, Deserialize)]
struct Group<A> {
    shape: Shape,
    result: DataType,
    state: A,
}

impl UserAggregate {
    pub(super) fn of(shape: Shape, result: DataType, empty: impl Aggregator) -> Self {
        Self::new(Arc::new(Group {
            shape,
            result,
            state: empty,
        }))
    }

    fn new(start: Arc<dyn Start>) -> Self {
        Self(start, Signature::user_defined(Volatility::Immutable))
    }

    pub fn copy(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<A: Aggregator> Start for Group<A> {
    fn shape(&self) -> (&Shape, &DataType) {
        (&self.shape, &self.result)
    }

    fn start(&self) -> Box<dyn Accumulator> {
        Box::new(self.clone())
    }

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Start>>> {
        Sealed::new(self, Codec::SelfDescribing)
    }
}

impl<A: Aggregator> Unseal<Arc<dyn Start>> for Group<A> {
    fn unseal(self) -> crate::Result<Arc<dyn Start>> {
        Ok(Arc::new(self))
    }
}

impl<A: Aggregator> Accumulator for Group<A> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Computed<()> {
        self.shape
            .read(arguments, arguments[0].len())?
            .0
            .into_iter()
            .for_each(|input| self.state.add(input));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            self.state.merge(
                decode_value(state, Codec::SelfDescribing)
                    .map_err(|cause| self.shape.failure(cause))?,
            );
        }
        Ok(())
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(
            encode_value(&self.state, Codec::SelfDescribing)
                .map_err(|cause| self.shape.failure(cause))?,
        ))])
    }

    fn evaluate(&mut self) -> Computed<ScalarValue> {
        ScalarValue::try_from_array(&self.shape.write(&[self.state.finish()], &self.result)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

impl AggregateUDFImpl for UserAggregate {
    fn name(&self) -> &str {
        &self.0.shape().0.name
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn coerce_types(&self, types: &[DataType]) -> Computed<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(self.0.shape().1.clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Computed<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[state]", call.name),
            DataType::Binary,
            true,
        ))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        Ok(self.0.start())
    }
}

impl Serialize for UserAggregate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0
            .seal()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for UserAggregate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sealed::<Arc<dyn Start>>::deserialize(deserializer)?
            .open()
            .map(Self::new)
            .map_err(de::Error::custom)
    }
}

impl PartialEq for UserAggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for UserAggregate {}

impl Hash for UserAggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for UserAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl<A> fmt::Debug for Group<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shape.name)
    }
}
