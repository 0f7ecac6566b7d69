//! The kernels in forms that the test machine's device would not choose.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::wgpu::{WgpuBackend, WgpuDevice, WgpuRuntime, WgslCompiler};

use super::family::Family;
use super::image::Uploaded;
use super::loaded::LoadedNet;
use super::network::{Packed, Pass, read};
use super::pixels::{HEADER_BYTES, pixel_bytes};
use super::stream::Stream;
use super::tensor::Matrices;
use super::workspace::{ANSWER, PIXELS, SAMPLES, SLOTS};
use crate::backends::{Encoding, Engine, Format, Host, Planes, SelfTest};
use crate::tiles::Geometry;
use crate::{Api, Bayer, Denoiser, Frame, Gpu, NdArray, Net, NetKind, Options, RandomNet, Request};

/// What a test needs of a GPU, or `None` after saying that it skipped. RAWBURN_REQUIRE_GPU makes that a failure.
pub(super) fn or_skip<T>(found: Option<T>, what: &str) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("RAWBURN_REQUIRE_GPU").is_none(), "a GPU test would be skipped: no {what}");
        std::io::stderr().write_all(format!("SKIPPED a GPU test: no {what}\n").as_bytes()).unwrap();
    }
    found
}

pub(super) fn gpu() -> Option<(Gpu, MutexGuard<'static, ()>)> {
    gpu_with(&Options::new())
}

/// One test at a time has it: CubeCL makes instances of its own, and the Vulkan loader crashes if another thread does too.
pub(super) fn gpu_with(options: &Options) -> Option<(Gpu, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    or_skip(Gpu::open(options).ok(), "adapter").map(|gpu| (gpu, turn))
}

/// Its matrices as if planes could be twice as wide, and loops had to be long.
pub(crate) fn awkward_matrices() -> Option<(Gpu, Matrices, MutexGuard<'static, ()>)> {
    let (gpu, turn) = gpu()?;
    let mut matrices = or_skip(gpu.with_client(Matrices::of), "cooperative matrices")?;
    (matrices.widest_plane, matrices.loop_length) = (2 * matrices.widest_plane, 200);
    Some((gpu, matrices, turn))
}

/// Holds a pass that leaves out the answer's margins to `expected`, with NaN in every cell that a step does not compute.
pub(super) fn assert_right_within(loaded: &LoadedNet, input: &Planes, margins: [usize; 2], expected: &Planes) {
    let (packed, sides) = (&loaded.packed, [input.height, input.width]);
    let regions = packed.regions(sides, margins);
    let actual = loaded.with_input(input, |execution| {
        let spoil = |at: usize| execution.write(at, &vec![0xff; execution.buffers[at].size_in_used() as usize]);
        spoil(ANSWER);
        for (index, step) in packed.program.steps.iter().enumerate() {
            step.writes().for_each(|id| spoil(SLOTS + packed.slots.of(id)));
            Pass { regions: Some(&regions), ..execution.pass(index..index + 1) }.run(None)?;
        }
        execution.answer()
    });
    let actual = actual.unwrap();
    let within = |planes: &Planes| {
        let (height, width) = (planes.height, planes.width);
        let rows = planes
            .values
            .chunks(height * width)
            .flat_map(|plane| plane.chunks(width).take(height - margins[0]).skip(margins[0]));
        Planes { values: rows.flat_map(|row| &row[margins[1]..width - margins[1]]).copied().collect(), ..*planes }
    };
    let error = within(&actual).error_from(&within(expected));
    assert!(error < 5e-3, "{} on {:?}: {error:e}", packed.net.manifest().name, packed.family);
    assert!(actual.peak().is_nan(), "nothing was left out");
}

pub(super) fn exported(name: &str) -> Net {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/goldens/exported/{name}-default.onnx"));
    Net::open(path, NetKind::Bayer).unwrap()
}

