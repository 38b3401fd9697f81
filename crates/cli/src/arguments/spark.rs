//! The arguments of `submit` and `serve`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::Args;

use super::{Engine, Plugins, pair_with_case, seconds};

#[derive(Args)]
pub struct Submit {
    /// The script, and then its own arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        value_name = "SCRIPT",
        value_hint = clap::ValueHint::CommandWithArguments
    )]
    pub script: Vec<OsString>,
    /// Modules and zip archives for the script and its workers to import, with commas between them
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    pub py_files: Vec<String>,
    /// Other files for the workers, which SparkFiles.get finds, with commas between them
    #[arg(long, value_name = "FILES", value_delimiter = ',')]
    pub files: Vec<String>,
    /// The application's name, unless the script gives one
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub spark: Spark,
}

#[derive(Args)]
pub struct Serve {
    /// Where to listen. Any address but loopback needs TLS
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:15002")]
    pub listen: String,
    /// A file with the token that clients must give [default: FATWOOD_TOKEN, or a new one, which is
    /// printed]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Serve every user of this machine, who can then run any code as you. It works only on loopback
    #[arg(long, conflicts_with = "token_file")]
    pub no_token: bool,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// How long a session lasts after its last call
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3600")]
    pub session_timeout: Duration,
    // The Python package starts the server so, for one program. It ends with its standard input.
    #[arg(long, hide = true)]
    pub private: bool,
    #[command(flatten)]
    pub spark: Spark,
}

// The flags that `submit` and `serve` share.
#[derive(Args, Clone)]
pub struct Spark {
    /// Change a setting of Spark's or of fatwood's, for each session
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair_with_case)]
    pub conf: Vec<(String, String)>,
    /// The folder or URL in which tables and views are kept
    #[arg(long, value_name = "PATH", default_value = "spark-warehouse")]
    pub warehouse: String,
    #[command(flatten)]
    pub plugins: Plugins,
    #[command(flatten)]
    pub engine: Engine,
    /// Write what happens as JSON Lines, for `fatwood report`
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    pub event_log: Option<PathBuf>,
}
