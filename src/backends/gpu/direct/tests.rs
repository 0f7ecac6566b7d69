//! The kernels' source with its products emulated, which any adapter runs, and their SPIR-V as NVIDIA would get it.

use crate::backends::gpu::family::Family;
use crate::backends::gpu::loaded::LoadedNet;
use crate::backends::gpu::network::Packed;
use crate::backends::gpu::plan::{Kernel, Launch};
use crate::backends::gpu::tests::{assert_right_within, exported, gpu};
use crate::backends::{Engine, Host, Planes, SelfTest};
use crate::graph::{Conv, Role};
use crate::{Net, NetKind, RandomNet};

fn packed(net: &Net, emulated: bool, side_cells: usize) -> Packed {
    Packed::new(net, Family::Direct { emulated }, Some(&SelfTest::new(net).unwrap().peaks), side_cells)
}

/// Holds the network to the CPU's answer: emulated, and on the device's own matrices where they suit.
fn assert_right(net: &Net, height: usize, width: usize, side_cells: usize) {
    let Some((gpu, _turn)) = gpu() else { return };
    let input = Planes::noise(net.planes(), height, width).unwrap();
    let expected = Host::cpu(net).unwrap().run(&input, None).unwrap();
    for emulated in [true].into_iter().chain(gpu.with_client(super::suits).then_some(false)) {
        let loaded = LoadedNet::new(gpu.stream().clone(), packed(net, emulated, side_cells)).unwrap();
        let actual = loaded.with_input(&input, |execution| execution.queue_pass().and_then(|()| execution.answer()));
        let error = actual.unwrap().error_from(&expected);
        assert!(error < 5e-3, "{}: {error:e}", net.manifest().name);
        assert_right_within(&loaded, &input, [height - 4, width - 4], &expected);
    }
}

fn plain() -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[8, 40]).build().unwrap()
}

fn wide() -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[40, 40]).build().unwrap()
}

#[test]
fn a_plain_u_net_is_right_in_whole_cubes_and_in_parts_of_them() {
    assert_right(&plain(), 22, 70, 2048);
}

#[test]
fn the_sums_of_small_maps_are_right_when_they_are_split() {
    let is_split = |launch: &&Launch| matches!(launch.kernel, Kernel::Direct(plan) if plan.splits > 1);
    let split = |net: &Net, side| packed(net, true, side).launches.iter().filter(is_split).count();
    assert_eq!([split(&wide(), 64), split(&Net::shipped(), 512), split(&Net::shipped(), 2048)], [4, 8, 0]);
    assert_right(&wide(), 10, 70, 64);
}

#[test]
fn the_standard_network_is_right_with_its_links_as_tails() {
    let net = Net::shipped();
    let steps = Family::Direct { emulated: true }.program(net.graph()).steps;
    let tails: Vec<_> = steps.iter().filter_map(|step| Some((step.tail.as_ref()?.role, step.passes_on))).collect();
    let (down, up) = ((Role::General, false), (Role::General, true));
    assert_eq!(tails, [down, down, down, up, up, (Role::Head, true)]);
    assert_right(&net, 16, 48, 2048);
}

#[test]
fn gated_blocks_and_their_tails_add_their_biases() {
    let net = exported("gated");
    let graph = net.graph();
    let biased = graph.rebuilt(|biased, id, inputs| {
        let Some(conv) = graph.conv(id) else { return biased.push(&graph[id].name, graph[id].op.clone(), inputs) };
        let bias = (0..conv.outputs).map(|at| ((id + 3 * at) % 7) as f32 / 10.0 - 0.3).collect();
        biased.push_conv(&graph[id].name, Conv { bias, ..conv.clone() }, inputs[0])
    });
    assert_right(&Net::new(biased.unwrap(), "biased").unwrap(), 12, 36, 2048);
}

#[test]
#[cfg(all(feature = "raw", not(target_os = "macos")))]
fn the_kernels_are_valid_spir_v_and_keep_their_loops_rolled() {
    use cubecl::wgpu::{AutoCompiler, WgpuCompiler};
    use cubecl_server::kernel::CompiledKernel;

    use crate::backends::gpu::compiler::options_of;
    use crate::backends::gpu::tests::{gpu_with, or_skip};

    let folder = tempfile::tempdir().unwrap();
    let Some((gpu, _turn)) = gpu_with(&crate::Options::new().kernel_cache(folder.path())) else { return };
    let Some(_) = or_skip(gpu.kernel_cache(), "SPIR-V") else { return };
    let (options, mut rolled) = (gpu.with_client(options_of).unwrap(), 0);
    for (net, side) in [(plain(), 2048), (wide(), 64), (Net::shipped(), 512)] {
        for kernel in
            LoadedNet::new(gpu.stream().clone(), packed(&net, false, side)).unwrap().uncached_kernels().unwrap()
        {
            let mut compiler = AutoCompiler::init(wgpu::Backend::Vulkan, &options);
            let built =
                CompiledKernel::compile(&*kernel, cubecl::define_kernel(&*kernel).unwrap(), &mut compiler, &options);
            let (built, path) = (built.unwrap(), folder.path().join("kernel.spv"));
            assert!(
                built.source.contains("OpCooperativeMatrixMulAddKHR") || kernel.name().contains("pixels"),
                "{}",
                kernel.name()
            );
            rolled += built.source.to_lowercase().replace('_', "").matches("dontunroll").count();
            std::fs::write(&path, bytemuck::cast_slice(&built.repr.unwrap().as_spirv().unwrap().assembled_module))
                .unwrap();
            let judged =
                std::process::Command::new("spirv-val").args(["--target-env", "vulkan1.3"]).arg(&path).status();
            let Some(status) = or_skip(judged.ok(), "spirv-val") else { return };
            assert!(status.success(), "{} is not valid", kernel.name());
        }
    }
    assert!(rolled >= 10, "{rolled}");
}
