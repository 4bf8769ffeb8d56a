use libc::{itimerspec, itimerval, time_t, timespec, timeval, timex, tm, tms};

use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::{Interrupted, NotMinusOne, NotNull, Positive, Zero};
use crate::hooks::shapes::structures::{reads, string, updates, writes};
use crate::hooks::shapes::{fills, process, signals, structures};

/// `struct timezone`.
type Zone = [i32; 2];
/// The standard's fields of `struct tm`, which are all that a call must read.
type CalendarFields = [i32; 9];
/// What `ctime_r` may write.
pub(super) const TIME_TEXT_BYTES: usize = 26;

// These never enter the kernel, and programs call them in their inner loops.
quick_hooks! {
    first "time" (now) => quick::time(now) or structures::fill(NotMinusOne, &[writes::<time_t>(now)]);
    "gettimeofday" (now, zone)
        => quick::time_of_day(now, zone) or structures::fill(Zero, &[writes::<timeval>(now), writes::<Zone>(zone)]);
    "clock_gettime" (clock: i32, now)
        => quick::clock_time(clock, now) or structures::fill(Zero, &[writes::<timespec>(now)]);
}

hooks! {
    "clock_getres" | "sched_rr_get_interval" (_, time) => structures::fill(Zero, &[writes::<timespec>(time)]);
    "timespec_get" | "timespec_getres" "@GLIBC_2.34" (time) => structures::fill(Positive, &[writes::<timespec>(time)]);
    "clock_settime" (_, time) => structures::touch(&[reads::<timespec>(time)]);
    "settimeofday" (time, zone) => structures::touch(&[reads::<timeval>(time), reads::<Zone>(zone)]);
    "adjtime" (change, left) => structures::fill(Zero, &[reads::<timeval>(change), writes::<timeval>(left)]);
    "adjtimex" | "ntp_adjtime" (state) => structures::touch(&[updates::<timex>(state)]);
    first "times" (used) => structures::fill(NotMinusOne, &[writes::<tms>(used)]);

    first "sleep" | first "usleep" | first "pause" () => process::wait();
    "nanosleep" (wanted, left) => structures::fill(Interrupted, &[reads::<timespec>(wanted), writes::<timespec>(left)]);
    "clock_nanosleep" (_, flags: i32, wanted, left) => structures::fill(
        Interrupted, &[reads::<timespec>(wanted), writes::<timespec>(left).only_if(flags & libc::TIMER_ABSTIME == 0)]);

    "getitimer" (_, timer) => structures::fill(Zero, &[writes::<itimerval>(timer)]);
    "setitimer" (_, new, old) => structures::fill(Zero, &[reads::<itimerval>(new), writes::<itimerval>(old)]);
    "timer_create" "@GLIBC_2.34" (_, _, timer) => signals::create_timer(timer);
    "timerfd_gettime" | "timer_gettime" "@GLIBC_2.34" (_, timer)
        => structures::fill(Zero, &[writes::<itimerspec>(timer)]);
    "timerfd_settime" | "timer_settime" "@GLIBC_2.34"
        (_, _, new, old) => structures::fill(Zero, &[reads::<itimerspec>(new), writes::<itimerspec>(old)]);

    "localtime" | "gmtime" | "ctime" (time) => structures::touch(&[reads::<time_t>(time)]);
    "localtime_r" | "gmtime_r" (time, fields)
        => structures::fill(NotNull, &[reads::<time_t>(time), writes::<tm>(fields)]);
    "mktime" | "timegm" | "timelocal" (fields) => structures::touch(&[updates::<tm>(fields)]);
    "asctime" (fields) => structures::touch(&[reads::<CalendarFields>(fields)]);
    "ctime_r" | "asctime_r" (_, buffer) => fills::fill(buffer, TIME_TEXT_BYTES, Told::TextIfReturned);
    "strftime" | "strftime_l" | wide "wcsftime" | wide "wcsftime_l"
        (buffer, limit, format) => fills::from_string(format, buffer, limit, Told::NonzeroLength);
    "strptime" | "strptime_l"
        (_, format, fields) => structures::touch(&[string(format), updates::<CalendarFields>(fields)]);
}
