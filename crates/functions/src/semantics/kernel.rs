//! Functions of our own, as DataFusion calls them and as they travel to executors.

use std::{
    any::Any,
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::{
    array::{Array, ArrayRef, AsArray, Datum, ListArray, Scalar, UInt32Array, new_null_array},
    compute::{concat, take},
    datatypes::DataType,
};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use fatwood_formats::internal::Function;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Typed, arithmetic, with_one_nan};
use crate::types::stored;

/// A scalar function of our own, which computes an array from arrays.
///
/// Kernels are compared and hashed by their `Traits` alone, so two with equal traits must compute
/// the same.
pub struct Kernel {
    traits: Traits,
    body: Arc<dyn Body>,
    signature: Signature,
    /// The number of the next row. Its low [`Self::ROW_BITS`] bits are the row's place in its
    /// partition, and the others are the partition.
    next_row: AtomicU64,
}

/// All that identifies a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Traits {
    name: String,
    /// The declared types of the arguments that the kernel was called with.
    parameters: Vec<DataType>,
    result: DataType,
    is_volatile: bool,
    /// Whether a row that fails is to be null.
    is_try: bool,
}

/// One batch of arguments.
pub struct Call {
    /// The arguments, each with a value for every row or one value for all.
    pub arguments: Vec<ArrayRef>,
    pub rows: usize,
    /// The stored type of the array to return.
    pub result: DataType,
    /// Whether a row that fails is to be null.
    pub is_try: bool,
    /// The number of the batch's first row, laid out as [`Kernel::ROW_BITS`] says.
    pub first_row: u64,
}

/// A kernel's code and state, with the type of the state erased.
trait Body: Any + Send + Sync {
    fn run(&self, call: &Call) -> Result<ArrayRef>;

    /// The body for a new attempt, if attempts cannot share this one.
    fn restarted(&self) -> Option<Arc<dyn Body>> {
        None
    }

    /// Encodes the body for an executor.
    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Body>>>;
}

/// The code of a kernel whose state is an `S`.
type Run<S> = fn(&S, &Call) -> Result<ArrayRef>;

/// A kernel's state, and the function that takes it.
#[derive(Serialize, Deserialize)]
#[serde(bound = "S: Record")]
struct Bound<S>(S, Function<Run<S>>);

/// The code of a kernel that has a memory `M`.
type RunOn<M> = fn(&mut M, &Call) -> Result<ArrayRef>;

/// A function, with what it remembers from the earlier batches of one attempt.
struct Remembering<M> {
    run: RunOn<M>,
    memory: Mutex<M>,
}

/// A [`Remembering`] body as it travels, which is without its memory.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "M: 'static")]
struct Forgetful<M>(Function<RunOn<M>>);

impl Kernel {
    /// The bits of a row's number that hold its place in its partition.
    pub const ROW_BITS: u32 = 33;

    /// A kernel without state. If `name` starts with `try_`, a row that fails gives a null.
    pub fn new(name: &str, result: DataType, run: fn(&Call) -> Result<ArrayRef>) -> Self {
        Self::with(name, result, Function(run), |Function(run), call| run(call))
    }

    /// A kernel whose `run` is given `state` with each batch. If `name` starts with `try_`, a row
    /// that fails gives a null.
    pub fn with<S: Record>(name: &str, result: DataType, state: S, run: Run<S>) -> Self {
        let is_try = name.starts_with("try_") && !is_registered(name);
        let traits = Traits {
            name: name.to_owned(),
            parameters: Vec::new(),
            result,
            is_volatile: false,
            is_try,
        };
        Self::assemble(traits, Arc::new(Bound(state, Function(run))), 0)
    }

