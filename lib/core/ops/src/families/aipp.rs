//! What `Aipp` means, in primitives. [`Settings`] gives the same formula in words.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use ge_aipp::Settings;
use ge_tensor::{DType, Dim, TensorType};

use crate::BinaryOp::{self, Add, And, Max, Min, Mul, ShiftRight, Sub};
use crate::decompose::Expander;
use crate::definition::Named;
use crate::op::Aipp;
use crate::requirement::Checks;
use crate::{Emit, Op, Predicate};

impl Named for Aipp<'_> {
    fn infer(&self, c: &mut Checks, inputs: &[&TensorType]) -> Result<TensorType> {
        let (images, settings, shape) = (inputs[0], inputs[1], self.shape);
        ensure!(images.dtype == DType::U8, "the images should be u8");
        ensure!(
            shape.len() == 4 && matches!(shape[1].as_fixed(), Some(1 | 3)),
            "the result should be [N, 1 or 3, H, W]"
        );
        let complaint = || format!("the settings should be i32[1 or N, {}]", Settings::WORDS);
        let has_rows = matches!(&settings.shape[..], [_, words] if words.as_fixed() == Some(Settings::WORDS));
        ensure!(settings.dtype == DType::I32 && has_rows, complaint());
        let rows = &settings.shape[0];
        c.any(Predicate::Eq, &[(rows, &Dim::ONE), (rows, &shape[0])], complaint)?;
        Ok(TensorType::new(DType::F32, shape))
    }

    fn expand<E: Emit>(&self, e: &mut Expander<E>, inputs: &[E::Value]) -> Result<E::Value> {
        preprocess(e.0, inputs[0], inputs[1], self.shape)
    }
}

/// Emits values of rank 4. Integers are i64.
struct Formula<'a, E>(RefCell<&'a mut E>);

impl<E: Emit> Formula<'_, E> {
    fn emit(&self, op: Op, inputs: &[E::Value]) -> Result<E::Value> {
        self.0.borrow_mut().emit(op, inputs)
    }

    fn binary(&self, op: BinaryOp, a: E::Value, b: E::Value) -> Result<E::Value> {
        self.emit(Op::Binary(op), &[a, b])
    }

    /// `a * b + c`
    fn mul_add(&self, a: E::Value, b: E::Value, c: E::Value) -> Result<E::Value> {
        self.binary(Add, self.binary(Mul, a, b)?, c)
    }

    fn select(
        &self,
        (a, predicate, b): (E::Value, Predicate, E::Value),
        yes: E::Value,
        no: E::Value,
    ) -> Result<E::Value> {
        self.emit(Op::Select, &[self.emit(Op::Compare(predicate), &[a, b])?, yes, no])
    }

    fn size(&self, size: impl Into<Dim>) -> Result<E::Value> {
        let size = size.into();
        match size.as_int() {
            Some(number) => {
                self.0.borrow_mut().emit_source(Op::Splat(number.into()), TensorType::new(DType::I64, [1; 4]))
            }
            None => {
                self.emit(Op::Reshape { shape: vec![1.into(); 4] }, &[self.emit(Op::DimValue(size), &[])?])
            }
        }
    }

    fn index(&self, shape: &[Dim], axis: usize) -> Result<E::Value> {
        let along = (0..4).map(|other| if other == axis { shape[axis].clone() } else { 1.into() });
        self.0.borrow_mut().emit_source(Op::Iota { axis }, TensorType::new(DType::I64, along))
    }

    fn settings(&self, records: E::Value) -> Result<Settings<E::Value, E::Value>> {
        let rows = self.0.borrow().type_of(records).shape[0].clone();
        let sizes = vec![rows.clone(), 1.into(), 1.into(), 1.into()];
        let records = self.emit(
            Op::Reshape { shape: vec![rows, Settings::WORDS.into(), 1.into(), 1.into()] },
            &[records],
        )?;
        let word = |number: usize| {
            let starts = [0, number, 0, 0].map(Dim::from).to_vec();
            let word =
                self.emit(Op::Slice { starts, steps: vec![1; 4], sizes: sizes.clone() }, &[records])?;
            self.emit(
                if number < Settings::INTEGERS { Op::Cast(DType::I64) } else { Op::Bitcast(DType::F32) },
                &[word],
            )
        };
        let words = (0..Settings::WORDS).map(word).collect::<Result<Vec<_>>>()?;
        Ok(Settings::from_fn(|number| words[number], |number| words[number]))
    }

    /// Along the height (0) or width (1): whether a pixel is not padding, its place in the source,
    /// and the source's size.
    fn axis(
        &self,
        settings: &Settings<E::Value, E::Value>,
        shape: &[Dim],
        axis: usize,
    ) -> Result<[E::Value; 3]> {
        let (zero, size, index) = (self.size(0)?, self.size(&shape[2 + axis])?, self.index(shape, 2 + axis)?);
        let end = self.binary(Sub, size, settings.pad_after[axis])?;
        let after_start = self.emit(Op::Compare(Predicate::Ge), &[index, settings.pad_before[axis]])?;
        let inside = self.binary(And, after_start, self.emit(Op::Compare(Predicate::Lt), &[index, end])?)?;
        let place =
            self.binary(Add, self.binary(Sub, index, settings.pad_before[axis])?, settings.crop[axis])?;
        let source =
            self.select((settings.source[axis], Predicate::Eq, zero), size, settings.source[axis])?;
        Ok([inside, place, source])
    }
}

