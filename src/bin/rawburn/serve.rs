//! `rawburn serve`: this machine's device, for others.

use std::{process::ExitCode, sync::atomic::Ordering::Relaxed, time::Duration};

use anyhow::{Context, Result};
use rawburn::Server;

use crate::engine::{EngineArgs, print_warnings_of};
use crate::interrupt::stop_on_interrupt;
use crate::print::say;

#[derive(clap::Args)]
#[command(
    after_help = "Clients and server read the same secret from RAWBURN_TOKEN. See docs/scale.md for what it grants.",
    mut_arg("model", |arg| arg.help("A model to have ready in place of the shipped one; clients bring their own"))
)]
pub struct Args {
    /// The UDP address to listen at; 0.0.0.0:7447 lets other machines in, and port 0 takes any free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7447")]
    listen: String,
    #[command(flatten)]
    engine: EngineArgs,
}

/// The secret that servers and their clients share. It is no flag, since others can see a command line.
pub fn token() -> Result<String> {
    let token = std::env::var("RAWBURN_TOKEN").ok().filter(|token| !token.trim().is_empty());
    token.context("RAWBURN_TOKEN is not set: give the server and its clients the same long, random text in it")
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let server = Server::start(&args.listen, &token()?, &args.engine.options())?;
    let stop = stop_on_interrupt();
    let info = server.prepare(&args.engine.net()?)?;
    print_warnings_of(&info);
    say!("serving {info} at {}", server.address())?;
    while !stop.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(ExitCode::SUCCESS)
}
