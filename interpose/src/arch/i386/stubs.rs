//! The exported entry points. They run before any prologue, so they see the caller's own registers, and each
//! aligns the stack before it calls Rust.

use super::arguments::{Arguments, WORDS};
use crate::arch::{PAGE, Registers, WORD};

/// The oldest of glibc's symbol versions on this architecture.
macro_rules! first_version {
    () => {
        "@GLIBC_2.0"
    };
}

/// How C++ writes `size_t` in a symbol.
macro_rules! mangled_size {
    () => {
        "j"
    };
}

/// Puts the address of the label `2` into a register. The processor does not take such a call for a real one.
macro_rules! load_own_address {
    ($register:literal) => {
        concat!("call 2f\n.cfi_adjust_cfa_offset 4\n2: pop ", $register, "\n.cfi_adjust_cfa_offset -4")
    };
}

/// Leaves the caller's frame pointer at `(%ebp)`, its arguments from `8(%ebp)` on, and the stack aligned.
macro_rules! enter_frame {
    () => {
        "push %ebp
        .cfi_adjust_cfa_offset 4
        .cfi_offset %ebp, -8
        mov %esp, %ebp
        .cfi_def_cfa_register %ebp
        and $-16, %esp"
    };
}

macro_rules! leave_frame {
    () => {
        "leave
        .cfi_def_cfa %esp, 4
        .cfi_restore %ebp"
    };
}

/// Exports a hook of `$count` integer arguments, at most four. `$attempt` and `$general` get those, the caller and
/// `$row`. The second runs if the first gives up, or if the processor is too old for it.
macro_rules! direct_entry_point {
    ($symbol:tt $(at $version:expr)?, $count:expr, $row:expr, $attempt:path, $general:path) => {
        use $crate::arch::{Registers, arguments::Arguments, wide};

        for_wide!(unsafe extern "fastcall" fn quick(sp: usize, fp: usize) -> usize {
            // SAFETY: the entry point has checked the processor, and passes its own registers, which lead to the
            // program's arguments.
            unsafe {
                let caller = Registers::of_caller(sp, fp);
                match $attempt(Arguments::at(caller.sp, $count), caller, $row, wide::Wide::assumed()) {
                    Some(result) => result,
                    None => general(sp, fp),
                }
            }
        });

        #[cold]
        #[inline(never)]
        unsafe extern "fastcall" fn general(sp: usize, fp: usize) -> usize {
            // SAFETY: the entry point, which has yet to return, passes its own registers.
            unsafe {
                let caller = Registers::of_caller(sp, fp);
                $general(Arguments::at(caller.sp, $count), caller, $row)
            }
        }

        entry_point!(
            $symbol $(at $version)?,
            [
                load_own_address!("%eax"), "mov %esp, %ecx", "mov %ebp, %edx", enter_frame!(),
                "cmpb $0, {is_wide}-2b(%eax)", "je 3f",
                "call {quick}", ".cfi_remember_state", leave_frame!(), "ret",
                "3:", ".cfi_restore_state", "call {general}", leave_frame!(), "ret"
            ],
            is_wide = sym wide::IS_PRESENT, quick = sym quick, general = sym general, options(att_syntax)
        );
    };
}

/// Exports an ordinary function of `$count` words, at most four.
macro_rules! aligning_entry_point {
    ($symbol:tt $(at $version:expr)?, $count:expr, $function:path) => {
        entry_point!(
            $symbol $(at $version)?,
            [
                enter_frame!(), "sub $16, %esp",
                ".irp n, 0,1,2,3", ".if \\n < {count}", "mov 8+4*\\n(%ebp), %eax", "mov %eax, 4*\\n(%esp)", ".endif", ".endr",
                "call {function}", leave_frame!(), "ret"
            ],
            count = const $count, function = sym $function, options(att_syntax)
        );
    };
}

/// Exports a hook of any signature, which goes through a `dispatcher!` with its table row.
macro_rules! general_entry_point {
    ($symbol:tt $(at $version:expr)?, $row:path, $dispatcher:path) => {
        entry_point!(
            $symbol $(at $version)?, [load_own_address!("%ecx"), "lea {row}-2b(%ecx), %ecx", "jmp {dispatch}"],
            row = sym $row, dispatch = sym $dispatcher, options(att_syntax)
        );
    };
}

/// What the dispatcher keeps of a call, in 48 bytes of its frame.
#[repr(C)]
pub struct SavedCall {
    entry_sp: usize,
    fp: usize,
    pub result: usize,
    pub arguments: Arguments,
}

const _: () = assert!(size_of::<SavedCall>() <= 48);

impl SavedCall {
    pub fn caller(&self) -> Registers {
        // SAFETY: only the dispatcher makes one, for as long as its call runs.
        unsafe { Registers::of_caller(self.entry_sp, self.fp) }
    }

    /// Fills in `arguments`. A function may take fewer, and the stack may then end before the last.
    #[inline(always)]
    pub fn fetch_arguments(&mut self, is_on_stack: impl FnOnce(usize) -> bool) {
        let sp = self.caller().sp;
        let next_page = (self.entry_sp | (PAGE - 1)).wrapping_add(1);
        let within_page = next_page.wrapping_sub(sp) / WORD;
        // SAFETY: the words share the return address's page, or the next has been found to be there.
        self.arguments = unsafe {
            if within_page >= WORDS || is_on_stack(next_page) {
                Arguments::at(sp, WORDS)
            } else {
                Arguments::at(sp, within_page)
            }
        };
    }

    /// Sets what the function that is jumped to gets.
    #[inline(always)]
    pub fn replace_arguments(&mut self, new: Arguments) {
        for position in 0..WORDS {
            if new.get(position) != self.arguments.get(position) {
                // SAFETY: a hook changes only what its function takes, and a function owns its arguments.
                unsafe { *((self.caller().sp + WORD * position) as *mut usize) = new.get(position) };
            }
        }
    }
}

/// Defines the code that general entry points share. It calls `$dispatch` with a [`SavedCall`] and the row. Then it
/// either returns, or jumps to the function that `$dispatch` names, with the arguments as they now are. The jump
/// leaves no frame of ours, so variadic functions, `vfork` and functions that look at their caller work as they
/// would unhooked.
macro_rules! dispatcher {
    ($name:ident, $dispatch:path) => {
        dispatcher!($name, $dispatch, "ret");
    };
    // Such a function takes its hidden first argument off the stack.
    ($name:ident, $dispatch:path, returning a structure) => {
        dispatcher!($name, $dispatch, "ret $4");
    };
    ($name:ident, $dispatch:path, $return:literal) => {
        #[unsafe(naked)]
        extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov %esp, %eax", "mov %ebp, %edx",
                enter_frame!(),
                "sub $64, %esp",
                "mov %eax, 16(%esp)", "mov %edx, 20(%esp)",
                "lea 16(%esp), %eax", "mov %eax, (%esp)", "mov %ecx, 4(%esp)",
                "call {dispatch}",
                "mov %eax, %ecx", "mov 24(%esp), %eax",
                leave_frame!(),
                "test %ecx, %ecx", "jz 2f", "jmp *%ecx",
                "2:", $return,
                ".cfi_endproc",
                dispatch = sym $dispatch, options(att_syntax),
            )
        }
    };
}
