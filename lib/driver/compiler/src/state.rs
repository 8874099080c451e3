//! `--state`: pairs inputs with the outputs that replace them, and gives each open size a range.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::func::Func;
use ge_ir::{Builder, Module};
use ge_model::{Body, Model, Port, State};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Symbol, Tensor};
use itertools::Itertools;

use crate::equal_sizes::equal_sizes;
use crate::{CompileOptions, Precision, ports};

/// The input's and the output's of each entry.
pub fn patterns(options: &CompileOptions) -> Result<Vec<[&str; 2]>> {
    let entry = |entry| {
        let sides = str::split(entry, '=').map(str::trim).collect_array::<2>();
        let stars = |sides: &[&str; 2]| sides.map(|side| side.matches('*').count());
        sides.filter(|sides| !sides.contains(&"") && matches!(stars(sides), [0, 0] | [1, 1])).with_context(|| {
            format!("--state: \"{entry}\" is not INPUT=OUTPUT\n  help: write \"h=h_next\", or \"past.*=present.*\" with one * on each side")
        })
    };
    let patterns: Vec<_> = crate::options::list(options.state.as_deref()).map(entry).try_collect()?;
    ensure!(
        options.state.is_none() || !patterns.is_empty(),
        "--state names nothing\n  help: write \"past.*=present.*\""
    );
    Ok(patterns)
}

/// The numbers of each state's input and output.
fn pairs(options: &CompileOptions, inputs: &[Port], outputs: &[Port]) -> Result<Vec<[usize; 2]>> {
    let names = |ports: &[Port]| ports.iter().map(|port| &port.name).take(20).join(", ");
    let mut pairs = Vec::new();
    for [input, output] in patterns(options)? {
        let partner = |port: &Port| match input.split_once('*') {
            Some((start, end)) => {
                Some(output.replace('*', port.name.strip_prefix(start)?.strip_suffix(end)?))
            }
            None => (port.name == input).then(|| output.to_owned()),
        };
        let found =
            inputs.iter().enumerate().filter_map(|(index, port)| Some((index, partner(port)?))).collect_vec();
        ensure!(
            !found.is_empty(),
            "--state: no input is called \"{input}\"\n  help: the inputs are {}",
            names(inputs)
        );
        for (index, name) in found {
            let (own, next) = (&inputs[index], outputs.iter().position(|port| port.name == name));
            let next = next.with_context(|| {
                format!(
                    "--state: input \"{}\" needs an output \"{name}\"\n  help: the outputs are {}",
                    own.name,
                    names(outputs)
                )
            })?;
            let (from, to) = (&own.ty, &outputs[next].ty);
            ensure!(
                (from.dtype, from.rank()) == (to.dtype, to.rank()),
                "--state: input \"{}\" is {from}, so it cannot take output \"{name}\", which is {to}",
                own.name
            );
            pairs.push([index, next]);
        }
    }
    for (side, ports) in [inputs, outputs].into_iter().enumerate() {
        if let Some(twice) = pairs.iter().map(|pair| pair[side]).duplicates().next() {
            bail!("--state names \"{}\" twice", ports[twice].name);
        }
    }
    Ok(pairs)
}

/// Makes the states `@main`'s last arguments and results, with ranges for all sizes.
pub fn prepare(module: &Module, options: &CompileOptions) -> Result<Vec<State>> {
    let main = module.main()?;
    let pairs = pairs(options, &ports::inputs(main)?, &ports::outputs(main)?)?;
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let main = with_state_last(main, &pairs, options.precision.unwrap_or_default())?;
    let ports = || {
        let [inputs, outputs] = [ports::inputs(main)?, ports::outputs(main)?]
            .map(|ports| ports[ports.len() - pairs.len()..].to_vec());
        anyhow::Ok(inputs.into_iter().zip(outputs).collect_vec())
    };
    // An axis such as a head's depth is open in some exports, and the ops that read it say what it is.
    let known = equal_sizes(main, &BTreeSet::new())?
        .into_iter()
        .filter(|(_, size)| size.as_int().is_some())
        .collect::<BTreeMap<_, _>>();
    ge_graph::substitute_symbols(module, &|symbol| known.get(symbol).cloned())?;
    let ranges = ranges(&ports()?, &ports::inputs(main)?, options.state_length)?;
    ge_graph::substitute_symbols(module, &|symbol| ranges.get(symbol).cloned())?;
    let state = |(input, output): (Port, Port)| {
        Ok(State { growing_axis: growing_axis(&input, &output)?, input, output, initial: None })
    };
    ports()?.into_iter().map(state).collect()
}

fn growing_axis(input: &Port, output: &Port) -> Result<Option<usize>> {
    let differing = input.ty.shape.iter().zip(&output.ty.shape).positions(|(before, after)| before != after);
    match differing.collect_vec()[..] {
        [] => Ok(None),
        [axis] if input.ty.shape[axis].as_symbol().is_some() => Ok(Some(axis)),
        _ => bail!(
            "--state: input \"{}\" is {} and output \"{}\" is {}, but a state may grow along only one axis, which must be open\n  \
             help: give its shape with --input-shape, with -1 where it grows",
            input.name,
            input.ty,
            output.name,
            output.ty
        ),
    }
}

