//! Analyzes a shell line into the commands, texts and files that rules are matched against.

use std::collections::BTreeSet;

use super::files::{FileAccess, WorkingDirs};
use super::path::{HOME, ROOT};
use super::programs::{self, CommandClass, wrappers};
use super::shell::{
    self, Command, Flow, ParseError, ShellStep, Word, WordValue, unquoted, written,
};
use super::{Access, PathResolver, in_list};

/// How many levels of nested `sh -c` and `eval` are analyzed.
const MAX_SCRIPT_DEPTH: usize = 3;
const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// A shell line, analyzed for matching against permission rules.
pub struct ShellLine {
    pub text: String,
    /// Why the line could not be fully analyzed.
    pub parse_error: Option<ParseError>,
    /// The commands of the line. Each one must be allowed.
    pub parts: Vec<LinePart>,
    /// The files of redirects and of `tee`. Each one must be allowed separately from its command.
    pub redirects: Vec<FileAccess>,
    /// Every text that deny and ask rules are matched against.
    pub texts: BTreeSet<String>,
    /// A command that removes the root, a top-level folder or the home folder.
    pub critical_removal: Option<String>,
    /// Files inside a named folder, and files named by a nested command. Only deny and ask rules
    /// are matched against them.
    indirect_files: Vec<FileAccess>,
}

/// One command of a shell line, or one construct that can run hidden code.
pub struct LinePart {
    pub text: String,
    /// An allow rule may match any of these.
    pub forms: Vec<CommandForm>,
    pub class: CommandClass,
    pub files: Vec<FileAccess>,
}

/// One way to write a command, which an allow rule may match.
pub struct CommandForm {
    pub text: String,
    /// How many bytes of literal text a rule must have before its first `*`.
    pub fixed: usize,
}

impl CommandForm {
    /// A form that only a rule without `*` can match.
    pub fn exact(text: &str) -> Self {
        Self { text: text.to_owned(), fixed: usize::MAX }
    }
}

impl ShellLine {
    /// Analyzes a line. With `lists_contents`, it also lists the contents of the folders that `rm`,
    /// `mv` and `cp` work on recursively.
    pub fn read(text: &str, resolver: &dyn PathResolver, lists_contents: bool) -> Self {
        let text = text.trim_matches([' ', '\t', '\n']);
        let line = Self {
            text: text.to_owned(),
            parse_error: None,
            parts: Vec::new(),
            redirects: Vec::new(),
            texts: BTreeSet::new(),
            critical_removal: None,
            indirect_files: Vec::new(),
        };
        let mut analyzer = LineAnalyzer {
            line,
            dirs: WorkingDirs::new(resolver),
            lists_contents,
            depth: 0,
            script_bytes: 0,
        };
        analyzer.line.parse_error = analyzer.script(text).err();
        if analyzer.dirs.is_over_limit() {
            analyzer.line.parse_error = Some("it names too many long paths");
        }
        analyzer.line
    }

    pub fn files(&self) -> impl Iterator<Item = &FileAccess> {
        let of_parts = self.parts.iter().flat_map(|part| &part.files);
        of_parts.chain(&self.redirects).chain(&self.indirect_files)
    }

    pub fn require_parsed(&self) -> Result<(), String> {
        self.parse_error.map_or(Ok(()), |why| Err(format!("no rule allows this line: {why}")))
    }
}

/// Builds a [`ShellLine`] from the steps of a parsed script.
struct LineAnalyzer<'a> {
    line: ShellLine,
    dirs: WorkingDirs<'a>,
    lists_contents: bool,
    /// 0 for the line's own commands, and higher for the commands that those run.
    depth: usize,
    script_bytes: usize,
}

