//! Converts between instruction ops and the instruction table's [`Instr`].

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ge_ir::{Attribute, Builder, Operation, Value, arith, func};
use ge_isa::memory_map::MAX_BUFFER_BYTES;
use ge_isa::{DEFINITIONS, Definition, FULL_MASK, Instr, Pipe, Space, Statics, Strided, first_lanes};
use ge_tensor::DType;
use itertools::Itertools;

use crate::signature::{ModifierForm, Signature, strides_name};
use crate::{Alloc, Earlier};
use crate::{Load, Store, literal};

const PREFIX: &str = "ascend.";
const LANES: &str = "lanes";

/// The largest offset into an on-chip buffer. With the buffer's address, it still fits its field.
pub const MAX_OFFSET: u64 = MAX_BUFFER_BYTES - 1;

/// The operands `%buffer[%offset]`.
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'ir> {
    pub buffer: Value<'ir>,
    pub offset: Value<'ir>,
}

/// An integer operand.
#[derive(Clone, Copy, Debug)]
pub enum Integer<'ir> {
    Value(Value<'ir>),
    /// Those of a float that the op holds itself.
    Bits(u64),
}

impl Integer<'_> {
    pub fn constant(self) -> Option<i64> {
        match self {
            Self::Value(value) => arith::constant_integer(value),
            Self::Bits(bits) => Some(bits as i64),
        }
    }
}

pub type Instruction<'ir> = Instr<Pointer<'ir>, Integer<'ir>>;

/// The memory that a buffer lies in.
pub fn space_of(buffer: Value) -> Result<Space> {
    match source_of(buffer) {
        Some((alloc, _)) => Ok(alloc.space()),
        None if buffer.defining_op().is_none() && buffer.block().parent().is::<func::Func>() => Ok(Space::Gm),
        None => bail!("takes a buffer that is neither an `ascend.alloc` nor an argument of the function"),
    }
}

/// The pipe on which `op` reads or writes memory, if it does.
pub fn pipe_of(op: Operation) -> Result<Option<Pipe>> {
    if op.is::<Load>() || op.is::<Store>() {
        return Ok(Some(Pipe::S));
    }
    let has_addresses =
        |instr: &Instruction| row(instr.mnemonic()).is_some_and(|(_, op)| !op.addresses.is_empty());
    Ok(read(op)?.filter(has_addresses).map(|instr| instr.pipe()))
}

/// The instruction table's row of this name, and the op that it becomes.
fn row(mnemonic: &str) -> Option<&'static (&'static Definition, Signature)> {
    static ROWS: LazyLock<HashMap<&str, (&Definition, Signature)>> =
        LazyLock::new(|| DEFINITIONS.iter().map(|row| (row.mnemonic, (row, Signature::of(row)))).collect());
    ROWS.get(mnemonic)
}

fn dense_strides() -> (u16, u16) {
    let dense = Strided::dense(());
    (dense.block_stride, dense.repeat_stride)
}

/// A constant that holds the bits of a float is left unused, and the op gets that float.
pub fn build<'ir>(builder: &Builder<'ir>, instr: &Instr<Pointer<'ir>, Value<'ir>>) -> Result<()> {
    let statics =
        instr.statics().with_context(|| format!("there is no instruction {}", instr.full_name()))?;
    let (definition, signature) = row(instr.mnemonic()).expect("both come from one table");
    let (mut pointers, mut integers) = (Vec::new(), Vec::new());
    instr.map(|pointer, _, _| pointers.push(*pointer), |integer| integers.push(*integer));

    let name = format!("{PREFIX}{}", definition.mnemonic);
    let mut op = builder.op(&name);
    for &position in &signature.written_order {
        op = op.operands(&[pointers[position].buffer, pointers[position].offset]);
    }
    if let Some((name, dtype)) = signature.element_of(&statics)
        && let Some(bits) = integers.last().copied().and_then(arith::constant_integer)
        && let Some(number) = literal::from_bits(dtype, bits as u64)
    {
        integers.pop();
        op = op.attribute(name, number);
    }
    op = op.operands(&integers);
    for (modifier, value) in signature.modifiers.iter().zip(&statics.modifiers) {
        op = match (modifier.form, value.as_str()) {
            (ModifierForm::Flag, "false") | (ModifierForm::Optional, "") => op,
            (ModifierForm::Flag, _) => op.attribute(modifier.name, Attribute::unit(builder.context())),
            _ => op.attribute(modifier.name, value),
        };
    }
    for (field, &strides) in definition.vectors.iter().zip(&statics.strides) {
        if strides != dense_strides() {
            op = op.attribute(&strides_name(field.name), vec![i64::from(strides.0), i64::from(strides.1)]);
        }
    }
    if let Some(mask) = statics.mask.filter(|&mask| mask != FULL_MASK) {
        op = op.attribute(LANES, lane_ranges(mask));
    }
    op.insert();
    Ok(())
}

