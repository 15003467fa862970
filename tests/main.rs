//! The one test binary. Files are named by feature, and drive the real `nano`.

#![allow(dead_code)]

mod gates;
mod merging;
mod reports;
mod statistics;
mod support;
