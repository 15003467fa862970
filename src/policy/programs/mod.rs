//! What is known of common programs: whether they only read, and which words name files.
//!
//! Everything here lists what is harmless, so what it does not know needs a rule.

mod find;
mod git;
mod options;
mod sed;
pub mod wrappers;

use self::options::{Arguments, Options};
use super::shell::{Value, Word};
use super::{Access, lists};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nature {
    Reads,
    /// Changes only the files that it names.
    Edits,
    #[default]
    Runs,
    /// Runs more than it shows, so only a rule without `*` allows it.
    Hides,
}

#[derive(Default)]
pub struct Usage {
    pub nature: Nature,
    pub files: Vec<(Access, Word)>,
    /// How many of the first files are taken with all below them.
    pub trees: usize,
    /// Written as by a redirect.
    pub outputs: Vec<Word>,
}

/// Harmless whatever their arguments are.
const INERT: &str = "echo pwd true false : which type basename dirname seq sleep tr uname whoami \
    id nproc exit break continue";
const SAFE_VARIABLES: &str = "CI DEBUG FORCE_COLOR LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE \
    NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUNBUFFERED RUST_BACKTRACE \
    RUST_LOG TERM TZ";

/// Whether setting it for a command leaves that command what it was.
pub fn is_safe_variable(name: &str) -> bool {
    lists(SAFE_VARIABLES, name)
}

/// Whether it is the kind of name that scripts use, and that neither shells nor programs heed.
pub fn is_local(name: &str) -> bool {
    let is_plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    name.len() == 1 || is_plain && !name.ends_with("_proxy") && !name.starts_with("npm_")
}

pub fn usage(words: &[Word]) -> Usage {
    let Some((program, arguments)) = words.split_first() else { return Usage::reading(true) };
    let name = program.text.as_str();
    let all_literal = arguments.iter().all(Word::is_literal);
    match name {
        _ if lists(INERT, name) => Usage::reading(true),
        "command" => Usage::reading(wrappers::is_lookup(arguments)),
        // With -v or %n it assigns, and a subscript in the name is evaluated.
        "printf" => Usage::reading(arguments.first().is_some_and(|format| {
            format.is_literal() && !format.text.starts_with('-') && !assigns(&format.text)
        })),
        "read" => Usage::reading(
            all_literal && arguments.iter().all(|it| it.text == "-r" || is_local(&it.text)),
        ),
        "date" => Usage::reading(
            all_literal && arguments.iter().all(|it| it.text == "-u" || it.text.starts_with('+')),
        ),
        "test" | "[" | "[[" => Usage::reading(is_plain_test(name, arguments)),
        "cd" => match arguments {
            [folder] if folder.is_literal() && !folder.text.starts_with('-') => {
                Usage::reading(true).with(Access::Look, [folder])
            }
            _ => Usage::default(),
        },
        "find" => find::usage(arguments),
        "git" => git::usage(arguments),
        "watch" | "setsid" | "ionice" | "flock" => Usage::of(Nature::Hides),
        _ => options(name).map_or_else(Usage::default, |it| by_options(name, &it, arguments)),
    }
}

fn by_options(name: &str, options: &Options, words: &[Word]) -> Usage {
    let arguments = options.split(words);
    let mut usage = by_operands(name, &arguments);
    let access = if usage.nature == Nature::Edits { Access::Edit } else { Access::Read };
    // A glob can yield options, and these programs have harmful ones.
    let takes_globs = !lists("sort uniq sed rg tree tee cp mv", name);
    let is_clear = words.iter().all(|word| match &word.value {
        Value::Literal | Value::Pipe => true,
        Value::Glob(_) => takes_globs,
        Value::Unknown => false,
    });
    if arguments.has_unknown || !is_clear {
        usage.nature = Nature::Runs;
    }
    // A glob in the place of an option's value goes on to name files.
    usage.with(access, arguments.value_words.into_iter().filter(|word| !word.is_literal()))
}

impl Usage {
    fn of(nature: Nature) -> Self {
        Self { nature, ..Self::default() }
    }

    fn reading(only_reads: bool) -> Self {
        Self::of(if only_reads { Nature::Reads } else { Nature::Runs })
    }

