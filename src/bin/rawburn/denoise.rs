//! `rawburn denoise`: raws in, clean files out.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use rawburn::{
    Region,
    raw::{Batch, Event, Format, Outcome, RawError, Report, Settings, Summary},
};
use serde_json::{Value, json};

use crate::engine::{EngineArgs, INTERRUPTED, exit_interrupted};

/// Makes this program a decoder for another copy of itself. It is no part of the command line that users see.
pub const DECODER_ARGUMENT: &str = "--serve-decoder";

const BAR_STEPS: u64 = 100_000;

pub const EXAMPLES: &str = "\
Examples:
  rawburn denoise IMG_0001.CR3                     writes IMG_0001-denoised.dng beside it
  rawburn denoise shoot --recursive -o clean       a whole tree; run it again to resume
  rawburn denoise IMG_0001.CR3 -o IMG_0001.jpg     a picture to share
  rawburn denoise IMG_0001.CR3 --crop 2000,1500,800,600 --compare --strength 0.8 -o trial.png
  rawburn denoise DSCF0001.RAF --model rawnind     after `rawburn models install rawnind`";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Raw files, or folders of them
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// A folder for the results, or the name of one result [default: beside each source]
    #[arg(short, long, value_name = "FILE|DIR")]
    output: Option<PathBuf>,
    /// The kind of file to write [default: by the extension of -o, or else dng]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// How much of the noise to remove, from 0 to 1
    #[arg(long, value_name = "0..1", default_value_t = 1.0, allow_negative_numbers = true)]
    strength: f32,
    /// Denoise this part alone, in pixels of the photo before any rotation
    #[arg(long, value_name = "X,Y,W,H", value_parser = parse_crop)]
    crop: Option<Region>,
    /// Also write a before/after PNG at 100%
    #[arg(long)]
    compare: bool,
    /// Search subfolders too, and mirror their tree
    #[arg(short, long)]
    recursive: bool,
    /// Replace results that exist; a source is never replaced
    #[arg(long)]
    overwrite: bool,
    /// Print a report as JSON, with seconds by stage
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

fn parse_crop(text: &str) -> Result<Region, &'static str> {
    match text.split(',').map(|number| number.trim().parse()).collect::<Result<Vec<usize>, _>>().as_deref() {
        Ok(&[x, y, width, height]) => Ok(Region { x, y, width, height }),
        _ => Err("expected four whole numbers, such as 2000,1500,800,600"),
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let started = Instant::now();
    if let Some(threads @ 1..=1024) = args.engine.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    // A second Ctrl-C does not wait. What it leaves is hidden, and the next run removes it.
    ctrlc::set_handler(move || {
        if flag.swap(true, Relaxed) {
            exit_interrupted();
        }
    })?;

    let settings = args.crop.into_iter().fold(Settings::new().strength(args.strength), Settings::crop);
    let mut batch = Batch::new(&args.inputs).settings(settings).stop_on(stop.clone());
    batch = batch.recursive(args.recursive).overwrite(args.overwrite).compare(args.compare);
    batch = args.format.into_iter().fold(args.output.iter().fold(batch, Batch::output), Batch::format);
    if let Ok(program) = std::env::current_exe() {
        batch = batch.isolate([program.into_os_string(), DECODER_ARGUMENT.into()]);
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {elapsed} gone, {eta} left")?;
    let bar = ProgressBar::new(BAR_STEPS).with_style(style);
    let summary = batch.run(&args.engine.nets()?, &args.engine.options(), |event| match event {
        Event::Progress(share) => bar.set_position((share * BAR_STEPS as f64) as u64),
        Event::File(report) => bar.suspend(|| print_file(report, args.json)),
        _ => {}
    });
    bar.finish_and_clear();
    let (summary, seconds) = (summary?, started.elapsed().as_secs_f64());

    summary.devices.iter().flat_map(|info| &info.warnings).for_each(|warning| eprintln!("warning: {warning}"));
    let count = |name| summary.reports.iter().filter(|report| status(report) == name).count();
    let [written, kept, failed, left] = ["written", "kept", "failed", "interrupted"].map(count);
    if args.json {
        writeln!(std::io::stdout(), "{:#}", to_json(&summary, seconds))?;
    } else {
        let device = summary.devices.first().map(|info| format!(" on {info}")).unwrap_or_default();
        let others = [(kept, "kept"), (failed, "failed"), (left, "left for the next run")];
        let others: String =
            others.iter().filter(|other| other.0 > 0).map(|(n, what)| format!(", {n} {what}")).collect();
        eprintln!("{written} denoised in {seconds:.1} s{device}{others}");
    }
    Ok(ExitCode::from(if left > 0 { INTERRUPTED } else { (failed > 0).into() }))
}

fn status(report: &Report) -> &'static str {
    match report.outcome {
        Outcome::Written(_) => "written",
        Outcome::Kept => "kept",
        Outcome::Failed(RawError::Interrupted) => "interrupted",
        _ => "failed",
    }
}

/// A file's name may hold anything, and a terminal acts on control characters.
fn printable(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { letter.escape_default().collect() } else { letter.to_string() })
        .collect()
}

fn print_file(report: &Report, json: bool) {
    let (source, result) = (report.source.display(), report.result.display());
    let line = match &report.outcome {
        Outcome::Failed(RawError::Interrupted) => return,
        Outcome::Failed(error) => return eprintln!("{}", printable(&format!("error: {source}: {error}"))),
        _ if json => return,
        Outcome::Kept => format!("{source}: kept {result}, which exists; --overwrite replaces it"),
        _ => format!("{source} -> {result}"),
    };
    // A reader that has gone away is no reason to stop the batch.
    writeln!(std::io::stdout(), "{}", printable(&line)).unwrap_or_default();
}

fn to_json(summary: &Summary, seconds: f64) -> Value {
    let text = |path: &Path| Value::from(path.to_string_lossy());
    let file = |report: &Report| {
        let mut file = json!({"input": text(&report.source), "output": text(&report.result), "status": status(report)});
        match &report.outcome {
            Outcome::Written(written) => {
                (file["width"], file["height"]) = (json!(written.width), json!(written.height));
                (file["sensor"], file["model"]) = (json!(written.sensor), json!(written.model));
                (file["compare"], file["seconds"]) =
                    (json!(written.comparison.as_deref().map(text)), json!(written.seconds));
            }
            Outcome::Failed(error) => file["error"] = json!(error.to_string()),
            _ => {}
        }
        file
    };
    let files: Vec<Value> = summary.reports.iter().map(file).collect();
    let mut stages = json!({"total": seconds, "open": summary.open_seconds});
    for stage in ["decode", "wait", "denoise", "encode"] {
        stages[stage] =
            json!(files.iter().filter_map(|file| file["seconds"][stage].as_f64()).fold(0.0, |sum, part| sum + part));
    }
    json!({"version": 1, "devices": summary.devices, "seconds": stages, "files": files})
}
