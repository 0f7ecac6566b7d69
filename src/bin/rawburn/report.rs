//! `rawburn check --report`: what a bug report needs.

use std::env::consts::{ARCH, OS};
use std::process::ExitCode;

use anyhow::Result;
use rawburn::{Capabilities, DeviceReport, Net, Options};

use crate::print::{JSON_VERSION, say};

pub fn run(net: &Net, options: &Options, json: bool) -> Result<ExitCode> {
    let system = format!("rawburn {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION"));
    let report = DeviceReport::new(net, options)?;
    if json {
        let mut value = serde_json::to_value(&report)?;
        (value["version"], value["system"]) = (JSON_VERSION.into(), system.into());
        say!("{value}")?;
    } else {
        say!("system     {system}")?;
        print(&report)?;
    }
    let has_failed = report.failure.is_some() || report.ranking.engines.iter().any(|engine| engine.failure.is_some());
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn print(report: &DeviceReport) -> Result<()> {
    report.adapters.iter().try_for_each(|adapter| say!("adapter    {adapter}, driver {}", adapter.driver))?;
    match &report.gpu {
        Some(gpu) => print_gpu(gpu)?,
        None => say!("tried      {}", report.failure.as_deref().unwrap_or("no GPU"))?,
    }
    say!("model      {}\n", report.ranking.model)?;
    say!("engine     error    ms per 512 tile")?;
    for engine in &report.ranking.engines {
        let error = engine.error.map_or("-".into(), |error| format!("{error:.1e}"));
        let outcome = engine.ms_per_512_tile.map(|ms| format!("{ms:.2}")).or(engine.failure.clone());
        let mark = if report.ranking.winner.as_ref() == Some(&engine.name) { "  the winner" } else { "" };
        say!("{:<10} {error:<8} {}{mark}", engine.name, outcome.unwrap_or_default())?;
    }
    Ok(())
}

fn print_gpu(gpu: &Capabilities) -> Result<()> {
    let matrices: Vec<_> = gpu.matrices.iter().map(|[m, n, k]| format!("{m}x{n}x{k}")).collect();
    let [fewest, most] = gpu.subgroup_sizes;
    let memory = gpu.memory_bytes.map_or("unknown".into(), |bytes| format!("{} MiB", bytes >> 20));
    say!("tried      {}, through {}", gpu.adapter, gpu.language)?;
    say!("matrices   {}", if matrices.is_empty() { "none".into() } else { matrices.join(", ") })?;
    say!("workgroup  {} invocations in subgroups of {fewest} to {most}", gpu.workgroup_size)?;
    say!("memory     {memory}; {} MiB a buffer; {} KiB shared", gpu.buffer_bytes >> 20, gpu.shared_bytes >> 10)?;
    Ok(say!("features   {}", gpu.features.join(" "))?)
}
