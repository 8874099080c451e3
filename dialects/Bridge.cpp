// The few things that ge-ir needs and MLIR's C API lacks. It holds no logic
// of the compiler. lib/mlir/ir/src/bridge.rs declares and documents each function.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Utils.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Remarks.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/SourceMgr.h"
#include <csignal>
#include <deque>
#include <map>
#include <mutex>

using namespace mlir;

namespace {
class RustPass;

// Rust ignores SIGPIPE, and LLVM's streams then report a fatal error.
struct QuietOnClosedPipe {
  void (*before)(int) = std::signal(SIGPIPE, SIG_DFL);
  ~QuietOnClosedPipe() { std::signal(SIGPIPE, before); }
};

// LLVM also takes over the signals that ask a process to stop, and the one for
// a file size limit. Those stay with the tool, which has files to remove.
void printStackOnCrash() {
  std::map<int, struct sigaction> before;
  for (int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                     SIGXCPU, SIGXFSZ})
    sigaction(signal, nullptr, &before[signal]);
  llvm::sys::PrintStackTraceOnErrorSignal("");
  for (auto &[signal, action] : before)
    sigaction(signal, &action, nullptr);
}

// Whether `work` ended without a crash. The signal handlers are the whole
// process's, so they stay only while some thread needs them.
bool survives(function_ref<void()> work) {
  static std::mutex lock;
  static unsigned threads = 0;
  if (std::lock_guard guard(lock); threads++ == 0)
    llvm::CrashRecoveryContext::Enable();
  bool hasEnded = llvm::CrashRecoveryContext().RunSafely(work);
  if (std::lock_guard guard(lock); --threads == 0)
    llvm::CrashRecoveryContext::Disable();
  return hasEnded;
}

enum class Remark { Passed, Missed, Analysis };
enum class Display { Nothing, Pipeline, List };

template <typename T> llvm::cl::opt<T> &commandOption(StringRef name) {
  return *static_cast<llvm::cl::opt<T> *>(
      llvm::cl::getRegisteredOptions().lookup(name));
}

struct OptionSpec {
  MlirStringRef name, summary;
  bool isFlag;
};

struct PassSpec {
  MlirStringRef name, summary;
  const OptionSpec *options;
  size_t optionCount;
  const void *data;
  bool (*run)(const void *data, RustPass *pass, MlirOperation module,
              const MlirStringRef *values);
};

// A real pass with real options, so that --help, --mlir-print-ir-after and
// crash reproducers know it.
class RustPass : public OperationPass<ModuleOp> {
public:
  explicit RustPass(const PassSpec *spec)
      : OperationPass(TypeID::getFromOpaquePointer(spec)), spec(spec) {
    for (const OptionSpec &option : specs()) {
      StringRef name = unwrap(option.name);
      llvm::cl::desc summary(unwrap(option.summary));
      if (option.isFlag)
        flags.emplace_back(*this, name, summary);
      else
        texts.emplace_back(*this, name, summary);
    }
  }
  StringRef getName() const override { return unwrap(spec->name); }
  StringRef getArgument() const override { return unwrap(spec->name); }
  StringRef getDescription() const override { return unwrap(spec->summary); }
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<RustPass>(spec);
  }

  void runOnOperation() override {
    std::vector<MlirStringRef> values;
    auto flag = flags.begin();
    auto text = texts.begin();
    for (const OptionSpec &option : specs()) {
      if (option.isFlag)
        values.push_back(wrap(StringRef(*flag++ ? "true" : "")));
      else
        values.push_back(wrap(StringRef((text++)->getValue())));
    }
    if (!spec->run(spec->data, this, wrap(getOperation().getOperation()),
                   values.data()))
      signalPassFailure();
  }

  void setOptions(const MlirStringRef *values) {
    auto flag = flags.begin();
    auto text = texts.begin();
    for (const OptionSpec &option : specs()) {
      StringRef value = unwrap(*values++);
      if (option.isFlag)
        *flag++ = !value.empty();
      else
        *text++ = value.str();
    }
  }

  // --mlir-timing tells passes apart by address, so inner ones are kept.
  OpPassManager &addNested() {
    return nested.emplace_back(ModuleOp::getOperationName());
  }

  bool runNested(OpPassManager &steps) {
    return succeeded(runPipeline(steps, getOperation()));
  }

private:
  ArrayRef<OptionSpec> specs() const {
    return {spec->options, spec->optionCount};
  }

  const PassSpec *spec;
  std::deque<Option<bool>> flags;
  std::deque<Option<std::string>> texts;
  std::deque<OpPassManager> nested;
};

// Stands in for a dialect that is not linked, so that its generic form parses.
class OpaqueDialect : public Dialect {
public:
  OpaqueDialect(MLIRContext *context, StringRef name, StringRef help, TypeID id)
      : Dialect(name, context, id), help(help) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : NoneType::get(getContext()));
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(refuse);
  }

