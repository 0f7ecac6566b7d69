//! Turns each shipped network into a Burn module with its weights, and the graph that those weights belong in.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "src/graph/onnx/proto.rs"]
mod proto;

use std::collections::BTreeMap;
use std::env::var;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use burn_onnx::{LoadStrategy, ModelGen};
use burn_pack::{Bytes, DType};
use prost::Message;

/// These take 10 MB off the command. The first needs glibc 2.36, and the second lld, which is Rust's own on x86.
const SHRINKING_FLAGS: [&str; 2] = ["-Wl,-z,pack-relative-relocs", "-Wl,--icf=all"];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(var("OUT_DIR")?).join("onnx");
    std::fs::create_dir_all(&folder)?;
    for flag in SHRINKING_FLAGS.into_iter().filter(|flag| links_and_runs(flag, &folder).unwrap_or(false)) {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
    let mut files = vec![
        ("xtrans", rawburn_weights_sensors::XTRANS.to_vec()),
        ("linear", rawburn_weights_sensors::LINEAR.to_vec()),
        #[cfg(feature = "best")]
        ("best", rawburn_weights_best::BEST.to_vec()),
    ];
    for (name, path) in [("bayer", "onnx/bayer.onnx"), ("fast", "onnx/fast.onnx"), ("plain", "onnx/plain.graph")] {
        println!("cargo::rerun-if-changed={path}");
        files.push((name, std::fs::read(path).map_err(|error| format!("{path}: {error}"))?));
    }
    for (name, file) in files {
        import(&file, &folder.join(name)).map_err(|error| format!("the network {name}: {error}"))?;
    }
    Ok(())
}

/// Whether a program for this Linux machine works with a linker's flag. No linker checks the first against the C library.
fn links_and_runs(flag: &str, folder: &Path) -> Result<bool, Box<dyn Error>> {
    if !cfg!(target_os = "linux") || var("TARGET")? != var("HOST")? {
        return Ok(false);
    }
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    std::fs::write(&source, "fn main() { println!(); }")?;
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={flag}")).arg(source).arg("-o").arg(&program);
    Ok(rustc.output()?.status.success() && Command::new(program).output()?.status.success())
}

/// Writes the module as `STEM.rs`, its parameters as `STEM.bpk`, and its graph as `STEM.graph`.
fn import(file: &[u8], stem: &Path) -> Result<(), Box<dyn Error>> {
    let mut model = proto::Model::decode(file)?;
    let graph = model.graph.as_mut().ok_or("it has no graph")?;
    if graph.tensors_mut().any(|tensor| !tensor.external_data.is_empty()) {
        return Err("a shipped network holds its weights itself, and this one has external data".into());
    }
    widen(graph);
    fill(graph);
    let (widened, pack) = (stem.with_extension("onnx"), stem.with_extension("bpk"));
    std::fs::write(&widened, model.encode_to_vec())?;
    let input = widened.to_str().ok_or("the build folder's path is not UTF-8")?;
    ModelGen::new().input(input).out_dir("onnx").load_strategy(LoadStrategy::None).run_from_script();
    let parameters = burn_pack::Reader::from_file(&pack)?.into_tensors()?;
    link(model.graph.get_or_insert_default(), &parameters)?;
    let narrowed =
        burn_pack::Writer::new(parameters.into_iter().map(narrow).collect::<Result<_, _>>()?).into_bytes()?;
    std::fs::write(pack, &*narrowed)?;
    Ok(std::fs::write(stem.with_extension("graph"), model.encode_to_vec())?)
}

/// Gives each weight that has only a shape a value of its own, by which [`link`] knows it.
fn fill(graph: &mut proto::Graph) {
    for (index, tensor) in graph.initializer.iter_mut().enumerate() {
        if tensor.data_type == proto::FLOAT && tensor.raw_data.is_empty() {
            tensor.raw_data = (index as f32).to_le_bytes().repeat(tensor.dims.iter().product::<i64>() as usize).into();
        }
    }
}

/// A parameter in f16, if that loses nothing.
fn narrow(parameter: burn_pack::Tensor) -> Result<burn_pack::Tensor, burn_pack::Error> {
    let (name, dtype, shape, id, bytes) = parameter.into_parts()?;
    let exact = |&bytes: &[u8; 4]| {
        let half = half::f16::from_f32(f32::from_le_bytes(bytes));
        (dtype == DType::F32 && half.to_f32().to_le_bytes() == bytes).then(|| half.to_le_bytes())
    };
    Ok(match bytes.as_chunks().0.iter().map(exact).collect::<Option<Vec<_>>>().filter(|halves| !halves.is_empty()) {
        Some(halves) => burn_pack::Tensor::new(name, DType::F16, shape, id, Bytes::from_bytes_vec(halves.concat())),
        None => burn_pack::Tensor::new(name, dtype, shape, id, bytes),
    })
}

/// Holds all weights as bytes of f32. The importer would keep the casts of f16 weights, and ndarray has no f16.
fn widen(graph: &mut proto::Graph) {
    let initializers = &mut graph.initializer;
    graph.node.retain(|node| {
        let is_cast = |tensor: &&mut proto::Tensor| {
            node.op_type == "Cast" && tensor.data_type == proto::FLOAT16 && node.input == [tensor.name.as_str()]
        };
        let Some(tensor) = initializers.iter_mut().find(is_cast) else { return true };
        let bytes = std::mem::take(&mut tensor.raw_data);
        let halves = bytes.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes));
        let halves = halves.chain(tensor.int32_data.drain(..).map(|bits| bits as u16));
        tensor.float_data = halves.map(|bits| half::f16::from_bits(bits).into()).collect();
        (tensor.name, tensor.data_type) = (node.output[0].clone(), proto::FLOAT);
        false
    });
    for tensor in graph.tensors_mut().filter(|tensor| !tensor.float_data.is_empty()) {
        tensor.raw_data = tensor.float_data.drain(..).flat_map(f32::to_le_bytes).collect();
    }
}

/// Replaces each tensor's values by the names of the module's parameters that hold them, as external data.
///
/// The importer keeps no names, so the values are what tells the tensors apart. A parameter that is not one of the
/// graph's tensors, such as a folded constant, is added as an initializer that nothing reads.
fn link(graph: &mut proto::Graph, parameters: &[burn_pack::Tensor]) -> Result<(), Box<dyn Error>> {
    let mut holders: BTreeMap<Vec<u8>, Vec<String>> = BTreeMap::new();
    for parameter in parameters.iter().filter(|parameter| parameter.dtype == DType::F32) {
        holders.entry(parameter.to_bytes()?.to_vec()).or_default().push(parameter.name.clone());
    }
    for (bytes, names) in holders {
        let holds = |tensor: &&mut proto::Tensor| tensor.data_type == proto::FLOAT && tensor.raw_data == bytes;
        let tensors: Vec<_> = graph.tensors_mut().filter(holds).collect();
        if tensors.len() == names.len() {
            let entry = |name: &String| proto::Entry { key: "parameter".into(), value: name.clone() };
            for tensor in tensors {
                (tensor.raw_data, tensor.external_data) = (Default::default(), names.iter().map(entry).collect());
            }
        } else {
            let fixed = |name| proto::Tensor { name, raw_data: bytes.clone().into(), ..Default::default() };
            graph.initializer.extend(names.into_iter().map(fixed));
        }
    }
    Ok(())
}
