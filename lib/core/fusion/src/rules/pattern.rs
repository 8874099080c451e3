//! A rule's pattern: steps that are wired together by the names of values.

use std::ops::RangeInclusive;

use ge_ops::Op;
use ge_tensor::{Dim, TensorType};

use super::OpType;

/// Epsilons went through f32 on their way from the model.
const RELATIVE_TOLERANCE: f64 = 1e-3;

/// Connected and without cycles. Each step after the first shares a name with an earlier one.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// Any one of them.
    pub op_types: Vec<OpType>,
    /// An empty name, and operands past the end, are free.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(Attribute, Vec<f64>)>,
    /// The sizes of its result, where `None` is any.
    pub shape: Option<Vec<Option<RangeInclusive<usize>>>>,
    /// Makes it a chain of such ops, from its first input to its output.
    pub repeat: Option<RangeInclusive<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Axes,
    Epsilon,
    TransposeA,
    TransposeB,
    Perm,
    KernelShape,
    Strides,
    Dilations,
    Pads,
    Grouped,
}

impl Attribute {
    pub const NAMES: &[(&str, Self)] = &[
        ("axes", Self::Axes),
        ("axis", Self::Axes),
        ("eps", Self::Epsilon),
        ("epsilon", Self::Epsilon),
        ("transpose_a", Self::TransposeA),
        ("transA", Self::TransposeA),
        ("transpose_x1", Self::TransposeA),
        ("transpose_b", Self::TransposeB),
        ("transB", Self::TransposeB),
        ("transpose_x2", Self::TransposeB),
        ("perm", Self::Perm),
        ("kernel_shape", Self::KernelShape),
        ("strides", Self::Strides),
        ("dilations", Self::Dilations),
        ("pads", Self::Pads),
        ("grouped", Self::Grouped),
    ];

    /// `None` if the op has no such attribute. A bool is 0 or 1.
    fn read(self, op: &Op) -> Option<Vec<f64>> {
        let numbers = |sizes: &[usize]| sizes.iter().map(|&size| size as f64).collect();
        let window = match op {
            Op::Conv { window, .. } | Op::Pool { window, .. } => Some(window),
            _ => None,
        };
        Some(match (self, op) {
            (Self::Axes, Op::Reduce { axes, .. } | Op::Softmax { axes }) => numbers(axes),
            (Self::Axes, Op::LayerNorm { axes, .. } | Op::RmsNorm { axes, .. }) => numbers(axes),
            (Self::Axes, Op::Concat { axis } | Op::Gather { axis } | Op::Cumulative { axis, .. }) => {
                numbers(&[*axis])
            }
            (Self::Epsilon, Op::LayerNorm { epsilon, .. } | Op::RmsNorm { epsilon, .. }) => {
                vec![epsilon.as_f64()]
            }
            (Self::TransposeA, Op::MatMul { .. }) => vec![0.0],
            (Self::TransposeB, Op::MatMul { transpose_b, .. }) => vec![u8::from(*transpose_b).into()],
            (Self::Perm, Op::Transpose { perm }) => numbers(perm),
            (Self::Grouped, Op::Conv { group_width, .. }) => vec![u8::from(group_width.is_some()).into()],
            (Self::KernelShape, _) => numbers(&window?.size),
            (Self::Strides, _) => numbers(&window?.strides),
            (Self::Dilations, _) => numbers(&window?.dilations),
            (Self::Pads, _) => numbers(&[&window?.before[..], &window?.after[..]].concat()),
            _ => return None,
        })
    }

    /// `rank` is that of the op's first operand, from whose end a negative axis counts.
    pub fn holds(self, expected: &[f64], op: &Op, rank: usize) -> bool {
        let mut expected = expected.to_vec();
        if self == Self::Axes {
            expected.iter_mut().filter(|axis| **axis < 0.0).for_each(|axis| *axis += rank as f64);
            expected.sort_by(f64::total_cmp);
        }
        let tolerance = if self == Self::Epsilon { RELATIVE_TOLERANCE } else { 0.0 };
        let is_close = |(found, wanted): (&f64, &f64)| (found - wanted).abs() <= tolerance * wanted.abs();
        self.read(op)
            .is_some_and(|found| found.len() == expected.len() && found.iter().zip(&expected).all(is_close))
    }
}

