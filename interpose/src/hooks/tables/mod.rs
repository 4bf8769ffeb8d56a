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
//! | `[room]`, `[flag]` | The destination's size and printf's flag, which only the row's `__*_chk` symbols take |
//! | `...list` | The arguments of a variadic function |
//! | `wide "name"` | It counts in wide characters |
//! | `"name" "@VERSION"` | Only for programs that were linked against that version, so a function that this libc lacks stays absent |
//! | `first "name"` | The same with libc's first version. A library's own function or variable of that name stays its own |
//! | `builtin "name"` | The compiler calls it, in this library too, so it has versions; but callers that name none get it as well |
//! | `as "name"` | What the programmer wrote, where the symbol does not show it |

mod allocation;
mod files;
mod formats;
mod memory;
mod paths;
mod process;
mod sockets;
mod strings;
mod system;
mod times;
