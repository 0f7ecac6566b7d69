//! `rawburn infer`: the bare network, from one .npy file to another.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use npyz::WriterBuilder;
use rawburn::Denoiser;

use crate::engine::{EngineArgs, print_warnings};

#[derive(clap::Args)]
pub struct Args {
    /// A float32 array of shape [batch, planes, height, width]
    #[arg(value_name = "IN.npy")]
    input: PathBuf,
    /// Where to write the network's answer
    #[arg(short, long, value_name = "OUT.npy")]
    output: PathBuf,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let ([batch, planes, height, width], values) =
        read(&args.input).with_context(|| format!("cannot read {}", args.input.display()))?;
    ensure!(args.output.canonicalize().ok() != args.input.canonicalize().ok(), "the output would replace the input");
    let net = args.engine.nets()?.into_iter().find(|net| net.planes() == planes);
    let net = net.with_context(|| format!("the model has no network that takes {planes} planes"))?;
    let denoiser = Denoiser::with_options(&net, &args.engine.options())?;
    let answer = denoiser.infer(&values, height, width)?;
    print_warnings(&denoiser);
    let [channels, rows, columns] = net.output_shape(height, width);
    write(&args.output, [batch, channels, rows, columns], answer)
        .with_context(|| format!("cannot write {}", args.output.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// An array's shape, and its values in C order.
fn read(path: &Path) -> Result<([usize; 4], Vec<f32>)> {
    let bytes = std::fs::read(path)?;
    let file = npyz::NpyFile::new(&bytes[..]).context("it is not a .npy array")?;
    let &[n, c, h, w] = file.shape() else {
        bail!("its shape is {:?}, not [batch, planes, height, width]", file.shape())
    };
    let (shape, strides) = ([n, c, h, w].map(|side| side as usize), file.strides().to_vec());
    let (count, dtype) = (shape.iter().fold(1_usize, |count, &side| count.saturating_mul(side)), file.dtype().descr());
    let Ok(data) = file.data::<f32>() else { bail!("its type is {dtype}, not float32") };
    ensure!(count <= bytes.len() / size_of::<f32>(), "it is shorter than its shape, {shape:?}");
    let stored: Vec<f32> = data.collect::<Result<_, _>>().context("it is shorter than its shape")?;
    let place = |at: usize| {
        let step =
            |(rest, place), (&side, &stride): (&usize, &u64)| (rest / side, place + rest % side * stride as usize);
        shape.iter().zip(&strides).rev().fold((at, 0), step).1
    };
    Ok((shape, (0..count).map(|at| stored[place(at)]).collect()))
}

/// The file appears whole or not at all.
fn write(path: &Path, shape: [usize; 4], values: Vec<f32>) -> Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    let mut buffer = BufWriter::new(&mut file);
    let options = npyz::WriteOptions::new().default_dtype().shape(&shape.map(|side| side as u64));
    let mut writer = options.writer(&mut buffer).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    buffer.flush()?;
    drop(buffer);
    // Unlike tempfile's own, this rename takes Windows's long paths.
    std::fs::rename(file.path(), path)?;
    file.disable_cleanup(true);
    Ok(())
}
