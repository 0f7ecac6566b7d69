//! RawNIND's family of plain U-Nets, as a list of convolutions: two 3x3 on each level, with a max pool on the way down
//! and a transposed 2x2 on the way up, and a 1x1 head. The first safetensors format holds only these.

use super::conv::{Conv, Window};
use super::dag::Graph;
use super::error::ModelError;
use super::net::Net;
use super::op::{Op, Reduction, Unary};
use super::{kind::NetKind, limits};

#[derive(Clone, Debug)]
pub(crate) struct UNet {
    /// In the order of execution.
    pub convs: Vec<Conv>,
    /// For each 3x3 convolution.
    pub slopes: Vec<f32>,
    /// Whether the graph begins with the signed root and ends with the signed square.
    pub root: bool,
}

impl UNet {
    /// RawNIND's.
    pub const USUAL_SLOPE: f32 = 0.2;

    pub fn new(convs: Vec<Conv>, root: bool) -> Self {
        Self { slopes: vec![Self::USUAL_SLOPE; convs.len() - convs.len() / 5 - 1], convs, root }
    }

    /// The network as one of the family, if it is.
    pub fn of(net: &Net) -> Option<Self> {
        let (graph, steps) = (net.graph(), &net.program().steps);
        let convs: Vec<Conv> = graph.convs().map(|(_, conv)| conv.clone()).collect();
        let sides = Self::names(net.depth()).into_iter().map(|name| Self::side(&name));
        let usual =
            |(conv, side): (&Conv, usize)| if side == 2 { conv.is_doubling() } else { conv.is(Window::same(side)) };
        let shaped = convs.len() == sides.len() && convs.iter().zip(sides).all(usual);
        if !shaped || steps.len() != 4 * net.depth() + 2 || ![NetKind::Bayer, NetKind::Linear].contains(&net.kind()) {
            return None;
        }
        let unet = Self { convs, slopes: steps.iter().map(|step| step.slopes[0]).collect(), root: steps[0].root };
        let rebuilt = unet.graph().ok()?;
        let mut pairs = rebuilt.nodes().iter().zip(graph.nodes());
        (rebuilt.output() == graph.output() && pairs.all(|(a, b)| (&a.op, &a.inputs) == (&b.op, &b.inputs)))
            .then_some(unet)
    }

    /// The name of each convolution, as in a PyTorch U-Net.
    pub fn names(depth: usize) -> Vec<String> {
        let down = (0..=depth).flat_map(|level| [format!("down.{level}.0"), format!("down.{level}.2")]);
        let up = (0..depth).flat_map(|at| [format!("up.{at}"), format!("merge.{at}.0"), format!("merge.{at}.2")]);
        down.chain(up).chain(["head".into()]).collect()
    }

    /// The side of the kernel that has one of those names.
    pub fn side(name: &str) -> usize {
        if name == "head" { 1 } else { 3 - usize::from(name.starts_with("up")) }
    }

    pub fn depth(&self) -> usize {
        self.convs.len() / 5
    }

    pub fn graph(&self) -> Result<Graph, ModelError> {
        limits::DEPTH.check(self.depth())?;
        let planes = self.convs[0].inputs;
        let kind = if planes == NetKind::Linear.planes() { NetKind::Linear } else { NetKind::Bayer };
        let (mut graph, mut skips, mut slopes) = (Graph::new(kind.planes())?, Vec::new(), self.slopes.iter());
        let mut x = Graph::INPUT;
        if self.root {
            x = graph.push("root", Op::Unary(Unary::SignedRoot), &[x])?;
        }
        for (index, (conv, name)) in self.convs.iter().zip(Self::names(self.depth())).enumerate() {
            x = graph.push_conv(&name, conv.clone(), x)?;
            if let Some(skip) = skips.pop_if(|_| Self::side(&name) == 2) {
                x = graph.push(&format!("{name}.concat"), Op::Concat, &[x, skip])?;
            } else if let Some(&slope) = slopes.next() {
                x = graph.push(&format!("{name}.activation"), Op::Unary(Unary::LeakyRelu(slope)), &[x])?;
            }
            if index < 2 * self.depth() && index % 2 == 1 {
                skips.push(x);
                x = graph.push(&format!("{name}.pool"), Op::Pool(Reduction::Max, [Window::blocks(2); 2]), &[x])?;
            }
        }
        if graph.channels(x) != kind.head_outputs() {
            let (found, wanted) = (graph.channels(x), kind.head_outputs());
            return Err(ModelError::invalid(format!(
                "it ends in {found} channels, where a {kind} network has {wanted}"
            )));
        }
        if kind == NetKind::Bayer {
            x = graph.push("shuffle", Op::DepthToSpace(2), &[x])?;
        }
        if self.root {
            graph.push("square", Op::Unary(Unary::SignedSquare), &[x])?;
        }
        Ok(graph)
    }
}
