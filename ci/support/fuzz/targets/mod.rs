//! The targets of `ci/fuzz`: a module of the library under `--cfg fuzzing`, and absent otherwise.
//!
//! A target panics on a finding. It runs no command, opens no socket, and writes only below
//! its own temporary folder.

mod dockerfile;
mod files;
mod layers;
mod patches;
mod permissions;
mod replies;
mod runners;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::model::Provider;

/// The maximum growth of a stretched input. Smaller sizes are quicker, and tried more often.
const STRETCH: usize = 1 << 18;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| setting("FUZZ_FOLDER").into());

pub fn run(input: &[u8]) {
    let input = &if setting("FUZZ_STRETCH").is_empty() { input.to_vec() } else { stretched(input) };
    // libFuzzer cannot save an input once the stack has overflowed.
    let file = &save("input", input);
    let text = &String::from_utf8_lossy(input);
    match setting("FUZZ_TARGET").as_str() {
        "rules" => permissions::rules(text),
        "shell" => permissions::shell(text),
        "anthropic" => replies::assemble(Provider::Anthropic, input),
        "responses" => replies::assemble(Provider::OpenAi, input),
        "chat" => replies::assemble(Provider::OpenAiChat, input),
        "markdown" => files::markdown(input),
        "settings" => files::settings(input),
        "manifest" => files::manifest(input),
        "cassette" => files::cassette(file, text),
        "junit" => files::junit(file, text),
        "dockerfile" => dockerfile::run(text),
        "layers" => layers::run(input),
        "proxy" => crate::proxy::fuzzing::read_request(text),
        "runners" => runners::run(text),
        "patch" => patches::patch(file),
        "diff" => patches::diff(input),
        other => panic!("there is no target `{other}`"),
    }
}

fn setting(name: &str) -> String {
    env::var(name).expect("run this through ci/fuzz")
}

/// Repeats two short pieces many times. Deep recursion and quadratic time show only in inputs far
/// longer than those that a fuzzer grows.
fn stretched(input: &[u8]) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    let mut piece = |from: usize| {
        let start = random.usize(from..=input.len());
        let longest = 1 << random.u8(..8);
        start..input.len().min(start + random.usize(1..=longest))
    };
    let first = piece(0);
    let second = piece(first.end);
    let times = (STRETCH >> random.u8(..10)) / (first.len() + second.len()).max(1);
    [
        &input[..first.start],
        &input[first.clone()].repeat(times),
        &input[first.end..second.start],
        &input[second.clone()].repeat(times),
        &input[second.end..],
    ]
    .concat()
}

/// Writes a file below the target's own temporary folder.
fn save(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = FOLDER.join(name);
    fs::create_dir_all(folder_of(&path)).unwrap();
    // Some file systems flush a file that is overwritten.
    let _ = fs::remove_file(&path);
    fs::write(&path, content).unwrap();
    path
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap()
}