    /// A volatile kernel whose `run` has a memory, which lasts from the first batch of an attempt to
    /// its last.
    pub fn with_memory<M: Clone + Default + Send + 'static>(
        name: &str,
        result: DataType,
        run: RunOn<M>,
    ) -> Self {
        let traits = Traits {
            name: name.to_owned(),
            parameters: Vec::new(),
            result,
            is_volatile: true,
            is_try: false,
        };
        Self::assemble(traits, Remembering::start(run), 0)
    }

    fn assemble(traits: Traits, body: Arc<dyn Body>, partition: usize) -> Self {
        let volatility = if traits.is_volatile {
            Volatility::Volatile
        } else {
            Volatility::Immutable
        };
        let signature = Signature::user_defined(volatility);
        Self {
            traits,
            body,
            signature,
            next_row: ((partition as u64) << Self::ROW_BITS).into(),
        }
    }

    /// Marks the kernel as one that may give another value for the same arguments.
    pub fn volatile(mut self) -> Self {
        self.traits.is_volatile = true;
        Self::assemble(self.traits, self.body, 0)
    }

    /// A copy for one attempt at `partition`, which numbers its rows from that partition's start.
    pub fn for_partition(&self, partition: usize) -> Self {
        let body = self.body.restarted().unwrap_or_else(|| self.body.clone());
        Self::assemble(self.traits.clone(), body, partition)
    }

    /// Whether a program has registered the function.
    pub fn is_registered(&self) -> bool {
        is_registered(&self.traits.name)
    }

    /// The stored type of the kernel's values.
    pub fn result(&self) -> DataType {
        stored(&self.traits.result)
    }

    /// The operator that the kernel computes, if it is arithmetic that fails on overflow.
    pub fn arithmetic(&self) -> Option<arithmetic::Arithmetic> {
        let Bound(operation, _) =
            (&*self.body as &dyn Any).downcast_ref::<Bound<arithmetic::Arithmetic>>()?;
        (!self.traits.is_try).then_some(*operation)
    }

    /// The expression that calls the kernel with `arguments`.
    pub fn call(mut self, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let result = self.traits.result.clone();
        let (exprs, parameters) = arguments
            .into_iter()
            .map(|argument| (argument.expr, argument.data_type))
            .unzip();
        self.traits.parameters = parameters;
        Typed::new(ScalarUDF::from(self).call(exprs), result)
    }

    /// Computes a batch of `rows` rows, and replaces each NaN in the result by the one NaN.
    pub fn run(&self, arguments: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let is_try = self.traits.is_try;
        let first_row = self.next_row.fetch_add(rows as u64, Relaxed);
        let call = Call {
            arguments,
            rows,
            result: stored(&self.traits.result),
            is_try,
            first_row,
        };
        match self.body.run(&call) {
            Err(_) if is_try && rows <= 1 => Ok(new_null_array(&call.result, rows)),
            Err(_) if is_try => {
                // Halve the batch until each row that fails is alone.
                let middle = rows / 2;
                let first = self.run(call.sliced(0, middle), middle)?;
                let second = self.run(call.sliced(middle, rows - middle), rows - middle)?;
                Ok(concat(&[&first, &second])?)
            }
            outcome => outcome.map(with_one_nan),
        }
    }
}

/// The name of a function that a program registers ends in a number.
fn is_registered(name: &str) -> bool {
    name.rsplit_once('#')
        .is_some_and(|(_, end)| end.parse::<u64>().is_ok())
}

impl Call {
    /// A call with one argument, in which a row that fails is an error.
    pub(crate) fn unary(argument: ArrayRef, result: DataType) -> Self {
        Self {
            rows: argument.len(),
            arguments: vec![argument],
            result,
            is_try: false,
            first_row: 0,
        }
    }

    /// An argument, with a value for every row.
    pub fn array(&self, position: usize) -> Result<ArrayRef> {
        let values = &self.arguments[position];
        Ok(if values.len() == self.rows {
            values.clone()
        } else {
            take(values, &UInt32Array::from(vec![0; self.rows]), None)?
        })
    }

    /// An argument that is an array in SQL, with a list for every row.
    pub fn lists_in(&self, position: usize) -> Result<ListArray> {
        Ok(self.array(position)?.as_list().clone())
    }

