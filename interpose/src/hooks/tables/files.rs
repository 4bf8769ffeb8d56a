use crate::hooks::Hook;
use crate::hooks::shapes::fills::*;
use crate::hooks::shapes::memory::{DESCRIPTOR_SET_INDEX, POLL, SEND, SEND_ITEMS};
use crate::hooks::shapes::paths::*;
use crate::hooks::shapes::reads::STRING;
use crate::hooks::shapes::vectors::*;

hooks! {
    "read" | "pread" | "pread64" => RECEIVE;
    "__read_chk" => RECEIVE.fortified(3);
    "__pread_chk" | "__pread64_chk" => RECEIVE.fortified(4);
    "recv" | "recvfrom" => RECEIVE_MESSAGE;
    "__recv_chk" | "__recvfrom_chk" => RECEIVE_MESSAGE.fortified(3);
    "readv" | "preadv" | "preadv64" => SCATTER;
    "recvmsg" => SCATTER_MESSAGE;
    "fread" | "fread_unlocked" => RECEIVE_ITEMS;
    "__fread_chk" | "__fread_unlocked_chk" => RECEIVE_ITEMS.fortified(1);
    "fgets" | "fgets_unlocked" => LINE;
    "__fgets_chk" | "__fgets_unlocked_chk" => LINE.fortified(1);
    "fgetws" | "fgetws_unlocked" => LINE.wide();
    "__fgetws_chk" | "__fgetws_unlocked_chk" => LINE.wide().fortified(1);
    "gets" | "getwd" => UNLIMITED_TEXT;
    "__gets_chk" | "__getwd_chk" => UNLIMITED_TEXT.fortified(1);

    "write" | "pwrite" | "pwrite64" | "send" | "sendto" => SEND;
    "writev" | "pwritev" | "pwritev64" => GATHER;
    "sendmsg" => GATHER_MESSAGE;
    "fwrite" | "fwrite_unlocked" => SEND_ITEMS;
    "puts" | "fputs" | "fputs_unlocked" => STRING;
    "fputws" | "fputws_unlocked" => STRING.wide();

    "poll" | "ppoll" => POLL;
    "__poll_chk" => POLL.fortified(3);
    "__ppoll_chk" => POLL.fortified(4);
    "epoll_wait" | "epoll_pwait" => READY_EVENTS;
    "pipe" | "pipe2" => PIPE;
    "__fdelt_chk" | "__fdelt_warn" => DESCRIPTOR_SET_INDEX.named("FD_SET");

    "getcwd" => RETURNED_TEXT;
    "__getcwd_chk" => RETURNED_TEXT.fortified(2);
    "readlink" => LINK_TARGET;
    "__readlink_chk" => LINK_TARGET.fortified(3);
    "readlinkat" => LINK_TARGET_AT;
    "__readlinkat_chk" => LINK_TARGET_AT.fortified(4);
    "realpath" "@@GLIBC_2.3" => REAL_PATH;
    "realpath" "@GLIBC_2.2.5" => REAL_PATH.old();
    "__realpath_chk" => REAL_PATH.fortified(2);
    "gethostname" | "getdomainname" | "getlogin_r" => NAME;
    "__gethostname_chk" | "__getdomainname_chk" | "__getlogin_r_chk" => NAME.fortified(2);
    "ttyname_r" | "ptsname_r" => SECOND_NAME;
    "__ttyname_r_chk" | "__ptsname_r_chk" => SECOND_NAME.fortified(3);
    "confstr" => SETTING;
    "__confstr_chk" => SETTING.fortified(3);
    "getgroups" => GROUPS;
    "__getgroups_chk" => GROUPS.fortified(2);
    "getrandom" => RANDOM;
    "inet_ntop" => ADDRESS_TEXT;
    "__inet_ntop_chk" "@GLIBC_2.42" => ADDRESS_TEXT.fortified(4);
    "inet_pton" => ADDRESS;
    "__inet_pton_chk" "@GLIBC_2.42" => ADDRESS.fortified(3);

    "open" | "open64" | "__open_2" | "__open64_2" | "creat" | "creat64" | "fopen" | "fopen64" | "freopen" | "freopen64" => PATH;
    "stat" "@GLIBC_2.33" | "stat64" "@GLIBC_2.33" | "lstat" "@GLIBC_2.33" | "lstat64" "@GLIBC_2.33" => status::<0, 1>();
    "fstat" "@GLIBC_2.33" | "fstat64" "@GLIBC_2.33" => STATUS;
    "access" | "opendir" | "chdir" | "mkdir" | "rmdir" | "unlink" | "remove" => PATH;
    "chmod" | "chown" | "truncate" | "truncate64" | "mkstemp" | "mkstemp64" | "mkdtemp" | "mkfifo" => PATH;
    "openat" | "openat64" | "__openat_2" | "__openat64_2" => SECOND_PATH;
    "fstatat" "@GLIBC_2.33" | "fstatat64" "@GLIBC_2.33" => status::<1, 2>();
    "statx" "@GLIBC_2.28" => SECOND_PATH;
    "faccessat" | "mkdirat" | "unlinkat" | "fchmodat" | "fchownat" => SECOND_PATH;
    "__xstat" | "__xstat64" => status::<1, 2>().named("stat");
    "__lxstat" | "__lxstat64" => status::<1, 2>().named("lstat");
    "__fxstatat" | "__fxstatat64" => status::<2, 3>().named("fstatat");
    "rename" | "link" | "symlink" => TWO_PATHS;
    "renameat" | "linkat" => TWO_PATHS_AT;
}
