//! Container images: where they come from, and trials in them.
