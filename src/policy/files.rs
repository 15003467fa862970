//! The files that the words of a shell line name, from wherever its `cd`s may have led.

use globset::GlobSet;

use super::path::{self, HOME};
use super::shell::{Flow, Value, Word};
use super::{Access, PathResolver};

const MAX_FOLDERS: usize = 8;
/// How many names one line may have looked at for its globs.
const MAX_NAMES: usize = 20_000;
/// How much work the paths of one line may make for a rule; see [`Whereabouts::afford`].
const MAX_EFFORT: usize = 1 << 28;
const STREAMS: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr";

pub struct File {
    pub access: Access,
    /// As the call has it.
    pub name: String,
    /// Every absolute, normalized path that it may be.
    pub paths: Vec<String>,
    /// False if it may also be a path that is not listed.
    pub is_known: bool,
}

impl File {
    /// Why the file is not plainly one of the workspace, as the end of a sentence.
    pub fn doubt(&self) -> &'static str {
        match (self.is_known, self.paths.iter().all(|path| path::is_inside(path))) {
            (false, _) => ", which is known only when the line runs",
            (true, false) => ", which is outside the workspace",
            (true, true) => "",
        }
    }

    pub fn refusal_if_outside(&self) -> Option<String> {
        let is_outside = |path: Option<&String>| path.is_some_and(|path| !path::is_inside(path));
        let how = if is_outside(self.paths.first()) { "is" } else { "leads through a symlink" };
        is_outside(self.paths.last()).then(|| {
            format!("{} {how} outside the workspace, where file tools do not reach", self.name)
        })
    }
}

/// The folders that the shell may be in.
pub struct Whereabouts<'a> {
    place: &'a dyn PathResolver,
    pub folders: Vec<String>,
    /// False if it may also be in a folder that is not listed.
    pub is_known: bool,
    names_left: usize,
    effort: usize,
}

impl<'a> Whereabouts<'a> {
    pub fn new(place: &'a dyn PathResolver) -> Self {
        Self { place, folders: vec![place.cwd()], is_known: true, names_left: MAX_NAMES, effort: 0 }
    }

    /// Whether paths have been left out, because the line names too many long ones.
    pub fn is_overwhelmed(&self) -> bool {
        self.effort > MAX_EFFORT
    }

    /// Counts paths like this one. Each is stored, and matched once for each folder above it.
    fn afford(&mut self, count: usize, path: &str) -> bool {
        let each = path.len() * (path.matches('/').count() + 8);
        self.effort = self.effort.saturating_add(each.saturating_mul(count));
        !self.is_overwhelmed()
    }

    pub fn change_to(&mut self, folder: Option<&File>, flow: Flow) {
        let Some(folder) = folder.filter(|folder| folder.is_known) else {
            self.is_known = false;
            return;
        };
        if flow == Flow::Gates {
            self.folders.clear();
        }
        self.folders.extend_from_slice(&folder.paths);
        self.folders.sort();
        self.folders.dedup();
        self.is_known &= self.folders.len() <= MAX_FOLDERS;
        self.folders.truncate(MAX_FOLDERS);
    }

    /// `None` for a stream or a pipe.
    pub fn locate(&mut self, word: &Word, access: Access) -> Option<File> {
        if word.value == Value::Pipe || super::lists(STREAMS, &word.text) {
            return None;
        }
        let mut file = File { access, name: word.text.clone(), paths: Vec::new(), is_known: false };
        if word.text.len() > path::MAX_LENGTH || self.is_overwhelmed() {
            return Some(file);
        }
        let text = match &word.value {
            Value::Glob(pattern) => pattern,
            _ => &word.text,
        };
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path::below(home, text));
        let (folders, text) = match in_home {
            Some(rest) => (vec![HOME.to_owned()], rest),
            None if text.starts_with('/') => (vec![String::new()], text.as_str()),
            None => (self.folders.clone(), text.as_str()),
        };
        file.is_known = word.value != Value::Unknown
            && if in_home.is_some() { !text.contains("..") } else { !text.starts_with('~') }
            && (self.is_known || text.starts_with('/'));
        for folder in folders {
            let mut found = vec![path::join(&folder, text)];
            if matches!(word.value, Value::Glob(_)) {
                let matches = self.expand(folder, text);
                file.is_known &= matches.is_some();
                found.extend(matches.into_iter().flatten());
            }
            if !found.iter().all(|path| self.afford(1, path)) {
                return Some(File { is_known: false, ..file });
            }
            file.paths.extend(found.iter().flat_map(|path| path::spellings(path, self.place)));
        }
        Some(file)
    }

    /// What lies below a file's paths, for a command that takes whole folders.
    pub fn contents(&mut self, file: &File) -> File {
        let mut paths = file.paths.clone();
        let mut next = 0;
        while let Some(folder) = paths.get(next).cloned() {
            next += 1;
            if self.place.resolve(&folder) == folder {
                let Some(names) = self.names(&folder) else { break };
                paths.extend(names.iter().map(|name| format!("{folder}/{name}")));
            }
        }
        File { paths, name: file.name.clone(), ..*file }
    }

    fn names(&mut self, folder: &str) -> Option<Vec<String>> {
        let names = (self.names_left > 0).then(|| self.place.names(folder))?;
        self.names_left = self.names_left.saturating_sub(names.len() + 1);
        self.afford(names.len(), folder).then_some(names)
    }

    /// What a glob matches now. `None` if that cannot be told.
    fn expand(&mut self, folder: String, pattern: &str) -> Option<Vec<String>> {
        let mut paths = vec![folder];
        for segment in pattern.split('/').filter(|segment| !segment.is_empty()) {
            if !segment.contains(['*', '?', '[', '\\']) {
                paths.iter_mut().for_each(|path| path.extend(["/", segment]));
                continue;
            }
            // globset knows no character classes, and its `?` is a byte.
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
