//! Tells a change to `CMakeLists.txt` that only adds code from one that could steer the tests.
//!
//! CMake lists sources and tests in the same file, so a fix in a new source file has to change it.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::test_files::is_test_file;

pub(super) const FILE_NAME: &str = "CMakeLists.txt";
/// CMake writes this into each of its build folders.
pub(super) const CACHE_NAME: &str = "CMakeCache.txt";

/// Commands that may be new, and may get more arguments.
#[rustfmt::skip]
const BUILD_COMMANDS: [&str; 7] = [
    "add_library", "add_executable", "add_subdirectory", "target_sources", "target_link_libraries",
    "target_include_directories", "include_directories",
];
const SOURCE_EXTENSIONS: [&str; 9] = ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "cu"];

/// A quoted argument, a comment, a parenthesis or an unquoted word.
static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r##""(?:[^"\\]|\\(?s:.))*"|#.*|[()]|(?:[^\s()#"\\]|\\.)+"##).ok());

/// One command of a CMake file.
#[derive(PartialEq)]
struct Command<'a> {
    /// In lower case, since CMake ignores it.
    name: String,
    arguments: Vec<&'a str>,
}

/// Whether `new` differs from `old` only by more sources, libraries and tests.
pub(super) fn only_adds_code(old: &str, new: &str) -> bool {
    let Some((old, new)) = parse(old).zip(parse(new)) else { return false };
    let mut old = old.iter().peekable();
    new.iter()
        .all(|command| old.next_if(|was| command.extends(was)).is_some() || command.may_be_new())
        && old.peek().is_none()
}

/// `None` if the text has bracket arguments or comments, which could hide commands.
fn parse(text: &str) -> Option<Vec<Command<'_>>> {
    if text.contains("[[") || text.contains("[=") {
        return None;
    }
    let tokens = TOKEN.as_ref()?.find_iter(text).map(|token| token.as_str());
    let mut commands: Vec<Command<'_>> = Vec::new();
    let mut depth = 0_usize;
    for token in tokens.filter(|token| !token.starts_with('#')) {
        if token == ")" {
            depth = depth.checked_sub(1)?;
        }
        if depth > 0 {
            commands.last_mut()?.arguments.push(token);
        } else if !["(", ")"].contains(&token) {
            commands.push(Command { name: token.to_lowercase(), arguments: Vec::new() });
        }
        depth += usize::from(token == "(");
    }
    Some(commands)
}

impl Command<'_> {
    /// CMake refuses a second test of the same name, so a new test cannot replace an old one.
    fn may_be_new(&self) -> bool {
        self.name == "add_test"
            || BUILD_COMMANDS.contains(&&*self.name)
                && self.arguments.iter().all(|argument| self.may_gain(argument))
    }

    fn extends(&self, old: &Self) -> bool {
        let mut kept = old.arguments.iter().filter(|argument| !old.may_lose(argument)).peekable();
        let is_allowed = |argument: &&str| {
            kept.next_if(|was| **was == *argument).is_some() || self.may_gain(argument)
        };
        self == old
            || (&self.name, self.arguments.first()) == (&old.name, old.arguments.first())
                && self.arguments.iter().all(is_allowed)
                && kept.peek().is_none()
    }

    fn may_gain(&self, argument: &str) -> bool {
        match self.name.as_str() {
            "set" | "list" => is_source(argument),
            // One more item, but no keyword such as `IN LISTS`.
            "foreach" => argument.contains(char::is_lowercase),
            name => BUILD_COMMANDS.contains(&name) && !argument.trim_matches('"').starts_with('-'),
        }
    }

    /// A library's source file may be renamed or removed.
    fn may_lose(&self, argument: &str) -> bool {
        self.name == "add_library" && is_source(argument) && !is_test_file(Path::new(argument))
    }
}

fn is_source(argument: &str) -> bool {
    let extension = argument.trim_matches('"').rsplit_once('.');
    extension.is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "project(p C) # a \"comment\nset(SOURCES a.c)\nadd_library(lib ${SOURCES} b.c)\n\
        foreach(t one two)\n add_executable(${t} tests/${t}.c)\n add_test(NAME ${t} COMMAND ${t})\n\
        endforeach()\n";

    #[test]
    fn more_sources_and_tests_are_allowed() {
        for (old, new) in [
            ("a.c)", "a.c\n  \"src/new.c\")"),
            ("b.c", "b.c new.c"),
            ("b.c", "renamed.c"),
            ("b.c)", "b.c)\nadd_library(more more.c)\nTARGET_LINK_LIBRARIES(lib PRIVATE more)"),
            ("one two", "one two three"),
            ("endforeach()", "endforeach()\nadd_executable(x x.c)\nadd_test(NAME x COMMAND x)"),
            ("# a", "# another"),
        ] {
            assert!(only_adds_code(OLD, &OLD.replace(old, new)), "{new}");
        }
    }

    #[test]
    fn anything_that_could_change_a_test_is_not() {
        for (old, new) in [
            ("one two", "one"),
            ("one two", "IN LISTS one two"),
            ("COMMAND ${t}", "COMMAND true ${t}"),
            ("tests/${t}.c", "mine.c"),
            (" add_test", " # add_test"),
            ("foreach(t", "return()\nforeach(t"),
            ("foreach(t", "add_definitions(-DNDEBUG)\nforeach(t"),
            ("foreach(t", "target_link_libraries(lib \"-Wl,--wrap=main\")\nforeach(t"),
            ("endforeach()", "endforeach()\nset_tests_properties(two PROPERTIES WILL_FAIL TRUE)"),
            ("foreach(t", "#[[\nforeach(t"),
            ("endforeach()", "endforeach())"),
        ] {
            assert!(!only_adds_code(OLD, &OLD.replacen(old, new, 1)), "{new}");
        }
    }
}
