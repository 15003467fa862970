//! Classifies common programs by whether they only read, and finds the arguments that name files.
//!
//! The lists here contain only what is safe, so anything unknown needs an allow rule.

mod find;
mod git;
mod options;
mod sed;
pub mod wrappers;

use self::options::{OptionSpec, ParsedArguments};
use super::shell::{Word, WordValue};
use super::{Access, in_list};

/// What a command can do, which decides the permission that it needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CommandClass {
    /// Changes nothing.
    ReadOnly,
    /// Changes only the files that it names.
    EditsFiles,
    /// May do anything, so it needs an allow rule.
    #[default]
    Arbitrary,
    /// Can run code that its text does not show, so only a rule without `*` allows it.
    Opaque,
}

/// The class of one command and the files that it uses.
#[derive(Default)]
pub struct CommandUsage {
    pub class: CommandClass,
    pub files: Vec<(Access, Word)>,
    /// How many of the first `files` are used recursively.
    pub recursive_count: usize,
    /// Files that are written in the same way as by a redirect, such as those of `tee`.
    pub outputs: Vec<Word>,
}

/// Programs that are safe with any arguments.
const ALWAYS_SAFE: &str = "echo pwd true false : which type basename dirname seq sleep tr uname \
    whoami id nproc exit break continue";
const SAFE_VARIABLES: &str = "CI DEBUG FORCE_COLOR LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE \
    NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUNBUFFERED RUST_BACKTRACE \
    RUST_LOG TERM TZ";

/// Whether setting this variable cannot change what code a command runs.
pub fn is_safe_variable(name: &str) -> bool {
    in_list(SAFE_VARIABLES, name)
}

/// Whether the name looks like a script's own variable, which shells and programs ignore.
pub fn is_local(name: &str) -> bool {
    let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    name.len() == 1 || is_plain && !name.ends_with("_proxy") && !name.starts_with("npm_")
}

/// Classifies a simple command and finds its files.
pub fn usage(words: &[Word]) -> CommandUsage {
    let Some((program, arguments)) = words.split_first() else {
        return CommandUsage::reading(true);
    };
    let name = program.text.as_str();
    let all_literal = arguments.iter().all(Word::is_literal);
    match name {
        _ if in_list(ALWAYS_SAFE, name) => CommandUsage::reading(true),
        "command" => CommandUsage::reading(wrappers::is_lookup(arguments)),
        // With -v or %n, printf assigns a variable and evaluates any subscript in its name.
        "printf" => CommandUsage::reading(arguments.first().is_some_and(|format| {
            format.is_literal() && !format.text.starts_with('-') && !assigns(&format.text)
        })),
        "read" => CommandUsage::reading(
            all_literal && arguments.iter().all(|it| it.text == "-r" || is_local(&it.text)),
        ),
        "date" => CommandUsage::reading(
            all_literal && arguments.iter().all(|it| it.text == "-u" || it.text.starts_with('+')),
        ),
        "test" | "[" | "[[" => CommandUsage::reading(is_plain_test(name, arguments)),
        "cd" => match arguments {
            [folder] if folder.is_literal() && !folder.text.starts_with('-') => {
                CommandUsage::reading(true).with(Access::Look, [folder])
            }
            _ => CommandUsage::default(),
        },
        "find" => find::usage(arguments),
        "git" => git::usage(arguments),
        "watch" | "setsid" | "ionice" | "flock" => CommandUsage::of(CommandClass::Opaque),
        _ => {
            options(name).map_or_else(CommandUsage::default, |it| by_options(name, &it, arguments))
        }
    }
}

fn by_options(name: &str, options: &OptionSpec, words: &[Word]) -> CommandUsage {
    let arguments = options.split(words);
    let mut usage = by_operands(name, &arguments);
    let access = if usage.class == CommandClass::EditsFiles { Access::Edit } else { Access::Read };
    // A glob can expand to options, and these programs have unsafe ones.
    let takes_globs = !in_list("sort uniq sed rg tree tee cp mv", name);
    let is_clear = words.iter().all(|word| match &word.value {
        WordValue::Literal | WordValue::Pipe => true,
        WordValue::Glob(_) => takes_globs,
        WordValue::Unknown => false,
    });
    if arguments.has_unknown || !is_clear {
        usage.class = CommandClass::Arbitrary;
    }
    // A glob given as the value of an option can expand to more words, which name files.
    usage.with(access, arguments.value_words.into_iter().filter(|word| !word.is_literal()))
}

impl CommandUsage {
    fn of(class: CommandClass) -> Self {
        Self { class, ..Self::default() }
    }

    fn reading(only_reads: bool) -> Self {
        Self::of(if only_reads { CommandClass::ReadOnly } else { CommandClass::Arbitrary })
    }

    fn with<'a>(mut self, access: Access, words: impl IntoIterator<Item = &'a Word>) -> Self {
        self.files.extend(words.into_iter().map(|word| (access, word.clone())));
        self
    }

    fn recursive(self, is_recursive: bool) -> Self {
        Self { recursive_count: if is_recursive { self.files.len() } else { 0 }, ..self }
    }
}

