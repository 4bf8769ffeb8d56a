use crate::hooks::invocation::List;
use crate::hooks::shapes::print::*;
use crate::hooks::shapes::scan::{Input, scan};
use crate::hooks::{Behaviour, Hook};
use crate::loader::symbols::real;

hooks! {
    "sprintf" => SPRINTF;
    "__sprintf_chk" => SPRINTF.fortified(2);
    "vsprintf" => VSPRINTF;
    "__vsprintf_chk" => VSPRINTF.fortified(2);
    "snprintf" => SNPRINTF;
    "__snprintf_chk" => SNPRINTF.fortified(3);
    "vsnprintf" | "__vsnprintf" => VSNPRINTF;
    "__vsnprintf_chk" => VSNPRINTF.fortified(3);
    "swprintf" => SWPRINTF;
    "__swprintf_chk" => SWPRINTF.fortified(3);
    "vswprintf" => VSWPRINTF;
    "__vswprintf_chk" => VSWPRINTF.fortified(3);

    "register_printf_specifier" | "register_printf_function" => REGISTER_CONVERSION;

    "printf" => printf::<0>();
    "__printf_chk" | "fprintf" | "dprintf" | "asprintf" | "__asprintf" | "obstack_printf" | "syslog" => printf::<1>();
    "__fprintf_chk" | "__dprintf_chk" | "__asprintf_chk" | "__obstack_printf_chk" | "__syslog_chk" => printf::<2>();
    "vprintf" => vprintf::<0>();
    "__vprintf_chk" | "vfprintf" | "vdprintf" | "vasprintf" | "obstack_vprintf" | "vsyslog" => vprintf::<1>();
    "__vfprintf_chk" | "__vdprintf_chk" | "__vasprintf_chk" | "__obstack_vprintf_chk" | "__vsyslog_chk" => vprintf::<2>();
    "wprintf" => printf::<0>().wide();
    "__wprintf_chk" | "fwprintf" => printf::<1>().wide();
    "__fwprintf_chk" => printf::<2>().wide();
    "vwprintf" => vprintf::<0>().wide();
    "__vwprintf_chk" | "vfwprintf" => vprintf::<1>().wide();
    "__vfwprintf_chk" => vprintf::<2>().wide();
}

/// Each row has the variadic function and the one with a `va_list`, which does the work for both.
macro_rules! scanners {
    ($($plain:literal, $with_list:literal $($version:literal)? => $real:literal, $input:ident, $adjust:path;)*) => {
        hooks! {$(
            $plain $($version)? => $adjust(Behaviour::new(|call| scan(call, Input::$input, List::Inline, real!($real))));
            $with_list $($version)? => $adjust(Behaviour::new(|call| scan(call, Input::$input, List::Pointer, real!($real))));
        )*}
    };
}

use std::convert::identity as narrow;

scanners! {
    "scanf", "vscanf" => c"vscanf", Stdin, narrow;
    "fscanf", "vfscanf" => c"vfscanf", Stream, narrow;
    "sscanf", "vsscanf" => c"vsscanf", String, narrow;
    "wscanf", "vwscanf" => c"vwscanf", Stdin, Behaviour::wide;
    "fwscanf", "vfwscanf" => c"vfwscanf", Stream, Behaviour::wide;
    "swscanf", "vswscanf" => c"vswscanf", String, Behaviour::wide;

    "__isoc99_scanf", "__isoc99_vscanf" => c"__isoc99_vscanf", Stdin, narrow;
    "__isoc99_fscanf", "__isoc99_vfscanf" => c"__isoc99_vfscanf", Stream, narrow;
    "__isoc99_sscanf", "__isoc99_vsscanf" => c"__isoc99_vsscanf", String, narrow;
    "__isoc99_wscanf", "__isoc99_vwscanf" => c"__isoc99_vwscanf", Stdin, Behaviour::wide;
    "__isoc99_fwscanf", "__isoc99_vfwscanf" => c"__isoc99_vfwscanf", Stream, Behaviour::wide;
    "__isoc99_swscanf", "__isoc99_vswscanf" => c"__isoc99_vswscanf", String, Behaviour::wide;

    "__isoc23_scanf", "__isoc23_vscanf" "@GLIBC_2.38" => c"__isoc23_vscanf", Stdin, narrow;
    "__isoc23_fscanf", "__isoc23_vfscanf" "@GLIBC_2.38" => c"__isoc23_vfscanf", Stream, narrow;
    "__isoc23_sscanf", "__isoc23_vsscanf" "@GLIBC_2.38" => c"__isoc23_vsscanf", String, narrow;
    "__isoc23_wscanf", "__isoc23_vwscanf" "@GLIBC_2.38" => c"__isoc23_vwscanf", Stdin, Behaviour::wide;
    "__isoc23_fwscanf", "__isoc23_vfwscanf" "@GLIBC_2.38" => c"__isoc23_vfwscanf", Stream, Behaviour::wide;
    "__isoc23_swscanf", "__isoc23_vswscanf" "@GLIBC_2.38" => c"__isoc23_vswscanf", String, Behaviour::wide;
}
