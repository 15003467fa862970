//! Making and comparing trees of files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Project;

/// Each file and symlink outside `.git`, with its mode as git sees it and its content or target.
pub type Snapshot = BTreeMap<PathBuf, (u32, Vec<u8>)>;

pub fn snapshot(root: &Path) -> Snapshot {
    let walk = walkdir::WalkDir::new(root).into_iter();
    let mut files = Snapshot::new();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let path = entry.unwrap().path().to_owned();
        let metadata = fs::symlink_metadata(&path).unwrap();
        let file = if metadata.is_symlink() {
            (0o120_000, fs::read_link(&path).unwrap().into_os_string().into_vec())
        } else if metadata.is_file() {
            (metadata.permissions().mode() & 0o100, fs::read(&path).unwrap())
        } else {
            continue;
        };
        files.insert(path.strip_prefix(root).unwrap().to_owned(), file);
    }
    files
}

impl Project {
    pub fn snapshot(&self, relative: &str) -> Snapshot {
        snapshot(&self.path(relative))
    }

    /// Writes an executable shell script.
    pub fn write_program(&self, relative: &str, script: &str) -> &Self {
        self.write(relative, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Writes an empty file at each of these space-separated paths.
    pub fn touch(&self, paths: &str) -> &Self {
        paths.split_whitespace().fold(self, |project, path| project.write(path, ""))
    }

    /// Runs a shell script in a folder of the project, with no git configuration but an identity.
    #[track_caller]
    pub fn sh(&self, folder: &str, script: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path(folder)).env_clear();
        shell
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "t")
                .env(format!("GIT_{role}_EMAIL"), "t@localhost");
        }
        super::Run::of(&mut shell).exits(0).stdout
    }
}

impl super::Run {
    /// A file in the one trial's folder.
    #[track_caller]
    pub fn trial_file(&self, project: &Project, name: &str) -> String {
        let path = project.path(self.result()["folder"].as_str().unwrap()).join(name);
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    }
}
