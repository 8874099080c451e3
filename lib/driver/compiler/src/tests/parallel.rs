//! A training step on several devices, against one device for each shard.

use ge_tensor::{DType, Tensor};

use super::{compile, parse, run, start};
use crate::CompileOptions;

const STEP: &str = include_str!("../../../../../test/tools/Inputs/step.mlir");

fn options(ranks: u32, bucket_bytes: Option<u64>) -> CompileOptions {
    let (gradients, shard) = (Some("grad_*".into()), Some("x".into()));
    CompileOptions { data_parallel: Some(ranks), gradients, shard, bucket_bytes, ..Default::default() }
}

#[test]
fn gradients_are_averaged_and_other_outputs_joined() {
    for (ranks, bucket_bytes) in [(1, None), (3, Some(0)), (4, Some(100)), (12, None)] {
        let (x, w) = (Tensor::random(DType::F32, &[4 * ranks, 8], 0), Tensor::random(DType::F32, &[8, 8], 1));
        let model = compile(parse(STEP), &options(ranks as u32, bucket_bytes)).unwrap();
        let ran = run(&mut start(model).unwrap(), &[x.clone(), w.clone()]).unwrap();

        let module = parse(STEP);
        let alone = |rows: &[f32]| {
            ge_graph::evaluate(module.main().unwrap(), &[Tensor::from_vec(&[4, 8], rows.to_vec()), w.clone()])
                .unwrap()
        };
        let each: Vec<_> = x.to_f32().chunks(4 * 8).map(alone).collect();
        for (index, (name, actual)) in ran.outputs.iter().enumerate() {
            let all: Vec<f32> = each.iter().flat_map(|outputs| outputs[index].to_f32()).collect();
            let size = all.len() / ranks;
            let mean = |element: usize| all.iter().skip(element).step_by(size).sum::<f32>() / ranks as f32;
            let expected =
                if name.starts_with("grad_") { (0..size).map(mean).collect() } else { all.clone() };
            assert_eq!(actual.len(), expected.len(), "{name}");
            assert!(
                actual.to_f32().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4),
                "{name} on {ranks} ranks"
            );
        }
        assert_eq!(ran.outputs["loss"].shape(), [ranks]);
        assert_eq!(ran.other_ranks.len(), ranks - 1);
    }
}

#[test]
fn a_batch_that_does_not_fit_the_ranks_is_refused() {
    let mut session = start(compile(parse(STEP), &options(3, None)).unwrap()).unwrap();
    let messages = [10, 6].map(|rows| {
        let inputs = [[rows, 8], [8, 8]].map(|shape| Tensor::random(DType::F32, &shape, 0));
        run(&mut session, &inputs).err().unwrap().to_string()
    });
    insta::assert_snapshot!(messages.join("\n"), @r#"
    input "x" has a batch of 10, which does not divide among 3 ranks
      help: its array holds the batch of each rank, one after another along axis 0
    input "x" has a batch of 6, but 3 ranks that each take 4 need 12
      help: give that many, or set one rank's shape with --input-shape
    "#);
}
