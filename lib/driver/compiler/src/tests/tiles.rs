//! Kernels at the tile level: transformed by upstream's passes, edited, and written by hand.

use std::path::{Path, PathBuf};

use ge_ir::{Options, Weights};
use ge_model::Launch;
use ge_tensor::DType;

use super::*;

fn example(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../examples").join(path)
}

fn to_tiles(mut module: Module) -> Module {
    for pass in [ge_graph::SIMPLIFY, ge_task::PLAN_MEMORY, ge_tile::CONVERT] {
        module.run(&pass, &Options::new()).unwrap();
    }
    module
}

fn run_text(text: &str, options: &CompileOptions, inputs: &[Tensor]) -> Run {
    run(&mut start(compile(parse(text), options).unwrap()).unwrap(), inputs).unwrap()
}

#[test]
fn upstream_cleanups_change_no_result_at_any_step() {
    for seed in 0..6 {
        let (graph, options) = (RandomGraph::new(seed), CompileOptions::default());
        let mut module = to_tiles(module_of(&graph).unwrap());
        let plain = run_text(&module.to_text(Weights::Included), &options, &graph.inputs());
        for pass in [ge_tile::PIPELINE_LOOPS, ge_tile::EXPAND_MAPS] {
            module.run_upstream("canonicalize,cse,loop-invariant-code-motion").unwrap();
            module.run(&pass, &Options::new()).unwrap();
        }
        let cleaned = run_text(&module.to_text(Weights::Included), &options, &graph.inputs());
        let expected: Vec<_> = plain.outputs.values().cloned().collect();
        ensure_close(&cleaned, &expected, 1e-6).unwrap_or_else(|wrong| panic!("seed {seed}: {wrong}"));
    }
}

/// A model of one node, `Op`, that a custom op must implement.
fn custom_model(op: &str, inputs: &[&str], output: &str) -> String {
    let names: Vec<_> = (0..inputs.len()).map(|index| format!("%in{index}")).collect();
    let arguments: Vec<_> = names.iter().zip(inputs).map(|(name, ty)| format!("{name}: {ty}")).collect();
    format!(
        r#"func.func @main({}) -> {output} {{
             %y = graph.custom "{op}"({}) : ({}) -> {output} loc("node"("{op}"))
             return %y : {output}
           }}"#,
        arguments.join(", "),
        names.join(", "),
        inputs.join(", ")
    )
}

/// Gives the custom op's modelled time over the built-in one's.
fn slowdown(custom: &str, built_in: &str, inputs: &[Tensor], tolerance: f64) -> f64 {
    let options = CompileOptions { custom_ops: Some(example("tiles/ops.mlir")), ..Default::default() };
    let (own, usual) = (run_text(custom, &options, inputs), run_text(built_in, &Default::default(), inputs));
    ensure_close(&own, &usual.outputs.values().cloned().collect::<Vec<_>>(), tolerance).unwrap();
    own.time_us / usual.time_us
}

#[test]
fn the_example_softmax_keeps_up_with_the_built_in_one() {
    for [rows, width] in [[1024, 512], [333, 1001], [5, 9]] {
        let ty = format!("tensor<{rows}x{width}xf32>");
        let built_in = format!(
            "func.func @main(%x: {ty}) -> {ty} {{ %y = graph.softmax %x [1] : {ty} -> {ty}  return %y : {ty} }}"
        );
        let inputs = [Tensor::random(DType::F32, &[rows, width], 0)];
        let ratio = slowdown(&custom_model("RowSoftmax", &[&ty], &ty), &built_in, &inputs, 1e-5);
        assert!(ratio <= 1.2, "{ty} takes {ratio} times as long");
    }
}

