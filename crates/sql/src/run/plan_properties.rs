//! What a feed claims of its rows. Operators choose their algorithms by it when they are decoded,
//! so it travels too.

use std::sync::Arc;

use datafusion::{
    arrow::datatypes::SchemaRef,
    common::Result,
    physical_expr::{ConstExpr, EquivalenceProperties, Partitioning},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::expressions::{SentKeys, SentOrder};
use crate::plan::one_partition;

/// DataFusion's properties of a feed, in a wrapper that can be serialized.
pub(super) struct PlanProperties(Arc<datafusion::physical_plan::PlanProperties>);

/// The encoded form of [`PlanProperties`].
#[derive(Serialize, Deserialize)]
struct Sent {
    schema: SchemaRef,
    orders: Vec<SentOrder>,
    /// The classes of expressions that are equal to each other.
    equals: Vec<SentKeys>,
    constants: SentKeys,
    hashed_by: Option<SentKeys>,
}

impl PlanProperties {
    pub fn new(properties: &Arc<datafusion::physical_plan::PlanProperties>) -> Self {
        Self(properties.clone())
    }

    pub fn to_datafusion(&self) -> Arc<datafusion::physical_plan::PlanProperties> {
        self.0.clone()
    }

    fn send(&self) -> Result<Sent> {
        let properties = self.0.equivalence_properties();
        Ok(Sent {
            schema: properties.schema().clone(),
            orders: properties
                .oeq_class()
                .iter()
                .map(|order| SentOrder::new(order))
                .collect::<Result<_>>()?,
            equals: properties
                .eq_group()
                .iter()
                .map(|class| SentKeys::new(class.iter()))
                .collect::<Result<_>>()?,
            constants: SentKeys::new(properties.constants().iter().map(|constant| &constant.expr))?,
            hashed_by: match self.0.output_partitioning() {
                Partitioning::Hash(keys, _) => Some(SentKeys::new(keys)?),
                _ => None,
            },
        })
    }
}

impl Sent {
    fn open(self) -> Result<PlanProperties> {
        let schema = &self.schema;
        let mut properties = EquivalenceProperties::new(self.schema.clone());
        for class in &self.equals {
            for pair in class.open(schema)?.windows(2) {
                properties.add_equal_conditions(pair[0].clone(), pair[1].clone())?;
            }
        }
        let constants = self.constants.open(schema)?;
        properties.add_constants(constants.into_iter().map(ConstExpr::from))?;
        let orders = self.orders.iter().map(|order| order.open(schema));
        properties.add_orderings(orders.collect::<Result<Vec<_>>>()?);
        let hashed_by = self.hashed_by.map(|keys| keys.open(schema)).transpose()?;
        Ok(PlanProperties(one_partition(properties, hashed_by)))
    }
}

impl Serialize for PlanProperties {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.send()
            .map_err(ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PlanProperties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Sent::deserialize(deserializer)?
            .open()
            .map_err(de::Error::custom)
    }
}
