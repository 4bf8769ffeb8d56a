//! Every hooked symbol. To hook a function, add a row:
//!
//! ```text
//! "strncat" | "__strncat_chk" | wide "wcsncat" (to, from, most, [room]) => strings::append(to, from, ...);
//! ```
//!
//! The parameters must be the function's own, in order, as far as the shape needs them: that is the promise on
//! which `boundary` rests. Each has the type that the shape takes, and only the first six can have a name.
//!
//! | In a row | Means |
//! |---|---|
//! | `_` | A parameter that the shape does not need |
//! | `_: off64_t` | The same, where it may take two words |
//! | `[room]`, `[flag]` | The destination's size and printf's flag, which only the row's `__*_chk` symbols take |
//! | `...list` | The arguments of a variadic function |
//! | `wide "name"` | It counts in wide characters |
//! | `"name" "@VERSION"` | Only for programs that were linked against that version, so a function that this libc lacks stays absent |
//! | `first "name"` | The same with libc's first version. A library's own function or variable of that name stays its own |
//! | `builtin "name"` | The compiler calls it, in this library too, so it has versions; but callers that name none get it as well |
//! | `i386 "name" "@OLD" "@NEW"` | On i386, which has a longer history, its versions differ. Elsewhere it needs none |
//! | `sized "_Znw" "rest"` | A C++ symbol with the processor's letter for `size_t` between these parts |
//! | `structure "name"` | It returns one, whose address is a hidden first argument |
//! | `as "name"` | What the programmer wrote, where the symbol does not show it |

mod allocation;
mod files;
mod formats;
#[cfg(target_arch = "x86")]
mod i386;
mod locks;
mod memory;
mod other_allocators;
mod paths;
mod process;
mod sockets;
mod strings;
mod system;
mod times;
#[cfg(target_arch = "x86_64")]
mod x86_64;
