//! Keeps the work that depends on an input whose value the model was specialised on.
//!
//! With its length taken from the given array, a Range is a constant, and folding would do all the
//! work behind it at compile time. So such a result is made to read an input again.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use ge_graph::{GraphBuilder, GraphValue};
use ge_ir::Builder;
use ge_ops::{Op, Predicate};
use ge_tensor::{DType, Dim};

use crate::draft::{Definition, Value, ValueId};

/// The results of specialised nodes that no longer depend on any input, each with an input to read.
pub fn detached_results(values: &[Value], outputs: &[ValueId]) -> HashMap<ValueId, ValueId> {
    let node = |value: &Value| value.source.as_ref().map(Rc::as_ptr);
    let mut results: HashSet<_> = outputs.iter().copied().collect();
    for value in values {
        let operands = match &value.definition {
            Definition::Op(_, operands) => &operands[..],
            Definition::Result { call, index: 0 } => &call.operands[..],
            _ => &[],
        };
        results.extend(operands.iter().filter(|operand| node(&values[operand.0]) != node(value)));
    }
    let (mut detached, mut varies) = (HashMap::new(), Vec::<bool>::new());
    for (index, value) in values.iter().enumerate() {
        varies.push(match (&value.definition, value.decided_by) {
            (Definition::Op(_, operands), _) if operands.iter().any(|operand| varies[operand.0]) => true,
            (Definition::Op(..), Some(input)) if results.contains(&ValueId(index)) => {
                detached.insert(ValueId(index), input);
                true
            }
            (
                Definition::Op(..)
                | Definition::Constant(_)
                | Definition::List(_)
                | Definition::Requirement(_),
                _,
            ) => false,
            (Definition::Input { .. } | Definition::Argument | Definition::Result { .. }, _) => true,
        });
    }
    detached
}

/// The same numbers as `value`, chosen by a test of `input` that no value and no rounding can pass.
pub fn attach<'ir>(
    b: &Builder<'ir>,
    value: ge_ir::Value<'ir>,
    input: ge_ir::Value<'ir>,
) -> Result<ge_ir::Value<'ir>> {
    let elements = b.reshape(input, &[input.tensor().elements()])?;
    let ones = vec![Dim::int(1); value.shape().len()];
    let first = b.cast(b.reshape(b.slice(elements, 0, 0, 1)?, &ones)?, DType::F32)?;
    let never = b.push(Op::Compare(Predicate::Lt), &[first, first])?;
    b.push(Op::Select, &[never, b.cast(never, value.dtype())?, value])
}
