//! PyTorch's rules for the type that two operands meet in.

use ge_tensor::DType;

/// Within a kind of number, an operand of a later standing decides the type alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    PythonNumber,
    TensorWithoutAxes,
    TensorWithAxes,
}

/// Bools come before integers, and those before floats.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

pub fn common_type(a: (Standing, DType), b: (Standing, DType)) -> DType {
    let rank = |(standing, dtype): (Standing, DType)| (kind(dtype), standing);
    match if rank(a) >= rank(b) { a } else { b } {
        _ if rank(a) == rank(b) => {
            let candidates = [a.1, b.1, DType::I16, DType::I32, DType::I64, DType::F32];
            candidates
                .into_iter()
                .find(|wide| wide.holds_all(a.1) && wide.holds_all(b.1))
                .unwrap_or(DType::F64)
        }
        (Standing::PythonNumber, DType::F64) => DType::F32,
        (_, dtype) => dtype,
    }
}
