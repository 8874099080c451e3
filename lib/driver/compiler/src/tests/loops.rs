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
