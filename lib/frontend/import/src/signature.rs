//! The types of a model's inputs, from what it declares, `--input-shape` and the arrays of a run.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use ge_files::did_you_mean;
use ge_tensor::{DType, Dim, Symbol, Tensor, TensorType};
use itertools::Itertools;

use crate::draft::{Draft, Expr};
use crate::{Extent, ImportOptions};

/// A longer name is only a name.
const LONGEST_FORMULA: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum DeclaredSize {
    Fixed(usize),
    /// Axes with the same name have the same size. A name may also be a formula, such as `past + 1`.
    Named(String),
    Ranged(Symbol),
    Unknown,
}

pub struct DeclaredInput {
    pub name: String,
    /// Another name that the user may call it by.
    pub alias: Option<String>,
    pub dtype: DType,
    /// Nothing if even the rank is open.
    pub shape: Option<Vec<DeclaredSize>>,
}

/// One axis of one input.
struct Axis {
    /// The name of its symbol, should it stay open.
    name: String,
    extent: Extent,
    /// Whether the user set the extent, which then takes nothing from other inputs.
    is_set: bool,
}

impl DeclaredInput {
    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.alias.as_deref() == Some(name)
    }

    fn given<'a>(&self, options: &'a ImportOptions) -> Option<&'a Tensor> {
        options.given.get(&self.name).or_else(|| options.given.get(self.alias.as_ref()?))
    }

    fn axes(&self, options: &ImportOptions) -> Result<Vec<Axis>> {
        let set =
            options.input_shapes.iter().find(|(name, _)| self.is_called(name)).map(|(_, extents)| extents);
        let given = self.given(options).map(Tensor::shape);
        let rank = self.shape.as_ref().map(Vec::len).or(set.map(<[_]>::len)).or(given.map(<[_]>::len));
        let rank = rank.context("its rank is not declared\n  help: give its shape with --input-shape")?;
        if let Some(set) = set {
            ensure!(set.len() == rank, "--input-shape gives it {} axes, but it has {rank}", set.len());
        }
        let axis = |index: usize| {
            let (name, declared) = match self.shape.as_ref().map(|shape| &shape[index]) {
                Some(DeclaredSize::Named(name)) => (name.clone(), Extent::Open),
                Some(DeclaredSize::Ranged(Symbol { name, min, max })) => {
                    (name.to_string(), Extent::Range(*min.max(&0) as usize, *max.max(&0) as usize))
                }
                Some(DeclaredSize::Fixed(size)) => (format!("{}.{index}", self.name), Extent::Fixed(*size)),
                _ => (format!("{}.{index}", self.name), Extent::Open),
            };
            // An array of the wrong rank or fixed size is refused later, like any misshapen input.
            let size = given.filter(|shape| shape.len() == rank).map(|shape| shape[index]);
            let extent = match (set.map_or(declared, |set| set[index]), size) {
                (Extent::Range(low, high), Some(size)) if !(low..=high).contains(&size) => {
                    bail!("axis {index} has size {size}, outside its range {low}~{high}")
                }
                (Extent::Open | Extent::Range(..), Some(size)) => Extent::Fixed(size),
                (extent, _) => extent,
            };
            Ok(Axis { name, extent, is_set: set.is_some() })
        };
        (0..rank).map(axis).collect()
    }
}

/// Adds the inputs to the draft, in order.
pub fn declare_inputs<'d>(
    draft: &'d Draft,
    inputs: &[DeclaredInput],
    options: &ImportOptions,
) -> Result<Vec<Expr<'d>>> {
    if let Some((name, _)) =
        options.input_shapes.iter().find(|(name, _)| !inputs.iter().any(|input| input.is_called(name)))
    {
        let names = || inputs.iter().map(|input| &input.name);
        let listed = names().map(|name| format!("{name:?}")).join(", ");
        bail!("--input-shape names {name:?}, but the inputs are {listed}{}", did_you_mean(name, names()));
    }
    let about = |input: &DeclaredInput| format!("input {:?}", input.name);
    let axes: Vec<_> =
        inputs.iter().map(|input| input.axes(options).with_context(|| about(input))).try_collect()?;
    let sizes = Sizes::new(axes.iter().flatten())?;
    let typed = inputs.iter().zip(&axes).map(|(input, axes)| {
        (input.name.as_str(), TensorType::new(input.dtype, axes.iter().map(|axis| sizes.of(axis))))
    });
    let typed = typed.collect_vec();
    let chosen = options.choose_sizes.map(|choose| choose(&typed)).transpose()?.unwrap_or_default();
    let declare = |(input, (_, ty)): (&DeclaredInput, &(&str, TensorType))| {
        let ty = ty.substitute(&chosen);
        let given = input.given(options).filter(|given| Some(given.shape()) == ty.fixed_shape().as_deref());
        let given = given.and_then(|given| match (given.dtype(), input.dtype) {
            (from, to) if from == to => Some(given.clone()),
            (DType::F64, to) if to.is_float() => Some(given.cast(to)),
            _ => None,
        });
        draft.input(&input.name, ty, given).with_context(|| about(input))
    };
    let values = inputs.iter().zip(&typed).map(declare).try_collect()?;
    draft.declare_seed()?;
    Ok(values)
}

/// What is known about each named size, over all inputs.
struct Sizes<'a> {
    fixed: HashMap<&'a str, usize>,
    symbols: BTreeMap<&'a str, Dim>,
}

impl<'a> Sizes<'a> {
    fn new(axes: impl Iterator<Item = &'a Axis>) -> Result<Self> {
        let (mut fixed, mut ranges) = (HashMap::new(), BTreeMap::new());
        for Axis { name, extent, .. } in axes {
            let range: &mut Option<(usize, usize)> = ranges.entry(name.as_str()).or_default();
            match *extent {
                Extent::Fixed(size) => drop(fixed.entry(name.as_str()).or_insert(size)),
                Extent::Open => {}
                Extent::Range(low, high) => {
                    let (low, high) =
                        range.map_or((low, high), |other| (low.max(other.0), high.min(other.1)));
                    ensure!(low <= high, "--input-shape gives the size {name:?} ranges that do not overlap");
                    *range = Some((low, high));
                }
            }
        }
        let symbol = |name: &str, range: Option<(usize, usize)>| match range {
            Some((low, high)) => Dim::ranged(name, low as i64, high as i64),
            None => Dim::symbol(name),
        };
        Ok(Self {
            fixed,
            symbols: ranges.into_iter().map(|(name, range)| (name, symbol(name, range))).collect(),
        })
    }

    fn named(&self, name: &str) -> Option<Dim> {
        self.fixed.get(name).map(Dim::from).or_else(|| self.symbols.get(name).cloned())
    }

    /// The size as a formula over the sizes of other axes, if its name is one.
    fn formula(&self, name: &str) -> Option<Dim> {
        if name.len() > LONGEST_FORMULA {
            return None;
        }
        let formula = name.parse::<Dim>().ok().filter(|formula| formula.as_symbol().is_none())?;
        let lookup = |symbol: &Symbol| self.named(&symbol.name);
        formula
            .symbols()
            .iter()
            .all(|symbol| lookup(symbol).is_some())
            .then(|| formula.substitute_with(&lookup))
    }

    fn of(&self, axis: &Axis) -> Dim {
        let symbol = || self.symbols[axis.name.as_str()].clone();
        match axis.extent {
            Extent::Fixed(size) => size.into(),
            Extent::Open if !axis.is_set => {
                self.formula(&axis.name).or_else(|| self.named(&axis.name)).unwrap_or_else(symbol)
            }
            _ => symbol(),
        }
    }
}
