//! A second back end: a compiled model as Triton kernels, and the Python that launches them.
//!
//! It keeps GE's kernels, their loop nests and the memory plan, and takes the place of all from the tile
//! level down. It uses only public items of the other crates, and no MLIR.
//!
//! ```text
//! region --loops--> affine nests --tiling--> extents --emit--> statements --kernels--> kernels.py
//! task list --launches--> model.py
//! ```

mod emit;
mod expected;
mod kernels;
mod launches;
mod layout;
mod loops;
mod python;
mod refusals;
mod tiling;
mod weights;

use std::collections::HashMap;

use anyhow::Result;
pub use expected::Expected;
use ge_model::Model;
use ge_ops::Computation;
use itertools::Itertools;

use crate::kernels::Kernels;
use crate::launches::Writer;
use crate::weights::Weights;

const MOST_NPU_PROGRAMS: usize = u16::MAX as usize;

/// A model's kernels and launches.
pub struct Export {
    target: String,
    kernels: Kernels,
    weights: Weights,
    model_py: String,
    warning: Option<String>,
}

impl Export {
    /// The file that tells an export's folder from any other.
    pub const SIGNATURES: &str = "kernels.json";

    /// Takes what `Compiler::compile_with_regions` gives. Refuses a model that needs more than kernels.
    pub fn new(model: &Model, regions: &[HashMap<String, Computation>]) -> Result<Self> {
        refusals::check(model, regions)?;
        let (mut kernels, mut weights) = (Kernels::default(), Weights::default());
        let (mut model_py, mut gears) = (include_str!("../templates/model.py").to_owned(), Vec::new());
        for (number, (executable, regions)) in model.executables().iter().zip(regions).enumerate() {
            let writer = Writer { executable, regions, kernels: &mut kernels, weights: &mut weights };
            let (function, gear) = writer.write(number, &model.inputs, &model.outputs)?;
            model_py += &format!("\n\n{function}");
            gears.push(gear);
        }
        model_py +=
            &format!("\n\nGEARS += [\n{}]\n", gears.iter().map(|gear| format!("    {gear},\n")).join(""));
        if kernels.most_programs() > MOST_NPU_PROGRAMS {
            model_py +=
                "\n# A kernel has more programs than an NPU can launch, so its cores must loop over them.\n";
            model_py += "os.environ.setdefault(\"TRITON_ALL_BLOCKS_PARALLEL\", \"1\")\n";
        }
        let warning = refusals::foreign_types(model, regions);
        Ok(Self { target: model.target.name.clone(), kernels, weights, model_py, warning })
    }

    /// Why it cannot run on an Ascend card, if that is known.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// How many distinct kernels it has.
    pub fn kernel_count(&self) -> usize {
        self.kernels.count()
    }

    /// The folder's files, by name. `expected` has a run for each gear, and `verify.py` allows `tolerance`.
    pub fn files(&self, expected: &[Expected], tolerance: f64) -> Result<Vec<(&'static str, Vec<u8>)>> {
        Ok(vec![
            ("README.md", include_str!("../templates/README.md").into()),
            ("kernels.py", self.kernels.to_python().into()),
            (Self::SIGNATURES, self.kernels.to_json().into()),
            ("model.py", self.model_py.clone().into()),
            ("weights.safetensors", self.weights.to_safetensors()?),
            ("verify.py", include_str!("../templates/verify.py").into()),
            ("expected.npz", expected::to_npz(expected, &self.target, tolerance)?),
            ("check_ascend.py", include_str!("../templates/check_ascend.py").into()),
        ])
    }
}
