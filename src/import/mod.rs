//! Makes task folders from commits and benchmark sets.
