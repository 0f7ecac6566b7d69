//! 16x16 matrices as NVIDIA's planes hold them. Vulkan does not promise this layout; the check tile tests it.
//!
//! Unit `4 g + t` has eight values of a fragment: four of line `g`, then four of line `g + 8`, each at places `2 t`,
//! `2 t + 1`, `2 t + 8` and `2 t + 9`. Lines are the rows of sums and of a left factor, and the columns of a right one.
//! A product sums over places, so they may stand for any channels on which both factors agree.
//!
//! In f16 those values are a word. A left factor's has its middle quarters exchanged, as its registers are.

use cubecl::cmma::{MatrixIdent, MatrixLayout, MatrixType};
use cubecl::ir::dialect::memory::{LoadOp, StoreOp};
use cubecl::ir::dialect::ssa_matrix::MultiplyAccumulateOp;
use cubecl::ir::prelude::{TypeHandle, Value};
use cubecl::ir::types::MatrixScope;
use cubecl::prelude::*;
use half::f16;

use super::blueprint::{PLANE, SIDE};
use super::emulation;
use super::ops::{FromMatrixOp, KeepRolledOp, ToMatrixOp};
use crate::backends::gpu::words::{F16_ONE, Quad, Word, four, two};

/// A unit's values of a fragment of sums, on its two lines.
#[derive(CubeType)]
pub struct Lines {
    pub first: Quad,
    pub second: Quad,
}

/// Which fragments of cells and of taps are multiplied, into `[row][fragment]` of sums. Taps are `[tap][fragment]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Products {
    pub rows: usize,
    pub fragments: usize,
    /// How far on the cells are for the next row, and for the next tap.
    pub row_step: usize,
    pub tap_step: usize,
    /// Whether cells are the left factor, so that the sums' lines are cells too.
    pub upright: bool,
}

/// A matrix in CubeCL's code, or the variable that holds one.
#[derive(CubeType)]
#[allow(dead_code, reason = "only its expanded form is read")]
struct Named {
    #[cube(comptime)]
    value: Value,
}

/// Fragments of f32. Where matrices are `emulated`, by a cube of so many units, they are `lines`, and factors pass through
/// `stage`.
#[derive(CubeType)]
pub struct Sums {
    variables: Sequence<Named>,
    lines: Array<Quad>,
    stage: Sequence<Shared<[Word]>>,
}

fn kind(scope: &Scope, ident: MatrixIdent) -> TypeHandle {
    let value =
        if ident == MatrixIdent::Accumulator { f32::__expand_as_type(scope) } else { f16::__expand_as_type(scope) };
    MatrixType::get(scope.ctx(), ident, (SIDE, SIDE, SIDE).into(), value, MatrixLayout::Undefined, MatrixScope::Plane)
        .into()
}

#[cube]
#[allow(unused_variables)]
fn factor(word: Word, #[comptime] left: bool) -> Named {
    intrinsic!(|scope| {
        let (kind, word) = (kind(scope, if left { MatrixIdent::A } else { MatrixIdent::B }), word.read_value(scope));
        NamedExpand { value: scope.register_with_result(&ToMatrixOp::new(scope.ctx_mut(), kind, vec![word])) }
    })
}

#[cube]
#[allow(unused_variables)]
fn variable_of(first: Quad, second: Quad) -> Named {
    intrinsic!(|scope| {
        let (kind, quads) = (kind(scope, MatrixIdent::Accumulator), [first, second].map(|it| it.read_value(scope)));
        let sums = scope.register_with_result(&ToMatrixOp::new(scope.ctx_mut(), kind, quads.into()));
        let value = scope.create_local_mut(kind, None);
        scope.register(&StoreOp::new(scope.ctx_mut(), value, sums));
        NamedExpand { value }
    })
}

#[cube]
#[allow(unused_variables)]
fn add_product(variable: &Named, left: &Named, right: &Named) {
    intrinsic!(|scope| {
        let kind = kind(scope, MatrixIdent::Accumulator);
        let sums = scope.register_with_result(&LoadOp::new(scope.ctx_mut(), variable.value));
        let product = MultiplyAccumulateOp::new(scope.ctx_mut(), kind, left.value, right.value, sums);
        let sums = scope.register_with_result(&product);
        scope.register(&StoreOp::new(scope.ctx_mut(), variable.value, sums));
    })
}

#[cube]
#[allow(unused_variables)]
fn lines_in(variable: &Named) -> Lines {
    intrinsic!(|scope| {
        let quad = Quad::__expand_as_type(scope);
        let matrix = scope.register_with_result(&LoadOp::new(scope.ctx_mut(), variable.value));
        let op = FromMatrixOp::new(scope.ctx_mut(), quad, matrix);
        scope.register(&op);
        let [first, second] = op.quads(scope.ctx()).map(Into::into);
        LinesExpand { first, second }
    })
}

/// A zero that no compiler can see through.
#[cube]
pub fn opaque_zero() -> u32 {
    CUBE_POS_X / CUBE_COUNT_X
}

/// Begins a loop of products. NVIDIA's compiler would unroll it, which takes seconds.
#[cube]
#[allow(unused_variables)]
pub fn keep_rolled(#[comptime] emulated: Option<usize>) {
    intrinsic!(|scope| {
        if emulated.is_none() {
            scope.register(&KeepRolledOp::new(scope.ctx_mut()));
        }
    })
}

