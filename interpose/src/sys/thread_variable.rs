//! Variables of which each thread has its own.

/// Defines a function that gives the calling thread's variable, which starts as zeros. Its name is a symbol
/// too, so no two in the library may have the same.
macro_rules! thread_variable {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident() -> &Cell<$type:ty>;) => {
        reserve_thread_storage!($name, $type);

        $(#[$attribute])*
        #[inline(always)]
        $visibility fn $name() -> &'static std::cell::Cell<$type> {
            const fn starts_as_zeros<T: $crate::sys::zeroed::Zeroable>() {}
            const { starts_as_zeros::<$type>() };
            let address = thread_storage!($name);
            // SAFETY: room of this size and alignment, whose zeros are a value. A reference to a `Cell`
            // cannot leave its thread, and the room lasts as long as that.
            unsafe { &*(address as *const std::cell::Cell<$type>) }
        }
    };
}
