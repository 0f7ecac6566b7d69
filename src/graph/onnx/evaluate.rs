//! The nodes that are worked out while the graph is read: those of constants alone, and those that only move axes.

use std::rc::Rc;

use super::constant::{Constant, Numbers, count};
use super::proto::{BFLOAT16, BOOL, DOUBLE, FLOAT, FLOAT16, INT32, INT64};
use super::translation::{LONGEST_LIST, Result, Translation, Value, check_rank};
use super::view::NCHW;

/// The positions that a Slice takes from an axis.
#[derive(Clone, Copy)]
pub(super) struct Stride {
    pub start: i64,
    pub step: i64,
    pub count: usize,
}

impl Stride {
    fn new(side: usize, start: i64, end: i64, step: i64) -> Self {
        let (side, step) = (side as i64, step.clamp(-(1 << 32), 1 << 32));
        let place =
            |at: i64, least: i64| (if at < 0 { at + side } else { at }).min(side - i64::from(step < 0)).max(least);
        let (start, end) = (place(start, 0), place(end, -i64::from(step < 0)));
        let count = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        Self { start, step, count: count.min(side as usize) }
    }

    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..self.count as i64).map(move |at| (self.start + at * self.step) as usize)
    }
}

impl Translation<'_> {
    /// What a node gives if it needs no arithmetic on a map.
    pub fn evaluate(&mut self) -> Result<Option<Vec<Value>>> {
        let constant = |constant| Value::Constant(Rc::new(constant));
        let on_maps = self.inputs.iter().any(|input| matches!(input, Some(Value::Map(_))));
        Ok(Some(vec![match self.node.operator() {
            "Identity" | "Dropout" => self.input(0)?,
            "Cast" | "CastLike" => self.cast()?,
            "Shape" => {
                let shape = self.input(0)?.shape();
                let (start, end) = (self.node.int("start").unwrap_or(0), self.node.int("end").unwrap_or(i64::MAX));
                let sides = Stride::new(shape.len(), start, end, 1).positions().map(|axis| shape[axis] as i64);
                constant(Constant::list(Numbers::Integers(sides.collect())))
            }
            "Size" => {
                constant(Constant::collect(Vec::new(), true, [count(&self.input(0)?.shape()) as f64].into_iter()))
            }
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => {
                let input = self.input(0)?;
                self.reshape(&input, self.new_shape(input.shape())?)?
            }
            "Transpose" => self.transpose()?,
            "SequenceAt" => {
                let Value::Sequence(parts) = self.input(0)? else { return Err(self.node.refuse("reads no sequence")) };
                parts[self.node.axis(self.scalar(1, "position")?.unwrap_or(0.0) as i64, parts.len())?].clone()
            }
            _ if on_maps => return Ok(None),
            "ConstantOfShape" | "Expand" | "Tile" => self.filled()?,
            "Split" => {
                let (whole, (axis, parts)) = (self.constant(0)?, self.split(&self.input(0)?.shape())?);
                let part = |stride| self.slice(&whole, &[(axis, stride)]).map(constant);
                return parts.into_iter().map(part).collect::<Result<_>>().map(Some);
            }
            _ => constant(self.compute()?),
        }]))
    }

    /// Backends choose their own precision, so a cast of a map to another float type changes nothing.
    fn cast(&self) -> Result<Value> {
        let to = match self.node.operator() {
            "Cast" => self.node.int("to").and_then(|to| i32::try_from(to).ok()).unwrap_or(0),
            _ if matches!(self.input(1)?, Value::Constant(like) if like.holds_integers()) => INT64,
            _ => FLOAT,
        };
        match (self.input(0)?, to) {
            (Value::Constant(it), INT32 | INT64 | BOOL | FLOAT | FLOAT16 | BFLOAT16 | DOUBLE)
                if it.holds_integers() || [INT32, INT64, BOOL].contains(&to) =>
            {
                self.budget.spend(&it.shape, self.node)?;
                let values = it.values().map(|value| if to == BOOL { f64::from(value != 0.0) } else { value });
                Ok(Value::Constant(Rc::new(Constant::collect(
                    it.shape.clone(),
                    [INT32, INT64, BOOL].contains(&to),
                    values,
                ))))
            }
            (input, FLOAT | FLOAT16 | BFLOAT16 | DOUBLE) => Ok(input),
            _ => Err(self.node.refuse(format!("casts to ONNX data type {to}"))),
        }
    }

    fn new_shape(&self, old: Vec<usize>) -> Result<Vec<usize>> {
        if self.node.operator() == "Flatten" {
            let axis = self.node.int("axis").unwrap_or(1);
            let (outer, inner) = old.split_at(self.node.axis(axis, old.len() + usize::from(axis >= 0))?);
            return Ok(vec![count(outer), count(inner)]);
        }
        if self.node.operator() == "Squeeze" {
            let axes = self.axes(1, old.len())?;
            let stays = |axis: &usize| axes.as_ref().map_or(old[*axis] != 1, |axes| !axes.contains(axis));
            return Ok((0..old.len()).filter(stays).map(|axis| old[axis]).collect());
        }
        let given = self.list(1, if self.node.operator() == "Reshape" { "shape" } else { "axes" })?.unwrap_or_default();
        if self.node.operator() == "Unsqueeze" {
            let (rank, mut old) = (old.len() + given.len(), old.into_iter());
            let axes = self.axes(1, rank)?.unwrap_or_default();
            return Ok((0..rank).map(|axis| if axes.contains(&axis) { 1 } else { old.next().unwrap_or(0) }).collect());
        }
        let copies = self.node.int("allowzero").unwrap_or(0) == 0;
        let side = |(axis, &side): (usize, &i64)| match side {
            0 if copies => old.get(axis).copied().unwrap_or(0),
            _ => usize::try_from(side).unwrap_or(1),
        };
        let mut shape: Vec<usize> = given.iter().enumerate().map(side).collect();
        if let Some(free) = given.iter().position(|&side| side == -1) {
            shape[free] = count(&old) / count(&shape).max(1);
        }
        Ok(shape)
    }

    pub fn reshape(&self, input: &Value, shape: Vec<usize>) -> Result<Value> {
        check_rank(shape.len(), self.node)?;
        let cause = || self.node.refuse(format!("cannot give the shape {shape:?} to a tensor of {:?}", input.shape()));
        match input {
            Value::Map(view) => Ok(Value::Map(view.reshaped(&shape).ok_or_else(cause)?)),
            Value::Constant(constant) if constant.count() == count(&shape) => {
                self.budget.spend(&shape, self.node)?;
                Ok(Value::Constant(Rc::new(Constant { shape, numbers: constant.numbers.clone() })))
            }
            _ => Err(cause()),
        }
    }

    fn transpose(&mut self) -> Result<Value> {
        let (input, rank) = (self.input(0)?, self.input(0)?.shape().len());
        let given = self.list(1, "perm")?.unwrap_or_else(|| (0..rank as i64).rev().collect());
        let order = given.iter().map(|&axis| self.node.axis(axis, rank)).collect::<Result<Vec<_>>>()?;
        if order.len() != rank || !(0..rank).all(|axis| order.contains(&axis)) {
            return Err(self.node.refuse(format!("has perm {given:?} for {rank} axes")));
        }
        Ok(match input {
            // A shuffle that is complete is carried out first, so that its result can be read in another order.
            Value::Map(ref view) if view.order().is_none() && view.shuffles().is_some() => {
                let shuffled = self.map(0)?;
                Value::Map(self.view(shuffled, NCHW)?.transposed(&order))
            }
            Value::Map(view) => Value::Map(view.transposed(&order)),
            Value::Sequence(_) => return Err(self.node.refuse("reads a sequence")),
            Value::Constant(constant) => {
                let axes = self.positions(&constant)?;
                Value::Constant(Rc::new(
                    self.select(&constant, order.iter().map(|&axis| axes[axis].clone()).collect())?,
                ))
            }
        })
    }

    /// Listing them is work, however few are then taken.
    pub fn positions(&self, constant: &Constant) -> Result<Vec<Vec<usize>>> {
        self.budget.spend(&[constant.shape.iter().sum()], self.node).map(|()| constant.axes())
    }

    fn select(&self, constant: &Constant, axes: Vec<Vec<usize>>) -> Result<Constant> {
        self.budget.spend(&axes.iter().map(Vec::len).collect::<Vec<_>>(), self.node)?;
        Ok(constant.select(&axes))
    }

    fn slice(&self, constant: &Constant, strides: &[(usize, Stride)]) -> Result<Constant> {
        let (whole, mut axes) = (self.positions(constant)?, constant.axes());
        for &(axis, stride) in strides {
            axes[axis] = stride.positions().map(|at| whole[axis][at]).collect();
        }
        self.select(constant, axes)
    }

    /// What a Slice takes from each axis that it names.
    pub fn strides(&self, shape: &[usize]) -> Result<Vec<(usize, Stride)>> {
        let (starts, ends) = (self.list(1, "starts")?.unwrap_or_default(), self.list(2, "ends")?.unwrap_or_default());
        let axes = self.axes(3, shape.len())?.unwrap_or_else(|| (0..starts.len().min(shape.len())).collect());
        let steps = self.list(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
        if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
            return Err(self.node.refuse("has starts, ends, axes and steps that do not agree"));
        }
        Ok((0..axes.len())
            .map(|at| (axes[at], Stride::new(shape[axes[at]], starts[at], ends[at], steps[at])))
            .collect())
    }

    /// A Split's axis, and what each output takes from it.
    pub fn split(&self, shape: &[usize]) -> Result<(usize, Vec<Stride>)> {
        let (axis, parts) = (self.node.axis(self.node.int("axis").unwrap_or(0), shape.len())?, self.node.output.len());
        let sizes = match self.list(1, "split")? {
            // One number is the size of every part.
            Some(sizes) if self.optional_constant(1)?.is_some_and(|given| given.shape.is_empty()) => {
                vec![sizes[0]; shape[axis].div_ceil(sizes[0].max(1) as usize).min(LONGEST_LIST)]
            }
            None if self.node.operator() == "SplitToSequence" => return Err(self.node.refuse("gives no sizes")),
            sizes => sizes.unwrap_or_else(|| vec![shape[axis].div_ceil(parts) as i64; parts]),
        };
        let next = |end: &mut i64, size: i64| {
            let start = std::mem::replace(end, end.saturating_add(size.max(0)));
            Some(Stride::new(shape[axis], start, *end, 1))
        };
        Ok((axis, sizes.into_iter().scan(0, next).collect()))
    }

    /// A Gather's axis, and the positions that it takes.
    pub fn gathered(&self, shape: &[usize]) -> Result<(usize, Vec<usize>)> {
        let axis = self.node.axis(self.node.int("axis").unwrap_or(0), shape.len())?;
        let indices = self.list(1, "indices")?.unwrap_or_default();
        Ok((axis, indices.iter().map(|&at| self.node.axis(at, shape[axis])).collect::<Result<_>>()?))
    }

    /// The shape that an input lists.
    pub fn listed_shape(&self, index: usize) -> Result<Vec<usize>> {
        let sides = self.list(index, "shape")?.unwrap_or_default();
        sides.iter().map(|&side| usize::try_from(side).map_err(|_| self.node.refuse("has a negative side"))).collect()
    }

    /// The shape that all of these broadcast to.
    pub fn common_shape(&self, shapes: &[Vec<usize>]) -> Result<Vec<usize>> {
        let mut common = vec![1; shapes.iter().map(Vec::len).max().unwrap_or(0)];
        for shape in shapes {
            for (common, &side) in common.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, side)| **side != 1) {
                if ![1, side].contains(common) {
                    return Err(self.node.refuse(format!("cannot broadcast the shapes {shapes:?}")));
                }
                *common = side;
            }
        }
        Ok(common)
    }

    fn compute(&self) -> Result<Constant> {
        let spent = |shape: Vec<usize>| self.budget.spend(&shape, self.node).map(|()| shape);
        if let Some(function) = elementwise(self.node.operator(), self.node.int("fmod") == Some(1))
            && self.inputs.len() <= 3
        {
            self.node.allow_only(&["fmod", "broadcast", "consumed_inputs"])?;
            let operands =
                (0..self.inputs.len().max(1)).map(|index| self.constant(index)).collect::<Result<Vec<_>>>()?;
            let shape = self.common_shape(&operands.iter().map(|it| it.shape.clone()).collect::<Vec<_>>())?;
            let filled =
                operands.iter().map(|it| Ok(it.broadcast(&spent(shape.clone())?))).collect::<Result<Vec<_>>>()?;
            let operand = |index: usize, at: usize| filled[index.min(filled.len() - 1)].get(at);
            let values = (0..count(&shape)).map(|at| function(operand(0, at), operand(1, at), operand(2, at)));
            let typed = if self.node.operator() == "Pow" { &filled[0] } else { &filled[filled.len() - 1] };
            return Ok(Constant::collect(shape, typed.holds_integers(), values));
        }
        Ok(match self.node.operator() {
            "Slice" => self.slice(&*self.constant(0)?, &self.strides(&self.constant(0)?.shape)?)?,
            "Gather" => {
                let whole = self.constant(0)?;
                let (mut axes, (axis, positions)) = (self.positions(&whole)?, self.gathered(&whole.shape)?);
                axes[axis] = positions.iter().map(|&at| axes[axis][at]).collect();
                let shape = [&whole.shape[..axis], &self.constant(1)?.shape, &whole.shape[axis + 1..]].concat();
                Constant { shape, ..self.select(&whole, axes)? }
            }
            // As exporters count the values that a variance is over.
            "ReduceProd" if self.constant(0)?.shape.len() <= 1 && self.node.int("noop_with_empty_axes") != Some(1) => {
                let terms = self.constant(0)?;
                spent(terms.shape.clone())?;
                let shape = if self.node.int("keepdims") == Some(0) { Vec::new() } else { vec![1; terms.shape.len()] };
                Constant::collect(shape, terms.holds_integers(), [terms.values().product()].into_iter())
            }
            "Range" => {
                let term = |index| Ok(f64::from(self.scalar(index, "term")?.unwrap_or(0.0)));
                let (start, limit, step): (f64, f64, f64) = (term(0)?, term(1)?, term(2)?);
                let shape = spent(vec![((limit - start) / step).ceil() as usize])?;
                let values = (0..shape[0]).map(|at| start + step * at as f64);
                Constant::collect(shape, self.constant(0)?.holds_integers(), values)
            }
            "Concat" => self.concat()?,
            _ => return Err(self.node.refuse("is not an operator that can be worked out on constants")),
        })
    }

    fn concat(&self) -> Result<Constant> {
        let parts = (0..self.inputs.len().max(1)).map(|index| self.constant(index)).collect::<Result<Vec<_>>>()?;
        let mut shape = parts[0].shape.clone();
        let axis = self.node.axis(self.node.int("axis").unwrap_or(0), shape.len())?;
        let agrees = |other: &[usize]| {
            other.len() == shape.len() && (0..shape.len()).all(|at| at == axis || other[at] == shape[at])
        };
        if !parts.iter().all(|part| agrees(&part.shape)) {
            return Err(self.node.refuse("joins tensors whose shapes differ"));
        }
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        self.budget.spend(&shape, self.node)?;
        let (rows, mut values) = (count(&shape[..axis]), Vec::new());
        let filled: Vec<_> = parts.iter().filter(|part| part.count() > 0).collect();
        for (row, part) in (0..rows).flat_map(|row| filled.iter().map(move |part| (row, part))) {
            let length = part.count() / rows;
            values.extend((row * length..(row + 1) * length).map(|at| part.get(at)));
        }
        Ok(Constant::collect(shape, parts[0].holds_integers(), values.into_iter()))
    }
}

