use libc::{epoll_event, off_t, off64_t};

use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::Zero;
use crate::hooks::shapes::structures::{reads, updates, writes};
use crate::hooks::shapes::vectors::Vectors;
use crate::hooks::shapes::{fills, lines, memory, reads, requests, structures, vectors};

quick_hooks! {
    "fputs" (string, stream) => quick::fputs(string, stream) or reads::string_to_stream(string, stream);
}

hooks! {
    "read" | "__read_chk" (descriptor, buffer, limit, [room]) => fills::receive(descriptor, buffer, limit);
    "pread" | "__pread_chk" (descriptor, buffer, limit, _, [room]) => fills::receive(descriptor, buffer, limit);
    "pread64" | "__pread64_chk"
        (descriptor, buffer, limit, _: off64_t, [room]) => fills::receive(descriptor, buffer, limit);
    "readv" | "preadv" | "preadv64" | "preadv2" | "process_vm_readv"
        (_, array, count) => vectors::scatter(Vectors::Array(array, count));
    "preadv64v2" (_, array, count) => vectors::scatter(Vectors::Array(array, count)) as "preadv2";
    "fread" | "__fread_chk" | "fread_unlocked" | "__fread_unlocked_chk"
        (buffer, [room], size, count) => fills::receive_items(buffer, size, count);
    "fgets" | "__fgets_chk" | "fgets_unlocked" | "__fgets_unlocked_chk"
        | wide "fgetws" | wide "__fgetws_chk" | wide "fgetws_unlocked" | wide "__fgetws_unlocked_chk"
        (buffer, [room], limit, stream) => fills::line(buffer, limit, stream);
    "gets" | "__gets_chk" | "getwd" | "__getwd_chk" (buffer, [room]) => fills::unlimited_text(buffer);
    first "getline" | "getdelim" (line, size) => lines::read(line, size);
    "__getdelim" (line, size) => lines::read(line, size) as "getline";

    "write" | "pwrite" | "pwrite64" (_, buffer, count) => memory::read(buffer, count, 1);
    "writev" | "pwritev" | "pwritev64" | "pwritev2" | "process_vm_writev"
        (_, array, count) => vectors::gather(Vectors::Array(array, count));
    "pwritev64v2" (_, array, count) => vectors::gather(Vectors::Array(array, count)) as "pwritev2";
    "vmsplice" (pipe, array, count) => vectors::splice(pipe, Vectors::Array(array, count));
    "fwrite" | "fwrite_unlocked" (buffer, size, count) => memory::read(buffer, count, size);
    "puts" | "fputs_unlocked" | wide "fputws" | wide "fputws_unlocked" (string) => reads::string(string);

    first "poll" | "__poll_chk" (entries, count, _, [room]) => memory::poll(entries, count);
    "ppoll" | "__ppoll_chk" (entries, count, _, _, [room]) => memory::poll(entries, count);
    "epoll_wait" | "epoll_pwait" (_, buffer, limit, timeout) => fills::events(buffer, limit, timeout);
    "epoll_pwait2" "@GLIBC_2.35"
        (_, buffer, limit) => fills::elements(buffer, limit, size_of::<epoll_event>());
    "epoll_ctl" (_, operation: i32, _, event)
        => structures::touch(&[reads::<epoll_event>(event).only_if(operation != libc::EPOLL_CTL_DEL)]);
    first "select" (count, readable, writable, failed, timeout)
        => requests::select(count, [readable, writable, failed], timeout);
    "pselect" (count, readable, writable, failed, timeout, mask)
        => requests::pselect(count, [readable, writable, failed], timeout, mask);
    first "pipe" | "pipe2" (ends) => structures::fill(Zero, &[writes::<[i32; 2]>(ends)]);
    "eventfd_read" (_, value) => structures::fill(Zero, &[writes::<u64>(value)]);
    i386 "fgetpos" "@GLIBC_2.0" "@GLIBC_2.2" (_, position) => structures::fill(Zero, &[writes::<off_t>(position)]);
    i386 "fgetpos64" "@GLIBC_2.1" "@GLIBC_2.2" (_, position) => structures::fill(Zero, &[writes::<off64_t>(position)]);
    "sendfile" (_, _, offset) => structures::touch(&[updates::<off_t>(offset)]);
    "sendfile64" (_, _, offset) => structures::touch(&[updates::<off64_t>(offset)]);
    "splice" "@GLIBC_2.5" | "copy_file_range"
        (_, from, _, to) => structures::touch(&[updates::<off64_t>(from), updates::<off64_t>(to)]);
    "ioctl" (_, request, argument) => requests::ioctl(request, argument);
    i386 "fcntl" "@GLIBC_2.0" "@GLIBC_2.28" | "fcntl64"
        (_, command, argument) => requests::fcntl(command, argument);
    "__fdelt_chk" | "__fdelt_warn" (descriptor) => memory::index_descriptor_set(descriptor) as "FD_SET";

    "gethostname" | "__gethostname_chk" | "getdomainname" | "__getdomainname_chk" | "getlogin_r" | "__getlogin_r_chk"
        (buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfZero);
    "ttyname_r" | "__ttyname_r_chk" | "ptsname_r" | "__ptsname_r_chk"
        (_, buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfZero);
    "confstr" | "__confstr_chk" (_, buffer, limit, [room]) => fills::fill(buffer, limit, Told::TextIfNonzero);
    "getgroups" | "__getgroups_chk" (limit, buffer, [room]) => fills::elements(buffer, limit, size_of::<libc::gid_t>());
    "getrandom" (buffer, limit) => fills::fill(buffer, limit, Told::Count(1));
    "ctermid" (buffer) => fills::fill(buffer, libc::PATH_MAX as usize, Told::TextIfReturned);
}
