//! Aggregates that fold a group's rows into one state, which is shuffled and spilled as bytes.
//!
//! Such an aggregate implements [`Fold`], and [`Invocation::fold`] calls it. Its result is bytes too.
//! Where SQL wants another type, a kernel decodes them.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, StringViewArray},
    buffer::{Buffer, NullBuffer},
    datatypes::{DataType, Field, FieldRef},
};
use datafusion_common::{Result as Computed, ScalarValue, exec_datafusion_err, exec_err};
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
    function::{AccumulatorArgs, StateFieldsArgs},
    utils::AggregateOrderSensitivity,
};
use fatwood_core::{
    Codec, Record,
    internal::{Sealed, Unseal},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use smallvec::SmallVec;

use super::Invocation;
use crate::semantics::Typed;

/// A value, or the reason why there is none, in words that can follow a function's name and a colon.
pub(super) type Checked<T = ()> = Result<T, String>;

/// An aggregate function with its settings. Its `Debug` text tells it from every other.
pub(super) trait Fold: Record + fmt::Debug {
    /// What is known of one group.
    type State: Send + Sync + 'static;

    /// The state of no rows.
    fn start(&self) -> Self::State;

    /// Takes one row, in which no argument is null. Text and numbers come as the bytes that store them.
    fn add(&self, state: &mut Self::State, arguments: &[&[u8]]) -> Checked;

    /// Takes the [encoded](Self::encode) state of other rows of the same group.
    fn merge(&self, state: &mut Self::State, other: &[u8]) -> Checked;

    fn encode(&self, state: &mut Self::State) -> Checked<Vec<u8>>;

    /// The result so far.
    fn finish(&self, state: &mut Self::State) -> Checked<Vec<u8>> {
        self.encode(state)
    }

    /// About how many bytes the state holds on the heap. This is asked for each row.
    fn size(state: &Self::State) -> usize;
}

impl Invocation {
    /// Calls the aggregate `fold` with this call's clauses. Each argument is bytes, text or a number.
    pub(super) fn fold(
        &self,
        fold: impl Fold,
        arguments: impl IntoIterator<Item = Typed>,
    ) -> Typed {
        let function = FoldFunction::new(Arc::new(Named {
            name: self.name.clone(),
            fold,
        }));
        self.aggregate(Arc::new(function.into()), arguments, DataType::Binary)
    }
}

/// The bytes of an argument whose type has `N` of them.
pub(super) fn fixed<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().expect("the argument has been cast")
}

/// A [`Fold`] as DataFusion knows it, and as it travels to executors.
#[derive(Clone)]
pub(super) struct FoldFunction {
    fold: Arc<dyn AnyFold>,
    /// The function's name and its settings.
    name: String,
    signature: Signature,
}

/// A [`Named`] fold, whatever its type.
trait AnyFold: Send + Sync {
    fn label(&self) -> String;

    fn for_many_groups(&self) -> Box<dyn GroupsAccumulator>;

    fn for_one_group(&self) -> Box<dyn Accumulator>;

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn AnyFold>>>;
}

/// A fold, with the name by which the query has called it.
#[derive(Clone, Serialize, Deserialize)]
struct Named<F> {
    name: String,
    fold: F,
}

impl<F: Fold> AnyFold for Named<F> {
    fn label(&self) -> String {
        format!("{}[{:?}]", self.name, self.fold)
    }

    fn for_many_groups(&self) -> Box<dyn GroupsAccumulator> {
        Box::new(Groups::new(self.clone(), 0))
    }

    fn for_one_group(&self) -> Box<dyn Accumulator> {
        Box::new(Groups::new(self.clone(), 1))
    }

    fn seal(&self) -> crate::Result<Sealed<Arc<dyn AnyFold>>> {
        Sealed::new(self, Codec::Compact)
    }
}

impl<F: Fold> Unseal<Arc<dyn AnyFold>> for Named<F> {
    fn unseal(self) -> crate::Result<Arc<dyn AnyFold>> {
        Ok(Arc::new(self))
    }
}

/// The state of each group.
struct Groups<F: Fold> {
    function: Named<F>,
    states: Vec<F::State>,
    /// The sum of the states' sizes.
    bytes: usize,
}

/// [`Fold::encode`] or [`Fold::finish`].
type Encode<F> = fn(&F, &mut <F as Fold>::State) -> Checked<Vec<u8>>;

impl<F: Fold> Groups<F> {
    fn new(function: Named<F>, count: usize) -> Self {
        let mut groups = Self {
            function,
            states: Vec::new(),
            bytes: 0,
        };
        groups.grow_to(count);
        groups
    }

    fn grow_to(&mut self, count: usize) {
        while self.states.len() < count {
            let state = self.function.fold.start();
            self.bytes += F::size(&state);
            self.states.push(state);
        }
    }

    /// Runs `change` on the state of one group, and notes its new size.
    #[inline]
    fn change<T>(
        &mut self,
        group: usize,
        change: impl FnOnce(&F, &mut F::State) -> Checked<T>,
    ) -> Computed<T> {
        let state = &mut self.states[group];
        self.bytes -= F::size(state);
        let outcome = change(&self.function.fold, state);
        self.bytes += F::size(state);
        outcome.map_err(|why| exec_datafusion_err!("{}: {why}", self.function.name))
    }