/// An operator of up to three numbers. Where it is given fewer, the last stands for the rest.
fn elementwise(operator: &str, truncates: bool) -> Option<fn(f64, f64, f64) -> f64> {
    Some(match operator {
        "Add" => |a, b, _| a + b,
        "Sub" => |a, b, _| a - b,
        "Mul" => |a, b, _| a * b,
        "Div" => |a, b, _| a / b,
        "Mod" if truncates => |a, b, _| a % b,
        "Mod" => |a, b, _| a - b * (a / b).floor(),
        "Pow" => |a, b, _| a.powf(b),
        "Max" => |a, b, c| a.max(b).max(c),
        "Min" => |a, b, c| a.min(b).min(c),
        "Neg" => |a, _, _| -a,
        "Abs" => |a, _, _| a.abs(),
        "Sqrt" => |a, _, _| a.sqrt(),
        "Reciprocal" => |a, _, _| a.recip(),
        "Floor" => |a, _, _| a.floor(),
        "Ceil" => |a, _, _| a.ceil(),
        "Equal" => |a, b, _| (a == b).into(),
        "Less" => |a, b, _| (a < b).into(),
        "Greater" => |a, b, _| (a > b).into(),
        "Not" => |a, _, _| (a == 0.0).into(),
        "And" => |a, b, _| (a != 0.0 && b != 0.0).into(),
        "Or" => |a, b, _| (a != 0.0 || b != 0.0).into(),
        "Where" => |a, b, c| if a != 0.0 { b } else { c },
        _ => return None,
    })
}
