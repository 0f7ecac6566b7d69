//! `rawburn devices`: the adapters that `--device` can name.

use std::process::ExitCode;

use anyhow::Result;
use rawburn::{Api, Gpu};

use crate::choices;
use crate::engine::guarded_options;
use crate::print::{JSON_VERSION, say};

#[derive(clap::Args)]
pub struct Args {
    /// List only this graphics API's adapters [env: RAWBURN_API]
    #[arg(long, value_parser = choices::api(), ignore_case = true, default_value = "auto")]
    api: Api,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let adapters = Gpu::list(&guarded_options().api(args.api))?;
    if args.json {
        say!("{}", serde_json::json!({ "version": JSON_VERSION, "adapters": adapters }))?;
    } else if adapters.is_empty() {
        say!("No GPU adapter was found, so rawburn uses the CPU.")?;
    } else {
        adapters.iter().try_for_each(|adapter| say!("{adapter}, driver {}", adapter.driver))?;
    }
    Ok(ExitCode::SUCCESS)
}
