use rawburn::wgpu::util::DeviceExt;
use rawburn::wgpu::{self, BufferUsages, TextureFormat, TextureUsages};
use rawburn::{Bayer, Cpu, Denoiser, Error, Frame, Gpu, GpuImage, NetKind, Options, Precision, Region, Sample};

use crate::support::{gpu, noise, small_net, unit_gain};

/// Odd, so that rows begin off a word.
const WIDTH: usize = 45;
const HEIGHT: usize = 37;
const REGION: Region = Region { x: 23, y: 21, width: 21, height: 15 };

fn denoiser(kind: NetKind) -> Option<(Denoiser, Gpu)> {
    let denoiser = gpu(&small_net(kind), &Options::new().precision(Precision::F32).tile(24))?;
    denoiser.gpu().map(|gpu| (denoiser, gpu))
}

fn buffer(gpu: &Gpu, contents: &[u8], usage: BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
}

fn texture(gpu: &Gpu, format: TextureFormat, width: usize, height: usize, bytes: &[u8]) -> wgpu::Texture {
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: width as u32, height: height as u32, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage: TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
        view_formats: &[],
    };
    gpu.device().create_texture_with_data(gpu.queue(), &descriptor, Default::default(), bytes)
}

/// The region's rows, without padding.
fn download(gpu: &Gpu, image: GpuImage, row_bytes: usize) -> Vec<u8> {
    let pitch = if let GpuImage::Buffer(_) = image { row_bytes } else { row_bytes.next_multiple_of(256) };
    let mapped = buffer(gpu, &vec![0; pitch * REGION.height], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    match image {
        GpuImage::Buffer(buffer) => encoder.copy_buffer_to_buffer(buffer, 0, &mapped, 0, mapped.size()),
        GpuImage::Texture(texture) => {
            let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(pitch as u32), ..Default::default() };
            let rows = wgpu::TexelCopyBufferInfo { buffer: &mapped, layout };
            encoder.copy_texture_to_buffer(texture.as_image_copy(), rows, texture.size());
        }
        other => panic!("{other:?}"),
    }
    gpu.queue().submit([encoder.finish()]);
    let (sender, receiver) = std::sync::mpsc::channel();
    mapped.map_async(wgpu::MapMode::Read, .., move |outcome| sender.send(outcome).unwrap());
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    receiver.recv().unwrap().unwrap();
    mapped.get_mapped_range(..).unwrap().chunks(pitch).flat_map(|row| &row[..row_bytes]).copied().collect()
}

