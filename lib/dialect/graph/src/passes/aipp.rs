//! Makes a model take camera bytes, as an AIPP config says.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ge_aipp::{Block, Picture, Related, Role, Settings};
use ge_ir::func::Func;
use ge_ir::{Builder, Location, Module, Options, Pass, PassOption, Value};
use ge_ops::Op;
use ge_tensor::{DType, Dim, Tensor, TensorType};

use crate::GraphBuilder;

/// On an argument of `@main`: what it is to AIPP.
const ROLE: &str = "ge.aipp";

/// Puts `graph.aipp` before the inputs that a config selects.
///
/// It changes what the model computes, so a reference needs it too.
pub const INSERT_AIPP: Pass =
    Pass::new("insert-aipp", "Puts image preprocessing before the model's inputs", insert).with_options(&[
        PassOption::value("aipp", "An AIPP config file"),
        PassOption::value("input-format", "NCHW or NHWC. Without it, the axis of 1 or 3 holds the channels"),
    ]);

/// What argument `index` of `@main` is to AIPP, if anything.
pub fn aipp_role(main: Func, index: usize) -> Result<Option<Role>> {
    main.argument_attribute(index, ROLE).map(|role| role.get::<&str>()?.parse()).transpose()
}

fn insert(module: &mut Module, options: &Options) -> Result<()> {
    let Some(path) = options.text("aipp").map(Path::new) else { return Ok(()) };
    let main = module.main()?;
    for block in ge_aipp::read(path)? {
        apply(main, &block, options.text("input-format")).with_context(|| path.display().to_string())?;
    }
    main.update_type();
    Ok(())
}

fn apply(main: Func, block: &Block, input_format: Option<&str>) -> Result<()> {
    let (index, key) = related_input(main, block)?;
    let input = main.entry().argument(index);
    let (name, ty) = (main.input_name(index), input.tensor_type()?);
    let refuse = |why: &str| block.error(key, format!("selects input {name:?}, {ty}, which {why}"));
    ensure!(aipp_role(main, index)?.is_none(), refuse("has AIPP already"));
    let channels_last = channels_last(&ty, input_format)
        .ok_or_else(|| refuse("is not a batch of images with 1 or 3 channels"))?;
    let shape = if channels_last { [0, 3, 1, 2] } else { [0, 1, 2, 3] }.map(|axis| ty.shape[axis].clone());
    let size = shape[2].as_fixed().zip(shape[3].as_fixed()).map(Into::into);
    let picture = Picture { channels: shape[1].as_fixed().unwrap_or_default(), size };

    let uses: Vec<_> = input.users().into_iter().map(|user| (user, user.operands())).collect();
    // The ops of one source node are one reader.
    block.ensure_covers(uses.iter().map(|(user, _)| user.describe()).collect::<HashSet<_>>().len())?;
    let b = Builder::at_start(main.entry()).located(Location::source(
        input.context(),
        &format!("{name}_aipp"),
        "Aipp",
    ));
    let settings = if let Some(bytes) = block.dynamic_bytes() {
        ensure!(size.is_some(), refuse("needs a fixed height and width for dynamic AIPP"));
        input.set_tensor_type(&TensorType::new(DType::U8, [bytes]));
        main.set_argument_attribute(index, ROLE, Role::DynamicImage.to_string().as_str());
        add_settings_input(main, &b, &name, &shape[0], picture)?
    } else {
        let resolved = block.resolve(picture)?;
        let [height, width] =
            resolved.source.map_or([shape[2].clone(), shape[3].clone()], |size| size.map(Dim::from));
        let rows = (height * resolved.format.rows_for_two()).div_floor(2);
        input.set_tensor_type(&TensorType::new(
            DType::U8,
            [shape[0].clone(), rows, width, resolved.format.pixel_bytes().into()],
        ));
        main.set_argument_attribute(index, ROLE, Role::Image(resolved.encoding).to_string().as_str());
        b.dense(&Tensor::from_vec(&[1, Settings::WORDS], resolved.settings.to_words()))
    };

    let mut image = b.push(Op::Aipp { shape: shape.to_vec() }, &[input, settings])?;
    if channels_last {
        image = b.transpose(image, &[0, 2, 3, 1])?;
    }
    let image = b.cast(image, ty.dtype)?;
    for (user, operands) in uses {
        (0..operands.len())
            .filter(|&operand| operands[operand] == input)
            .for_each(|operand| user.set_operand(operand, image));
    }
    Ok(())
}

/// The input that a block is for, and the key that says so.
fn related_input(main: Func, block: &Block) -> Result<(usize, &'static str)> {
    let names: Vec<_> =
        (0..main.entry().argument_count()).map(|index| main.argument_name(index).unwrap_or("")).collect();
    let (index, key) = match block.related() {
        Related::Name(name) => (names.iter().position(|known| *known == name), "related_input_name"),
        Related::Position(position) => ((position < names.len()).then_some(position), "related_input_rank"),
    };
    let missing = || block.error(key, format!("selects no input\n  help: the model's inputs are {names:?}"));
    Ok((index.ok_or_else(missing)?, key))
}

/// Whether `ty` is NHWC rather than NCHW, unless it is neither.
fn channels_last(ty: &TensorType, input_format: Option<&str>) -> Option<bool> {
    let holds_channels = |axis: usize, excluded_by: &str| {
        let is_excluded = input_format.is_some_and(|format| format.eq_ignore_ascii_case(excluded_by));
        !is_excluded && ty.rank() == 4 && matches!(ty.shape[axis].as_fixed(), Some(1 | 3))
    };
    if holds_channels(1, "nhwc") { Some(false) } else { holds_channels(3, "nchw").then_some(true) }
}

fn add_settings_input<'ir>(
    main: Func<'ir>,
    b: &Builder<'ir>,
    image: &str,
    batch: &Dim,
    picture: Picture,
) -> Result<Value<'ir>> {
    let (index, name) = (main.entry().argument_count(), ge_aipp::settings_input_name(image));
    let is_taken = (0..index).any(|other| main.argument_name(other) == Some(&name));
    ensure!(!is_taken, "dynamic AIPP adds an input {name:?}, and the model has one of that name");
    let ty = TensorType::new(DType::I32, [batch.clone(), Settings::WORDS.into()]);
    let settings = main.entry().add_argument(b.tensor_type(&ty));
    main.update_type();
    main.set_argument_name(index, &name);
    main.set_argument_attribute(index, ROLE, Role::Settings(picture).to_string().as_str());
    Ok(settings)
}