/// Fragment number `at` begins as number `at % starts.len()` of `starts`.
#[cube]
pub fn sums_from(starts: &Sequence<Lines>, #[comptime] count: usize, #[comptime] emulated: Option<usize>) -> Sums {
    let (mut lines, mut stage) =
        (Array::<Quad>::new(comptime![if emulated.is_some() { 2 * count } else { 1 }]), Sequence::new());
    let mut variables = Sequence::new();
    let period = starts.len();
    #[unroll]
    for at in 0..count {
        let start = starts.index(comptime![at % period]);
        if comptime![emulated.is_some()] {
            lines[comptime![2 * at]] = start.first;
            lines[comptime![2 * at + 1]] = start.second;
        } else {
            variables.push(variable_of(start.first, start.second));
        }
    }
    if comptime![emulated.is_some()] {
        stage.push(Shared::<[Word]>::new_slice(comptime![2 * emulated.unwrap_or(0)]));
    }
    Sums { variables, lines, stage }
}

#[cube]
pub fn zeros(#[comptime] count: usize, #[comptime] emulated: Option<usize>) -> Sums {
    let mut starts = Sequence::new();
    starts.push(Lines { first: Quad::new(0.0f32), second: Quad::new(0.0f32) });
    sums_from(&starts, count, emulated)
}

#[cube]
pub fn multiply(
    sums: &mut Sums,
    cells: &Sequence<Word>,
    taps: &Sequence<Word>,
    #[comptime] products: Products,
    #[comptime] emulated: Option<usize>,
) {
    if comptime![emulated.is_some()] {
        emulation::multiply(&mut sums.lines, sums.stage.index_mut(0usize), cells, taps, products);
    } else {
        let Products { rows, fragments, row_step, tap_step, upright } = comptime![products];
        let mut factors = Sequence::<Named>::new();
        #[unroll]
        for index in 0..cells.len() {
            factors.push(factor(*cells.index(index), upright));
        }
        #[unroll]
        for tap in 0..taps.len() {
            let weights = factor(*taps.index(tap), comptime![!upright]);
            #[unroll]
            for row in 0..rows {
                let under = factors.index(comptime![row * row_step + tap / fragments * tap_step]);
                let variable = sums.variables.index(comptime![row * fragments + tap % fragments]);
                if comptime![upright] {
                    add_product(variable, under, &weights);
                } else {
                    add_product(variable, &weights, under);
                }
            }
        }
    }
}

#[cube]
pub fn lines_of(sums: &Sums, #[comptime] at: usize, #[comptime] emulated: Option<usize>) -> Lines {
    if comptime![emulated.is_some()] {
        Lines { first: sums.lines[comptime![2 * at]], second: sums.lines[comptime![2 * at + 1]] }
    } else {
        lines_in(sums.variables.index(at))
    }
}

#[cube]
pub fn rounded(lines: &Lines) -> Word {
    let first = Vector::<u32, Const<2>>::reinterpret(Vector::<f16, Const<4>>::cast_from(lines.first));
    let second = Vector::<u32, Const<2>>::reinterpret(Vector::<f16, Const<4>>::cast_from(lines.second));
    four::<u32>(first.extract(0usize), first.extract(1usize), second.extract(0usize), second.extract(1usize))
}

#[cube]
pub fn widened(word: Word) -> Lines {
    let first = Vector::<f16, Const<4>>::reinterpret(two::<u32>(word.extract(0usize), word.extract(1usize)));
    let second = Vector::<f16, Const<4>>::reinterpret(two::<u32>(word.extract(2usize), word.extract(3usize)));
    Lines { first: Quad::cast_from(first), second: Quad::cast_from(second) }
}

/// A fragment's word in the order of a left factor.
#[cube]
pub fn as_left(word: Word) -> Word {
    four::<u32>(word.extract(0usize), word.extract(2usize), word.extract(1usize), word.extract(3usize))
}

/// Exchanges each fragment's lines and places, by a product with the identity.
#[cube]
pub fn transposed(fragments: &Sequence<Word>, #[comptime] emulated: Option<usize>) -> Sums {
    let lane = UNIT_POS % comptime![PLANE as u32];
    let one = select(lane % 4 == lane / 8, F16_ONE.runtime() << (lane / 4 % 2 * 16), 0u32);
    let (mut identity, rows) = (Sequence::new(), fragments.len());
    identity.push(four::<u32>(one, 0u32, 0u32, one));
    let mut sums = zeros(rows, emulated);
    let products = comptime![Products { rows, fragments: 1, row_step: 1, tap_step: 0, upright: false }];
    multiply(&mut sums, fragments, &identity, products, emulated);
    sums
}

/// Half number `half` of each of two words. Of two cells' words that makes a fragment, and of two fragments a cell's word.
#[cube]
pub fn join(first: Word, second: Word, #[comptime] half: usize) -> Word {
    let (low, high) = comptime![(2 * half, 2 * half + 1)];
    four::<u32>(first.extract(low), first.extract(high), second.extract(low), second.extract(high))
}
