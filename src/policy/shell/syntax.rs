//! Passes tokens to brush-parser, and collects the steps from its syntax tree.

use std::mem;
use std::ops::Range;

use brush_parser::ast::{self, CompoundCommand, IoFileRedirectKind, IoRedirect};
use brush_parser::{ParserOptions, SourceSpan, Token};

use super::{
    Command, CommandContext, Flow, ParseError, ShellStep, StatusUse, Word, split_name, unquoted,
};

const BAD_SYNTAX: ParseError = "it is not valid shell syntax";

/// A word together with the steps that expanding it would run.
#[derive(Default)]
pub struct Lexeme {
    pub word: Word,
    pub steps: Vec<ShellStep>,
}

/// The tokens of a command list, in the form that is passed to the grammar. Each word is replaced
/// by its number: `w7`, or `w=7` for an assignment.
#[derive(Default)]
pub struct Tokens {
    tokens: Vec<Token>,
    lexemes: Vec<Lexeme>,
    steps: Vec<ShellStep>,
    subshell_count: usize,
}

/// One pipeline in a chain of `&&` and `||`.
struct Link {
    steps: Range<usize>,
    follows_or: bool,
}

impl Tokens {
    pub fn operator(&mut self, operator: &str) {
        // The grammar would take `( (` for arithmetic.
        if operator == "(" && self.ends_with("(") {
            self.operator("\n");
        }
        self.tokens.push(Token::Operator(operator.to_owned(), SourceSpan::default()));
    }

    pub fn reserved(&mut self, word: &str) {
        self.tokens.push(Token::Word(word.to_owned(), SourceSpan::default()));
    }

    /// Adds a word and returns its number.
    pub fn word(&mut self, lexeme: Lexeme) -> usize {
        let number = self.lexemes.len();
        let mark = if lexeme.word.assigns().is_some() { "=" } else { "" };
        self.reserved(&format!("w{mark}{number}"));
        self.lexemes.push(lexeme);
        number
    }

    /// Adds an empty here-string and returns the number of its word.
    pub fn here_string(&mut self) -> usize {
        self.operator("<<<");
        self.word(Lexeme::default())
    }

    pub fn set_steps(&mut self, number: usize, steps: Vec<ShellStep>) {
        self.lexemes[number].steps = steps;
    }

    pub fn ends_with(&self, token: &str) -> bool {
        self.tokens.last().is_some_and(|last| last.to_str() == token)
    }

    pub fn into_steps(mut self, flow: Flow) -> Result<Vec<ShellStep>, ParseError> {
        let program = brush_parser::parse_tokens(&self.tokens, &ParserOptions::default())
            .map_err(|_| BAD_SYNTAX)?;
        let flow = if program.complete_commands.len() == 1 { flow } else { Flow::MayRun };
        let items: Vec<_> = program.complete_commands.iter().flat_map(|list| &list.0).collect();
        self.items(&items, flow)?;
        Ok(self.steps)
    }

    /// Records the steps of a word's expansions, and returns the word.
    fn expand(&mut self, token: &str, flow: Flow) -> Result<Word, ParseError> {
        let Ok(number) = token.trim_start_matches(['w', '=']).parse::<usize>() else {
            return if token.contains('(') { Err(BAD_SYNTAX) } else { Ok(Word::literal(token)) };
        };
        let Lexeme { word, mut steps } = mem::take(self.lexemes.get_mut(number).ok_or(BAD_SYNTAX)?);
        for step in &mut steps {
            if let (ShellStep::Command(command), Flow::Repeats) = (step, flow) {
                command.flow = flow;
            }
        }
        let start = self.steps.len();
        self.steps.extend(steps);
        self.ignore_status(start..self.steps.len());
        self.enclose_in_subshell(start);
        Ok(word)
    }

    fn list(&mut self, list: &ast::CompoundList, flow: Flow) -> Result<(), ParseError> {
        self.items(&Vec::from_iter(&list.0), flow)
    }

