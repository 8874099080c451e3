//! The API as a pass sees it, on upstream ops.

use anyhow::Result;
use ge_ir::ge_tensor::{DType, Dim, Layout, Tensor, TensorType};
use ge_ir::{
    Attribute, Builder, Effects, Location, Module, Options, Pass, Registry, Rewrite, ToAttribute, Type,
    Weights,
};
use ge_ir::{arith, func, llvm, scf};

fn empty() -> Module {
    Module::new(&Registry::new())
}

fn parse(text: impl AsRef<[u8]>) -> Result<Module> {
    Module::parse(&Registry::new(), text, "test.mlir")
}

fn error_of<T>(result: Result<T>) -> String {
    format!("{:#}", result.err().expect("an error"))
}

#[test]
fn tensor_types_keep_symbols_and_layouts() -> Result<()> {
    let module = empty();
    for &dtype in DType::ALL {
        let shape = [Dim::ranged("batch", 1, 8) * 2, Dim::from(3), Dim::symbol("a \"b\"")];
        let ty = TensorType::new(dtype, shape).with_layout(Layout::Nc1hwc0);
        let printed = Type::tensor(module.context(), &ty).to_string();
        assert_eq!(Type::parse(module.context(), &printed)?.to_tensor_type()?, ty);
    }
    Ok(())
}

#[test]
fn tensors_survive_text_and_bytecode() -> Result<()> {
    let mut tensors = vec![Tensor::random(DType::F16, &[2, 3, 2], 1).to_layout(Layout::Nc1hwc0)];
    for &dtype in DType::ALL {
        tensors.extend([0, 1, 9, 500].map(|length| Tensor::random(dtype, &[length], 2)));
        tensors.push(Tensor::splat(dtype, &[40, 40], 1));
    }
    let module = empty();
    module.operation().set_attribute("test.tensors", &tensors);
    for copy in [parse(module.to_text(Weights::Included))?, parse(module.to_bytecode())?] {
        assert_eq!(copy.operation().required_attribute::<Vec<Tensor>>("test.tensors")?, tensors);
    }
    let stripped = parse(module.to_text(Weights::Omitted))?;
    let error = error_of(stripped.operation().attribute::<Vec<Tensor>>("test.tensors"));
    assert!(error.contains("without its weights"), "{error}");
    Ok(())
}

#[test]
fn weights_are_shared_and_then_released() -> Result<()> {
    let mut module = empty();
    let tensor = Tensor::from_bytes(DType::U8, &[1000], (0..1000).map(|at| at as u8).collect::<Vec<_>>())?;
    let read: Tensor = tensor.to_attribute(module.context()).get()?;
    assert_eq!(read.stored_bytes().as_ptr(), tensor.stored_bytes().as_ptr());
    drop(read);
    assert!(!tensor.stored_bytes().is_unique());
    module.run_upstream("cse")?;
    assert!(tensor.stored_bytes().is_unique());
    Ok(())
}

#[test]
fn a_long_chain_of_merges_keeps_every_name_in_linear_space() -> Result<()> {
    let module = empty();
    let names: Vec<_> = (0..5000).map(|index| format!("node{index}")).collect();
    let locations = names.iter().map(|name| Location::source(module.context(), name, "Relu"));
    module.operation().set_location(locations.reduce(Location::and).expect("some"));
    let text = module.to_text(Weights::Included);
    assert!(text.len() < 100 * names.len());
    let copy = parse(text)?;
    let sources = copy.operation().location().sources();
    assert_eq!(sources.iter().map(|source| source.name).collect::<Vec<_>>(), names);
    assert_eq!(sources[0].op_type, "Relu");
    Ok(())
}

/// `(x + a) + b` becomes `x + (a + b)` for constants.
fn merge_additions<'ir>(outer: arith::AddI<'ir>, b: &Builder<'ir>) -> Result<Rewrite<'ir>> {
    let Some(inner) = outer.lhs().producer::<arith::AddI>() else {
        return Ok(Rewrite::Keep);
    };
    let sum = arith::constant_integer(inner.rhs()).zip(arith::constant_integer(outer.rhs()));
    let sum = sum.map(|(first, second)| arith::integer(b, outer.result().ty(), first + second));
    Ok(sum.map(|sum| arith::AddI::build(&b.also_named_for(inner), inner.lhs(), sum).result()).into())
}

