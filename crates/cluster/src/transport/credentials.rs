//! The job's secret: the private key of a certificate that is made for it, and that both ends of
//! every connection show.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in the certificate. It is no host's, since no other certificate is trusted.
const NAME: &str = "fatwood";

/// A job's certificate and its private key. The type has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    certificate: String,
    secret: String,
}

impl Credentials {
    pub fn generate() -> Result<Self, String> {
        let generated = rcgen::generate_simple_self_signed([NAME.to_owned()])
            .map_err(|cause| format!("cannot make the job's certificate: {cause}"))?;
        Ok(Self {
            certificate: generated.cert.pem(),
            secret: generated.signing_key.serialize_pem(),
        })
    }

    /// Where the master `listen://` puts the credentials, and where its executors look for them.
    pub fn default_path(port: u16) -> Result<PathBuf, String> {
        if let Some(path) = env::var_os("FATWOOD_CREDENTIALS")
            && !path.is_empty()
        {
            return Ok(path.into());
        }
        let home =
            env::home_dir().ok_or("there is no home folder; name a file in FATWOOD_CREDENTIALS")?;
        Ok(home.join(format!(".fatwood/driver-{port}.json")))
    }

    /// The credentials as one line of JSON.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("it holds only text") + "\n"
    }

    /// Reads what [`Self::to_line`] wrote. The error quotes nothing of `line`.
    pub fn from_line(line: &str) -> io::Result<Self> {
        serde_json::from_str(line)
            .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it holds no credentials"))
    }

    /// Writes a file that only this user can read, in one step. Dropping the result removes it.
    pub fn publish(&self, path: &Path) -> io::Result<TempPath> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        // Only what a killed driver has left may be replaced.
        if path.exists() {
            Self::from_line(&fs::read_to_string(&path)?)
                .map_err(|_| io::Error::other("another file has that name"))?;
        }
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(self.to_line().as_bytes())?;
        file.persist(&path)?;
        TempPath::try_from_path(path)
    }

    /// The TLS settings of a server that shows the job's certificate, and demands it of each
    /// caller.
    pub(super) fn for_server(&self, timeout: Duration) -> ServerTlsConfig {
        let trusted = Certificate::from_pem(&self.certificate);
        ServerTlsConfig::new()
            .identity(self.identity())
            .client_ca_root(trusted)
            .timeout(timeout)
    }

    /// The TLS settings of a client that shows the job's certificate, and trusts no other.
    pub(super) fn for_client(&self, timeout: Duration) -> ClientTlsConfig {
        self.trusting(timeout).identity(self.identity())
    }

    /// The part of a client's TLS settings that needs no secret: it trusts the job's certificate,
    /// and shows none.
    pub(super) fn trusting(&self, timeout: Duration) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .domain_name(NAME)
            .ca_certificate(Certificate::from_pem(&self.certificate))
            .timeout(timeout)
    }

    pub(super) fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate, &self.secret)
    }
}