#[test]
fn the_example_matmul_keeps_up_with_the_built_in_one() {
    for [m, k, n] in [[512, 1024, 512], [500, 700, 490]] {
        let shapes = [[m, k], [k, n], [1, n], [m, n]];
        let [x, w, bias, y] = shapes.map(|[rows, columns]| format!("tensor<{rows}x{columns}xf16>"));
        let built_in = format!(
            "func.func @main(%x: {x}, %w: {w}, %bias: {bias}) -> {y} {{
               %product = graph.matmul %x, %w : {x}, {w} -> {y}
               %sum = graph.add %product, %bias : {y}, {bias} -> {y}
               %y = graph.relu %sum : {y} -> {y}
               return %y : {y}
             }}"
        );
        let inputs = [0, 1, 2].map(|index| Tensor::random(DType::F16, &shapes[index], index as u64));
        let ratio = slowdown(&custom_model("DenseRelu", &[&x, &w, &bias], &y), &built_in, &inputs, 2e-3);
        assert!(ratio <= 1.2, "{y} takes {ratio} times as long");
    }
}

const MATRIX: &str = "tensor<8x16xf32>";

/// A model that runs this `body` of a kernel, which has `%x`, `%y` and a tile `%t` like them.
fn hand_written(body: &str) -> (tempfile::NamedTempFile, String) {
    let library = tempfile::NamedTempFile::new().unwrap();
    let kernel = format!(
        r#"!gm = memref<8x16xf32>
           !ub = memref<8x16xf32, "ub">
           func.func @Own(%x: !gm, %y: !gm) attributes {{tile.kernel, tile.signature = ({MATRIX}) -> {MATRIX}}} {{
             %t = tile.alloc : !ub
             {body}
             return
           }}"#
    );
    std::fs::write(library.path(), kernel).unwrap();
    (library, custom_model("Own", &[MATRIX], MATRIX))
}

/// `expected` gives an output from its row and column, and a way to read the input.
#[track_caller]
fn computes(body: &str, expected: impl Fn(usize, usize, &dyn Fn(usize, usize) -> f32) -> f32) {
    let (library, model) = hand_written(body);
    let options = CompileOptions { custom_ops: Some(library.path().into()), ..Default::default() };
    let input = |row: usize, column: usize| (row * 16 + column) as f32 / 8.0 - 7.0;
    let tensor = |element: &dyn Fn(usize, usize) -> f32| {
        Tensor::from_scalars(
            DType::F32,
            &[8, 16],
            (0..128).map(|at| ge_tensor::Scalar::from(element(at / 16, at % 16))),
        )
    };
    let run = run_text(&model, &options, &[tensor(&input)]);
    ensure_close(&run, &[tensor(&|row, column| expected(row, column, &input))], 1e-5).unwrap();
}

#[test]
fn upstream_views_pick_the_right_elements() {
    computes(
        r#"%flat = memref.collapse_shape %x [[0, 1]] : !gm into memref<128xf32>
           %pairs = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 4, 16] : memref<128xf32> into memref<2x4x16xf32>
           %mixed = memref.transpose %pairs (a, b, c) -> (b, a, c) : memref<2x4x16xf32> to memref<4x2x16xf32, strided<[16, 64, 1]>>
           %room = memref.expand_shape %t [[0, 1], [2]] output_shape [4, 2, 16] : !ub into memref<4x2x16xf32, "ub">
           tile.load %mixed -> %room : memref<4x2x16xf32, strided<[16, 64, 1]>> -> memref<4x2x16xf32, "ub">
           %open = memref.cast %y : !gm to memref<?x?xf32>
           tile.store %t -> %open : !ub -> memref<?x?xf32>"#,
        |row, column, x| x(row % 2 * 4 + row / 2, column),
    );
    computes(
        r#"%upside_down = memref.reinterpret_cast %x to offset: [112], sizes: [8, 16], strides: [-16, 1]
               : !gm to memref<8x16xf32, strided<[-16, 1], offset: 112>>
           tile.load %upside_down -> %t : memref<8x16xf32, strided<[-16, 1], offset: 112>> -> !ub
           tile.store %t -> %y : !ub -> !gm"#,
        |row, column, x| x(7 - row, column),
    );
}

