//! redhook's `hook!` and `real!` for i386, where an entry point must align the stack and may need a version.

/// Exports `$function` as `$name`. The versions that are left out take the structures of glibc 2.0.
macro_rules! export {
    (pthread_create, $count:expr, $function:path) => {
        aligning_entry_point!("pthread_create" at "@GLIBC_2.1", $count, $function);
        aligning_entry_point!("pthread_create" at "@GLIBC_2.34", $count, $function);
    };
    (popen, $count:expr, $function:path) => {
        aligning_entry_point!("popen" at "@GLIBC_2.1", $count, $function);
    };
    ($name:ident, $count:expr, $function:path) => {
        export!(@as stringify!($name), $count, $function);
    };
    (@as $symbol:expr, $count:expr, $function:path) => {
        aligning_entry_point!($symbol, $count, $function);
    };
}

macro_rules! hook {
    (unsafe fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty => $function:ident $body:block) => {
        mod $name {
            use super::*;
            use $crate::hooks::{row::symbol, typed::export};

            export!($name, [$(stringify!($parameter)),*].len(), $function);

            pub fn real() -> unsafe extern "C" fn($($type),*) -> $result {
                let address = $crate::loader::symbols::real!(symbol(concat!(stringify!($name), "\0"))).address();
                // SAFETY: the hook is declared with its function's type.
                unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address) }
            }
        }

        unsafe extern "C" fn $function($($parameter: $type),*) -> $result $body
    };
}

macro_rules! real {
    ($name:ident) => {
        $name::real()
    };
}

pub(super) use {export, hook, real};
