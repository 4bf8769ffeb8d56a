//! Hears the copies of findings that processes send, in case their traces never arrive.
//!
//! The socket has an abstract name, so it needs no file system. Anyone on the machine can send to
//! it, so a datagram counts only if it starts with a password from the program's environment.

#![forbid(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;

use crossbeam_channel::{Receiver, unbounded};
use cutrace_format::variables::sandbox_suffix;

/// More than a process, a finding and its modules take.
const LONGEST_DATAGRAM: usize = 256 << 10;

pub struct Alarm {
    socket: Arc<UnixDatagram>,
    name: String,
    password: String,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let random = |purpose| format!("{:016x}", RandomState::new().hash_one(purpose));
        let sandbox = sandbox_suffix(&std::fs::read("/proc/self/status").unwrap_or_default());
        let (name, password) = (format!("cutrace.{}{sandbox}", random("name")), random("password"));
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?.into();
        Ok(Self { socket, name, password })
    }

    /// The value of [`ALARM_VARIABLE`](cutrace_format::options::ALARM_VARIABLE) for the program.
    pub fn variable(&self) -> String {
        format!("{}:{}", self.name, self.password)
    }

    /// Gives the datagrams without their password. A thread of its own keeps the socket's short queue empty.
    pub fn listen(&self) -> io::Result<Receiver<Vec<u8>>> {
        let (socket, password, (sender, receiver)) = (self.socket.clone(), self.password.clone(), unbounded());
        std::thread::Builder::new().name("alarm".into()).spawn(move || {
            let mut buffer = vec![0; LONGEST_DATAGRAM];
            loop {
                match socket.recv(&mut buffer).map(|length| buffer[..length].strip_prefix(password.as_bytes())) {
                    Ok(Some([])) => return,
                    Ok(Some(message)) => drop(sender.send(message.to_vec())),
                    Err(error) if error.kind() != io::ErrorKind::Interrupted => return,
                    Ok(None) | Err(_) => {}
                }
            }
        })?;
        Ok(receiver)
    }

    /// Has the channel close after all that has been sent so far.
    pub fn close(self) -> io::Result<()> {
        self.socket.send_to_addr(self.password.as_bytes(), &SocketAddr::from_abstract_name(&self.name)?).map(drop)
    }
}
