//! Finds the files that the words of a shell line name, taking its `cd` commands into account.

use globset::GlobSet;

use super::path::{self, HOME};
use super::shell::{Flow, Word, WordValue};
use super::{Access, PathResolver};

const MAX_FOLDERS: usize = 8;
/// How many folder entries may be listed to expand the globs of one line.
const MAX_NAMES: usize = 20_000;
/// The limit on the cost of matching one line's paths against a rule, as counted by
/// [`WorkingDirs::add_cost`].
const MAX_COST: usize = 1 << 28;
const STREAMS: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr";

/// A file that a tool call reads, edits or inspects, with every path that it may resolve to.
pub struct FileAccess {
    pub access: Access,
    /// The name as it is written in the call.
    pub name: String,
    /// Every absolute, normalized path that the name may resolve to.
    pub paths: Vec<String>,
    /// False if the name may also resolve to a path that is not in `paths`.
    pub is_known: bool,
}

impl FileAccess {
    /// The end of a refusal message, which says why the file may be outside the workspace. It is
    /// empty for a file that is known to be inside.
    pub fn outside_reason(&self) -> &'static str {
        match (self.is_known, self.paths.iter().all(|path| path::is_inside(path))) {
            (false, _) => ", which is known only when the line runs",
            (true, false) => ", which is outside the workspace",
            (true, true) => "",
        }
    }

    /// The message that denies a file tool access to a path outside the workspace.
    pub fn refusal_if_outside(&self) -> Option<String> {
        let is_outside = |path: Option<&String>| path.is_some_and(|path| !path::is_inside(path));
        let how = if is_outside(self.paths.first()) { "is" } else { "leads through a symlink" };
        is_outside(self.paths.last()).then(|| {
            format!("{} {how} outside the workspace, where file tools do not reach", self.name)
        })
    }
}

/// The folders that the shell may be in at one point of a line. It resolves words to files, and
/// limits the work spent on that.
pub struct WorkingDirs<'a> {
    resolver: &'a dyn PathResolver,
    pub folders: Vec<String>,
    /// False if it may also be in a folder that is not listed.
    pub is_known: bool,
    names_left: usize,
    /// The matching cost of the paths so far.
    cost: usize,
}

impl<'a> WorkingDirs<'a> {
    pub fn new(resolver: &'a dyn PathResolver) -> Self {
        Self {
            resolver,
            folders: vec![resolver.cwd()],
            is_known: true,
            names_left: MAX_NAMES,
            cost: 0,
        }
    }

    /// Whether paths have been left out because the line names too many long ones.
    pub fn is_over_limit(&self) -> bool {
        self.cost > MAX_COST
    }

    /// Adds the cost of `count` paths like this one, and returns whether the total is within the
    /// limit. Each path is stored, and is matched once for each folder above it.
    fn add_cost(&mut self, count: usize, path: &str) -> bool {
        let each = path.len() * (path.matches('/').count() + 8);
        self.cost = self.cost.saturating_add(each.saturating_mul(count));
        !self.is_over_limit()
    }

    /// Applies a `cd`. The earlier folders stay possible unless the rest of the line runs only
    /// after it succeeds.
    pub fn change_to(&mut self, folder: Option<&FileAccess>, flow: Flow) {
        let Some(folder) = folder.filter(|folder| folder.is_known) else {
            self.is_known = false;
            return;
        };
        if flow == Flow::MustSucceed {
            self.folders.clear();
        }
        self.folders.extend_from_slice(&folder.paths);
        self.folders.sort();
        self.folders.dedup();
        self.is_known &= self.folders.len() <= MAX_FOLDERS;
        self.folders.truncate(MAX_FOLDERS);
    }

    /// Resolves a word to a file. Returns `None` for a standard stream or a pipe.
    pub fn locate(&mut self, word: &Word, access: Access) -> Option<FileAccess> {
        if word.value == WordValue::Pipe || super::in_list(STREAMS, &word.text) {
            return None;
        }
        let mut file =
            FileAccess { access, name: word.text.clone(), paths: Vec::new(), is_known: false };
        if word.text.len() > path::MAX_LENGTH || self.is_over_limit() {
            return Some(file);
        }
        let text = match &word.value {
            WordValue::Glob(pattern) => pattern,
            _ => &word.text,
        };
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path::below(home, text));
        let (folders, text) = match in_home {
            Some(rest) => (vec![HOME.to_owned()], rest),
            None if text.starts_with('/') => (vec![String::new()], text.as_str()),
            None => (self.folders.clone(), text.as_str()),
        };
        file.is_known = word.value != WordValue::Unknown
            && if in_home.is_some() { !text.contains("..") } else { !text.starts_with('~') }
            && (self.is_known || text.starts_with('/'));
        for folder in folders {
            let mut found = vec![path::join(&folder, text)];
            if matches!(word.value, WordValue::Glob(_)) {
                let matches = self.expand(folder, text);
                file.is_known &= matches.is_some();
                found.extend(matches.into_iter().flatten());
            }
            if !found.iter().all(|path| self.add_cost(1, path)) {
                return Some(FileAccess { is_known: false, ..file });
            }
            file.paths.extend(
                found.iter().flat_map(|path| path::named_and_resolved(path, self.resolver)),
            );
        }
        Some(file)
    }

    /// Adds everything below a file's paths, for a command that works on whole folders.
    pub fn contents(&mut self, file: &FileAccess) -> FileAccess {
        let mut paths = file.paths.clone();
        let mut next = 0;
        while let Some(folder) = paths.get(next).cloned() {
            next += 1;
            if self.resolver.resolve(&folder) == folder {
                let Some(names) = self.names(&folder) else { break };
                paths.extend(names.iter().map(|name| format!("{folder}/{name}")));
            }
        }
        FileAccess { paths, name: file.name.clone(), ..*file }
    }

    fn names(&mut self, folder: &str) -> Option<Vec<String>> {
        let names = (self.names_left > 0).then(|| self.resolver.names(folder))?;
        self.names_left = self.names_left.saturating_sub(names.len() + 1);
        self.add_cost(names.len(), folder).then_some(names)
    }

    /// The paths that a glob matches now, or `None` if they cannot be determined.
    fn expand(&mut self, folder: String, pattern: &str) -> Option<Vec<String>> {
        let mut paths = vec![folder];
        for segment in pattern.split('/').filter(|segment| !segment.is_empty()) {
            if !segment.contains(['*', '?', '[', '\\']) {
                paths.iter_mut().for_each(|path| path.extend(["/", segment]));
                continue;
            }
            // globset does not support character classes, and its `?` matches one byte.
            if segment.contains("[:") {
                return None;
            }
            if paths.is_empty() {
                break;
            }
            let matcher = GlobSet::new([path::glob(&segment.replace('?', "*")).ok()?]).ok()?;
            let mut matches = Vec::new();
            for folder in paths {
                // Before 5.2, bash lets `.*` match `..`.
                let names = self.names(&folder)?.into_iter().chain(["..".to_owned()]);
                let names = names.filter(|name| !name.starts_with('.') || segment.starts_with('.'));
                let names = names.filter(|name| matcher.is_match(name));
                matches.extend(names.map(|name| format!("{folder}/{name}")));
            }
            paths = matches;
        }
        Some(paths)
    }
}
