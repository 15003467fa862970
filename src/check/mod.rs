//! Proves tasks sound, with no model.
