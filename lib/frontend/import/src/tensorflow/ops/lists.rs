//! Tensor lists, and the tensor arrays of TensorFlow 1. A list is a tensor with its elements along axis 0.
//!
//! A new list may not say what shape its elements have. Until one is written it is *blank*: a tensor of
//! bools with the shape `[length, 0, 0]`. An array is its flow, and its handle only says whether it may grow.

use anyhow::{Context, Result, ensure};
use ge_ops::Predicate;
use ge_tensor::{DType, Dim, TensorType, dims, format_shape};
use itertools::izip;

use crate::draft::{Draft, Expr};
use crate::tensorflow::node::Node;
use crate::tensorflow::proto::Shape;
use crate::tensorflow::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::new("EmptyTensorList", |n| reserve(n, n.input(0)?, Dim::ZERO)),
    Importer::many("TensorArrayConcatV3", |n| joined(array(n, 1)?)),
    Importer::new("TensorArrayGatherV3", |n| array(n, 2)?.gather(0, n.input(1)?)),
    Importer::new("TensorArrayReadV3", |n| array(n, 2)?.gather(0, n.input(1)?)),
    Importer::new("TensorArrayScatterV3", |n| write(n.input(3)?, n.input(1)?, n.input(2)?, may_grow(n)?)),
    Importer::new("TensorArraySizeV3", |n| Ok(length(n.input(1)?))),
    Importer::many("TensorArrayV3", new_array),
    Importer::new("TensorArrayWriteV3", |n| write_one(n.input(3)?, n.input(1)?, n.input(2)?, may_grow(n)?)),
    Importer::many("TensorListConcatV2", |n| joined(list(n, 1)?)),
    Importer::new("TensorListElementShape", element_shape),
    Importer::new("TensorListFromTensor", |n| n.input(0)),
    Importer::new("TensorListGather", |n| list(n, 2)?.gather(0, n.input(1)?)),
    Importer::new("TensorListGetItem", |n| list(n, 2)?.gather(0, n.input(1)?)),
    Importer::new("TensorListLength", |n| Ok(length(n.input(0)?))),
    Importer::many("TensorListPopBack", pop),
    Importer::new("TensorListPushBack", push),
    Importer::new("TensorListReserve", |n| reserve(n, n.input(0)?, n.input(1)?.to_size("num_elements")?)),
    Importer::new("TensorListResize", |n| resized(n.input(0)?, n.input(1)?.to_size("the size")?)),
    Importer::new("TensorListScatter", |n| scatter(n, Dim::ZERO)),
    Importer::new("TensorListScatterIntoExistingList", |n| {
        write(n.input(0)?, n.input(2)?, n.input(1)?, true)
    }),
    Importer::new("TensorListScatterV2", |n| scatter(n, n.input(3)?.max(0).to_size("num_elements")?)),
    Importer::new("TensorListSetItem", |n| {
        write_one(n.input(0)?, n.input(1)?, n.input(2)?, n.flag("resize_if_index_out_of_bounds")?)
    }),
    Importer::new("TensorListSplit", split).note("into equal parts"),
    Importer::new("TensorListStack", stack),
];

const SAME_SHAPES: &str = "help: pad the elements to one shape";

fn blank(draft: &Draft, length: Dim) -> Result<Expr<'_>> {
    draft.full(DType::Bool, &[length, Dim::ZERO, Dim::ZERO], false)
}

fn is_blank_type(ty: &TensorType) -> bool {
    ty.dtype == DType::Bool && matches!(&ty.shape[..], [_, a, b] if a.is_zero() && b.is_zero())
}

pub fn is_blank(value: Expr) -> bool {
    is_blank_type(&value.ty())
}

/// A blank list as zeros with the elements of a list of this type. Any other value stays as it is.
pub fn settled<'d>(value: Expr<'d>, like: Option<&TensorType>) -> Result<Expr<'d>> {
    match like.filter(|ty| is_blank(value) && ty.rank() > 0 && !is_blank_type(ty)) {
        Some(ty) => zeros(value, ty.dtype, &ty.shape[1..]),
        None => Ok(value),
    }
}

fn zeros<'d>(list: Expr<'d>, dtype: DType, element: &[Dim]) -> Result<Expr<'d>> {
    list.draft().full(dtype, &[&[list.dim(0)], element].concat(), 0)
}

fn length(list: Expr) -> Expr {
    list.draft().dim(list.dim(0)).cast(DType::I32)
}

fn complete(sizes: impl IntoIterator<Item = i64>) -> Option<Vec<Dim>> {
    sizes.into_iter().map(|size| usize::try_from(size).ok()).collect::<Option<Vec<_>>>().map(dims)
}

fn reserve<'d>(node: Node<'d>, element_shape: Expr<'d>, length: Dim) -> Result<Expr<'d>> {
    let list = blank(node.draft(), length)?;
    match element_shape.constant_tensor()?.and_then(|shape| complete(shape.to_i64())) {
        Some(element) => zeros(list, node.required("element_dtype")?, &element),
        None => Ok(list),
    }
}

/// Input 0, for reading. What was never written is zeros, of the shape that another input gives.
fn list(node: Node, shape_input: usize) -> Result<Expr> {
    let list = node.input(0)?;
    if !is_blank(list) {
        return Ok(list);
    }
    let element = node.input(shape_input)?.to_sizes("element_shape");
    zeros(
        list,
        node.required("element_dtype")?,
        &element.context("it reads a list that nothing has written")?,
    )
}

