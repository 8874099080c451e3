//! Makes a whole model out of a plain [`Computation`].

use anyhow::Result;
use ge_ir::func::Func;
use ge_ir::{Builder, Location, Module, Registry};
use ge_ops::Computation;
use ge_tensor::Tensor;

use crate::GraphBuilder;

/// A module whose `@main` is the computation. The inputs for which `constant` gives a tensor become
/// constants. The others are named `x0`, `x1` and so on, the outputs `y0`, and the nodes `n0`.
pub fn model_of(
    registry: &Registry,
    computation: &Computation,
    constant: impl Fn(usize) -> Option<Tensor>,
) -> Result<Module> {
    let module = Module::new(registry);
    let main = Func::create(&Builder::at_end(module.body()), "main", &[]);
    let b = Builder::at_end(main.entry());
    let mut values = Vec::new();
    for (index, ty) in computation.inputs.iter().enumerate() {
        values.push(
            constant(index)
                .map_or_else(|| main.entry().add_argument(b.tensor_type(ty)), |tensor| b.constant(&tensor)),
        );
    }
    for (index, node) in computation.nodes.iter().enumerate() {
        let named = b.located(Location::source(b.context(), &format!("n{index}"), node.op.name()));
        let inputs: Vec<_> = node.inputs.iter().map(|input| values[input.0]).collect();
        values.push(match node.op {
            ge_ops::Op::Splat(value) => b.splat(value, &node.ty),
            _ => named.push_typed(node.op.clone(), &inputs, &node.ty)?,
        });
    }
    main.finish(&computation.outputs.iter().map(|output| values[output.0]).collect::<Vec<_>>());
    main.set_argument_names((0..main.entry().argument_count()).map(|index| format!("x{index}")));
    main.set_result_names((0..computation.outputs.len()).map(|index| format!("y{index}")));
    Ok(module)
}
