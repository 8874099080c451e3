//! Gears: the few shapes that a model is compiled for ahead of time.

use anyhow::{Context, Result, bail, ensure};
use ge_ir::func::Func;
use ge_model::Port;
use ge_tensor::{Bindings, Symbol};
use itertools::Itertools;

use crate::options::list;
use crate::{CompileOptions, InputFormat, stages};

const GEAR_COUNTS: std::ops::RangeInclusive<usize> = 2..=100;

/// An open dimension of an input.
struct Open<'a> {
    port: &'a Port,
    axis: usize,
    symbol: &'a Symbol,
}

impl CompileOptions {
    pub(crate) fn has_gears(&self) -> bool {
        self.dynamic_batch_size.is_some() || self.dynamic_image_size.is_some() || self.dynamic_dims.is_some()
    }
}

/// The sizes of each gear. Empty if the options ask for none.
pub fn gears(options: &CompileOptions, inputs: &[Port]) -> Result<Vec<Bindings>> {
    let open = open_dimensions(options, inputs);
    let (flag, gears) = if let Some(text) = &options.dynamic_batch_size {
        (
            "--dynamic-batch-size",
            fill(options, &text.replace(',', ";"), 1, &open, |_, open| batch_position(open)),
        )
    } else if let Some(text) = &options.dynamic_image_size {
        (
            "--dynamic-image-size",
            fill(options, text, 2, &open, |_, open| image_position(open, options.input_format)),
        )
    } else if let Some(text) = &options.dynamic_dims {
        ("--dynamic-dims", fill(options, text, open.len(), &open, |index, _| Ok(index)))
    } else {
        return Ok(Vec::new());
    };
    gears.context(flag)
}

pub fn ensure_no_size_from_data(main: Func) -> Result<()> {
    let complaint =
        "its shape depends on data, so no gear can fix it\n  help: leave the gears out and keep the -1";
    stages::size_finders(*main).next().map_or(Ok(()), |(op, _)| Err(op.error(complaint)))
}

/// In the order of `--input-shape`, and then of the model.
fn open_dimensions<'a>(options: &CompileOptions, inputs: &'a [Port]) -> Vec<Open<'a>> {
    let written =
        list(options.input_shape.as_deref()).filter_map(|entry| Some(entry.rsplit_once(':')?.0.trim()));
    let written: Vec<_> = written.collect();
    let rank = |port: &&Port| {
        let is_its = |name: &&str| *name == port.name || name.strip_suffix(":0") == Some(&port.name);
        written.iter().position(is_its).unwrap_or(usize::MAX)
    };
    let open = |port: &'a Port| {
        let axes = port.ty.shape.iter().enumerate();
        axes.filter_map(move |(axis, dim)| Some(Open { port, axis, symbol: dim.as_symbol()? }))
    };
    inputs.iter().sorted_by_key(rank).flat_map(open).collect()
}

/// Each gear of `text` has `count` sizes, and `position` says which of them an open dimension takes.
fn fill(
    options: &CompileOptions,
    text: &str,
    count: usize,
    open: &[Open],
    position: impl Fn(usize, &Open) -> Result<usize>,
) -> Result<Vec<Bindings>> {
    ensure!(
        !open.is_empty(),
        "no input has an open dimension\n  help: mark those that vary with -1 in --input-shape"
    );
    let has_range = options.input_shape.as_ref().is_some_and(|shapes| shapes.contains('~'));
    ensure!(!has_range, "gears cannot stand beside a range in --input-shape\n  help: write -1 there");
    let positions: Vec<_> =
        open.iter().enumerate().map(|(index, open)| position(index, open)).try_collect()?;
    let gear = |written: &str| {
        let sizes: Vec<_> = written.split(',').map(parse_size).try_collect()?;
        ensure!(sizes.len() == count, "it has {} sizes, and {count} are needed", sizes.len());
        let mut bindings = Bindings::new();
        for (open, &position) in open.iter().zip(&positions) {
            bindings.bind(open.symbol, sizes[position])?;
        }
        Ok(bindings)
    };
    let named = |written| gear(written).with_context(|| format!("gear \"{written}\""));
    let gears: Vec<_> = list(Some(text)).map(named).try_collect()?;
    ensure!(
        GEAR_COUNTS.contains(&gears.len()),
        "there must be 2 to 100 gears, not {}\n  help: for one shape, write it in --input-shape",
        gears.len()
    );
    if let Some((written, _)) = list(Some(text)).zip(&gears).duplicates_by(|(_, gear)| *gear).next() {
        bail!("gear \"{written}\" is given twice");
    }
    Ok(gears)
}