    fn items(&mut self, items: &[&ast::CompoundListItem], flow: Flow) -> Result<(), ParseError> {
        for (index, ast::CompoundListItem(chain, separator)) in items.iter().enumerate() {
            let start = self.steps.len();
            let only_ands = chain.additional.iter().all(|next| matches!(next, ast::AndOr::And(_)));
            let mut links = Vec::new();
            for (operator, pipeline) in chain.iter() {
                let must_succeed =
                    items.len() == 1 && only_ands && pipeline.seq.len() == 1 && !pipeline.bang;
                let start = self.steps.len();
                self.pipeline(pipeline, if must_succeed { flow } else { flow.nested() })?;
                let follows_or = !links.is_empty() && matches!(operator, ast::PipelineOperator::Or);
                links.push(Link { steps: start..self.steps.len(), follows_or });
            }
            self.mark_chain(&links, index + 1 == items.len());
            if matches!(separator, ast::SeparatorOperator::Async) {
                self.ignore_status(start..self.steps.len());
            }
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline, flow: Flow) -> Result<(), ParseError> {
        let start = self.steps.len();
        let mut last_stage = start;
        let mut stages = Vec::new();
        for command in &pipeline.seq {
            last_stage = self.steps.len();
            stages.push(self.command(command, flow)?);
        }
        for context in self.contexts(start..last_stage) {
            context.needs_pipefail = true;
            context.is_redirected = true;
        }
        if pipeline.bang {
            self.ignore_status(start..self.steps.len());
        }
        if stages.len() > 1 {
            self.steps.push(ShellStep::Pipeline(stages.join(" | ")));
        }
        Ok(())
    }

    /// Marks how a chain of `&&` and `||` uses the status of each of its commands.
    fn mark_chain(&mut self, mut links: &[Link], mut is_last: bool) {
        if let [before @ .., last] = links
            && last.follows_or
            && self.exits_with_failure(last.steps.clone())
        {
            self.ignore_status(last.steps.clone());
            links = before;
            is_last = true;
        }
        let last_or = links.iter().rposition(|link| link.follows_or);
        let mut always_runs = true;
        for (index, link) in links.iter().enumerate() {
            // `set -e` has no effect before `&&` or `||`.
            let has_errexit = link.steps.end == links[links.len() - 1].steps.end;
            let limit = match () {
                () if last_or.is_some_and(|last_or| index <= last_or) => StatusUse::Ignored,
                () if is_last => StatusUse::Decides,
                () if has_errexit && always_runs => StatusUse::WithErrexit,
                () => StatusUse::Ignored,
            };
            for context in self.contexts(link.steps.clone()) {
                context.status = match context.status.min(limit) {
                    StatusUse::WithErrexit if !has_errexit => StatusUse::Ignored,
                    status => status,
                };
            }
            always_runs &= matches!(self.last_words(link.steps.clone())[..], ["cd", ..]);
        }
    }

    /// Whether these steps, which run after a failure, end with a status other than 0.
    fn exits_with_failure(&self, steps: Range<usize>) -> bool {
        match self.last_words(steps.clone())[..] {
            ["exit"] | ["exit", "$?"] => steps.len() == 1,
            ["exit", status] => status.parse::<u8>().is_ok_and(|status| status != 0),
            _ => false,
        }
    }

    /// The words of the last of these steps, if it is a command that always runs.
    fn last_words(&self, steps: Range<usize>) -> Vec<&str> {
        match self.steps[steps].last() {
            Some(ShellStep::Command(command)) if command.context.status == StatusUse::Decides => {
                command.words.iter().map(|word| word.text.as_str()).collect()
            }
            Some(ShellStep::Command(command))
                if command.words.first().is_some_and(|word| word.text == "cd") =>
            {
                vec!["cd"]
            }
            _ => Vec::new(),
        }
    }

    fn contexts(&mut self, steps: Range<usize>) -> impl Iterator<Item = &mut CommandContext> {
        self.steps[steps].iter_mut().filter_map(|step| match step {
            ShellStep::Command(command) => Some(&mut command.context),
            _ => None,
        })
    }

    fn ignore_status(&mut self, steps: Range<usize>) {
        self.contexts(steps).for_each(|context| context.status = StatusUse::Ignored);
    }

    fn enclose_in_subshell(&mut self, start: usize) {
        self.subshell_count += 1;
        let number = self.subshell_count;
        self.contexts(start..self.steps.len()).for_each(|context| context.subshells.push(number));
    }

    /// Whether a step from `start` on writes to a file.
    fn writes_since(&self, start: usize) -> bool {
        self.steps[start..].iter().any(|step| matches!(step, ShellStep::Writes(_)))
    }

    /// Records the steps of a command, and returns its text for use in a pipeline.
    fn command(&mut self, command: &ast::Command, flow: Flow) -> Result<String, ParseError> {
        let (body, redirects, flow) = match command {
            ast::Command::Simple(simple) => return self.simple(simple, flow),
            ast::Command::Compound(body, redirects) => (body, redirects, flow.nested()),
            ast::Command::Function(function) => {
                let name = self.expand(&function.fname.value, flow)?;
                self.steps.push(ShellStep::Opaque(format!("{}()", name.raw)));
                (&function.body.0, &function.body.1, Flow::Repeats)
            }
            ast::Command::ExtendedTest(..) => return Err(BAD_SYNTAX),
        };
        let start = self.steps.len();
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect, flow)?;
        }
        let is_redirected = self.writes_since(start);
        self.compound(body, flow)?;
        let steps = start..self.steps.len();
        self.contexts(steps.clone()).for_each(|context| context.is_redirected |= is_redirected);
        match (command, body) {
            (ast::Command::Compound(..), CompoundCommand::BraceGroup(_)) => {}
            (ast::Command::Compound(..), CompoundCommand::Subshell(_)) => {
                self.enclose_in_subshell(start);
            }
            _ => self.ignore_status(steps),
        }
        Ok("(...)".to_owned())
    }

    fn compound(&mut self, command: &CompoundCommand, flow: Flow) -> Result<(), ParseError> {
        match command {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, flow),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list, flow),
            CompoundCommand::ForClause(clause) => {
                let name = self.expand(&clause.variable_name, flow)?;
                for value in clause.values.iter().flatten() {
                    self.expand(&value.value, flow)?;
                }
                let assignments = vec![Word::unknown(&format!("{}=...", name.raw))];
                self.steps.push(ShellStep::Command(Command { assignments, ..Command::default() }));
                self.list(&clause.body.list, Flow::Repeats)
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand(&clause.value.value, flow)?;
                clause.cases.iter().try_for_each(|arm| {
                    for pattern in &arm.patterns {
                        self.expand(&pattern.value, flow)?;
                    }
                    arm.cmd.iter().try_for_each(|list| self.list(list, flow))
                })
            }
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten();
                let elses = elses.flat_map(|other| other.condition.iter().chain([&other.body]));
                let mut lists = [&clause.condition, &clause.then].into_iter().chain(elses);
                lists.try_for_each(|list| self.list(list, flow))
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0, Flow::Repeats)?;
                self.list(&clause.1.list, Flow::Repeats)
            }
            // The lexer lets none of these reach the grammar.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => Err(BAD_SYNTAX),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, flow: Flow) -> Result<String, ParseError> {
        use ast::CommandPrefixOrSuffixItem as Item;
        let name = simple.word_or_name.clone().map(Item::Word);
        let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let mut command = Command { flow, ..Command::default() };
        let start = self.steps.len();
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect, flow)?,
                Item::AssignmentWord(_, word) if command.words.is_empty() => {
                    let word = self.expand(&word.value, flow)?;
                    if split_name(&word.raw).1.starts_with('[') {
                        self.steps.push(ShellStep::Opaque(word.raw.clone()));
                    }
                    command.assignments.push(word);
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    command.words.push(self.expand(&word.value, flow)?);
                }
                Item::ProcessSubstitution(..) => return Err(BAD_SYNTAX),
            }
        }
        command.context.is_redirected = self.writes_since(start);
        let text = unquoted(&command.words);
        self.steps.push(ShellStep::Command(command));
        Ok(text)
    }

    fn redirect(&mut self, redirect: &IoRedirect, flow: Flow) -> Result<(), ParseError> {
        use ast::IoFileRedirectTarget as Target;
        let (kind, target) = match redirect {
            IoRedirect::File(_, _, Target::Fd(_)) => return Ok(()),
            IoRedirect::File(_, kind, Target::Filename(word) | Target::Duplicate(word)) => {
                (kind, word)
            }
            IoRedirect::OutputAndError(word, _) => (&IoFileRedirectKind::Write, word),
            IoRedirect::HereString(_, word) => return self.expand(&word.value, flow).map(drop),
            IoRedirect::File(_, _, Target::ProcessSubstitution(..))
            | IoRedirect::HereDocument(..) => return Err(BAD_SYNTAX),
        };
        let target = self.expand(&target.value, flow)?;
        let descriptor = target.text.strip_suffix('-').unwrap_or(&target.text);
        match kind {
            IoFileRedirectKind::DuplicateInput | IoFileRedirectKind::DuplicateOutput
                if descriptor.bytes().all(|byte| byte.is_ascii_digit()) => {}
            // To bash, what follows `<&-` is another word.
            IoFileRedirectKind::DuplicateInput | IoFileRedirectKind::DuplicateOutput
                if target.raw.starts_with('-') =>
            {
                return Err(BAD_SYNTAX);
            }
            // Bash expands the word after `>&` a second time.
            IoFileRedirectKind::DuplicateOutput if target.text.contains(['$', '`', '(']) => {
                self.steps.push(ShellStep::Opaque(format!(">&{}", target.raw)));
            }
            IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => {
                self.steps.push(ShellStep::Reads(target));
            }
            _ => self.steps.push(ShellStep::Writes(target)),
        }
        Ok(())
    }
}

impl Flow {
    fn nested(self) -> Self {
        if self == Self::MustSucceed { Self::MayRun } else { self }
    }
}
