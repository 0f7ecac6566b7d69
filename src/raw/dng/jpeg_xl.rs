//! JPEG XL, with the values that libjxl gives, and so Adobe's reader.
//!
//! jxl-oxide prepares lossy (XYB) pictures for a display: it maps their tones and their gamut. A raw needs neither, so
//! it is asked for XYB itself, and the way back to the samples is taken here.

use jxl_oxide::{
    EnumColourEncoding, JxlImage, RenderingIntent,
    color::{ColourEncoding, ColourSpace, Primaries, TransferFunction, WhitePoint},
    image::ImageMetadata,
};

use crate::raw::{
    colour::{Matrix, srgb_curve},
    error::{Result, damaged, unsupported},
    maker::contained,
    raster::Dimensions,
};

/// The light, in nits, that 1 stands for in XYB.
const XYB_NITS: f32 = 255.0;

/// Fills `out` with the first rows of a block. `convert` is given whole numbers as shares of their full scale.
pub fn decode<T>(bytes: &[u8], block: Dimensions, out: &mut [T], convert: impl Fn(f32) -> T) -> Result<()> {
    let broken = |error| damaged(format!("its JPEG XL data is broken: {error}"));
    contained(|| {
        let mut image = JxlImage::builder().read(bytes).map_err(broken)?;
        let (width, height) = (image.width() as usize, image.height() as usize);
        let channels = if image.pixel_format().is_grayscale() { 1 } else { 3 };
        let rows = out.len() / block.row_len();
        if width > block.width || channels != block.channels || !(rows..=block.height).contains(&height) {
            return Err(damaged("a JPEG XL frame does not match its tile"));
        }
        if image.num_loaded_keyframes() == 0 {
            return Err(damaged("its JPEG XL data is cut short"));
        }
        let metadata = &image.image_header().metadata;
        let xyb = metadata.xyb_encoded.then(|| Xyb::new(metadata)).transpose()?;
        if xyb.is_some() {
            image.request_color_encoding(EnumColourEncoding::xyb(RenderingIntent::Perceptual));
        }
        let planes = image.render_frame(0).map_err(broken)?.image_planar();
        let planes: Vec<_> = planes.iter().map(|plane| plane.buf()).collect();
        for (y, row) in out.chunks_mut(block.row_len()).enumerate() {
            for (x, pixel) in row.chunks_mut(channels).enumerate() {
                let sample = |plane: usize| planes[plane][y * width + x.min(width - 1)];
                let values = match &xyb {
                    Some(xyb) => xyb.samples([0, 1, 2].map(sample)),
                    None => [0, 1, 2].map(|channel| sample(channel % channels)),
                };
                pixel.iter_mut().zip(values).for_each(|(to, value)| *to = convert(value));
            }
        }
        Ok(())
    })
}

/// The way from XYB to the colour encoding that a picture had before it was compressed.
struct Xyb {
    bias: [f32; 3],
    /// The cube roots of `bias`.
    offsets: [f32; 3],
    /// From the responses of the cones to linear samples, with the intensity target at 1.
    matrix: Matrix,
    curve: Box<dyn Fn(f32) -> f32>,
}

impl Xyb {
    fn new(metadata: &ImageMetadata) -> Result<Self> {
        let encoding = match &metadata.colour_encoding {
            ColourEncoding::Enum(encoding) => encoding.clone(),
            // libjxl has no way back to a profile, and gives linear sRGB.
            ColourEncoding::IccProfile(colour_space) => EnumColourEncoding {
                colour_space: *colour_space,
                ..EnumColourEncoding::srgb_linear(RenderingIntent::Relative)
            },
        };
        let srgb = to_xyz(Primaries::Srgb, WhitePoint::D65).expect("sRGB's primaries differ");
        let from_srgb = if encoding.colour_space == ColourSpace::Grey {
            Some(Matrix([srgb.0[1]; 3]))
        } else {
            to_xyz(encoding.primaries, encoding.white_point).and_then(Matrix::inverse).map(|back| back.after(srgb))
        };
        let from_srgb = from_srgb.ok_or_else(|| damaged("the primaries of its JPEG XL data span no colours"))?;
        let (opsin, nits) = (&metadata.opsin_inverse_matrix, metadata.tone_mapping.intensity_target);
        let matrix = Matrix::diagonal([XYB_NITS / nits; 3]).after(from_srgb).after(Matrix(opsin.inv_mat));
        let (bias, curve) = (opsin.opsin_bias, curve(encoding.tf, nits)?);
        Ok(Self { bias, offsets: bias.map(f32::cbrt), matrix, curve })
    }

