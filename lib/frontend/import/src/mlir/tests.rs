//! What comes in must compute what its own dialect says.

use ge_ir::{Module, Options, Registry};
use ge_ops::Computation;
use ge_reference::{Difference, EdgeCases, RandomGraph};
use ge_tensor::{DType, Tensor};

use super::{OPAQUE_DIALECTS, import_mlir};
use crate::ImportOptions;

fn registry() -> Registry {
    Registry::new().with(ge_graph::DIALECT, ge_graph::PASSES).with_opaque_dialects(&OPAQUE_DIALECTS)
}

fn imported(text: &str) -> anyhow::Result<Module> {
    let mut module = Module::parse(&registry(), text, "model.mlir")?;
    import_mlir(&mut module, &ImportOptions::default())?;
    module.verify()?;
    Ok(module)
}

fn run(text: &str, inputs: &[Tensor]) -> Vec<Tensor> {
    ge_graph::evaluate(imported(text).unwrap().main().unwrap(), inputs).unwrap()
}

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_vec(shape, values.to_vec())
}

fn there_and_back(computation: &Computation, constant: impl Fn(usize) -> Option<Tensor>) -> Module {
    let mut module = ge_graph::model_of(&registry(), computation, constant).unwrap();
    module.run(registry().pass("convert-graph-to-linalg").unwrap(), &Options::new()).unwrap();
    import_mlir(&mut module, &ImportOptions::default()).unwrap();
    module
}

#[test]
fn random_graphs_come_back_from_linalg() {
    for seed in 0..60 {
        let graph = RandomGraph::new(seed);
        let module = there_and_back(&graph.computation, |index| graph.constant(index));
        let actual = ge_graph::evaluate(module.main().unwrap(), &graph.inputs()).unwrap();
        for (actual, expected) in actual.iter().zip(graph.expected().unwrap()) {
            let error = Difference::between(actual, &expected).max_error;
            assert!(error < 1e-4, "seed {seed} is off by {error}:\n{}", graph.computation);
        }
    }
}

#[test]
fn each_op_comes_back_from_linalg_at_the_edges() {
    let signless = |x: &Tensor| if x.dtype() == DType::U8 { x.bitcast(DType::I8) } else { x.clone() };
    for cases in EdgeCases::all() {
        let module = there_and_back(&cases.computation, |_| None);
        let outputs = ge_graph::evaluate(module.main().unwrap(), &cases.inputs.each_ref().map(signless));
        cases.check(&outputs.unwrap()).unwrap();
    }
}

/// Against the specification's formula in wide integers.
#[test]
fn rescaling_is_exact() {
    const COUNT: usize = 2000;
    let mut random = fastrand::Rng::with_seed(0);
    for (shifts, rounding) in itertools::iproduct!([2..63_i8, 32..63], ["SINGLE_ROUND", "DOUBLE_ROUND"]) {
        let shifts: Vec<_> = (0..COUNT).map(|_| random.i8(shifts.clone())).collect();
        let multipliers: Vec<_> = (0..COUNT).map(|_| random.i32(0..) >> random.u8(0..3).pow(4)).collect();
        // A larger value's result is left open.
        let values: Vec<_> = shifts.iter().map(|&shift| random.i32(..) >> (32 - shift).max(0)).collect();
        let text = format!(
            "!t = tensor<{COUNT}xi32>  !s = tensor<{COUNT}xi8>
            func.func @main(%x: !t, %m: !t) -> !t {{
              %s = arith.constant dense<{shifts:?}> : !s
              %y = tosa.apply_scale %x, %m, %s {{rounding_mode = {rounding}}} : (!t, !t, !s) -> !t
              return %y : !t
            }}"
        );
        let scaled = |(&x, &multiplier, &shift): (&i32, &i32, &i8)| {
            let twice =
                if rounding == "DOUBLE_ROUND" && shift > 31 { i64::from(x >> 31 | 1) << 30 } else { 0 };
            (i64::from(x) * i64::from(multiplier) + (1 << (shift - 1)) + twice) >> shift
        };
        let expected: Vec<_> = itertools::izip!(&values, &multipliers, &shifts).map(scaled).collect();
        let inputs = [values, multipliers].map(|numbers| Tensor::from_vec(&[COUNT], numbers));
        assert!(run(&text, &inputs)[0].to_i64() == expected, "{rounding}");
    }
}

/// A reduction over the rows of a 2 by 4 matrix into a value and a position, which start at `initial` and 9.
fn reduced(initial: &str, body: &str, x: [f32; 8]) -> (Vec<f32>, Vec<i64>) {
    let text = format!(
        r#"!v = tensor<2xf32>  !p = tensor<2xi32>  #row = affine_map<(i, j) -> (i)>
        func.func @main(%x: tensor<2x4xf32>) -> (!v, !p) {{
          %v = arith.constant dense<{initial}> : !v
          %p = arith.constant dense<9> : !p
          %y:2 = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
              iterator_types = ["parallel", "reduction"]}} ins(%x : tensor<2x4xf32>) outs(%v, %p : !v, !p) {{
          ^bb0(%item: f32, %best: f32, %at: i32):
            %j = linalg.index 1 : index
            %here = arith.index_cast %j : index to i32
            {body}
            %place = arith.select %wins, %here, %at : i32
            linalg.yield %value, %place : f32, i32
          }} -> (!v, !p)
          return %y#0, %y#1 : !v, !p
        }}"#
    );
    let results = run(&text, &[floats(&[2, 4], &x)]);
    (results[0].to_f32(), results[1].to_i64())
}

