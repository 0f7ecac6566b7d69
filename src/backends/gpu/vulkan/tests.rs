use std::time::Instant;

use crate::backends::gpu::recorded::REPLAYS_BEFORE_COMMANDS;
use crate::backends::gpu::tests::{gpu_with, or_skip};
use crate::backends::{Planes, Precision};
use crate::{Api, Bayer, Cpu, Denoiser, Frame, Gpu, Net, NetKind, Options, RandomNet, Request, Wgpu};

const WIDTH: usize = 150;
const HEIGHT: usize = 70;

fn net() -> Net {
    RandomNet::new(NetKind::Bayer).widths(&[8, 8]).build().unwrap()
}

/// Each is another picture, so that no result can pass for that of the one before.
fn counts(picture: usize) -> Vec<u16> {
    let noise = Planes::noise(1, HEIGHT + picture, WIDTH).unwrap().values;
    noise[picture * WIDTH..].iter().map(|value| (value * 65535.0) as u16).collect()
}

fn denoiser(gpu: &Gpu) -> Denoiser<Wgpu> {
    Denoiser::with_options(&net(), &Options::new().gpu(gpu).precision(Precision::F32)).unwrap()
}

fn assert_right(denoiser: &Denoiser<Wgpu>, picture: usize, request: &Request) {
    let counts = counts(picture);
    let frame = Frame::bayer(&counts, WIDTH, HEIGHT, Bayer::Rggb).unwrap();
    let expected = Denoiser::<Cpu>::new(&net()).unwrap().denoise(&frame, request).unwrap();
    let [actual, expected] =
        [denoiser.denoise(&frame, request).unwrap(), expected].map(|values| Planes { values, ..Planes::default() });
    assert!(actual.error_from(&expected) < 1e-4, "picture {picture}: {:e}", actual.error_from(&expected));
    assert_eq!(denoiser.info().warnings, [""; 0]);
}

#[test]
fn a_pass_that_is_used_again_and_again_gets_command_buffers_if_its_kernels_are_stored() {
    let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    for (cache, can_store) in [(folder.path(), true), (file.path(), false)] {
        let Some((gpu, _turn)) = gpu_with(&Options::new().api(Api::Vulkan).kernel_cache(cache)) else { return };
        let Some(recorder) = or_skip(gpu.stream().recorder.clone(), "device that takes SPIR-V") else { return };
        let (denoiser, small) = (denoiser(&gpu), Request::new().gain(1.0).tile(48));
        assert_eq!(recorder.pipelines(), 0);
        (0..=REPLAYS_BEFORE_COMMANDS).for_each(|picture| assert_right(&denoiser, picture, &small));
        assert_eq!(recorder.pipelines() > 0, can_store);
        // The workspace grows, which ends the recordings, and then they are made anew.
        assert_right(&denoiser, 0, &Request::new().gain(1.0));
        (0..=REPLAYS_BEFORE_COMMANDS).for_each(|picture| assert_right(&denoiser, picture, &small));
    }
}

#[test]
fn tiles_come_back_whole_on_a_transfer_queue_even_after_abandoned_ones() {
    let Some((gpu, _turn)) = gpu_with(&Options::new().api(Api::Vulkan)) else { return };
    let denoiser = denoiser(&gpu.with_shared_queue().unwrap());
    for (picture, side) in [48, 64, 48, 512].into_iter().enumerate() {
        let request = Request::new().gain(1.0).tile(side);
        assert_right(&denoiser, picture, &request);
        assert_right(&denoiser, picture + 1, &request.clone().planar());

        let (counts, mut pixels) = (counts(9), vec![0.0_f32; 3 * WIDTH * HEIGHT]);
        let frame = Frame::bayer(&counts, WIDTH, HEIGHT, Bayer::Rggb).unwrap();
        let mut job = denoiser.job(&frame, &request, &mut pixels).unwrap();
        assert_eq!(job.advance(Instant::now()).unwrap().pixels_done, 0);
    }
}
