//! Operations that CubeCL lacks, and their way into SPIR-V. Each stands for many of CubeCL's, whose time to compile a
//! kernel grows with the square of their number.

use cubecl::ir::prelude::*;
use cubecl::ir::{CanMaterialize, NoMemoryEffect, Pure};

/// A cooperative matrix of each unit's own values: a factor of one word, or sums of two quads.
#[pliron_op(name = "rawburn.to_matrix", format, verifier = "succ")]
#[op_interfaces(NResultsInterface<1>, OneResultInterface)]
#[op_traits(Pure, CanMaterialize)]
pub(super) struct ToMatrixOp;

/// A unit's own values of sums, as two quads.
#[pliron_op(name = "rawburn.from_matrix", format, verifier = "succ")]
#[op_traits(Pure, CanMaterialize)]
pub(super) struct FromMatrixOp;

/// As the first thing in a loop, asks the driver not to unroll it.
#[pliron_op(name = "rawburn.keep_rolled", format, verifier = "succ")]
#[op_traits(NoMemoryEffect, CanMaterialize)]
pub(super) struct KeepRolledOp;

impl ToMatrixOp {
    pub fn new(ctx: &mut Context, matrix: TypeHandle, vectors: Vec<Value>) -> Self {
        Self { op: Operation::new(ctx, Self::get_concrete_op_info(), vec![matrix], vectors, vec![], 0) }
    }
}

impl FromMatrixOp {
    pub fn new(ctx: &mut Context, quad: TypeHandle, matrix: Value) -> Self {
        Self { op: Operation::new(ctx, Self::get_concrete_op_info(), vec![quad; 2], vec![matrix], vec![], 0) }
    }

    pub fn quads(&self, ctx: &Context) -> [Value; 2] {
        [0, 1].map(|at| self.op.deref(ctx).get_result(at))
    }
}

impl KeepRolledOp {
    pub fn new(ctx: &mut Context) -> Self {
        Self { op: Operation::new(ctx, Self::get_concrete_op_info(), vec![], vec![], vec![], 0) }
    }
}

#[cfg(not(target_os = "macos"))]
mod spirv {
    use cubecl::ir::prelude::*;
    use cubecl::ir::types::VectorType;
    use cubecl::ir::{ElemType, FloatKind, UIntKind};
    use cubecl_spirv::ops::to_spirv_dialect::ToSpirvDialectOp;
    use cubecl_spirv::types::ty_to_spirv_dialect;
    use pliron_spirv::ops::{BitcastOp, CompositeConstructOp, CompositeExtractOp, CompositeInsertOp};
    use pliron_spirv::spirv::{CooperativeMatrixUse, LoopControl, Op as Opcode};
    use pliron_spirv::types::khr::CooperativeMatrixType;
    use pliron_spirv::{PlironBuilder, ToSpirvOp};

    use super::{FromMatrixOp, KeepRolledOp, ToMatrixOp};

    type Rewriting = DialectConversionRewriter;

    const SINGLE: ElemType = ElemType::Float(FloatKind::F32);
    const HALF: ElemType = ElemType::Float(FloatKind::F16);

    fn parts(ctx: &mut Context, rewriter: &mut Rewriting, whole: Value, kind: ElemType, count: u32) -> Vec<Value> {
        let kind = ty_to_spirv_dialect(ctx, kind.to_type(ctx));
        let part = |index: u32| {
            let extracted = CompositeExtractOp::new(ctx, kind, whole, vec![index.into()]);
            rewriter.append_op_with_result(ctx, &extracted)
        };
        (0..count).map(part).collect()
    }

    /// A word's f16 values, with its quarters in this order.
    fn halves(ctx: &mut Context, rewriter: &mut Rewriting, word: Value, order: [usize; 4]) -> Vec<Value> {
        let quarters = parts(ctx, rewriter, word, ElemType::UInt(UIntKind::U32), 4);
        let kind = ty_to_spirv_dialect(ctx, VectorType::get(ctx, HALF.to_type(ctx), 2));
        let pair = |at: usize| {
            let cast = BitcastOp::new(ctx, kind, quarters[at]);
            let pair = rewriter.append_op_with_result(ctx, &cast);
            parts(ctx, rewriter, pair, HALF, 2)
        };
        order.into_iter().flat_map(pair).collect()
    }

    #[op_interface_impl]
    impl ToSpirvDialectOp for ToMatrixOp {
        fn to_spirv_dialect(&self, ctx: &mut Context, rewriter: &mut Rewriting, _: &OperandsInfo) -> Result<()> {
            let (kind, vectors) = (ty_to_spirv_dialect(ctx, self.result_type(ctx)), self.op.operands(ctx));
            let role = TypedHandle::<CooperativeMatrixType>::from_handle(kind, ctx)?.deref(ctx).use_;
            let values = match role {
                CooperativeMatrixUse::MatrixAKHR => halves(ctx, rewriter, vectors[0], [0, 2, 1, 3]),
                CooperativeMatrixUse::MatrixBKHR => halves(ctx, rewriter, vectors[0], [0, 1, 2, 3]),
                _ => vectors.into_iter().flat_map(|quad| parts(ctx, rewriter, quad, SINGLE, 4)).collect(),
            };
            let filled = CompositeConstructOp::new(ctx, kind, vec![values[0]]);
            let mut matrix = rewriter.append_op_with_result(ctx, &filled);
            for (index, &value) in (1u32..).zip(&values[1..]) {
                let inserted = CompositeInsertOp::new(ctx, kind, value, matrix, vec![index.into()]);
                matrix = rewriter.append_op_with_result(ctx, &inserted);
            }
            rewriter.replace_operation_with_values(ctx, self.op, vec![matrix]);
            Ok(())
        }
    }

    #[op_interface_impl]
    impl ToSpirvDialectOp for FromMatrixOp {
        fn to_spirv_dialect(&self, ctx: &mut Context, rewriter: &mut Rewriting, _: &OperandsInfo) -> Result<()> {
            let (matrix, kind) = (self.op.operand(ctx, 0), ty_to_spirv_dialect(ctx, self.quads(ctx)[0].get_type(ctx)));
            let values = parts(ctx, rewriter, matrix, SINGLE, 8);
            let quad = |values: &[Value]| {
                let made = CompositeConstructOp::new(ctx, kind, values.to_vec());
                rewriter.append_op_with_result(ctx, &made)
            };
            let quads = values.chunks(4).map(quad).collect();
            rewriter.replace_operation_with_values(ctx, self.op, quads);
            Ok(())
        }
    }

    #[op_interface_impl]
    impl ToSpirvOp for KeepRolledOp {
        fn to_spirv(&self, _: &Context, builder: &mut PlironBuilder) -> Result<()> {
            const CONTROL: usize = 2;
            let written = builder.module_mut().all_inst_iter_mut();
            let header = written.filter(|instruction| instruction.class.opcode == Opcode::LoopMerge).last();
            header.expect("it is in a loop").operands[CONTROL] = LoopControl::DONT_UNROLL.into();
            Ok(())
        }
    }
}
