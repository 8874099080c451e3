//! Writes the values of a draft that its outputs need as `graph` IR.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use ge_graph::{Custom, GraphBuilder, If, Require, While, Yield};
use ge_ir::func::Func;
use ge_ir::{Builder, Location, Module, Operation, Region, Registry, Type};
use ge_ops::{Requirement, SEED_INPUT};

use crate::draft::{BlockId, Body, Call, CallKind, Definition, Draft, Source, Value, ValueId, refuse_lists};
use crate::given;

/// The module attribute that counts the nodes of the source model's top-level graph.
pub const SOURCE_NODES: &str = "ge.source_nodes";

pub fn emit(
    registry: &Registry,
    draft: &Draft,
    outputs: &[(String, ValueId)],
    source_nodes: usize,
) -> Result<Module> {
    let module = Module::new(registry);
    emit_function(&module, "main", draft, outputs, source_nodes, &[])?;
    Ok(module)
}

/// Adds the model to a module. `origins` are the locations that the draft's sources refer to.
pub fn emit_function<'ir>(
    module: &'ir Module,
    name: &str,
    draft: &Draft,
    outputs: &[(String, ValueId)],
    source_nodes: usize,
    origins: &[Location<'ir>],
) -> Result<()> {
    for (name, id) in outputs {
        refuse_lists(&[draft.expr(*id)]).with_context(|| format!("output {name:?}"))?;
    }
    module.operation().set_attribute(SOURCE_NODES, source_nodes as i64);
    let values = draft.values();
    let output_ids: Vec<_> = outputs.iter().map(|(_, id)| *id).collect();
    let mut emitter = Emitter {
        values: &values,
        origins,
        detached: given::detached_results(&values, &output_ids),
        blocks: by_block(&values),
        is_needed: needed(&values, &output_ids),
        emitted: HashMap::new(),
    };

    let builder = Builder::at_end(module.body());
    let input = |(index, value): (usize, &Value)| match &value.definition {
        Definition::Input { name, .. } if name == SEED_INPUT && !emitter.is_needed[index] => None,
        Definition::Input { name, .. } => Some((ValueId(index), name.clone())),
        _ => None,
    };
    let (ids, names): (Vec<_>, Vec<_>) = values.iter().enumerate().filter_map(input).unzip();
    let main = Func::create(&builder, name, &emitter.types(&builder, &ids));
    emitter.emitted.extend(ids.into_iter().zip(main.entry().arguments()));
    emitter.fill(&builder.inside(main.entry()), BlockId::MAIN)?;
    main.finish(&emitter.operands(&output_ids));
    main.set_argument_names(names);
    main.set_result_names(outputs.iter().map(|(name, _)| name));
    if output_ids.iter().any(|id| values[id.0].rank.is_some()) {
        ge_graph::set_result_ranks(main, output_ids.iter().map(|&id| draft.expr(id).rank_in_run()).collect());
    }
    Ok(())
}

/// Whether the outputs need each value. Ops that define a symbol or check something always are.
fn needed(values: &[Value], outputs: &[ValueId]) -> Vec<bool> {
    let mut is_needed = vec![false; values.len()];
    let need = |ids: &[ValueId], is_needed: &mut [bool]| ids.iter().for_each(|id| is_needed[id.0] = true);
    need(outputs, &mut is_needed);
    for (id, value) in values.iter().enumerate().rev() {
        match &value.definition {
            Definition::Op(op, operands) if is_needed[id] || op.defined_symbol().is_some() => {
                is_needed[id] = true;
                need(operands, &mut is_needed);
            }
            Definition::Result { index: index @ 1.., .. } if is_needed[id] => is_needed[id - index] = true,
            Definition::Result { call, index: 0 } if is_needed[id] || call.has_effect => {
                is_needed[id] = true;
                need(&call.operands, &mut is_needed);
                call.kind.bodies().iter().for_each(|body| need(&body.results, &mut is_needed));
            }
            _ => {}
        }
    }
    is_needed
}

fn by_block(values: &[Value]) -> HashMap<BlockId, Vec<ValueId>> {
    let mut blocks: HashMap<_, Vec<_>> = HashMap::new();
    for (id, value) in values.iter().enumerate() {
        blocks.entry(value.block).or_default().push(ValueId(id));
    }
    blocks
}

struct Emitter<'a, 'ir> {
    values: &'a [Value],
    origins: &'a [Location<'ir>],
    blocks: HashMap<BlockId, Vec<ValueId>>,
    detached: HashMap<ValueId, ValueId>,
    is_needed: Vec<bool>,
    emitted: HashMap<ValueId, ge_ir::Value<'ir>>,
}

