//! TensorFlow's element types and constants.

use anyhow::{Result, bail, ensure};
use ge_tensor::{DType, Scalar, Tensor, dims};

use super::proto::TensorProto;
use crate::draft::{Draft, Expr};
use crate::model_file::{checked_shape, raw_tensor};

/// The type of a variable's handle.
pub const RESOURCE: i32 = 20;

pub fn dtype(code: i32) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::F64,
        3 => DType::I32,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::I8,
        9 => DType::I64,
        10 => DType::Bool,
        14 => DType::Bf16,
        17 => DType::U16,
        19 => DType::F16,
        22 => DType::U32,
        23 => DType::U64,
        7 => bail!("strings are not supported"),
        8 | 18 => bail!("complex numbers are not supported"),
        _ => bail!("the element type {code} is not supported"),
    })
}

pub fn constant<'d>(draft: &'d Draft, proto: &TensorProto) -> Result<Expr<'d>> {
    let dtype = dtype(proto.dtype)?;
    let (shape, count) = checked_shape(&proto.shape.dims.iter().map(|dim| dim.size).collect::<Vec<_>>())?;
    if !proto.content.is_empty() {
        return draft.constant(raw_tensor(dtype, &shape, proto.content.clone())?);
    }
    let values: Vec<Scalar> = match dtype {
        DType::F32 => proto.floats.iter().map(|&value| value.into()).collect(),
        DType::F64 => proto.doubles.iter().map(|&value| value.into()).collect(),
        DType::F16 | DType::Bf16 => {
            proto.half_bits.iter().map(|&bits| Scalar::from_bits(dtype, u64::from(bits as u16))).collect()
        }
        DType::Bool => proto.bools.iter().map(|&value| value.into()).collect(),
        DType::I64 => proto.int64s.iter().map(|&value| value.into()).collect(),
        DType::U32 => proto.uint32s.iter().map(|&value| i64::from(value).into()).collect(),
        DType::U64 => proto.uint64s.iter().map(|&value| (value as i64).into()).collect(),
        _ => proto.ints.iter().map(|&value| value.into()).collect(),
    };
    // The last value stands for all that are not listed.
    let (listed, last) = (values.len(), values.last().copied().unwrap_or(Scalar::ZERO));
    if listed <= 1 {
        return draft.full(dtype, &dims(&shape), last);
    }
    ensure!(listed <= count, "it holds {listed} values for {count} elements");
    let head = draft.constant(Tensor::from_scalars(dtype, &[listed], values))?;
    head.pad_axis(0, 0, count - listed, last)?.reshape(&dims(&shape))
}