    fn with<'a>(mut self, access: Access, words: impl IntoIterator<Item = &'a Word>) -> Self {
        self.files.extend(words.into_iter().map(|word| (access, word.clone())));
        self
    }

    fn with_all_below(self, is_recursive: bool) -> Self {
        Self { trees: if is_recursive { self.files.len() } else { 0 }, ..self }
    }
}

fn by_operands(name: &str, arguments: &Arguments<'_>) -> Usage {
    let operands = arguments.operands.iter().copied();
    let here = Word::literal(".");
    let or_here = arguments.operands.len() <= usize::from(lists("grep egrep fgrep rg", name));
    let here = or_here.then_some(&here);
    match name {
        "ls" | "du" | "stat" | "tree" | "realpath" | "readlink" => {
            Usage::reading(true).with(Access::Look, operands).with(Access::Look, here)
        }
        "grep" | "egrep" | "fgrep" | "rg" => {
            let pattern = usize::from(!arguments.has("e regexp files"));
            // A glob in the pattern's place may go on to name files.
            let pattern = operands.clone().take(pattern).filter(|word| word.is_literal()).count();
            Usage::reading(true).with(Access::Read, operands.skip(pattern)).with(Access::Look, here)
        }
        // Its second operand is written.
        "uniq" => Usage::reading(operands.len() < 2).with(Access::Read, operands),
        "sed" => sed::usage(arguments),
        "tee" => Usage { outputs: operands.cloned().collect(), ..Usage::reading(true) },
        "mkdir" | "touch" | "rmdir" | "rm" => Usage::of(Nature::Edits)
            .with(Access::Edit, operands)
            .with_all_below(arguments.has("r R recursive")),
        "cp" | "mv" => copy(name, &arguments.operands),
        _ => Usage::reading(true).with(Access::Read, operands),
    }
}

fn copy(name: &str, operands: &[&Word]) -> Usage {
    let Some((target, sources)) = operands.split_last() else { return Usage::default() };
    let into_target = |source: &&Word| {
        let base = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        Word::literal(&format!("{}/{base}", target.text))
    };
    let arrivals: Vec<_> = sources.iter().map(into_target).collect();
    // `cp -r folder/. target` puts files there that no word names.
    let spills = arrivals.iter().any(|arrival| arrival.text.ends_with('.'));
    Usage::of(if spills { Nature::Runs } else { Nature::Edits })
        .with(if name == "mv" { Access::Edit } else { Access::Read }, sources.iter().copied())
        .with_all_below(true)
        .with(Access::Edit, arrivals.iter().chain([*target]))
}

fn assigns(format: &str) -> bool {
    let is_modifier = |c: char| !c.is_ascii_alphabetic() || "hlLjzt".contains(c);
    format.split('%').skip(1).any(|spec| spec.trim_start_matches(is_modifier).starts_with('n'))
}

/// `-v` evaluates a subscript, and in `[[` so does a comparison of numbers.
fn is_plain_test(name: &str, arguments: &[Word]) -> bool {
    if name == "[[" {
        return !arguments.iter().any(|word| lists("-v -R -eq -ne -lt -le -gt -ge", &word.text));
    }
    // An unknown word must not be able to become `-v`, or to split into several.
    let is_whole = |word: &Word| {
        let quoted = word.raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"'));
        quoted.is_some_and(|inside| !inside.contains(['"', '@']))
    };
    let is_operator =
        |word: &Word| word.is_literal() && lists("= == != -eq -ne -lt -le -gt -ge ]", &word.text);
    arguments.iter().enumerate().all(|(at, word)| match word.value {
        Value::Literal => !lists("-v -R", &word.text),
        _ => is_whole(word) && arguments.get(at + 1).is_none_or(is_operator),
    })
}

fn options(name: &str) -> Option<Options> {
    let (flags, valued, long) = match name {
        "ls" => ("aAbBcCdfFgGhiklmnopqQrRsStuUvxX", "Iw", "all almost-all color recursive sort="),
        "cat" => ("AbeEnstTuv", "", "number show-all"),
        "tac" | "rev" => ("", "", ""),
        "head" | "tail" => ("qvz", "cn", "bytes= lines= quiet"),
        "wc" => ("clLmw", "", "bytes chars lines words"),
        "nl" => ("p", "binsvw", ""),
        "cut" => ("sz", "bcdf", "complement delimiter= fields="),
        "paste" => ("s", "d", ""),
        "comm" => ("", "", ""),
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
    Some(Options { flags, valued, long })
}
