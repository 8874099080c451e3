//! `weights.safetensors`: the weights that the launches read, in the order that the kernels expect.

use std::borrow::Cow;

use anyhow::Result;
use ge_tensor::{DType, Layout, Tensor, TensorType};
use indexmap::IndexMap;
use safetensors::{Dtype, View};

use crate::layout;

/// Gears share a weight that has the same type and lies at the same address.
#[derive(Default)]
pub struct Weights(IndexMap<(TensorType, usize), Tensor>);

struct Stored<'a> {
    weight: &'a Tensor,
    shape: Vec<usize>,
}

impl Weights {
    /// Gives its key in the file.
    pub fn add(&mut self, weight: &Tensor) -> String {
        key(self.0.insert_full((weight.ty(), weight.stored_bytes().as_ptr().addr()), weight.clone()).0)
    }

    pub fn to_safetensors(&self) -> Result<Vec<u8>> {
        let entries = self.0.values().enumerate().map(|(index, weight)| {
            let shape = layout::order(&weight.ty()).into_iter().map(|axis| weight.shape()[axis]).collect();
            (key(index), Stored { weight, shape })
        });
        Ok(safetensors::serialize(entries, None)?)
    }
}

fn key(index: usize) -> String {
    format!("w{index}")
}

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        match self.weight.dtype() {
            DType::Bool => Dtype::BOOL,
            DType::I8 => Dtype::I8,
            DType::U8 => Dtype::U8,
            DType::I16 => Dtype::I16,
            DType::U16 => Dtype::U16,
            DType::I32 => Dtype::I32,
            DType::U32 => Dtype::U32,
            DType::I64 => Dtype::I64,
            DType::U64 => Dtype::U64,
            DType::F16 => Dtype::F16,
            DType::Bf16 => Dtype::BF16,
            DType::F32 => Dtype::F32,
            DType::F64 => Dtype::F64,
        }
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let plain = match self.weight.layout() {
            Layout::RowMajor => self.weight.clone(),
            _ => self.weight.transpose(&layout::order(&self.weight.ty())),
        };
        Vec::from(plain.bytes()).into()
    }

    fn data_len(&self) -> usize {
        self.weight.len() * self.weight.dtype().bytes()
    }
}
