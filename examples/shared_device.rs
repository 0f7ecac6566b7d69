//! A host and the denoiser on one wgpu device: a texture goes in, and the host's own shader reads the result.

use rawburn::wgpu::util::{BufferInitDescriptor, DeviceExt};
use rawburn::wgpu::{self, BufferUsages as Usage};
use rawburn::{Bayer, Denoiser, Frame, Gpu, Net, Options, Precision, Request};

const SIDE: usize = 32;

/// Turns RGBA into its luminance.
const SHADER: &str = "
@group(0) @binding(0) var<storage, read_write> pixels: array<vec4f>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) at: vec3u) {
    pixels[at.x] = vec4f(dot(pixels[at.x].rgb, vec3f(0.25, 0.5, 0.25)));
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::open(&Options::new())?;
    let (device, queue) = (gpu.device(), gpu.queue());
    let denoiser: Denoiser =
        Denoiser::with_options(&Net::shipped(), &Options::new().gpu(&gpu).precision(Precision::F32))?;

    let counts: Vec<u16> = (0..SIDE * SIDE).map(|at| (30_768 + at * at * 7919 % 4001) as u16).collect();
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: SIDE as u32, height: SIDE as u32, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::R16Uint,
        usage: wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
    };
    let mosaic = device.create_texture_with_data(queue, &descriptor, Default::default(), bytemuck::cast_slice(&counts));
    let buffer = |usage| {
        device.create_buffer_init(&BufferInitDescriptor { label: None, contents: &[0; 16 * SIDE * SIDE], usage })
    };
    let (rgba, shown) =
        (buffer(Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC), buffer(Usage::MAP_READ | Usage::COPY_DST));

    let frame = Frame::bayer_on_gpu::<u16>((&mosaic).into(), SIDE, SIDE, Bayer::Rggb)?;
    denoiser.job_on_gpu::<f32>(&frame, &Request::new(), (&rgba).into())?.finish()?;

    let source = wgpu::ShaderSource::Wgsl(SHADER.into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let (layout, entries) = (
        &pipeline.get_bind_group_layout(0),
        &[wgpu::BindGroupEntry { binding: 0, resource: rgba.as_entire_binding() }],
    );
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }), &[]);
    pass.dispatch_workgroups((SIDE * SIDE / 64) as u32, 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&rgba, 0, &shown, 0, None);
    queue.submit([encoder.finish()]);

    shown.map_async(wgpu::MapMode::Read, .., drop);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    let alphas: Vec<f32> =
        bytemuck::cast_slice::<u8, [f32; 4]>(&shown.get_mapped_range(..)?).iter().map(|pixel| pixel[3]).collect();
    let mean = alphas.iter().sum::<f32>() / alphas.len() as f32;
    println!("{}: the host's shader saw a mean luminance of {mean:.3}", denoiser.info());
    assert!((mean - 0.5).abs() < 0.01);
    Ok(())
}
