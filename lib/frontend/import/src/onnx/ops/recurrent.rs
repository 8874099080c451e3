//! Recurrent layers, as loops over time.

use anyhow::{Context, Result, bail, ensure};

use crate::draft::{Expr, Quantization, Step};
use crate::onnx::node::Node;
use crate::onnx::table::Importer;

pub const IMPORTERS: &[Importer] = &[
    Importer::many("GRU", 7, |n| recurrent(n, &["Sigmoid", "Tanh"], 1, gru, Weights::plain)),
    Importer::many("LSTM", 7, |n| recurrent(n, LSTM_ACTIVATIONS, 2, lstm, Weights::plain)),
    Importer::many("RNN", 7, |n| recurrent(n, &["Tanh"], 1, rnn, Weights::plain)),
];

const LSTM_ACTIVATIONS: &[&str] = &["Sigmoid", "Tanh", "Tanh"];

/// ONNX Runtime's LSTM with 8-bit weights, which quantises whatever it multiplies them by.
pub fn quantized_lstm(node: Node) -> Result<Vec<Expr>> {
    recurrent(node, LSTM_ACTIVATIONS, 2, lstm, Weights::quantized)
}

/// The weights of one direction, for the input or for the hidden state.
#[derive(Clone, Copy)]
struct Weights<'d> {
    /// [gates * hidden, depth]
    matrix: Expr<'d>,
    /// A scale and a zero point for each row.
    quantization: Option<Quantization<'d>>,
}

/// Reads input 1 or 2 of a node, for a direction.
type ReadWeights<'d> = fn(Node<'d>, usize, usize) -> Result<Weights<'d>>;

impl<'d> Weights<'d> {
    fn plain(node: Node<'d>, input: usize, direction: usize) -> Result<Self> {
        Ok(Self { matrix: node.input(input)?.at(0, direction)?, quantization: None })
    }

    fn quantized(node: Node<'d>, input: usize, direction: usize) -> Result<Self> {
        let matrix = node.input(input)?.at(0, direction)?.transpose(&[1, 0])?;
        let per_row = |index| node.input(index)?.at(0, direction)?.broadcast_to(&[matrix.dim(0)]);
        let quantization =
            Quantization { scale: per_row(6 + 2 * input)?, zero_point: per_row(7 + 2 * input)? };
        Ok(Self { matrix, quantization: Some(quantization) })
    }

    /// The product of `x` with the rows that `pick` cuts out.
    fn apply(self, x: Expr<'d>, pick: impl Fn(Expr<'d>) -> Result<Expr<'d>>) -> Result<Expr<'d>> {
        let Some(Quantization { scale, zero_point }) = self.quantization else {
            return x.matmul_transposed(pick(self.matrix)?);
        };
        let picked = Quantization { scale: pick(scale)?, zero_point: pick(zero_point)? };
        x.quantized_matmul(pick(self.matrix)?.transpose(&[1, 0])?, picked)
    }
}

#[derive(Clone, Copy)]
struct Activation {
    function: fn(Expr, f64, f64) -> Expr,
    alpha: f64,
    beta: f64,
}

/// One direction of a layer.
struct Cell<'d> {
    node: Node<'d>,
    direction: usize,
    recurrence: Weights<'d>,
    recurrence_bias: Option<Expr<'d>>,
    activations: Vec<Activation>,
    clip: Option<f64>,
}

