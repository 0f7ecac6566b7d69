//! Real devices that fail. Each fault is also injected at each place in a photo, in the library's own tests.

use std::time::{Duration, Instant};

use rawburn::{
    Api, BackendKind, Bayer, Cpu, Denoiser, DeviceError, Error, Frame, Gpu, NetKind, Options, Precision, Wgpu,
};

use crate::support::{error_share, noise, shared_gpu, skip_gpu, small_net, unit_gain};

/// Options for a device that no other test uses.
fn own_gpu() -> Option<(Gpu, Options)> {
    let gpu = shared_gpu().map(|_| Gpu::open(&Options::new()).unwrap())?;
    let options = Options::new().gpu(&gpu).precision(Precision::F32).tile(32);
    Some((gpu, options))
}

fn assert_right(actual: &[f32], frame: &Frame) {
    let expected = Denoiser::<Cpu>::new(&small_net(NetKind::Bayer)).unwrap().denoise(frame, &unit_gain()).unwrap();
    assert!(error_share(actual, &expected) < 1e-4);
}

#[test]
fn a_device_that_is_destroyed_in_mid_photo_gives_way_or_is_reported() {
    let samples = noise(128 * 128, 1);
    let frame = Frame::bayer(&samples, 128, 128, Bayer::Rggb).unwrap();
    for backend in [BackendKind::Auto, BackendKind::Wgpu] {
        let Some((gpu, options)) = own_gpu() else { return };
        let denoiser: Denoiser = Denoiser::with_options(&small_net(NetKind::Bayer), &options.backend(backend)).unwrap();
        let mut pixels = vec![0.0; 3 * samples.len()];
        let mut job = denoiser.job(&frame, &unit_gain(), &mut pixels).unwrap();
        while job.advance(Instant::now()).unwrap().fraction() < 0.3 {}
        assert_eq!(denoiser.info().backend, BackendKind::Wgpu);
        gpu.device().destroy();
        match (backend, job.finish()) {
            (BackendKind::Auto, Ok(())) => {
                assert_right(&pixels, &frame);
                assert_eq!((denoiser.info().backend, denoiser.info().warnings.len()), (BackendKind::Cpu, 1));
            }
            (BackendKind::Wgpu, Err(Error::Device(DeviceError::Lost { .. }))) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_device_that_is_slower_than_its_time_limit_gives_way_and_still_serves_the_patient() {
    let Some((_, options)) = own_gpu() else { return };
    let patient = Denoiser::<Wgpu>::with_options(&small_net(NetKind::Bayer), &options.clone().tile(1024)).unwrap();
    let denoiser: Denoiser =
        Denoiser::with_options(&small_net(NetKind::Bayer), &options.clone().timeout(Duration::ZERO).tile(1024))
            .unwrap();
    let samples = noise(1024 * 1024, 2);
    let frame = Frame::bayer(&samples, 1024, 1024, Bayer::Rggb).unwrap();
    // Work that is done at the first look is never late, so ask until the device is caught at work. On a busy machine a
    // photo's last submission, a short copy, can be done every time; that of bare planes is the whole pass.
    let gave_way = (0..10).any(|_| {
        assert_right(&denoiser.denoise(&frame, &unit_gain()).unwrap(), &frame);
        assert_eq!(denoiser.infer(&samples, 512, 512).unwrap().len(), 3 * samples.len());
        denoiser.info().backend == BackendKind::Cpu
    });
    let info = denoiser.info();
    assert!(gave_way && info.warnings[0].contains("no answer"), "{info:?}");
    assert_right(&patient.denoise(&frame, &unit_gain()).unwrap(), &frame);
    assert_eq!(patient.info().warnings, [""; 0]);
    let later = Denoiser::<Wgpu>::with_options(&small_net(NetKind::Bayer), &options).unwrap();
    assert_eq!(later.infer(&samples[..16], 2, 2).unwrap().len(), 48);
}

#[test]
fn a_denoiser_that_loses_its_own_device_opens_another() {
    let Some(_) = shared_gpu() else { return };
    let samples = noise(32 * 32, 5);
    let frame = Frame::bayer(&samples, 32, 32, Bayer::Rggb).unwrap();
    let options = Options::new().device("0").precision(Precision::F32);
    for (backend, meanwhile) in [(BackendKind::Auto, Some(BackendKind::Cpu)), (BackendKind::Wgpu, None)] {
        let denoiser: Denoiser =
            Denoiser::with_options(&small_net(NetKind::Bayer), &options.clone().backend(backend)).unwrap();
        denoiser.gpu().unwrap().device().destroy();
        assert_eq!(denoiser.denoise::<f32>(&frame, &unit_gain()).ok().map(|_| denoiser.info().backend), meanwhile);
        assert_right(&denoiser.denoise(&frame, &unit_gain()).unwrap(), &frame);
        assert_eq!(denoiser.info().backend, BackendKind::Wgpu);
    }
}

#[test]
fn a_program_that_ends_with_work_in_flight_ends_cleanly() {
    const CHILD: &str = "RAWBURN_TEST_CHILD";
    if std::env::var_os(CHILD).is_none() {
        let Some(_) = shared_gpu() else { return };
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("ends_with_work_in_flight").env(CHILD, "1").output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    }
    let options = Options::new().precision(Precision::F32).tile(256);
    let denoiser = Denoiser::<Wgpu>::with_options(&small_net(NetKind::Bayer), &options).unwrap();
    let (samples, mut pixels) = (noise(2048 * 2048, 4), vec![0_u8; 3 * 2048 * 2048]);
    let frame = Frame::bayer(&samples, 2048, 2048, Bayer::Rggb).unwrap();
    let _pending = [(); 3].map(|()| denoiser.submit::<u8>(&frame, &unit_gain()).unwrap());
    let mut job = denoiser.job(&frame, &unit_gain(), &mut pixels).unwrap();
    assert!(!job.advance(Instant::now()).unwrap().is_done());
}

#[test]
fn f16_gives_way_to_f32_for_a_picture_past_its_range_alone() {
    let Some(gpu) = shared_gpu() else { return };
    if !gpu.has_tensor_kernels() {
        return skip_gpu(&"no cooperative matrices");
    }
    let samples: Vec<f32> = noise(32 * 32, 3).iter().map(|value| value * 1e7).collect();
    let (frame, net) = (Frame::bayer(&samples, 32, 32, Bayer::Rggb).unwrap(), small_net(NetKind::Bayer));
    let auto: Denoiser = Denoiser::with_options(&net, &Options::new().gpu(&gpu)).unwrap();
    assert_eq!(auto.info().precision, Precision::F16);
    assert_right(&auto.denoise(&frame, &unit_gain()).unwrap(), &frame);
    let info = auto.info();
    assert_eq!((info.backend, info.precision), (BackendKind::Wgpu, Precision::F32));
    assert!(info.warnings[0].contains("not finite"), "{info:?}");
    let named = Denoiser::<Wgpu>::with_options(&net, &Options::new().gpu(&gpu).precision(Precision::F16)).unwrap();
    assert!(matches!(named.denoise::<u8>(&frame, &unit_gain()), Err(Error::Device(DeviceError::NotFinite))));
    assert_eq!(auto.infer(&[0.5; 16], 2, 2).unwrap(), named.infer(&[0.5; 16], 2, 2).unwrap());
    assert_eq!(auto.info().precision, Precision::F16);
}

#[test]
fn an_adapter_is_chosen_or_refused_by_name_and_the_gpu_can_be_off() {
    let net = small_net(NetKind::Bayer);
    let auto = |options: Options| Denoiser::<rawburn::Auto>::with_options(&net, &options).unwrap().info();
    let named = |options: Options| Denoiser::<Wgpu>::with_options(&net, &options).unwrap_err().to_string();
    let off = auto(Options::new().device("OFF"));
    assert!(off.backend == BackendKind::Cpu && off.warnings.is_empty(), "{off:?}");
    assert!(named(Options::new().device("off")).contains("switched off"));
    assert!(auto(Options::new().device("Voodoo")).warnings[0].contains("no adapter matches \"Voodoo\""));
    assert!(named(Options::new().device("Voodoo")).contains("no adapter matches"));
    assert!(named(Options::new().api(if cfg!(windows) { Api::Metal } else { Api::Dx12 })).contains("no adapter"));
    let Some(gpu) = shared_gpu() else { return };
    assert_eq!(Gpu::list(&Options::new()).unwrap()[0].name, gpu.info().name);
    for choice in ["0".to_owned(), gpu.info().name[1..5].to_uppercase()] {
        assert_eq!(Gpu::open(&Options::new().device(choice)).unwrap().info().name, gpu.info().name);
    }
    assert_eq!(auto(Options::new().precision(Precision::F32)).backend == BackendKind::Cpu, gpu.info().software);
}

#[test]
fn check_finds_every_layer_of_a_sound_gpu_right() {
    let Some(gpu) = shared_gpu() else { return };
    let check = Denoiser::<Wgpu>::check(&small_net(NetKind::Bayer), &Options::new().gpu(&gpu)).unwrap();
    assert_eq!((check.first_wrong, check.layers.len()), (None, 7));
    assert!(check.layers.iter().all(|layer| layer.error > 0.0), "the GPU's rounding is its own");
}
