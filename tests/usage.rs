//! The command line itself: help, completions, and people who wanted the editor.

use crate::support::*;

const COMMANDS: &str =
    "run check init import show report compare serve exec chat doctor schema completions";

#[test]
fn every_help_has_examples() {
    let project = Project::new();
    let top = project.nano(&["--help"]).exits(0).says("Examples:");
    for command in COMMANDS.split(' ') {
        assert!(top.stdout.contains(&format!("\n  {command} ")), "{command}");
        project
            .nano(&[command, "--help"])
            .exits(0)
            .says("Examples:")
            .says(&format!("nano {command}"));
    }
}

#[test]
fn a_file_name_is_taken_for_somebody_who_wanted_the_editor() {
    let project = Project::with_task("oracle: 'true'");
    project.write("bin/nano", "").write("Makefile", "");
    for word in ["somefile.txt", "Makefile", "/etc/hosts"] {
        let run = Run::of(project.command(&[word]).env("PATH", project.path("bin"))).exits(2);
        run.says("not the text editor")
            .says(&format!("{} {word}", project.path("bin/nano").display()));
    }
    project.nano(&["t"]).exits(2).says("nano run t");
    assert!(!project.nano(&["runn"]).exits(2).says("'run'").stderr.contains("editor"));
}

#[test]
fn it_works_under_another_name() {
    let project = Project::new();
    std::os::unix::fs::symlink(nano_binary(), project.path("nano-run")).unwrap();
    let renamed = |args: &[&str]| {
        let mut command = std::process::Command::new(project.path("nano-run"));
        Run::of(
            command
                .args(args)
                .current_dir(project.path(""))
                .env_clear()
                .env("PATH", "/usr/bin:/bin"),
        )
        .exits(0)
    };
    renamed(&["init", "t"]);
    renamed(&["check", "t"]);
    for shell in ["bash", "zsh", "fish"] {
        renamed(&["completions", shell]).says("nano-run").says("min-pass-rate");
    }
}