/// Every way in and out gives the bits that host memory does.
fn assert_as_in_host_memory<T: Sample + PartialEq + std::fmt::Debug>(
    kind: NetKind,
    sample: fn(f32) -> T,
    [mosaic_format, rgba_format]: [TextureFormat; 2],
) {
    let Some((denoiser, gpu)) = denoiser(kind) else { return };
    let (mosaic, request) = (kind == NetKind::Bayer, unit_gain().region(REGION));
    let samples: Vec<T> = noise(WIDTH * HEIGHT * if mosaic { 1 } else { 4 }, 8).into_iter().map(sample).collect();
    let rgb: Vec<T> = samples.chunks_exact(4).flat_map(|pixel| &pixel[..3]).copied().collect();
    let in_host =
        if mosaic { Frame::bayer(&samples, WIDTH, HEIGHT, Bayer::Gbrg) } else { Frame::rgb(&rgb, WIDTH, HEIGHT) };
    let in_host = in_host.unwrap();
    let expected = denoiser.denoise::<T>(&in_host, &request).unwrap();
    let opaque: Vec<T> = expected.chunks(3).flat_map(|pixel| [pixel[0], pixel[1], pixel[2], sample(1.0)]).collect();

    let bytes = bytemuck::cast_slice(&samples);
    let in_buffer = buffer(&gpu, bytes, BufferUsages::COPY_SRC);
    let in_texture = texture(&gpu, if mosaic { mosaic_format } else { rgba_format }, WIDTH, HEIGHT, bytes);
    let on_gpu = [GpuImage::from(&in_buffer), GpuImage::from(&in_texture)].map(|image| match mosaic {
        true => Frame::bayer_on_gpu::<T>(image, WIDTH, HEIGHT, Bayer::Gbrg).unwrap(),
        false => Frame::rgba_on_gpu::<T>(image, WIDTH, HEIGHT).unwrap(),
    });
    for frame in on_gpu.into_iter().chain([in_host]) {
        assert_eq!(denoiser.submit::<T>(&frame, &request).unwrap().wait().unwrap(), expected);
        let blank = vec![0; size_of_val(&opaque[..])];
        let out_buffer = buffer(&gpu, &blank, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
        let out_texture = texture(&gpu, rgba_format, REGION.width, REGION.height, &blank);
        for image in [GpuImage::from(&out_buffer), GpuImage::from(&out_texture)] {
            denoiser.job_on_gpu::<T>(&frame, &request, image).unwrap().finish().unwrap();
            let actual = download(&gpu, image, 4 * REGION.width * size_of::<T>());
            assert_eq!(bytemuck::pod_collect_to_vec::<u8, T>(&actual), opaque, "{frame:?} to {image:?}");
        }
    }
}

#[test]
fn buffers_and_textures_go_in_and_come_out() {
    use TextureFormat::*;
    for kind in [NetKind::Bayer, NetKind::Linear] {
        assert_as_in_host_memory(kind, |value| (value * 255.0) as u8, [R8Unorm, Rgba8Unorm]);
        assert_as_in_host_memory(kind, |value| (value * 65535.0) as u16, [R16Uint, Rgba16Uint]);
        assert_as_in_host_memory(kind, half::f16::from_f32, [R16Float, Rgba16Float]);
        assert_as_in_host_memory(kind, |value| value, [R32Float, Rgba32Float]);
    }
}

#[test]
fn an_unfit_image_is_refused_and_the_device_stays_in_use() {
    fn refusal<T>(result: Result<T, Error>) -> String {
        let error = result.map(drop).unwrap_err();
        assert!(matches!(error, Error::Input { .. }), "{error}");
        error.to_string()
    }
    let Some((denoiser, gpu)) = denoiser(NetKind::Bayer) else { return };
    let frame = |image| Frame::bayer_on_gpu::<u16>(image, 8, 8, Bayer::Rggb);
    let (short, sound) =
        (buffer(&gpu, &[0; 100], BufferUsages::COPY_SRC), buffer(&gpu, &[9; 256], BufferUsages::COPY_SRC));
    let (bytes, wide) =
        (texture(&gpu, TextureFormat::R8Uint, 8, 8, &[0; 64]), texture(&gpu, TextureFormat::R16Uint, 16, 4, &[0; 128]));
    let (unreadable, destroyed) =
        (buffer(&gpu, &[0; 128], BufferUsages::STORAGE), buffer(&gpu, &[0; 128], BufferUsages::COPY_SRC));
    let other = Gpu::open(&Options::new()).unwrap();
    let foreign = buffer(&other, &[0; 128], BufferUsages::COPY_SRC);
    destroyed.destroy();
    assert!(refusal(frame((&short).into())).contains("100 bytes"));
    assert!(refusal(frame((&bytes).into())).contains("R16Uint"));
    assert!(refusal(frame((&wide).into())).contains("8x8"));
    for (image, cause) in [(&unreadable, "COPY_SRC"), (&destroyed, "destroyed"), (&foreign, "another device")] {
        assert!(refusal(denoiser.denoise::<u8>(&frame(image.into()).unwrap(), &unit_gain())).contains(cause));
    }
    let frame = frame((&sound).into()).unwrap();
    let unwritable = buffer(&gpu, &[0; 256], BufferUsages::COPY_SRC);
    assert!(refusal(denoiser.job_on_gpu::<u8>(&frame, &unit_gain(), (&unwritable).into())).contains("COPY_DST"));
    assert!(refusal(denoiser.job_on_gpu::<u8>(&frame, &unit_gain(), (&sound).into())).contains("it is made from"));
    assert!(refusal(denoiser.job_on_gpu::<u8>(&frame, &unit_gain().planar(), (&sound).into())).contains("planar"));
    let on_cpu = Denoiser::<Cpu>::new(denoiser.net()).unwrap();
    assert!(refusal(on_cpu.denoise::<u8>(&frame, &unit_gain())).contains("runs on CPU"));
    assert_eq!(denoiser.denoise::<u8>(&frame, &rawburn::Request::new()).unwrap().len(), 192);
}

#[test]
fn a_sample_that_is_not_a_number_fails_its_picture_and_changes_nothing_else() {
    let Some(gpu) = crate::support::shared_gpu() else { return };
    let denoiser: Denoiser = Denoiser::with_options(&small_net(NetKind::Bayer), &Options::new().gpu(&gpu)).unwrap();
    let denoise = |sample: f32| {
        let image = buffer(&gpu, bytemuck::cast_slice(&[sample; 64]), BufferUsages::COPY_SRC);
        denoiser.denoise::<f32>(&Frame::bayer_on_gpu::<f32>((&image).into(), 8, 8, Bayer::Rggb)?, &unit_gain())
    };
    let (before, answer) = (denoiser.info().to_string(), denoise(0.5).unwrap());
    for sample in [f32::NAN, f32::INFINITY] {
        assert!(matches!(denoise(sample), Err(Error::Input { cause, .. }) if cause.contains("NaN")));
        assert_eq!((denoiser.info().to_string(), denoiser.info().warnings), (before.clone(), vec![]));
    }
    assert_eq!(denoise(0.5).unwrap(), answer);
}
