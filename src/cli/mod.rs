//! The command line: parses arguments and prints output. Each command has a module with its `Args`,
//! its help and its `main`.

mod cache;
mod chat;
mod check;
mod checker;
mod compare;
mod completions;
mod console;
mod doctor;
mod editor;
mod exec;
mod exit;
mod experiment_summary;
mod flags;
mod gates;
mod grade;
mod import;
mod import_commit;
mod init;
mod judge;
mod outbox;
mod report;
mod run;
mod run_summary;
mod runtime;
mod schema;
mod serve;
mod show;
mod shutdown;
mod trajectory;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use self::exit::{CommandResult, Exit};

/// Run coding-agent tasks in a sandbox, and report a PASS or FAIL that can be believed
#[derive(Parser)]
#[command(
    name = "nano",
    version,
    after_help = "Examples:
  nano init my-task && nano check my-task    Write a task, and prove it sound
  nano run my-task                           Let a model try it
  nano run tasks --replay                    Replay a folder of tasks, with no key

Exit status: 0 all passed, 1 FAIL, 2 ERROR or bad usage, 130 and 143 after a signal."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Check(Box<check::Args>),
    Grade(Box<grade::Args>),
    Init(init::Args),
    Import(import::Args),
    Show(show::Args),
    Report(report::Args),
    Compare(compare::Args),
    Serve(serve::Args),
    Exec(Box<exec::Args>),
    Chat(Box<chat::Args>),
    Cache(cache::Args),
    Doctor(doctor::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// Runs the command that the process arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    crate::sandbox::harden_runner();
    // It starts on another core, while the arguments are parsed and the tasks are loaded.
    if std::env::args_os().nth(1).is_some_and(|command| command == "run" || command == "grade") {
        crate::sandbox::start_fork_server();
    }
    let exit = parse().and_then(dispatch).unwrap_or_else(|error| {
        console::error(error);
        Exit::Error
    });
    shutdown::finish(exit).into()
}

fn parse() -> CommandResult<Command> {
    let error = match Cli::try_parse() {
        Ok(cli) => return Ok(cli.command),
        Err(error) => error,
    };
    let first = std::env::args_os().nth(1).filter(|_| error.kind() == ErrorKind::InvalidSubcommand);
    match first.as_deref().and_then(editor::advice) {
        Some(advice) => Err(advice.into()),
        None => error.exit(),
    }
}

fn dispatch(command: Command) -> CommandResult {
    match command {
        Command::Run(args) => run::main(*args),
        Command::Check(args) => check::main(*args),
        Command::Grade(args) => grade::main(*args),
        Command::Init(args) => init::main(args),
        Command::Import(args) => import::main(args),
        Command::Show(args) => show::main(args),
        Command::Report(args) => report::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Serve(args) => serve::main(args),
        Command::Exec(args) => exec::main(*args),
        Command::Chat(args) => chat::main(*args),
        Command::Completions(args) => completions::main(&args, Cli::command()),
        Command::Cache(args) => cache::main(&args),
        Command::Doctor(args) => doctor::main(args),
        Command::Schema(args) => schema::main(args),
    }
}
