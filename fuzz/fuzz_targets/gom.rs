//! Loads, reports on and runs a `.gom`. `test/stored/Inputs` has files to start from.

#![no_main]

use ge_model::{Executable, Model, Script, Segment};
use ge_runtime::{Report, RunOptions, Session, Specialiser};
use ge_tensor::Bindings;

/// Larger models only take time.
const MOST_BYTES: u64 = 1 << 20;

struct NoCompiler;

impl Specialiser for NoCompiler {
    fn specialise(&mut self, _: &Script, _: &Segment, _: &Bindings) -> anyhow::Result<Executable> {
        anyhow::bail!("the compiler is not linked")
    }
}

/// Makes the size and the checksum right, or no change would get past them.
fn sealed(data: &[u8]) -> Option<Vec<u8>> {
    let mut file = data.to_vec();
    file.get_mut(20..28)?.copy_from_slice(&(data.len() as u64).to_le_bytes());
    let (contents, trailer) = file.split_last_chunk_mut()?;
    *trailer = crc32fast::hash(contents).to_le_bytes();
    Some(file)
}

fn is_small(model: &Model) -> bool {
    let lists = model.executables().iter().map(|executable| &executable.tasks);
    let memory = lists.clone().flat_map(|list| [list.memory.arena_bytes, list.memory.output_bytes, list.memory.host_bytes]);
    let inputs = lists.flat_map(|list| &list.inputs).chain(model.inputs.iter().map(|port| &port.ty));
    let inputs = inputs.filter_map(|ty| ty.bytes()).map(|bytes| bytes as u64);
    memory.chain(inputs).chain([model.weights_bytes()]).all(|bytes| bytes <= MOST_BYTES)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(model) = sealed(data).and_then(|file| Model::from_bytes(&file.into()).ok()) else { return };
    Report::of_model(&model).to_json();
    let Some(inputs) = is_small(&model).then(|| ge_runtime::random_inputs(&model).ok()).flatten() else { return };
    let options = RunOptions { check: true, threads: Some(1), ..RunOptions::default() };
    let Ok(mut session) = Session::new(model.into(), options, Box::new(NoCompiler)) else { return };
    if let Ok(run) = session.run(&inputs) {
        Report::of_run(session.model(), &run).to_json();
    }
});
