//! The ops on tiles. `dialects/Tile.td` gives each one's meaning.

use std::sync::Arc;

use ge_ops::{BinaryOp, Computation, Scalar};

use super::{Expr, Formula, View};
use crate::nest::Axis;
use crate::view::Shape;

/// All ops have the same form, so that a pass can move or rewrite one without knowing its kind.
///
/// `extents` is the box that it works on. An operand with one dimension more than the box is
/// *blocked*: its first dimension counts groups of its last. One with fewer has leading sizes of 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Op {
    pub kind: Kind,
    pub inputs: Vec<View>,
    pub outputs: Vec<View>,
    pub extents: Vec<Expr>,
    /// The other numbers that it takes at run time. Its kind says which.
    pub indices: Vec<Expr>,
    /// Which op of the IR it was read from, counted from 1. A schedule's ops have 0.
    pub origin: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// `indices` is empty, or says where in the tile the data starts.
    Load {
        is_packed: bool,
    },
    /// The inputs are the images and the settings. `indices` is the box's first element.
    LoadImage {
        shape: [usize; 3],
        strides: Vec<i64>,
    },
    /// The inputs are the table and the row numbers.
    Gather,
    Store {
        is_atomic: bool,
    },
    /// `indices` is empty, or says where the box starts that is left alone.
    Pad(Scalar),
    Copy {
        is_transposed: bool,
    },
    /// `indices` is the patch's height and width, its padding above and to the left, and the first K.
    Img2Col(Unfolding),
    /// `extents` is M, N and K. `indices` is empty, or a number that is above 0 if the sums go on. A third
    /// input is the bias that they otherwise start from.
    Mma,
    Drain {
        scale: f64,
        relu: bool,
    },
    /// A second input has a scale for each column. `slope` scales the negative sums, so 0 is a ReLU.
    FixPipe {
        scale: f64,
        slope: Option<f64>,
        is_atomic: bool,
    },
    Map(Formula),
    /// The formula is element-wise, on tensors of rank 0.
    Each(Arc<Computation>),
    Reduce(BinaryOp),
    Fill {
        value: Scalar,
        first_lane: usize,
    },
    /// `indices` is the first value. It grows by these steps along each dimension.
    Iota(Vec<i64>),
    /// `indices` is how much of each extent holds data.
    CheckIndex {
        limit: usize,
    },
    /// The inputs are the table and the offsets into it.
    Pick,
    Scan {
        combiner: BinaryOp,
        dimension: usize,
    },
    /// The inputs are the keys and their labels. The outputs are the best labels, and perhaps their keys.
    Sort,
    /// The inputs are the row numbers and the updates. `indices` is the number of the output's first row.
    Scatter {
        limit: usize,
        combiner: Option<BinaryOp>,
    },
    /// The inputs are the row numbers and the rows. The output is `[rows, extents..., ...]` in GM.
    Put,
    /// From pairs of 4-bit numbers to f16, on whole tiles.
    Unpack,
}

/// A convolution's window, as rows and columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Unfolding {
    pub window: [usize; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub pad_value: Scalar,
}

impl Op {
    pub fn new(kind: Kind, inputs: impl Into<Vec<View>>, output: View) -> Self {
        let (extents, indices) = Default::default();
        Self { kind, inputs: inputs.into(), outputs: vec![output], extents, indices, origin: 0 }
    }

    #[must_use]
    pub fn over(self, extents: impl IntoIterator<Item: Into<Expr>>) -> Self {
        Self { extents: extents.into_iter().map(Into::into).collect(), ..self }
    }

    #[must_use]
    pub fn at(self, indices: impl IntoIterator<Item: Into<Expr>>) -> Self {
        Self { indices: indices.into_iter().map(Into::into).collect(), ..self }
    }

    /// The inputs, and then the outputs.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.inputs.iter().chain(&self.outputs)
    }

    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }

    pub(crate) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let of_views =
            self.views().flat_map(|view| view.dims.iter().map(|dim| &dim.size).chain([&view.offset]));
        of_views.chain(&self.extents).chain(&self.indices)
    }

    pub(crate) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let views = self.inputs.iter_mut().chain(&mut self.outputs);
        let of_views =
            views.flat_map(|view| view.dims.iter_mut().map(|dim| &mut dim.size).chain([&mut view.offset]));
        of_views.chain(&mut self.extents).chain(&mut self.indices)
    }

    /// The axis of [`Op::shape`] that runs along the lanes.
    pub(crate) fn lane(&self) -> Axis {
        Axis(self.extents.len().saturating_sub(1))
    }

    /// The last extent, where that is fixed.
    pub(crate) fn columns(&self) -> usize {
        self.extents.last().and_then(Expr::as_const).unwrap_or(1) as usize
    }

    /// The extents that are fixed and more than 1.
    pub(crate) fn shape(&self) -> Shape {
        let fixed = self.extents.iter().map(|extent| extent.as_const().unwrap_or(1) as usize);
        Shape((0..).map(Axis).zip(fixed).filter(|dim| dim.1 > 1).collect())
    }

    /// Whether data, or an element's place in a row, decides where it reads or writes.
    pub(crate) fn is_irregular(&self) -> bool {
        use Kind::{CheckIndex, Gather, Pick, Put, Scan, Scatter, Sort};
        matches!(self.kind, Gather | Put | CheckIndex { .. } | Pick | Scan { .. } | Sort | Scatter { .. })
    }

    /// Whether it brings data from GM.
    pub fn is_load(&self) -> bool {
        matches!(self.kind, Kind::Load { .. } | Kind::LoadImage { .. } | Kind::Gather)
    }
}
