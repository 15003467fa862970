//! Programs that run the command in their arguments, and pass on its status.

use crate::policy::in_list;
use crate::runners::adapter::{after_options, file_name};
use crate::runners::node;

const UV_OPTIONS: &str = "-w --with --with-editable --with-requirements --from -p --python \
    --group --only-group --no-group --extra --package --project --directory --env-file --index";
const NPX_OPTIONS: &str = "-p --package -c --call -w --workspace --prefix";
const COVERAGE_OPTIONS: &str = "-r --reporter -n --include -x --exclude -o --reports-dir \
    --report-dir --require -i --lines --branches --functions --statements";

/// Each launcher's words, its options that take a value, and how many operands it takes itself.
const LAUNCHERS: &[(&str, &str, usize)] = &[
    ("env", "-u --unset", 0),
    ("exec", "-a", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
    ("time", "-f -o", 0),
    ("nice", "-n", 0),
    ("nohup", "", 0),
    ("stdbuf", "-i -o -e", 0),
    ("xvfb-run", "-s -n -e -f --server-args", 0),
    ("uv run", UV_OPTIONS, 0),
    ("uvx", UV_OPTIONS, 0),
    ("poetry run", "", 0),
    ("pipenv run", "", 0),
    ("pdm run", "", 0),
    ("conda run", "-n --name -p --prefix", 0),
    ("micromamba run", "-n --name -p --prefix", 0),
    ("coverage run", "--source --include --omit --rcfile --data-file --concurrency", 0),
    ("npx", NPX_OPTIONS, 0),
    ("npm exec", NPX_OPTIONS, 0),
    ("pnpm exec", "", 0),
    ("pnpm dlx", "--package", 0),
    ("yarn exec", "", 0),
    ("yarn dlx", "-p --package", 0),
    ("cross-env", "", 0),
    ("c8", COVERAGE_OPTIONS, 0),
    ("nyc", COVERAGE_OPTIONS, 0),
    ("rustup run", "", 1),
];

/// The command that `words` launches, if its program is a launcher.
pub fn launched(words: &[String]) -> Option<&[String]> {
    let (program, arguments) = words.split_first()?;
    let program = file_name(program);
    if is_python(program) {
        let module = arguments.iter().position(|word| word == "-m")?;
        let has_script = !after_options(&arguments[..module], "-W -X").is_empty();
        return (!has_script).then(|| &arguments[module + 1..]);
    }
    if program == "node" {
        let script = after_options(arguments, node::VALUED_OPTIONS);
        return script.first()?.contains("node_modules/").then_some(script);
    }
    LAUNCHERS.iter().find_map(|(launcher, valued, operands)| {
        let rest = match launcher.split_once(' ') {
            None => (*launcher == program).then_some(arguments)?,
            Some((name, _)) if name != program => return None,
            Some((_, subcommand)) => {
                let (first, rest) = after_options(arguments, valued).split_first()?;
                (first == subcommand).then_some(rest)?
            }
        };
        let rest = after_options(rest, valued).get(*operands..)?;
        let assignments = rest.iter().take_while(|word| word.contains('=')).count();
        Some(&rest[assignments..])
    })
}

fn is_python(program: &str) -> bool {
    in_list("python pypy", program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}
