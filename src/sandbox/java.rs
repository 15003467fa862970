//! Giving a JVM its folders in the `landlock` tier. A JVM ignores `HOME` and `TMPDIR`: it takes its
//! home from the password file and always uses `/tmp`, and both are denied there.

use std::collections::BTreeMap;

use super::paths;

const VARIABLE: &str = "JAVA_TOOL_OPTIONS";

/// The options that point a JVM at a sandbox's home and temporary folders.
#[derive(Clone)]
pub(super) struct JavaOptions(String);

impl JavaOptions {
    pub fn new(home: &str, tmp: &str) -> Self {
        // A JVM splits the variable at spaces outside quotes, and knows no escapes.
        let [home, tmp] = [home, tmp].map(|path| match paths::is_plain(path) {
            true => path.to_owned(),
            false => format!("'{}'", path.replace('\'', r#"'"'"'"#)),
        });
        Self(format!("-Duser.home={home} -Djava.io.tmpdir={tmp} -Djdk.net.unixdomain.tmpdir={tmp}"))
    }

    /// Puts the options before those of the task, which therefore win.
    pub fn add_to(&self, env: &mut BTreeMap<String, String>) {
        let stated = env.remove(VARIABLE).map(|stated| format!(" {stated}"));
        env.insert(VARIABLE.into(), self.0.clone() + &stated.unwrap_or_default());
    }

    /// Removes the options from the notice that a JVM prints, so that output is the same in every
    /// tier and in every run.
    pub fn hide_notice(&self, output: &str) -> String {
        let notice = format!("Picked up {VARIABLE}: ");
        let ours = format!("{notice}{}", self.0);
        output.replace(&format!("{ours}\n"), "").replace(&format!("{ours} "), &notice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_spaces_or_quotes_stays_one_option() {
        assert!(JavaOptions::new("/a b's", "/t").0.starts_with(r#"-Duser.home='/a b'"'"'s' -D"#));
    }

    #[test]
    fn a_notice_shows_only_what_the_task_stated() {
        let options = JavaOptions::new("/h", "/t");
        for (stated, expected) in
            [(None, "ok\n"), (Some("-Xmx1g"), "Picked up JAVA_TOOL_OPTIONS: -Xmx1g\nok\n")]
        {
            let mut env = BTreeMap::from_iter(stated.map(|it| (VARIABLE.into(), it.into())));
            options.add_to(&mut env);
            assert!(env[VARIABLE].starts_with("-Duser.home=/h -Djava.io.tmpdir=/t"));
            let output = format!("Picked up JAVA_TOOL_OPTIONS: {}\nok\n", env[VARIABLE]);
            assert_eq!(options.hide_notice(&output), expected);
        }
    }
}