private:
  static ParseResult refuse(OpAsmParser &parser, OperationState &state) {
    auto *dialect = static_cast<OpaqueDialect *>(state.name.getDialect());
    return parser.emitError(parser.getNameLoc(), dialect->help);
  }

  StringRef help;
};

DialectResourceBlobManager &blobManager(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context)
      .getBlobManager();
}
} // namespace

extern "C" {

void geInsertOpaqueDialect(MlirDialectRegistry registry, MlirStringRef name,
                           MlirStringRef help, const void *identity) {
  TypeID id = TypeID::getFromOpaquePointer(identity);
  unwrap(registry)->insert(id, unwrap(name), [=](MLIRContext *context) {
    return context->getOrLoadDialect(unwrap(name), id, [&] {
      return std::make_unique<OpaqueDialect>(context, unwrap(name),
                                             unwrap(help), id);
    });
  });
}

void geRegisterPass(const PassSpec *spec) {
  registerPass([spec] { return std::make_unique<RustPass>(spec); });
}

bool geRunNestedPass(RustPass *parent, const PassSpec *spec,
                     const MlirStringRef *values) {
  auto pass = std::make_unique<RustPass>(spec);
  pass->setOptions(values);
  OpPassManager &steps = parent->addNested();
  steps.addPass(std::move(pass));
  return parent->runNested(steps);
}

bool geRunNestedPipeline(RustPass *parent, MlirStringRef pipeline) {
  OpPassManager &steps = parent->addNested();
  return succeeded(parsePassPipeline(unwrap(pipeline), steps)) &&
         parent->runNested(steps);
}

bool geParseOptCommand(int argc, char **argv, MlirStringRef overview,
                       MlirDialectRegistry registry, MlirStringRef *input,
                       MlirStringRef *output) {
  QuietOnClosedPipe quiet;
  static std::pair<std::string, std::string> files;
  files = registerAndParseCLIOptions(argc, argv, unwrap(overview),
                                     *unwrap(registry));
  *input = wrap(StringRef(files.first));
  *output = wrap(StringRef(files.second));
  auto config = MlirOptMainConfig::createFromCLOptions();
  return !config.shouldShowDialects() && !config.shouldListPasses();
}

Display geTakeStatisticsFlags() {
  auto &wanted = commandOption<bool>("mlir-pass-statistics");
  if (!wanted)
    return Display::Nothing;
  wanted = false;
  auto &mode = commandOption<PassDisplayMode>("mlir-pass-statistics-display");
  return mode == PassDisplayMode::List ? Display::List : Display::Pipeline;
}

bool geRunOptCommand(MlirDialectRegistry registry, MlirStringRef bytes,
                     MlirStringRef name, bool asBytecode,
                     MlirStringCallback print, void *printed) {
  QuietOnClosedPipe quiet;
  printStackOnCrash();
  auto config = MlirOptMainConfig::createFromCLOptions();
  config.emitBytecode(asBytecode || config.shouldEmitBytecode());
  detail::CallbackOstream output(print, printed);
  auto source =
      llvm::MemoryBuffer::getMemBufferCopy(unwrap(bytes), unwrap(name));
  auto result =
      MlirOptMain(output, std::move(source), *unwrap(registry), config);
  llvm::outs().flush();
  return succeeded(result);
}

int geLspServerMain(int argc, char **argv, MlirDialectRegistry registry) {
  return asMainReturnCode(MlirLspServerMain(argc, argv, *unwrap(registry)));
}

bool geTakesRemarks(MlirContext context) {
  return unwrap(context)->getRemarkEngine();
}

void geRemark(MlirOperation op, Remark kind, MlirStringRef name,
              MlirStringRef category, MlirStringRef message) {
  auto about = remark::RemarkOpts::name(unwrap(name)).category(unwrap(category));
  if (auto function = unwrap(op)->getParentOfType<SymbolOpInterface>();
      function && !isa<ModuleOp>(*function))
    about = about.function(function.getName());
  auto start = kind == Remark::Passed   ? remark::passed
               : kind == Remark::Missed ? remark::missed
                                        : remark::analysis;
  start(unwrap(op)->getLoc(), about) << unwrap(message);
}

MlirOperation geParseModule(MlirContext context, MlirStringRef bytes,
                            MlirStringRef name) {
  // The copy is aligned and ends in a null, as the two parsers require.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(unwrap(bytes), unwrap(name)),
      llvm::SMLoc());
  // Some of upstream's parsers go on after an error, with what they did not get.
  OwningOpRef<ModuleOp> module;
  if (!survives([&] {
        module = parseSourceFile<ModuleOp>(sources, unwrap(context));
      }))
    emitError(FileLineColLoc::get(unwrap(context), unwrap(name), 0, 0),
              "MLIR cannot read this malformed IR\n  help: write it again "
              "with the tool that made it");
  return wrap(module ? module.release().getOperation() : nullptr);
}

