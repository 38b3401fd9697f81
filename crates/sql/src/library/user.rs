//! Functions that a program writes in Rust, over serde types.

use std::{
    any::type_name,
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BooleanArray},
        compute::filter,
        datatypes::{DataType, Field, FieldRef, Fields},
    },
    common::{DataFusionError, Result as Computed, ScalarValue},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use fatwood_formats::{
    internal::{Code, typed},
    schema::convert,
};
use fatwood_shuffle::internal::{decode_value, encode_value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned, ser};

use super::{Over, arrays::picked_from};
use crate::{
    Error, Result,
    dataset::check_fit,
    semantics::{Kernel, Typed, structs},
    types::canonical::{self, Zone},
};

/// The state of an aggregate function for one group. [`Session::register_aggregate`](crate::Session::register_aggregate)
/// takes the state of an empty one.
pub trait Aggregator: Record {
    /// Its argument, or a tuple of several. A row with a null is left out, unless that argument is an `Option`.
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

type Plan = dyn Fn(Vec<Typed>, &Over, &Zone) -> Result<Typed> + Send + Sync;

#[derive(Clone)]
pub(crate) struct UserFunction {
    pub is_aggregate: bool,
    plan: Arc<Plan>,
}

/// The Arrow types of a function's Rust types.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shape {
    /// It differs from that of any function that had the same name before.
    name: String,
    parameters: Fields,
    is_tuple: bool,
    result: DataType,
}

impl UserFunction {
    pub fn scalar<S: Record, A: DeserializeOwned, R: Serialize + DeserializeOwned>(
        name: &str,
        state: S,
        function: impl Fn(&S, A) -> R + Send + Sync + 'static,
    ) -> Result<Self> {
        let state = Arc::new((Shape::of::<A, R>(name)?, state, Code::new(function)));
        let plan = move |arguments: Vec<Typed>, _: &Over, zone: &Zone| {
            let kernel =
                Kernel::with(&state.0.name, canonical::of(&state.0.result, zone), state.clone(), |state, call| {
                    let (shape, state, function) = &**state;
                    let (inputs, is_present) = shape.read::<A>(&call.arrays()?, call.rows)?;
                    let results = shape.write(
                        &inputs.into_iter().map(|input| function(state, input)).collect::<Vec<_>>(),
                        &call.result,
                    )?;
                    let mut next = 0..;
                    picked_from(
                        &results,
                        is_present.values().iter().map(|is_present| if is_present { next.next() } else { None }),
                    )
                });
            Ok(kernel.call(state.0.check(arguments)?))
        };
        Ok(Self { is_aggregate: false, plan: Arc::new(plan) })
    }

    pub fn aggregate<A: Aggregator>(name: &str, empty: A) -> Result<Self> {
        let shape = Shape::of::<A::Input, A::Output>(name)?;
        let plan = move |arguments: Vec<Typed>, over: &Over, zone: &Zone| {
            let result = canonical::of(&shape.result, zone);
            let start = Group { shape: shape.clone(), result: result.clone(), state: empty.clone() };
            let function = Arc::new(AggregateUDF::from(UserAggregate::new(Arc::new(start))));
            Ok(over.apply(function.into(), shape.check(arguments)?, result))
        };
        Ok(Self { is_aggregate: true, plan: Arc::new(plan) })
    }

    pub fn call(&self, arguments: Vec<Typed>, over: &Over, zone: &Zone) -> Result<Typed> {
        if over.is_distinct && self.is_aggregate {
            return Err(Error::Plan("not supported: DISTINCT in an aggregate that is written in Rust".into()));
        }
        (self.plan)(arguments, over, zone)
    }
}

