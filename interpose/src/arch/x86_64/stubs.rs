//! The exported entry points. They run before any prologue, so they see the caller's own registers.

use super::arguments::Arguments;
use crate::arch::Registers;

/// The oldest of glibc's symbol versions on this architecture.
macro_rules! first_version {
    () => {
        "@GLIBC_2.2.5"
    };
}

/// How C++ writes `size_t` in a symbol.
macro_rules! mangled_size {
    () => {
        "m"
    };
}

/// Exports a hook of `$count` integer arguments, at most four, without saving them. `$attempt` and `$general` get
/// those, the caller and `$row`. The second runs if the first gives up, or if the processor is too old for it.
macro_rules! direct_entry_point {
    ($symbol:tt $(at $version:expr)?, $count:expr, $row:expr, $attempt:path, $general:path) => {
        use $crate::arch::{Registers, arguments::Arguments, wide};

        for_wide!(unsafe extern "C" fn quick(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize) -> usize {
            let given = Arguments::first($count, [a, b, c, d]);
            // SAFETY: the entry point has checked the processor, and passes the program's arguments and its own registers.
            unsafe {
                match $attempt(given, Registers::of_caller(sp, fp), $row, wide::Wide::assumed()) {
                    Some(result) => result,
                    None => general(given.get(0), given.get(1), given.get(2), given.get(3), sp, fp),
                }
            }
        });

        #[cold]
        #[inline(never)]
        unsafe extern "C" fn general(a: usize, b: usize, c: usize, d: usize, sp: usize, fp: usize) -> usize {
            // SAFETY: the entry point, which has yet to return, passes the program's arguments and its own registers.
            unsafe { $general(Arguments::first(4, [a, b, c, d]), Registers::of_caller(sp, fp), $row) }
        }

        entry_point!(
            $symbol $(at $version)?,
            ["mov r8, rsp", "mov r9, rbp", "cmp byte ptr [rip + {is_wide}], 0", "jne {quick}", "jmp {general}"],
            is_wide = sym wide::IS_PRESENT, quick = sym quick, general = sym general
        );
    };
}

/// Exports an ordinary function. Its address, unlike the export's, is ours whatever else defines the symbol.
macro_rules! plain_entry_point {
    ($symbol:expr, $function:path) => {
        entry_point!($symbol, ["jmp {function}"], function = sym $function);
    };
}

/// Exports a hook of any signature, which goes through a `dispatcher!` with its table row.
macro_rules! general_entry_point {
    ($symbol:tt $(at $version:expr)?, $row:path, $dispatcher:path) => {
        entry_point!(
            $symbol $(at $version)?, ["lea r11, [rip + {row}]", "jmp {dispatch}"],
            row = sym $row, dispatch = sym $dispatcher
        );
    };
}

/// A call's argument registers. The first two fields are laid out as a `va_list`'s save area.
#[repr(C)]
pub struct SavedCall {
    pub arguments: Arguments,
    vectors: [u128; 8],
    /// On entry the count of vector arguments; on return the result.
    pub result: usize,
    fp: usize,
    padding: usize,
    return_address: usize,
}

impl SavedCall {
    pub fn caller(&self) -> Registers {
        Registers { pc: self.return_address, sp: std::ptr::from_ref(self) as usize + size_of::<Self>(), fp: self.fp }
    }

    /// Fills in `arguments`, which here the dispatcher has done.
    #[inline(always)]
    pub fn fetch_arguments(&mut self, _is_on_stack: impl FnOnce(usize) -> bool) {}

    /// Sets what the function that is jumped to gets.
    #[inline(always)]
    pub fn replace_arguments(&mut self, new: Arguments) {
        self.arguments = new;
    }
}

/// Defines the code that general entry points share. It saves the arguments and calls `$dispatch` with them
/// and the row. Then it either returns, or jumps to the function that `$dispatch` names, with the arguments as
/// they now are. The jump leaves no frame of ours, so variadic functions, `vfork` and functions that look at
/// their caller work as they would unhooked.
macro_rules! dispatcher {
    ($name:ident, $dispatch:path, returning a structure) => {
        dispatcher!($name, $dispatch);
    };
    ($name:ident, $dispatch:path) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 200",
                ".cfi_adjust_cfa_offset 200",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                ".irp n, 0,1,2,3,4,5,6,7", "movups [rsp + 48 + 16 * \\n], xmm\\n", ".endr",
                "mov [rsp + 176], rax",
                "mov [rsp + 184], rbp",
                "mov rdi, rsp",
                "mov rsi, r11",
                "call {dispatch}",
                "mov r11, rax",
                "mov rax, [rsp + 176]",
                "test r11, r11",
                "jz 2f",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
                ".irp n, 0,1,2,3,4,5,6,7", "movups xmm\\n, [rsp + 48 + 16 * \\n]", ".endr",
                "add rsp, 200",
                ".cfi_adjust_cfa_offset -200",
                "jmp r11",
                "2:",
                ".cfi_adjust_cfa_offset 200",
                "add rsp, 200",
                ".cfi_adjust_cfa_offset -200",
                "ret",
                ".cfi_endproc",
                dispatch = sym $dispatch,
            )
        }
    };
}
