//! What a broken model is told.

use super::*;

#[test]
fn messages() {
    let broken = |lines: &[&str]| {
        Net::new(lines, "y").input("x", DType::F32, "batch,6").input("tall", DType::F32, "37,6")
    };
    let file = |bytes: &'static [u8]| {
        format!(
            "{:#}",
            import_onnx_bytes(&registry(), bytes.into(), &ImportOptions::default()).err().unwrap()
        )
    };
    let mut short = broken(&["y = Add x w"]).constant("w", counting(&[6]));
    short.graph.initializers[0].raw_data.truncate(16);
    let narrowed = ImportOptions { input_shapes: "x:37,5".parse().unwrap(), ..Default::default() };
    let messages = [
        broken(&["a = Add x b", "b = Relu a", "y = Neg a"]).error(),
        broken(&["y = Add x tal"]).error(),
        broken(&["a = Relu x", "a = Neg x", "y = Abs a"]).error(),
        broken(&["y = MatMul x tall"]).error(),
        broken(&["a = Frob x", "b = Twiddle a", "y = Frob b"]).error(),
        broken(&["y = Relu x alpha=0.5"]).error(),
        broken(&["y = Gelu x approximate=fast"]).opset(20).error(),
        broken(&["y = Relu x"]).opset(99).error(),
        broken(&["y = Relu vast"]).input("vast", DType::F32, "4294967296,4294967296").error(),
        broken(&["axes = Neg a", "y = ReduceSum x axes"]).input("a", DType::I64, "1").error(),
        broken(&["axes = Shape x", "y = ReduceSum x axes"]).error(),
        short.error(),
        format!("{:#}", broken(&["y = Add x tall"]).import_with(&narrowed).err().unwrap()),
        file(b""),
        file(b"version https://git-lfs.github.com/spec/v1\n"),
        file(b"\n<!DOCTYPE html>"),
    ];
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn control_flow_nests_16_deep() {
    let nested = |depth| {
        let branch = |inner| {
            let net = Net::new(&["y = If flag"], "y").subgraph("else_branch", graph("", &[], "flag"));
            net.subgraph("then_branch", inner)
        };
        let inner = (1..depth).fold(graph("", &["y = Not flag"], "y"), |inner, _| branch(inner).graph);
        branch(inner).input("flag", DType::Bool, "")
    };
    assert_eq!(nested(16).run(&[Tensor::scalar(DType::Bool, true)]), [Tensor::scalar(DType::Bool, false)]);
    assert!(nested(17).error().contains("nested more than 16 deep"));
}

#[test]
fn external_data_must_lie_beside_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("export/net.onnx");
    std::fs::create_dir(folder.path().join("export")).unwrap();
    for place in ["outside.bin", "export/inside.bin"] {
        std::fs::write(folder.path().join(place), ints(&[7, 9]).bytes()).unwrap();
    }
    std::os::unix::fs::symlink("../outside.bin", model.with_file_name("link.bin")).unwrap();
    let import = |location: &str, offset: &str| {
        let mut net = Net::new(&["y = Neg w"], "y").constant("w", ints(&[0]));
        let entry = |key: &str, value: &str| EntryProto { key: key.into(), value: value.into() };
        net.graph.initializers[0].external_data = vec![entry("location", location), entry("offset", offset)];
        net.graph.initializers[0].is_external = true;
        ge_files::write(&model, net.encode()).unwrap();
        let imported = crate::import_onnx(&registry(), &model, &ImportOptions::default());
        imported.map(|module| run(&module, &[])).map_err(|error| format!("{error:#}"))
    };
    assert_eq!(import("inside.bin", "8"), Ok(vec![ints(&[-9])]));
    assert!(import("inside.bin", "9").unwrap_err().contains("too few"));
    assert!(import("absent.bin", "0").unwrap_err().contains("missing"));
    for location in ["../outside.bin", "link.bin", folder.path().join("outside.bin").to_str().unwrap()] {
        assert!(import(location, "0").unwrap_err().contains("inside the model's folder"));
    }
}
