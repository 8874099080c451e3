//! Upstream MLIR shares no code with the reference evaluator, so each checks the other.

use std::io::Write;
use std::process::{Command, Stdio};

use ge_ir::{Module, Options, Registry, Weights};
use ge_ops::{BinaryOp, ComputationBuilder, Op, Predicate, ReduceOp, UnaryOp, ValueId};
use ge_reference::{Difference, RandomGraph};
use ge_tensor::{DType, Scalar, Tensor};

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

/// The ops that random graphs leave out, on the values where implementations differ.
#[test]
fn each_op_agrees_with_mlir_runner_at_the_edges() {
    for dtype in [DType::F32, DType::F16, DType::I32, DType::I8, DType::U8, DType::Bool] {
        let column = |values: [f64; 8]| Tensor::from_scalars(dtype, &[8], values.map(Scalar::Float));
        let tensors = [
            column([-11.0, 11.0, 0.0, 2.5, -0.5, 200.0, f64::NAN, 11.0]),
            column([4.0, -4.0, 0.0, 2.0, 1.0, 3.0, 1.0, 40.0]),
            Tensor::from_vec(&[8], vec![3_i64, -1, 3, 0, 0, 5, -8, 3]),
        ];
        let mut builder = ComputationBuilder::new();
        let [a, b, rows] = tensors.each_ref().map(|tensor| builder.input(tensor.ty()));
        let mut cases: Vec<(Op, Vec<ValueId>)> = Vec::new();
        cases.extend(UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), vec![a])));
        cases.extend(BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), vec![a, b])));
        cases.extend(Predicate::ALL.iter().map(|&predicate| (Op::Compare(predicate), vec![a, b])));
        cases.extend(DType::ALL.iter().map(|&to| (Op::Cast(to), vec![a])));
        cases.extend([false, true].map(|descending| (Op::ArgSort { axis: 0, descending }, vec![a])));
        cases.push((Op::Scatter { combine: None }, vec![a, rows, b]));
        for &op in ReduceOp::ALL {
            cases.push((Op::Reduce { op, axes: vec![0] }, vec![b]));
            cases.push((Op::Cumulative { op, axis: 0 }, vec![a]));
            cases.push((Op::Scatter { combine: Some(op) }, vec![a, rows, b]));
        }
        let mut apply = |(op, inputs): (Op, Vec<ValueId>)| {
            let result = builder.push(op.clone(), &inputs).ok()?;
            Some((op, builder.push(Op::Cast(DType::F32), &[result]).unwrap()))
        };
        let (ops, outputs): (Vec<_>, Vec<_>) = cases.into_iter().filter_map(&mut apply).unzip();
        let computation = builder.finish(&outputs);
        let expected = ge_reference::evaluate(&computation, &tensors).unwrap();
        let actual =
            run_upstream(model_of(&registry(), &computation, |index| Some(tensors[index].clone())).unwrap());
        for (index, op) in ops.iter().enumerate() {
            let agree =
                |(a, e): (f32, f32)| a == e || (a.is_nan() && e.is_nan()) || (a - e).abs() <= 1e-5 * e.abs();
            let (actual, expected) = (&actual[index], &expected[index]);
            assert!(
                actual.to_f32().into_iter().zip(expected.to_f32()).all(agree),
                "{op:?} of {dtype}: {actual:?}, {expected:?}"
            );
        }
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
