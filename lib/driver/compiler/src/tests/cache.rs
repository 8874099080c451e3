//! `--cache-dir`.

use std::fs;
use std::path::{Path, PathBuf};

use super::{compile, parse};
use crate::CompileOptions;

fn scaling(factor: f32) -> String {
    format!(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
           %w = graph.constant dense<[1.0, {factor:?}]> : tensor<2xf32>
           %y = graph.mul %x, %w : tensor<2xf32>, tensor<2xf32> -> tensor<2xf32>
           return %y : tensor<2xf32>
         }}"
    )
}

fn entries(folder: &Path, kind: &str) -> Vec<PathBuf> {
    fs::read_dir(folder.join(kind)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_key_covers_weights_and_options_and_damage_is_mended() {
    let folder = tempfile::tempdir().unwrap();
    let cached = CompileOptions { cache_dir: Some(folder.path().into()), ..Default::default() };
    let build = |factor, options: &CompileOptions| compile(parse(&scaling(factor)), options).unwrap();
    let counts = || ["models", "kernels"].map(|kind| entries(folder.path(), kind).len());

    let fresh = build(2.0, &CompileOptions::default());
    assert_eq!([build(2.0, &cached), build(2.0, &cached)], [fresh.clone(), fresh.clone()]);
    assert_eq!(counts(), [1, 1]);

    for path in ["models", "kernels"].into_iter().flat_map(|kind| entries(folder.path(), kind)) {
        fs::write(&path, &fs::read(&path).unwrap()[..100]).unwrap();
    }
    assert_eq!(build(2.0, &cached), fresh);

    assert_eq!(build(3.0, &cached), build(3.0, &CompileOptions::default()));
    assert_eq!(counts(), [2, 1], "other weights need no other kernel");

    let models = entries(folder.path(), "models");
    fs::copy(&models[0], &models[1]).unwrap();
    assert_ne!(build(2.0, &cached), build(3.0, &cached), "an entry under another's name is a miss");

    build(3.0, &CompileOptions { target: Some("ascend310".into()), ..cached });
    assert_eq!(counts(), [3, 2]);
}
