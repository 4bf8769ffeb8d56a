//! Reads cutrace traces.
