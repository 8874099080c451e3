// What every GE dialect includes. docs/writing-passes.md shows the Rust that
// each declaration becomes.

#ifndef GE_BASE_TD
#define GE_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Set `useDefaultTypePrinterParser` in a dialect that has types.
class GE_Dialect<string prefix> : Dialect {
  let name = prefix;
  let cppNamespace = "::ge::" # prefix # "_dialect";
}

// A dialect whose ops `--canonicalize` rewrites, by the pattern that is given
// to `ge_ir::include_dialect!` as `canonicalize`.
class GE_CanonicalizedDialect<string prefix> : GE_Dialect<prefix> {
  let extraClassDeclaration = [{
    void getCanonicalizationPatterns(
        ::mlir::RewritePatternSet &patterns) const override {
      patterns.add<::ge::RustPattern>(this, geCanonicalize_}] # prefix # [{);
    }
  }];
}

// Calls the dialect's Rust verifier, once the declared constraints hold and
// the ops in its regions have been verified.
def RustVerified : NativeOpTrait<"RustVerified"> { let cppNamespace = "::ge"; }

class GE_Op<Dialect dialect, string mnemonic, list<Trait> traits = []>
    : Op<dialect, mnemonic, traits # [RustVerified]>;

// A type without parameters, written `!dialect.mnemonic`.
class GE_Type<Dialect dialect, string name, string typeMnemonic>
    : TypeDef<dialect, name> {
  let mnemonic = typeMnemonic;
}

//===----------------------------------------------------------------------===//
// Attributes with a Rust type of their own
//===----------------------------------------------------------------------===//

// `base`, seen from Rust as `type`, which implements `ge_ir::FromAttribute`
// and `ge_ir::ToAttribute`.
class GE_RustAttr<Attr base, string type> : ConfinedAttr<base, []> {
  string rustType = type;
}

def GE_SizeAttr
    : GE_RustAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "usize">;
def GE_U64Attr : GE_RustAttr<I64Attr, "u64">;
def GE_SizesAttr : GE_RustAttr<DenseI64ArrayAttr, "Vec<usize>">;
def GE_DTypeAttr : GE_RustAttr<TypeAttr, "::ge_ir::ge_tensor::DType">;
def GE_TensorTypeAttr : GE_RustAttr<TypeAttr, "::ge_ir::ge_tensor::TensorType">;

// A number, or a symbolic expression in a string: `[1, "batch * 2"]`.
def GE_DimAttr : GE_RustAttr<AnyAttr, "::ge_ir::ge_tensor::Dim">;
def GE_DimsAttr : GE_RustAttr<ArrayAttr, "Vec<::ge_ir::ge_tensor::Dim>">;

// An integer or a float.
def GE_ScalarAttr : GE_RustAttr<AnyAttr, "::ge_ir::ge_tensor::Scalar">;

// `dense<...>`, or for a large tensor `dense_resource<...>`.
def GE_TensorAttr : GE_RustAttr<ElementsAttr, "::ge_ir::ge_tensor::Tensor">;

// A value of a Rust type with `Display` and `FromStr`, stored as a string.
// `custom<Keyword>($name)` in an assembly format drops the quotes.
class GE_KeywordAttr<string type> : GE_RustAttr<StrAttr, type> {
  bit isKeyword = 1;
}

#endif // GE_BASE_TD
