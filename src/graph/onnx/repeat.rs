//! Values that are repeated to fill a shape: channels, a pooled map over a picture, and constants. A constant with a
//! map's sides, such as a plane that tells the noise level, becomes a map.

use std::rc::Rc;

use super::constant::{Constant, count};
use super::translation::{LONGEST_LIST, Result, Translation, Value};
use super::view::{BATCH, CHANNELS, COLUMNS, NCHW, Order, ROWS};
use crate::graph::{Binary, NodeId, Op};

/// More cells than any kernel of a denoiser has, and fewer than any map has at the sizes for which a graph is read.
const PICTURE_CELLS: usize = 1 << 16;

impl Translation<'_> {
    /// The shape that an Expand or a Tile gives.
    fn repeated_shape(&self) -> Result<Vec<usize>> {
        let (shape, listed) = (self.input(0)?.shape(), self.listed_shape(1)?);
        match self.node.operator() {
            "Expand" => self.common_shape(&[shape, listed]),
            _ if listed.len() != shape.len() => Err(self.node.refuse(format!("has the repeats {listed:?}"))),
            _ => Ok(shape.iter().zip(listed).map(|(side, times)| side.saturating_mul(times)).collect()),
        }
    }

    /// Expand or Tile of a map.
    pub fn repeat(&mut self, x: NodeId, order: Order) -> Result<NodeId> {
        let (wanted, mut sides) = (self.repeated_shape()?, [0; 4]);
        order.iter().zip(&wanted).for_each(|(&axis, &side)| sides[axis] = side);
        let (channels, cells) = (self.graph.channels(x), [sides[ROWS], sides[COLUMNS]]);
        let fits = cells == self.sides(x) || self.graph[x].shape.is_global();
        if wanted.len() != 4 || sides[BATCH] != self.size[0] || !fits {
            return Err(self.node.refuse("repeats other than channels, or a globally pooled map"));
        }
        let list = (0..sides[CHANNELS].min(LONGEST_LIST + 1)).map(|at| at % channels).collect();
        let wide = self.push(Op::Gather(list), &[x])?;
        self.spread(wide, cells)
    }

    /// A map that has these sides already, or a pooled one over them.
    pub fn spread(&mut self, x: NodeId, sides: [usize; 2]) -> Result<NodeId> {
        if sides == self.sides(x) {
            return Ok(x);
        }
        let zeros = self.flat(sides, &[0.0])?;
        self.push(Op::Binary(Binary::Add), &[zeros, x])
    }

    /// A map with one value in each channel. It takes its sides from the first that has them.
    fn flat(&mut self, sides: [usize; 2], values: &[f32]) -> Result<NodeId> {
        let like = (0..=self.graph.output()).find(|&id| self.sides(id) == sides);
        let like = like.ok_or_else(|| self.node.refuse("needs a tensor with other sides than any map has"))?;
        let plane = self.push(Op::Gather(vec![0]), &[like])?;
        self.affine(plane, &[0.0], values)
    }

    /// ConstantOfShape, or Expand or Tile of a constant.
    pub fn filled(&mut self) -> Result<Value> {
        let (small, shape) = if self.node.operator() == "ConstantOfShape" {
            let given = self.node.attribute("value").and_then(|value| value.t.as_ref());
            let value = given.map(|tensor| tensor.decode(None, self.node)).transpose()?;
            let first = value.as_ref().and_then(|it| it.values().next()).unwrap_or(0.0);
            let single =
                Constant::collect(Vec::new(), value.is_some_and(|it| it.holds_integers()), [first].into_iter());
            (Rc::new(single), self.listed_shape(0)?)
        } else {
            (self.constant(0)?, self.repeated_shape()?)
        };
        if let [batch, channels @ 1..=LONGEST_LIST, height, width] = shape[..]
            && batch == self.size[0]
            && count(&[height, width]) > PICTURE_CELLS
        {
            let values: Vec<_> = self.channel_values(&small, NCHW)?.into_iter().cycle().take(channels).collect();
            let flat = self.flat([height, width], &values)?;
            return Ok(Value::Map(self.view(flat, NCHW)?));
        }
        self.budget.spend(&shape, self.node)?;
        let mut own = self.positions(&small)?;
        let cycled = |&side: &usize| own.pop().unwrap_or(vec![0]).into_iter().cycle().take(side).collect();
        let mut axes: Vec<_> = shape.iter().rev().map(cycled).collect();
        axes.reverse();
        Ok(Value::Constant(Rc::new(small.select(&axes))))
    }

    /// Replaces each input that is a constant with one value in each of its planes.
    pub fn constants_as_maps(&mut self) -> Result<()> {
        for index in 0..self.inputs.len() {
            let Value::Constant(constant) = self.input(index)? else { continue };
            let [batch @ (1..), channels @ (1..), height @ (1..), width @ (1..)] = constant.shape[..] else { continue };
            self.budget.spend(&constant.shape, self.node)?;
            let values: Vec<_> = (0..channels).map(|channel| constant.get(channel * height * width) as f32).collect();
            let is_flat = |(at, value): (usize, f64)| value as f32 == values[at / (height * width) % channels];
            if batch != self.size[0] || !constant.values().enumerate().all(is_flat) {
                return Err(self.node.refuse("joins a constant that varies within a plane"));
            }
            let flat = self.flat([height, width], &values)?;
            self.inputs[index] = Some(Value::Map(self.view(flat, NCHW)?));
        }
        Ok(())
    }
}
