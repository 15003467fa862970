//! Container images: where they come from, and trials in them.

mod archive;
mod dockerfile;
mod fixture;
mod layers;
mod registry;
mod trial;
