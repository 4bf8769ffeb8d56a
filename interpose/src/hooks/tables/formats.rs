use crate::hooks::boundary::relatives::Input;
use crate::hooks::shapes::{print, scan};

hooks! {
    "sprintf" | "__sprintf_chk" (to, [flag], [room], format, ...list) => print::into_buffer(to, None, format, list);
    "vsprintf" | "__vsprintf_chk" (to, [flag], [room], format, list) => print::into_buffer(to, None, format, list);
    "snprintf" | "__snprintf_chk"
        (to, limit, [flag], [room], format, ...list) => print::into_buffer(to, Some(limit), format, list);
    "vsnprintf" | "__vsnprintf" | "__vsnprintf_chk"
        (to, limit, [flag], [room], format, list) => print::into_buffer(to, Some(limit), format, list);
    wide "swprintf" | wide "__swprintf_chk"
        (to, limit, [flag], [room], format, ...list) => print::into_wide_buffer(to, limit, format, list);
    wide "vswprintf" | wide "__vswprintf_chk"
        (to, limit, [flag], [room], format, list) => print::into_wide_buffer(to, limit, format, list);

    "printf" | "__printf_chk" | wide "wprintf" | wide "__wprintf_chk"
        ([flag], format, ...list) => print::elsewhere(format, list);
    "vprintf" | "__vprintf_chk" | wide "vwprintf" | wide "__vwprintf_chk"
        ([flag], format, list) => print::elsewhere(format, list);
    "fprintf" | "__fprintf_chk" | wide "fwprintf" | wide "__fwprintf_chk" | "dprintf" | "__dprintf_chk"
        | "asprintf" | "__asprintf" | "__asprintf_chk" | "obstack_printf" | "__obstack_printf_chk"
        | "syslog" | "__syslog_chk"
        (_, [flag], format, ...list) => print::elsewhere(format, list);
    "vfprintf" | "__vfprintf_chk" | wide "vfwprintf" | wide "__vfwprintf_chk" | "vdprintf" | "__vdprintf_chk"
        | "vasprintf" | "__vasprintf_chk" | "obstack_vprintf" | "__obstack_vprintf_chk" | "vsyslog" | "__vsyslog_chk"
        (_, [flag], format, list) => print::elsewhere(format, list);
    first "warn" | first "warnx" (format, ...list) => print::elsewhere(format, list);
    first "vwarn" | first "vwarnx" (format, list) => print::elsewhere(format, list);
    first "err" | first "errx" (_, format, ...list) => print::elsewhere(format, list);
    first "verr" | first "verrx" (_, format, list) => print::elsewhere(format, list);
    first "error" (_, _, format, ...list) => print::elsewhere(format, list);
    "error_at_line" (_, _, _, _, format, ...list) => print::elsewhere(format, list);

    "register_printf_modifier" | "register_printf_type" () => print::register_extension();
    "register_printf_specifier" | "register_printf_function" (conversion) => print::register_conversion(conversion);

    "scanf" | "__isoc99_scanf" | "__isoc23_scanf" "@GLIBC_2.38"
        | wide "wscanf" | wide "__isoc99_wscanf" | wide "__isoc23_wscanf" "@GLIBC_2.38"
        (format, ...list) => scan::scan(Input::Stdin, format, list);
    "fscanf" | "__isoc99_fscanf" | "__isoc23_fscanf" "@GLIBC_2.38"
        | wide "fwscanf" | wide "__isoc99_fwscanf" | wide "__isoc23_fwscanf" "@GLIBC_2.38"
        (stream, format, ...list) => scan::scan(Input::Stream(stream), format, list);
    "sscanf" | "__isoc99_sscanf" | "__isoc23_sscanf" "@GLIBC_2.38"
        | wide "swscanf" | wide "__isoc99_swscanf" | wide "__isoc23_swscanf" "@GLIBC_2.38"
        (source, format, ...list) => scan::scan(Input::String(source), format, list);
    "vscanf" | "__isoc99_vscanf" | "__isoc23_vscanf" "@GLIBC_2.38"
        | wide "vwscanf" | wide "__isoc99_vwscanf" | wide "__isoc23_vwscanf" "@GLIBC_2.38"
        (format, list) => scan::scan(Input::Stdin, format, list);
    "vfscanf" | "__isoc99_vfscanf" | "__isoc23_vfscanf" "@GLIBC_2.38"
        | wide "vfwscanf" | wide "__isoc99_vfwscanf" | wide "__isoc23_vfwscanf" "@GLIBC_2.38"
        (stream, format, list) => scan::scan(Input::Stream(stream), format, list);
    "vsscanf" | "__isoc99_vsscanf" | "__isoc23_vsscanf" "@GLIBC_2.38"
        | wide "vswscanf" | wide "__isoc99_vswscanf" | wide "__isoc23_vswscanf" "@GLIBC_2.38"
        (source, format, list) => scan::scan(Input::String(source), format, list);
}
