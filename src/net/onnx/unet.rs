//! Recognises a U-Net by walking its graph back from the output. Nodes that the output does not need are ignored.

use super::graph::{Graph, Source};
use super::node::Window;
use super::proto::{Attribute, Node};
use crate::net::{Conv, Layer, ModelError, NetKind, limits};

/// ONNX's slope for a LeakyRelu that states none.
const DEFAULT_SLOPE: f32 = 0.01;

/// The graph's layers, whose channel counts are still to be checked.
pub(super) struct Unet {
    pub layers: Vec<Layer>,
    pub kind: NetKind,
    pub root: bool,
}

pub(super) fn recognise(graph: &Graph) -> Result<Unet, ModelError> {
    let mut walk = Walk { graph, value: graph.output, weights: 0 };
    let square = walk.square()?;
    let shuffle = walk.depth_to_space()?;
    let (head_node, mut head) = walk.conv(1)?;
    if shuffle == Some(Shuffle::DepthFirst) {
        head = colours_first(&head);
    }

    let mut layers = walk.layers()?;
    layers.last_mut().expect("a U-Net has at least two layers").head = Some(head);

    let root = walk.root()?;
    let kind = if shuffle.is_some() { NetKind::Bayer } else { NetKind::Linear };
    let planes = walk.input_planes()?.unwrap_or(layers[0].conv.inputs);
    if planes != kind.planes() {
        return Err(head_node.refuse(format!(
            "ends a network with {planes} input planes; 4 need a DepthToSpace after it, and 3 need none"
        )));
    }
    match (root, square) {
        (Some(root), None) => Err(root.refuse("takes a signed root that the output does not undo")),
        (None, Some(square)) => Err(square.refuse("squares the output, but the input's signed root is not taken")),
        _ => Ok(Unet { layers, kind, root: root.is_some() }),
    }
}

/// How depth-to-space orders its channels.
#[derive(Clone, Copy, PartialEq)]
enum Shuffle {
    /// CRD: `colour * 4 + position`.
    ColourFirst,
    /// DCR: `position * colours + colour`.
    DepthFirst,
}

/// Each step recognises what gives `value`, and moves to that part's input.
struct Walk<'g, 'a> {
    graph: &'g Graph<'a>,
    value: &'a str,
    weights: usize,
}