    fn samples(&self, [x, y, b]: [f32; 3]) -> [f32; 3] {
        let roots = [y + x, y - x, b];
        let cones = std::array::from_fn(|cone| (roots[cone] - self.offsets[cone]).powi(3) + self.bias[cone]);
        self.matrix.apply(cones).map(|linear| (self.curve)(linear.abs()).copysign(linear))
    }
}

/// From linear RGB to XYZ, with its white adapted to D65 by Bradford's method.
fn to_xyz(primaries: Primaries, white: WhitePoint) -> Option<Matrix> {
    const BRADFORD: Matrix = Matrix([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]);
    let xyz = |[x, y]: [f32; 2]| [x, y, 1.0 - x - y];
    let [white, d65] = [white, WhitePoint::D65].map(|white| {
        let [x, y] = match white {
            WhitePoint::D65 => [0.3127, 0.329],
            WhitePoint::E => [1.0 / 3.0; 2],
            WhitePoint::Dci => [0.314, 0.351],
            WhitePoint::Custom(white) => white.as_float(),
        };
        xyz([x, y]).map(|value| value / y)
    });
    let columns = match primaries {
        Primaries::Srgb => [[0.64, 0.33], [0.3, 0.6], [0.15, 0.06]],
        Primaries::Bt2100 => [[0.708, 0.292], [0.17, 0.797], [0.131, 0.046]],
        Primaries::P3 => [[0.68, 0.32], [0.265, 0.69], [0.15, 0.06]],
        Primaries::Custom { red, green, blue } => [red, green, blue].map(|primary| primary.as_float()),
    };
    let columns = columns.map(xyz);
    let unscaled = Matrix(std::array::from_fn(|row| columns.map(|column| column[row])));
    let own = unscaled.after(Matrix::diagonal(unscaled.inverse()?.apply(white)));
    let [from, to] = [white, d65].map(|white| BRADFORD.apply(white));
    let adaptation = Matrix::diagonal(std::array::from_fn(|cone| to[cone] / from[cone])).after(BRADFORD);
    Some(BRADFORD.inverse()?.after(adaptation).after(own))
}

/// A transfer curve, from linear light whose 1 is `nits`.
fn curve(function: TransferFunction, nits: f32) -> Result<Box<dyn Fn(f32) -> f32>> {
    let power = |exponent: f32| Box::new(move |linear: f32| linear.powf(exponent));
    Ok(match function {
        TransferFunction::Linear | TransferFunction::Unknown => Box::new(|linear| linear),
        TransferFunction::Srgb => Box::new(srgb_curve),
        TransferFunction::Gamma { g, inverted } => power(if inverted { g as f32 / 1e7 } else { 1e7 / g as f32 }),
        TransferFunction::Dci => power(1.0 / 2.6),
        TransferFunction::Bt709 => {
            Box::new(|linear| if linear < 0.018 { 4.5 * linear } else { 1.099 * linear.powf(0.45) - 0.099 })
        }
        TransferFunction::Pq => Box::new(move |linear| {
            let light = (linear * nits / 10_000.0).powf(2610.0 / 16384.0);
            ((3424.0 + 77216.0 * light) / (4096.0 + 76544.0 * light)).powf(2523.0 / 32.0)
        }),
        TransferFunction::Hlg => return Err(unsupported("lossy JPEG XL with the HLG curve")),
    })
}
