//! Spark's options that say how dates and timestamps are spelled in CSV and JSON.

use fatwood_sql::DataType;

use super::Options;

const OPTIONS: [(&str, DataType); 3] = [
    ("dateFormat", DataType::Date),
    ("timestampFormat", DataType::Timestamp),
    ("timestampNTZFormat", DataType::TimestampNtz),
];

/// The pattern that an option gives for the values of one type.
#[derive(Clone)]
pub struct TimeFormat {
    pub option: &'static str,
    pub data_type: DataType,
    pub pattern: String,
}

impl TimeFormat {
    /// Takes every such option out of `options`.
    pub fn take_all(options: &mut Options) -> Vec<Self> {
        let mut formats = Vec::new();
        for (option, data_type) in OPTIONS {
            if let Some(pattern) = options.take(&[option]) {
                formats.push(Self {
                    option,
                    data_type,
                    pattern,
                });
            }
        }
        formats
    }
}