impl<'d> Cell<'d> {
    fn activate(&self, which: usize, x: Expr<'d>) -> Expr<'d> {
        let Activation { function, alpha, beta } = self.activations[which];
        function(self.clip.map_or(x, |clip| x.clamp(-clip, clip)), alpha, beta)
    }

    /// What `hidden` contributes to one gate. With a product for each gate, a step is element-wise in
    /// their results, and so one kernel.
    fn recur(&self, hidden: Expr<'d>, gate: usize) -> Result<Expr<'d>> {
        let width = self.recurrence.matrix.size(1)?;
        let own = |all: Expr<'d>| all.narrow(0, gate * width, width);
        let product = self.recurrence.apply(hidden, own)?;
        Ok(self.recurrence_bias.map(own).transpose()?.map_or(product, |bias| product + bias))
    }

    /// The first gates, before their activations.
    fn gates<const N: usize>(&self, inputs: [Expr<'d>; N], hidden: Expr<'d>) -> Result<[Expr<'d>; N]> {
        let mut gates = inputs;
        for (number, gate) in gates.iter_mut().enumerate() {
            *gate = *gate + self.recur(hidden, number)?;
        }
        Ok(gates)
    }
}

/// The next states, from the input's contribution to the gates and the previous states.
type Update = for<'d> fn(&Cell<'d>, Expr<'d>, &[Expr<'d>]) -> Result<Vec<Expr<'d>>>;

fn rnn<'d>(cell: &Cell<'d>, input: Expr<'d>, states: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    Ok(vec![cell.activate(0, input + cell.recur(states[0], 0)?)])
}

fn gru<'d>(cell: &Cell<'d>, input: Expr<'d>, states: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let hidden = states[0];
    let [input_update, input_reset, input_new] = input.split_into(1)?;
    let [update, reset] = cell.gates([input_update, input_reset], hidden)?.map(|gate| cell.activate(0, gate));
    let hidden_new = match cell.node.flag("linear_before_reset")? {
        true => reset * cell.recur(hidden, 2)?,
        false => cell.recur(reset * hidden, 2)?,
    };
    Ok(vec![(1.0 - update) * cell.activate(1, input_new + hidden_new) + update * hidden])
}

fn lstm<'d>(cell: &Cell<'d>, input: Expr<'d>, states: &[Expr<'d>]) -> Result<Vec<Expr<'d>>> {
    let (hidden, memory) = (states[0], states[1]);
    let [admit, emit, forget, new] = cell.gates(input.split_into(1)?, hidden)?;
    let peepholes =
        cell.node.optional(7).map(|all| all.at(0, cell.direction)?.split_into::<3>(0)).transpose()?;
    let gate = |which: usize, x: Expr<'d>, memory: Expr<'d>| {
        cell.activate(0, peepholes.map_or(x, |peepholes| x + peepholes[which] * memory))
    };
    let admit = gate(0, admit, memory);
    let forget = if cell.node.flag("input_forget")? { 1.0 - admit } else { gate(2, forget, memory) };
    let memory = forget * memory + admit * cell.activate(1, new);
    let Activation { function, alpha, beta } = cell.activations[2];
    Ok(vec![gate(1, emit, memory) * function(memory, alpha, beta), memory])
}

