use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::vectors::Vectors;
use crate::hooks::shapes::{fills, memory, paths, reads, vectors};

const STATUS_BYTES: usize = size_of::<libc::stat>();

hooks! {
    "read" | "__read_chk" (descriptor, buffer, limit, [room]) => fills::receive(descriptor, buffer, limit);
    "pread" | "pread64" | "__pread_chk" | "__pread64_chk"
        (descriptor, buffer, limit, _, [room]) => fills::receive(descriptor, buffer, limit);
    "recv" | "__recv_chk" | "recvfrom" | "__recvfrom_chk"
        (socket, buffer, limit, [room], flags) => fills::receive_message(socket, buffer, limit, flags);
    "readv" | "preadv" | "preadv64" (_, array, count) => vectors::scatter(Vectors::Array(array, count));
    "recvmsg" (_, header, flags) => vectors::scatter_message(header, flags);
    "fread" | "__fread_chk" | "fread_unlocked" | "__fread_unlocked_chk"
        (buffer, [room], size, count) => fills::receive_items(buffer, size, count);
    "fgets" | "__fgets_chk" | "fgets_unlocked" | "__fgets_unlocked_chk"
        | wide "fgetws" | wide "__fgetws_chk" | wide "fgetws_unlocked" | wide "__fgetws_unlocked_chk"
        (buffer, [room], limit, stream) => fills::line(buffer, limit, stream);
    "gets" | "__gets_chk" | "getwd" | "__getwd_chk" (buffer, [room]) => fills::unlimited_text(buffer);

    "write" | "pwrite" | "pwrite64" | "send" | "sendto" (_, buffer, count) => memory::read(buffer, count, 1);
    "writev" | "pwritev" | "pwritev64" (_, array, count) => vectors::gather(Vectors::Array(array, count));
    "sendmsg" (_, header) => vectors::gather(Vectors::InMessage(header));
    "fwrite" | "fwrite_unlocked" (buffer, size, count) => memory::read(buffer, count, size);
    "puts" | "fputs" | "fputs_unlocked" | wide "fputws" | wide "fputws_unlocked" (string) => reads::string(string);

    "poll" | "__poll_chk" (entries, count, _, [room]) => memory::poll(entries, count);
    "ppoll" | "__ppoll_chk" (entries, count, _, _, [room]) => memory::poll(entries, count);
    "epoll_wait" | "epoll_pwait" (_, buffer, limit) => fills::elements(buffer, limit, size_of::<libc::epoll_event>());
    "pipe" | "pipe2" (ends) => fills::fill(ends, size_of::<[i32; 2]>(), Told::AllIfZero);
    "__fdelt_chk" | "__fdelt_warn" (descriptor) => memory::index_descriptor_set(descriptor) as "FD_SET";

    "getcwd" | "__getcwd_chk" (buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfReturned);
    "readlink" | "__readlink_chk" (path, buffer, limit, [room]) => fills::from_path(path, buffer, limit, Told::Count(1));
    "readlinkat" | "__readlinkat_chk"
        (_, path, buffer, limit, [room]) => fills::from_path(path, buffer, limit, Told::Count(1));
    "realpath" "@@GLIBC_2.3" | first "realpath" | "__realpath_chk"
        (path, buffer, [room]) => fills::from_path(path, buffer, libc::PATH_MAX as usize, Told::TextIfReturned);
    "gethostname" | "__gethostname_chk" | "getdomainname" | "__getdomainname_chk" | "getlogin_r" | "__getlogin_r_chk"
        (buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfZero);
    "ttyname_r" | "__ttyname_r_chk" | "ptsname_r" | "__ptsname_r_chk"
        (_, buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfZero);
    "confstr" | "__confstr_chk" (_, buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfNonzero);
    "getgroups" | "__getgroups_chk" (limit, buffer, [room]) => fills::elements(buffer, limit, size_of::<libc::gid_t>());
    "getrandom" (buffer, limit) => fills::fill(buffer, limit, Told::Count(1));
    "inet_ntop" | "__inet_ntop_chk" "@GLIBC_2.42"
        (_, _, buffer, limit: u32, [room]) => fills::fill(buffer, limit as usize, Told::TextIfReturned);
    "inet_pton" | "__inet_pton_chk" "@GLIBC_2.42" (family, _, buffer, [room]) => fills::network_address(family, buffer);

    "open" | "open64" | "__open_2" | "__open64_2" | "creat" | "creat64" | "fopen" | "fopen64" | "freopen" | "freopen64"
        | "access" | "opendir" | "chdir" | "mkdir" | "rmdir" | "unlink" | "remove" | "chmod" | "chown"
        | "truncate" | "truncate64" | "mkstemp" | "mkstemp64" | "mkdtemp" | "mkfifo"
        (path) => paths::read(&[path]);
    "openat" | "openat64" | "__openat_2" | "__openat64_2" | "statx" "@GLIBC_2.28"
        | "faccessat" | "mkdirat" | "unlinkat" | "fchmodat" | "fchownat"
        (_, path) => paths::read(&[path]);
    "rename" | "link" | "symlink" (old, new) => paths::read(&[old, new]);
    "renameat" | "linkat" (_, old, _, new) => paths::read(&[old, new]);

    "stat" "@GLIBC_2.33" | "stat64" "@GLIBC_2.33" | "lstat" "@GLIBC_2.33" | "lstat64" "@GLIBC_2.33"
        (path, status) => fills::from_path(path, status, STATUS_BYTES, Told::AllIfZero);
    "fstat" "@GLIBC_2.33" | "fstat64" "@GLIBC_2.33" (_, status) => fills::fill(status, STATUS_BYTES, Told::AllIfZero);
    "fstatat" "@GLIBC_2.33" | "fstatat64" "@GLIBC_2.33"
        (_, path, status) => fills::from_path(path, status, STATUS_BYTES, Told::AllIfZero);
    "__xstat" | "__xstat64" (_, path, status) => fills::from_path(path, status, STATUS_BYTES, Told::AllIfZero) as "stat";
    "__lxstat" | "__lxstat64"
        (_, path, status) => fills::from_path(path, status, STATUS_BYTES, Told::AllIfZero) as "lstat";
    "__fxstatat" | "__fxstatat64"
        (_, _, path, status) => fills::from_path(path, status, STATUS_BYTES, Told::AllIfZero) as "fstatat";
}
