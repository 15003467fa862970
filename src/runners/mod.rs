//! What nano knows of each test runner: how to recognise it, how to get its results, which files
//! steer it, and what `{tests}` means for it. Each runner is one [`Runner`], in a file of its own.

mod adapter;
mod cargo;
mod ctest;
mod go;
mod gradle;
mod jest;
mod maven;
mod mocha;
mod nextest;
mod node;
mod pytest;
mod recognize;
mod result;
mod table;
mod unittest;
mod vitest;

#[allow(unused_imports)]
pub(crate) use self::{
    adapter::{Language, Runner},
    recognize::{Invocation, Recognition, recognize, resolve},
    result::TestResult,
    table::{RUNNERS, decoys, project_files},
};
