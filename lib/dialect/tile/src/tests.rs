//! Random arithmetic on indices must keep its values when it is read, written and canonicalised.

use std::fmt::Write;

use ge_ir::{Module, Registry};
use ge_schedule::tile::{Arithmetic, Expr, Statement};
use itertools::iproduct;

/// The values of the outer and the inner loop's counter.
fn counters() -> impl Iterator<Item = (i64, i64)> {
    iproduct!((-5..9).step_by(3), 2..6)
}

type Meaning = fn(i64, i64, i64) -> i64;
type Comparison = fn(&i64, &i64) -> bool;

/// Each takes two values `A` and `B`, and a number `N` above 0.
const STEPS: &[(&str, Meaning)] = &[
    ("arith.addi A, B : index", |a, b, _| a + b),
    ("arith.subi A, B : index", |a, b, _| a - b),
    ("arith.muli A, B : index", |a, b, _| a * b),
    ("arith.minsi A, B : index", |a, b, _| a.min(b)),
    ("arith.maxsi A, B : index", |a, b, _| a.max(b)),
    ("arith.divsi A, %cN : index", |a, _, n| a / n),
    ("arith.remsi A, %cN : index", |a, _, n| a % n),
    ("arith.floordivsi A, %cN : index", |a, _, n| a.div_euclid(n)),
    ("arith.ceildivsi A, %cN : index", |a, _, n| -(-a).div_euclid(n)),
    ("affine.apply affine_map<(a, b) -> ((a - b * 2) mod N)>(A, B)", |a, b, n| (a - b * 2).rem_euclid(n)),
    ("affine.apply affine_map<(a, b) -> (b - a floordiv N)>(A, B)", |a, b, n| b - a.div_euclid(n)),
    ("affine.min affine_map<(a, b) -> (N, a ceildiv 2, b)>(A, B)", |a, b, n| {
        n.min(-(-a).div_euclid(2)).min(b)
    }),
    ("affine.max affine_map<(a, b) -> (N - a, b)>(A, B)", |a, b, n| (n - a).max(b)),
];

const PREDICATES: &[(&str, Comparison)] = &[
    ("eq", i64::eq),
    ("ne", i64::ne),
    ("slt", i64::lt),
    ("sle", i64::le),
    ("sgt", i64::gt),
    ("sge", i64::ge),
];

/// A kernel, and the first value of each `tile.iota` that it executes.
fn random_kernel(random: &mut fastrand::Rng) -> (String, Vec<i64>) {
    let mut values: Vec<Vec<i64>> =
        vec![counters().map(|at| at.0).collect(), counters().map(|at| at.1).collect()];
    let (mut body, mut holds) = (String::new(), Vec::new());
    for new in 2..8 {
        let (a, b, n) = (random.usize(..new), random.usize(..new), random.i64(1..6));
        let pairs = values[a].iter().zip(&values[b]);
        let results = if new == 4 {
            let (name, compare) = PREDICATES[random.usize(..PREDICATES.len())];
            holds = pairs.map(|(a, b)| compare(a, b)).collect();
            writeln!(body, "%holds = arith.cmpi {name}, %v{a}, %v{b} : index").unwrap();
            writeln!(body, "%v{new} = arith.select %holds, %v{a}, %c{n} : index").unwrap();
            holds.iter().zip(&values[a]).map(|(&holds, &a)| if holds { a } else { n }).collect()
        } else {
            let (text, step) = STEPS[random.usize(..STEPS.len())];
            let text = text.replace('A', &format!("%v{a}")).replace('B', &format!("%v{b}"));
            writeln!(body, "%v{new} = {}", text.replace('N', &n.to_string())).unwrap();
            pairs.map(|(&a, &b)| step(a, b, n)).collect()
        };
        values.push(results);
    }
    let constants: String = (-5..10).map(|n| format!("%c{n} = arith.constant {n} : index\n")).collect();
    let kernel = format!(
        r#"func.func @kernel() attributes {{tile.kernel}} {{
          {constants}
          %t = tile.alloc : memref<8xi32, "ub">
          scf.for %v0 = %c-5 to %c9 step %c3 {{
            scf.for %v1 = %c2 to %c6 step %c1 {{
              {body}
              scf.if %holds {{
                tile.iota steps [1] -> %t from [%v7] : memref<8xi32, "ub">
              }} else {{
                tile.iota steps [1] -> %t from [%v6] : memref<8xi32, "ub">
              }}
            }}
          }}
          return
        }}"#
    );
    (kernel, holds.iter().enumerate().map(|(at, &holds)| values[6 + usize::from(holds)][at]).collect())
}

fn evaluate(expr: &Expr, vars: &[i64]) -> i64 {
    let (op, a, b) = match expr {
        Expr::Const(value) => return *value,
        Expr::Var(var) => return vars[var.0],
        Expr::Binary(op, operands) => (op, evaluate(&operands.0, vars), evaluate(&operands.1, vars)),
    };
    match op {
        Arithmetic::Add => a + b,
        Arithmetic::Sub => a - b,
        Arithmetic::Mul => a * b,
        Arithmetic::Div => (a as u64 / b as u64) as i64,
        Arithmetic::Rem => (a as u64 % b as u64) as i64,
        Arithmetic::Min => a.min(b),
        Arithmetic::Max => a.max(b),
    }
}

fn execute(body: &[Statement], vars: &mut [i64], seen: &mut Vec<i64>) {
    for statement in body {
        match statement {
            Statement::For { var, count, body } => (0..evaluate(count, vars)).for_each(|counter| {
                vars[var.0] = counter;
                execute(body, vars, seen);
            }),
            Statement::If { positive, body } if evaluate(positive, vars) > 0 => execute(body, vars, seen),
            Statement::Op(op) => seen.push(evaluate(&op.indices[0], vars)),
            _ => {}
        }
    }
}

fn first_values(module: &Module) -> Vec<i64> {
    let (program, _) = crate::read(crate::kernels(module)[0], 1).unwrap();
    let mut seen = Vec::new();
    program.phases.iter().for_each(|phase| execute(&phase.body, &mut vec![0; program.vars], &mut seen));
    seen
}

#[test]
fn indices_keep_their_values() {
    let registry = Registry::new().with(crate::DIALECT, &[]);
    for seed in 0..200 {
        let (text, expected) = random_kernel(&mut fastrand::Rng::with_seed(seed));
        let mut module = Module::parse(&registry, &text, "random.mlir").unwrap();
        assert_eq!(first_values(&module), expected, "as given:\n{text}");
        crate::transform(&module, |_| true).unwrap();
        module.verify().unwrap();
        assert_eq!(first_values(&module), expected, "as written:\n{text}\n{module}");
        module.run_upstream("canonicalize,cse").unwrap();
        assert_eq!(first_values(&module), expected, "canonicalised:\n{text}\n{module}");
    }
}
