//! Ops that are implemented in Python. `ge_npu._ops.Host` is the other side.

use anyhow::Result;
use ge_import::{CustomOp, CustomOps};
use ge_runtime::HostOps;
use ge_tensor::{Dim, Tensor, TensorType};
use pyo3::prelude::*;

use crate::arrays::{self, Incoming};

/// An element type's name, and each size as text, since it may be an expression.
pub type Spec = (String, Vec<String>);

pub fn to_spec(ty: &TensorType) -> Spec {
    (ty.dtype.to_string(), ty.shape.iter().map(|dim| format!("{dim:#}")).collect())
}

fn from_spec((dtype, shape): Spec) -> Result<TensorType> {
    let shape: Vec<Dim> = shape.iter().map(|size| size.parse()).collect::<Result<_>>()?;
    Ok(TensorType::new(arrays::dtype(&dtype)?, shape))
}

pub struct Host(pub Py<PyAny>);

impl CustomOps for Host {
    fn provides(&self, domain: &str, op_type: &str) -> bool {
        Python::attach(|py| self.0.call_method1(py, "provides", (domain, op_type))?.is_truthy(py))
            .unwrap_or(false)
    }

    fn result_types(&self, op: &CustomOp, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let (settings, inputs) = (serde_json::to_string(&op.attributes)?, inputs.iter().map(to_spec));
        let arguments = (&op.domain, &op.op_type, settings, inputs.collect::<Vec<_>>());
        let specs: Vec<Spec> = Python::attach(|py| self.0.call_method1(py, "infer", arguments)?.extract(py))?;
        specs.into_iter().map(from_spec).collect()
    }
}

impl HostOps for Host {
    fn call(&self, op: &ge_model::CustomOp, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let results: Vec<Incoming> = Python::attach(|py| {
            let inputs: Vec<_> = inputs.iter().map(|input| arrays::from_tensor(py, input)).collect();
            self.0.call_method1(py, "call", (&op.domain, &op.op_type, &op.settings, inputs))?.extract(py)
        })?;
        results.into_iter().map(arrays::to_tensor).collect()
    }
}
