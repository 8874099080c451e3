//! A module as a model: its entry function, with the inputs and outputs that the options ask for.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use ge_files::did_you_mean;
use ge_ir::func::Func;
use ge_ir::{Block, Module, Operation, Symbol, Value};
use ge_tensor::Dim;
use itertools::Itertools;

use super::scope::Scope;
use super::{liveness, names, table, types};
use crate::diagnostics::{Unsupported, blame_input_shapes};
use crate::draft::Draft;
use crate::signature::{DeclaredInput, DeclaredSize, declare_inputs};
use crate::{ImportOptions, emit};

/// What all scopes of one import share.
pub struct Program<'a> {
    pub draft: &'a Draft,
    pub options: &'a ImportOptions<'a>,
    functions: &'a HashMap<&'a str, Func<'a>>,
    /// The number of each op among the emitter's origins.
    pub origins: &'a HashMap<Operation<'a>, usize>,
    /// Pairs of sizes that every run needs to be equal.
    pub equal_sizes: RefCell<Vec<(Dim, Dim)>>,
}

impl<'a> Program<'a> {
    /// The body of the function that the op calls.
    pub fn callee(&self, op: Operation<'a>) -> Result<Block<'a>> {
        callee(self.functions, op)?.context("it names no function")
    }
}

fn callee<'a>(functions: &HashMap<&str, Func<'a>>, op: Operation<'a>) -> Result<Option<Block<'a>>> {
    let Some(Symbol(name)) = op.attribute::<Symbol<&str>>("callee")?.or(op.attribute("decomposition")?)
    else {
        return Ok(None);
    };
    let function = functions.get(name).filter(|function| !function.body().is_empty());
    Ok(Some(
        function.with_context(|| format!("@{name} has no body\n  help: define it in the module"))?.entry(),
    ))
}

pub fn convert(module: &Module, options: &ImportOptions, source_nodes: usize) -> Result<()> {
    let (main, old) = (module.main()?, module.body().ops());
    let functions = module.functions().into_iter().map(|function| (function.sym_name(), function)).collect();
    let ops = module.operation().descendants::<Operation>();
    let origins = ops.iter().copied().zip(0..).collect();
    let (output_names, outputs): (Vec<_>, Vec<_>) = outputs(main, options)?.into_iter().unzip();
    refuse_unsupported(&functions, main.entry(), &outputs)?;

    // A `?` has no name, so the sizes that must agree show only in the ops. The next try declares that.
    let mut inputs = inputs(main)?;
    loop {
        let draft = Draft::default();
        let equal_sizes = RefCell::default();
        let program =
            Program { draft: &draft, options, functions: &functions, origins: &origins, equal_sizes };
        let arguments = declare_inputs(&draft, &inputs, options)?;
        let bindings = main.entry().arguments().into_iter().zip(arguments).collect_vec();
        let results = Scope::new(&program).evaluate(main.entry(), &bindings, &outputs);
        if settle_sizes(&mut inputs, program.equal_sizes.take()) {
            continue;
        }
        let results = results.map_err(|error| blame_input_shapes(error, options))?;
        let outputs = output_names.into_iter().zip(results.iter().map(|result| result.id())).collect_vec();
        let locations = ops.iter().map(|op| op.location()).collect_vec();
        emit::emit_function(module, main.sym_name(), &draft, &outputs, source_nodes, &locations)?;
        old.into_iter().for_each(Operation::erase);
        return Ok(());
    }
}

fn inputs(main: Func) -> Result<Vec<DeclaredInput>> {
    let input = |(index, argument): (usize, Value)| {
        let name = main.argument_name(index).map_or_else(|| format!("input_{index}"), String::from);
        let dtype = types::dtype(argument.ty()).with_context(|| format!("input {name:?}"));
        let size = |(axis, size): (usize, Option<usize>)| {
            size.map_or_else(|| DeclaredSize::Named(format!("{name}.{axis}")), DeclaredSize::Fixed)
        };
        let shape = Some(types::sizes(argument.ty()).into_iter().enumerate().map(size).collect());
        Ok(DeclaredInput {
            dtype: dtype.map_err(|error| names::at_line(*main, error))?,
            name,
            alias: None,
            shape,
        })
    };
    main.entry().arguments().into_iter().enumerate().map(input).collect()
}

/// Of two input sizes that are equal, the later takes the earlier's name, or an open one the fixed one's value.
/// True if that changed anything.
fn settle_sizes(inputs: &mut [DeclaredInput], equal_sizes: Vec<(Dim, Dim)>) -> bool {
    let mut sizes = inputs.iter_mut().flat_map(|input| input.shape.iter_mut().flatten()).collect_vec();
    let original = sizes.iter().map(|size| (**size).clone()).collect_vec();
    let place = |size: &Dim| {
        let name = DeclaredSize::Named(size.as_symbol()?.name.to_string());
        original.iter().position(|declared| *declared == name)
    };
    for (a, b) in equal_sizes {
        let (kept, dropped) = match (place(&a), place(&b), a.as_fixed().or(b.as_fixed())) {
            (Some(a), Some(b), _) => (sizes[a.min(b)].clone(), sizes[a.max(b)].clone()),
            (Some(open), _, Some(size)) | (_, Some(open), Some(size)) => {
                (DeclaredSize::Fixed(size), sizes[open].clone())
            }
            _ => continue,
        };
        if matches!(dropped, DeclaredSize::Named(_)) {
            sizes.iter_mut().filter(|size| ***size == dropped).for_each(|size| size.clone_from(&kept));
        }
    }
    !sizes.iter().map(|size| &**size).eq(&original)
}

fn outputs<'ir>(main: Func<'ir>, options: &ImportOptions) -> Result<Vec<(String, Value<'ir>)>> {
    let has_one_block = main.body().blocks().len() == 1;
    ensure!(
        has_one_block,
        "@{} has several blocks\n  help: write branches and loops in scf",
        main.sym_name()
    );
    let name = |index| main.result_name(index).map_or_else(|| format!("output_{index}"), String::from);
    let own =
        main.returned().into_iter().enumerate().map(|(index, value)| (name(index), value)).collect_vec();
    if options.out_nodes.is_empty() {
        return Ok(own);
    }
    let ops = main.entry().ops();
    let result = |node: &str, index: usize| {
        let mut of_node = ops.iter().rev().filter(|&&op| names::node_of(op).0 == node);
        of_node.find_map(|op| op.results().get(index).copied())
    };
    let chosen = |name: &String| {
        let numbered = || name.rsplit_once(':').and_then(|(node, index)| result(node, index.parse().ok()?));
        let output = own.iter().find(|(own, _)| own == name).map(|&(_, value)| value);
        let value = output.or_else(|| result(name, 0)).or_else(numbered).with_context(|| {
            let help = did_you_mean(name, ops.iter().map(|&op| names::node_of(op).0));
            format!("--out-nodes names {name:?}, which is no node of @{}{help}", main.sym_name())
        })?;
        Ok((name.clone(), value))
    };
    options.out_nodes.iter().map(chosen).collect()
}

/// One error for all kinds of op that are needed and have no importer, at the line of the first.
fn refuse_unsupported<'ir>(
    functions: &HashMap<&str, Func<'ir>>,
    entry: Block<'ir>,
    outputs: &[Value<'ir>],
) -> Result<()> {
    let (mut unsupported, mut first) = (Unsupported::default(), None);
    let (mut pending, mut seen) = (vec![(entry, outputs.to_vec())], HashSet::from([entry]));
    while let Some((block, roots)) = pending.pop() {
        for op in liveness::needed(block, &roots, &[]).0 {
            if table::find(op).is_none() {
                unsupported.add(op.name().to_owned(), names::node_of(op).0, None);
                first.get_or_insert(op);
                continue;
            }
            let called = callee(functions, op).map_err(|error| names::blame(op, error, &[]))?;
            let blocks = op.blocks().into_iter().chain(called).filter(|&block| seen.insert(block));
            pending.extend(blocks.map(|block| (block, liveness::yielded(block))));
        }
    }
    let help =
        "write them with the ops of docs/supported-ops.md, or end the model before them with --out-nodes";
    unsupported
        .refuse_with(help)
        .map_err(|error| first.into_iter().fold(error, |error, op| names::at_line(op, error)))
}