impl Shape {
    fn of<A: DeserializeOwned, R: DeserializeOwned>(name: &str) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let unknown = |rust: &str| {
            Error::Plan(format!("the function {name}: {rust} has no SQL type; use a String for a date or a decimal"))
        };
        let input = typed::row_type::field::<A>().ok_or_else(|| unknown(type_name::<A>()))?;
        let result = typed::row_type::declared::<R>().ok_or_else(|| unknown(type_name::<R>()))?;
        let (parameters, is_tuple) = match input.data_type() {
            DataType::Struct(fields) if fields.first().is_some_and(|first| first.name() == "0") => {
                (fields.clone(), true)
            }
            _ => ([input].into(), false),
        };
        Ok(Self { name: format!("{name}#{}", NEXT.fetch_add(1, Relaxed)), parameters, is_tuple, result })
    }

    fn check(&self, arguments: Vec<Typed>) -> Result<Vec<Typed>> {
        let name = self.name.split('#').next().unwrap_or_default();
        if arguments.len() != self.parameters.len() {
            return Err(Error::Plan(format!("{name} takes {} arguments", self.parameters.len())));
        }
        for ((argument, parameter), number) in arguments.iter().zip(&self.parameters).zip(1..) {
            check_fit(&argument.data_type, parameter.data_type(), &format!("argument {number} of {name}"))?;
        }
        Ok(arguments)
    }

    /// The inputs of the rows that have all that is not optional, and which rows those are.
    fn read<A: DeserializeOwned>(&self, arguments: &[ArrayRef], rows: usize) -> Computed<(Vec<A>, BooleanArray)> {
        let needed = arguments.iter().zip(&self.parameters).filter(|(_, parameter)| !parameter.is_nullable());
        let nulls: Vec<_> = needed.filter_map(|(values, _)| values.logical_nulls()).collect();
        let is_present =
            BooleanArray::from((0..rows).map(|row| nulls.iter().all(|nulls| nulls.is_valid(row))).collect::<Vec<_>>());
        let column = |(values, parameter): (&ArrayRef, &FieldRef)| {
            typed::fitted(&filter(values, &is_present)?, parameter.data_type()).map_err(|cause| self.failure(cause))
        };
        let mut columns = arguments.iter().zip(&self.parameters).map(column).collect::<Computed<Vec<_>>>()?;
        let tuples = DataType::Struct(
            columns
                .iter()
                .zip(0..)
                .map(|(values, position)| Field::new(position.to_string(), values.data_type().clone(), true))
                .collect(),
        );
        let inputs =
            if self.is_tuple { structs(&tuples, columns, None, is_present.true_count())? } else { columns.remove(0) };
        Ok((typed::values(&inputs).map_err(|cause| self.failure(cause))?, is_present))
    }

    fn write<R: Serialize>(&self, results: &[R], to: &DataType) -> Computed<ArrayRef> {
        convert(&typed::array(results, &self.result).map_err(|cause| self.failure(cause))?, to)
            .map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: impl fmt::Display) -> DataFusionError {
        DataFusionError::Execution(format!("the function {}: {cause}", self.name.split('#').next().unwrap_or_default()))
    }
}

/// An [`Aggregator`], whatever its type.
pub(crate) struct UserAggregate(Arc<dyn Start>, Signature);

trait Start: Send + Sync {
    fn shape(&self) -> (&Shape, &DataType);

    fn start(&self) -> Box<dyn Accumulator>;

    fn seal(&self) -> fatwood_core::Result<Sealed<Arc<dyn Start>>>;
}

#[derive(Clone, Serialize, Deserialize)]
struct Group<A> {
    shape: Shape,
    result: DataType,
    state: A,
}

impl UserAggregate {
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

    fn seal(&self) -> fatwood_core::Result<Sealed<Arc<dyn Start>>> {
        Sealed::new(self, Codec::SelfDescribing)
    }
}

impl<A: Aggregator> Unseal<Arc<dyn Start>> for Group<A> {
    fn unseal(self) -> fatwood_core::Result<Arc<dyn Start>> {
        Ok(Arc::new(self))
    }
}

impl<A: Aggregator> Accumulator for Group<A> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Computed<()> {
        self.shape.read(arguments, arguments[0].len())?.0.into_iter().for_each(|input| self.state.add(input));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        for state in states[0].as_binary::<i32>().iter().flatten() {
            self.state.merge(decode_value(state, Codec::SelfDescribing).map_err(|cause| self.shape.failure(cause))?);
        }
        Ok(())
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(
            encode_value(&self.state, Codec::SelfDescribing).map_err(|cause| self.shape.failure(cause))?,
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
        Ok(vec![Arc::new(Field::new(format!("{}[state]", call.name), DataType::Binary, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        Ok(self.0.start())
    }
}

impl Serialize for UserAggregate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.seal().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for UserAggregate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sealed::<Arc<dyn Start>>::deserialize(deserializer)?.open().map(Self::new).map_err(de::Error::custom)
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
