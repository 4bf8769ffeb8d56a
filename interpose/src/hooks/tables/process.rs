use crate::hooks::shapes::exec::Program;
use crate::hooks::shapes::{exec, forks, lookups, process, sandboxes, signals};

hooks! {
    "execve" (path, arguments, environment) => exec::replace(Program::Path(path), arguments, environment);
    "execvpe" (name, arguments, environment) => exec::replace(Program::Name(name), arguments, environment);
    "fexecve" (file, arguments, environment) => exec::replace(Program::Open(file), arguments, environment);
    "execveat" "@GLIBC_2.34"
        (folder, path, arguments, environment) => exec::replace(Program::At(folder, path), arguments, environment);
    "execv" (path, arguments) => exec::replace_inheriting(path, false, arguments);
    "execvp" (name, arguments) => exec::replace_inheriting(name, true, arguments);
    "execl" (path, ...list) => exec::replace_listed(path, false, list, false);
    "execlp" (name, ...list) => exec::replace_listed(name, true, list, false);
    "execle" (path, ...list) => exec::replace_listed(path, false, list, true);
    // The first versions run a script without `#!` through the shell.
    "posix_spawn" "@@GLIBC_2.15" | first "posix_spawn" | "pidfd_spawn" "@GLIBC_2.39"
        (child, path, _, _, arguments, environment) => exec::spawn(child, Program::Path(path), arguments, environment);
    "posix_spawnp" "@@GLIBC_2.15" | first "posix_spawnp" | "pidfd_spawnp" "@GLIBC_2.39"
        (child, name, _, _, arguments, environment) => exec::spawn(child, Program::Name(name), arguments, environment);
    "_Fork" "@GLIBC_2.34" () => forks::fork();
    first "clone" | "__clone" (_, _, flags) => forks::clone(flags);
    "madvise" (start, length, advice) => forks::advise(start, length, advice);
    "__register_atfork" () => process::register_fork_handlers();
    "_exit" | "_Exit" | "quick_exit" "@GLIBC_2.24" (status) => process::exit_at_once(status);

    "signal" | "bsd_signal" | "ssignal" | "sysv_signal" | "__sysv_signal" (signal) => signals::set_handler(signal);
    "sigset" (signal) => signals::set_handler_and_mask(signal);
    "sigprocmask" | "pthread_sigmask" (how, set, old) => signals::set_mask(how, set, old);
    "sigrelse" | "sigblock" | "sigsetmask" | "siggetmask" () => signals::use_real_mask();
    "getcontext" () => signals::get_context();
    "raise" (signal) => signals::raise(signal);
    "kill" (target, signal) => signals::kill(target, signal);
    "pthread_kill" "@GLIBC_2.34" | first "pthread_kill" (_, signal) => signals::raise(signal);
    // It guards against a jump into a dead frame, not a buffer. Its abort is a crash with glibc's message.
    "__longjmp_chk" (target, value) => signals::checked_jump(target, value);

    "prctl" (option, mode, filter) => sandboxes::prctl(option, mode, filter);
    "syscall" (number, first, second, third, fourth) => process::system_call(number, first, second, third, fourth);
    "mprotect" (address) => process::protect(address);
    i386 "dlopen" "@GLIBC_2.0" "@GLIBC_2.1" "@GLIBC_2.34" (_, flags) => lookups::open_library(flags);
    "dlsym" (handle, name) => lookups::find_symbol(handle, name, None);
    "dlvsym" (handle, name, version) => lookups::find_symbol(handle, name, Some(version));
}
