//! Any serde type comes through a shuffle unchanged, or fails with the remedy.

use std::{collections::BTreeMap, fmt::Debug};

use fatwood_core::{Codec, prelude::*};
use serde::{Deserialize, Serialize};

/// The records, after a shuffle that encodes them with `codec`.
fn shuffled<T: Record>(codec: Codec, records: &[T]) -> Result<Vec<T>> {
    integration_tests::builder()
        .codec(codec)
        .build()?
        .parallelize(records.to_vec(), 1)
        .repartition(1)
        .collect()
}

/// Checks that the compact codec refuses the records with the remedy, and that the remedy works.
fn needs_names<T: Record + PartialEq + Debug>(records: &[T]) {
    let message = shuffled(Codec::Compact, records).unwrap_err().to_string();
    assert!(
        message.contains("Codec::SelfDescribing") && message.contains(file!()),
        "{message}"
    );
    assert_eq!(shuffled(Codec::SelfDescribing, records).unwrap(), records);
}

fn plain_types_round_trip() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Wrapped(u128, (), [i8; 2], std::net::IpAddr);
    let map = BTreeMap::from_iter((0..300_u16).map(|n| (n, "é".repeat(n.into()))));
    let records = [(
        Wrapped(u128::MAX, (), [-1, 1], [10, 0, 0, 1].into()),
        map,
        Some(None::<f32>),
        Ok::<_, char>(i128::MIN),
    )];
    assert_eq!(shuffled(Codec::Compact, &records)?, records);
    assert_eq!(shuffled(Codec::Compact, &[(); 70_000])?.len(), 70_000);
    Ok(())
}

fn types_that_need_names_say_so() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Skipping {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u8>,
        id: u8,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
        Text(String),
    }
    needs_names(&[
        Skipping { note: None, id: 1 },
        Skipping {
            note: Some(0),
            id: 0,
        },
    ]);
    needs_names(&[Flat {
        rest: [("a".into(), 1)].into(),
    }]);
    needs_names(&[Untagged::Number(1), Untagged::Text("x".into())]);
    needs_names(&[serde_json::json!({"a": [1, null, 2.5]})]);
}

integration_tests::tests! {
    everywhere: [
        plain_types_round_trip,
        types_that_need_names_say_so,
    ],
}
