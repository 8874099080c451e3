//! The primitive operations as plain data.