/// `None` if `op` is not an instruction.
pub fn read(op: Operation<'_>) -> Result<Option<Instruction<'_>>> {
    let Some((definition, signature)) = op.name().strip_prefix(PREFIX).and_then(row) else { return Ok(None) };
    let mut statics = Statics::default();
    for modifier in &signature.modifiers {
        let value = match modifier.form {
            ModifierForm::Flag => op.has_attribute(modifier.name).to_string(),
            _ => op.attribute(modifier.name)?.unwrap_or_default(),
        };
        let known = || modifier.values.iter().filter(|value| !value.is_empty()).join(", ");
        ensure!(modifier.values.contains(&value), "has no {} `{value}`; it takes {}", modifier.name, known());
        statics.modifiers.push(value);
    }
    for field in definition.vectors {
        statics.strides.push(read_strides(op, field.name)?);
    }
    statics.mask = op.attribute::<Vec<usize>>(LANES)?.map(|ranges| lane_mask(&ranges)).transpose()?;

    let operands = op.operands();
    let mut pointers = (0..signature.addresses.len()).map(|position| {
        let at = 2 * signature.written_order.iter().position(|&other| other == position).unwrap_or_default();
        Pointer { buffer: operands[at], offset: operands[at + 1] }
    });
    let values = &operands[2 * signature.addresses.len()..];
    let float = signature
        .element_of(&statics)
        .map(|(name, dtype)| read_float(op, name, dtype, values.len() == signature.integers.len()));
    let mut integers = values.iter().copied().map(Integer::Value).chain(float.transpose()?.flatten());
    let blank = definition.build(&statics).with_context(|| {
        format!(
            "has no form {}\n  help: use one that docs/instructions.md gives",
            statics.modifiers.join(" ")
        )
    })?;
    let counted = "the op's definition fixes its operands";
    Ok(Some(blank.map(|_, _, _| pointers.next().expect(counted), |_| integers.next().expect(counted))))
}

fn read_float<'ir>(
    op: Operation,
    name: &str,
    dtype: DType,
    has_operand: bool,
) -> Result<Option<Integer<'ir>>> {
    let number = op.attribute::<f64>(name)?;
    ensure!(number.is_some() != has_operand, "needs either a value or a float as `{name}`");
    let bits = number.map(|number| literal::to_bits(dtype, number)).transpose();
    Ok(bits.map_err(|error| anyhow!("has a `{name}` that {error}"))?.map(Integer::Bits))
}

fn read_strides(op: Operation, operand: &str) -> Result<(u16, u16)> {
    let Some(strides) = op.attribute::<Vec<i64>>(&strides_name(operand))? else { return Ok(dense_strides()) };
    let pair = strides.iter().map(|&stride| u16::try_from(stride).ok()).collect_tuple();
    pair.and_then(|(block, repeat)| Option::zip(block, repeat)).with_context(|| {
        format!("needs `strides [block, repeat]` for `{operand}`, each from 0 to 65535, but has {strides:?}")
    })
}

/// The lanes at which the mask turns on and off.
fn lane_ranges(mask: u128) -> Vec<usize> {
    let is_on = |lane: usize| lane < 128 && (mask >> lane) & 1 == 1;
    (0..=128).filter(|&lane| is_on(lane) != (lane > 0 && is_on(lane - 1))).collect()
}

fn lane_mask(ranges: &[usize]) -> Result<u128> {
    let is_valid =
        ranges.len().is_multiple_of(2) && ranges.is_sorted_by(|a, b| a < b) && ranges.last() <= Some(&128);
    ensure!(is_valid, "needs `lanes [start, end, ...]` in rising order, up to 128, but has {ranges:?}");
    Ok(ranges.iter().fold(0, |mask, &edge| mask ^ first_lanes(edge)))
}

/// The alloc behind an on-chip buffer, and how many executions ago it gave that slot.
pub fn source_of(buffer: Value<'_>) -> Option<(Alloc<'_>, usize)> {
    match buffer.producer::<Earlier>() {
        Some(earlier) => Some((earlier.of().producer()?, earlier.by())),
        None => Some((buffer.producer()?, 0)),
    }
}
