//! The primitives that only move elements.

use ge_ir::{OpBuilder, Type};
use ge_tensor::{DType, Scalar};

use super::scalar::Scalars;
use super::structured::{Operand, Structured};

impl<'ir> Structured<'ir> {
    fn tensor_op(&self, op: OpBuilder<'_, 'ir>, dtype: DType, shape: &[usize]) -> Operand<'ir> {
        Operand {
            value: op.results(&[self.ty(dtype, shape)]).insert().result(0),
            dtype,
            shape: shape.to_vec(),
        }
    }

    /// Merges or splits neighbouring axes. If that takes both, it goes through one axis.
    pub fn reshape(&self, x: &Operand<'ir>, shape: &[usize]) -> Operand<'ir> {
        if x.shape == shape {
            return x.clone();
        }
        if shape.contains(&0) {
            return self.empty(x.dtype, shape);
        }
        let op = |name, groups: Vec<Vec<usize>>| {
            self.b
                .op(name)
                .operands(&[x.value])
                .attribute("reassociation", self.parse(&format!("{groups:?}")))
        };
        if let Some(groups) = groups(&x.shape, shape) {
            self.tensor_op(op("tensor.collapse_shape", groups), x.dtype, shape)
        } else if let Some(groups) = groups(shape, &x.shape) {
            self.tensor_op(
                op("tensor.expand_shape", groups).attribute("static_output_shape", shape),
                x.dtype,
                shape,
            )
        } else {
            self.reshape(&self.reshape(x, &[shape.iter().product()]), shape)
        }
    }

    /// `name` copies `x` into a tensor of this shape, as its one list of axes says.
    fn copy(
        &self,
        name: &str,
        (key, axes): (&str, &[usize]),
        x: &Operand<'ir>,
        shape: &[usize],
    ) -> Operand<'ir> {
        let empty = self.empty(x.dtype, shape);
        let op = self.b.op(name).operands(&[x.value, empty.value]).attribute(key, axes);
        self.finish(op, &[x], empty, |_, elements| elements[0])
    }

    pub fn transpose(&self, x: &Operand<'ir>, perm: &[usize], shape: &[usize]) -> Operand<'ir> {
        self.copy("linalg.transpose", ("permutation", perm), x, shape)
    }

    pub fn broadcast(&self, x: &Operand<'ir>, shape: &[usize]) -> Operand<'ir> {
        let (kept, added): (Vec<_>, Vec<_>) =
            (0..shape.len()).partition(|&axis| x.shape[axis] == shape[axis]);
        if added.is_empty() {
            return x.clone();
        }
        let x = self.reshape(x, &kept.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
        self.copy("linalg.broadcast", ("dimensions", &added), &x, shape)
    }

    pub fn slice(&self, x: &Operand<'ir>, starts: &[i64], steps: &[i64], shape: &[usize]) -> Operand<'ir> {
        if steps.iter().any(|&step| step < 0) {
            let index = |axis: usize| format!("d{axis} * {} + {}", steps[axis], starts[axis]);
            return self.map(&[(x, (0..shape.len()).map(index).collect())], x.dtype, shape, |_, elements| {
                elements[0]
            });
        }
        let op =
            self.b.op("tensor.extract_slice").operands(&[x.value]).operands(&[]).operands(&[]).operands(&[]);
        let op = op.record_segments().attribute("static_offsets", starts).attribute("static_sizes", shape);
        self.tensor_op(op.attribute("static_strides", steps), x.dtype, shape)
    }

    pub fn concat(&self, parts: &[Operand<'ir>], axis: usize, shape: &[usize]) -> Operand<'ir> {
        let values: Vec<_> =
            parts.iter().filter(|part| part.shape[axis] > 0).map(|part| part.value).collect();
        self.tensor_op(
            self.b.op("tensor.concat").operands(&values).attribute("dim", axis),
            parts[0].dtype,
            shape,
        )
    }

    pub fn pad(&self, x: &Operand<'ir>, before: &[usize], after: &[usize], value: Scalar) -> Operand<'ir> {
        let shape: Vec<_> =
            (0..x.shape.len()).map(|axis| before[axis] + x.shape[axis] + after[axis]).collect();
        if shape == x.shape {
            return x.clone();
        }
        let fill = Scalars { b: self.b }.number(value, x.dtype).value;
        let op = self.b.op("tensor.pad").operands(&[x.value]).operands(&[]).operands(&[]).record_segments();
        let op = op.attribute("static_low", before).attribute("static_high", after);
        let op = op.results(&[self.ty(x.dtype, &shape)]).regions(1).insert();
        let body = op.region(0).add_block(&vec![Type::index(self.b.context()); shape.len()]);
        self.b.inside(body).op("tensor.yield").operands(&[fill]).insert();
        Operand { value: op.result(0), dtype: x.dtype, shape }
    }
}

/// The axes of `fine` that make up each axis of `coarse`, which has fewer.
fn groups(fine: &[usize], coarse: &[usize]) -> Option<Vec<Vec<usize>>> {
    let (mut groups, mut axes) = (Vec::new(), 0..fine.len());
    for &size in coarse {
        let (mut group, mut product) = (Vec::new(), 1);
        while group.is_empty() || product < size {
            group.push(axes.next()?);
            product *= fine[group[group.len() - 1]];
        }
        groups.push((product == size).then_some(group)?);
    }
    // What is left has size 1.
    groups.last_mut().into_iter().for_each(|last| last.extend(axes.clone()));
    (fine.len() > coarse.len()).then_some(groups)
}
