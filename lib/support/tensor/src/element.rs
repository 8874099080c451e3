//! The Rust types that hold elements.

use bytemuck::Pod;
use half::{bf16, f16};

use crate::DType;

/// Conversions follow `Cast`: integers wrap, and a float truncates and saturates into an integer.
pub trait Element: Pod + PartialOrd + Send + Sync {
    const DTYPE: DType;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;

    #[inline]
    fn convert<T: Element>(self) -> T {
        if Self::DTYPE.is_float() || (Self::DTYPE as u8 == DType::U64 as u8 && T::DTYPE.is_float()) {
            T::from_f64(self.to_f64())
        } else {
            T::from_i64(self.to_i64())
        }
    }
}

macro_rules! primitive_elements {
    ($($rust:ty = $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
            #[inline]
            fn from_f64(value: f64) -> Self { value as Self }
            #[inline]
            fn from_i64(value: i64) -> Self { value as Self }
            #[inline]
            fn to_f64(self) -> f64 { self as f64 }
            #[inline]
            fn to_i64(self) -> i64 { self as i64 }
        }
    )*};
}

macro_rules! half_elements {
    ($($rust:ty = $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
            #[inline]
            fn from_f64(value: f64) -> Self { Self::from_f32(value as f32) }
            #[inline]
            fn from_i64(value: i64) -> Self { Self::from_f32(value as f32) }
            #[inline]
            fn to_f64(self) -> f64 { self.to_f32().into() }
            #[inline]
            fn to_i64(self) -> i64 { self.to_f32() as i64 }
        }
    )*};
}

primitive_elements!(i8 = I8, u8 = U8, i16 = I16, u16 = U16, i32 = I32, u32 = U32, i64 = I64, u64 = U64);
primitive_elements!(f32 = F32, f64 = F64);
half_elements!(f16 = F16, bf16 = Bf16);

/// Evaluates the body with `$T` naming the Rust type that holds `$dtype`. A bool is held as `u8`.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::Bool | $crate::DType::U8 => {
                type $T = u8;
                $body
            }
            $crate::DType::I8 => {
                type $T = i8;
                $body
            }
            $crate::DType::I16 => {
                type $T = i16;
                $body
            }
            $crate::DType::U16 => {
                type $T = u16;
                $body
            }
            $crate::DType::I32 => {
                type $T = i32;
                $body
            }
            $crate::DType::U32 => {
                type $T = u32;
                $body
            }
            $crate::DType::I64 => {
                type $T = i64;
                $body
            }
            $crate::DType::U64 => {
                type $T = u64;
                $body
            }
            $crate::DType::F16 => {
                type $T = $crate::f16;
                $body
            }
            $crate::DType::Bf16 => {
                type $T = $crate::bf16;
                $body
            }
            $crate::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::DType::F64 => {
                type $T = f64;
                $body
            }
        }
    };
}
