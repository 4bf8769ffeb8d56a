use libc::{stat, stat64, statfs, statfs64, statvfs, statvfs64, timespec, timeval};

use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::Zero;
use crate::hooks::shapes::structures::{path, reads, string, writes};
use crate::hooks::shapes::{fills, paths, structures};

hooks! {
    "open" | "open64" | "__open_2" | "__open64_2" | "creat" | "creat64" | "fopen64" | "freopen" | "freopen64"
        | first "access" | "eaccess" | "euidaccess" | "opendir" | "scandir" | "chdir" | "chroot"
        | "mkdir" | "rmdir" | "unlink" | "remove" | "chmod" | "lchmod" | "lchown" | "pathconf"
        | first "truncate" | "truncate64" | "mkfifo" | "mknod" "@GLIBC_2.33" | "canonicalize_file_name"
        | "mkstemp" | "mkstemp64" | "mkostemp" | "mkostemp64" | "mkstemps" | "mkstemps64" | "mkostemps" | "mkostemps64"
        | "mkdtemp" | "removexattr" | "lremovexattr" | "ftok" | "memfd_create"
        | i386 "fopen" "@GLIBC_2.0" "@GLIBC_2.1" | i386 "chown" "@GLIBC_2.0" "@GLIBC_2.1"
        | i386 "scandir64" "@GLIBC_2.1" "@GLIBC_2.2"
        | "shm_open" "@GLIBC_2.34" | "shm_unlink" "@GLIBC_2.34"
        (name) => paths::read(&[name]);
    "openat" | "openat64" | "__openat_2" | "__openat64_2" | "openat2" "@GLIBC_2.43" | "faccessat" | "mkdirat"
        | "unlinkat" | "fchmodat" | "fchownat" | "mkfifoat" | "mknodat" "@GLIBC_2.33" | "inotify_add_watch"
        (_, name) => paths::read(&[name]);
    "rename" | first "link" | "symlink" (old, new) => paths::read(&[old, new]);
    "symlinkat" (old, _, new) => paths::read(&[old, new]);
    "renameat" | "renameat2" | "linkat" (_, old, _, new) => paths::read(&[old, new]);

    "getcwd" | "__getcwd_chk" (buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfReturned);
    "readlink" | "__readlink_chk" (name, buffer, limit, [room])
        => fills::from_path(name, buffer, limit, Told::Count(1));
    "readlinkat" | "__readlinkat_chk"
        (_, name, buffer, limit, [room]) => fills::from_path(name, buffer, limit, Told::Count(1));
    "realpath" "@@GLIBC_2.3" | first "realpath" | "__realpath_chk"
        (name, buffer, [room]) => fills::from_path(name, buffer, libc::PATH_MAX as usize, Told::TextIfReturned);

    "stat" "@GLIBC_2.33" | "lstat" "@GLIBC_2.33"
        (name, status) => structures::fill(Zero, &[path(name), writes::<stat>(status)]);
    "fstat" "@GLIBC_2.33" (_, status) => structures::fill(Zero, &[writes::<stat>(status)]);
    "fstatat" "@GLIBC_2.33" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat>(status)]);
    "__xstat" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat>(status)]) as "stat";
    "__lxstat" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat>(status)]) as "lstat";
    "__fxstat" (_, _, status) => structures::fill(Zero, &[writes::<stat>(status)]) as "fstat";
    "__fxstatat" (_, _, name, status)
        => structures::fill(Zero, &[path(name), writes::<stat>(status)]) as "fstatat";
    first "statfs" (name, status) => structures::fill(Zero, &[path(name), writes::<statfs>(status)]);
    "fstatfs" (_, status) => structures::fill(Zero, &[writes::<statfs>(status)]);
    "statvfs" (name, status) => structures::fill(Zero, &[path(name), writes::<statvfs>(status)]);
    "fstatvfs" (_, status) => structures::fill(Zero, &[writes::<statvfs>(status)]);

    // In a 32-bit process these have larger structures.
    "stat64" "@GLIBC_2.33" | "lstat64" "@GLIBC_2.33"
        (name, status) => structures::fill(Zero, &[path(name), writes::<stat64>(status)]);
    "fstat64" "@GLIBC_2.33" (_, status) => structures::fill(Zero, &[writes::<stat64>(status)]);
    "fstatat64" "@GLIBC_2.33" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat64>(status)]);
    "__xstat64" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat64>(status)]) as "stat";
    "__lxstat64" (_, name, status) => structures::fill(Zero, &[path(name), writes::<stat64>(status)]) as "lstat";
    "__fxstat64" (_, _, status) => structures::fill(Zero, &[writes::<stat64>(status)]) as "fstat";
    "__fxstatat64" (_, _, name, status)
        => structures::fill(Zero, &[path(name), writes::<stat64>(status)]) as "fstatat";
    "statfs64" (name, status) => structures::fill(Zero, &[path(name), writes::<statfs64>(status)]);
    "fstatfs64" (_, status) => structures::fill(Zero, &[writes::<statfs64>(status)]);
    "statvfs64" (name, status) => structures::fill(Zero, &[path(name), writes::<statvfs64>(status)]);
    "fstatvfs64" (_, status) => structures::fill(Zero, &[writes::<statvfs64>(status)]);

    "statx" "@GLIBC_2.28" (_, name, _, _, status)
        => structures::fill(Zero, &[path(name), writes::<libc::statx>(status)]);

    first "utime" (name, times) => structures::touch(&[path(name), reads::<libc::utimbuf>(times)]);
    "utimes" | "lutimes" (name, times) => structures::touch(&[path(name), reads::<[timeval; 2]>(times)]);
    "futimes" (_, times) => structures::touch(&[reads::<[timeval; 2]>(times)]);
    "utimensat" (_, name, times) => structures::touch(&[path(name), reads::<[timespec; 2]>(times)]);
    "futimens" (_, times) => structures::touch(&[reads::<[timespec; 2]>(times)]);

    "getxattr" | "lgetxattr" (name, _, buffer, limit) => fills::from_path(name, buffer, limit, Told::Count(1));
    "fgetxattr" (_, _, buffer, limit) => fills::fill(buffer, limit, Told::Count(1));
    "listxattr" | "llistxattr" (name, buffer, limit) => fills::from_path(name, buffer, limit, Told::Count(1));
    "flistxattr" (_, buffer, limit) => fills::fill(buffer, limit, Told::Count(1));
    "getdents64" "@GLIBC_2.30" (_, buffer, limit) => fills::fill(buffer, limit, Told::Count(1)) as "getdents64";
    "setxattr" | "lsetxattr" (name, key, value, size: usize)
        => structures::touch(&[path(name), string(key), reads::<u8>(value).times(size)]);
    "fsetxattr" (_, key, value, size: usize) => structures::touch(&[string(key), reads::<u8>(value).times(size)]);
}
