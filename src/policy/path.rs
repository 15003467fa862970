//! Normalizes the paths that the model names, and matches them against gitignore-style patterns.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

use super::{Effect, PathResolver};

pub const ROOT: &str = "/workspace";
/// Stands for the home folder, which differs between sandboxes.
pub const HOME: &str = "/~";
/// The longest path that Linux takes.
pub const MAX_LENGTH: usize = 4096;

/// Files and folders that configure other programs. A write to one can make a later, ordinary
/// command run any code.
const SENSITIVE_NAMES: &str = ".git .claude .vscode .idea .husky .cargo .devcontainer .yarn .mvn \
    .mcp.json .claude.json .gitconfig .gitmodules .envrc .profile .bashrc .bash_profile \
    .bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv .zlogin .zlogout .npmrc \
    .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml .bazelrc \
    .bazelversion .bazeliskrc .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml \
    .lefthook.yaml gradle-wrapper.properties maven-wrapper.properties .devcontainer.json \
    .ripgreprc pyrightconfig.json HEAD";

/// Resolves `path` against `folder`, without removing any `..`.
pub fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{folder}/{path}") }
}

/// Makes a file tool's path absolute. It is relative to the workspace, not to the shell's folder.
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

/// The part of `path` after `folder`, or `None` if it is not in that folder. It is empty for the
/// folder itself.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

/// Whether a normalized path is in the workspace.
pub fn is_inside(path: &str) -> bool {
    below(ROOT, path).is_some()
}

pub fn is_sensitive(path: &str) -> bool {
    let path = path.replace("/.claude/worktrees/", "/") + "/";
    path.contains("/.config/git/")
        || path.split('/').any(|name| super::in_list(SENSITIVE_NAMES, name))
}

/// The normalized form of an absolute path and, if it differs, the target of its symlinks.
pub fn named_and_resolved(path: &str, resolver: &dyn PathResolver) -> Vec<String> {
    let mut both = vec![normalize(path), resolver.resolve(path)];
    both.dedup();
    both
}

/// The gitignore-style pattern of a rule such as `Read(src/**)`.
#[derive(Clone, Debug)]
pub struct PathPattern {
    /// The folder that the glob is relative to.
    anchor: &'static str,
    /// `None` matches the anchor and everything below it.
    glob: Option<Glob>,
    /// Compiled on first use, because most rules are never tested against a path.
    compiled: OnceLock<Option<GlobSet>>,
    /// Whether a match on a folder also covers everything below it.
    covers_contents: bool,
    only_folders: bool,
    /// Whether the pattern belongs to a deny or ask rule.
    restricts: bool,
    pub is_relative: bool,
}

impl PathPattern {
    /// Returns the pattern and an optional warning. Where the syntax is ambiguous, deny and ask
    /// rules get the meaning that matches more paths.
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
        let matches_at_any_depth = is_relative
            && anchor == ROOT
            && !name.contains('/')
            && (restricts || !text.starts_with("./"));
        let prefix = if matches_at_any_depth { "**/" } else { "" };
        let (glob, warning) = match glob(&format!("{prefix}{path}")) {
            Ok(glob) => (glob, None),
            Err(error) if restricts => {
                let literal = globset::escape(path).replace('\\', "\\\\");
                let warning =
                    format!("is not a valid pattern ({error}), so it guards only that path");
                (glob(&format!("{prefix}{literal}"))?, Some(warning))
            }
            Err(error) => return Err(format!("is not a valid pattern: {error}")),
        };
        let only_folders = text.ends_with('/');
        let last = path.rsplit('/').next().unwrap_or(path);
        let pattern = Self {
            anchor,
            glob: (!path.is_empty()).then_some(glob),
            compiled: OnceLock::new(),
            covers_contents: restricts || only_folders || !last.contains('*'),
            only_folders,
            restricts,
            is_relative,
        };
        Ok((pattern, warning))
    }

    /// The matches among a normalized path and its parent folders, outermost first. A path that is
    /// too long to open would take quadratic time, so it matches every deny and ask rule and no
    /// allow rule.
    pub fn hits<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        let folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        let itself = (self.restricts || !self.only_folders).then_some(path);
        let fits = path.len() <= MAX_LENGTH;
        let candidates = folders.filter(move |_| self.covers_contents && fits).chain(itself);
        candidates
            .filter(move |path| if fits { self.matches_exactly(path) } else { self.restricts })
    }

    /// Whether the pattern matches this path itself, ignoring its parent folders.
    pub fn matches_exactly(&self, path: &str) -> bool {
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

/// Parses a glob in which `*` does not match `/`.
pub fn glob(pattern: &str) -> Result<Glob, String> {
    // globset recurses on braces.
    if pattern.len() > 4096 || pattern.matches('{').count() > 32 {
        return Err("it is too long".to_owned());
    }
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true).backslash_escape(true).empty_alternates(true);
    builder.build().map_err(|error| error.kind().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizing_removes_dots_and_doubled_slashes() {
        for (path, expected) in [("/a/./b//c/", "/a/b/c"), ("/a/b/../c", "/a/c"), ("/../..", "/")] {
            assert_eq!(normalize(path), expected);
        }
    }

    #[test]
    fn a_path_is_below_a_folder_only_at_a_slash() {
        for (folder, path, expected) in [
            ("/a", "/a/b/c", Some("b/c")),
            ("/a/", "/a", Some("")),
            ("/", "/a", Some("a")),
            ("/a", "/ab", None),
        ] {
            assert_eq!(below(folder, path), expected, "{path} in {folder}");
        }
    }
}
