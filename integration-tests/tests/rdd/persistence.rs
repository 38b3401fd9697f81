//! The cache and checkpoints.

use std::{collections::BTreeMap, ffi::CString, fs, net::IpAddr};

use fatwood_core::{Accumulator, Codec, prelude::*};
use serde::{Deserialize, Serialize};

use crate::harness::{Watched, corrupt, eventually};

/// Numbers, and how many of them have been computed.
fn counted(cx: &Context, length: i64, partitions: usize) -> (Rdd<i64>, Accumulator<i64>) {
    let computed = cx.accumulator(0);
    let numbers = cx
        .range(0..length, partitions)
        .filter_with(computed.clone(), |computed, _| {
            computed.add(1);
            true
        });
    (numbers, computed)
}

fn a_cached_partition_is_computed_once_until_it_is_unpersisted() -> Result<()> {
    for storage in [Storage::Memory, Storage::MemoryAndDisk, Storage::Disk] {
        let cx = Watched::new();
        let (numbers, computed) = counted(&cx, 100, 4);
        let earlier_child = numbers.map(|n| n + 1);
        numbers.persist(storage).take(1)?;
        assert_eq!(earlier_child.count()?, 100);
        assert_eq!(numbers.count()?, 100);
        assert_eq!(computed.value(), 100);
        assert_eq!(
            cx.block_files().len(),
            if storage == Storage::Disk { 4 } else { 0 }
        );
        numbers.unpersist();
        assert_eq!(numbers.count()?, 100);
        assert_eq!(computed.value(), 200);
        assert!(eventually(|| cx.block_files().is_empty()));
    }
    Ok(())
}

fn only_a_damaged_cached_partition_is_computed_again() -> Result<()> {
    let cx = Watched::new();
    let (numbers, computed) = counted(&cx, 20_000, 4);
    numbers.persist(Storage::Disk).count()?;
    corrupt(&cx.block_files()[0], 0.7);
    fs::remove_file(&cx.block_files()[1])?;
    for _ in 0..2 {
        assert!(numbers.coalesce(1).collect()?.into_iter().eq(0..20_000));
        assert_eq!(computed.value(), 30_000);
    }
    Ok(())
}

/// Half of the budget holds six of the ten partitions.
fn what_does_not_fit_is_recomputed_or_spilled_and_newer_data_evicts_older() -> Result<()> {
    for (storage, recomputed) in [(Storage::Memory, 40_000), (Storage::MemoryAndDisk, 0)] {
        let cx = Watched::with(|builder, _| builder.memory(1_040_000).threads(1));
        let (old, computed) = counted(&cx, 100_000, 10);
        old.persist(storage).count()?;
        assert!(old.collect()?.into_iter().eq(0..100_000));
        assert_eq!(computed.value(), 100_000 + recomputed);

        let (new, computed) = counted(&cx, 50_000, 5);
        assert_eq!(new.persist(Storage::Memory).count()?, 50_000);
        assert_eq!(new.count()?, 50_000);
        assert_eq!(computed.value(), 50_000);
        assert!(old.collect()?.into_iter().eq(0..100_000));
    }
    Ok(())
}

fn a_checkpoint_cuts_the_lineage_and_keeps_the_partitioner() -> Result<()> {
    let cx = Watched::with(|builder, _| builder.shuffle_to_disk(true));
    let folder = cx.folder.path().join("round.1");
    let saved = cx
        .range(0..100, 3)
        .key_by(|n| n % 2)
        .reduce_by_key(|a, b| a + b)
        .checkpoint(&folder)?;
    assert!(eventually(|| cx.block_files().is_empty()));
    assert_eq!(saved.to_debug_string().lines().count(), 2);
    cx.attempts();
    assert_eq!(saved.join(&saved).lookup(&1)?, vec![(2500, 2500)]);
    assert_eq!(cx.attempts().len(), 1);
    assert_eq!(
        Context::local()?
            .checkpoint_file::<(i64, i64)>(&folder)?
            .collect()?,
        saved.collect()?
    );

    let refusal =
        |rdd: Result<Rdd<(i64, i64)>>| rdd.and_then(|rdd| rdd.count()).unwrap_err().to_string();
    assert!(
        cx.checkpoint_file::<(String, i64)>(&folder)?
            .count()
            .unwrap_err()
            .to_string()
            .contains("are not (alloc")
    );
    let parts: Vec<_> = fs::read_dir(&folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some())
        .collect();
    let whole = fs::read(&parts[0])?;
    fs::write(&parts[0], &whole[..whole.len() - 3])?;
    assert!(refusal(cx.checkpoint_file(&folder)).contains("truncated"));
    fs::write(&parts[0], [&whole[..19], &[2], &whole[20..]].concat())?;
    assert!(refusal(cx.checkpoint_file(&folder)).contains("has version 2"));
    fs::remove_file(&parts[0])?;
    assert!(refusal(cx.checkpoint_file(&folder)).contains("missing"));
    Ok(())
}

