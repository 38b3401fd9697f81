//! `listen://`: something else starts the executors, which find the job's secret in a private file.

use std::net::SocketAddr;

use fatwood_core::internal::DriverEndpoint;

use super::{Expected, Launched};
use crate::transport::Credentials;

/// Publishes the credentials, and announces where the driver listens.
pub(super) fn start(
    address: SocketAddr,
    credentials: &Credentials,
    endpoint: &DriverEndpoint,
) -> Result<Launched, String> {
    let path = Credentials::default_path(address.port())?;
    let file = credentials
        .publish(&path)
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    endpoint.listening(address.to_string(), file.to_path_buf());
    let advice = format!(
        "start one with --driver {address}, where it can read {}",
        file.display()
    );
    Ok(Launched {
        programs: Vec::new(),
        expected: Expected::Unknown,
        advice,
        _cleanup: Box::new(file),
    })
}