fn preprocess<E: Emit>(
    target: &mut E,
    images: E::Value,
    records: E::Value,
    shape: &[Dim],
) -> Result<E::Value> {
    let bytes = target.type_of(images).elements();
    let f = Formula(RefCell::new(target));
    let images = f.emit(Op::Reshape { shape: vec![bytes] }, &[images])?;
    let settings = f.settings(records)?;
    let ([row_inside, y, height], [column_inside, x, width]) =
        (f.axis(&settings, shape, 0)?, f.axis(&settings, shape, 1)?);
    let inside = f.binary(And, row_inside, column_inside)?;
    let (zero, one, two) = (f.size(0)?, f.size(1)?, f.size(2)?);

    let area = f.binary(Mul, height, width)?;
    let chroma_bytes = f.binary(Mul, f.binary(ShiftRight, area, one)?, settings.subsampled)?;
    let start = f.binary(Mul, f.index(shape, 0)?, f.mul_add(area, settings.pixel_bytes, chroma_bytes)?)?;
    let pixel = f.mul_add(f.mul_add(y, width, x)?, settings.pixel_bytes, start)?;
    let pair_row = f.mul_add(f.binary(ShiftRight, y, one)?, width, f.binary(Add, start, area)?)?;
    let pair = f.mul_add(f.binary(ShiftRight, x, one)?, two, pair_row)?;
    let later_bytes = f.select((settings.subsampled, Predicate::Eq, zero), pixel, pair)?;

    let channel = f.index(shape, 1)?;
    let by_channel = |[first, second, third]: [E::Value; 3]| {
        f.select(
            (channel, Predicate::Eq, zero),
            first,
            f.select((channel, Predicate::Eq, one), second, third)?,
        )
    };
    let mut sum = by_channel(settings.bias)?;
    for (byte, place) in [pixel, later_bytes, later_bytes].into_iter().enumerate() {
        let index = f.emit(Op::Select, &[inside, f.binary(Add, place, settings.offsets[byte])?, zero])?;
        let value = f.emit(Op::Cast(DType::I64), &[f.emit(Op::Gather { axis: 0 }, &[images, index])?])?;
        sum = f.mul_add(by_channel(settings.matrix.map(|row| row[byte]))?, value, sum)?;
    }
    let level = f.binary(Min, f.binary(Max, f.binary(ShiftRight, sum, f.size(8)?)?, zero)?, f.size(255)?)?;
    let centred = f.binary(Sub, f.emit(Op::Cast(DType::F32), &[level])?, by_channel(settings.subtract)?)?;
    f.emit(Op::Select, &[inside, f.binary(Mul, centred, by_channel(settings.scale)?)?, settings.pad_value])
}