#[test]
fn an_extreme_keeps_its_ties_and_its_initial_value() {
    let x = [3.0, 7.0, 7.0, 1.0, -2.0, f32::NAN, -5.0, -5.0];
    let choose = |predicate| {
        format!(
            "%wins = arith.cmpf {predicate}, %item, %best : f32\n%value = arith.select %wins, %item, %best : f32"
        )
    };
    assert_eq!(reduced("0.0", &choose("ogt"), x), (vec![7.0, 0.0], vec![1, 9]));
    assert_eq!(reduced("0.0", &choose("oge"), x), (vec![7.0, 0.0], vec![2, 9]));
    assert_eq!(reduced("1.0", &choose("olt"), x), (vec![1.0, -5.0], vec![9, 2]));
    assert_eq!(reduced("1.0", &choose("ole"), x), (vec![1.0, -5.0], vec![3, 3]));
    let last_negative = "%zero = arith.constant 0.0 : f32
        %wins = arith.cmpf olt, %item, %zero : f32
        %value = arith.select %wins, %item, %best : f32";
    assert_eq!(reduced("0.5", last_negative, x), (vec![0.5, -5.0], vec![9, 3]));
}

#[test]
fn any_affine_map_is_read() {
    let read = |map: &str| {
        let text = format!(
            r#"func.func @main(%x: tensor<3x4xf32>) -> tensor<3x2xf32> {{
              %empty = tensor.empty() : tensor<3x2xf32>
              %y = linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({map})>, affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}} ins(%x : tensor<3x4xf32>) outs(%empty : tensor<3x2xf32>) {{
              ^bb0(%item: f32, %old: f32):
                linalg.yield %item : f32
              }} -> tensor<3x2xf32>
              return %y : tensor<3x2xf32>
            }}"#
        );
        run(&text, &[Tensor::from_vec(&[3, 4], (0..12_i32).collect()).cast(DType::F32)])[0].to_i64()
    };
    assert_eq!(read("2 - i, j * 2 + 1"), [9, 11, 5, 7, 1, 3]);
    assert_eq!(read("i, i + j"), [0, 1, 5, 6, 10, 11]);
    assert_eq!(read("j + 1, i + 1"), [5, 9, 6, 10, 7, 11]);
    assert_eq!(read("i floordiv 2, (j + 3) mod 4"), [3, 0, 3, 0, 7, 4]);
    assert_eq!(read("1, i + 1"), [5, 5, 6, 6, 7, 7]);
}

#[test]
fn a_tiled_loop_reads_and_writes_its_slices() {
    let text = "!t = tensor<12xf32>  !s = tensor<2xf32>
        func.func @main(%x: !t) -> !t {
          %c0 = arith.constant 0 : index
          %c2 = arith.constant 2 : index
          %c10 = arith.constant 10 : index
          %y = scf.for %i = %c0 to %c10 step %c2 iter_args(%all = %x) -> !t {
            %from = affine.apply affine_map<(i) -> (10 - i)>(%i)
            %part = tensor.extract_slice %x[%from] [2] [1] : !t to !s
            %negative = arith.negf %part : !s
            %next = tensor.insert_slice %negative into %all[%i] [2] [1] : !s into !t
            scf.yield %next : !t
          }
          return %y : !t
        }";
    let x = Tensor::from_vec(&[12], (0..12_i32).collect()).cast(DType::F32);
    assert_eq!(run(text, &[x])[0].to_i64(), [-10, -11, -8, -9, -6, -7, -4, -5, -2, -3, 10, 11]);
}

#[test]
fn packing_pads_and_unpacking_undoes_it() {
    let text = "!t = tensor<2x3xf32>  !p = tensor<2x2x2xf32>
        func.func @main(%x: !t) -> (!p, !t) {
          %fill = arith.constant -1.0 : f32
          %empty = tensor.empty() : !p
          %p = linalg.pack %x padding_value(%fill : f32) outer_dims_perm = [1, 0] inner_dims_pos = [1]
              inner_tiles = [2] into %empty : !t -> !p
          %y = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2] into %x : !p -> !t
          return %p, %y : !p, !t
        }";
    let results = run(text, &[floats(&[2, 3], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])]);
    assert_eq!(results[0].to_i64(), [0, 1, 3, 4, 2, -1, 5, -1]);
    assert_eq!(results[1].to_i64(), [0, 1, 2, 3, 4, 5]);
}

/// Nothing verifies StableHLO before it is imported.
#[test]
fn messages() {
    let error = |op: &str| {
        let text = format!(
            "!t = tensor<2x3xf32>\nfunc.func @main(%x: !t, %i: tensor<2xi32>) -> !t {{\n%y = {op}\nreturn %y : !t\n}}"
        );
        format!("{:#}", imported(&text).err().unwrap())
    };
    let messages = [
        "stablehlo.add %x, %x : !t",
        r#""stablehlo.cholesky"(%x) : (!t) -> !t"#,
        r#""stablehlo.add"(%x) : (!t) -> !t"#,
        r#""stablehlo.add"(%x, %i) : (!t, tensor<2xi32>) -> !t loc("sum"("net.py":7:4))"#,
        r#""stablehlo.transpose"(%x) <{permutation = array<i64: 1, 0>}> : (!t) -> !t"#,
        r#""stablehlo.reverse"(%x) <{dimensions = array<i64: 5>}> : (!t) -> !t"#,
        r#""stablehlo.reduce"(%x, %x) <{dimensions = array<i64: 0>}> : (!t, !t) -> !t"#,
        r#""stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], index_vector_dim = 1>,
            slice_sizes = array<i64: 1, 3>}> : (!t, tensor<2xi32>) -> !t"#,
        r#""stablehlo.custom_call"(%x) <{call_target_name = "lapack_sgetrf"}> : (!t) -> !t"#,
        "func.call @main(%x, %i) : (!t, tensor<2xi32>) -> !t",
    ];
    insta::assert_snapshot!(messages.map(error).join("\n\n"));
}
