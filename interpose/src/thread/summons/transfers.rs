//! A blocking transfer that a signal interrupts returns the bytes so far. Without the signal it would have gone on.

#![forbid(unsafe_code)]

use std::ffi::c_long;
use std::mem::offset_of;

use libc::{MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL, msghdr};

use crate::arch::WORD;
use crate::sys::{self, memory};

/// The kernel's limit on an array of buffers.
const MOST_VECTORS: usize = 1024;

fn words_at(address: usize, count: usize) -> Vec<usize> {
    let bytes = memory::read_available(address, count * WORD);
    bytes.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)).collect()
}

/// The starts and lengths of what is left of some buffers.
fn buffers_after(mut transferred: usize, buffers: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let mut rest = Vec::new();
    for &[start, length] in buffers {
        let skipped = length.min(transferred);
        transferred -= skipped;
        if skipped < length {
            rest.push([start + skipped, length - skipped]);
        }
    }
    rest
}

/// A new array and its length. It is never freed, since nothing of ours runs after the call.
fn vectors_after(transferred: usize, array: usize, count: usize) -> Option<(usize, usize)> {
    let rest = buffers_after(transferred, words_at(array, 2 * count.min(MOST_VECTORS)).as_chunks().0);
    let count = rest.len();
    (count > 0).then(|| (rest.leak().as_ptr() as usize, count))
}

/// A new header, without the address and the control data, which went with the first byte.
fn message_after(transferred: usize, header: usize) -> Option<usize> {
    let (array, count) = (offset_of!(msghdr, msg_iov) / WORD, offset_of!(msghdr, msg_iovlen) / WORD);
    let mut new = vec![0; size_of::<msghdr>() / WORD];
    let old = words_at(header, new.len());
    (new[array], new[count]) = vectors_after(transferred, *old.get(array)?, *old.get(count)?)?;
    Some(new.leak().as_ptr() as usize)
}

/// The arguments with which the same call transfers the rest, if it would have waited for that.
pub fn rest(number: c_long, mut arguments: [usize; 6], transferred: usize) -> Option<[usize; 6]> {
    let [descriptor, buffer, length, flags, ..] = arguments;
    let flags = match number {
        libc::SYS_write | libc::SYS_writev => 0,
        libc::SYS_sendmsg => length as i32,
        libc::SYS_sendto => flags as i32,
        libc::SYS_recvfrom if flags as i32 & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL => flags as i32,
        _ => return None,
    };
    if flags & MSG_DONTWAIT != 0 || sys::calls::status_flags(descriptor as i32).ok()? as i32 & libc::O_NONBLOCK != 0 {
        return None;
    }
    match number {
        libc::SYS_writev => (arguments[1], arguments[2]) = vectors_after(transferred, buffer, length)?,
        libc::SYS_sendmsg => arguments[1] = message_after(transferred, buffer)?,
        // A datagram may simply be shorter than its buffer.
        libc::SYS_recvfrom if !is_stream(descriptor as i32) => return None,
        _ if transferred < length => (arguments[1], arguments[2]) = (buffer + transferred, length - transferred),
        _ => return None,
    }
    Some(arguments)
}

fn is_stream(socket: i32) -> bool {
    sys::socket_type(socket) == Ok(libc::SOCK_STREAM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_starts_within_a_buffer() {
        let buffers = [[100, 10], [200, 0], [300, 10], [400, 10]];
        assert_eq!(buffers_after(13, &buffers), [[303, 7], [400, 10]]);
        assert!(buffers_after(30, &buffers).is_empty());
    }
}