    /// Adds each row that passes `filter` and has no null to the group that `group_of` gives for it.
    fn add_rows(
        &mut self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
        group_of: impl Fn(usize) -> usize,
    ) -> Computed<()> {
        let mut skipped = None;
        if let Some(filter) = filter {
            let passes = NullBuffer::new(filter.values().clone());
            skipped = NullBuffer::union(Some(&passes), filter.nulls());
        }
        for argument in arguments {
            skipped = NullBuffer::union(skipped.as_ref(), argument.nulls());
        }

        let columns: Vec<Column> = arguments.iter().map(Column::of).collect();
        let mut values = SmallVec::<[&[u8]; 2]>::new();
        for row in 0..arguments[0].len() {
            if skipped.as_ref().is_none_or(|rows| rows.is_valid(row)) {
                values.clear();
                values.extend(columns.iter().map(|column| column.bytes_at(row)));
                self.change(group_of(row), |fold, state| fold.add(state, &values))?;
            }
        }
        Ok(())
    }

    fn merge_states(
        &mut self,
        states: &ArrayRef,
        group_of: impl Fn(usize) -> usize,
    ) -> Computed<()> {
        for (row, other) in states.as_binary::<i32>().iter().enumerate() {
            if let Some(other) = other {
                self.change(group_of(row), |fold, state| fold.merge(state, other))?;
            }
        }
        Ok(())
    }

    /// Gives up the states that `emit` asks for, as `encode` spells them.
    fn emit(&mut self, emit: EmitTo, encode: Encode<F>) -> Computed<ArrayRef> {
        let Named { name, fold } = &self.function;
        let mut values = BinaryBuilder::new();
        for mut state in emit.take_needed(&mut self.states) {
            self.bytes -= F::size(&state);
            let value =
                encode(fold, &mut state).map_err(|why| exec_datafusion_err!("{name}: {why}"))?;
            if values.values_slice().len() + value.len() > i32::MAX as usize {
                return exec_err!(
                    "{name} gives over 2 GiB in one task; raise the number of partitions"
                );
            }
            values.append_value(value);
        }
        Ok(Arc::new(values.finish()))
    }
}

/// An argument, whose values are read as bytes.
enum Column<'a> {
    Bytes(&'a BinaryArray),
    Text(&'a StringViewArray),
    Numbers { bytes: Buffer, width: usize },
}

impl<'a> Column<'a> {
    fn of(values: &'a ArrayRef) -> Self {
        match values.data_type().primitive_width() {
            Some(width) => {
                let data = values.to_data();
                let bytes = data.buffers()[0].slice(data.offset() * width);
                Self::Numbers { bytes, width }
            }
            None if let Some(texts) = values.as_string_view_opt() => Self::Text(texts),
            None => Self::Bytes(values.as_binary()),
        }
    }

    #[inline]
    fn bytes_at(&self, row: usize) -> &[u8] {
        match self {
            Self::Bytes(values) => values.value(row),
            Self::Text(texts) => texts.value(row).as_bytes(),
            Self::Numbers { bytes, width } => &bytes[row * width..][..*width],
        }
    }
}

impl<F: Fold> GroupsAccumulator for Groups<F> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Computed<()> {
        self.grow_to(group_count);
        self.add_rows(arguments, filter, |row| groups[row])
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Computed<()> {
        self.grow_to(group_count);
        self.merge_states(&states[0], |row| groups[row])
    }

    fn state(&mut self, emit: EmitTo) -> Computed<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit, F::encode)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Computed<ArrayRef> {
        self.emit(emit, F::finish)
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Computed<Vec<ArrayRef>> {
        let mut each_alone = Self::new(self.function.clone(), arguments[0].len());
        each_alone.add_rows(arguments, filter, |row| row)?;
        Ok(vec![each_alone.emit(EmitTo::All, F::encode)?])
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>() + self.bytes
    }
}

impl<F: Fold> Accumulator for Groups<F> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Computed<()> {
        self.add_rows(arguments, None, |_| 0)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Computed<()> {
        self.merge_states(&states[0], |_| 0)
    }

    fn state(&mut self) -> Computed<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(self.change(0, F::encode)?))])
    }

    fn evaluate(&mut self) -> Computed<ScalarValue> {
        Ok(ScalarValue::Binary(Some(self.change(0, F::finish)?)))
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}

impl FoldFunction {
    fn new(fold: Arc<dyn AnyFold>) -> Self {
        Self {
            name: fold.label(),
            fold,
            signature: Signature::variadic_any(Volatility::Immutable),
        }
    }
}

impl AggregateUDFImpl for FoldFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Computed<DataType> {
        Ok(DataType::Binary)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Computed<Vec<FieldRef>> {
        let name = format!("{}[state]", call.name);
        Ok(vec![Arc::new(Field::new(name, DataType::Binary, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Computed<Box<dyn Accumulator>> {
        Ok(self.fold.for_one_group())
    }

    /// The result of no rows, which a correlated subquery gives where nothing matches.
    fn default_value(&self, _: &DataType) -> Computed<ScalarValue> {
        self.fold.for_one_group().evaluate()
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> Computed<Box<dyn GroupsAccumulator>> {
        Ok(self.fold.for_many_groups())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

impl Serialize for FoldFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sealed = self.fold.seal().map_err(ser::Error::custom)?;
        sealed.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FoldFunction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sealed = Sealed::<Arc<dyn AnyFold>>::deserialize(deserializer)?;
        sealed.open().map(Self::new).map_err(de::Error::custom)
    }
}

impl PartialEq for FoldFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for FoldFunction {}

impl Hash for FoldFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for FoldFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl<F: Fold> fmt::Debug for Groups<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.function.name)
    }
}