fn parse_size(text: &str) -> Result<i64> {
    text.trim()
        .parse()
        .ok()
        .filter(|&size| size > 0)
        .with_context(|| format!("\"{text}\" is not a size of 1 or more"))
}

fn batch_position(open: &Open) -> Result<usize> {
    if open.axis == 0 { Ok(0) } else { unfilled(open, "its batch") }
}

/// Without a format, the open axes themselves tell NCHW from NHWC.
fn image_position(open: &Open, format: Option<InputFormat>) -> Result<usize> {
    let is_open = |axis: usize| open.port.ty.shape.get(axis).is_some_and(|dim| dim.as_symbol().is_some());
    let height = match format {
        Some(InputFormat::Nchw) => 2,
        Some(InputFormat::Nhwc) => 1,
        _ if is_open(3) => 2,
        _ => 1,
    };
    match open.axis.checked_sub(height) {
        Some(position @ (0 | 1)) if open.port.ty.rank() == 4 && is_open(height) && is_open(height + 1) => {
            Ok(position)
        }
        _ => unfilled(open, "one of an image's open height and width"),
    }
}

fn unfilled(open: &Open, what: &str) -> Result<usize> {
    bail!(
        "axis {} of input \"{}\" is open, and is not {what}\n  help: fix it with --input-shape, or use --dynamic-dims",
        open.axis,
        open.port.name
    )
}

#[cfg(test)]
mod tests {
    use ge_tensor::{DType, Dim, TensorType};
    use serde_json::json;

    use super::*;

    fn outcome(shapes: [&[&str]; 2], entries: serde_json::Value) -> String {
        let dim = |text: &&str| text.parse::<usize>().map_or_else(|_| Dim::symbol(text), Dim::from);
        let port = |(name, shape): (&str, &[&str])| {
            Port::new(name, TensorType::new(DType::F32, shape.iter().map(dim)))
        };
        let inputs: Vec<_> = ["a", "b"].into_iter().zip(shapes).map(port).collect();
        let options = CompileOptions::from_entries(entries.as_object().unwrap()).unwrap();
        let describe = |gear: &Bindings| gear.iter().map(|(name, size)| format!("{name}={size}")).join(" ");
        gears(&options, &inputs)
            .map_or_else(|error| format!("{error:#}"), |gears| gears.iter().map(describe).join("; "))
    }

    #[test]
    fn sizes_go_to_the_right_dimensions() {
        assert_eq!(
            outcome([&["n", "3"], &["m"]], json!({"dynamic-batch-size": " 1, 4,"})),
            "m=1 n=1; m=4 n=4"
        );
        let image = json!({"dynamic-image-size": "2,3;4,5"});
        assert_eq!(outcome([&["1", "h", "w", "3"], &["7"]], image), "h=2 w=3; h=4 w=5");
        let dims = json!({"input-shape": "b:-1;a:-1,3", "dynamic-dims": "1,2;3,4"});
        assert_eq!(outcome([&["n", "3"], &["m"]], dims), "m=1 n=2; m=3 n=4");
    }

    #[test]
    fn mistakes_are_named() {
        let mistakes = [
            outcome([&["n"], &[]], json!({"dynamic-batch-size": "4"})),
            outcome([&["n"], &[]], json!({"dynamic-batch-size": "4,2,4"})),
            outcome([&["n"], &[]], json!({"dynamic-batch-size": "0,2"})),
            outcome([&["n", "w"], &[]], json!({"dynamic-batch-size": "1,2"})),
            outcome([&["n", "w"], &[]], json!({"dynamic-dims": "1,2;3"})),
            outcome([&["n"], &["n"]], json!({"dynamic-dims": "1,1;2,3"})),
            outcome([&["1"], &[]], json!({"dynamic-image-size": "1,1;2,2"})),
        ];
        insta::assert_snapshot!(mistakes.join("\n"));
    }
}
