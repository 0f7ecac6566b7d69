//! `rawburn check`: each layer against ndarray.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use rawburn::{Auto, Denoiser, Options};

use crate::engine::{EngineArgs, print_warnings_of};
use crate::print::{JSON_VERSION, remark, say};

#[derive(clap::Args)]
pub struct Args {
    /// Print what a bug report needs instead: the adapter, its driver and features, and each engine's error and speed
    #[arg(long, conflicts_with_all = ["backend", "precision"])]
    report: bool,
    /// Write each GPU kernel that is built into this folder, as .spv, .metal or .wgsl
    #[arg(long, value_name = "DIR")]
    dump_kernels: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (net, options) =
        (args.engine.net()?, args.dump_kernels.iter().fold(args.engine.options(), Options::dump_kernels));
    if let Some(folder) = &args.dump_kernels {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    if args.report {
        return crate::report::run(&net, &options, args.json);
    }
    let check = Denoiser::<Auto>::check(&net, &options)?;
    print_warnings_of(&check.engine);
    if args.dump_kernels.is_some() && check.engine.kernel_builds.is_empty() {
        remark!("warning: {} has no GPU kernels to write; --backend wgpu asks for a GPU", check.engine);
    }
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
