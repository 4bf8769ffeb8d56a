//! Hears of findings in processes that could write no trace.
//!
//! The socket has an abstract name, so it needs no file system. Anyone on the machine can send to
//! it, so a datagram counts only if it starts with a password from the program's environment.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub struct Alarm {
    socket: UnixDatagram,
    name: String,
    password: String,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let random = |purpose| format!("{:016x}", RandomState::new().hash_one(purpose));
        let (name, password) = (format!("cutrace.{}", random("name")), random("password"));
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name, password })
    }

    /// The value of [`ALARM_VARIABLE`](cutrace_format::options::ALARM_VARIABLE) for the program.
    pub fn variable(&self) -> String {
        format!("{}:{}", self.name, self.password)
    }

    /// The first process that raised it, and its finding.
    pub fn message(&self) -> Option<String> {
        let mut datagram = [0; 1024];
        loop {
            let length = self.socket.recv(&mut datagram).ok()?;
            if let Some(message) = datagram[..length].strip_prefix(self.password.as_bytes()) {
                return Some(String::from_utf8_lossy(message).into());
            }
        }
    }
}
