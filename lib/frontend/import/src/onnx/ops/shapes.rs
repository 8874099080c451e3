//! Ops that create tensors, or read and change their shapes.

use anyhow::{Context, Result, bail};
use ge_tensor::DType;

use crate::draft::Expr;
use crate::onnx::node::Node;
use crate::onnx::table::Importer;
use crate::onnx::tensors::Sparse;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("Constant", 1, constant).note("No strings"),
    Importer::new("ConstantOfShape", 9, constant_of_shape),
    Importer::new("Expand", 8, |n| n.input(0)?.expand(&n.input(1)?.to_sizes("shape")?)),
    Importer::new("EyeLike", 9, eye_like),
    Importer::new("Flatten", 1, flatten),
    Importer::new("Identity", 1, |n| n.input(0)),
    Importer::new("OneHot", 9, one_hot),
    Importer::new("OptionalGetElement", 15, |n| n.input(0)).note("Tensors only"),
    Importer::new("OptionalHasElement", 15, has_element).note("Tensors only"),
    Importer::new("Range", 11, range),
    Importer::new("Reshape", 5, |n| n.input(0)?.reshape_to(n.input(1)?, !n.flag("allowzero")?)),
    Importer::new("Shape", 1, shape),
    Importer::new("Size", 1, |n| Ok(n.draft().dim(n.input(0)?.element_count()))),
    Importer::new("Squeeze", 1, squeeze),
    Importer::new("Trilu", 14, trilu),
    Importer::new("Unsqueeze", 1, unsqueeze),
];

fn constant(node: Node) -> Result<Expr> {
    let draft = node.draft();
    if let Some(value) = node.attribute("value")? {
        Ok(value)
    } else if let Some(sparse) = node.attribute::<Sparse>("sparse_value")? {
        sparse.densify(draft)
    } else if let Some(value) = node.attribute::<f64>("value_float")? {
        Ok(draft.scalar(DType::F32, value))
    } else if let Some(value) = node.attribute::<i64>("value_int")? {
        Ok(draft.scalar(DType::I64, value))
    } else if let Some(values) = node.attribute::<Vec<f64>>("value_floats")? {
        draft.floats(DType::F32, &values)
    } else if let Some(values) = node.attribute::<Vec<i64>>("value_ints")? {
        draft.ints(&values)
    } else {
        bail!("it has no numeric value")
    }
}

fn constant_of_shape(node: Node) -> Result<Expr> {
    let draft = node.draft();
    let value = match node.attribute::<Expr>("value")? {
        Some(value) => value.reshape(&[])?,
        None => draft.scalar(DType::F32, 0.0),
    };
    value.broadcast_to(&node.input(0)?.to_sizes("shape")?)
}

fn eye_like(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    x.dims::<2>()?;
    let diagonal = (x.positions(1)? - x.positions(0)?).eq(node.attribute_or::<i64>("k", 0)?);
    Ok(diagonal.cast(node.attribute_or("dtype", x.dtype())?))
}

fn flatten(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    let axis: i64 = node.attribute_or("axis", 1)?;
    x.to_matrix(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? })
}

fn one_hot(node: Node) -> Result<Expr> {
    let indices = node.input(0)?.cast(DType::I64);
    let depth = node.input(1)?.cast(DType::I64).to_size("depth")?;
    let values = node.input(2)?.flatten()?;
    let wrapped = indices.lt(0).select(indices + depth.clone(), indices);
    let hot = wrapped.one_hot(node.attribute_or("axis", -1)?, depth)?;
    Ok(hot.select(values.at(0, 1)?, values.at(0, 0)?))
}

fn has_element(node: Node) -> Result<Expr> {
    Ok(node.draft().scalar(DType::Bool, i64::from(node.optional(0).is_some())))
}

fn range(node: Node) -> Result<Expr> {
    let dtype = node.input(0)?.dtype();
    let stash_type = node.attribute_or("stash_type", DType::F32)?;
    let operand =
        |index| Ok(node.input(index)?.reshape(&[])?.cast(if dtype.is_half() { stash_type } else { dtype }));
    let [start, limit, delta]: [Result<Expr>; 3] = [0, 1, 2].map(operand);
    Ok(Expr::range(start?, limit?, delta?)?.cast(dtype))
}

fn shape(node: Node) -> Result<Expr> {
    let shape = node.input(0)?.shape();
    let rank = shape.len() as i64;
    let bound = |name, default| {
        let axis: i64 = node.attribute_or(name, default)?;
        anyhow::Ok(if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize)
    };
    let (start, end) = (bound("start", 0)?, bound("end", rank)?);
    node.draft().dims(&shape[start..end.max(start)])
}

fn squeeze(node: Node) -> Result<Expr> {
    let x = node.input(0)?;
    match node.ints("axes", 13, 1)? {
        Some(axes) if !axes.is_empty() => x.squeeze(&x.axes(&axes)?),
        _ => x.squeeze(&x.unit_axes()?),
    }
}

fn unsqueeze(node: Node) -> Result<Expr> {
    node.input(0)?.unsqueeze_all(&node.ints("axes", 13, 1)?.context("axes are missing")?)
}

pub fn trilu(node: Node) -> Result<Expr> {
    let diagonal = node.optional(1).unwrap_or_else(|| node.draft().scalar(DType::I64, 0));
    node.input(0)?.triangle(node.attribute_or("upper", true)?, diagonal.reshape(&[])?)
}
