//! Functions of our own, as DataFusion calls them and as they travel to executors.

use std::{
    any::Any,
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, Datum, Scalar, UInt32Array, new_null_array},
        compute::{concat, take},
        datatypes::DataType,
    },
    common::{Result, ScalarValue},
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
        simplify::{ExprSimplifyResult, SimplifyContext},
    },
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use fatwood_formats::internal::Function;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Typed, arithmetic, with_one_nan};
use crate::types::canonical::stored;

/// A function of arrays. Two with the same traits must compute the same.
pub(crate) struct Kernel {
    traits: Traits,
    body: Arc<dyn Body>,
    signature: Signature,
    /// The number of the next row: its partition, and its place in that.
    next_row: AtomicU64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Traits {
    name: String,
    /// The declared types of the arguments that it was called with.
    parameters: Vec<DataType>,
    result: DataType,
    is_volatile: bool,
    is_try: bool,
}

/// One batch of arguments.
pub(crate) struct Call {
    /// Each has a value for every row, or one for all.
    pub arguments: Vec<ArrayRef>,
    pub rows: usize,
    pub result: DataType,
    /// Whether a row that fails is to be null.
    pub is_try: bool,
    pub first_row: u64,
}

trait Body: Any + Send + Sync {
    fn run(&self, call: &Call) -> Result<ArrayRef>;

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn Body>>>;
}

type Run<S> = fn(&S, &Call) -> Result<ArrayRef>;

#[derive(Serialize, Deserialize)]
#[serde(bound = "S: Record")]
struct Bound<S>(S, Function<Run<S>>);

impl Kernel {
    /// The bits of a row's number that hold its place in its partition.
    pub const ROW_BITS: u32 = 33;

    pub fn new(name: &str, result: DataType, run: fn(&Call) -> Result<ArrayRef>) -> Self {
        Self::with(name, result, Function(run), |Function(run), call| run(call))
    }

    pub fn with<S: Record>(name: &str, result: DataType, state: S, run: Run<S>) -> Self {
        // The name of a function that a program registers ends in a number.
        let is_try = name.starts_with("try_")
            && name
                .rsplit_once('#')
                .is_none_or(|(_, end)| end.parse::<u64>().is_err());
        let traits = Traits {
            name: name.to_owned(),
            parameters: Vec::new(),
            result,
            is_volatile: false,
            is_try,
        };
        Self::assemble(traits, Arc::new(Bound(state, Function(run))), 0)
    }

    fn assemble(traits: Traits, body: Arc<dyn Body>, partition: usize) -> Self {
        let signature = Signature::user_defined(if traits.is_volatile {
            Volatility::Volatile
        } else {
            Volatility::Immutable
        });
        Self {
            traits,
            body,
            signature,
            next_row: ((partition as u64) << Self::ROW_BITS).into(),
        }
    }

    /// It may give another value for the same arguments.
    pub fn volatile(self) -> Self {
        Self::assemble(
            Traits {
                is_volatile: true,
                ..self.traits
            },
            self.body,
            0,
        )
    }

    /// A copy for one attempt.
    pub fn for_partition(&self, partition: usize) -> Self {
        Self::assemble(self.traits.clone(), self.body.clone(), partition)
    }

    /// The operation that it is, if it is one that fails on overflow.
    #[cfg(feature = "codegen")]
    pub fn arithmetic(&self) -> Option<arithmetic::Arithmetic> {
        let Bound(operation, _) =
            (&*self.body as &dyn Any).downcast_ref::<Bound<arithmetic::Arithmetic>>()?;
        (!self.traits.is_try).then_some(*operation)
    }

    pub fn call(mut self, arguments: impl IntoIterator<Item = Typed>) -> Typed {
        let result = self.traits.result.clone();
        let (exprs, parameters) = arguments
            .into_iter()
            .map(|argument| (argument.expr, argument.data_type))
            .unzip();
        self.traits.parameters = parameters;
        Typed::new(ScalarUDF::from(self).call(exprs), result)
    }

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
                let half = |start, length| {
                    let cut = |values: &ArrayRef| {
                        if values.len() == rows {
                            values.slice(start, length)
                        } else {
                            values.clone()
                        }
                    };
                    self.run(call.arguments.iter().map(cut).collect(), length)
                };
                Ok(concat(&[
                    &half(0, rows / 2)?,
                    &half(rows / 2, rows - rows / 2)?,
                ])?)
            }
            outcome => outcome.map(with_one_nan),
        }
    }
}

impl Call {
    /// An argument, with a value for every row.
    pub fn array(&self, position: usize) -> Result<ArrayRef> {
        let values = &self.arguments[position];
        Ok(if values.len() == self.rows {
            values.clone()
        } else {
            take(values, &UInt32Array::from(vec![0; self.rows]), None)?
        })
    }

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
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.traits.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The optimiser learns whether a filter rejects nulls by calling it with nulls that have no
    /// type.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let wanted =
            |(position, given): (usize, &DataType)| match self.traits.parameters.get(position) {
                Some(parameter) if given.is_null() => stored(parameter),
                _ => given.clone(),
            };
        Ok(types.iter().enumerate().map(wanted).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(stored(&self.traits.result))
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        _: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let merged = arithmetic::merge_constants(&self.traits.name, &mut arguments);
        Ok(merged.map_or(
            ExprSimplifyResult::Original(arguments),
            ExprSimplifyResult::Simplified,
        ))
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
        let values = self.run(
            arguments.collect::<Result<_>>()?,
            if is_constant { 1 } else { call.number_rows },
        )?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?)
        } else {
            ColumnarValue::Array(values)
        })
    }
}

impl<S: Record> Body for Bound<S> {
    fn run(&self, call: &Call) -> Result<ArrayRef> {
        self.1.0(&self.0, call)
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
        Ok(Self::assemble(
            traits,
            body.open().map_err(de::Error::custom)?,
            0,
        ))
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