MlirOperation geFindBrokenText(MlirOperation root, MlirAttribute *text) {
  AttrTypeWalker walker;
  walker.addWalk([&](StringAttr string) {
    *text = wrap(Attribute(string));
    return llvm::json::isUTF8(string) ? WalkResult::advance()
                                      : WalkResult::interrupt();
  });
  auto holdsIt = [&](auto part) { return walker.walk(part).wasInterrupted(); };
  Operation *found = nullptr;
  unwrap(root)->walk([&](Operation *op) {
    if (!holdsIt(op->getAttrDictionary()) &&
        !holdsIt(LocationAttr(op->getLoc())) &&
        llvm::none_of(op->getOperandTypes(), holdsIt) &&
        llvm::none_of(op->getResultTypes(), holdsIt))
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  return wrap(found);
}

void geReplaceOpenTensorTypes(MlirOperation root,
                              MlirType (*replace)(MlirType)) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](RankedTensorType type) -> Type {
    return type.hasStaticShape() ? type : unwrap(replace(wrap(Type(type))));
  });
  replacer.recursivelyReplaceElementsIn(unwrap(root), /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

MlirOperation gePreviousOp(MlirOperation op) {
  return wrap(unwrap(op)->getBlock() ? unwrap(op)->getPrevNode() : nullptr);
}

MlirOperation geLastOp(MlirBlock block) {
  return wrap(unwrap(block)->empty() ? nullptr : &unwrap(block)->back());
}

MlirAttribute geAttributes(MlirOperation op) {
  return wrap(Attribute(unwrap(op)->getAttrDictionary()));
}

void geRemoveAttribute(MlirOperation op, MlirStringRef name) {
  auto key = StringAttr::get(unwrap(op)->getContext(), unwrap(name));
  if (unwrap(op)->getPropertiesStorageSize() &&
      unwrap(op)->getInherentAttr(key))
    unwrap(op)->setInherentAttr(key, {});
  else
    unwrap(op)->removeDiscardableAttr(key);
}

bool geTakesOperands(MlirOperation op) {
  return !unwrap(op)->hasTrait<OpTrait::ZeroOperands>();
}

bool geIsPure(MlirOperation op) { return wouldOpBeTriviallyDead(unwrap(op)); }

unsigned geOperandEffects(MlirOperation op, unsigned index) {
  auto interface = dyn_cast<MemoryEffectOpInterface>(unwrap(op));
  if (!interface)
    return 0;
  SmallVector<MemoryEffects::EffectInstance> effects;
  interface.getEffects(effects);
  unsigned bits = 0;
  for (auto &effect : effects) {
    auto *operand = effect.getEffectValue<OpOperand *>();
    if (!operand || operand->getOperandNumber() != index)
      continue;
    bits |= isa<MemoryEffects::Read>(effect.getEffect()) ? 1 : 0;
    bits |= isa<MemoryEffects::Write>(effect.getEffect()) ? 2 : 0;
  }
  return bits;
}

void geUnlinkOp(MlirOperation op) {
  unwrap(op)->dropAllReferences();
  unwrap(op)->remove();
}

void geDestroyUnlinkedOp(MlirOperation op) {
  auto inUse = [](Operation *inner) {
    return inner->use_empty() ? WalkResult::advance() : WalkResult::interrupt();
  };
  if (!unwrap(op)->walk(inUse).wasInterrupted())
    unwrap(op)->destroy();
}

size_t geBlobCount(MlirContext context) {
  size_t count = 0;
  blobManager(unwrap(context)).getBlobMap([&](auto &map) {
    count = map.size();
  });
  return count;
}

bool geBlobData(MlirAttribute attribute, MlirStringRef *data) {
  auto elements = cast<DenseResourceElementsAttr>(unwrap(attribute));
  AsmResourceBlob *blob = elements.getRawHandle().getBlob();
  if (blob)
    *data = {blob->getData().data(), blob->getData().size()};
  return blob;
}

void geSetBlob(MlirAttribute attribute, MlirStringRef data, size_t alignment,
               void (*release)(void *), void *owner) {
  auto elements = cast<DenseResourceElementsAttr>(unwrap(attribute));
  auto deleter = [=](void *, size_t, size_t) { release(owner); };
  auto *entry = elements.getRawHandle().getResource();
  entry->setBlob(AsmResourceBlob({data.data, data.length}, alignment, deleter,
                                 /*dataIsMutable=*/false));
}

void geReleaseUnusedBlobs(MlirOperation module) {
  DenseSet<StringRef> used;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr elements) {
    used.insert(elements.getRawHandle().getKey());
  });
  unwrap(module)->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    // The dictionary lacks the properties of an op that is not registered.
    if (!op->isRegistered())
      if (Attribute properties = op->getPropertiesAsAttribute())
        walker.walk(properties);
  });

  auto &manager = blobManager(unwrap(module)->getContext());
  SmallVector<StringRef> unused;
  manager.getBlobMap([&](auto &map) {
    for (auto &entry : map)
      if (entry.second.getBlob() && !used.contains(entry.first()))
        unused.push_back(entry.first());
  });
  for (StringRef name : unused)
    manager.update(name, AsmResourceBlob());
}
}