#[test]
fn what_is_left_out_of_a_tile_never_reaches_its_kept_pixels() {
    let Some((gpu, _turn)) = gpu() else { return };
    let tensor = or_skip(gpu.with_client(Matrices::of), "cooperative matrices").map(Family::Tensor);
    let packed = gpu.families().into_iter().find(|family| matches!(family, Family::Packed { .. }));
    let plain = RandomNet::new(NetKind::Bayer).widths(&[8, 40]).build().unwrap();
    for (net, packed) in [(plain, None), (exported("gated"), packed)] {
        let (input, peaks) = (Planes::noise(4, 96, 208).unwrap(), SelfTest::new(&net).unwrap().peaks);
        let expected = Host::cpu(&net).unwrap().run(&input, None).unwrap();
        for family in tensor.into_iter().chain(packed).chain([Family::Portable]) {
            let loaded = LoadedNet::new(gpu.stream().clone(), Packed::new(&net, family, Some(&peaks), 64)).unwrap();
            [[64, 128], [71, 157]]
                .into_iter()
                .for_each(|margins| assert_right_within(&loaded, &input, margins, &expected));
        }
    }
}

#[test]
fn the_kernels_without_matrices_work_through_wgsl_from_counts_to_pixels() {
    let Some((gpu, _turn)) = gpu() else { return };
    // Left to choose, CubeCL would load OpenGL drivers beside a software adapter.
    let api = if gpu.info().api == Api::Vulkan { WgpuBackend::Vulkan } else { WgpuBackend::Auto };
    let client = <WgpuRuntime<WgslCompiler> as cubecl::__private::Runtime>::client(&WgpuDevice::default().on(api));
    let net = RandomNet::new(NetKind::Bayer).widths(&[12, 20]).root(true).build().unwrap();
    let peaks = SelfTest::new(&net).unwrap().peaks;

    let (width, height) = (128, 22);
    let counts: Vec<u16> =
        Planes::noise(1, height, width).unwrap().values.iter().map(|v| (v * 65535.0) as u16).collect();
    let frame = Frame::bayer(&counts, width, height, Bayer::Rggb).unwrap();
    let [tile] = &Geometry::of(&net).split(&frame, 0..height, 0..width, 512)[..] else { panic!("one tile") };
    let encoding = Encoding { format: Format::F32, channels: 3, scale: 1.0, offset: 0.0, max: 1.0 };
    let (part, (pitch, bytes)) = (Uploaded::for_tile(&frame.source, tile), pixel_bytes(&encoding, tile));
    assert_eq!((part.pitch_bytes, pitch), (2 * width, 12 * width), "no row is padded");
    let sides = [tile.y.seen.len() / 2, tile.x.seen.len() / 2];
    let planes = |values| Planes { values, ..Planes::default() };
    let expected = Denoiser::<NdArray>::new(&net).unwrap().denoise(&frame, &Request::new().gain(1.0)).unwrap();
    let expected = planes(expected);
    // This client is named after the device's best language, and not after its own.
    let has_halves = or_skip(Family::offered(&client).iter().find(|it| it.name() == "packed").map(drop), "f16 in WGSL");
    for (family, limit) in
        [(Family::Portable, 1e-4)].into_iter().chain(has_halves.map(|()| (Family::Packed { words: false }, 5e-3)))
    {
        let loaded = LoadedNet::new(Stream::new(client.clone()), Packed::new(&net, family, Some(&peaks), 64)).unwrap();
        let pixels = loaded.with_workspace(sides, part.bytes(), bytes, |execution| {
            execution.write(SAMPLES, bytemuck::cast_slice(&counts));
            execution.queue_tile(&frame.source, &part, tile, &encoding)?;
            read(execution.client, &execution.buffers[PIXELS], bytes)
        });
        let error = planes(bytemuck::pod_collect_to_vec(&pixels.unwrap()[HEADER_BYTES..])).error_from(&expected);
        assert!(error < limit, "{family:?}: {error:e}");
    }
}

#[test]
fn the_tensor_kernels_are_right_with_spare_planes_long_loops_and_runs_of_places() {
    let Some((gpu, matrices, _turn)) = awkward_matrices() else { return };
    let net = RandomNet::new(NetKind::Bayer).widths(&[8, 40]).build().unwrap();
    let packed = Packed::new(&net, Family::Tensor(matrices), Some(&SelfTest::new(&net).unwrap().peaks), 64);
    let loaded = LoadedNet::new(gpu.stream().clone(), packed).unwrap();
    // Enough cubes for each to take a run.
    let input = Planes::noise(4, 250, 278).unwrap();
    let actual =
        loaded.with_input(&input, |execution| execution.queue_pass().and_then(|()| execution.answer())).unwrap();
    let error = actual.error_from(&Host::reference(&net).unwrap().run(&input, None).unwrap());
    assert!(error < 5e-3, "{error:e}");
}
