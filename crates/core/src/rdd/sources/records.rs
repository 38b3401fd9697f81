//! Serde records from CSV, JSON and Parquet files.

use fatwood_formats::{Files, internal::typed};
use serde::de::DeserializeOwned;

use crate::{Context, Rdd, step::Site};

impl Context {
    /// A `T` for each row of CSV files, whose separator and header are detected.
    ///
    /// A struct's fields are found by name, ignoring case, and a tuple's by position. A value that
    /// does not fit its field is an error that names its line.
    ///
    /// A partition folder such as `year=2024/` fills the field `year`. In a tuple, such columns may
    /// follow those of the file.
    #[cfg(feature = "csv")]
    #[track_caller]
    pub fn csv_file<T: DeserializeOwned + Send + 'static>(
        &self,
        files: impl Into<Files>,
    ) -> Rdd<T> {
        self.records::<T, typed::Csv>("csv_file", files.into())
    }

    /// A `T` for each line of JSON Lines files, or each object of a JSON array.
    #[cfg(feature = "json")]
    #[track_caller]
    pub fn json_file<T: DeserializeOwned + Send + 'static>(
        &self,
        files: impl Into<Files>,
    ) -> Rdd<T> {
        self.records::<T, typed::Json>("json_file", files.into())
    }

    /// A `T` for each row of Parquet files. Only the columns that a struct names are read.
    #[cfg(feature = "parquet")]
    #[track_caller]
    pub fn parquet_file<T: DeserializeOwned + Send + 'static>(
        &self,
        files: impl Into<Files>,
    ) -> Rdd<T> {
        self.records::<T, typed::Parquet>("parquet_file", files.into())
    }

    /// A `T` for each record that the reader `R` finds in `files`. `name` is the public method's.
    #[track_caller]
    fn records<T: DeserializeOwned + Send + 'static, R: typed::Reader>(
        &self,
        name: &str,
        files: Files,
    ) -> Rdd<T> {
        let site = Site::here(format!("{name} '{}'", files.shown_path()));
        let open = move |context: &Self| Ok(R::open::<T>(&context.spooled(&files)?)?);
        self.read_files(site, open, (), |(), piece| R::read(piece), |_| 1)
    }
}
