//! `rawburn completions`: a completion script for a shell.

use std::{io::Write, process::ExitCode};

use anyhow::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  rawburn completions bash > ~/.local/share/bash-completion/completions/rawburn")]
pub struct Args {
    #[arg(value_enum, ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<ExitCode> {
    // Gathered first, since the generator panics if its reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "rawburn", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