impl LineAnalyzer<'_> {
    fn script(&mut self, text: &str) -> Result<(), ParseError> {
        self.line.texts.insert(text.to_owned());
        let steps = shell::parse(text)?;
        // A `cd` in a loop also changes the folder of the commands before it.
        self.dirs.is_known &= !steps.iter().any(|step| {
            let ShellStep::Command(command) = step else { return false };
            command.flow == Flow::Repeats && changes_directory(&command.words)
        });
        for step in steps {
            match step {
                ShellStep::Command(command) => self.command(&command)?,
                ShellStep::Reads(word) => self.redirect(&word, Access::Read),
                ShellStep::Writes(word) => self.redirect(&word, Access::Edit),
                ShellStep::Pipeline(text) => self.line.texts.extend([text]),
                ShellStep::Opaque(text) => self.add_part(LinePart {
                    text,
                    forms: Vec::new(),
                    class: CommandClass::Opaque,
                    files: Vec::new(),
                }),
            }
        }
        Ok(())
    }

    fn add_part(&mut self, part: LinePart) {
        match self.depth {
            0 => self.line.parts.push(part),
            _ => self.line.indirect_files.extend(part.files),
        }
    }

    fn redirect(&mut self, word: &Word, access: Access) {
        let Some(mut file) = self.dirs.locate(word, access) else { return };
        file.is_known &= word.is_literal();
        match self.depth {
            0 => self.line.redirects.push(file),
            _ => self.line.indirect_files.push(file),
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), ParseError> {
        let all = [&command.assignments[..], &command.words].concat();
        self.line.texts.extend([written(&all), unquoted(&all)]);
        let unwrapped = wrappers::strip_safe(&command.words);
        let (mut class, files) = self.usage(&unwrapped);
        let has_safe_assignments =
            command.assignments.iter().filter_map(Word::assigns).all(|name| {
                programs::is_safe_variable(name) || unwrapped.is_empty() && programs::is_local(name)
            });
        let forms = forms(command, &unwrapped, class, has_safe_assignments);
        if !has_safe_assignments {
            class = CommandClass::Arbitrary;
        }
        for (index, inner) in wrappers::all_commands(&command.words)?.into_iter().enumerate() {
            self.record_for_restrictions(inner, index > 0)?;
        }
        if changes_directory(&command.words) {
            let is_plain = unwrapped[0].text == "cd" && class == CommandClass::ReadOnly;
            let is_direct = self.depth == 0 && unwrapped.len() == command.words.len();
            let flow = if is_direct { command.flow } else { Flow::MayRun };
            self.dirs.change_to(files.first().filter(|_| is_plain), flow);
        }
        self.add_part(LinePart { text: written(&all), forms, class, files });
        Ok(())
    }

    /// Records a command for deny and ask rules, both with and without the folder of its program.
    fn record_for_restrictions(
        &mut self,
        words: &[Word],
        is_inner: bool,
    ) -> Result<(), ParseError> {
        let mut plain = words.to_vec();
        plain[0] = Word::literal(wrappers::program(words));
        self.line.texts.extend([written(words), unquoted(words), unquoted(&plain)]);
        if is_inner || plain[0].text != words[0].text {
            self.depth += 1;
            let (_, files) = self.usage(&plain);
            self.depth -= 1;
            self.line.indirect_files.extend(files);
        }
        if in_list("rm rmdir", &plain[0].text) && words[1..].iter().any(|it| self.is_critical(it)) {
            self.line.critical_removal = Some(written(words));
        }
        if let Some(script) = wrappers::script(words) {
            self.script_bytes += script.len();
            if self.depth == MAX_SCRIPT_DEPTH || self.script_bytes > MAX_SCRIPT_BYTES {
                return Err("it nests too much in sh -c or eval");
            }
            self.depth += 1;
            self.script(&script)?;
            self.depth -= 1;
        }
        Ok(())
    }

    fn usage(&mut self, words: &[Word]) -> (CommandClass, Vec<FileAccess>) {
        let mut usage = programs::usage(words);
        // Outside the workspace root, git could read its configuration from files that anyone may
        // write.
        if wrappers::program(words) == "git" && (self.dirs.folders != [ROOT] || !self.dirs.is_known)
        {
            usage.class = CommandClass::Arbitrary;
        }
        usage.outputs.iter().for_each(|word| self.redirect(word, Access::Edit));
        let mut files = Vec::new();
        for (access, word) in &usage.files {
            files.extend(self.dirs.locate(word, *access));
        }
        let folders =
            files.iter().take(if self.lists_contents { usage.recursive_count } else { 0 });
        self.line.indirect_files.extend(folders.map(|file| self.dirs.contents(file)));
        (usage.class, files)
    }

    /// Whether the word names the root, a top-level folder such as the workspace, the home folder,
    /// or `$X/*`.
    fn is_critical(&mut self, word: &Word) -> bool {
        let text = &word.text;
        let variable = text.strip_suffix("/*").and_then(|it| it.strip_prefix('$'));
        if word.value == WordValue::Unknown && variable.is_some_and(|it| !it.contains(['/', '?'])) {
            return true;
        }
        let named = Word::literal(if text == "~/*" { "~" } else { text });
        let Some(file) = self.dirs.locate(&named, Access::Edit).filter(|_| !text.is_empty()) else {
            return false;
        };
        let is_sure = self.dirs.is_known && self.dirs.folders.len() == 1
            || text.starts_with(['/', '~', '$'])
            || text.chars().all(|c| c == '.' || c == '/');
        let is_critical = |path: &String| path == HOME || path.rfind('/') == Some(0);
        !text.starts_with('-') && is_sure && file.paths.first().is_some_and(is_critical)
    }
}

