use ge_dialect_build::Upstream;

/// The upstream ops that have typed views. To use another, add its mnemonic.
const UPSTREAM: &[Upstream] = &[
    Upstream { dialect: "func", file: "mlir/Dialect/Func/IR/FuncOps.td", ops: "call func return" },
    Upstream {
        dialect: "scf",
        file: "mlir/Dialect/SCF/IR/SCFOps.td",
        ops: "condition for forall forall.in_parallel if while yield",
    },
    Upstream {
        dialect: "memref",
        file: "mlir/Dialect/MemRef/IR/MemRefOps.td",
        ops: "cast collapse_shape dim expand_shape reinterpret_cast subview transpose",
    },
    Upstream {
        dialect: "arith",
        file: "mlir/Dialect/Arith/IR/ArithOps.td",
        ops: "constant addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori
              shli shrsi shrui minsi maxsi minui maxui negf addf subf mulf divf remf minimumf maximumf
              minnumf maxnumf extsi extui trunci extf truncf sitofp uitofp fptosi fptoui index_cast
              index_castui bitcast cmpi cmpf select",
    },
    Upstream {
        dialect: "math",
        file: "mlir/Dialect/Math/IR/MathOps.td",
        ops: "absf absi atan ceil copysign cos erf exp floor fma ipowi log powf roundeven rsqrt sin sqrt
              tanh trunc",
    },
    Upstream {
        dialect: "llvm",
        file: "mlir/Dialect/LLVMIR/LLVMOps.td",
        ops: "alloca call_intrinsic func inline_asm inttoptr load ptrtoint return store",
    },
];

fn main() {
    ge_dialect_build::bridge();
    ge_dialect_build::upstream_views(UPSTREAM);
}
