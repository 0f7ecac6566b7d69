//! Turns the shipped Bayer network into a Burn module with embedded weights.

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "src/graph/onnx/proto.rs"]
mod proto;

use std::path::Path;

use burn_onnx::{LoadStrategy, ModelGen};
use prost::Message;

const BAYER: &str = "onnx/bayer.onnx";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={BAYER}");
    let mut model = proto::Model::decode(&std::fs::read(BAYER)?[..])?;
    model.graph.iter_mut().for_each(widen);
    let widened = Path::new(&std::env::var("OUT_DIR")?).join("bayer.onnx");
    std::fs::write(&widened, model.encode_to_vec())?;
    let input = widened.to_str().ok_or("the build folder's path is not UTF-8")?;
    ModelGen::new().input(input).out_dir("onnx").load_strategy(LoadStrategy::Embedded).run_from_script();
    Ok(())
}

/// Carries out the casts of the stored f16 weights. The importer would keep them, and ndarray has no f16.
fn widen(graph: &mut proto::Graph) {
    for cast in graph.node.extract_if(.., |node| node.op_type == "Cast") {
        for tensor in graph.initializer.iter_mut().filter(|tensor| tensor.name == cast.input[0]) {
            let halves = tensor.raw_data.as_chunks().0.iter().map(|&bytes| half::f16::from_le_bytes(bytes));
            tensor.raw_data = halves.flat_map(|value| value.to_f32().to_le_bytes()).collect();
            (tensor.name, tensor.data_type) = (cast.output[0].clone(), proto::FLOAT);
        }
    }
}
