//! Arguments and printing. Each command's module has its `Args`, its help and its `main`.

mod check;
mod closing;
mod compare;
mod console;
mod doctor;
mod exit;
mod flags;
mod gates;
mod import;
mod init;
mod report;
mod run;
mod runtime;
mod schema;
mod serve;
mod show;
mod trajectory;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::exit::{Exit, Outcome};

/// Run coding-agent tasks in a sandbox, and report a PASS or FAIL that can be believed
#[derive(Parser)]
#[command(name = "nano", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Check(Box<check::Args>),
    Init(init::Args),
    Import(import::Args),
    Show(show::Args),
    Report(report::Args),
    Compare(compare::Args),
    Serve(serve::Args),
    Doctor(doctor::Args),
    Schema(schema::Args),
}

pub fn main() -> ExitCode {
    crate::sandbox::harden_runner();
    let mut exit = dispatch(Cli::parse().command).unwrap_or_else(|error| {
        console::error(error);
        Exit::Error
    });
    if let Some(error) = console::lost_output() {
        console::error(format_args!("cannot write to standard output: {error}"));
        exit = exit.max(Exit::Error);
    }
    crate::sandbox::finish_deleting();
    exit.into()
}

fn dispatch(command: Command) -> Outcome {
    match command {
        Command::Run(args) => run::main(*args),
        Command::Check(args) => check::main(*args),
        Command::Init(args) => init::main(args),
        Command::Import(args) => import::main(args),
        Command::Show(args) => show::main(args),
        Command::Report(args) => report::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Serve(args) => serve::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::Schema(args) => schema::main(args),
    }
}
