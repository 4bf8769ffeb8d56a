use std::ffi::c_int;

use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::structures::FillsIf::{NotNegative, Positive, Zero};
use crate::hooks::shapes::structures::{reads, string, updates, writes, writes_text, writes_up_to};
use crate::hooks::shapes::{fills, memory, messages, structures};

hooks! {
    "recv" | "__recv_chk" | "__recvfrom_chk"
        (socket, buffer, limit, [room], flags) => fills::receive_message(socket, buffer, limit, flags);
    "recvfrom" (socket, buffer, limit, flags, address, length)
        => messages::receive_from(socket, buffer, limit, flags, [address, length]);
    "recvmsg" (_, header, flags) => messages::receive(header, flags);
    "recvmmsg" (_, headers, count, flags) => messages::receive_several(headers, count, flags);
    first "send" (_, buffer, count) => memory::read(buffer, count, 1);
    "sendto" (_, buffer, count, _, address, length) => messages::send_to(buffer, count, address, length);
    "sendmsg" (_, header) => messages::send(header);
    "sendmmsg" (_, headers) => messages::send_several(headers);

    "socketpair" (_, _, _, ends) => structures::fill(Zero, &[writes::<[c_int; 2]>(ends)]);
    first "bind" | first "connect" (_, address, length: u32)
        => structures::touch(&[reads::<u8>(address).times(length).only_if(length <= messages::LONGEST_ADDRESS)]);
    first "accept" | "accept4" | "getsockname" | "getpeername"
        (_, address, length) => structures::fill(NotNegative, &[writes_up_to(address, length)]);
    "getsockopt" (_, _, _, value, length) => structures::fill(Zero, &[writes_up_to(value, length)]);
    // Most options take an `int` however long they are told that it is.
    "setsockopt" (_, _, _, value, length: u32)
        => structures::touch(&[reads::<u8>(value).times(length.min(c_int::BITS / 8))]);

    "inet_ntop" | "__inet_ntop_chk" "@GLIBC_2.42"
        (_, _, buffer, limit: u32, [room]) => fills::fill(buffer, limit as usize, Told::TextIfReturned);
    "inet_pton" | "__inet_pton_chk" "@GLIBC_2.42" (family, _, buffer, [room]) => fills::network_address(family, buffer);
    "inet_aton" (text, address) => structures::fill(Positive, &[string(text), writes::<libc::in_addr>(address)]);
    "inet_addr" | "gethostbyname" | "if_nametoindex" (name) => structures::touch(&[string(name)]);
    "if_indextoname" (_, buffer) => fills::fill(buffer, libc::IF_NAMESIZE, Told::AllIfReturned);
    "getifaddrs" (list) => structures::touch(&[updates::<usize>(list)]);
    "getaddrinfo" (host, service, hints, list) => structures::fill(
        Zero, &[string(host), string(service), reads::<[c_int; 4]>(hints), writes::<usize>(list)]);
    "getnameinfo" (_, _, host, host_limit, service, service_limit)
        => structures::fill(Zero, &[writes_text(host, host_limit), writes_text(service, service_limit)]);
}