    /// All the arguments, each with a value for every row.
    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arguments.len())
            .map(|position| self.array(position))
            .collect()
    }

    /// An argument as Arrow's kernels take it.
    pub fn datum(&self, position: usize) -> Box<dyn Datum> {
        let values = self.arguments[position].clone();
        if values.len() == self.rows {
            Box::new(values)
        } else {
            Box::new(Scalar::new(values))
        }
    }

    pub fn type_of(&self, position: usize) -> &DataType {
        self.arguments[position].data_type()
    }

    /// This call with one of its arguments once more at the end, so that it can be read in two ways.
    pub fn with_repeated(&self, position: usize) -> Self {
        let mut arguments = self.arguments.clone();
        arguments.push(arguments[position].clone());
        Self {
            arguments,
            result: self.result.clone(),
            ..*self
        }
    }

    /// The arguments for `length` rows from `start` on.
    fn sliced(&self, start: usize, length: usize) -> Vec<ArrayRef> {
        let slice = |values: &ArrayRef| {
            if values.len() == self.rows {
                values.slice(start, length)
            } else {
                values.clone()
            }
        };
        self.arguments.iter().map(slice).collect()
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.traits.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Gives each argument its parameter's type. The optimiser learns whether a filter rejects nulls
    /// by calling it with untyped nulls, and what is computed from those may have any plain type.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let mut coerced = types.to_vec();
        for (argument, parameter) in coerced.iter_mut().zip(&self.traits.parameters) {
            let parameter = stored(parameter);
            let is_plain = !parameter.is_null() && !parameter.is_nested();
            if argument.is_null() || is_plain {
                *argument = parameter;
            }
        }
        Ok(coerced)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(stored(&self.traits.result))
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        _: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        match arithmetic::merge_constants(&self.traits.name, &mut arguments) {
            Some(merged) => Ok(ExprSimplifyResult::Simplified(merged)),
            None => Ok(ExprSimplifyResult::Original(arguments)),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = !self.traits.is_volatile
            && call
                .args
                .iter()
                .all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let arguments = call.args.into_iter().map(|value| match value {
            ColumnarValue::Array(values) => Ok(values),
            ColumnarValue::Scalar(value) => value.to_array(),
        });
        let rows = if is_constant { 1 } else { call.number_rows };
        let values = self.run(arguments.collect::<Result<_>>()?, rows)?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?)
        } else {
            ColumnarValue::Array(values)
        })
    }
}

impl<S: Record> Body for Bound<S> {
    fn run(&self, call: &Call) -> Result<ArrayRef> {
        let Bound(state, Function(run)) = self;
        run(state, call)
    }

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Body>>> {
        Sealed::new(self, Codec::Compact)
    }
}

impl<S: Record> Unseal<Arc<dyn Body>> for Bound<S> {
    fn unseal(self) -> crate::Result<Arc<dyn Body>> {
        Ok(Arc::new(self))
    }
}

impl<M: Clone + Default + Send + 'static> Remembering<M> {
    fn start(run: RunOn<M>) -> Arc<dyn Body> {
        Arc::new(Self {
            run,
            memory: Mutex::default(),
        })
    }
}

impl<M: Clone + Default + Send + 'static> Body for Remembering<M> {
    fn run(&self, call: &Call) -> Result<ArrayRef> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        (self.run)(&mut memory, call)
    }

    fn restarted(&self) -> Option<Arc<dyn Body>> {
        Some(Self::start(self.run))
    }

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Body>>> {
        Sealed::new(&Forgetful(Function(self.run)), Codec::Compact)
    }
}

impl<M: Clone + Default + Send + 'static> Unseal<Arc<dyn Body>> for Forgetful<M> {
    fn unseal(self) -> crate::Result<Arc<dyn Body>> {
        let Self(Function(run)) = self;
        Ok(Remembering::start(run))
    }
}

impl Serialize for Kernel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let refusal =
            |cause| ser::Error::custom(format!("the function {}: {cause}", self.traits.name));
        (&self.traits, self.body.seal().map_err(refusal)?).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Kernel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (traits, body) = <(Traits, Sealed<Arc<dyn Body>>)>::deserialize(deserializer)?;
        let body = body.open().map_err(de::Error::custom)?;
        Ok(Self::assemble(traits, body, 0))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.traits == other.traits
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.traits.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.traits.fmt(f)
    }
}
