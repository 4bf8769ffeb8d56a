use std::ffi::{c_int, c_uint};

use libc::{gid_t, rlimit, rlimit64, rusage, sched_param, termios, timespec, uid_t};

use crate::arch::WORD;
use crate::hooks::shapes::entries::Lookup;
use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::{NotNegative, Positive, Zero};
use crate::hooks::shapes::structures::{reads, string, updates, writes, writes_text};
use crate::hooks::shapes::{entries, fills, structures};
use crate::thread::masks::Mask;

/// What `waitid` sets of a `siginfo_t`: up to `si_status`, with padding where words are long.
type ChildInfo = [c_int; 5 + WORD / size_of::<c_int>()];
/// The kernel's limit on a thread's name.
const THREAD_NAME_BYTES: u32 = 16;

hooks! {
    first "wait" (status) => structures::fill(Positive, &[writes::<c_int>(status)]);
    "waitpid" (_, status) => structures::fill(Positive, &[writes::<c_int>(status)]);
    "wait3" (status, _, used) => structures::fill(Positive, &[writes::<c_int>(status), writes::<rusage>(used)]);
    "wait4" (_, status, _, used) => structures::fill(Positive, &[writes::<c_int>(status), writes::<rusage>(used)]);
    "waitid" (_, _, info) => structures::fill(Zero, &[writes::<ChildInfo>(info)]);

    "getrusage" (_, used) => structures::fill(Zero, &[writes::<rusage>(used)]);
    i386 "getrlimit" "@GLIBC_2.0" "@GLIBC_2.2" (_, limit) => structures::fill(Zero, &[writes::<rlimit>(limit)]);
    i386 "getrlimit64" "@GLIBC_2.1" "@GLIBC_2.2" (_, limit) => structures::fill(Zero, &[writes::<rlimit64>(limit)]);
    "setrlimit" (_, limit) => structures::touch(&[reads::<rlimit>(limit)]);
    "setrlimit64" (_, limit) => structures::touch(&[reads::<rlimit64>(limit)]);
    "prlimit" (_, _, new, old) => structures::fill(Zero, &[reads::<rlimit>(new), writes::<rlimit>(old)]);
    "prlimit64" (_, _, new, old) => structures::fill(Zero, &[reads::<rlimit64>(new), writes::<rlimit64>(old)]);
    first "uname" (names) => structures::fill(Zero, &[writes::<libc::utsname>(names)]);
    first "sysinfo" (info) => structures::fill(Zero, &[writes::<libc::sysinfo>(info)]);
    "getloadavg" (loads, limit) => fills::elements(loads, limit, size_of::<f64>());
    "getcpu" "@GLIBC_2.29" (core, node) => structures::fill(Zero, &[writes::<c_uint>(core), writes::<c_uint>(node)]);
    "getresuid" | "getresgid" (real, effective, saved)
        => structures::fill(Zero, &[writes::<uid_t>(real), writes::<uid_t>(effective), writes::<uid_t>(saved)]);
    "setgroups" (count: usize, groups) => structures::touch(&[reads::<gid_t>(groups).times(count)]);
    "getentropy" (buffer, count) => fills::fill(buffer, count, Told::AllIfZero);
    "mincore" (_, length: usize, pages)
        => structures::fill(Zero, &[writes::<u8>(pages).times(length.div_ceil(crate::arch::PAGE))]);

    "sched_getparam" (_, parameters) => structures::fill(Zero, &[writes::<sched_param>(parameters)]);
    "sched_setparam" (_, parameters) => structures::touch(&[reads::<sched_param>(parameters)]);
    "sched_setscheduler" (_, _, parameters) => structures::touch(&[reads::<sched_param>(parameters)]);
    // libc clears whatever the kernel has left of the set.
    "sched_getaffinity" "@GLIBC_2.3.4" | "pthread_getaffinity_np" "@GLIBC_2.32"
        (_, size, set) => fills::fill(set, size, Told::AllIfZero);

    // libc and the kernel touch no more of a `sigset_t` than there are signals.
    "sigemptyset" | "sigfillset" | "sigaddset" | "sigdelset" (set) => structures::touch(&[updates::<Mask>(set)]);
    "sigismember" | "sigsuspend" (set) => structures::touch(&[reads::<Mask>(set)]);
    "signalfd" (_, set) => structures::touch(&[reads::<Mask>(set)]);
    "sigpending" (set) => structures::fill(Zero, &[writes::<Mask>(set)]);
    "sigwait" (set, signal) => structures::fill(Zero, &[reads::<Mask>(set), writes::<c_int>(signal)]);
    "sigwaitinfo" (set, info) => structures::fill(Positive, &[reads::<Mask>(set), writes::<libc::siginfo_t>(info)]);
    "sigtimedwait" (set, info, timeout)
        => structures::fill(
            Positive, &[reads::<Mask>(set), writes::<libc::siginfo_t>(info), reads::<timespec>(timeout)]);

    "pthread_join" | "pthread_tryjoin_np" | "pthread_timedjoin_np"
        (_, result) => structures::fill(Zero, &[writes::<usize>(result)]);
    "thrd_join" "@GLIBC_2.34" (_, result) => structures::fill(Zero, &[writes::<c_int>(result)]);
    "pthread_getname_np" (_, name, limit: usize)
        => structures::fill(Zero, &[writes_text(name, THREAD_NAME_BYTES).only_if(limit >= THREAD_NAME_BYTES as usize)]);
    "pthread_setname_np" (_, name) => structures::touch(&[string(name)]);
    "pthread_mutex_init" | "mtx_init" "@GLIBC_2.34" (lock)
        => structures::touch(&[updates::<libc::pthread_mutex_t>(lock)]);
    "pthread_cond_init" "@GLIBC_2.3.2" | "cnd_init" "@GLIBC_2.34"
        (condition) => structures::touch(&[updates::<libc::pthread_cond_t>(condition)]);
    "pthread_rwlock_init" (lock) => structures::touch(&[updates::<libc::pthread_rwlock_t>(lock)]);
    i386 "sem_getvalue" "@GLIBC_2.0" "@GLIBC_2.1" "@GLIBC_2.34"
        (_, value) => structures::fill(Zero, &[writes::<c_int>(value)]);

    "tcgetattr" (_, settings) => structures::fill(Zero, &[writes::<termios>(settings)]);
    "openpty" "@GLIBC_2.34" (main, terminal)
        => structures::fill(Zero, &[writes::<c_int>(main), writes::<c_int>(terminal)]);
    "msgsnd" (_, message, length: usize)
        => structures::touch(&[reads::<u8>(message).times(length.saturating_add(size_of::<libc::c_long>()))]);
    "semop" | "semtimedop" (_, steps, count: usize) => structures::touch(&[reads::<libc::sembuf>(steps).times(count)]);
    "mq_send" "@GLIBC_2.34" | "mq_timedsend" "@GLIBC_2.34"
        (_, message, length: usize) => structures::touch(&[reads::<u8>(message).times(length)]);
    "mq_receive" "@GLIBC_2.34" | "mq_timedreceive" "@GLIBC_2.34"
        (_, buffer, limit) => fills::fill(buffer, limit, Told::Count(1));
    "mq_getattr" "@GLIBC_2.34" (_, attributes) => structures::fill(NotNegative, &[writes::<libc::mq_attr>(attributes)]);

    "getpwnam" | "getgrnam" (name) => structures::touch(&[string(name)]);
    i386 "getpwnam_r" "@GLIBC_2.1.2" (name, entry, buffer, limit, found) => entries::look_up(
        &[string(name), updates::<libc::passwd>(entry)], Lookup::of::<libc::passwd>(buffer, limit, found));
    i386 "getpwuid_r" "@GLIBC_2.1.2" (_, entry, buffer, limit, found)
        => entries::look_up(&[updates::<libc::passwd>(entry)], Lookup::of::<libc::passwd>(buffer, limit, found));
    i386 "getgrnam_r" "@GLIBC_2.1.2" (name, entry, buffer, limit, found) => entries::look_up(
        &[string(name), updates::<libc::group>(entry)], Lookup::of::<libc::group>(buffer, limit, found));
    i386 "getgrgid_r" "@GLIBC_2.1.2" (_, entry, buffer, limit, found)
        => entries::look_up(&[updates::<libc::group>(entry)], Lookup::of::<libc::group>(buffer, limit, found));
    i386 "gethostbyname_r" "@GLIBC_2.1.2" (name, entry, buffer, limit, found) => entries::look_up(
        &[string(name), updates::<libc::hostent>(entry)], Lookup::of::<libc::hostent>(buffer, limit, found));
}