impl Step {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.outputs).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn shares_a_name(&self, other: &Self) -> bool {
        self.names().any(|name| other.names().any(|theirs| name == theirs))
    }

    pub fn feeds(&self, other: &Self) -> bool {
        self.outputs.iter().any(|name| !name.is_empty() && other.inputs.contains(name))
    }

    /// A symbolic size must lie in its range whatever its value.
    pub fn allows_result(&self, ty: &TensorType) -> bool {
        let allows = |(range, dim): (&Option<RangeInclusive<usize>>, &Dim)| {
            let (least, most) = dim.bounds();
            let contains = |range: &RangeInclusive<usize>, size: i64| range.contains(&(size.max(0) as usize));
            range.as_ref().is_none_or(|range| contains(range, least) && contains(range, most))
        };
        self.shape
            .as_ref()
            .is_none_or(|shape| shape.len() == ty.rank() && shape.iter().zip(&ty.shape).all(allows))
    }
}

impl Pattern {
    /// Orders the steps for the matcher. The error is a step's index and its fault.
    pub fn new(mut steps: Vec<Step>) -> Result<Self, (usize, String)> {
        check_producers(&steps)?;
        check_acyclic(&steps)?;
        let can_start = |step: &Step| step.repeat.as_ref().is_none_or(|repeat| *repeat.start() > 0);
        let first =
            steps.iter().position(can_start).ok_or((0, "at least one op must be required".to_owned()))?;
        let mut order = vec![first];
        while order.len() < steps.len() {
            let mut left = (0..steps.len()).filter(|index| !order.contains(index));
            let is_joined =
                |&index: &usize| order.iter().any(|&placed| steps[placed].shares_a_name(&steps[index]));
            match left.clone().find(is_joined) {
                Some(next) => order.push(next),
                None => return Err(dangling(&steps, left.next().expect("a step is left"))),
            }
        }
        check_read(&steps)?;
        steps = order.into_iter().map(|index| steps[index].clone()).collect();
        Ok(Self { steps })
    }
}

fn check_producers(steps: &[Step]) -> Result<(), (usize, String)> {
    for (index, step) in steps.iter().enumerate() {
        let is_taken = |name: &&String| steps[..index].iter().any(|earlier| earlier.outputs.contains(name));
        if let Some(name) = step.outputs.iter().filter(|name| !name.is_empty()).find(is_taken) {
            return Err((index, format!("{name:?} is the output of two ops")));
        }
    }
    Ok(())
}

fn check_acyclic(steps: &[Step]) -> Result<(), (usize, String)> {
    let mut left: Vec<usize> = (0..steps.len()).collect();
    // What remains after peeling off both ends lies on a cycle.
    loop {
        let before = left.clone();
        let is_fed = |index: usize| before.iter().any(|&other| steps[other].feeds(&steps[index]));
        let feeds = |index: usize| before.iter().any(|&other| steps[index].feeds(&steps[other]));
        left.retain(|&index| is_fed(index) && feeds(index));
        match left.first() {
            None => return Ok(()),
            Some(&index) if left.len() == before.len() => {
                let names: Vec<_> = left.iter().flat_map(|&index| &steps[index].outputs).collect();
                return Err((index, format!("the names {names:?} form a cycle")));
            }
            Some(_) => {}
        }
    }
}

/// An output that nothing reads is a result of the pattern, unless it looks like a slip of the pen.
fn check_read(steps: &[Step]) -> Result<(), (usize, String)> {
    const SHORTEST_TELLING_NAME: usize = 4;
    for (index, step) in steps.iter().enumerate() {
        for input in
            step.inputs.iter().filter(|name| is_loose(steps, name) && name.len() >= SHORTEST_TELLING_NAME)
        {
            let unread = steps[..index]
                .iter()
                .flat_map(|earlier| &earlier.outputs)
                .filter(|name| is_loose(steps, name));
            if let Some(meant) = ge_files::closest(input, unread) {
                return Err((
                    index,
                    format!(
                        "no op makes {input:?}, and none reads {meant:?}\n  help: did you mean {meant:?}?"
                    ),
                ));
            }
        }
    }
    Ok(())
}

fn is_loose(steps: &[Step], name: &str) -> bool {
    steps.iter().flat_map(Step::names).filter(|other| *other == name).count() == 1
}

fn dangling(steps: &[Step], index: usize) -> (usize, String) {
    let others =
        || steps.iter().enumerate().filter(|(other, _)| *other != index).flat_map(|(_, step)| &step.outputs);
    let names: Vec<_> = steps[index].names().collect();
    let hint = names.iter().map(|name| ge_files::did_you_mean(name, others())).find(|hint| !hint.is_empty());
    let hint = hint.unwrap_or_else(|| "\n  help: name one op's output among another's inputs".to_owned());
    (index, format!("its names {names:?} dangle: none joins it to the rest of the pattern{hint}"))
}
