//! Checks a policy file that needs no names from code, and describes it.

use std::process::ExitCode;

use tower_weir_policy::Policy;

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: check FILE");
        return ExitCode::FAILURE;
    };
    match Policy::builder().check(path) {
        Ok(description) => {
            print!("{description}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