impl<'a> Walk<'_, 'a> {
    /// Everything between the input's root and the head, in the order of execution.
    fn layers(&mut self) -> Result<Vec<Layer>, ModelError> {
        let mut layers = Vec::new();
        let mut skips = Vec::new();
        loop {
            let (second, mut first) = (self.layer()?, self.layer()?);
            let concat = self.graph.find(self.value, "Concat")?;
            if let Some(concat) = concat {
                skips.push((concat, self.merge(concat, &mut first)?));
                limits::DEPTH.check(skips.len())?;
            }
            layers.extend([second, first]);
            if concat.is_none() {
                break;
            }
        }
        while let Some((concat, skip)) = skips.pop() {
            let pool = self.graph.expect(self.value, "MaxPool")?;
            pool.check_window(Window::of_side(2))?;
            [self.value] = pool.inputs()?;
            if !self.graph.same(self.value, skip)? {
                return Err(concat.refuse(format!("joins {skip:?}, which is not the map that its level pools")));
            }
            layers.extend([Layer { pool: true, ..self.layer()? }, self.layer()?]);
        }
        layers.reverse();
        Ok(layers)
    }

    /// An activation and its 3x3 convolution.
    fn layer(&mut self) -> Result<Layer, ModelError> {
        let (activation, slope) = if let Some(relu) = self.graph.find(self.value, "Relu")? {
            (relu, 0.0)
        } else if let Some(leaky) = self.graph.find(self.value, "LeakyRelu")? {
            (leaky, leaky.attribute("alpha").map_or(DEFAULT_SLOPE, Attribute::f))
        } else {
            return Err(self.graph.misplaced(self.value, "a Relu or a LeakyRelu"));
        };
        if !(0.0..=1.0).contains(&slope) {
            return Err(activation.refuse(format!("has the slope {slope}, outside 0 to 1")));
        }
        [self.value] = activation.inputs()?;
        let (node, conv) = self.conv(3)?;
        Ok(Layer::new(node.label().to_owned(), conv, slope))
    }

    /// Gives `layer` the transposed convolution behind `concat`, and returns the skip's name.
    fn merge(&mut self, concat: &'a Node, layer: &mut Layer) -> Result<&'a str, ModelError> {
        if !matches!(concat.int("axis"), Some(1 | -3)) {
            return Err(concat.refuse("does not join along the channels"));
        }
        let [first, second] = concat.inputs()?;
        // Told by the skip too, so that an unsupported upsampler is the node that gets named.
        let skip_first = self.graph.find(second, "ConvTranspose")?.is_some()
            || self.graph.find(first, "Relu")?.or(self.graph.find(first, "LeakyRelu")?).is_some();
        let skip;
        (self.value, skip) = if skip_first { (second, first) } else { (first, second) };
        let (_, up) = self.conv(2)?;
        if up.outputs >= layer.conv.inputs {
            return Err(concat.refuse(format!("gives more channels than {:?} reads", layer.name)));
        }
        if skip_first {
            for row in layer.conv.weights.chunks_exact_mut(layer.conv.inputs * 9) {
                row.rotate_right(up.outputs * 9);
            }
        }
        layer.up = Some(up);
        Ok(skip)
    }

    /// A convolution, which is a transposed one if its side is 2.
    fn conv(&mut self, side: usize) -> Result<(&'a Node, Conv), ModelError> {
        let transposed = side == 2;
        let node = self.graph.expect(self.value, if transposed { "ConvTranspose" } else { "Conv" })?;
        node.check_window(Window::of_side(side))?;
        let (input, weights, bias) = match &node.input[..] {
            [input, weights] => (input, weights, None),
            [input, weights, bias] => (input, weights, Some(bias).filter(|name| !name.is_empty())),
            other => return Err(node.refuse(format!("has {} inputs, not 2 or 3", other.len()))),
        };
        self.value = input;

        let weights = self.graph.constant(weights, node)?;
        let [first, second, height, width] = weights.shape(node)?;
        if [height, width] != [side; 2] {
            return Err(node.refuse(format!("has a {height}x{width} kernel, not {side}x{side}")));
        }
        self.weights = self.weights.saturating_add(first.saturating_mul(second).saturating_mul(side * side));
        limits::WEIGHTS.check(self.weights)?;
        let values = weights.values(node)?;
        let mut conv =
            if transposed { Conv::transposed(first, second, &values) } else { Conv::new(second, first, side, values) };

        if let Some(bias) = bias {
            let bias = self.graph.constant(bias, node)?;
            let [length] = bias.shape(node)?;
            if length != conv.outputs {
                return Err(node.refuse(format!("has {length} biases for {} outputs", conv.outputs)));
            }
            conv.bias = bias.values(node)?;
        }
        Ok((node, conv))
    }

    fn depth_to_space(&mut self) -> Result<Option<Shuffle>, ModelError> {
        let Some(node) = self.graph.find(self.value, "DepthToSpace")? else { return Ok(None) };
        if node.int("blocksize") != Some(2) {
            return Err(node.refuse("has a block size other than 2"));
        }
        [self.value] = node.inputs()?;
        match node.text("mode").as_deref() {
            Some("CRD") => Ok(Some(Shuffle::ColourFirst)),
            Some("DCR") | None => Ok(Some(Shuffle::DepthFirst)),
            Some(other) => Err(node.refuse(format!("has the mode {other:?}"))),
        }
    }

    /// `y |y|`, if it is there.
    fn square(&mut self) -> Result<Option<&'a Node>, ModelError> {
        let graph = self.graph;
        self.product("is a product other than y * Abs(y)", |y, magnitude| {
            Ok(argument(graph, magnitude, "Abs")?.map(|inner| [y, inner]))
        })
    }

    /// `sign(x) sqrt|x|`, if it is there.
    fn root(&mut self) -> Result<Option<&'a Node>, ModelError> {
        let graph = self.graph;
        self.product("is a product other than Sign(x) * Sqrt(Abs(x))", |sign, root| {
            let Some(magnitude) = argument(graph, root, "Sqrt")? else { return Ok(None) };
            Ok(argument(graph, sign, "Sign")?.zip(argument(graph, magnitude, "Abs")?).map(Into::into))
        })
    }

    /// Steps over a Mul whose factors, in either order, `arguments` traces to one value.
    fn product(
        &mut self,
        refusal: &str,
        arguments: impl Fn(&'a str, &'a str) -> Result<Option<[&'a str; 2]>, ModelError>,
    ) -> Result<Option<&'a Node>, ModelError> {
        let Some(node) = self.graph.find(self.value, "Mul")? else { return Ok(None) };
        let [left, right] = node.inputs()?;
        match arguments(left, right)?.or(arguments(right, left)?) {
            Some([first, second]) if self.graph.same(first, second)? => {
                self.value = first;
                Ok(Some(node))
            }
            _ => Err(node.refuse(refusal)),
        }
    }

    /// The walk must end at an input of the graph. Gives its planes, if it states them.
    fn input_planes(&self) -> Result<Option<usize>, ModelError> {
        let Source::Input(input) = self.graph.source(self.value)? else {
            return Err(self.graph.misplaced(self.value, "its input"));
        };
        let shape = input.kind.as_ref().and_then(|kind| kind.tensor_type.as_ref()?.shape.as_ref());
        Ok(shape.and_then(|shape| usize::try_from(shape.dim.get(1)?.dim_value?).ok()))
    }
}

/// The `x` of a value that is `operator(x)`.
fn argument<'a>(graph: &Graph<'a>, value: &'a str, operator: &str) -> Result<Option<&'a str>, ModelError> {
    graph.find(value, operator)?.map(|node| node.inputs().map(|[x]| x)).transpose()
}

/// Reorders a head's outputs from DCR to CRD. A head of the wrong width is left for the network's check to refuse.
fn colours_first(head: &Conv) -> Conv {
    if head.outputs != NetKind::Bayer.head_outputs() {
        return head.clone();
    }
    let order = (0..head.outputs).map(|output| output % 4 * 3 + output / 4);
    let weights = order.clone().flat_map(|from| &head.weights[from * head.inputs..][..head.inputs]).copied().collect();
    Conv { weights, bias: order.map(|from| head.bias[from]).collect(), ..*head }
}
