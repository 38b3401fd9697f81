//! Random rows, and running one operator on them.

use std::{fmt::Debug, sync::Arc};

use arrow::{
    array::{
        ArrayRef, AsArray, BinaryArray, Float64Array, Int64Array, ListArray, RecordBatch,
        StringViewArray,
    },
    compute::cast,
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef},
};
use fastrand::Rng;
use fatwood_execution::{
    Batches, Codegen, Stage, TaskContext,
    plan::{AggregateCall, Level, Operator, Plan},
};
use fatwood_functions::{expr::Expr, library::AggregateFunction};
use fatwood_shuffle::{
    Codec,
    internal::{MemoryBudget, Resources, Scratch, disk_bytes_of_thread},
};

// The columns of every input.
pub const ID: usize = 0;
pub const KEY: usize = 1;
pub const VALUE: usize = 2;
pub const WIDTH: usize = 4;

const BATCH_ROWS: usize = 300;

/// A row of an input. Its last column is a long text, so that a few thousand rows fill the memory.
#[derive(Clone, Copy)]
pub struct Row {
    pub id: i64,
    pub key: Option<i64>,
    pub value: Option<i64>,
}

/// Some columns of an output, each as integers.
pub type Numbers = Vec<Vec<Option<i64>>>;

/// The type in which an input holds its keys.
#[derive(Clone, Copy, Debug)]
pub enum KeyType {
    Integer,
    /// Half of its zeros are negative.
    Double,
    Bytes,
    Array,
}

pub const KEY_TYPES: [KeyType; 4] = [
    KeyType::Integer,
    KeyType::Double,
    KeyType::Bytes,
    KeyType::Array,
];

/// So many rows, with keys below `keys` and values below 100. One in twenty of either is null.
pub fn random_rows(seed: u64, count: i64, keys: i64) -> Vec<Row> {
    let mut random = Rng::with_seed(seed);
    let mut number = |limit| (random.u8(..20) > 0).then(|| random.i64(0..limit));
    (0..count)
        .map(|id| Row {
            id,
            key: number(keys),
            value: number(100),
        })
        .collect()
}

fn key_column(rows: &[Row], key_type: KeyType) -> ArrayRef {
    let keys = rows.iter().map(|row| row.key);
    match key_type {
        KeyType::Integer => Arc::new(Int64Array::from_iter(keys)),
        KeyType::Double => {
            let double = |row: &Row| match row.key? {
                0 if row.id % 2 == 0 => Some(-0.0),
                key => Some(key as f64),
            };
            Arc::new(Float64Array::from_iter(rows.iter().map(double)))
        }
        KeyType::Bytes => Arc::new(BinaryArray::from_iter(
            keys.map(|key| Some(format!("{:020}", key?))),
        )),
        KeyType::Array => {
            let arrays = keys.map(|key| Some([Some(key?), None]));
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(arrays))
        }
    }
}

/// `rows` as the batches of an input.
pub fn batches(rows: &[Row], key_type: KeyType) -> Vec<RecordBatch> {
    let batch = |rows: &[Row]| {
        let ids = Int64Array::from_iter_values(rows.iter().map(|row| row.id));
        let values = Int64Array::from_iter(rows.iter().map(|row| row.value));
        let texts =
            StringViewArray::from_iter_values(rows.iter().map(|row| format!("{:300}", row.id)));
        let columns: [(&str, ArrayRef, bool); WIDTH] = [
            ("id", Arc::new(ids), true),
            ("key", key_column(rows, key_type), true),
            ("value", Arc::new(values), true),
            ("text", Arc::new(texts), true),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    rows.chunks(BATCH_ROWS).map(batch).collect()
}

pub fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types
        .into_iter()
        .map(|data_type| Field::new("", data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn types_of(batch: &RecordBatch) -> Vec<DataType> {
    batch
        .columns()
        .iter()
        .map(|column| column.data_type().clone())
        .collect()
}

/// A call of `function` on one column of `input`.
pub fn call(
    function: Arc<datafusion_expr::AggregateUDF>,
    column: usize,
    input: &RecordBatch,
) -> AggregateCall {
    AggregateCall {
        function: AggregateFunction::new(&function).unwrap(),
        arguments: vec![Expr::Column(column)],
        order: Vec::new(),
        input_types: vec![input.column(column).data_type().clone()],
        filter: None,
        is_distinct: false,
        ignores_nulls: false,
        level: Level::Whole,
    }
}

/// One operator with its inputs.
pub struct Case {
    pub operator: Operator,
    pub inputs: Vec<Vec<RecordBatch>>,
    pub schema: SchemaRef,
    /// The columns of the output that are compared.
    pub shown: Vec<usize>,
}

impl Case {
    /// Checks that the operator gives the `expected` rows, with and without spilling. `arrange` brings
    /// its rows into the order of those.
    pub fn check(&self, expected: &Numbers, arrange: fn(&mut Numbers), what: impl Debug) {
        for (budget, must_spill) in [(1 << 30, false), (1, true)] {
            let (mut rows, has_spilled) = self.run(budget);
            arrange(&mut rows);
            assert_eq!(rows.len(), expected.len(), "{what:?}, {budget} bytes");
            for (row, expected) in rows.iter().zip(expected) {
                assert_eq!(row, expected, "{what:?}, {budget} bytes");
            }
            assert_eq!(has_spilled, must_spill, "{what:?}, {budget} bytes");
        }
    }

    /// The operator's rows under a `budget` of bytes, and whether it has spilled.
    pub fn run(&self, budget: usize) -> (Numbers, bool) {
        let folder = tempfile::tempdir().unwrap();
        let context = TaskContext {
            partition: 0,
            epoch: 0,
            resources: Arc::new(Resources {
                budget: MemoryBudget::new(budget, 1),
                scratch: Scratch::new(folder.path().into()),
                always_to_disk: false,
                codec: Codec::Compact,
            }),
            cancellation: Arc::new(|| Ok(())),
        };

        let mut leaves = Vec::new();
        let mut feeds: Vec<Batches> = Vec::new();
        for input in &self.inputs {
            let feed = Operator::Feed {
                label: String::new(),
                is_broadcast: false,
            };
            leaves.push(Plan::new(feed, Vec::new(), input[0].schema()));
            feeds.push(Box::new(input.clone().into_iter().map(Ok)));
        }
        let plan = Plan::new(self.operator.clone(), leaves, self.schema.clone());

        let written_before = disk_bytes_of_thread();
        let (output, _) = Stage::new(plan, 1, Codegen::Off)
            .start(feeds, &context)
            .unwrap();
        let rows = output
            .flat_map(|batch| self.numbers(&batch.unwrap()))
            .collect();

        assert_eq!(context.resources.budget.used(), 0);
        let scratch = context.resources.scratch.path().unwrap();
        assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
        (rows, disk_bytes_of_thread() > written_before)
    }

    fn numbers(&self, batch: &RecordBatch) -> Numbers {
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for &column in &self.shown {
            let integers = cast(batch.column(column), &DataType::Int64).unwrap();
            for (row, value) in rows.iter_mut().zip(integers.as_primitive::<Int64Type>()) {
                row.push(value);
            }
        }
        rows
    }
}