fn by_operands(name: &str, arguments: &ParsedArguments<'_>) -> CommandUsage {
    let operands = arguments.operands.iter().copied();
    let here = Word::literal(".");
    let or_here = arguments.operands.len() <= usize::from(in_list("grep egrep fgrep rg", name));
    let here = or_here.then_some(&here);
    match name {
        "ls" | "du" | "stat" | "tree" | "realpath" | "readlink" => {
            CommandUsage::reading(true).with(Access::Look, operands).with(Access::Look, here)
        }
        "grep" | "egrep" | "fgrep" | "rg" => {
            let pattern = usize::from(!arguments.has("e regexp files"));
            // A glob given as the pattern can expand to more words, which name files.
            let pattern = operands.clone().take(pattern).filter(|word| word.is_literal()).count();
            CommandUsage::reading(true)
                .with(Access::Read, operands.skip(pattern))
                .with(Access::Look, here)
        }
        // Its second operand is written.
        "uniq" => CommandUsage::reading(operands.len() < 2).with(Access::Read, operands),
        "sed" => sed::usage(arguments),
        "tee" => {
            CommandUsage { outputs: operands.cloned().collect(), ..CommandUsage::reading(true) }
        }
        "mkdir" | "touch" | "rmdir" | "rm" => CommandUsage::of(CommandClass::EditsFiles)
            .with(Access::Edit, operands)
            .recursive(arguments.has("r R recursive")),
        "cp" | "mv" => copy(name, &arguments.operands),
        _ => CommandUsage::reading(true).with(Access::Read, operands),
    }
}

fn copy(name: &str, operands: &[&Word]) -> CommandUsage {
    let Some((target, sources)) = operands.split_last() else { return CommandUsage::default() };
    let into_target = |source: &&Word| {
        let base = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        Word::literal(&format!("{}/{base}", target.text))
    };
    let destinations: Vec<_> = sources.iter().map(into_target).collect();
    // `cp -r folder/. target` puts files there that no word names.
    let has_unnamed_files = destinations.iter().any(|destination| destination.text.ends_with('.'));
    CommandUsage::of(if has_unnamed_files {
        CommandClass::Arbitrary
    } else {
        CommandClass::EditsFiles
    })
    .with(if name == "mv" { Access::Edit } else { Access::Read }, sources.iter().copied())
    .recursive(true)
    .with(Access::Edit, destinations.iter().chain([*target]))
}

/// Whether a `printf` format contains `%n`, which assigns to a variable.
fn assigns(format: &str) -> bool {
    let is_modifier = |c: char| !c.is_ascii_alphabetic() || "hlLjzt".contains(c);
    format.split('%').skip(1).any(|spec| spec.trim_start_matches(is_modifier).starts_with('n'))
}

/// Whether a test cannot run code. `-v` evaluates an array subscript, and so does a comparison of
/// numbers in `[[`.
fn is_plain_test(name: &str, arguments: &[Word]) -> bool {
    if name == "[[" {
        return !arguments.iter().any(|word| in_list("-v -R -eq -ne -lt -le -gt -ge", &word.text));
    }
    // An unknown word must not be able to become `-v`, or to split into several.
    let is_whole = |word: &Word| {
        let quoted = word.raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"'));
        quoted.is_some_and(|inside| !inside.contains(['"', '@']))
    };
    let is_operator =
        |word: &Word| word.is_literal() && in_list("= == != -eq -ne -lt -le -gt -ge ]", &word.text);
    arguments.iter().enumerate().all(|(at, word)| match word.value {
        WordValue::Literal => !in_list("-v -R", &word.text),
        _ => is_whole(word) && arguments.get(at + 1).is_none_or(is_operator),
    })
}

/// The safe options of a known program.
fn options(name: &str) -> Option<OptionSpec> {
    let (flags, valued, long) = match name {
        "ls" => ("aAbBcCdfFgGhiklmnopqQrRsStuUvxX", "Iw", "all almost-all color recursive sort="),
        "cat" => ("AbeEnstTuv", "", "number show-all"),
        "tac" | "rev" | "comm" => ("", "", ""),
        "head" | "tail" => ("qvz", "cn", "bytes= lines= quiet"),
        "wc" => ("clLmw", "", "bytes chars lines words"),
        "nl" => ("p", "binsvw", ""),
        "cut" => ("sz", "bcdf", "complement delimiter= fields="),
        "paste" => ("s", "d", ""),
        "cmp" => ("bls", "in", "silent"),
        "od" => ("abcdiovx", "AjNt", ""),
        "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" => ("bt", "", ""),
        "diff" => ("abBciNpqrsuwyZ", "CUWx", "brief color exclude= recursive unified"),
        "stat" => ("Lt", "c", "format= printf="),
        "du" => ("abchkmsx", "d", "apparent-size exclude= max-depth="),
        "tree" => ("adfFhips", "ILP", "dirsfirst gitignore noreport"),
        "realpath" | "readlink" => ("efmn", "", ""),
        "sort" => ("bcdfghMnrsuVz", "kt", "key= numeric-sort reverse unique"),
        "uniq" => ("cdiu", "fsw", "count"),
        "grep" | "egrep" | "fgrep" => (
            "abcEFGhHiIlLnoPqrsvwxzZ",
            "ABCem",
            "color count exclude= exclude-dir= extended-regexp files-with-matches fixed-strings \
             ignore-case include= invert-match line-number max-count= only-matching quiet \
             recursive regexp=",
        ),
        "rg" => (
            "cFHiIlnNoPqsSuUvwx",
            "ABCegmMtT",
            "color= context= count files files-with-matches fixed-strings glob= hidden \
             ignore-case line-number max-count= multiline no-heading no-ignore regexp= type=",
        ),
        "sed" => ("Einrsuz", "e", "expression= in-place quiet regexp-extended"),
        "tee" => ("a", "", "append"),
        "mkdir" => ("pv", "m", "parents"),
        "touch" => ("acm", "dt", ""),
        "rmdir" => ("v", "", ""),
        "rm" => ("dfrRv", "", "force recursive"),
        "mv" => ("fnv", "", "force"),
        "cp" => ("afnprRv", "", "force recursive"),
        _ => return None,
    };
    Some(OptionSpec { flags, valued, long })
}