fn a_checkpoint_of_version_1_opens() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Cut {
        Log,
        Plank(f64, char),
        Beam {
            marks: Vec<Option<String>>,
            is_dry: bool,
        },
    }
    let beam = Cut::Beam {
        marks: vec![None, Some("é".repeat(200))],
        is_dry: true,
    };
    let expected = vec![(-1_i32, Cut::Log), (2, Cut::Plank(1.5, 'x')), (3, beam)];
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-1");
    assert_eq!(
        Context::local()?
            .checkpoint_file::<(i32, Cut)>(folder)?
            .collect()?,
        expected
    );
    Ok(())
}

/// Each part of serde's data model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Signed(i8, i16, i32, i64, i128),
    Unsigned(u8, u16, u32, u64, u128),
    Others {
        single: f32,
        double: f64,
        truths: [bool; 2],
        letter: char,
    },
    Text(String),
    Bytes(CString),
    Maybe(Option<u8>),
    Structs((), Marker, Newtype, Pair, Named),
    List(Vec<u8>),
    Map(BTreeMap<String, u8>),
    /// An address has another form in a format for people.
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Newtype(u16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair(u8, (u8, u8));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    rings: u8,
}

/// The stored parts are: these records in two compact blocks, the same in a self-describing one,
/// and none.
fn every_shape_of_both_codecs_opens_from_version_1() -> Result<()> {
    let shapes = vec![
        Shape::Others {
            single: 1.5,
            double: -0.1,
            truths: [true, false],
            letter: '語',
        },
        Shape::Unit,
        Shape::Signed(i8::MIN, i16::MIN, i32::MIN, i64::MIN, i128::MIN),
        Shape::Unsigned(
            u8::MAX - 1,
            u16::MAX - 1,
            u32::MAX - 1,
            u64::MAX - 1,
            u128::MAX - 1,
        ),
        Shape::Text(String::new()),
        // The longest whose length is one byte, and the next.
        Shape::Text("é".repeat(127)),
        Shape::Text("x".repeat(255)),
        Shape::Bytes(c"\xff\x01".into()),
        Shape::Maybe(None),
        Shape::Maybe(Some(0)),
        Shape::Structs(
            (),
            Marker,
            Newtype(513),
            Pair(1, (2, 3)),
            Named { rings: 40 },
        ),
        Shape::List((0..=255).collect()),
        Shape::Map([("elm".into(), 1), ("oak".into(), 2)].into()),
        Shape::Address([10, 0, 0, 1].into()),
    ];
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/checkpoint-1-every-shape"
    );
    let stored = Context::local()?.checkpoint_file::<Shape>(folder)?;
    assert_eq!(
        stored.glom().collect()?,
        [shapes.clone(), shapes.clone(), Vec::new()]
    );
    for codec in [Codec::Compact, Codec::SelfDescribing] {
        let cx = Watched::with(|builder, _| builder.codec(codec));
        assert_eq!(
            cx.parallelize(shapes.clone(), 20)
                .checkpoint(cx.folder.path().join("saved"))?
                .collect()?,
            shapes
        );
    }
    Ok(())
}

integration_tests::tests! {
    everywhere: [
        a_cached_partition_is_computed_once_until_it_is_unpersisted,
        only_a_damaged_cached_partition_is_computed_again,
        a_checkpoint_cuts_the_lineage_and_keeps_the_partitioner,
        a_checkpoint_of_version_1_opens,
    ],
    once: [
        every_shape_of_both_codecs_opens_from_version_1,
        what_does_not_fit_is_recomputed_or_spilled_and_newer_data_evicts_older,
    ],
}
