//! What only i386's libc has: its own first versions, and the functions that `-D_TIME_BITS=64` selects.

use std::ffi::{c_int, c_long};

use cutrace_format::event::Operation::Copy;
use libc::{siginfo_t, tm};

use super::times::TIME_TEXT_BYTES;
use crate::hooks::shapes::exec::Program;
use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::{Interrupted, NotNull, Positive, Zero};
use crate::hooks::shapes::structures::{path, reads, updates, writes, writes_up_to};
use crate::hooks::shapes::{exec, fills, memory, messages, requests, sandboxes, structures};
use crate::thread::masks::Mask;

// The other tables describe the functions with short offsets and times, and the libc crate can be told otherwise.
const _: () = assert!(size_of::<libc::time_t>() == 4 && size_of::<libc::off_t>() == 4);

type Time = i64;
/// `struct timespec` and `struct timeval`.
type Moment = [Time; 2];
/// `struct timex`.
type ClockState = [u64; 26];
/// `struct stat`.
type Status = [u32; 27];
type Usage = ([Moment; 2], [c_long; 14]);

quick_hooks! {
    builtin "memcpy" (to, from, count)
        => quick::transfer(Copy, to, from, count) or memory::transfer(Copy, to, from, count);
}

hooks! {
    "posix_spawn" "@GLIBC_2.2"
        (child, path, _, _, arguments, environment) => exec::spawn(child, Program::Path(path), arguments, environment);
    "posix_spawnp" "@GLIBC_2.2"
        (child, name, _, _, arguments, environment) => exec::spawn(child, Program::Name(name), arguments, environment);

    "__stat64_time64" "@GLIBC_2.34" (name, status)
        => structures::fill(Zero, &[path(name), writes::<Status>(status)]) as "stat";
    "__lstat64_time64" "@GLIBC_2.34" (name, status)
        => structures::fill(Zero, &[path(name), writes::<Status>(status)]) as "lstat";
    "__fstat64_time64" "@GLIBC_2.34" (_, status) => structures::fill(Zero, &[writes::<Status>(status)]) as "fstat";
    "__fstatat64_time64" "@GLIBC_2.34" (_, name, status)
        => structures::fill(Zero, &[path(name), writes::<Status>(status)]) as "fstatat";
    "__utime64" "@GLIBC_2.34" (name, times) => structures::touch(&[path(name), reads::<[Time; 2]>(times)]);
    "__utimes64" "@GLIBC_2.34" | "__lutimes64" "@GLIBC_2.34"
        (name, times) => structures::touch(&[path(name), reads::<[Moment; 2]>(times)]);
    "__utimensat64" "@GLIBC_2.34" (_, name, times) => structures::touch(&[path(name), reads::<[Moment; 2]>(times)]);
    "__futimes64" "@GLIBC_2.34" | "__futimens64" "@GLIBC_2.34"
        (_, times) => structures::touch(&[reads::<[Moment; 2]>(times)]);

    // Its result takes two registers, so it has to be forwarded.
    "__time64" "@GLIBC_2.34" (now) => structures::touch(&[updates::<Time>(now)]);
    "__gettimeofday64" "@GLIBC_2.34" (now, zone)
        => structures::fill(Zero, &[writes::<Moment>(now), writes::<[c_int; 2]>(zone)]);
    "__clock_gettime64" "@GLIBC_2.34" | "__clock_getres64" "@GLIBC_2.34" | "__sched_rr_get_interval64" "@GLIBC_2.34"
        (_, time) => structures::fill(Zero, &[writes::<Moment>(time)]);
    "__timespec_get64" "@GLIBC_2.34" | "__timespec_getres64" "@GLIBC_2.34"
        (time) => structures::fill(Positive, &[writes::<Moment>(time)]);
    "__clock_settime64" "@GLIBC_2.34" (_, time) => structures::touch(&[reads::<Moment>(time)]);
    "__settimeofday64" "@GLIBC_2.34" (time, zone)
        => structures::touch(&[reads::<Moment>(time), reads::<[c_int; 2]>(zone)]);
    "__adjtime64" "@GLIBC_2.34" (change, left)
        => structures::fill(Zero, &[reads::<Moment>(change), writes::<Moment>(left)]);
    "___adjtimex64" "@GLIBC_2.34" (state) => structures::touch(&[updates::<ClockState>(state)]) as "adjtimex";
    "__nanosleep64" "@GLIBC_2.34" (wanted, left)
        => structures::fill(Interrupted, &[reads::<Moment>(wanted), writes::<Moment>(left)]);
    "__clock_nanosleep_time64" "@GLIBC_2.34" (_, flags: i32, wanted, left) => structures::fill(
        Interrupted, &[reads::<Moment>(wanted), writes::<Moment>(left).only_if(flags & libc::TIMER_ABSTIME == 0)])
        as "clock_nanosleep";
    "__getitimer64" "@GLIBC_2.34" | "__timer_gettime64" "@GLIBC_2.34" | "__timerfd_gettime64" "@GLIBC_2.34"
        (_, timer) => structures::fill(Zero, &[writes::<[Moment; 2]>(timer)]);
    "__setitimer64" "@GLIBC_2.34" (_, new, old)
        => structures::fill(Zero, &[reads::<[Moment; 2]>(new), writes::<[Moment; 2]>(old)]);
    "__timer_settime64" "@GLIBC_2.34" | "__timerfd_settime64" "@GLIBC_2.34"
        (_, _, new, old) => structures::fill(Zero, &[reads::<[Moment; 2]>(new), writes::<[Moment; 2]>(old)]);
    "__localtime64" "@GLIBC_2.34" | "__gmtime64" "@GLIBC_2.34" | "__ctime64" "@GLIBC_2.34"
        (time) => structures::touch(&[reads::<Time>(time)]);
    "__localtime64_r" "@GLIBC_2.34" (time, fields)
        => structures::fill(NotNull, &[reads::<Time>(time), writes::<tm>(fields)]) as "localtime_r";
    "__gmtime64_r" "@GLIBC_2.34" (time, fields)
        => structures::fill(NotNull, &[reads::<Time>(time), writes::<tm>(fields)]) as "gmtime_r";
    "__mktime64" "@GLIBC_2.34" | "__timegm64" "@GLIBC_2.34" (fields) => structures::touch(&[updates::<tm>(fields)]);
    "__ctime64_r" "@GLIBC_2.34" (_, buffer)
        => fills::fill(buffer, TIME_TEXT_BYTES, Told::TextIfReturned) as "ctime_r";

    "__getrusage64" "@GLIBC_2.34" (_, used) => structures::fill(Zero, &[writes::<Usage>(used)]);
    "__wait3_time64" "@GLIBC_2.34" (status, _, used)
        => structures::fill(Positive, &[writes::<c_int>(status), writes::<Usage>(used)]) as "wait3";
    "__wait4_time64" "@GLIBC_2.34" (_, status, _, used)
        => structures::fill(Positive, &[writes::<c_int>(status), writes::<Usage>(used)]) as "wait4";
    "__sigtimedwait64" "@GLIBC_2.34" (set, info, timeout)
        => structures::fill(Positive, &[reads::<Mask>(set), writes::<siginfo_t>(info), reads::<Moment>(timeout)]);
    "__pthread_timedjoin_np64" "@GLIBC_2.34" (_, result) => structures::fill(Zero, &[writes::<usize>(result)]);
    "__semtimedop64" "@GLIBC_2.34" (_, steps, count: usize)
        => structures::touch(&[reads::<libc::sembuf>(steps).times(count)]);
    "__mq_timedsend_time64" "@GLIBC_2.34" (_, message, length: usize)
        => structures::touch(&[reads::<u8>(message).times(length)]) as "mq_timedsend";
    "__mq_timedreceive_time64" "@GLIBC_2.34" (_, buffer, limit)
        => fills::fill(buffer, limit, Told::Count(1)) as "mq_timedreceive";

    // The rest are judged as their namesakes are, so of a timeout only the start is.
    "__select64" "@GLIBC_2.34" (count, readable, writable, failed, timeout)
        => requests::select(count, [readable, writable, failed], timeout);
    "__pselect64" "@GLIBC_2.34" (count, readable, writable, failed, timeout, mask)
        => requests::pselect(count, [readable, writable, failed], timeout, mask);
    "__ppoll64" "@GLIBC_2.34" | "__ppoll64_chk" "@GLIBC_2.37"
        (entries, count, _, _, [room]) => memory::poll(entries, count);
    "__epoll_pwait2_time64" "@GLIBC_2.35" (_, buffer, limit)
        => fills::elements(buffer, limit, size_of::<libc::epoll_event>()) as "epoll_pwait2";
    "__recvmsg64" "@GLIBC_2.34" (_, header, flags) => messages::receive(header, flags);
    "__recvmmsg64" "@GLIBC_2.34" (_, headers, count, flags) => messages::receive_several(headers, count, flags);
    "__sendmsg64" "@GLIBC_2.34" (_, header) => messages::send(header);
    "__sendmmsg64" "@GLIBC_2.34" (_, headers) => messages::send_several(headers);
    "__getsockopt64" "@GLIBC_2.34" (_, _, _, value, length) => structures::fill(Zero, &[writes_up_to(value, length)]);
    "__setsockopt64" "@GLIBC_2.34" (_, _, _, value, length: u32)
        => structures::touch(&[reads::<u8>(value).times(length.min(c_int::BITS / 8))]);
    "__ioctl_time64" "@GLIBC_2.34" (_, request, argument) => requests::ioctl(request, argument) as "ioctl";
    "__fcntl_time64" "@GLIBC_2.34" (_, command, argument) => requests::fcntl(command, argument) as "fcntl";
    "__prctl_time64" "@GLIBC_2.34" (option, mode, filter) => sandboxes::prctl(option, mode, filter) as "prctl";
}
