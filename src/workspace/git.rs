//! Runs the few git commands that nano needs. A repository may be untrusted, so only plumbing
//! commands that start no other program run in it, and never with the host's configuration.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::diff::{git_mode, quote};
use super::entry::TreeEntry;
use super::folder::{self, Access, FileKind, Folder};
use super::ignore_stack::{IGNORE_FILE, IGNORE_FILE_LIMIT, IgnoreStack};
use super::limits::SizeCounter;
use super::messages::cannot;
use crate::record::{Failure, FailureKind};
use crate::text;

/// With an identity, so that the agent can commit.
const FRESH_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\
    [user]\n\tname = nano\n\temail = nano@localhost\n";

/// The date is fixed so that the same files always give the same commit id.
const FRESH_COMMIT: &str = "commit refs/heads/main\ncommitter nano <nano@localhost> 946684800 +0000\ndata 15\nInitial commit\n";

/// The location of a git repository: its working tree and its git directory.
pub struct Repository {
    root: PathBuf,
    git_dir: PathBuf,
}

/// A submodule of a commit.
pub struct Gitlink {
    pub path: PathBuf,
    pub commit: String,
}

/// A file or symlink of a commit.
pub struct CommittedFile {
    pub path: PathBuf,
    /// As git writes it, such as `0o100644`.
    pub mode: u32,
    pub size: u64,
    id: String,
}

impl Repository {
    /// The repository whose working tree starts here.
    pub fn at(root: &Path) -> Option<Self> {
        let git_dir = root.join(".git");
        let found = git_dir.is_file() || git_dir.join("HEAD").exists();
        found.then(|| Self { root: root.to_owned(), git_dir })
    }

