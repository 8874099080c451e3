//! Takes each `map` apart, into maps of one vector instruction with tiles between them.

mod angles;
mod functions;

use ge_isa::{Space, block_lanes};
use ge_ops::Scalar;
use ge_tensor::DType;
use itertools::Itertools;

use super::{
    Base, Compose, Elementwise, Expr, Extent, Formula, Kind, Op, Program, Statement, TermId, Tile, TileId,
    View,
};

/// Says whether anything changed.
pub fn expand_maps(program: &mut Program) -> bool {
    let mut has_changed = false;
    for phase in &mut program.phases {
        let mut expander = Expander {
            tiles: &mut program.tiles,
            constants: Vec::new(),
            start: Vec::new(),
            has_changed: false,
        };
        expander.block(&mut phase.body);
        has_changed |= expander.has_changed;
        phase.body.splice(0..0, expander.start);
    }
    has_changed
}

impl Formula {
    /// The same, with no [`Elementwise::Function`].
    pub(crate) fn composed(&self) -> Self {
        let (mut composed, mut ids) = (Self::default(), Vec::<TermId>::with_capacity(self.terms.len()));
        for term in &self.terms {
            let inputs = term.inputs.iter().map(|input| ids[input.0]).collect_vec();
            ids.push(match term.op {
                Elementwise::Function { function, is_coarse } => {
                    composed.compose(function, inputs[0], is_coarse)
                }
                _ => composed.term(term.op.clone(), &inputs, term.dtype),
            });
        }
        composed.results = self.results.iter().map(|result| ids[result.0]).collect();
        composed
    }

    /// For each term, whether a result depends on it.
    fn needed(&self) -> Vec<bool> {
        let mut needed = vec![false; self.terms.len()];
        self.results.iter().for_each(|result| needed[result.0] = true);
        for (id, term) in self.terms.iter().enumerate().rev() {
            if needed[id] {
                term.inputs.iter().for_each(|input| needed[input.0] = true);
            }
        }
        needed
    }
}

struct Expander<'a> {
    tiles: &'a mut Vec<Tile>,
    /// The numbers that an instruction cannot take as such, and the statements that fill their tiles.
    constants: Vec<(Scalar, DType, View)>,
    start: Vec<Statement>,
    has_changed: bool,
}

/// Where a term's value is.
#[derive(Clone)]
struct Held {
    view: View,
    /// A bit for each dimension of the map that it varies along.
    varies: u64,
}

/// How the tiles between the instructions of one map are laid out.
struct Between {
    extents: Vec<usize>,
    /// What the last extent is padded to a multiple of.
    padding: usize,
    is_blocked: bool,
    origin: usize,
}

impl Between {
    fn extents(&self, varies: u64) -> Vec<usize> {
        self.extents
            .iter()
            .enumerate()
            .map(|(dim, &extent)| if varies >> dim & 1 == 1 { extent } else { 1 })
            .collect()
    }

    /// The dimensions that are longer than 1.
    fn all(&self) -> u64 {
        self.extents.iter().positions(|&extent| extent > 1).map(|dim| 1 << dim).sum()
    }

    fn hold(&self, view: &View) -> Held {
        let (rank, own) = (self.extents.len(), view.dims.iter().rev());
        let long = (0..rank).rev().zip(own).filter(|(_, dim)| dim.size != Expr::Const(1));
        Held { view: view.clone(), varies: long.map(|(dim, _)| 1 << dim).sum::<u64>() & self.all() }
    }

    fn op(&self, kind: Kind, inputs: Vec<View>, output: &View, varies: u64) -> Statement {
        Statement::Op(Op {
            origin: self.origin,
            ..Op::new(kind, inputs, output.clone()).over(self.extents(varies))
        })
    }
}

