//! Pointers that only the kernel has. A server may know a connection by nothing but the word that it gave to epoll.

#![forbid(unsafe_code)]

use std::ffi::CString;

use crate::sys::file::{self, File};

/// The descriptors through which the kernel keeps words for the program.
#[derive(Default)]
pub struct Descriptors {
    epolls: Vec<String>,
    /// Nothing shows the words of its pending requests.
    pub has_io_uring: bool,
}

fn text_of(path: &str) -> String {
    let content = File::open(path.as_bytes(), libc::O_RDONLY).and_then(|file| file.read_all());
    String::from_utf8_lossy(&content.unwrap_or_default()).into()
}

/// The words in an epoll's `fdinfo`, or in the list of POSIX timers.
fn words_in(text: &str) -> impl Iterator<Item = usize> {
    text.lines().filter_map(|line| {
        let of_timer = || line.strip_prefix("signal:")?.split_once('/');
        let (_, rest) = line.split_once(" data:").or_else(of_timer)?;
        u64::from_str_radix(rest.split_whitespace().next()?, 16).ok().map(|word| word as usize)
    })
}

impl Descriptors {
    pub fn list() -> Self {
        let names = File::open(b"/proc/thread-self/fd", libc::O_RDONLY).and_then(|folder| folder.names());
        let mut descriptors = Self::default();
        for name in names.unwrap_or_default().into_iter().filter_map(|name| String::from_utf8(name).ok()) {
            let link = CString::new(format!("/proc/thread-self/fd/{name}")).unwrap_or_default();
            match file::read_link_into(&link, &mut [0; 32]) {
                Ok(b"anon_inode:[eventpoll]") => descriptors.epolls.push(format!("/proc/thread-self/fdinfo/{name}")),
                Ok(b"anon_inode:[io_uring]") => descriptors.has_io_uring = true,
                _ => {}
            }
        }
        descriptors
    }

    pub fn words(&self) -> Vec<usize> {
        let paths = self.epolls.iter().map(String::as_str).chain(["/proc/self/timers"]);
        paths.flat_map(|path| words_in(&text_of(path)).collect::<Vec<_>>()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_words_of_epolls_and_timers() {
        let text =
            "pos:\t0\ntfd:        5 events:       19 data:     7f001040  pos:0 ino:1\nsignal: 14/00000000002000\n";
        assert!(words_in(text).eq([0x7f00_1040, 0x2000]));
    }
}
