//! What a framework's op asks of sizes, beyond the shape rules of the primitives that it becomes.

use anyhow::{Result, ensure};
use ge_ops::{Predicate, Requirement};
use ge_tensor::{DType, Dim, TensorType};

use super::{Definition, Draft};
use crate::diagnostics::misfit;

impl Draft {
    /// Fails if the two sizes can never compare so. If that depends on open sizes, a run checks it.
    pub fn require(&self, left: Dim, predicate: Predicate, right: Dim, complaint: String) -> Result<()> {
        let requirement = Requirement { predicate, pairs: vec![(left, right)], complaint };
        ensure!(requirement.may_hold(), misfit(requirement.complaint));
        if !requirement.always_holds() {
            self.add(TensorType::scalar(DType::Bool), Definition::Requirement(requirement))?;
        }
        Ok(())
    }
}
