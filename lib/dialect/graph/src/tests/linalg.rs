//! Upstream MLIR shares no code with the reference evaluator, so each checks the other.

use std::io::Write;
use std::process::{Command, Stdio};

use ge_ir::{Module, Options, Registry, Weights};
use ge_reference::{Difference, EdgeCases, RandomGraph};
use ge_tensor::Tensor;

use crate::{DIALECT, GraphValue, PASSES, evaluate, model_of};

const LLVM: &str = env!("MLIR_SYS_220_PREFIX");
const BUFFERIZE: &str = "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops";
const TO_LLVM: &str = "--convert-linalg-to-loops \
    --convert-math-to-funcs --convert-scf-to-cf --expand-strided-metadata --lower-affine --convert-math-to-llvm \
    --convert-math-to-libm --convert-to-llvm --reconcile-unrealized-casts";

fn registry() -> Registry {
    Registry::new().with(DIALECT, PASSES)
}

fn pipe(tool: &str, arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(format!("{LLVM}/bin/{tool}"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{tool} failed");
    String::from_utf8(output.stdout).unwrap()
}

/// The results of a `@main` without arguments, which must be f32, as `mlir-runner` prints them.
fn run_upstream(mut module: Module) -> Vec<Tensor> {
    module.run(registry().pass("convert-graph-to-linalg").unwrap(), &Options::new()).unwrap();
    let results = module.main().unwrap().returned();
    let types: Vec<_> = results.iter().map(|result| result.ty().to_string()).collect();
    let mut caller =
        format!("func.func @run() {{\n%y:{} = call @main() : () -> ({})\n", types.len(), types.join(", "));
    for (index, ty) in types.iter().enumerate() {
        caller += &format!("%any{index} = tensor.cast %y#{index} : {ty} to tensor<*xf32>\n");
        caller += &format!("call @printMemrefF32(%any{index}) : (tensor<*xf32>) -> ()\n");
    }
    caller += "return\n}\nfunc.func private @printMemrefF32(tensor<*xf32>)\nfunc.func @main";
    let passes: Vec<_> = [BUFFERIZE].into_iter().chain(TO_LLVM.split_whitespace()).collect();
    let lowered =
        pipe("mlir-opt", &passes, &module.to_text(Weights::Included).replacen("func.func @main", &caller, 1));
    let libraries =
        format!("--shared-libs={LLVM}/lib/libmlir_runner_utils.so,{LLVM}/lib/libmlir_c_runner_utils.so");
    let printed = pipe("mlir-runner", &["-e=run", "--entry-point-result=void", &libraries], &lowered);
    let read = |(text, result): (&str, &ge_ir::Value)| {
        let numbers =
            text.split_once("data =").unwrap().1.split(|c: char| c.is_whitespace() || "[],".contains(c));
        Tensor::from_vec(
            &result.tensor().fixed_shape().unwrap(),
            numbers.filter_map(|word| word.parse::<f32>().ok()).collect(),
        )
    };
    printed.split("Unranked Memref").skip(1).zip(&results).map(read).collect()
}

#[test]
fn random_graphs_agree_with_mlir_runner() {
    for seed in 0..12 {
        let graph = RandomGraph::new(seed);
        let module =
            model_of(&registry(), &graph.computation, |index| Some(graph.operands[index].tensor.clone()))
                .unwrap();
        let (actual, expected) = (run_upstream(module), graph.expected().unwrap());
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!(
                Difference::between(actual, expected).max_error < 1e-4,
                "seed {seed}:\n{}",
                graph.computation
            );
        }
    }
}

#[test]
fn each_op_agrees_with_mlir_runner_at_the_edges() {
    for cases in EdgeCases::all() {
        let module = model_of(&registry(), &cases.computation, |index| Some(cases.inputs[index].clone()));
        cases.check(&run_upstream(module.unwrap())).unwrap();
    }
}

#[test]
fn control_flow_agrees_with_mlir_runner() {
    let text = "!t = tensor<1xf32>  !b = tensor<1xi1>
        func.func @main() -> !t {
          %go = graph.splat(1) : !b
          %start = graph.splat(1.5) : !t
          %limit = graph.splat(20.0) : !t
          %end:2 = graph.while %go, %start : (!b, !t) -> (!b, !t) {
          ^round(%going: !b, %x: !t):
            %again = graph.compare lt %x, %limit : !t, !t -> !b
            %next = graph.if %again : !b -> (!t) {
              %twice = graph.add %x, %x : !t, !t -> !t
              graph.yield %twice : !t
            } else {
              %negative = graph.neg %x : !t -> !t
              graph.yield %negative : !t
            }
            graph.yield %again, %next : !b, !t
          }
          return %end#1 : !t
        }";
    let module = Module::parse(&registry(), text, "loop").unwrap();
    assert_eq!(evaluate(module.main().unwrap(), &[]).unwrap()[0].to_f32(), [-24.0]);
    assert_eq!(run_upstream(module)[0].to_f32(), [-24.0]);
}