#[test]
fn rewriting_reaches_a_fixed_point_and_erases_dead_ops() -> Result<()> {
    let mut module = empty();
    let word = Type::integer(module.context(), 64);
    let function = func::Func::create(&Builder::at_end(module.body()), "main", &[word]);
    let mut value = function.entry().argument(0);
    for step in 1..=100 {
        let b = Builder::at_end(function.entry());
        let b = b.located(Location::source(b.context(), &step.to_string(), "Add"));
        value = arith::AddI::build(&b, value, arith::integer(&b, word, step)).result();
    }
    function.finish(&[value]);
    function.set_result_name(0, "sum");

    module.run(&Pass::new("merge", "", |module, _| module.rewrite(merge_additions)), &Options::new())?;
    let main = module.main()?;
    let sum: arith::AddI = main.returned()[0].producer().expect("an addition");
    assert_eq!(main.entry().ops().len(), 3);
    assert_eq!(arith::constant_integer(sum.rhs()), Some(5050));
    assert_eq!(sum.location().sources().len(), 100);
    assert_eq!(main.result_name(0), Some("sum"));
    Ok(())
}

#[test]
fn built_loops_lower_to_bitcode() -> Result<()> {
    let mut module = empty();
    let word = Type::integer(module.context(), 64);
    let function = func::Func::create(&Builder::at_end(module.body()), "main", &[word]);
    let b = Builder::at_end(function.entry());
    let (one, end) = (arith::integer(&b, word, 1), function.entry().argument(0));
    let repeat = scf::For::build(&b, &[word], one, end, one, &[one]);
    let body = repeat.region().add_block(&[word, word]);
    let inner = b.inside(body);
    let small = arith::CmpI::build(&inner, arith::IntPredicate::Slt as i64, body.argument(0), end);
    scf::Yield::build(
        &inner,
        &[arith::Select::build(&inner, small.result(), body.argument(1), one).result()],
    );
    function.finish(&repeat.results());
    module.verify()?;

    module.run_upstream("convert-scf-to-cf,convert-to-llvm")?;
    assert!(llvm::to_bitcode(&module.body().ops())?.starts_with(b"BC"));
    Ok(())
}

#[test]
fn effects_follow_the_traits_of_an_op() -> Result<()> {
    let module = parse(
        "func.func @main(%from: memref<4xf32>, %to: memref<4xf32>) {
           memref.copy %from, %to : memref<4xf32> to memref<4xf32>
           return
         }",
    )?;
    let copy = module.main()?.entry().ops()[0];
    assert!(!copy.is_pure());
    assert_eq!(copy.operand_effects(0), Effects { reads: true, writes: false });
    assert_eq!(copy.operand_effects(1), Effects { reads: false, writes: true });
    Ok(())
}

#[test]
fn an_integer_is_extended_as_its_type_says() -> Result<()> {
    let module = empty();
    let read = |text| Attribute::parse(module.context(), text)?.get::<i64>();
    assert_eq!([read("200 : ui8")?, read("200 : i8")?, read("-3 : index")?], [200, -56, -3]);
    assert!(error_of(read("18446744073709551617 : i128")).contains("wider than 64 bits"));
    Ok(())
}

#[test]
fn naming_all_ports_keeps_their_other_attributes() -> Result<()> {
    let module = parse("func.func @main(%a: i1 {test.kept}, %b: i1) -> i1 { return %a : i1 }")?;
    let main = module.main()?;
    main.set_argument_names(["first", "second"]);
    main.set_result_names(["only"]);
    assert_eq!(
        [main.argument_name(0), main.argument_name(1), main.result_name(0)],
        ["first", "second", "only"].map(Some)
    );
    assert!(main.argument_attribute(0, "test.kept").is_some());
    module.verify()
}

#[test]
fn failures_are_errors() {
    assert!(error_of(parse("func.func @f() { nonsense }")).starts_with("test.mlir:1:"));
    let newer = error_of(parse("module attributes {ge.version = 99 : i64} { future.op }"));
    assert!(newer.contains("format version 99"), "{newer}");
    let panics = Pass::new("panics", "", |_, _| panic!("oops"));
    assert_eq!(error_of(empty().run(&panics, &Options::new())), "internal fault: oops");
}
