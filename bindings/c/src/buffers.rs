//! From the caller's buffers to a job. One that the library can use as it lies is not copied.

use std::ops::{ControlFlow, Range};
use std::slice;

use bytemuck::Pod;
use rawburn::{Frame, Region, Request, Sample};
use rawburn_bindings::{Error, Kind, Model, Pattern, Picture, Result};

use crate::arguments::{
    RAWBURN_FORMAT_F32, RAWBURN_FORMAT_U8, RAWBURN_FORMAT_U16, RawburnFormat, RawburnInput, RawburnOutput, null, string,
};
use crate::layout::Layout;

type Tell<'a> = &'a mut dyn FnMut(f64) -> ControlFlow<()>;

/// # Safety
/// That of `rawburn_denoise`, here and below.
pub(crate) unsafe fn denoise(model: &Model, input: &RawburnInput, output: &RawburnOutput, tell: Tell) -> Result<()> {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match input.format {
            RAWBURN_FORMAT_U8 => denoise_from::<u8>(model, input, u8::MAX.into(), output, tell),
            RAWBURN_FORMAT_U16 => denoise_from::<u16>(model, input, u16::MAX.into(), output, tell),
            RAWBURN_FORMAT_F32 => denoise_from::<f32>(model, input, 1.0, output, tell),
            other => Err(unknown_format("input", other)),
        }
    }
}

unsafe fn denoise_from<T: Sample + Pod>(
    model: &Model,
    input: &RawburnInput,
    usual_white: f32,
    output: &RawburnOutput,
    tell: Tell,
) -> Result<()> {
    // SAFETY: the pattern is null or a string.
    let pattern = unsafe { string("input.pattern", input.pattern) }?.ok_or_else(|| null("input.pattern"))?;
    let (pattern, data) = (Pattern::parse(&pattern)?, input.data.cast::<T>());
    let RawburnInput { width, height, pixel_stride, row_stride, black, white, .. } = *input;
    let (channels, bytes) = (pattern.channels(), size_of::<T>());
    let layout = Layout { width, height, pixel_bytes: channels * bytes, pixel_stride, row_stride };
    let (layout, addresses) = layout.placed("input", data.cast(), input.size)?;
    let has_mosaic_rows = channels == 1 && layout.has_packed_pixels() && layout.row_stride.is_multiple_of(bytes);
    let mut copy: Vec<T>;
    let (samples, stride) = if data.is_aligned() && (layout.is_packed() || has_mosaic_rows) {
        // SAFETY: these addresses are aligned and within the buffer. An output among them is written only after the
        // last use of this slice.
        (unsafe { slice::from_raw_parts(data, addresses.len() / bytes) }, layout.row_stride / bytes)
    } else {
        copy = zeroed(width * height * channels)?;
        layout.offsets().enumerate().for_each(|(pixel, offset)| {
            for (channel, sample) in copy[pixel * channels..][..channels].iter_mut().enumerate() {
                // SAFETY: each pixel of a placed layout is within the buffer.
                *sample = unsafe { data.byte_add(offset).add(channel).read_unaligned() };
            }
        });
        (&copy[..], width * channels)
    };
    let white = if white == [0.0; 4] { [usual_white; 4] } else { white };
    let frame = || Picture { samples, width, height, stride, pattern, black, white }.frame();
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match output.format {
            RAWBURN_FORMAT_U8 => denoise_into::<u8>(model, &frame, addresses, output, tell),
            RAWBURN_FORMAT_U16 => denoise_into::<u16>(model, &frame, addresses, output, tell),
            RAWBURN_FORMAT_F32 => denoise_into::<f32>(model, &frame, addresses, output, tell),
            other => Err(unknown_format("output", other)),
        }
    }
}

/// The frame is no argument itself, since its borrow would then last over the writing of an output in the same memory.
unsafe fn denoise_into<'a, T: Sample + Pod>(
    model: &Model,
    frame: &dyn Fn() -> Result<Frame<'a>>,
    input_addresses: Range<usize>,
    output: &RawburnOutput,
    tell: Tell,
) -> Result<()> {
    let (frame, data) = (frame()?, output.data.cast::<T>());
    let RawburnOutput { x, y, width, height, pixel_stride, row_stride, .. } = *output;
    let (width, height) = if (width, height) == (0, 0) { (frame.width(), frame.height()) } else { (width, height) };
    let layout = Layout { width, height, pixel_bytes: size_of::<[T; 3]>(), pixel_stride, row_stride };
    let (layout, addresses) = layout.placed("output", data.cast_const().cast(), output.size)?;
    let (denoiser, request) = (model.denoiser(frame.kind())?, Request::new().region(Region { x, y, width, height }));
    let mut run = |pixels: &mut [T]| {
        denoiser.job(&frame, &request, pixels)?.finish_with_progress(|progress| tell(progress.fraction()))
    };
    let is_apart = addresses.end <= input_addresses.start || input_addresses.end <= addresses.start;
    if data.is_aligned() && layout.is_packed() && is_apart {
        // SAFETY: these are the output's pixels and nothing else, aligned and apart from the input.
        return Ok(run(unsafe { slice::from_raw_parts_mut(data, 3 * width * height) })?);
    }
    let mut pixels = zeroed(3 * width * height)?;
    run(&mut pixels)?;
    let pixels = pixels.as_chunks::<3>().0;
    layout.offsets().enumerate().for_each(|(pixel, offset)| {
        // SAFETY: each pixel of a placed layout is within the buffer, and the input is not read again.
        unsafe { data.byte_add(offset).cast::<[T; 3]>().write_unaligned(pixels[pixel]) };
    });
    Ok(())
}

fn unknown_format(name: &str, format: RawburnFormat) -> Error {
    Error::input(format!("`{name}.format` is {format}, which is none of RAWBURN_FORMAT_U8, _U16 and _F32"))
}

fn zeroed<T: Pod>(count: usize) -> Result<Vec<T>> {
    let refusal = |()| Error::new(Kind::OutOfMemory, format!("out of memory, asking for {count} samples"));
    bytemuck::allocation::try_zeroed_vec(count).map_err(refusal)
}
