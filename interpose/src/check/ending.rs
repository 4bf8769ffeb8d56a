//! Ends the process for a finding that has been recorded, so that its death is no second one.

use crate::loader::symbols::real;

thread_variable! {
    /// The thread's next fatal signal is the consequence of a finding, and not one itself.
    pub fn is_explained() -> &Cell<bool>;
}

pub fn abort_as_explained() -> ! {
    is_explained().set(true);
    std::process::abort()
}

/// Fails as a fortified function does when it finds an overflow.
pub fn fail_as_fortified() {
    is_explained().set(true);
    // SAFETY: the function takes nothing, prints glibc's message and aborts.
    unsafe { real!(c"__chk_fail").call([]) };
}
