//! `rawburn check`: each layer against ndarray.

use std::process::ExitCode;

use anyhow::Result;
use rawburn::{Auto, Denoiser};

use crate::engine::{EngineArgs, print_warnings_of};
use crate::print::{JSON_VERSION, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let check = Denoiser::<Auto>::check(&args.engine.net()?, &args.engine.options())?;
    print_warnings_of(&check.engine);
    if args.json {
        let mut report = serde_json::to_value(&check)?;
        report["version"] = JSON_VERSION.into();
        say!("{report}")?;
    } else {
        say!("{} against ndarray, as shares of each layer's peak\n", check.engine)?;
        let width = check.layers.iter().map(|layer| layer.name.chars().count()).fold(20, usize::max);
        check.layers.iter().try_for_each(|layer| say!("{:<width$} {:.1e}", layer.name, layer.error))?;
        match &check.first_wrong {
            Some(name) => say!("\n{name} is the first layer that differs by more than {:.0e}", check.limit)?,
            None => say!("\nEvery layer is within {:.0e}", check.limit)?,
        }
    }
    Ok(if check.first_wrong.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
