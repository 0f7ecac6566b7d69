//! Reading the operators that move cells: convolutions, poolings, resizing and padding.

use std::sync::Arc;

use super::translation::{Result, Translation};
use super::view::{NCHW, Order};
use crate::graph::op::{Alignment, Resize, Rounding};
use crate::graph::rules::{check_windows, gcd};
use crate::graph::{Conv, Fill, NodeId, Op, Reduction, Window};

/// A resize's factor is a fraction with terms up to this.
const LARGEST_FACTOR: usize = 64;
/// With fixed sides, exporters write global pooling as one window over the map. A few cells may just be a small map.
const LARGEST_LOCAL_POOL: usize = 64;

impl Translation<'_> {
    /// The windows over `x`, with any automatic padding worked out.
    fn windows(&self, x: NodeId, kernel: [usize; 2], extra: &[&str]) -> Result<[Window; 2]> {
        let node = self.node;
        node.allow_only(&[&["kernel_shape", "strides", "dilations", "pads", "auto_pad"], extra].concat())?;
        let (strides, dilations) = (node.counts::<2>("strides", 1)?, node.counts::<2>("dilations", 1)?);
        let (pads, longer) = (node.counts::<4>("pads", 0)?, node.counts::<2>("output_padding", 0)?);
        let mut windows = [0, 1].map(|axis| Window {
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis],
            after: pads[axis + 2] as isize - longer[axis] as isize,
        });
        check_windows(&windows).map_err(|cause| node.refuse(cause))?;
        let mode = node.text("auto_pad").unwrap_or_default();
        let wanted = node.attribute("output_shape").map(|_| node.counts::<2>("output_shape", 0)).transpose()?;
        for (axis, (window, side)) in windows.iter_mut().zip(self.sides(x)).enumerate() {
            let longer = longer[axis];
            if let Some(wanted) = wanted {
                let whole = (side - 1) * window.stride + window.span();
                if wanted[axis] >= whole + window.stride || wanted[axis] + 2 * window.span() < whole {
                    return Err(node.refuse(format!("has the output_shape {wanted:?}, which does not suit its input")));
                }
                let total = (whole + longer).saturating_sub(wanted[axis]);
                window.before = if mode == "SAME_UPPER" { total / 2 } else { total.div_ceil(2) };
                window.after = whole as isize - (window.before + wanted[axis]) as isize;
                continue;
            }
            let total = match (mode.as_str(), node.operator()) {
                ("" | "NOTSET", _) => continue,
                ("VALID", _) => 0,
                ("SAME_UPPER" | "SAME_LOWER", "ConvTranspose") => {
                    (window.span() + longer).saturating_sub(window.stride)
                }
                // For an input on the grid, whatever sides the model declares.
                ("SAME_UPPER" | "SAME_LOWER", _) => {
                    let last = (self.graph[x].shape.extents[axis].offset - 1).rem_euclid(window.stride as isize);
                    // Runtimes disagree on where such windows begin.
                    if window.span() < last as usize {
                        return Err(node.refuse("has auto_pad, and a stride that far exceeds its kernel"));
                    }
                    window.span().saturating_sub(last as usize + 1)
                }
                (other, _) => return Err(node.refuse(format!("has auto_pad {other:?}"))),
            };
            window.before = if mode == "SAME_LOWER" { total.div_ceil(2) } else { total / 2 };
            window.after = (total - window.before) as isize - longer as isize;
        }
        Ok(windows)
    }

    pub fn convolution(&mut self) -> Result<NodeId> {
        let (x, weights, transposed) = (self.map(0)?, self.constant(1)?, self.node.operator() == "ConvTranspose");
        let groups = self.node.count("group", 1)?;
        let [rows @ (1..), columns @ (1..), height @ (1..), width @ (1..)] = weights.shape[..] else {
            return Err(self
                .node
                .refuse(format!("has weights of the shape {:?}, not one with 4 positive sides", weights.shape)));
        };
        if groups == 0 || !rows.is_multiple_of(groups) {
            return Err(self.node.refuse(format!("has {groups} groups, which do not divide its channels")));
        }
        if self.node.attribute("kernel_shape").is_some() && self.node.counts("kernel_shape", 0)? != [height, width] {
            return Err(self.node.refuse(format!("has a kernel_shape other than its weights' {height}x{width}")));
        }
        let window = self.windows(
            x,
            [height, width],
            if transposed { &["group", "output_padding", "output_shape"] } else { &["group"] },
        )?;
        let (inputs, outputs) = if transposed { (rows, columns * groups) } else { (columns * groups, rows) };
        let bias = self.optional_constant(2)?.map_or_else(|| vec![0.0; outputs], |bias| bias.floats());
        let conv = Conv { inputs, outputs, groups, transposed, window, weights: Vec::new(), bias };
        self.push(Op::Conv(Arc::new(conv.with_stored_weights(&weights.floats()))), &[x])
    }

    pub fn pool(&mut self, reduction: Reduction) -> Result<NodeId> {
        let (mut x, node) = (self.map(0)?, self.node);
        // The storage order concerns only the indices, which nothing here reads.
        let mut windows =
            self.windows(x, node.counts("kernel_shape", 0)?, &["ceil_mode", "count_include_pad", "storage_order"])?;
        let sides = self.sides(x);
        let whole = sides.map(|side| Window { stride: 1, ..Window::blocks(side) });
        if sides[0] * sides[1] > LARGEST_LOCAL_POOL && windows.map(|window| Window { stride: 1, ..window }) == whole {
            return self.push(Op::GlobalPool(reduction), &[x]);
        }
        let overhangs = [0, 1].map(|axis| {
            let Window { stride, before, after, .. } = windows[axis];
            let room = (sides[axis] + before + after as usize).saturating_sub(windows[axis].span());
            // A window that would begin past the map is dropped.
            let rounds_up = node.int("ceil_mode") == Some(1) && room.next_multiple_of(stride) < sides[axis] + before;
            if rounds_up { (room.next_multiple_of(stride) - room) as isize } else { 0 }
        });
        if node.int("count_include_pad") == Some(1) {
            x = self.push(Op::Pad(windows.map(|it| [it.before as isize, it.after]), Fill::Constant(0.0)), &[x])?;
            windows = windows.map(|window| Window { before: 0, after: 0, ..window });
        }
        self.push(
            Op::Pool(
                reduction,
                [0, 1].map(|axis| Window { after: windows[axis].after + overhangs[axis], ..windows[axis] }),
            ),
            &[x],
        )
    }

    pub fn resize(&mut self) -> Result<NodeId> {
        let (x, node) = (self.map(0)?, self.node);
        let text = |name, default: &str| node.text(name).unwrap_or(default.into());
        let refuse = |name| Err(node.refuse(format!("has {name} {:?}", text(name, ""))));
        // Upsample, and the first Resize, have one way of doing it.
        let old = node.operator() == "Upsample" || self.opset < 11;
        if let (true, Some(&[.., height, width])) = (self.graph[x].shape.is_global(), self.list(3, "sizes")?.as_deref())
        {
            return self.spread(x, [height as usize, width as usize]);
        }
        let factors = self.factors(x, if old { 1 } else { 2 })?;
        let whole = self.sides(x).iter().zip(factors).all(|(side, [up, down])| (side * up).is_multiple_of(down));
        let coordinates = text("coordinate_transformation_mode", if old { "asymmetric" } else { "half_pixel" });
        let alignment = match coordinates.as_str() {
            "tf_half_pixel_for_nn" | "half_pixel" | "pytorch_half_pixel" => Alignment::HalfPixel,
            "half_pixel_symmetric" if whole => Alignment::HalfPixel,
            "asymmetric" => Alignment::Asymmetric,
            "align_corners" => Alignment::Corners,
            _ => return refuse("coordinate_transformation_mode"),
        };
        let shrinks = factors.iter().any(|[up, down]| up < down);
        if old && shrinks && factors.iter().any(|[up, down]| up > down) {
            return Err(node.refuse("grows one side and shrinks the other, which needs opset 11"));
        }
        let usual = if !old {
            "round_prefer_floor"
        } else if shrinks {
            "ceil"
        } else {
            "floor"
        };
        let nearest = match (text("mode", "nearest").as_str(), text("nearest_mode", usual).as_str()) {
            ("linear" | "bilinear", _) => None,
            ("nearest", "floor") => Some(Rounding::Floor),
            ("nearest", "ceil") => Some(Rounding::Ceil),
            ("nearest", "round_prefer_floor") => Some(Rounding::HalfDown),
            ("nearest", "round_prefer_ceil") => Some(Rounding::HalfUp),
            ("nearest", _) => return refuse("nearest_mode"),
            _ => return refuse("mode"),
        };
        // These lie half a cell further on than `half_pixel`'s.
        let nearest = match (coordinates == "tf_half_pixel_for_nn", nearest) {
            (false, nearest) => nearest,
            (true, Some(Rounding::Floor)) => Some(Rounding::HalfUp),
            (true, Some(Rounding::HalfDown)) => Some(Rounding::Ceil),
            (true, _) => return refuse("coordinate_transformation_mode"),
        };
        if shrinks && node.int("antialias") == Some(1) || text("keep_aspect_ratio_policy", "stretch") != "stretch" {
            return Err(node.refuse("has antialias, or keeps its aspect ratio"));
        }
        self.push(Op::Resize(Resize { factors, alignment, nearest }), &[x])
    }

    /// From the scales, which are the input `first`, or the sizes after them.
    fn factors(&self, x: NodeId, first: usize) -> Result<[[usize; 2]; 2]> {
        let (shape, mut scales) = (self.view(x, NCHW)?.shape(), [1.0; 4]);
        let axes = self.axes(usize::MAX, 4)?.unwrap_or_else(|| (0..4).collect());
        let listed = self
            .optional_constant(first)?
            .map(|it| it.values().take(8).map(|scale| scale as f32).collect::<Vec<_>>())
            .or_else(|| Some(self.node.attribute("scales")?.floats.clone()));
        let given: Vec<f64> = match (listed.filter(|listed| !listed.is_empty()), self.list(first + 1, "sizes")?) {
            (_, Some(sizes)) => {
                sizes.iter().zip(axes.iter().cycle()).map(|(&size, &axis)| size as f64 / shape[axis] as f64).collect()
            }
            (listed, None) => listed.into_iter().flatten().map(f64::from).collect(),
        };
        axes.iter().zip(&given).for_each(|(&axis, &scale)| scales[axis] = scale);
        let fraction = |scale: f64| {
            let up = |down: usize| (scale * down as f64).round() as usize;
            let fits = |&down: &usize| {
                (1..=LARGEST_FACTOR).contains(&up(down)) && (up(down) as f64 / down as f64 / scale - 1.0).abs() < 2e-7
            };
            (1..=LARGEST_FACTOR).find(fits).map(|down| [up(down), down].map(|term| term / gcd(up(down), down)))
        };
        match scales.map(fraction) {
            [Some([1, 1]), Some([1, 1]), Some(down), Some(across)] if given.len() == axes.len() => Ok([down, across]),
            _ => {
                Err(self.node.refuse(format!("scales by {given:?}, not by a simple fraction of the height and width")))
            }
        }
    }

    pub fn pad(&mut self, mut x: NodeId, order: Order) -> Result<NodeId> {
        let node = self.node;
        let (listed, axes) =
            (self.list(1, "pads")?.unwrap_or_default(), self.axes(3, 4)?.unwrap_or_else(|| (0..4).collect()));
        let mut pads = [[0; 2]; 4];
        for ((&axis, &before), &after) in axes.iter().zip(&listed).zip(listed.iter().skip(axes.len())) {
            pads[order[axis]] = [before, after].map(|pad| pad.clamp(-(1 << 16), 1 << 16) as isize);
        }
        let fill = match node.text("mode").as_deref() {
            None | Some("constant") => Fill::Constant(self.scalar(2, "value")?.unwrap_or(0.0)),
            Some("reflect") => Fill::Reflect,
            Some("edge") => Fill::Edge,
            Some(other) => return Err(node.refuse(format!("has the mode {other:?}"))),
        };
        let (channels, [before, after]) = (self.graph.channels(x), pads[1]);
        if listed.len() != 2 * axes.len() || pads[0] != [0; 2] || fill == Fill::Reflect && pads[1] != [0; 2] {
            return Err(node.refuse(format!("has the pads {listed:?}")));
        }
        if pads[1] != [0; 2] {
            let sources = |fill: Fill| (-before..channels as isize + after).map(move |at| fill.source(at, channels));
            x = self.push(Op::Gather(sources(Fill::Edge).flatten().collect()), &[x])?;
            if let Fill::Constant(value) = fill {
                let (scale, shift): (Vec<_>, Vec<_>) =
                    sources(fill).map(|it| it.map_or((0.0, value), |_| (1.0, 0.0))).unzip();
                x = self.affine(x, &scale, &shift)?;
            }
        }
        let part = |keep: fn(isize, isize) -> isize| [pads[2], pads[3]].map(|pair| pair.map(|pad| keep(pad, 0)));
        let cropped = self.push(Op::Pad(part(isize::min), Fill::Constant(0.0)), &[x])?;
        self.push(Op::Pad(part(isize::max), fill), &[cropped])
    }
}
