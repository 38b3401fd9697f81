//! The formats that come with fatwood.
//!
//! They, and the `cells` that they share, use only what any format can use. The exception is the
//! readers of serde records (`typed`), which also use `internal`. A test builds both folders from
//! outside the crate.

#[cfg(feature = "avro")]
mod avro;
#[cfg(feature = "csv")]
pub(crate) mod csv;
#[cfg(feature = "arrow")]
mod ipc;
#[cfg(feature = "json")]
pub(crate) mod json;
#[cfg(any(feature = "avro", feature = "orc", feature = "parquet"))]
mod leaves;
#[cfg(any(feature = "avro", feature = "orc", feature = "parquet"))]
#[allow(dead_code, reason = "each of those formats uses a part of it")]
mod legacy_calendar;
#[cfg(feature = "log")]
mod log;
#[cfg(feature = "orc")]
mod orc;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "xlsx")]
mod workbook;
#[cfg(feature = "xml")]
mod xml;

/// Adds the built-in formats to `registry`. Where a file's content must decide, an earlier format
/// yields to a later one.
pub(crate) fn register(registry: &mut crate::Registry) {
    #[cfg(feature = "text")]
    registry
        .add_input(text::Text::default())
        .add_output(text::TextOutput::default());
    #[cfg(feature = "csv")]
    registry
        .add_output(csv::ExcelCsv::default())
        .add_input(csv::Delimited::<false>::default())
        .add_input(csv::Delimited::<true>::default())
        .add_output(csv::DelimitedOutput::<false>::default())
        .add_output(csv::DelimitedOutput::<true>::default());
    #[cfg(feature = "log")]
    registry.add_input(log::Log::default());
    #[cfg(feature = "json")]
    registry
        .add_input(json::Json::<false>::default())
        .add_input(json::Json::<true>::default())
        .add_output(json::JsonOutput::<false>)
        .add_output(json::JsonOutput::<true>);
    #[cfg(feature = "parquet")]
    registry
        .add_input(parquet::Parquet)
        .add_output(parquet::ParquetOutput::default());
    #[cfg(feature = "arrow")]
    registry.add_input(ipc::Ipc).add_output(ipc::Ipc);
    #[cfg(feature = "avro")]
    registry.add_input(avro::Avro::default());
    #[cfg(feature = "orc")]
    registry.add_input(orc::Orc);
    #[cfg(feature = "xml")]
    registry.add_input(xml::Xml::default());
    #[cfg(feature = "xlsx")]
    registry
        .add_input(workbook::Workbook::default())
        .add_output(workbook::WorkbookOutput::default());
}

/// Whether a file's name is that of a log, rotated or not.
fn is_log(name: &str) -> bool {
    name.split(['.', '-', '_'])
        .any(|part| matches!(part, "log" | "syslog"))
}
