fn main() -> std::process::ExitCode {
    nano_run::supervise_if_asked();
    nano_run::cli::main()
}