#[test]
fn a_tile_in_l1_may_be_padded_along_two_dimensions() {
    computes(
        r#"%corner = memref.subview %x[0, 0] [5, 8] [1, 1] : !gm to memref<5x8xf32, strided<[16, 1]>>
           %near = tile.alloc : memref<8x16xf32, "l1">
           tile.load %corner -> %near : memref<5x8xf32, strided<[16, 1]>> -> memref<8x16xf32, "l1">
           tile.pad 0.0 -> %near outside [5, 8] : memref<8x16xf32, "l1">
           tile.copy %near -> %t : memref<8x16xf32, "l1"> -> !ub
           tile.store %t -> %y : !ub -> !gm"#,
        |row, column, x| if row < 5 && column < 8 { x(row, column) } else { 0.0 },
    );
}

#[test]
fn a_map_computes_what_its_upstream_ops_mean() {
    type Meaning = fn(f32) -> f32;
    let cases: &[(&str, Meaning)] = &[
        ("%r = arith.subf %two, %a : f32", |x| 2.0 - x),
        ("%n = arith.negf %a : f32  %r = math.floor %n : f32", |x| (-x).floor()),
        ("%r = math.trunc %a : f32", f32::trunc),
        ("%r = math.powf %a, %two : f32", |x| x * x),
        ("%r = arith.remf %a, %two : f32", |x| x % 2.0),
        ("%r = math.cos %a : f32", f32::cos),
        ("%c = arith.cmpf ule, %a, %two : f32  %r = arith.select %c, %two, %a : f32", |x| x.max(2.0)),
        (
            "%n = arith.negf %a : f32  %c = arith.cmpf olt, %a, %two : f32  %d = arith.cmpf olt, %n, %two : f32
             %both = arith.andi %c, %d : i1  %r = arith.uitofp %both : i1 to f32",
            |x| f32::from(x.abs() < 2.0),
        ),
        (
            "%i = arith.fptosi %a : f32 to i32  %five = arith.constant 5 : i32  %j = arith.xori %i, %five : i32
             %k = arith.shli %j, %five : i32  %r = arith.sitofp %k : i32 to f32",
            |x| ((x as i32 ^ 5) << 5) as f32,
        ),
        (
            "%c1 = arith.constant 1 : index  %width = memref.dim %x, %c1 : !gm
             %whole = arith.index_cast %width : index to i32  %count = arith.sitofp %whole : i32 to f32
             %r = arith.divf %a, %count : f32",
            |x| x / 16.0,
        ),
    ];
    for (ops, expected) in cases {
        let (outside, inside) = ops.split_at(ops.find("%whole").unwrap_or(0));
        let body = format!(
            "%two = arith.constant 2.0 : f32
             {outside}
             tile.load %x -> %t : !gm -> !ub
             tile.map (%t) -> %t : (!ub) -> !ub {{ ^bb0(%a: f32): {inside}  tile.yield %r : f32 }}
             tile.store %t -> %y : !ub -> !gm"
        );
        computes(&body, |row, column, x| expected(x(row, column)));
    }
}

fn only_launch(model: &Model) -> Launch {
    model.executables()[0].tasks.tasks()[0].launch().unwrap().clone()
}

#[test]
fn a_launch_follows_an_edit_to_its_kernel_with_or_without_the_cache() {
    let ty = "tensor<512x1024xf32>";
    let model =
        format!("func.func @main(%x: {ty}) -> {ty} {{ %y = graph.exp %x : {ty} -> {ty}  return %y : {ty} }}");
    let text = to_tiles(parse(&model)).to_text(Weights::Included);
    let planned = only_launch(&compile(parse(&text), &Default::default()).unwrap());
    let edited = text.replace(&format!("in ({})", planned.cores), "in (3)");

    let folder = tempfile::tempdir().unwrap();
    let cached = CompileOptions { cache_dir: Some(folder.path().into()), ..Default::default() };
    let fresh = only_launch(&compile(parse(&edited), &cached).unwrap());
    assert_eq!((planned.cores, fresh.cores), (8, 3));
    std::fs::remove_dir_all(folder.path().join("models")).unwrap();
    assert_eq!(only_launch(&compile(parse(&edited), &cached).unwrap()), fresh);

    let slower = only_launch(&compile(parse(&text.replace("math.exp", "math.erf")), &cached).unwrap());
    assert!(slower.estimated_cycles > planned.estimated_cycles, "{slower:?} and {planned:?}");
}
