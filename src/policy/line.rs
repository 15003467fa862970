//! A shell line as rules see it: the parts to allow, the texts to deny, the files that it names.

use std::collections::BTreeSet;

use super::files::{File, Whereabouts};
use super::path::{HOME, ROOT};
use super::programs::{self, Nature, wrappers};
use super::shell::{self, Command, Flow, Step, Unreadable, Value, Word, unquoted, written};
use super::{Access, PathResolver, lists};

/// How far `sh -c` and `eval` are followed into each other.
const MAX_SCRIPT_DEPTH: usize = 3;
const MAX_SCRIPT_BYTES: usize = 1 << 20;

pub struct Line {
    pub text: String,
    pub unreadable: Option<Unreadable>,
    /// Each must be allowed.
    pub parts: Vec<Part>,
    /// Each must be allowed, whatever allows its command. The files of `tee` are among them.
    pub redirects: Vec<File>,
    /// A deny or ask rule fires on any of these.
    pub texts: BTreeSet<String>,
    pub critical_removal: Option<String>,
    /// In a folder that is named, or named by what another command runs. Only for deny and ask.
    indirect_files: Vec<File>,
}

pub struct Part {
    pub text: String,
    /// An allow rule may match any of these.
    pub spellings: Vec<Spelling>,
    pub nature: Nature,
    pub files: Vec<File>,
}

pub struct Spelling {
    pub text: String,
    /// How many bytes a rule must spell out before its first `*`.
    pub fixed: usize,
}

impl Spelling {
    pub fn exact(text: &str) -> Self {
        Self { text: text.to_owned(), fixed: usize::MAX }
    }
}

impl Line {
    /// `descends`: also list what is in the folders that `rm`, `mv` and `cp` take whole.
    pub fn read(text: &str, place: &dyn PathResolver, descends: bool) -> Self {
        let text = text.trim_matches([' ', '\t', '\n']);
        let line = Self {
            text: text.to_owned(),
            unreadable: None,
            parts: Vec::new(),
            redirects: Vec::new(),
            texts: BTreeSet::new(),
            critical_removal: None,
            indirect_files: Vec::new(),
        };
        let mut reader =
            Reader { line, at: Whereabouts::new(place), descends, depth: 0, script_bytes: 0 };
        reader.line.unreadable = reader.script(text).err();
        if reader.at.is_overwhelmed() {
            reader.line.unreadable = Some("it names too many long paths");
        }
        reader.line
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        let of_parts = self.parts.iter().flat_map(|part| &part.files);
        of_parts.chain(&self.redirects).chain(&self.indirect_files)
    }

    pub fn refuse_unreadable(&self) -> Result<(), String> {
        self.unreadable.map_or(Ok(()), |why| Err(format!("no rule allows this line: {why}")))
    }
}

struct Reader<'a> {
    line: Line,
    at: Whereabouts<'a>,
    descends: bool,
    /// 0 for the line's own commands; more for those that they run.
    depth: usize,
    script_bytes: usize,
}