fn changes_directory(words: &[Word]) -> bool {
    let unwrapped = wrappers::strip_safe(words);
    unwrapped.first().is_some_and(|program| in_list("cd pushd popd", &program.text))
}

/// The forms of a command that an allow rule may match.
fn forms(
    command: &Command,
    unwrapped: &[Word],
    class: CommandClass,
    has_safe_assignments: bool,
) -> Vec<CommandForm> {
    let mut all = Vec::new();
    let mut add = |words: &[Word], fixed: usize| {
        let fixed = if class == CommandClass::Opaque { usize::MAX } else { fixed };
        all.push(CommandForm { text: written(words), fixed });
        if words.iter().all(|word| !word.text.is_empty() && !word.text.contains(' ')) {
            all.push(CommandForm { text: unquoted(words), fixed });
        }
    };
    // A rule must spell out an assignment or wrapper that comes before the program, so that `make*`
    // does not allow `make=1 rm`.
    if let Some(name) = command.assignments.first().and_then(Word::assigns) {
        add(&[&command.assignments[..], &command.words].concat(), name.len() + 1);
    }
    if has_safe_assignments {
        add(unwrapped, 0);
        if let Some(wrapper) = command.words.first() {
            add(&command.words, wrapper.text.len() + 2);
        }
    }
    all
}

/// The words of each simple command of a line, including those inside `sh -c`, or `None` if the
/// line does not parse. Assignments, wrappers such as `timeout`, and quotes are removed. Expansions
/// stay as written.
pub fn simple_commands(line: &str) -> Option<Vec<Vec<String>>> {
    fn collect(line: &str, depth: usize, all: &mut Vec<Vec<String>>) -> Option<()> {
        for step in shell::parse(line).ok()? {
            let ShellStep::Command(command) = step else { continue };
            let unwrapped = wrappers::strip_safe(&command.words);
            if let Some(script) = wrappers::script(&unwrapped).filter(|_| depth < MAX_SCRIPT_DEPTH)
            {
                all.push(vec![unwrapped[0].text.clone()]);
                collect(&script, depth + 1, all)?;
            } else if !unwrapped.is_empty() {
                all.push(unwrapped.into_iter().map(|word| word.text).collect());
            }
        }
        Some(())
    }
    let mut all = Vec::new();
    collect(line, 0, &mut all).map(|()| all)
}

/// The files that a line reads with `<`.
pub fn redirected_inputs(line: &str) -> Vec<String> {
    let input = |step| if let ShellStep::Reads(word) = step { Some(word.text) } else { None };
    shell::parse(line).unwrap_or_default().into_iter().filter_map(input).collect()
}
