//! libpq's `sslmode` and its files of certificates, on top of rustls.
//!
//! Only the default differs from libpq's: a server on another machine must prove its name, so that no
//! password and no row crosses a network unprotected unless the user has asked for that.

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use fatwood_formats::{Error, Result};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_postgres::config::SslMode as Attempt;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Postgres;

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// How a connection is encrypted, and what the server must prove.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tls {
    mode: SslMode,
    /// The file of certificates to trust. Without one, the system's are trusted.
    roots: Option<PathBuf>,
    /// The files of the client's certificate and of its key.
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn none() -> Self {
        Self {
            mode: SslMode::Disable,
            roots: None,
            identity: None,
        }
    }

    pub fn new(settings: &Postgres, is_loopback: bool) -> Result<Self> {
        let trusts_system = settings.sslrootcert.as_deref() == Some("system");
        let roots = if trusts_system {
            None
        } else {
            file(settings.sslrootcert.as_deref(), "root.crt")?
        };
        let mode = match settings.sslmode {
            None if is_loopback && settings.sslrootcert.is_none() => SslMode::Prefer,
            None | Some(SslMode::VerifyFull) => SslMode::VerifyFull,
            Some(_) if trusts_system => {
                return Err(Error::refused(
                    "sslrootcert=system needs sslmode=verify-full",
                ));
            }
            Some(SslMode::Require) if roots.is_some() => SslMode::VerifyCa,
            // Anybody can have a certificate from an authority that the system trusts.
            Some(SslMode::VerifyCa) if roots.is_none() => {
                return Err(Error::refused("sslmode=verify-ca needs sslrootcert=FILE"));
            }
            Some(mode) => mode,
        };

        let verifies = matches!(mode, SslMode::VerifyCa | SslMode::VerifyFull);
        if verifies && let Some(list) = file(None, "root.crl")? {
            return Err(Error::refused(format!(
                "{} lists revoked certificates, which fatwood cannot check",
                list.display()
            )));
        }

        let certificate = file(settings.sslcert.as_deref(), "postgresql.crt")?;
        let key = file(settings.sslkey.as_deref(), "postgresql.key")?;
        if settings.sslcert.is_some() && key.is_none() {
            return Err(Error::refused("sslcert needs sslkey=FILE"));
        }
        Ok(Self {
            mode,
            roots,
            identity: certificate.zip(key),
        })
    }

    /// The ways to connect. The second is tried if the first fails.
    pub fn attempts(&self) -> (Attempt, Option<Attempt>) {
        match self.mode {
            SslMode::Disable => (Attempt::Disable, None),
            SslMode::Allow => (Attempt::Disable, Some(Attempt::Require)),
            SslMode::Prefer => (Attempt::Prefer, Some(Attempt::Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Attempt::Require, None),
        }
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        #[allow(deprecated, reason = "the other provider needs CMake to build")]
        let provider = Arc::new(crypto::ring::default_provider());
        let mut verifier = Verifier {
            checks_issuer: matches!(self.mode, SslMode::VerifyCa | SslMode::VerifyFull),
            checks_name: self.mode == SslMode::VerifyFull,
            roots: RootCertStore::empty(),
            pinned: Vec::new(),
            algorithms: provider.signature_verification_algorithms,
        };
        if verifier.checks_issuer {
            let roots = match &self.roots {
                Some(path) => {
                    verifier.pinned = certificates_in(path)?;
                    &verifier.pinned
                }
                None => &*SYSTEM_ROOTS,
            };
            verifier
                .roots
                .add_parsable_certificates(roots.iter().cloned());
        }

        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::refused)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &self.identity {
            Some((certificate, key_path)) => {
                // The cause could quote a line of the key.
                let key = PrivateKeyDer::from_pem_file(key_path).map_err(|_| {
                    unusable(key_path, "no unencrypted key in PEM can be read from it")
                })?;
                builder
                    .with_client_auth_cert(certificates_in(certificate)?, key)
                    .map_err(|cause| unusable(key_path, cause))?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(MakeRustlsConnect::new(config))
    }
}

/// The file that is `given`, or else the one with the `usual` name in `~/.postgresql`, if that exists.
fn file(given: Option<&str>, usual: &str) -> Result<Option<PathBuf>> {
    if let Some(path) = given {
        return Ok(Some(std::path::absolute(path).map_err(Error::refused)?));
    }
    let path = env::home_dir().map(|home| home.join(".postgresql").join(usual));
    Ok(path.filter(|path| path.exists()))
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(path, cause))?;
    if certificates.is_empty() {
        return Err(unusable(path, "it holds no certificate in PEM"));
    }
    Ok(certificates)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("cannot use {}: {cause}", path.display()))
}

/// Checks as much of a server's certificate as the mode asks for.
#[derive(Debug)]
struct Verifier {
    checks_issuer: bool,
    checks_name: bool,
    roots: RootCertStore,
    /// The certificates in the user's own file. A server may present one of those itself, as one does that
    /// has signed its own.
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.checks_issuer && !self.pinned.contains(certificate) {
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(certificate)?,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