impl Expander<'_> {
    fn block(&mut self, body: &mut Vec<Statement>) {
        for mut statement in std::mem::take(body) {
            match &mut statement {
                Statement::For { body: inner, .. } | Statement::If { body: inner, .. } => self.block(inner),
                Statement::Op(op) => {
                    if let (Kind::Map(formula), Some(extents)) = (&op.kind, fixed(&op.extents))
                        && !is_instruction(formula, op, &extents)
                    {
                        self.has_changed = true;
                        self.expand(body, op, &formula.composed(), extents);
                        continue;
                    }
                }
                Statement::Alloc(_)
                | Statement::Earlier { .. }
                | Statement::Signal { .. }
                | Statement::Await { .. } => {}
            }
            body.push(statement);
        }
    }

    fn expand(&mut self, out: &mut Vec<Statement>, map: &Op, formula: &Formula, extents: Vec<usize>) {
        let groups = map.views().filter(|view| view.dims.len() > extents.len());
        let group = groups.filter_map(|view| view.dims.last().map(Extent::count)).max();
        let padding =
            formula.terms.iter().map(|term| block_lanes(term.dtype)).chain(group).fold(1, usize::max);
        let between = Between { extents, padding, is_blocked: group.is_some(), origin: map.origin };

        let needed = formula.needed();
        let last = needed.iter().rposition(|&needed| needed);
        let mut held: Vec<Option<Held>> = Vec::with_capacity(needed.len());
        let mut is_written = vec![false; map.outputs.len()];
        for (id, term) in formula.terms.iter().enumerate() {
            let kind = match &term.op {
                Elementwise::Input(index) => {
                    held.push(Some(between.hold(&map.inputs[*index])));
                    continue;
                }
                _ if !needed[id] || matches!(term.op, Elementwise::Const(_)) => {
                    held.push(None);
                    continue;
                }
                Elementwise::Element(computation) => Kind::Each(computation.clone()),
                op => {
                    let dtypes = term.inputs.iter().map(|&input| formula.dtype(input));
                    Kind::Map(Formula::single(op.clone(), dtypes, term.dtype))
                }
            };
            let inputs = term.inputs.iter().map(|&input| {
                held[input.0].clone().unwrap_or_else(|| self.constant(formula, input, map.origin))
            });
            let (inputs, varies): (Vec<_>, Vec<_>) = inputs.map(|held| (held.view, held.varies)).unzip();
            let varies = varies.into_iter().fold(0, |all, own| all | own);

            // An output that is an input too may only be written when nothing is left to read it.
            let is_free = |output: &View| {
                map.inputs.iter().all(|input| input.base != output.base)
                    || (Some(id) == last && map.outputs.len() == 1)
            };
            let own = formula.results.iter().position(|result| result.0 == id);
            let view = match own.filter(|&index| varies == between.all() && is_free(&map.outputs[index])) {
                Some(index) => {
                    is_written[index] = true;
                    map.outputs[index].clone()
                }
                None => self.temporary(out, &between, varies, term.dtype),
            };
            out.push(between.op(kind, inputs, &view, varies));
            held.push(Some(Held { view, varies }));
        }

        for (index, &result) in formula.results.iter().enumerate().filter(|&(index, _)| !is_written[index]) {
            let (kind, inputs) = match (formula.number(result), &held[result.0]) {
                (Some(value), _) => (Kind::Fill { value, first_lane: 0 }, Vec::new()),
                (None, held) => {
                    (Kind::Copy { is_transposed: false }, held.iter().map(|held| held.view.clone()).collect())
                }
            };
            out.push(between.op(kind, inputs, &map.outputs[index], between.all()));
        }
    }

    fn alloc(&mut self, dtype: DType, shape: Vec<usize>, origin: usize) -> (Statement, View) {
        let id = TileId(self.tiles.len());
        let view = View::dense(Base::Buffer(id), &shape);
        self.tiles.push(Tile { origin, ..Tile::new("t", Space::Ub, dtype, shape) });
        (Statement::Alloc(id), view)
    }

    fn temporary(&mut self, out: &mut Vec<Statement>, between: &Between, varies: u64, dtype: DType) -> View {
        let mut shape = between.extents(varies);
        let lanes = shape.last_mut().expect("a map has at least one dimension");
        if *lanes > 1 {
            let groups = lanes.div_ceil(between.padding);
            *lanes = groups * between.padding;
            if between.is_blocked && groups > 1 {
                *lanes = between.padding;
                shape.insert(0, groups);
            }
        }
        let (alloc, view) = self.alloc(dtype, shape, between.origin);
        out.push(alloc);
        view
    }

    fn constant(&mut self, formula: &Formula, id: TermId, origin: usize) -> Held {
        let (value, dtype) = (formula.number(id).expect("all other terms are held"), formula.dtype(id));
        let known = self.constants.iter().find(|known| (known.0, known.1) == (value, dtype));
        let view = known.map(|known| known.2.clone()).unwrap_or_else(|| {
            let (alloc, view) = self.alloc(dtype, vec![1], origin);
            let fill = Op::new(Kind::Fill { value, first_lane: 0 }, [], view.clone()).over([1]);
            self.start.extend([alloc, Statement::Op(Op { origin, ..fill })]);
            self.constants.push((value, dtype, view.clone()));
            view
        });
        Held { view, varies: 0 }
    }
}

/// A conversion cannot repeat its input along the lanes, since their blocks differ in length.
fn is_instruction(formula: &Formula, map: &Op, extents: &[usize]) -> bool {
    let is_narrow = |view: &View| view.dims.last().is_none_or(|dim| dim.size == Expr::Const(1));
    let repeats_lanes = extents.last() > Some(&1) && map.inputs.iter().all(is_narrow);
    formula.instruction().is_some() && formula.terms.len() == map.inputs.len() + 1 && !repeats_lanes
}

fn fixed(extents: &[Expr]) -> Option<Vec<usize>> {
    extents.iter().map(|extent| usize::try_from(extent.as_const()?).ok()).collect()
}
