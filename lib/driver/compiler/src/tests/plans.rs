//! Seeded programs that stress the planner: views, concatenations, the host, branches and loops.

use ge_tensor::{DType, Tensor};
use itertools::Itertools;

use super::{agrees, compile, parse, start};
use crate::CompileOptions;

const TYPES: &str =
    "!t = tensor<8x8xf32>\n!half = tensor<4x8xf32>\n!flag = tensor<i1>\n!count = tensor<i32>\n";

/// Writes ops on values of the type `!t`.
struct Writer {
    random: u64,
    text: String,
    names: usize,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) as usize % limit
    }

    /// Prefers recent values, so that chains form.
    fn pick(&mut self, values: &[String]) -> String {
        let back = self.below(values.len()).min(self.below(values.len()));
        values[values.len() - 1 - back].clone()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("%v{}", self.names)
    }

    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn op(&mut self, op: String) -> String {
        let name = self.name();
        self.line(format!("{name} = graph.{op}"));
        name
    }

    /// Writes some ops, and returns `results` of the values that are then in scope.
    fn block(&mut self, mut values: Vec<String>, depth: usize, results: usize) -> Vec<String> {
        for _ in 0..self.below(12 >> depth) {
            let (a, b) = (self.pick(&values), self.pick(&values));
            let new = match self.below(if depth < 2 { 9 } else { 7 }) {
                0 | 1 => vec![self.op(format!("tanh {a} : !t -> !t"))],
                2 | 3 => vec![self.op(format!("sub {a}, {b} : !t, !t -> !t"))],
                4 => vec![self.op(format!("sin {a} : !t -> !t loc(\"on host\"(\"Sin\"))"))],
                5 => vec![self.op(format!("transpose {a} [1, 0] : !t -> !t"))],
                6 => {
                    let (top, bottom) = (self.half(&a), self.half(&b));
                    vec![self.op(format!("concat {top}, {bottom} axis 0 : !half, !half -> !t"))]
                }
                7 => self.branch(&values, depth),
                _ => self.repeat(&values, [a, b], depth),
            };
            values.extend(new);
        }
        (0..results).map(|_| self.pick(&values)).collect()
    }

    fn half(&mut self, value: &str) -> String {
        let row = self.below(5);
        let half = self.op(format!("slice {value} starts [{row}, 0] steps [1, 1] : !t -> !half"));
        if self.below(4) == 0 { half } else { self.op(format!("abs {half} : !half -> !half")) }
    }

    fn branch(&mut self, values: &[String], depth: usize) -> Vec<String> {
        let (name, flag) = (self.name(), ["%yes", "%no"][self.below(2)]);
        self.line(format!("{name}:2 = graph.if {flag} : !flag -> (!t, !t) {{"));
        for end in ["} else {", "}"] {
            let results = self.block(values.to_vec(), depth + 1, 2).join(", ");
            self.line(format!("graph.yield {results} : !t, !t\n{end}"));
        }
        vec![format!("{name}#0"), format!("{name}#1")]
    }

    fn repeat(&mut self, values: &[String], [a, b]: [String; 2], depth: usize) -> Vec<String> {
        const STATE: &str = "!flag, !count, !t, !t";
        let [name, going, left, p, q] = std::array::from_fn(|_| self.name());
        self.line(format!("{name}:4 = graph.while %yes, %rounds, {a}, {b} : ({STATE}) -> ({STATE}) {{"));
        self.line(format!("^round({going}: !flag, {left}: !count, {p}: !t, {q}: !t):"));
        let results = self.block([values, &[p, q]].concat(), depth + 1, 2).join(", ");
        let one = self.op("splat(1) : !count".into());
        let again = self.op(format!("compare gt {left}, {one} : !count, !count -> !flag"));
        let left = self.op(format!("sub {left}, {one} : !count, !count -> !count"));
        self.line(format!("graph.yield {again}, {left}, {results} : {STATE}\n}}"));
        vec![format!("{name}#2"), format!("{name}#3")]
    }
}

fn program(seed: u64) -> String {
    let mut writer = Writer { random: seed, text: TYPES.to_owned(), names: 0 };
    writer.line(
        "func.func @main(%x: !t, %y: !t, %yes: !flag, %no: !flag, %rounds: !count) -> (!t, !t, !t) {".into(),
    );
    let results = writer.block(vec!["%x".into(), "%y".into()], 0, 3).into_iter().join(", ");
    writer.text + &format!("return {results} : !t, !t, !t\n}}")
}

#[test]
fn planned_programs_agree_with_the_reference() {
    let [x, y] = [0, 1].map(|seed| Tensor::random(DType::F32, &[8, 8], seed));
    let inputs =
        [x, y, Tensor::scalar(DType::Bool, 1), Tensor::scalar(DType::Bool, 0), Tensor::scalar(DType::I32, 3)];
    for seed in 0..40 {
        let text = program(seed);
        println!("// Seed {seed}\n{text}");
        let options =
            CompileOptions { no_fuse: seed % 4 != 0, host_ops: Some("Sin".into()), ..Default::default() };
        agrees(&mut start(compile(parse(&text), &options).unwrap()).unwrap(), &text, &inputs);
    }
}
