//! `rawburn denoise`: raws in, clean files out.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use rawburn::{
    Options, Region,
    raw::{Batch, Event, Format, Outcome, Report, Settings, Shard},
};

use crate::{
    choices,
    engine::{EngineArgs, print_warnings_of},
    interrupt::{INTERRUPTED, stop_on_interrupt},
    look::LookArgs,
    patterns,
    print::{pretty, remark, say},
    summary::{self, Tally},
};

/// Makes this program a decoder for another copy of itself. It is no part of the command line that users see.
pub const DECODER_ARGUMENT: &str = "--serve-decoder";

const BAR_STEPS: u64 = 100_000;

const DEVICE_HELP: &str = "A GPU, by its index in `rawburn devices` or a part of its name; `off` for the CPU; or `all` \
                           GPUs. Repeat it to share the files [env: RAWBURN_DEVICE]";

pub const EXAMPLES: &str = "\
Examples:
  rawburn IMG_0001.CR3                             writes IMG_0001-denoised.dng beside it
  rawburn denoise shoot --recursive -o clean       a whole tree; run it again to resume
  rawburn denoise shoot -r --min-rating 3 --min-iso 1600 --dry-run
  rawburn denoise tethered --watch -o clean        each photo as it arrives
  rawburn denoise IMG_0001.CR3 -o share.jpg        a picture to share
  rawburn trial IMG_0001.CR3                       a contact sheet, to choose --grain by
  rawburn denoise night --dark darks/*.CR3 --grain 0.25 --compact
  rawburn denoise IMG_0001.CR3 --model rawnind     after `rawburn models install rawnind`";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("device", |arg| arg.action(clap::ArgAction::Append).help(DEVICE_HELP)))]
pub struct Args {
    /// Raw files, or folders of them
    #[arg(value_name = "INPUT", required_unless_present = "files_from")]
    inputs: Vec<PathBuf>,
    /// Read more inputs from a list, one on each line; - is standard input
    #[arg(long, value_name = "FILE|-")]
    files_from: Vec<PathBuf>,
    /// Pass over photos taken at a lower ISO
    #[arg(long, value_name = "N")]
    min_iso: Option<u32>,
    /// Pass over rejects, and photos with fewer stars in their sidecar or file
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=5), allow_negative_numbers = true)]
    min_rating: Option<u8>,
    /// List what would be written, kept and passed over, with the space needed
    #[arg(long)]
    dry_run: bool,
    /// Keep going as files arrive, until Ctrl-C
    #[arg(long, conflicts_with = "dry_run")]
    watch: bool,
    /// A folder for the results, or the name of one result [default: beside each source]
    #[arg(short, long, value_name = "FILE|DIR")]
    output: Option<PathBuf>,
    /// The kind of file to write [default: by the extension of -o, or else dng]
    #[arg(long, value_parser = choices::format(), ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    look: LookArgs,
    /// How much of the noise to remove, from 0 to 1. What stays has its colour; see --grain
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
    /// Replace each photo's own result; no other file is ever replaced
    #[arg(long)]
    overwrite: bool,
    /// Do only this part of the files; every machine splits them the same way
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Use the device of a `rawburn serve`, with the token in RAWBURN_TOKEN. Repeat it to share the files
    #[arg(long, value_name = "HOST:PORT", hide = !cfg!(feature = "remote"))]
    remote: Vec<String>,
    /// Print a report as JSON, with seconds by stage
    #[arg(long)]
    json: bool,
    /// Print "12 of 340" on standard error after each photo, even with --json or on a terminal
    #[arg(long)]
    progress: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

fn parse_crop(text: &str) -> Result<Region, &'static str> {
    match text.split(',').map(|number| number.trim().parse()).collect::<Result<Vec<usize>, _>>().as_deref() {
        Ok(&[x, y, width, height]) => Ok(Region { x, y, width, height }),
        _ => Err("expected four whole numbers, such as 2000,1500,800,600"),
    }
}

impl Args {
    fn batch(&self) -> Result<Batch> {
        let settings = self.crop.into_iter().fold(Settings::new().strength(self.strength), Settings::crop);
        let mut batch = Batch::new(patterns::expand(&self.inputs)).settings(self.look.apply(settings));
        batch = batch.recursive(self.recursive).overwrite(self.overwrite).compare(self.compare);
        batch = self.output.iter().fold(batch, Batch::output);
        batch = self.format.into_iter().fold(batch, Batch::format);
        batch = self.shard.into_iter().fold(batch, Batch::shard);
        batch = self.files_from.iter().try_fold(batch, Batch::files_from)?;
        batch = self.min_iso.into_iter().fold(batch, Batch::min_iso);
        batch = self.min_rating.into_iter().fold(batch, Batch::min_rating);
        batch = self.look.dark.open()?.into_iter().fold(batch, Batch::dark);
        batch = batch.dry_run(self.dry_run).watch(self.watch);
        Ok(match std::env::current_exe() {
            Ok(program) => batch.isolate([program.into_os_string(), DECODER_ARGUMENT.into()]),
            Err(_) => batch,
        })
    }

    /// The devices that share the work, if there are servers or several; and what runs it without them.
    fn devices(&self) -> Result<(Vec<Options>, Options)> {
        let servers = self.remote.iter().map(|address| self.server(address)).collect::<Result<Vec<_>>>()?;
        let local = self.engine.each_device();
        let alone = local.first().cloned().unwrap_or_else(|| self.engine.on_any_device());
        Ok((if servers.is_empty() && local.len() < 2 { Vec::new() } else { [local, servers].concat() }, alone))
    }

    #[cfg(feature = "remote")]
    fn server(&self, address: &str) -> Result<Options> {
        Ok(self.engine.on_any_device().remote(address, &crate::serve::token()?))
    }

    #[cfg(not(feature = "remote"))]
    fn server(&self, address: &str) -> Result<Options> {
        anyhow::bail!("this build cannot use the server at {address}: install rawburn with `--features remote`")
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let started = Instant::now();
    if let Some(threads @ 1..=1024) = args.engine.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }
    // Before Ctrl-C is taken over, since a list may be waiting on a terminal.
    let batch = args.batch()?;
    // What a second Ctrl-C leaves is hidden, and the next run removes it.
    let stop = stop_on_interrupt();
    let (shared, alone) = args.devices()?;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {elapsed} gone, {eta} left")?;
    let (bar, tally) = (ProgressBar::new(BAR_STEPS).with_style(style), Mutex::new(Tally::default()));
    let lacks_bar = !(args.json || io::stderr().is_terminal());
    let has_stood_in = AtomicBool::new(false);
    let note = |event: &Event| {
        bar.suspend(|| summary::print(event, args.json, args.dry_run, args.watch));
        tally.lock().unwrap_or_else(PoisonError::into_inner).add(event, args.watch);
    };
    let tell = |event: Event| match event {
        Event::Progress(share) => bar.set_position((share * BAR_STEPS as f64) as u64),
        Event::Count { done, total, .. } => {
            if done == 0 {
                bar.reset();
            }
            bar.set_message(format!("{done} of {total}"));
            if done > 0 && (args.progress || (lacks_bar && total > 1)) {
                bar.suspend(|| remark!("{done} of {total}"));
            }
        }
        event => {
            note(&event);
            if let Event::File(Report { outcome: Outcome::Written(written), .. }) = event
                && let Some(warning) = args.engine.stand_in_warning(written.sensor)
                && !has_stood_in.swap(true, Relaxed)
            {
                note(&Event::Warning(&warning));
            }
        }
    };
    if args.watch && !args.json {
        remark!("watching for photos; Ctrl-C ends it");
    }
    let is_local = shared.is_empty() && !args.dry_run;
    let run =
        || -> Result<_> { Ok(batch.stop_on(stop.clone()).devices(shared).run(&args.engine.nets()?, &alone, tell)?) };
    let outcome = if is_local { args.engine.while_drivers_load(run) } else { run() };
    bar.finish_and_clear();
    let (outcome, seconds) = (outcome?, started.elapsed().as_secs_f64());
    let tally = tally.into_inner().unwrap_or_else(PoisonError::into_inner);

    outcome.devices.iter().for_each(print_warnings_of);
    match (args.json, args.dry_run) {
        (true, _) if args.watch => {}
        (true, _) => pretty(&summary::to_json(&outcome, &tally.warnings, seconds))?,
        (false, true) => {
            say!("{}", tally.foresight())?;
            outcome.space.iter().try_for_each(|disk| say!("{disk}"))?;
        }
        (false, false) => remark!("{}", tally.to_line(&outcome, seconds)),
    }
    let short = outcome.space.iter().find(|disk| args.dry_run && !disk.fits());
    short.iter().for_each(|disk| remark!("error: the results will not fit in {}", disk.folder.display()));
    let has_failed = tally.failed() > 0 || short.is_some();
    Ok(ExitCode::from(if tally.left > 0 && stop.load(Relaxed) { INTERRUPTED } else { has_failed.into() }))
}
