//! Reads a model's tensors, from its own file or from external data beside it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use ge_tensor::{Bytes, DType, Scalar, Tensor, dims, format_shape};

use super::narrow::Format;
use super::proto::{SparseTensorProto, TensorProto};
use crate::draft::{Draft, Expr};
use crate::model_file::{checked_shape, raw_tensor};

pub fn dtype(code: i64) -> Result<DType> {
    let unsupported = match code {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        4 => return Ok(DType::U16),
        5 => return Ok(DType::I16),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        13 => return Ok(DType::U64),
        16 => return Ok(DType::Bf16),
        8 => "strings",
        14 | 15 => "complex numbers",
        27 | 28 => "floats of 6 bits",
        _ if Format::of(code).is_some() => bail!(
            "integers of under 8 bits and floats of up to 8 are supported only in constants and for quantisation\n  \
             help: export the model with a wider type here"
        ),
        _ => bail!("the element type {code} is unknown"),
    };
    bail!("{unsupported} are not supported")
}

pub struct Sparse {
    values: Tensor,
    indices: Tensor,
    shape: Vec<usize>,
}

impl Sparse {
    pub fn densify(self, draft: &Draft) -> Result<Expr<'_>> {
        let zeros = draft.full(self.values.dtype(), &dims(&self.shape), 0)?;
        let (values, indices) = (draft.constant(self.values)?, draft.constant(self.indices)?);
        match indices.rank() {
            1 => zeros.flatten()?.scatter(indices, values, None)?.reshape(&zeros.shape()),
            _ => zeros.scatter_nd(indices, values, None),
        }
    }
}

pub struct TensorReader<'a> {
    /// Nothing for a model that came from memory.
    model_path: Option<&'a Path>,
    files: RefCell<HashMap<String, Bytes>>,
    /// Every call of a function and every trip of an unrolled loop shares one copy of its tensors.
    tensors: RefCell<HashMap<*const TensorProto, Tensor>>,
}

impl<'a> TensorReader<'a> {
    pub fn new(model_path: Option<&'a Path>) -> Self {
        Self { model_path, files: RefCell::default(), tensors: RefCell::default() }
    }

    pub fn dense(&self, proto: &TensorProto) -> Result<Tensor> {
        Ok(match self.tensors.borrow_mut().entry(proto) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(self.read(proto)?).clone(),
        })
    }

    pub fn constant<'d>(&self, draft: &'d Draft, proto: &TensorProto) -> Result<Expr<'d>> {
        let value = draft.constant(self.dense(proto)?)?;
        Ok(Format::of(proto.data_type.into()).map_or(value, |format| value.standing_for(format.narrow())))
    }

    fn read_narrow(&self, proto: &TensorProto, format: Format) -> Result<Tensor> {
        let (shape, count) = checked_shape(&proto.dims)?;
        let needed = (count * format.bits()).div_ceil(8);
        let bytes = match proto.is_external {
            true => self.external(proto, needed)?,
            false if proto.raw_data.is_empty() => proto.int32_data.iter().map(|&byte| byte as u8).collect(),
            false => proto.raw_data.clone(),
        };
        ensure!(
            bytes.len() == needed,
            "it holds {} bytes, but {} needs {needed}",
            bytes.len(),
            format_shape(&shape)
        );
        Ok(format.widen(&shape, &bytes))
    }

    fn read(&self, proto: &TensorProto) -> Result<Tensor> {
        if let Some(format) = Format::of(proto.data_type.into()) {
            return self.read_narrow(proto, format);
        }
        let (dtype, (shape, count)) = (dtype(proto.data_type.into())?, checked_shape(&proto.dims)?);
        if proto.is_external {
            return raw_tensor(dtype, &shape, self.external(proto, count * dtype.bytes())?);
        }
        if !proto.raw_data.is_empty() {
            return raw_tensor(dtype, &shape, proto.raw_data.clone());
        }
        let listed = match dtype {
            DType::F32 => Tensor::from_vec(&[proto.float_data.len()], proto.float_data.clone()),
            DType::F64 => Tensor::from_vec(&[proto.double_data.len()], proto.double_data.clone()),
            DType::I64 => Tensor::from_vec(&[proto.int64_data.len()], proto.int64_data.clone()),
            DType::U32 | DType::U64 => {
                Tensor::from_vec(&[proto.uint64_data.len()], proto.uint64_data.clone())
            }
            DType::F16 | DType::Bf16 => {
                let values =
                    proto.int32_data.iter().map(|&bits| Scalar::from_bits(dtype, u64::from(bits as u16)));
                Tensor::from_scalars(dtype, &[proto.int32_data.len()], values)
            }
            _ => Tensor::from_vec(&[proto.int32_data.len()], proto.int32_data.clone()),
        };
        ensure!(
            listed.len() == count,
            "it holds {} values, but {} needs {count}",
            listed.len(),
            format_shape(&shape)
        );
        Ok(listed.cast(dtype).reshape(&shape))
    }

    pub fn sparse(&self, proto: &SparseTensorProto) -> Result<Sparse> {
        let part =
            |part: &Option<TensorProto>| self.dense(part.as_ref().context("it lacks its values or indices")?);
        Ok(Sparse {
            values: part(&proto.values)?,
            indices: part(&proto.indices)?,
            shape: checked_shape(&proto.dims)?.0,
        })
    }

    fn external(&self, proto: &TensorProto, needed: usize) -> Result<Bytes> {
        let entry = |key| proto.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let number = |key, default| {
            entry(key).map_or(Ok(default), |text| {
                text.trim().parse().with_context(|| format!("its {key} is {text:?}"))
            })
        };
        let location = entry("location").context("its external data has no location")?;
        let (offset, length) = (number("offset", 0)?, number("length", needed)?);
        let file = self.file(location).with_context(|| format!("external data {location:?}"))?;
        let end = offset.checked_add(length).filter(|&end| end <= file.len()).with_context(|| {
            format!(
                "external data {location:?} has {} bytes, too few for {length} at offset {offset}\n  \
                 help: the file may be cut short, or belong to another export",
                file.len()
            )
        })?;
        Ok(file.slice(offset..end))
    }

    /// A model must not be able to make us read any file on the machine.
    fn file(&self, location: &str) -> Result<Bytes> {
        if let Some(bytes) = self.files.borrow().get(location) {
            return Ok(bytes.clone());
        }
        const OUTSIDE: &str = "it must lie inside the model's folder";
        let model = std::path::absolute(self.model_path.context("the model was not read from a file")?)?;
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(Path::new(location).components().all(is_plain), OUTSIDE);
        let path = model.with_file_name(location).canonicalize().ok().filter(|path| path.is_file());
        let path = path.context("the file is missing\n  help: keep it beside the model, under that name")?;
        // Download caches keep the model and its data as links into one folder.
        let folders = [model.with_file_name(".").canonicalize()?, model.canonicalize()?.with_file_name("")];
        ensure!(folders.iter().any(|folder| path.starts_with(folder)), OUTSIDE);
        let bytes = ge_files::map(&path)?;
        self.files.borrow_mut().insert(location.to_owned(), bytes.clone());
        Ok(bytes)
    }
}
