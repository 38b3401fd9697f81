//! What a feed claims of its rows. Operators choose their algorithms by it when they are decoded,
//! so it travels too.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::SchemaRef,
    common::Result,
    physical_expr::{ConstExpr, EquivalenceProperties, Partitioning},
    physical_plan::PlanProperties,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::expressions::{SentKeys, SentOrder};
use crate::plan::one_partition;

pub(super) struct Facts(Arc<PlanProperties>);

#[derive(Serialize, Deserialize)]
struct Sent {
    schema: SchemaRef,
    orders: Vec<SentOrder>,
    equals: Vec<SentKeys>,
    constants: SentKeys,
    hashed_by: Option<SentKeys>,
}

impl Facts {
    pub fn new(properties: &Arc<PlanProperties>) -> Self {
        Self(properties.clone())
    }

    pub fn properties(&self) -> Arc<PlanProperties> {
        self.0.clone()
    }

    fn send(&self) -> Result<Sent> {
        let facts = self.0.equivalence_properties();
        Ok(Sent {
            schema: facts.schema().clone(),
            orders: facts
                .oeq_class()
                .iter()
                .map(|order| SentOrder::new(order))
                .collect::<Result<_>>()?,
            equals: facts
                .eq_group()
                .iter()
                .map(|class| SentKeys::new(class.iter()))
                .collect::<Result<_>>()?,
            constants: SentKeys::new(facts.constants().iter().map(|constant| &constant.expr))?,
            hashed_by: match self.0.output_partitioning() {
                Partitioning::Hash(keys, _) => Some(SentKeys::new(keys)?),
                _ => None,
            },
        })
    }
}

impl Sent {
    fn open(self) -> Result<Facts> {
        let schema = &self.schema;
        let mut facts = EquivalenceProperties::new(self.schema.clone());
        for class in &self.equals {
            for pair in class.open(schema)?.windows(2) {
                facts.add_equal_conditions(pair[0].clone(), pair[1].clone())?;
            }
        }
        facts.add_constants(
            self.constants
                .open(schema)?
                .into_iter()
                .map(ConstExpr::from),
        )?;
        facts.add_orderings(
            self.orders
                .iter()
                .map(|order| order.open(schema))
                .collect::<Result<Vec<_>>>()?,
        );
        Ok(Facts(one_partition(
            facts,
            self.hashed_by.map(|keys| keys.open(schema)).transpose()?,
        )))
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.send()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sent::deserialize(deserializer)?
            .open()
            .map_err(de::Error::custom)
    }
}