    /// The nearest repository that contains `path`.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors().find_map(Self::at)
    }

    /// As [`Self::at`], or a bare repository.
    pub fn require(root: &Path) -> Result<Self, Failure> {
        let is_bare = root.join("HEAD").is_file() && root.join("objects").is_dir();
        let bare = || is_bare.then(|| Self { root: root.to_owned(), git_dir: root.to_owned() });
        Self::at(root).or_else(bare).ok_or_else(|| {
            let root = root.display();
            task_failure(format!(
                "{root} is not the root of a git repository; name the folder with .git"
            ))
        })
    }

    /// The ignore rules that apply to `folder` from outside it. They include the user's global
    /// rules, which can only exclude untracked files that another clone would not have.
    pub fn ignores_above(&self, folder: &Path) -> IgnoreStack {
        let mut ignores = IgnoreStack::default();
        let mut add = |folder: &Path, file: PathBuf| {
            if file.is_file()
                && let Ok(file) = fs::File::open(file)
                && let Ok(content) = folder::read_whole(file, IGNORE_FILE_LIMIT)
            {
                ignores.add(folder, &content);
            }
        };
        if let Some(global) = ignore::gitignore::gitconfig_excludes_path() {
            add(&self.root, global);
        }
        add(&self.root, self.common_dir().join("info/exclude"));
        for above in folder.ancestors().skip(1).take_while(|above| above.starts_with(&self.root)) {
            add(above, above.join(IGNORE_FILE));
        }
        ignores
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The git directory of this working tree. In a linked worktree or a submodule, `.git` is a
    /// file that points to it.
    pub fn own_dir(&self) -> PathBuf {
        follow(&self.root, &self.git_dir).unwrap_or_else(|| self.git_dir.clone())
    }

    /// The directory that stores the history, which linked worktrees share.
    pub fn common_dir(&self) -> PathBuf {
        let own = self.own_dir();
        follow(&own, &own.join("commondir")).unwrap_or(own)
    }

    /// The tracked files in `folder`, relative to it.
    pub fn tracked_below(&self, folder: &Path) -> Result<BTreeSet<PathBuf>, Failure> {
        if self.git_dir.is_dir() && !self.git_dir.join("index").exists() {
            return Ok(BTreeSet::new());
        }
        let mut command = self.git(&["ls-files", "-z"]);
        let listed = self.output(command.current_dir(folder))?;
        Ok(records(&listed).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// The id of the commit that `rev` names.
    pub fn resolve(&self, rev: &str) -> Result<String, Failure> {
        let commit = format!("{rev}^{{commit}}");
        let git = start(&mut self.git(&["rev-parse", "--verify", "--end-of-options", &commit]))?;
        let id = self.finish(git).map_err(|failure| {
            task_failure(format!(
                "no commit {rev:?} ({failure}); check `rev`, and in a shallow clone fetch the history first"
            ))
        })?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    /// The keys and values of a committed file in git's configuration format. They are not obeyed.
    pub fn config_at(&self, commit: &str, file: &str) -> Vec<(String, String)> {
        let blob = format!("--blob={commit}:{file}");
        let listed =
            self.output(&mut self.git(&["config", "--no-includes", "-z", "--list", &blob]));
        let pair = |record| {
            let (key, value) = str::from_utf8(record).ok()?.split_once('\n')?;
            Some((key.to_owned(), value.to_owned()))
        };
        records(listed.as_deref().unwrap_or_default()).filter_map(pair).collect()
    }

    /// The files and symlinks of a commit, without those of its submodules.
    pub fn files_at(&self, commit: &str) -> Result<Vec<CommittedFile>, Failure> {
        let tree = self.output(&mut self.git(&["ls-tree", "-rzl", "--full-tree", commit]))?;
        let blobs = records(&tree).filter_map(Blob::parse).filter(|blob| !blob.is_submodule());
        let file = |blob: Blob<'_>| CommittedFile {
            path: blob.path.to_owned(),
            mode: u32::from_str_radix(blob.mode, 8).unwrap_or_default(),
            size: blob.size,
            id: blob.id.to_owned(),
        };
        Ok(blobs.map(file).collect())
    }

    /// A file's bytes, or a symlink's target.
    pub fn content(&self, file: &CommittedFile) -> Result<Vec<u8>, Failure> {
        self.output(&mut self.git(&["cat-file", "blob", &file.id]))
    }

    /// Writes a commit's files into the folder `at` of `dest`, as they are stored: `git archive` and
    /// `git checkout` would obey attributes and run filters. Its submodules become empty folders,
    /// and are returned.
    pub fn export(
        &self,
        commit: &str,
        dest: &Path,
        at: &Path,
        counter: &mut SizeCounter,
    ) -> Result<Vec<Gitlink>, Failure> {
        let tree = self.output(&mut self.git(&["ls-tree", "-rzl", "--full-tree", commit]))?;
        let blobs: Vec<_> = records(&tree).filter_map(Blob::parse).collect();
        for blob in &blobs {
            counter.add(&self.root, &at.join(blob.path), blob.size)?;
        }
        fs::create_dir_all(dest).map_err(cannot("create", dest))?;
        let mut git = start(self.git(&["cat-file", "--batch", "--buffer"]).stdin(Stdio::piped()))?;
        let Some((mut requests, replies)) = git.stdin.take().zip(git.stdout.take()) else {
            return Err(task_failure("git was started without pipes".to_owned()));
        };
        let ids = blobs.iter().filter(|blob| !blob.is_submodule()).flat_map(|blob| [blob.id, "\n"]);
        let ids: String = ids.collect();
        let written = std::thread::scope(|scope| {
            scope.spawn(move || requests.write_all(ids.as_bytes()));
            let mut replies = BufReader::with_capacity(64 << 10, replies);
            blobs.iter().try_for_each(|blob| {
                let path = at.join(blob.path);
                blob.write(&mut replies, dest, &path).map_err(cannot("check out", &path))
            })
        });
        written.and(self.finish(git))?;
        let links = blobs.iter().filter(|blob| blob.is_submodule());
        Ok(links.map(|blob| Gitlink { path: blob.path.into(), commit: blob.id.into() }).collect())
    }

    fn git(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"])
            .args(["-c", "core.compression=1"])
            .args(args)
            .current_dir(&self.root)
            .env_clear()
            .envs(absolute_search_path().map(|path| ("PATH", path)))
            .env("GIT_DIR", &self.git_dir)
            // A submodule's configuration may name a working tree that is gone.
            .env("GIT_WORK_TREE", &self.root)
            .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ATTR_NOSYSTEM", "1"), ("LC_ALL", "C")])
            // A partial clone would fetch what it lacks, by a command of its own choosing.
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")])
            .envs([("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_OPTIONAL_LOCKS", "0")])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        git
    }

    fn output(&self, git: &mut Command) -> Result<Vec<u8>, Failure> {
        self.finish(start(git)?)
    }

    fn finish(&self, git: Child) -> Result<Vec<u8>, Failure> {
        let output = git.wait_with_output().map_err(cannot("run git in", &self.root))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let stderr = text::one_line(&String::from_utf8_lossy(&output.stderr), 300);
        Err(task_failure(format!("git failed in {}: {stderr}", self.root.display())))
    }
}

/// Creates a `.git` in `dest` whose only commit contains the tracked entries.
pub fn create_with_one_commit(entries: &[TreeEntry], dest: &Path) -> Result<(), Failure> {
    let fresh = Repository { root: dest.to_owned(), git_dir: dest.join(".git") };
    let create = || {
        fs::create_dir_all(fresh.git_dir.join("objects"))?;
        fs::create_dir_all(fresh.git_dir.join("refs/heads"))?;
        fs::write(fresh.git_dir.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(fresh.git_dir.join("config"), FRESH_CONFIG)
    };
    create().map_err(cannot("create", &fresh.git_dir))?;
    let mut git = start(fresh.git(&["fast-import", "--quiet", "--depth=0"]).stdin(Stdio::piped()))?;
    let sent = git.stdin.take().map_or(Ok(()), |stream| send_commit(entries, stream));
    let finished = fresh.finish(git);
    if let Err(error) = sent
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(cannot("commit", Path::new(""))(error));
    }
    finished?;
    fresh.output(&mut fresh.git(&["read-tree", "HEAD"])).map(drop)
}

fn send_commit(entries: &[TreeEntry], stream: impl Write) -> io::Result<()> {
    let mut stream = BufWriter::with_capacity(64 << 10, stream);
    stream.write_all(FRESH_COMMIT.as_bytes())?;
    for entry in entries.iter().filter(|entry| !entry.untracked && !entry.is_folder()) {
        writeln!(stream, "M {:o} inline {}", git_mode(&entry.stat), quote("", &entry.path))?;
        if entry.stat.kind == FileKind::Link {
            let target = entry.target()?;
            writeln!(stream, "data {}", target.len())?;
            stream.write_all(target.as_bytes())?;
        } else {
            writeln!(stream, "data {}", entry.stat.size)?;
            io::copy(&mut entry.open()?.take(entry.stat.size), &mut stream)?;
        }
        writeln!(stream)?;
    }
    stream.flush()
}

/// A line of `git ls-tree -l`.
struct Blob<'a> {
    mode: &'a str,
    id: &'a str,
    size: u64,
    path: &'a Path,
}

impl<'a> Blob<'a> {
    fn parse(record: &'a [u8]) -> Option<Self> {
        let (fields, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let mut fields = str::from_utf8(fields).ok()?.split_whitespace();
        let mode = fields.next()?;
        let id = fields.nth(1)?;
        let size = fields.next()?.parse().unwrap_or(0);
        Some(Self { mode, id, size, path: OsStr::from_bytes(&path[1..]).as_ref() })
    }

    fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    /// Takes its content from the replies of `git cat-file --batch`.
    fn write(&self, replies: &mut impl BufRead, dest: &Path, path: &Path) -> io::Result<()> {
        let (folder, name) = Folder::open(dest, Access::Forced)?.make_parent(path)?;
        if self.is_submodule() {
            return folder.ensure(name).map(drop);
        }
        let mut header = String::new();
        replies.read_line(&mut header)?;
        if header != format!("{} blob {}\n", self.id, self.size) {
            return Err(io::Error::other("the repository lacks its content; use a full clone"));
        }
        let mut content = replies.take(self.size);
        if self.mode == "120000" {
            let mut target = Vec::new();
            content.take(4096).read_to_end(&mut target)?;
            folder.create_link(name, OsStr::from_bytes(&target))?;
        } else {
            let mode = if self.mode == "100755" { 0o755 } else { 0o644 };
            io::copy(&mut content, &mut folder.create_file(name, mode)?)?;
        }
        replies.read_exact(&mut [0])
    }
}

/// The path that a pointer file of git holds, if `file` is one.
fn follow(base: &Path, file: &Path) -> Option<PathBuf> {
    let line = text::read_file(file, 4096).ok()?;
    Some(base.join(line.trim_start_matches("gitdir:").trim()))
}

/// `PATH` without empty or relative entries, which could find a `git` inside an untrusted
/// repository.
fn absolute_search_path() -> Option<OsString> {
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    std::env::join_paths(folders).ok().filter(|path| !path.is_empty())
}

fn start(git: &mut Command) -> Result<Child, Failure> {
    git.spawn().map_err(|error| {
        task_failure(format!(
            "cannot start git ({error}); install it, since this task's workspace comes from a git repository"
        ))
    })
}

fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

fn task_failure(message: String) -> Failure {
    Failure::new(FailureKind::Task, message)
}
