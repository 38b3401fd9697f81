//! Whether a job still runs, as far as its name tells.
//!
//! A job is named `ID-PLACE`, where the place stands for one boot of one machine and one network
//! namespace. While it runs, it holds a name among that place's abstract Unix sockets, which the
//! system frees however the process ends. Nothing is ever sent through that socket.

use std::{fs, io, os::unix::net::UnixDatagram, sync::LazyLock};

use crate::storage::names::{JOB_ID_LENGTH, random_id};

/// The place of a job that could not take its socket.
const NOWHERE: &str = "0";

/// What a job's socket tells of whether the job still runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Liveness {
    Alive,
    Dead,
    /// The job has run elsewhere, or its socket gave no clear answer, so only its lease can tell.
    Unknown,
}

/// A new job's name, and what shows that the job is alive.
pub(super) struct Presence {
    pub name: String,
    _socket: Option<UnixDatagram>,
}

impl Presence {
    /// Names the job `id`, and takes its socket if that is possible.
    pub fn new(id: &str) -> Self {
        if let Some(place) = this_place() {
            let name = format!("{id}-{place}");
            if let Ok(socket) = sockets::bind(&name) {
                return Self {
                    name,
                    _socket: Some(socket),
                };
            }
        }
        Self {
            name: format!("{id}-{NOWHERE}"),
            _socket: None,
        }
    }
}

pub(super) fn new_job_id() -> String {
    random_id(JOB_ID_LENGTH)
}

pub(super) fn is_job_name(name: &str) -> bool {
    name.split_once('-')
        .is_some_and(|(id, _)| id.len() == JOB_ID_LENGTH)
}

/// Whether the job with this name still runs.
pub(super) fn of(job: &str) -> Liveness {
    let place = job.split_once('-').map(|(_, place)| place);
    if place != this_place() {
        return Liveness::Unknown;
    }
    match sockets::connect(job) {
        Ok(()) => Liveness::Alive,
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Liveness::Dead,
        Err(_) => Liveness::Unknown,
    }
}

/// The place of this process: the start of the boot's id, and the number of its network namespace.
fn this_place() -> Option<&'static str> {
    static PLACE: LazyLock<Option<String>> = LazyLock::new(|| {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = fs::read_link("/proc/self/ns/net").ok()?;
        let boot = boot.chars().filter(char::is_ascii_hexdigit).take(16);
        let namespace = namespace.to_str()?.chars().filter(char::is_ascii_digit);
        Some(boot.chain(namespace).collect())
    });
    PLACE.as_deref()
}

#[cfg(target_os = "linux")]
mod sockets {
    use std::{
        io,
        os::{
            linux::net::SocketAddrExt,
            unix::net::{SocketAddr, UnixDatagram},
        },
    };

    fn address(job: &str) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("fatwood-job-{job}"))
    }

    pub fn bind(job: &str) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::bind_addr(&address(job)?)?;
        socket.shutdown(std::net::Shutdown::Read)?;
        Ok(socket)
    }

    pub fn connect(job: &str) -> io::Result<()> {
        UnixDatagram::unbound()?.connect_addr(&address(job)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod sockets {
    use std::{io, os::unix::net::UnixDatagram};

    pub fn bind(_: &str) -> io::Result<UnixDatagram> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn connect(_: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
