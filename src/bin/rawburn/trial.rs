//! `rawburn trial`: one contact sheet, to choose a grain and a model by.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, ArgMatches, Command, FromArgMatches};
use rawburn::{
    Denoiser, Net, Region,
    raw::{Format, Photo, Sensor, Trial},
};

use crate::{
    engine::{EngineArgs, print_warnings},
    look::DarkArgs,
    print::{remark, say},
    store::PUBLISHED,
};

const MODEL_HELP: &str = "An .onnx or .dtmodel file, or an installed model's name, to show beside the shipped model. \
                          Repeat it for several [default: every installed model]";

#[derive(clap::Args)]
#[command(mut_arg("model", |arg| arg.action(ArgAction::Append).help(MODEL_HELP)))]
pub struct Args {
    /// A raw file
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The sheet's name, or a folder for it [default: FILE-trial.png, beside the photo]
    #[arg(short, long, value_name = "PNG|DIR")]
    output: Option<PathBuf>,
    /// The grains to show [default: 0,0.25,0.5]
    #[arg(long, value_name = "0..1,...", value_delimiter = ',', allow_negative_numbers = true)]
    grain: Vec<f32>,
    #[command(flatten)]
    dark: DarkArgs,
    #[command(flatten)]
    models: Models,
    #[command(flatten)]
    engine: EngineArgs,
}

/// Every value of the engine's `--model`. It must be read before the engine, which takes the first and drops the rest.
struct Models(Vec<PathBuf>);

impl FromArgMatches for Models {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.get_many("model").into_iter().flatten().cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|models| *self = models)
    }
}

impl clap::Args for Models {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl Args {
    /// The network that `denoise` would use of the shipped model, and of each other.
    fn nets(&self, sensor: Sensor) -> Result<Vec<Net>> {
        let suited = |model: Option<&Path>| -> Result<Option<Net>> {
            let mut engine = self.engine.clone();
            engine.model = model.map(Into::into);
            let nets = engine.nets()?;
            Ok(sensor.networks().iter().find_map(|&kind| nets.iter().find(|net| net.kind() == kind)).cloned())
        };
        let mut nets = Vec::from_iter(suited(None)?);
        for path in &self.models.0 {
            let net = suited(Some(path))?;
            nets.push(net.with_context(|| format!("{} has no network for {sensor} files", path.display()))?);
        }
        if self.models.0.is_empty() {
            for model in PUBLISHED.iter().filter(|model| model.folder().is_ok_and(|folder| folder.is_dir())) {
                let warn = |error: &anyhow::Error| remark!("warning: {} is left out: {error:#}", model.name);
                nets.extend(suited(Some(model.name.as_ref())).inspect_err(warn).unwrap_or_default());
            }
        }
        Ok(nets)
    }

    /// The name that was given; or else the usual one, with a number if another file has it.
    fn sheet(&self, trial: &Trial) -> Result<PathBuf> {
        let is_folder = |path: &Path| {
            path.is_dir() || path.extension().is_none() || path.to_string_lossy().ends_with(std::path::is_separator)
        };
        let folder = match self.output.as_deref() {
            Some(path) if !is_folder(path) => {
                let is_png = Format::from_path(path) == Some(Format::Png);
                ensure!(is_png, "a sheet is a PNG, which keeps its grain as it is, and cannot be {}", path.display());
                return Ok(path.into());
            }
            folder => folder.or(self.input.parent()).unwrap_or(Path::new("")),
        };
        let numbered = |number: usize| {
            let mut name = self.input.file_stem().unwrap_or_default().to_owned();
            name.push(if number == 1 { "-trial.png".into() } else { format!("-{number}-trial.png") });
            folder.join(name)
        };
        (1..).map(numbered).find(|path| trial.may_take(path)).context("every name for the sheet is taken")
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let photo = match args.dark.open()? {
        Some(dark) => Photo::open_with_dark(&args.input, &dark),
        None => Photo::open(&args.input),
    };
    let photo = photo.with_context(|| args.input.display().to_string())?;
    photo.warnings().iter().for_each(|warning| remark!("warning: {}: {warning}", args.input.display()));
    let mut trial = Trial::new(&photo);
    if !args.grain.is_empty() {
        trial = trial.grains(args.grain.iter().copied());
    }
    let (sheet, options) = (args.sheet(&trial)?, args.engine.options());
    let open = |net: &Net| Denoiser::with_options(net, &options);
    let models: Vec<Denoiser> = args.nets(photo.sensor())?.iter().map(open).collect::<Result<_, _>>()?;
    trial.save(&models, &sheet)?;
    models.iter().for_each(print_warnings);
    for (name, Region { x, y, width, height }) in trial.crops() {
        say!("{name:<12} --crop {x},{y},{width},{height}")?;
    }
    say!("{:<12} {}", "wrote", sheet.display())?;
    Ok(ExitCode::SUCCESS)
}
