//! `nano completions`, which prints a shell's completion script.

use super::console::Stream;
use super::exit::{CommandResult, Exit};

/// Print a shell's completion script, for the name that this program was called by
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mkdir -p ~/.local/share/bash-completion/completions
  nano completions bash > ~/.local/share/bash-completion/completions/nano
  mkdir -p ~/.zfunc
  nano completions zsh > ~/.zfunc/_nano
  mkdir -p ~/.config/fish/completions
  nano completions fish > ~/.config/fish/completions/nano.fish")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn main(args: &Args, mut command: clap::Command) -> CommandResult {
    let called = std::env::args_os().next().unwrap_or_default();
    let name =
        std::path::Path::new(&called).file_name().and_then(|name| name.to_str()).unwrap_or("nano");
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    Stream::Out.write_verbatim(&String::from_utf8_lossy(&script));
    Ok(Exit::Success)
}
