//! Paths as the model names them, and patterns for them in gitignore syntax.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

use super::{Effect, PathResolver};

pub const ROOT: &str = "/workspace";
/// Stands for the home folder, which differs between sandboxes.
pub const HOME: &str = "/~";
/// The longest path that Linux takes.
pub const MAX_LENGTH: usize = 4096;

/// Writing in these can make a later, harmless-looking command run anything.
const SENSITIVE_NAMES: &str = ".git .claude .vscode .idea .husky .cargo .devcontainer .yarn .mvn \
    .mcp.json .claude.json .gitconfig .gitmodules .envrc .profile .bashrc .bash_profile \
    .bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv .zlogin .zlogout .npmrc \
    .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml .bazelrc \
    .bazelversion .bazeliskrc .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml \
    .lefthook.yaml gradle-wrapper.properties maven-wrapper.properties .devcontainer.json \
    .ripgreprc pyrightconfig.json HEAD";

/// `path` as seen from `folder`, with any `..` still in it.
pub fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{folder}/{path}") }
}

/// A file tool's path, which starts at the workspace wherever the shell is.
pub fn absolute(path: &str) -> String {
    join(ROOT, path)
}

/// An absolute path without `.`, `..` or doubled slashes.
pub fn normalize(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

/// What follows `folder` in `path`; empty for the folder itself.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

pub fn is_inside(path: &str) -> bool {
    below(ROOT, path).is_some()
}

pub fn is_sensitive(path: &str) -> bool {
    let path = path.replace("/.claude/worktrees/", "/") + "/";
    path.contains("/.config/git/")
        || path.split('/').any(|name| super::lists(SENSITIVE_NAMES, name))
}

/// An absolute path as named and, if that differs, where its symlinks lead.
pub fn spellings(path: &str, place: &dyn PathResolver) -> Vec<String> {
    let mut both = vec![normalize(path), place.resolve(path)];
    both.dedup();
    both
}

#[derive(Clone, Debug)]
pub struct PathPattern {
    anchor: &'static str,
    /// `None` matches the anchor and all below it.
    glob: Option<Glob>,
    /// Compiled at first use: most rules never meet a path.
    compiled: OnceLock<Option<GlobSet>>,
    /// Whether a folder that matches brings all below it.
    takes_contents: bool,
    only_folders: bool,
    restricts: bool,
    pub is_relative: bool,
}

impl PathPattern {
    /// Also gives a warning. Where the syntax leaves doubt, deny and ask take the wider reading.
    pub fn parse(text: &str, effect: Effect) -> Result<(Self, Option<String>), String> {
        let restricts = effect != Effect::Allow;
        let is_relative = !text.starts_with('/') && below("~", text).is_none();
        let (anchor, path) = match (text.strip_prefix("//"), below("~", text)) {
            (Some(path), _) => ("/", normalize(path)),
            (_, Some(path)) => (HOME, normalize(path)),
            _ => ("/", normalize(&format!("{ROOT}/{}", below(ROOT, text).unwrap_or(text)))),
        };
        let (anchor, path) = match below(ROOT, &path) {
            Some(inside) if anchor == "/" && !text.starts_with("//") => (ROOT, inside),
            _ => (anchor, &path[1..]),
        };
        let name = if restricts { path.strip_suffix("/**").unwrap_or(path) } else { path };
        let floats = is_relative
            && anchor == ROOT
            && !name.contains('/')
            && (restricts || !text.starts_with("./"));
        let prefix = if floats { "**/" } else { "" };
        let (glob, warning) = match glob(&format!("{prefix}{path}")) {
            Ok(glob) => (glob, None),
            Err(error) if restricts => {
                let literal = globset::escape(path).replace('\\', "\\\\");
                let warning = format!("is no valid pattern ({error}), so it guards only that path");
                (glob(&format!("{prefix}{literal}"))?, Some(warning))
            }
            Err(error) => return Err(format!("is no valid pattern: {error}")),
        };
        let only_folders = text.ends_with('/');
        let last = path.rsplit('/').next().unwrap_or(path);
        let pattern = Self {
            anchor,
            glob: (!path.is_empty()).then_some(glob),
            compiled: OnceLock::new(),
            takes_contents: restricts || only_folders || !last.contains('*'),
            only_folders,
            restricts,
            is_relative,
        };
        Ok((pattern, warning))
    }

    /// Those of a normalized path and its folders that match, outermost first. A path too long to
    /// open would take quadratic time, so it matches every deny and ask, and no allow.
    pub fn hits<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        let folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        let itself = (self.restricts || !self.only_folders).then_some(path);
        let fits = path.len() <= MAX_LENGTH;
        let candidates = folders.filter(move |_| self.takes_contents && fits).chain(itself);
        candidates.filter(move |path| if fits { self.is(path) } else { self.restricts })
    }

    /// Whether it matches this very path.
    pub fn is(&self, path: &str) -> bool {
        let in_a_home = || {
            let user = || Some(below("/home", path)?.split_once('/')?.1);
            below("/root", path).or_else(user).filter(|_| self.anchor == HOME && self.restricts)
        };
        let Some(rest) = below(self.anchor, path).or_else(in_a_home) else { return false };
        let Some(glob) = &self.glob else { return true };
        let compiled = self.compiled.get_or_init(|| GlobSet::new([glob]).ok());
        !rest.is_empty() && compiled.as_ref().map_or(self.restricts, |set| set.is_match(rest))
    }
}

/// A glob in which `*` stays within one name.
pub fn glob(pattern: &str) -> Result<Glob, String> {
    // globset recurses on braces.
    if pattern.len() > 4096 || pattern.matches('{').count() > 32 {
        return Err("it is too long".to_owned());
    }
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true).backslash_escape(true).empty_alternates(true);
    builder.build().map_err(|error| error.kind().to_string())
}
