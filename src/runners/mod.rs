//! What nano knows of each test runner: how to recognise it, how to get its results, which files
//! steer it, and what `{tests}` means for it. Each runner is one [`Runner`], in a file of its own.

mod adapter;
mod cargo;
mod ctest;
mod events;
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
mod source;
mod table;
mod unittest;
mod vitest;

#[cfg(any(test, fuzzing))]
pub(crate) use self::table::RUNNERS;
pub(crate) use self::{
    adapter::{Language, Runner, RunsTests},
    cargo::module_files,
    maven::{ClassFiles, JVM_SOURCES},
    recognize::{Invocation, ReadFile, Recognition, may_call_runner, recognize, resolve},
    result::{Session, TestResult, describe_failures, in_workspace},
    source::{Hook, LAUNCHER, Project, Source},
    table::{decoys, project_files},
};
