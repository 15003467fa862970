//! Recognising the shell lines that need no shell, as `make` does.

/// Only these, because another program may notice that it leads its session, or that no shell has
/// set `PWD`. `mv` may move the current folder, which only the shell would report.
const FILE_UTILITIES: &str = "cat head tail wc diff ls grep rg sed mkdir touch cp rm";

/// The words of a line that runs one file utility, and has no syntax but spaces and single quotes.
pub(super) fn words(line: &str) -> Option<Vec<String>> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " _./-+=:,@%".contains(c);
    let mut unquoted = line.split('\'').step_by(2);
    let program = line.split(' ').next()?;
    let is_simple = FILE_UTILITIES.split(' ').any(|name| name == program)
        && unquoted.all(|text| text.chars().all(is_plain));
    is_simple.then(|| shlex::split(line))?
}

/// Whether a variable makes bash run more than the line, or run it in another way.
pub(super) fn changes_bash(name: &str, value: &str) -> bool {
    name.starts_with("BASH") || name == "SHELLOPTS" || (name == "PATH" && value.contains('~'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_a_plain_call_of_a_utility_has_words() {
        assert_eq!(words("sed -i 's/ $a / * /' a.c").unwrap(), ["sed", "-i", "s/ $a / * /", "a.c"]);
        for line in ["cat *", "cat ~", "cat $A", "cat a >b", "cat 'a", "cat a; cd b", "sh a", ""] {
            assert_eq!(words(line), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn the_words_are_those_that_a_shell_would_pass(rest in r#"([a=:%+ ]|'[ a\\"$#*\n]{0,4}'){0,8}"#) {
            let script = format!("ls() {{ printf '%s|' ls \"$@\"; }}; ls {rest}");
            let passed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
            let words = words(&format!("ls {rest}")).unwrap();
            prop_assert_eq!(words.join("|") + "|", String::from_utf8(passed).unwrap());
        }
    }
}
