//! The heap against a simple model.
