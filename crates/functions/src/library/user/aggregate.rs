//! An [`Aggregator`] as DataFusion runs it, and as it travels to executors.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{DataType, Field, FieldRef},
};
use datafusion_common::{Result as Computed, ScalarValue};
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use fatwood_shuffle::internal::{decode_value, encode_value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned, ser};

use super::shape::Shape;

/// The state of an aggregate function for one group.
/// `Session::register_aggregate` takes the state of an empty one, and has an example.
pub trait Aggregator: Record {
    /// The function's argument, or a tuple of several. A row with a null is left out, unless that
    /// argument is an `Option`.
    type Input: DeserializeOwned;
    /// The function's result.
    type Output: Serialize + DeserializeOwned;

    /// Takes one row.
    fn add(&mut self, input: Self::Input);

    /// Takes the state of other rows of the same group. Rows come in any order.
    fn merge(&mut self, other: Self);

    /// The result so far.
    fn finish(&self) -> Self::Output;
}

/// An [`Aggregator`], whatever its type.
pub struct UserAggregate {
    prototype: Arc<dyn Prototype>,
    signature: Signature,
}

/// An empty [`Group`] of any type, which is copied for each group of rows.
trait Prototype: Send + Sync {
    fn shape(&self) -> &Shape;

    fn result_type(&self) -> &DataType;

    /// The accumulator for a new group.
    fn start(&self) -> Box<dyn Accumulator>;

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Prototype>>>;
}

/// The accumulator of one group of rows.
#[derive(Clone, Serialize, Deserialize)]
struct Group<A> {
    shape: Shape,
    result: DataType,
    state: A,
}

impl UserAggregate {
    /// The aggregate function in which each group starts from the state `empty`.
    pub(super) fn of(shape: Shape, result: DataType, empty: impl Aggregator) -> Self {
        Self::new(Arc::new(Group {
            shape,
            result,
            state: empty,
        }))
    }

    fn new(prototype: Arc<dyn Prototype>) -> Self {
        Self {
            prototype,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    pub fn copy(&self) -> Self {
        Self::new(self.prototype.clone())
    }
}

impl<A: Aggregator> Prototype for Group<A> {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn result_type(&self) -> &DataType {
        &self.result
    }

    fn start(&self) -> Box<dyn Accumulator> {
        Box::new(self.clone())
    }

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Prototype>>> {
        Sealed::new(self, Codec::SelfDescribing)
    }
}

impl<A: Aggregator> Unseal<Arc<dyn Prototype>> for Group<A> {
    fn unseal(self) -> crate::Result<Arc<dyn Prototype>> {
        Ok(Arc::new(self))
    }
}

impl<A: Aggregator> Accumulator for Group<A> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Computed<()> {
        let inputs = self.shape.read(arguments, arguments[0].len())?;
        self.shape.guard(|| {
            for input in inputs.values {
                self.state.add(input);
            }
        })
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            let other = decode_value(state, Codec::SelfDescribing)
                .map_err(|cause| self.shape.failure(cause))?;
            self.shape.guard(|| self.state.merge(other))?;
        }
        Ok(())
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        let encoded = encode_value(&self.state, Codec::SelfDescribing)
            .map_err(|cause| self.shape.failure(cause))?;
        Ok(vec![ScalarValue::Binary(Some(encoded))])
    }

    fn evaluate(&mut self) -> Computed<ScalarValue> {
        let result = self.shape.guard(|| self.state.finish())?;
        let results = self.shape.write(&[result], &self.result)?;
        ScalarValue::try_from_array(&results, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

impl AggregateUDFImpl for UserAggregate {
    fn name(&self) -> &str {
        &self.prototype.shape().name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Computed<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(self.prototype.result_type().clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Computed<Vec<FieldRef>> {
        let name = format!("{}[state]", call.name);
        Ok(vec![Arc::new(Field::new(name, DataType::Binary, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        Ok(self.prototype.start())
    }
}

impl Serialize for UserAggregate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.prototype
            .seal()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for UserAggregate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sealed::<Arc<dyn Prototype>>::deserialize(deserializer)?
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