impl<'ir> Emitter<'_, 'ir> {
    fn operands(&self, ids: &[ValueId]) -> Vec<ge_ir::Value<'ir>> {
        ids.iter().map(|id| self.emitted[id]).collect()
    }

    fn types(&self, builder: &Builder<'ir>, ids: &[ValueId]) -> Vec<Type<'ir>> {
        ids.iter().map(|id| builder.tensor_type(&self.values[id.0].ty)).collect()
    }

    /// An op that is left out must still suit its operands, as it has to with fixed sizes.
    fn requirements_without_op(&self, id: ValueId) -> Result<Vec<Requirement>> {
        let Value { definition, ty, .. } = &self.values[id.0];
        match definition {
            Definition::Requirement(requirement) => Ok(vec![requirement.clone()]),
            Definition::Op(op, operands) if !self.is_needed[id.0] => {
                op.requirements(&operands.iter().map(|id| &self.values[id.0].ty).collect::<Vec<_>>(), ty)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn fill(&mut self, builder: &Builder<'ir>, block: BlockId) -> Result<()> {
        let context = builder.context();
        let mut conditions = HashSet::new();
        for id in self.blocks.remove(&block).unwrap_or_default() {
            let mut requirements = self.requirements_without_op(id)?;
            requirements
                .retain(|requirement| conditions.insert((requirement.predicate, requirement.pairs.clone())));
            if !self.is_needed[id.0] && requirements.is_empty() {
                continue;
            }
            let Value { ty, definition, source, tensor, .. } = &self.values[id.0];
            let builder = builder.located(match (source.as_deref(), tensor) {
                (Some(&Source { origin: Some(origin), .. }), _) => self.origins[origin],
                (Some(source), Some(tensor)) => {
                    Location::source_of_tensor(context, &source.name, &source.op_type, tensor)
                }
                (Some(source), None) => Location::source(context, &source.name, &source.op_type),
                (None, _) => Location::unknown(context),
            });
            for requirement in &requirements {
                Require::insert(&builder, requirement);
                if let Some(source) = source.as_ref().filter(|_| !requirement.may_hold()) {
                    tracing::warn!("node {:?} will fail if {}", source.name, requirement.complaint);
                }
            }
            let value = match definition {
                _ if !self.is_needed[id.0] => continue,
                Definition::Constant(tensor) => builder.constant(tensor),
                Definition::Op(ge_ops::Op::Splat(value), _) => builder.splat(*value, ty),
                Definition::Op(op, operands) => {
                    builder.push_typed(op.clone(), &self.operands(operands), ty)?
                }
                Definition::Result { call, index: 0 } => {
                    let ids: Vec<_> = (id.0..id.0 + call.result_count).map(ValueId).collect();
                    let op = self.call(&builder, call, &self.types(&builder, &ids))?;
                    self.emitted.extend(ids.into_iter().zip(op.results()));
                    continue;
                }
                Definition::Input { .. }
                | Definition::Argument
                | Definition::List(_)
                | Definition::Requirement(_)
                | Definition::Result { .. } => continue,
            };
            let attached =
                self.detached.get(&id).map(|input| given::attach(&builder, value, self.emitted[input]));
            self.emitted.insert(id, attached.unwrap_or(Ok(value))?);
        }
        Ok(())
    }

    fn call(&mut self, builder: &Builder<'ir>, call: &Call, types: &[Type<'ir>]) -> Result<Operation<'ir>> {
        let operands = self.operands(&call.operands);
        match &call.kind {
            CallKind::If([then_body, else_body]) => {
                let op = If::build(builder, types, operands[0]);
                self.region(builder, op.then_region(), then_body)?;
                self.region(builder, op.else_region(), else_body)?;
                Ok(*op)
            }
            CallKind::While(body) => {
                let op = While::build(builder, types, &operands);
                self.region(builder, op.body(), body)?;
                Ok(*op)
            }
            CallKind::Custom(custom) => {
                let op = Custom::build(builder, types, &custom.op_type, &operands);
                op.set_domain(&custom.domain).set_settings(&serde_json::to_string(&custom.attributes)?);
                Ok(*op)
            }
        }
    }

    fn region(&mut self, builder: &Builder<'ir>, region: Region<'ir>, body: &Body) -> Result<()> {
        let block = region.add_block(&self.types(builder, &body.arguments));
        self.emitted.extend(body.arguments.iter().copied().zip(block.arguments()));
        let inside = builder.inside(block);
        self.fill(&inside, body.block)?;
        Yield::build(&inside, &self.operands(&body.results));
        Ok(())
    }
}
