//! Loops that collect a row in each round.

use ge_tensor::DType;

use super::*;

/// `reader` is what the round adds to its state: the row that it has, or one that it reads from the table.
fn collecting(rounds: usize, reader: &str) -> String {
    format!(
        "!row = tensor<1x256xf32>
        !table = tensor<{rounds}x256xf32>
        !count = tensor<1xi64>
        !flag = tensor<i1>
        func.func @main(%x: !row, %given: !table) -> (!table, !table) {{
          %yes = graph.splat(1) : !flag
          %zero = graph.splat(0) : !count
          %r:4 = graph.while %yes, %zero, %x, %given : (!flag, !count, !row, !table) -> (!flag, !count, !row, !table) {{
          ^round(%going: !flag, %i: !count, %state: !row, %rows: !table):
            %one = graph.splat(1) : !count
            %rounds = graph.splat({rounds}) : !count
            %next = graph.add %i, %one : !count, !count -> !count
            %less = graph.compare lt %next, %rounds : !count, !count -> tensor<1xi1>
            %again = graph.reshape %less : tensor<1xi1> -> !flag
            %more = graph.scatter %rows, %i, %state : !table, !count, !row -> !table
            %read = {reader} -> !row
            %new = graph.add %state, %read : !row, !row -> !row
            graph.yield %again, %next, %new, %more : !flag, !count, !row, !table
          }}
          return %r#3, %given : !table, !table
        }}"
    )
}

fn time_us(rounds: usize, reader: &str) -> f64 {
    let text = collecting(rounds, reader);
    let inputs = [1, rounds].map(|rows| Tensor::random(DType::F32, &[rows, 256], rows as u64));
    let mut session = start(compile(parse(&text), &CompileOptions::default()).unwrap()).unwrap();
    agrees(&mut session, &text, &inputs).time_us
}

#[test]
fn modelled_time_is_linear_in_the_rounds() {
    let [short, long] = [40, 400].map(|rounds| time_us(rounds, "graph.tanh %state : !row"));
    assert!(long <= 10.5 * short, "{short} and {long} µs");
}

#[test]
fn a_table_that_the_round_reads_keeps_its_old_row() {
    time_us(5, "graph.gather %rows, %i axis 0 : !table, !count");
}

#[test]
fn a_loop_of_known_length_is_one_launch_that_reads_its_weights_once() {
    let rows = vec![(1..=256).map(|column| column as f32 / 65536.0 + 0.001).collect::<Vec<_>>(); 256];
    let text = collecting(9, "graph.matmul %state, %weights : !row, !square")
        .replace("%yes =", &format!("%weights = graph.constant dense<{rows:?}> : !square\n%yes ="))
        .replace("!square -> !row", "!square -> !row loc(\"product\")")
        .replace("!row =", "!square = tensor<256x256xf32>\n!row =");
    let inputs = [1, 9].map(|rows| Tensor::random(DType::F32, &[rows, 256], rows as u64));
    // Each core loads its weights in one go.
    let options = CompileOptions { kernel_config: vec!["product:tile_n=32".into()], ..Default::default() };
    let run = agrees(&mut start(compile(parse(&text), &options).unwrap()).unwrap(), &text, &inputs);
    let products: Vec<_> = run.tasks.iter().filter(|task| task.cube_macs > 0).collect();
    assert_eq!((run.super_kernels, products.len()), (1, 9));
    let weights = 256 * 256 * 4;
    assert!(products[0].gm_bytes > weights && products[1..].iter().all(|task| task.gm_bytes < weights / 4));
}