impl Reader<'_> {
    fn script(&mut self, text: &str) -> Result<(), Unreadable> {
        self.line.texts.insert(text.to_owned());
        let steps = shell::parse(text)?;
        // A `cd` in a loop also moves the commands before it.
        self.at.is_known &= !steps.iter().any(|step| {
            matches!(step, Step::Command(it) if it.flow == Flow::Repeats && moves(&it.words))
        });
        for step in steps {
            match step {
                Step::Command(command) => self.command(&command)?,
                Step::Reads(word) => self.redirect(&word, Access::Read),
                Step::Writes(word) => self.redirect(&word, Access::Edit),
                Step::Pipeline(text) => self.line.texts.extend([text]),
                Step::Opaque(text) => self.add_part(Part {
                    text,
                    spellings: Vec::new(),
                    nature: Nature::Hides,
                    files: Vec::new(),
                }),
            }
        }
        Ok(())
    }

    fn add_part(&mut self, part: Part) {
        match self.depth {
            0 => self.line.parts.push(part),
            _ => self.line.indirect_files.extend(part.files),
        }
    }

    fn redirect(&mut self, word: &Word, access: Access) {
        let Some(mut file) = self.at.locate(word, access) else { return };
        file.is_known &= word.is_literal();
        match self.depth {
            0 => self.line.redirects.push(file),
            _ => self.line.indirect_files.push(file),
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), Unreadable> {
        let all = [&command.assignments[..], &command.words].concat();
        self.line.texts.extend([written(&all), unquoted(&all)]);
        let core = wrappers::core(&command.words);
        let (mut nature, files) = self.usage(&core);
        let sets_little = command.assignments.iter().filter_map(Word::assigns).all(|name| {
            programs::is_safe_variable(name) || core.is_empty() && programs::is_local(name)
        });
        let spellings = spellings(command, &core, nature, sets_little);
        if !sets_little {
            nature = Nature::Runs;
        }
        for (index, inner) in wrappers::all_commands(&command.words)?.into_iter().enumerate() {
            self.guard(inner, index > 0)?;
        }
        if moves(&command.words) {
            let is_plain = core[0].text == "cd" && nature == Nature::Reads;
            let is_direct = self.depth == 0 && core.len() == command.words.len();
            let flow = if is_direct { command.flow } else { Flow::MayRun };
            self.at.change_to(files.first().filter(|_| is_plain), flow);
        }
        self.add_part(Part { text: written(&all), spellings, nature, files });
        Ok(())
    }

    /// Shows deny and ask rules a command, under each name that it goes by.
    fn guard(&mut self, words: &[Word], is_inner: bool) -> Result<(), Unreadable> {
        let mut plain = words.to_vec();
        plain[0] = Word::literal(wrappers::program(words));
        self.line.texts.extend([written(words), unquoted(words), unquoted(&plain)]);
        if is_inner || plain[0].text != words[0].text {
            self.depth += 1;
            let (_, files) = self.usage(&plain);
            self.depth -= 1;
            self.line.indirect_files.extend(files);
        }
        if lists("rm rmdir", &plain[0].text) && words[1..].iter().any(|it| self.is_critical(it)) {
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

    fn usage(&mut self, words: &[Word]) -> (Nature, Vec<File>) {
        let mut usage = programs::usage(words);
        // Elsewhere, git could take its configuration from files that anyone may write.
        if wrappers::program(words) == "git" && (self.at.folders != [ROOT] || !self.at.is_known) {
            usage.nature = Nature::Runs;
        }
        usage.outputs.iter().for_each(|word| self.redirect(word, Access::Edit));
        let mut files = Vec::new();
        for (access, word) in &usage.files {
            files.extend(self.at.locate(word, *access));
        }
        let trees = files.iter().take(if self.descends { usage.trees } else { 0 });
        self.line.indirect_files.extend(trees.map(|file| self.at.contents(file)));
        (usage.nature, files)
    }

    /// The root, a folder in it such as the workspace, home, or `$X/*`.
    fn is_critical(&mut self, word: &Word) -> bool {
        let text = &word.text;
        let variable = text.strip_suffix("/*").and_then(|it| it.strip_prefix('$'));
        if word.value == Value::Unknown && variable.is_some_and(|it| !it.contains(['/', '?'])) {
            return true;
        }
        let named = Word::literal(if text == "~/*" { "~" } else { text });
        let Some(file) = self.at.locate(&named, Access::Edit).filter(|_| !text.is_empty()) else {
            return false;
        };
        let is_sure = self.at.is_known && self.at.folders.len() == 1
            || text.starts_with(['/', '~', '$'])
            || text.chars().all(|c| c == '.' || c == '/');
        let is_critical = |path: &String| path == HOME || path.rfind('/') == Some(0);
        !text.starts_with('-') && is_sure && file.paths.first().is_some_and(is_critical)
    }
}

fn moves(words: &[Word]) -> bool {
    let core = wrappers::core(words);
    core.first().is_some_and(|program| lists("cd pushd popd", &program.text))
}

fn spellings(command: &Command, core: &[Word], nature: Nature, sets_little: bool) -> Vec<Spelling> {
    let mut all = Vec::new();
    let mut add = |words: &[Word], fixed: usize| {
        let fixed = if nature == Nature::Hides { usize::MAX } else { fixed };
        all.push(Spelling { text: written(words), fixed });
        if words.iter().all(|word| !word.text.is_empty() && !word.text.contains(' ')) {
            all.push(Spelling { text: unquoted(words), fixed });
        }
    };
    // A rule for what goes before the program must name it: `make*` is not for `make=1 rm`.
    if let Some(name) = command.assignments.first().and_then(Word::assigns) {
        add(&[&command.assignments[..], &command.words].concat(), name.len() + 1);
    }
    if sets_little {
        add(core, 0);
        if let Some(wrapper) = command.words.first() {
            add(&command.words, wrapper.text.len() + 2);
        }
    }
    all
}

/// The words of each simple command of a line, past assignments and wrappers such as `timeout`,
/// and in `sh -c` too. Quotes are removed; expansions stay as written. `None` if it does not parse.
pub fn simple_commands(line: &str) -> Option<Vec<Vec<String>>> {
    fn collect(line: &str, depth: usize, all: &mut Vec<Vec<String>>) -> Option<()> {
        for step in shell::parse(line).ok()? {
            let Step::Command(command) = step else { continue };
            let core = wrappers::core(&command.words);
            if let Some(script) = wrappers::script(&core).filter(|_| depth < MAX_SCRIPT_DEPTH) {
                all.push(vec![core[0].text.clone()]);
                collect(&script, depth + 1, all)?;
            } else if !core.is_empty() {
                all.push(core.into_iter().map(|word| word.text).collect());
            }
        }
        Some(())
    }
    let mut all = Vec::new();
    collect(line, 0, &mut all).map(|()| all)
}

/// The files that a line reads with `<`.
pub fn redirected_inputs(line: &str) -> Vec<String> {
    let input = |step| if let Step::Reads(word) = step { Some(word.text) } else { None };
    shell::parse(line).unwrap_or_default().into_iter().filter_map(input).collect()
}
