// A plugin with one pass and one dialect, written as for mlir-opt.

#include "mlir/IR/Dialect.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace plugin {
struct ListOps : mlir::PassWrapper<ListOps, mlir::OperationPass<>> {
  llvm::StringRef getArgument() const override { return "list-ops"; }
  void runOnOperation() override {
    getOperation()->walk(
        [](mlir::Operation *op) { llvm::outs() << "saw " << op->getName() << "\n"; });
  }
};

struct GuestDialect : mlir::Dialect {
  explicit GuestDialect(mlir::MLIRContext *context)
      : Dialect("guest", context, mlir::TypeID::get<GuestDialect>()) {
    allowUnknownOperations();
  }
  static llvm::StringRef getDialectNamespace() { return "guest"; }
};
} // namespace plugin

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "plugin", "1",
          [] { mlir::PassRegistration<plugin::ListOps>(); }};
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "plugin", "1",
          [](mlir::DialectRegistry *registry) { registry->insert<plugin::GuestDialect>(); }};
}
