//! Suggests the allow rule to add when a person answers "always".

use super::decide::CallTarget;
use super::line::ShellLine;
use super::path::{self, ROOT};
use super::wildcard::Wildcard;
use super::{Call, Decision, Effect, Policy, in_list};

/// Programs whose first argument says what they will do.
const WITH_SUBCOMMANDS: &str =
    "bun bundle cargo deno docker dotnet git go gradle just make mvn npm pnpm poetry uv yarn";
/// Subcommands that need the next word too, as in `npm run build`.
const VAGUE_SUBCOMMANDS: &str = "run exec x dlx task compose";

impl Policy {
    /// The text of an allow rule that would let this call run from now on. Returns `None` if no
    /// rule can do that, for example because an ask rule matches.
    pub fn rule_to_allow(&self, call: &Call<'_>) -> Option<String> {
        let candidates = match CallTarget::of(call, &self.rules) {
            CallTarget::Line(line) => {
                let exact = Wildcard::escape(&line.text);
                let specifiers = self.prefix(&line).into_iter().chain([exact]);
                specifiers.map(|specifier| format!("Bash({specifier})")).collect()
            }
            CallTarget::File(file) => {
                let names = file.paths.iter().filter_map(|path| path::below(ROOT, path));
                let names: Vec<_> = names.map(escape_path).collect();
                match &names[..] {
                    [name] => vec![format!("Edit(/{name})")],
                    _ => vec![format!("Edit(/{{{}}})", names.join(","))],
                }
            }
            CallTarget::Other => vec![call.tool.to_owned()],
        };
        candidates.into_iter().find(|text| {
            let mut widened = self.clone();
            widened.rules.add(Effect::Allow, text, "").is_ok()
                && widened.decide(call) == Decision::Allow
        })
    }

    /// A pattern such as `cargo test *` for the first part of the line that is not yet allowed.
    fn prefix(&self, line: &ShellLine) -> Option<String> {
        let part = line.parts.iter().find(|part| self.approve_part(part).is_err())?;
        let words: Vec<_> = part.text.split(' ').collect();
        let length = if in_list(VAGUE_SUBCOMMANDS, words.get(1)?) { 3 } else { 2 };
        let prefix = words.get(..length)?;
        let is_name = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_alphabetic())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
        };
        (in_list(WITH_SUBCOMMANDS, words[0]) && prefix.iter().all(is_name))
            .then(|| format!("{} *", prefix.join(" ")))
    }
}

fn escape_path(path: &str) -> String {
    let escape = |c| "*?[]{},\\".contains(c).then_some('\\').into_iter().chain([c]);
    path.chars().flat_map(escape).collect()
}