fn declared_element(node: Node) -> Result<Option<Vec<Dim>>> {
    let shape = node.attribute::<&Shape>("element_shape")?.filter(|shape| !shape.has_unknown_rank);
    Ok(shape.and_then(|shape| complete(shape.dims.iter().map(|dim| dim.size))))
}

fn new_array(node: Node) -> Result<Vec<Expr>> {
    ["clear_after_read", "identical_element_shapes", "tensor_array_name"]
        .into_iter()
        .for_each(|name| node.without_effect(name));
    let list = blank(node.draft(), node.input(0)?.to_size("the size")?)?;
    let flow =
        declared_element(node)?.map_or(Ok(list), |element| zeros(list, node.required("dtype")?, &element))?;
    Ok(vec![node.draft().scalar(DType::Bool, node.flag("dynamic_size")?), flow])
}

fn may_grow(node: Node) -> Result<bool> {
    Ok(node.input(0)?.to_int("whether the array may grow")? != 0)
}

/// As [`list`], for the array whose flow is this input.
fn array(node: Node, flow: usize) -> Result<Expr> {
    node.without_effect("element_shape_except0");
    let (flow, element) = (node.input(flow)?, declared_element(node)?);
    if !is_blank(flow) {
        return Ok(flow);
    }
    zeros(flow, node.required("dtype")?, &element.context("it reads an array that nothing has written")?)
}

/// `list`, ready to take the entries of axis 0 of `items` as elements.
fn holding<'d>(list: Expr<'d>, items: Expr<'d>) -> Result<[Expr<'d>; 2]> {
    ensure!(items.rank() > 0, "the elements must lie along an axis");
    let list = settled(list, Some(&items.ty()))?;
    let (held, given) = (list.shape().split_off(list.rank().min(1)), items.shape().split_off(1));
    let complaint = format!(
        "a list's elements have both the shapes {} and {}\n  {SAME_SHAPES}",
        format_shape(&held),
        format_shape(&given)
    );
    ensure!(held.len() == given.len(), complaint);
    for (held, given) in izip!(&held, given) {
        list.draft().require(held.clone(), Predicate::Eq, given, complaint.clone())?;
    }
    Ok([list, items.reshape(&[vec![items.dim(0)], held].concat())?])
}

fn resized(list: Expr, length: Dim) -> Result<Expr> {
    let kept = list.dim(0).min(&length);
    list.narrow(0, 0, &kept)?.pad_axis(0, 0, length - kept, 0)
}

fn write<'d>(list: Expr<'d>, indices: Expr<'d>, items: Expr<'d>, may_grow: bool) -> Result<Expr<'d>> {
    let [mut list, items] = holding(list, items)?;
    if may_grow {
        let end = indices.pad_axis(0, 0, 1, -1)?.reduce(ge_ops::ReduceOp::Max, &[0])?.cast(DType::I64) + 1;
        list = list.pad_axis(0, 0, (end - list.dim(0)).max(0).to_size("the list's growth")?, 0)?;
    }
    // Unstacking writes every element in order.
    let is_in_order = indices
        .constant_tensor()?
        .is_some_and(|indices| indices.to_i64().into_iter().eq(0..indices.len() as i64));
    if is_in_order && indices.dim(0) == list.dim(0) && items.ty() == list.ty() {
        return Ok(items);
    }
    list.scatter(indices, items, None)
}

fn write_one<'d>(list: Expr<'d>, index: Expr<'d>, item: Expr<'d>, may_grow: bool) -> Result<Expr<'d>> {
    write(list, index.flatten()?, item.unsqueeze(0)?, may_grow)
}

fn scatter(node: Node, least_length: Dim) -> Result<Expr> {
    write(blank(node.draft(), least_length)?, node.input(1)?, node.input(0)?, true)
}

fn push(node: Node) -> Result<Expr> {
    Expr::concat(&holding(node.input(0)?, node.input(1)?.unsqueeze(0)?)?, 0)
}

fn pop(node: Node) -> Result<Vec<Expr>> {
    let list = list(node, 1)?;
    node.draft().require(list.dim(0), Predicate::Gt, Dim::ZERO, "the list is empty".into())?;
    Ok(vec![list.narrow(0, 0, list.dim(0) - 1)?, list.at(0, list.dim(0) - 1)?])
}

fn stack(node: Node) -> Result<Expr> {
    let (list, declared) = (list(node, 1)?, node.attribute_or::<i64>("num_elements", -1)?);
    if declared >= 0 {
        let complaint = format!("the list has {} elements, not {declared}", list.dim(0));
        node.draft().require(list.dim(0), Predicate::Eq, declared.into(), complaint)?;
    }
    Ok(list)
}

/// The elements joined along their first axis, and the size of each on it.
fn joined(list: Expr) -> Result<Vec<Expr>> {
    Ok(vec![list.merge_axes(0..2)?, list.draft().dim(list.dim(1)).broadcast_to(&[list.dim(0)])?])
}

fn split(node: Node) -> Result<Expr> {
    let (x, lengths) = (node.input(0)?, node.input(2)?.to_ints("the lengths")?);
    ensure!(lengths.windows(2).all(|pair| pair[0] == pair[1]), "the lengths differ\n  {SAME_SHAPES}");
    x.replace_axis(0, &[lengths.len().into(), lengths.first().map_or(Dim::ZERO, |&length| length.into())])
}

fn element_shape(node: Node) -> Result<Expr> {
    let (list, dtype) = (node.input(0)?, node.attribute_or("shape_type", DType::I32)?);
    if is_blank(list) {
        return Ok(node.draft().scalar(dtype, -1));
    }
    Ok(node.draft().dims(&list.shape().split_off(list.rank().min(1)))?.cast(dtype))
}
