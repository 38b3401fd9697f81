//! Writing serde records as the rows of a table.

use fatwood_formats::{
    Registry,
    arrow_schema::DataType,
    internal::{
        StagedOutput,
        typed::{Columns, row_type},
    },
};

use crate::{Error, Output, Rdd, Record, Result, lineage::Site};

impl<T: Record> Rdd<T> {
    /// Writes CSV with a header. The columns are a struct's fields, `_1`, `_2` and so on for a
    /// tuple, or else `value`.
    #[cfg(feature = "csv")]
    #[track_caller]
    pub fn save_as_csv(&self, output: impl Into<Output>) -> Result<()> {
        let output = output.into();
        let is_tabbed = Registry::default()
            .output_for(output.path())
            .is_some_and(|format| format.about().name == "tsv");
        self.save_table(
            Site::here("save_as_csv"),
            &output,
            if is_tabbed { "tsv" } else { "csv" },
        )
    }

    /// Writes Parquet. The columns are a struct's fields, `_1`, `_2` and so on for a tuple, or else
    /// `value`.
    #[cfg(feature = "parquet")]
    #[track_caller]
    pub fn save_as_parquet(&self, output: impl Into<Output>) -> Result<()> {
        self.save_table(Site::here("save_as_parquet"), &output.into(), "parquet")
    }

    fn save_table(&self, site: Site, output: &Output, format: &str) -> Result<()> {
        let columns = Columns::new(self.find_row_type(&site)?);
        let schema = columns.schema();
        if let Some(nested) = schema
            .fields()
            .iter()
            .find(|field| format != "parquet" && field.data_type().is_nested())
        {
            let why = format!(
                "column {} is nested, which CSV cannot hold; save as JSON or Parquet",
                nested.name()
            );
            return Err(Error::Invalid(format!("{site}: {why}")));
        }
        let staged = StagedOutput::create(
            output.0.clone(),
            format,
            Some(&Registry::default().output(format)?),
        )?;
        self.save(
            site,
            staged,
            (columns, format.to_owned()),
            |(columns, format), chunks, _, sink| {
                sink.fill(
                    &Registry::default().output(format)?,
                    columns.schema(),
                    |writer| {
                        chunks
                            .into_iter()
                            .try_for_each(|chunk| Ok(writer.write(&columns.batch(&chunk?)?)?))
                    },
                )
            },
        )
    }

    /// Most types tell their own. One that does not, such as `serde_json::Value`, takes a pass over
    /// the records.
    #[doc(hidden)]
    pub fn find_row_type(&self, site: &Site) -> Result<DataType> {
        if let Some(declared) = row_type::declared::<T>() {
            return Ok(declared);
        }
        let parts = self.run(site.part("types"), (), |(), mut chunks, _| {
            chunks.try_fold(DataType::Null, |found, chunk| -> Result<_> {
                Ok(row_type::common(&found, &row_type::observed(&chunk?)?)?)
            })
        })?;
        Ok(parts
            .iter()
            .try_fold(DataType::Null, |found, part| row_type::common(&found, part))?)
    }
}
