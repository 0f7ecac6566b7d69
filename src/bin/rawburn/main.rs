//! The `rawburn` command.

#![deny(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a closed pipe; see `print`")]

mod bench;
mod check;
mod choices;
mod completions;
mod demo;
mod denoise;
mod devices;
mod engine;
#[cfg(feature = "train")]
mod eval;
mod infer;
mod interrupt;
mod look;
#[cfg(feature = "train")]
mod material;
mod models;
mod patterns;
mod print;
mod report;
#[cfg(feature = "remote")]
mod serve;
mod store;
mod summary;
#[cfg(feature = "train")]
mod train;
mod trial;

use std::{ffi::OsString, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::print::remark;

/// A fast neural denoiser for camera raw photos.
#[derive(Parser)]
#[command(name = "rawburn", version, after_help = denoise::EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Denoise raw files, or folders of them
    Denoise(denoise::Args),
    /// Write a contact sheet of a few crops, to choose a grain and a model by
    Trial(trial::Args),
    /// Denoise a drawn scene, and write a before/after picture
    Demo(demo::Args),
    /// Offer this machine's device to `denoise --remote`
    #[cfg(feature = "remote")]
    Serve(serve::Args),
    /// Run the bare network on an f32 NCHW array
    Infer(infer::Args),
    /// Time the network, or a whole photo in memory
    Bench(bench::Args),
    /// List the GPU adapters
    Devices(devices::Args),
    /// Compare each layer of a backend with the ndarray reference
    Check(check::Args),
    /// List models with their licences, or install one
    Models(models::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Fine-tune a model on your own pictures or raws
    #[cfg(feature = "train")]
    Train(train::Args),
    /// Score models by noise level
    #[cfg(feature = "train")]
    Eval(eval::Args),
}

fn main() -> ExitCode {
    // With RUST_BACKTRACE set, CubeCL's compiler would record thousands of stack traces, one thread at a time. Panics
    // still get theirs.
    if std::env::var_os("RUST_LIB_BACKTRACE").is_none() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("RUST_LIB_BACKTRACE", "0") };
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == denoise::DECODER_ARGUMENT) {
        return ExitCode::from(u8::from(rawburn::raw::serve_decoder().is_err()));
    }
    print::escape_panics();
    run(parse().command).unwrap_or_else(|error| {
        remark!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// clap quotes the arguments that it refuses, so its message is made again from escaped ones.
fn parse() -> Cli {
    let arguments = with_subcommand(std::env::args_os().collect());
    Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        let escaped = arguments.iter().map(|argument| print::escaped(&argument.to_string_lossy()));
        Cli::try_parse_from(escaped).err().unwrap_or(error).exit()
    })
}

/// Files that are dropped on the program come with no subcommand. A plain word that names no file stays as it is, so
/// that a slip in a subcommand is answered as one.
fn with_subcommand(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let Some(first) = arguments.get(1) else { return arguments };
    let (text, path) = (first.to_string_lossy(), Path::new(first));
    let is_own = ["help", "-h", "--help", "-V", "--version"].contains(&&*text);
    let is_for_denoise = text.starts_with('-') || text.contains(['.', '/', '\\', '*', '?']) || path.exists();
    if is_for_denoise && !is_own && Cli::command().find_subcommand(first).is_none() {
        arguments.insert(1, "denoise".into());
    }
    arguments
}

fn run(command: Command) -> Result<ExitCode> {
    interrupt::watch()?;
    match command {
        Command::Denoise(args) => denoise::run(&args),
        Command::Trial(args) => trial::run(&args),
        Command::Demo(args) => demo::run(&args),
        #[cfg(feature = "remote")]
        Command::Serve(args) => serve::run(&args),
        Command::Infer(args) => infer::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Models(args) => models::run(&args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        #[cfg(feature = "train")]
        Command::Train(args) => train::run(&args),
        #[cfg(feature = "train")]
        Command::Eval(args) => eval::run(&args),
    }
}
