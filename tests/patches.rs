//! Seeded properties of restoring and of patches, over random trees with awkward names and content.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use fastrand::Rng;
use nano_run::workspace::{
    Changes, Layer, Patterns, Protection, ProtectionRules, Template, Workspace,
};

use crate::support::Project;

const NAMES: [&[u8]; 9] = [
    b"a",
    b"a.b",
    b"two words",
    b"end ",
    b"caf\xc3\xa9",
    b"\xff\"\\\t\n",
    b"-",
    b"tests",
    b"test_x",
];
const LINES: [&[u8]; 10] = [
    b"a\n", b"b\n", b"c\n", b"\n", b"d\r\n", b"lone\r", b"-- x\n", b"++ y\n", b"\\ z\n", b"\xe9\n",
];

/// A few random edits. Any entry may turn into any other kind.
fn mutate(root: &Path, rng: &mut Rng) {
    for _ in 0..rng.usize(4..14) {
        let mut path = root.to_owned();
        let files = crate::support::snapshot(root);
        if let Some(known) = rng.choice(files.keys()).filter(|_| rng.bool()) {
            path.push(known);
        } else {
            for _ in 0..rng.usize(1..3) {
                if !fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir()) {
                    let _ = fs::remove_file(&path);
                    fs::create_dir(&path).unwrap();
                }
                path.push(OsStr::from_bytes(rng.choice(NAMES).unwrap()));
            }
        }
        let old = files.get(path.strip_prefix(root).unwrap()).map(|file| file.1.clone());
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        match rng.u8(0..10) {
            0 => {}
            1 => symlink(format!("nowhere {}", rng.u8(..3)), &path).unwrap(),
            2 => fs::write(root.join(format!("moved {}", rng.u16(..))), old.unwrap_or_default())
                .unwrap(),
            _ => {
                fs::write(&path, edited(old.unwrap_or_default(), rng)).unwrap();
                let mode = if rng.u8(0..4) == 0 { 0o755 } else { 0o644 };
                fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            }
        }
    }
}

fn edited(mut content: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    for _ in 0..rng.usize(0..4) {
        let start = rng.usize(..=content.len());
        let end = content.len().min(start + rng.usize(0..9));
        let piece: Vec<u8> = match rng.u8(0..12) {
            0 => (0..2000).map(|_| rng.u8(..)).collect(),
            _ => (0..rng.usize(0..25)).flat_map(|_| rng.choice(LINES).unwrap()).copied().collect(),
        };
        content.splice(start..end, piece);
    }
    content
}

/// Makes the tree `start`, and `judged`: a copy that was edited and then restored. `replica` is
/// another copy of `start`, and `changes.patch` the patch.
fn trial(seed: u64, protect: &[&str]) -> (Project, Changes) {
    let project = Project::new();
    let mut rng = Rng::with_seed(seed);
    fs::create_dir(project.path("start")).unwrap();
    mutate(&project.path("start"), &mut rng);
    let template = Template::of_folder(&project.path("start")).unwrap();
    template.copy_to(&project.path("replica")).unwrap();
    let baseline = template.copy_to(&project.path("judged")).unwrap();
    mutate(&project.path("judged"), &mut rng);
    let protect =
        Patterns::new(&Vec::from_iter(protect.iter().map(|line| line.to_string()))).unwrap();
    let protection = Protection::new(ProtectionRules { protect, ..ProtectionRules::default() });
    let changes = baseline.restore_and_diff(&open(&project, "judged"), &protection, None).unwrap();
    project.write("changes.patch", &changes.patch);
    (project, changes)
}

fn open(project: &Project, folder: &str) -> Workspace {
    Workspace::open(&project.path(folder)).unwrap()
}

#[track_caller]
fn assert_replicated(project: &Project, seed: u64) {
    let patch = fs::read(project.path("changes.patch")).unwrap();
    let patch = String::from_utf8_lossy(&patch);
    assert!(project.snapshot("replica") == project.snapshot("judged"), "seed {seed}:\n{patch}");
}

fn lay_the_patch(project: &Project, seed: u64) {
    let laid = open(project, "replica").overlay(&Layer::Patch(project.path("changes.patch")));
    laid.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    assert_replicated(project, seed);
}

#[test]
fn the_patch_turns_the_start_into_what_was_judged() {
    for seed in 0..60 {
        lay_the_patch(&trial(seed, &[]).0, seed);
    }
}

#[test]
fn with_everything_protected_the_start_is_what_is_judged() {
    for seed in 0..40 {
        let (project, changes) = trial(seed, &["*"]);
        assert_replicated(&project, seed);
        assert!(changes.changed.is_empty() && !changes.tampered.is_empty(), "seed {seed}");
    }
}

#[test]
#[ignore = "needs git"]
fn git_applies_the_patch_and_gets_what_was_judged() {
    for seed in 0..400 {
        let (project, _) = trial(seed, &[]);
        let apply = "git apply --whitespace=nowarn ../changes.patch";
        project.sh("replica", &format!("test ! -s ../changes.patch || {apply}"));
        assert_replicated(&project, seed);
    }
}

#[test]
#[ignore = "needs git"]
fn the_patches_that_git_writes_apply() {
    let diff = "git init -q --bare store; export GIT_DIR=$PWD/store; \
        tree() { rm -f store/index; git --work-tree=$1 add -A; git write-tree; }; \
        git diff --binary -C --find-copies-harder $(tree start) $(tree judged) > changes.patch";
    for seed in 0..300 {
        let (project, _) = trial(seed, &["!*"]);
        project.sh("", diff);
        lay_the_patch(&project, seed);
    }
}
