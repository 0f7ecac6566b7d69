//! `rawburn devices`: the adapters that `--device` can name.

use std::process::ExitCode;

use anyhow::Result;
use rawburn::{Api, Gpu, Ranking};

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
    let options = guarded_options().api(args.api);
    let adapters = Gpu::list(&options)?;
    if args.json {
        let mut report = serde_json::json!({ "version": JSON_VERSION, "adapters": adapters });
        for (index, adapter) in adapters.iter().enumerate() {
            report["adapters"][index]["rankings"] = serde_json::to_value(Ranking::remembered(adapter, &options))?;
        }
        say!("{report}")?;
    } else if adapters.is_empty() {
        say!("No GPU adapter was found, so rawburn uses the CPU.")?;
    } else {
        for adapter in &adapters {
            say!("{adapter}, driver {}", adapter.driver)?;
            Ranking::remembered(adapter, &options).iter().try_for_each(|ranking| say!("   {ranking}"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
