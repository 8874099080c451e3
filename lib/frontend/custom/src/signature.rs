//! The tensors that a custom op takes and gives.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use ge_ir::{Block, Type, func};
use ge_tensor::{DType, Dim, Layout, Symbol, TensorType};
use itertools::Itertools;

/// The function for an op type. Letter case matters only if two names differ in nothing else.
pub fn find<'ir>(library: Block<'ir>, op_type: &str) -> Option<func::Func<'ir>> {
    let functions = library.ops_of::<func::Func>().into_iter();
    let named = functions.filter(|function| function.sym_name().eq_ignore_ascii_case(op_type));
    named.min_by_key(|function| function.sym_name() != op_type)
}

enum Pattern {
    Ranked(TensorType),
    /// `tensor<*xf32>`. All of these in a signature have one shape.
    AnyShape(DType),
}

impl Pattern {
    fn of(ty: Type) -> Result<Self> {
        let text = ty.to_string();
        if let Some(element) = text.strip_prefix("tensor<*x").and_then(|rest| rest.strip_suffix('>')) {
            return Ok(Self::AnyShape(Type::parse(ty.context(), element)?.to_dtype()?));
        }
        let ty = ty.to_tensor_type()?;
        ensure!(ty.layout == Layout::RowMajor, "{ty} is not row-major");
        Ok(Self::Ranked(ty))
    }
}

pub struct Signature<'ir> {
    function: func::Func<'ir>,
    inputs: Vec<Pattern>,
    results: Vec<Pattern>,
    /// What a kernel of `tile` ops takes behind its tensors.
    pub tile_workspace_bytes: usize,
}

/// A signature as one node uses it.
#[derive(Default)]
pub struct Instance {
    sizes: HashMap<String, Dim>,
    any_shape: Option<Vec<Dim>>,
    pub results: Vec<TensorType>,
}

impl<'ir> Signature<'ir> {
    pub fn of(function: func::Func<'ir>) -> Result<Self> {
        Self::read(function).with_context(|| format!("{}: @{}", function.describe(), function.sym_name()))
    }

    fn read(function: func::Func<'ir>) -> Result<Self> {
        ensure!(function.body().blocks().len() == 1, "it needs a body of one block");
        let (is_ascend, is_tile) = (ge_ascend::is_kernel(function), ge_tile::is_kernel(function));
        let attribute = if is_tile { ge_tile::SIGNATURE } else { ge_ascend::SIGNATURE };
        let ty = if is_ascend || is_tile {
            function.attribute(attribute)?
        } else {
            Some(function.function_type())
        };
        let (inputs, results) = ty.and_then(Type::signature).with_context(|| {
            format!("it does not say what tensors it takes\n  help: add {attribute} = (tensor<*xf32>) -> tensor<*xf32>")
        })?;
        ensure!(!results.is_empty(), "it has no result");
        let tensors = inputs.len() + results.len();
        if is_ascend {
            ge_ascend::check_custom_kernel(function, tensors)?;
        }
        let tile_workspace_bytes = if is_tile { ge_tile::check_template(function, tensors)? } else { 0 };
        let patterns = |types: Vec<Type>| types.into_iter().map(Pattern::of).try_collect();
        Ok(Self { function, inputs: patterns(inputs)?, results: patterns(results)?, tile_workspace_bytes })
    }

    pub fn apply(&self, inputs: &[TensorType]) -> Result<Instance> {
        let name = || format!("@{} ({})", self.function.sym_name(), self.function.describe());
        let (wanted, given) = (self.inputs.len(), inputs.len());
        ensure!(wanted == given, "{} takes {wanted} inputs, not {given}", name());
        let mut instance = Instance::default();
        self.inputs.iter().zip(inputs).for_each(|(pattern, input)| instance.learn(pattern, input));
        for (index, (pattern, input)) in self.inputs.iter().zip(inputs).enumerate() {
            let expected = instance.instantiate(pattern).with_context(name)?;
            ensure!(
                (expected.dtype, &expected.shape) == (input.dtype, &input.shape),
                "{} takes {expected} as input {index}, not {input}\n  help: a size that may vary is `?`, with a name in `symbols`",
                name()
            );
        }
        self.inputs.iter().try_for_each(|pattern| instance.check_ranges(pattern)).with_context(name)?;
        let results = self.results.iter().map(|pattern| instance.instantiate(pattern));
        instance.results = results.collect::<Result<_>>().with_context(name)?;
        Ok(instance)
    }
}

impl Instance {
    fn learn(&mut self, pattern: &Pattern, input: &TensorType) {
        match pattern {
            Pattern::AnyShape(_) => drop(self.any_shape.get_or_insert_with(|| input.shape.clone())),
            Pattern::Ranked(ty) => {
                for (axis, dim) in ty.shape.iter().enumerate() {
                    if let Some(symbol) = dim.as_symbol() {
                        // If the rank is wrong, the symbol stands for itself in the message.
                        let size = input.shape.get(axis).unwrap_or(dim);
                        self.sizes.entry(symbol.name.to_string()).or_insert_with(|| size.clone());
                    }
                }
            }
        }
    }

    /// A kernel may rely on a range, for instance to fit a row into UB.
    fn check_ranges(&self, pattern: &Pattern) -> Result<()> {
        let Pattern::Ranked(ty) = pattern else { return Ok(()) };
        for symbol in ty.symbols() {
            let (Symbol { name, min, max }, size) = (&symbol, self.size(&symbol.clone().into()));
            let is_outside = size.always_lt(*min) || Dim::int(*max).always_lt(&size);
            ensure!(!is_outside, "`{name}` is {size}, outside its range {min}~{max}");
        }
        Ok(())
    }

    fn instantiate(&self, pattern: &Pattern) -> Result<TensorType> {
        match (pattern, &self.any_shape) {
            (Pattern::Ranked(ty), _) => self.ty(ty),
            (Pattern::AnyShape(dtype), Some(shape)) => Ok(TensorType::new(*dtype, shape.clone())),
            (Pattern::AnyShape(_), None) => bail!("a result has any shape, but no input does"),
        }
    }

    /// A type of the function, with the node's sizes.
    pub fn ty(&self, ty: &TensorType) -> Result<TensorType> {
        if let Some(unknown) = ty.symbols().into_iter().find(|symbol| !self.sizes.contains_key(&*symbol.name))
        {
            bail!("no input gives the size `{}`", unknown.name);
        }
        Ok(TensorType::new(ty.dtype, ty.shape.iter().map(|dim| self.size(dim))))
    }

    pub fn size(&self, dim: &Dim) -> Dim {
        dim.substitute_with(&|symbol| self.sizes.get(&*symbol.name).cloned())
    }
}