/// The activations of all directions. Each takes the next alpha and beta only if it has them.
fn activations(node: Node, defaults: &[&'static str], directions: usize) -> Result<Vec<Activation>> {
    let names = node.attribute_or("activations", defaults.repeat(directions))?;
    ensure!(names.len() >= defaults.len() * directions, "there are too few activations");
    let mut alphas = node.attribute_or("activation_alpha", Vec::<f64>::new())?.into_iter();
    let mut betas = node.attribute_or("activation_beta", Vec::<f64>::new())?.into_iter();
    let parse = |name: &str| {
        let (function, alpha, beta): (fn(Expr, f64, f64) -> Expr, _, _) = match name.to_lowercase().as_str() {
            "relu" => (|x, _, _| x.relu(), None, None),
            "tanh" => (|x, _, _| x.tanh(), None, None),
            "sigmoid" => (|x, _, _| x.sigmoid(), None, None),
            "softsign" => (|x, _, _| x.softsign(), None, None),
            "softplus" => (|x, _, _| x.softplus(), None, None),
            "elu" => (|x, alpha, _| x.elu(alpha), Some(1.0), None),
            "leakyrelu" => (|x, alpha, _| x.leaky_relu(alpha), Some(0.01), None),
            "thresholdedrelu" => (|x, alpha, _| x.threshold(alpha), Some(1.0), None),
            "affine" => (|x, alpha, beta| x * alpha + beta, Some(1.0), Some(0.0)),
            "scaledtanh" => (|x, alpha, beta| (x * beta).tanh() * alpha, Some(1.0), Some(1.0)),
            "hardsigmoid" => (|x, alpha, beta| x.hard_sigmoid(alpha, beta), Some(0.2), Some(0.5)),
            _ => bail!("activation {name:?} is not supported"),
        };
        let alpha = alpha.map_or(0.0, |default| alphas.next().unwrap_or(default));
        let beta = beta.map_or(0.0, |default| betas.next().unwrap_or(default));
        Ok(Activation { function, alpha, beta })
    };
    names.into_iter().map(parse).collect()
}

fn recurrent<'d>(
    node: Node<'d>,
    default_activations: &[&'static str],
    state_count: usize,
    update: Update,
    weights: ReadWeights<'d>,
) -> Result<Vec<Expr<'d>>> {
    let options = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &options)?;
    let activations = activations(node, default_activations, directions.len())?;
    let is_batch_first = node.flag("layout")?;
    let time_first = |x: Expr<'d>| if is_batch_first { x.transpose(&[1, 0, 2]) } else { Ok(x) };
    let x = time_first(node.input(0)?)?;
    let [_, batch, _] = x.dims()?;
    let [_, width] = weights(node, 2, 0)?.matrix.dims().context("R")?;
    let declared = node.attribute::<usize>("hidden_size")?;
    ensure!(declared.is_none_or(|size| width == size.into()), "hidden_size differs from the size of R");

    let mut outputs = vec![Vec::new(); 1 + state_count];
    for (direction, &is_reversed) in directions.iter().enumerate() {
        let biases = node.optional(3).map(|all| all.at(0, direction)?.split_into::<2>(0)).transpose()?;
        let cell = Cell {
            node,
            direction,
            recurrence: weights(node, 2, direction)?,
            recurrence_bias: biases.map(|[_, bias]| bias),
            activations: activations[direction * default_activations.len()..].to_vec(),
            clip: node.attribute("clip")?,
        };
        let projected = weights(node, 1, direction)?.apply(x, Ok)?;
        let projected = biases.map_or(projected, |[bias, _]| projected + bias);
        let initial = (0..state_count).map(|state| match node.optional(5 + state) {
            Some(all) => time_first(all)?.at(0, direction),
            None => node.draft().full(x.dtype(), &[batch.clone(), width.clone()], 0.0),
        });
        let results = run(&cell, update, projected, &initial.collect::<Result<Vec<_>>>()?, is_reversed)?;
        outputs.iter_mut().zip(results).for_each(|(all, result)| all.push(result));
    }

    let sequence = Expr::stack(&outputs[0], 1)?;
    let sequence = if is_batch_first { sequence.move_axis(2, 0) } else { Ok(sequence) };
    let states = outputs[1..].iter().map(|state| time_first(Expr::stack(state, 0)?));
    [sequence].into_iter().chain(states).collect()
}

/// The hidden state at every step, and then the last states.
fn run<'d>(
    cell: &Cell<'d>,
    update: Update,
    inputs: Expr<'d>,
    initial: &[Expr<'d>],
    is_reversed: bool,
) -> Result<Vec<Expr<'d>>> {
    let in_order = |x: Expr<'d>| if is_reversed { x.flip(0) } else { Ok(x) };
    let steps = inputs.dim(0);
    let checked = |lengths: Expr<'d>| lengths.checked_lengths(steps.clone())?.unsqueeze(1);
    let lengths = cell.node.optional(4).map(checked).transpose().context("sequence_lens")?;
    let results = cell.node.draft().repeat(steps.clone(), initial, &|step, states| {
        let time = if is_reversed { -step + (&steps - 1) } else { step };
        let next = update(cell, inputs.gather(0, time)?, states)?;
        let Some(is_live) = lengths.map(|lengths| time.lt(lengths)) else {
            return Ok(Step::new(next.clone(), vec![next[0]]));
        };
        let kept = next.iter().zip(states).map(|(&next, &old)| is_live.select(next, old));
        Ok(Step::new(kept.collect(), vec![is_live.select(next[0], 0.0)]))
    })?;
    // As in ONNX Runtime, an empty sequence ends in zeros and not in its initial states.
    let last = |state| lengths.map_or(state, |lengths| lengths.gt(0).select(state, 0.0));
    Ok([in_order(results.collected[0])?].into_iter().chain(results.carried.into_iter().map(last)).collect())
}
