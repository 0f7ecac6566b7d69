//! The way of a fragment between the stage and a plane's registers.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::ir::dialect::general::ReinterpretCastOp;
use cubecl::ir::pliron::r#type::Typed;
use cubecl::ir::types::{ArrayType, PointerType};
use cubecl::prelude::*;
use half::f16;

use super::blueprint::{Blueprint, Fragment};
use crate::backends::gpu::words::Word;

/// The stage as values of another type. Metal takes a fragment only from a pointer to its own.
#[cube]
#[allow(unused_variables)]
fn retyped<C: Scalar>(stage: &[Word], #[comptime] values: usize) -> Box<[C]> {
    intrinsic!(|scope| {
        let (words, context) = (stage.__extract_list(scope), scope.ctx_mut());
        let space = words.get_type(context).deref(context).downcast_ref::<PointerType>().map(|it| it.address_space);
        let array = ArrayType::get(context, C::__expand_as_type(scope), values);
        let pointer = PointerType::get(context, array.into(), space.expect("a slice's list is a pointer"));
        let list = scope.register_with_result(&ReinterpretCastOp::new(context, pointer.into(), words));
        cubecl::frontend::from_raw_parts::<C>(scope, list, 0usize.into(), values.into()).expand.into()
    })
}

/// Sums that nothing has been put in yet.
#[cube]
pub(super) fn unfilled_sums(#[comptime] plan: Blueprint) -> Matrix<f32> {
    let Fragment { m, n, k } = comptime![plan.fragment];
    // SAFETY: callers fill it.
    unsafe { Matrix::<f32>::uninitialized(MatrixIdent::Accumulator, m, n, k, MatrixLayout::Undefined) }
}

/// A fragment of pixels or of weights, whose rows begin at word `at` of the stage, `pitch` words apart.
#[cube]
pub(super) fn load(
    stage: &[Word],
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] ident: MatrixIdent,
    #[comptime] plan: Blueprint,
) -> Matrix<f16> {
    let Fragment { m, n, k } = comptime![plan.fragment];
    let layout = comptime![if ident == MatrixIdent::A { MatrixLayout::RowMajor } else { MatrixLayout::ColMajor }];
    // SAFETY: either branch below fills it.
    let mut matrix = unsafe { Matrix::<f16>::uninitialized(ident, m, n, k, layout) };
    if comptime![plan.typed] {
        let values = retyped::<f16>(stage, comptime![8 * plan.stage_words()]);
        cmma::load(&mut matrix, &values[8 * at..8 * at + 1], comptime![8 * pitch as u32]);
    } else {
        cmma::load(&mut matrix, &stage[at..at + 1], comptime![4 * pitch as u32]);
    }
    matrix
}

/// Puts a fragment's rows from word `at` of the stage on, `pitch` words apart. A word holds `each` of its values.
#[cube]
pub(super) fn store<C: Scalar>(
    stage: &mut [Word],
    matrix: &Matrix<C>,
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] each: usize,
    #[comptime] plan: Blueprint,
) {
    if comptime![plan.typed] {
        let mut values = retyped::<C>(&*stage, comptime![each * plan.stage_words()]);
        let stride = comptime![(each * pitch) as u32];
        cmma::store(&mut values[each * at..each * at + 1], matrix, stride, MatrixLayout::RowMajor);
    } else {
        cmma::store(&mut stage[at..at + 1], matrix, comptime![4 * pitch as u32], MatrixLayout::RowMajor);
    }
}

/// The same for sums, which are rounded to f16.
#[cube]
pub(super) fn store_halves(
    stage: &mut [Word],
    sums: &Matrix<f32>,
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] plan: Blueprint,
) {
    store::<f16>(stage, &cmma::cast::<f32, f16, cmma::Plane>(sums), at, pitch, 8usize, plan);
}
