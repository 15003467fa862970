//! The scripts of `package.json`, as npm, Yarn and pnpm run them.

use crate::policy::in_list;
use crate::runners::adapter::{after_options, has_option, option_value};

const FOLDER_OPTIONS: &str = "--prefix -C --dir --cwd";
/// With one of these, the scripts of other packages run.
const WORKSPACE_OPTIONS: &str = "-w --workspace -ws --workspaces -r --recursive -F --filter";

/// A request to run one script.
pub struct ScriptCall<'a> {
    pub folder: &'a str,
    /// The script's name, and the arguments that are passed to it.
    pub words: Vec<String>,
}

impl<'a> ScriptCall<'a> {
    pub fn parse(program: &str, arguments: &'a [String]) -> Option<Self> {
        let valued = format!("{FOLDER_OPTIONS} --loglevel");
        let (command, rest) = after_options(arguments, &valued).split_first()?;
        let (name, rest) = match command.as_str() {
            "run" | "run-script" => {
                let (name, rest) = after_options(rest, &valued).split_first()?;
                (name.as_str(), rest)
            }
            "test" | "t" => ("test", rest),
            name if program != "npm" && !in_list("install add i", name) => (name, rest),
            _ => return None,
        };
        let dashes = rest.iter().position(|word| word == "--");
        // npm takes the options before `--` for itself.
        let passed = match dashes {
            Some(at) if program == "npm" || at == 0 => &rest[at + 1..],
            None if program == "npm" => &[],
            _ => rest,
        };
        let own = &arguments[..arguments.len() - passed.len()];
        if has_option(own, WORKSPACE_OPTIONS) {
            return None;
        }
        let folder = option_value(own, FOLDER_OPTIONS).unwrap_or(".");
        Some(Self { folder, words: [&[name.to_owned()], passed].concat() })
    }

    /// The shell line that runs, if `manifest` has the script.
    pub fn line(&self, manifest: &str) -> Option<String> {
        let manifest: serde_json::Value =
            serde_json::from_str(manifest.trim_start_matches('\u{feff}')).ok()?;
        let (name, passed) = self.words.split_first()?;
        let script = manifest.get("scripts")?.get(name)?.as_str()?;
        Some(format!("{script} {}", shlex::try_join(passed.iter().map(String::as_str)).ok()?))
    }
}
