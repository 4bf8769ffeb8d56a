//! libcutrace.so.
