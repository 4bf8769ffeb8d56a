use crate::hooks::Hook;
use crate::hooks::shapes::process::*;
use crate::hooks::shapes::signals::*;

hooks! {
    "execve" | "execvpe" | "fexecve" => replace::<2>();
    "execveat" "@GLIBC_2.34" => replace::<3>();
    "execv" => EXECV;
    "execvp" => EXECVP;
    "execl" => EXECL;
    "execlp" => EXECLP;
    "execle" => EXECLE;
    "posix_spawn" "@@GLIBC_2.15" | "posix_spawnp" "@@GLIBC_2.15" => spawn::<5>();
    // These run a script without `#!` through the shell.
    "posix_spawn" "@GLIBC_2.2.5" | "posix_spawnp" "@GLIBC_2.2.5" => spawn::<5>().old();
    "__register_atfork" => REGISTER_FORK_HANDLERS;
    "_exit" | "_Exit" | "quick_exit" "@GLIBC_2.24" => EXIT_AT_ONCE;

    "signal" | "bsd_signal" | "ssignal" | "sysv_signal" | "__sysv_signal" => SET_HANDLER;
    "sigset" => SET_HANDLER_AND_MASK;
    "sigprocmask" | "pthread_sigmask" => SET_MASK;
    "sigrelse" | "sigblock" | "sigsetmask" | "siggetmask" | "getcontext" => OTHER_MASK_CALL;
    "raise" => RAISE;
    "kill" => KILL;
    "pthread_kill" "@GLIBC_2.34" => KILL_THREAD;
    "pthread_kill" "@GLIBC_2.2.5" => KILL_THREAD.old();
    // It guards against a jump into a dead frame, not a buffer. Its abort is a crash with glibc's message.
    "__longjmp_chk" => CHECKED_JUMP;

    "prctl" => PRCTL;
    "syscall" => SYSCALL;
    "mprotect" => PROTECT;
    "dlopen" => OPEN_LIBRARY;
    "dlsym" | "dlvsym" => FIND_SYMBOL;
}
