//! Writing serde records as the rows of a table.

use fatwood_formats::{
    Registry,
    arrow_schema::DataType,
    internal::{
        StagedOutput,
        typed::{Columns, row_type},
    },
};

use crate::{Error, Output, Rdd, Record, Result, step::Site};

impl<T: Record> Rdd<T> {
    /// Writes CSV with a header. The columns are a struct's fields, `_1`, `_2` and so on for a
    /// tuple, or else `value`.
    #[cfg(feature = "csv")]
    #[track_caller]
    pub fn save_as_csv(&self, output: impl Into<Output>) -> Result<()> {
        let output = output.into();
        let is_tsv = Registry::default()
            .output_for(output.path())
            .is_some_and(|format| format.about().name == "tsv");
        let format = if is_tsv { "tsv" } else { "csv" };
        self.save_table(Site::here("save_as_csv"), &output, format)
    }

    /// Writes Parquet. The columns are a struct's fields, `_1`, `_2` and so on for a tuple, or else
    /// `value`.
    #[cfg(feature = "parquet")]
    #[track_caller]
    pub fn save_as_parquet(&self, output: impl Into<Output>) -> Result<()> {
        self.save_table(Site::here("save_as_parquet"), &output.into(), "parquet")
    }

    /// Saves the records as rows, in the built-in format that is named `format`.
    fn save_table(&self, site: Site, output: &Output, format: &str) -> Result<()> {
        let columns = Columns::new(self.find_row_type(&site)?);
        let schema = columns.schema();
        if format != "parquet"
            && let Some(nested) = schema
                .fields()
                .iter()
                .find(|field| field.data_type().is_nested())
        {
            return Err(Error::Invalid(format!(
                "{site}: column {} is nested, which CSV cannot hold; save as JSON or Parquet",
                nested.name()
            )));
        }

        let output_format = Registry::default().output(format)?;
        let staged = StagedOutput::create(output.0.clone(), format, Some(&output_format))?;
        let state = (columns, format.to_owned());
        self.save(site, staged, state, |(columns, format), chunks, _, sink| {
            let output_format = Registry::default().output(format)?;
            sink.fill(&output_format, columns.schema(), |writer| {
                for chunk in chunks {
                    writer.write(&columns.batch(&chunk?)?)?;
                }
                Ok(())
            })
        })
    }

    /// The Arrow type of the records. Most Rust types tell their own. A type that does not, such as
    /// `serde_json::Value`, takes a pass over the records.
    #[doc(hidden)]
    pub fn find_row_type(&self, site: &Site) -> Result<DataType> {
        if let Some(declared) = row_type::declared::<T>() {
            return Ok(declared);
        }

        let partition_types = self.run(site.part("types"), (), |(), chunks, _| {
            let mut common = DataType::Null;
            for chunk in chunks {
                common = row_type::common(&common, &row_type::observed(&chunk?)?)?;
            }
            Ok(common)
        })?;

        let mut common = DataType::Null;
        for partition_type in &partition_types {
            common = row_type::common(&common, partition_type)?;
        }
        Ok(common)
    }
}