/// A state grows from empty to the `length`. An open batch is 1, and any other open size is a sequence's.
fn ranges(states: &[(Port, Port)], inputs: &[Port], length: Option<u32>) -> Result<BTreeMap<Symbol, Dim>> {
    let up_to_length = |symbol: &Symbol, least: i64, port: &Port| {
        let most = length.map(i64::from).or(symbol.is_bounded().then_some(symbol.max)).with_context(|| {
            format!("--state: input \"{}\" is {}, and {} has no upper end\n  help: give one with --state-length", port.name, port.ty, symbol.name)
        })?;
        anyhow::Ok(Dim::ranged(&symbol.name, least.min(most), most))
    };
    let mut ranges = BTreeMap::new();
    for (input, output) in states {
        let differing = input.ty.shape.iter().zip(&output.ty.shape).filter(|(before, after)| before != after);
        // The last, since a batch may also go by two names.
        if let Some(symbol) = differing.filter_map(|(before, _)| before.as_symbol()).next_back() {
            ranges.insert(symbol.clone(), up_to_length(symbol, 0, input)?);
        }
    }
    let batches =
        inputs.iter().filter(|port| port.ty.rank() > 1).filter_map(|port| port.ty.shape[0].as_symbol());
    let sizes = states.iter().flat_map(|(input, output)| input.ty.shape.iter().zip(&output.ty.shape));
    let growths: BTreeSet<_> = sizes
        .filter(|(_, after)| after.as_symbol().is_none())
        .flat_map(|(before, after)| (after - before).symbols())
        .collect();
    for symbol in batches.filter(|symbol| !symbol.is_bounded() && !growths.contains(symbol)) {
        ranges.entry(symbol.clone()).or_insert(Dim::ONE);
    }
    for (port, symbol) in
        inputs.iter().flat_map(|port| port.ty.symbols().into_iter().map(move |symbol| (port, symbol)))
    {
        if !symbol.is_bounded() && !ranges.contains_key(&symbol) {
            ranges.insert(symbol.clone(), up_to_length(&symbol, symbol.min.max(1), port)?);
        }
    }
    Ok(ranges)
}

/// Under mixed precision a state is kept in 16 bits, with casts that later passes cancel.
fn with_state_last<'ir>(main: Func<'ir>, pairs: &[[usize; 2]], precision: Precision) -> Result<Func<'ir>> {
    let (inputs, outputs) = (ports::inputs(main)?, ports::outputs(main)?);
    let order = |side: usize, count: usize| {
        let last = pairs.iter().map(move |pair| pair[side]);
        (0..count).filter(|index| !last.clone().contains(index)).chain(last.clone()).collect_vec()
    };
    let (arguments, results) = (order(0, inputs.len()), order(1, outputs.len()));
    let narrow = |port: &Port, position: usize, count: usize| match precision {
        _ if position < count - pairs.len() || port.ty.dtype != DType::F32 => port.ty.dtype,
        Precision::Origin => DType::F32,
        Precision::Fp16 => DType::F16,
        Precision::Bf16 => DType::Bf16,
    };

    let b = Builder::before(main).located(main.location());
    let typed = |(position, &index): (usize, &usize)| {
        b.tensor_type(&inputs[index].ty.with_dtype(narrow(&inputs[index], position, inputs.len())))
    };
    let new = Func::create(&b, main.sym_name(), &arguments.iter().enumerate().map(typed).collect_vec());
    let inside = Builder::at_end(new.entry());
    let converted = |value, dtype| {
        if GraphValue::dtype(value) == dtype { Ok(value) } else { inside.push(Op::Cast(dtype), &[value]) }
    };
    for (argument, &index) in new.entry().arguments().into_iter().zip(&arguments) {
        main.entry().argument(index).replace_all_uses_with(converted(argument, inputs[index].ty.dtype)?);
    }
    let returned = main.returned();
    main.entry().ops().into_iter().dropping_back(1).for_each(|op| inside.move_op(op));
    let result = |(position, &index): (usize, &usize)| {
        converted(returned[index], narrow(&outputs[index], position, outputs.len()))
    };
    let values: Vec<_> = results.iter().enumerate().map(result).try_collect()?;
    ensure!(
        ge_graph::result_ranks(main)?.is_empty(),
        "--state: a run decides the rank of an output\n  help: fix that size with --input-shape"
    );
    main.erase();
    new.finish(&values);
    new.set_argument_names(arguments.iter().map(|&index| &inputs[index].name));
    new.set_result_names(results.iter().map(|&index| &outputs[index].name));
    Ok(new)
}

pub fn set_initial(model: &mut Model, constants: &BTreeMap<String, Tensor>) {
    let Body::Ranged(ranged) = &mut model.body else { return };
    for state in &mut ranged.state {
        let given = constants.get(&state.input.name).map(|tensor| tensor.cast(state.input.ty.dtype));
        state.initial = given.filter(|tensor| {
            tensor.ty() == state.input.ty && tensor.stored_bytes().iter().any(|&byte| byte != 0)
        });
    }
}
