//! Turns the shipped ONNX network into a Burn module with embedded weights.

use burn_onnx::{LoadStrategy, ModelGen};

const STARTER: &str = "onnx/starter.onnx";

fn main() {
    println!("cargo::rerun-if-changed={STARTER}");
    ModelGen::new().input(STARTER).out_dir("onnx").load_strategy(LoadStrategy::Embedded).run_from_script();
}
