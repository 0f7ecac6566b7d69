//! Two operations that CubeCL lacks: making a cooperative matrix of each unit's own values, and taking one apart.

use cubecl::ir::prelude::*;
use cubecl::ir::{CanMaterialize, Pure};

#[pliron_op(name = "rawburn.to_matrix", format, verifier = "succ")]
#[op_interfaces(NResultsInterface<1>, OneResultInterface)]
#[op_traits(Pure, CanMaterialize)]
pub(super) struct ToMatrixOp;

#[pliron_op(name = "rawburn.from_matrix", format, verifier = "succ")]
#[op_traits(Pure, CanMaterialize)]
pub(super) struct FromMatrixOp;

impl ToMatrixOp {
    pub fn new(ctx: &mut Context, matrix: TypeHandle, values: Vec<Value>) -> Self {
        Self { op: Operation::new(ctx, Self::get_concrete_op_info(), vec![matrix], values, vec![], 0) }
    }
}

impl FromMatrixOp {
    pub fn new(ctx: &mut Context, values: Vec<TypeHandle>, matrix: Value) -> Self {
        Self { op: Operation::new(ctx, Self::get_concrete_op_info(), values, vec![matrix], vec![], 0) }
    }

    pub fn values(&self, ctx: &Context) -> Vec<Value> {
        self.op.deref(ctx).results().collect()
    }
}

#[cfg(not(target_os = "macos"))]
mod spirv {
    use cubecl::ir::prelude::*;
    use cubecl_spirv::ops::to_spirv_dialect::ToSpirvDialectOp;
    use cubecl_spirv::types::ty_to_spirv_dialect;
    use pliron_spirv::ops::{CompositeConstructOp, CompositeExtractOp, CompositeInsertOp};

    use super::{FromMatrixOp, ToMatrixOp};

    #[op_interface_impl]
    impl ToSpirvDialectOp for ToMatrixOp {
        fn to_spirv_dialect(
            &self,
            ctx: &mut Context,
            rewriter: &mut DialectConversionRewriter,
            _: &OperandsInfo,
        ) -> Result<()> {
            let (kind, values) = (ty_to_spirv_dialect(ctx, self.result_type(ctx)), self.op.operands(ctx));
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
        fn to_spirv_dialect(
            &self,
            ctx: &mut Context,
            rewriter: &mut DialectConversionRewriter,
            _: &OperandsInfo,
        ) -> Result<()> {
            let (matrix, mut values) = (self.op.operand(ctx, 0), self.values(ctx));
            for (index, value) in (0u32..).zip(&mut values) {
                let kind = ty_to_spirv_dialect(ctx, value.get_type(ctx));
                let extracted = CompositeExtractOp::new(ctx, kind, matrix, vec![index.into()]);
                *value = rewriter.append_op_with_result(ctx, &extracted);
            }
            rewriter.replace_operation_with_values(ctx, self.op, values);
            Ok(())
        }
    }
}
