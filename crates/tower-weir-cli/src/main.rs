//! The `weir` command.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    tower_weir_cli::run(std::env::args_os())
}
