//! Writes a nest as Triton. One program computes one tile of the results.
//!
//! A value is computed when it is first asked for, as a tile along those of its axes that have an extent.
//! An axis that a reduction runs over has a loop, unless one tile covers it.

mod elementwise;
mod ledger;
mod memory;
mod product;
mod quirks;
mod reduce;
mod value;
mod variables;

use std::collections::{BTreeSet, HashMap, HashSet};

use ge_schedule::Config;
use ge_tensor::DType;
use itertools::Itertools;

use self::ledger::Ledger;
use self::value::Value;
use crate::loops::{Axis, AxisSet, Kind, Loops, NodeId};
use crate::tiling::{self, Role, Tiling};

/// Huawei's compiler allows a kernel 192 KiB on the 910B. The rest is for what our estimate misses.
const UB_BYTES: usize = 176 << 10;
/// For the two operands of one `tl.dot`. L1 holds several of those, and so does a GPU's shared memory.
const OPERAND_BYTES: usize = 48 << 10;
/// The argument at which a kernel reports an index outside its table.
pub const FAULT: &str = "fault";

/// A pointer that a kernel takes.
pub struct Argument {
    pub name: String,
    pub dtype: DType,
}

/// The statements for one nest. They read the number of their tile from `tile`.
pub struct Code {
    pub lines: Vec<String>,
    pub tiles: usize,
    /// The functions of `functions.py` that it calls.
    pub functions: BTreeSet<&'static str>,
    pub reports_faults: bool,
}

/// `arguments` are keyed by the tensors' numbers, and `part` counts the kernel's nests.
pub fn emit(loops: &Loops, arguments: &HashMap<usize, Argument>, config: &Config, part: usize) -> Code {
    let load = |tiling: &Tiling| {
        let done = Emitter::run(loops, tiling, arguments);
        f64::max(
            done.ledger.peak() as f64 / UB_BYTES as f64,
            done.operand_bytes as f64 / OPERAND_BYTES as f64,
        )
    };
    Emitter::run(loops, &tiling::choose(loops, config, part, load), arguments).code
}

struct Emitter<'a> {
    loops: &'a Loops,
    tiling: &'a Tiling,
    arguments: &'a HashMap<usize, Argument>,
    code: Code,
    depth: usize,
    scope: Scope,
    /// How often each stem has named a variable. Triton carries a name that is used again through its loop.
    names: HashMap<&'static str, usize>,
    ledger: Ledger,
    operand_bytes: usize,
    /// The axes along which elements are moved one by one. Each then takes a block of UB, and so do those
    /// that are computed from it.
    sparse: AxisSet,
}

/// What the statement that is being written can see.
#[derive(Clone, Default)]
struct Scope {
    values: HashMap<NodeId, Value>,
    indices: HashMap<Axis, String>,
}

/// The place just before some loops, for what they carry.
#[derive(Clone, Copy)]
struct Preheader {
    line: usize,
    depth: usize,
}

impl<'a> Emitter<'a> {
    fn run(loops: &'a Loops, tiling: &'a Tiling, arguments: &'a HashMap<usize, Argument>) -> Self {
        let mut emitter = Self {
            loops,
            tiling,
            arguments,
            code: Code { lines: Vec::new(), tiles: 1, functions: BTreeSet::new(), reports_faults: false },
            depth: 0,
            scope: Scope::default(),
            names: HashMap::new(),
            ledger: Ledger::default(),
            operand_bytes: 0,
            sparse: AxisSet::EMPTY,
        };
        let sparse = loops.accesses().filter_map(|access| {
            let innermost = emitter.dims_of(access, None).pop()?;
            (access.offset.coefficient(innermost) != 1).then_some(innermost)
        });
        emitter.sparse = sparse.collect();
        emitter.find_tile();
        let roots = loops.stores.iter().map(|store| store.0).collect_vec();
        emitter.over(loops.parallel() & loops.reduced(), &roots, |e, _| {
            // A result may lie on an operand, so nothing is stored until all has been read.
            let values = roots.iter().map(|&root| e.value(root)).collect_vec();
            for (value, (_, access)) in values.into_iter().zip(&loops.stores) {
                e.store(value, access);
            }
        });
        emitter
    }

    fn extent(&self, axis: Axis) -> usize {
        self.tiling.extents[axis.0]
    }

    fn count(&self, axis: Axis) -> usize {
        self.loops.size(axis).div_ceil(self.extent(axis))
    }

    fn tiled(&self, axes: AxisSet) -> Vec<Axis> {
        axes.iter().filter(|&axis| self.extent(axis) > 1).collect()
    }

    fn line(&mut self, text: String) {
        self.code.lines.push(format!("{}{text}", "    ".repeat(self.depth)));
    }

    fn name(&mut self, stem: &'static str) -> String {
        let count = self.names.entry(stem).or_default();
        *count += 1;
        if *count == 1 && stem != "v" { stem.into() } else { format!("{stem}{count}") }
    }

    fn index_name(&mut self, axis: Axis) -> String {
        self.name(match self.tiling.roles[axis.0] {
            Role::Row => "m",
            Role::Column => "n",
            Role::Depth => "k",
            Role::Key => "key",
            Role::Other if self.loops.parallel().contains(axis) => "i",
            Role::Other => "r",
        })
    }

    /// Gives an index to each axis that has no loop.
    fn find_tile(&mut self) {
        let (parallel, reduced) = (self.loops.parallel(), self.loops.reduced());
        let stride = |axis: &Axis| self.loops.stores[0].1.offset.coefficient(*axis);
        let shared = (parallel - reduced).iter().filter(|&axis| self.count(axis) > 1).sorted_by_key(stride);
        let shared = shared.rev().collect_vec();
        self.code.tiles = shared.iter().map(|&axis| self.count(axis)).product();
        let mut inner = self.code.tiles;
        for (position, &axis) in shared.iter().enumerate() {
            inner /= self.count(axis);
            let mut start = "tile".to_owned();
            start += &if inner > 1 { format!(" // {inner}") } else { String::new() };
            start += &if position > 0 { format!(" % {}", self.count(axis)) } else { String::new() };
            start += &if self.extent(axis) > 1 { format!(" * {}", self.extent(axis)) } else { String::new() };
            let name = self.index_name(axis);
            self.bind(axis, name, Some(&start));
        }
        for axis in self.tiled(parallel | reduced) {
            if self.count(axis) == 1 {
                let name = self.index_name(axis);
                self.bind(axis, name, None);
            }
        }
    }

    /// Defines the indices of a tile that begins at `start`, or else at 0.
    fn bind(&mut self, axis: Axis, name: String, start: Option<&str>) {
        let range = (self.extent(axis) > 1).then(|| format!("tl.arange(0, {})", self.extent(axis)));
        let indices = start.into_iter().chain(range.as_deref()).join(" + ");
        if indices != name {
            self.line(format!("{name} = {indices}"));
        }
        self.scope.indices.insert(axis, name);
        for group in self.loops.groups.iter().filter(|group| group.channel == axis) {
            let name = self.name("group");
            self.line(format!("{name} = {} // {}", start.unwrap_or("0"), group.width));
            self.scope.indices.insert(group.axis, name);
        }
    }

    /// Those of `axes` that need a loop, and the groups that change with them.
    fn looped(&self, axes: AxisSet) -> AxisSet {
        let own: AxisSet = axes.iter().filter(|&axis| self.count(axis) != 1).collect();
        let groups = self.loops.groups.iter().filter(|group| own.contains(group.channel));
        own | groups.map(|group| group.axis).collect::<AxisSet>()
    }

    /// Writes `body` for each tile along `axes`. It is told where the loops begin, if there are any. All
    /// that `roots` need and that stays the same throughout is computed before them.
    fn over<T>(
        &mut self,
        axes: AxisSet,
        roots: &[NodeId],
        body: impl FnOnce(&mut Self, Option<Preheader>) -> T,
    ) -> T {
        let changing = self.looped(axes);
        if changing.is_empty() {
            return body(self, None);
        }
        let mut seen = HashSet::new();
        roots.iter().for_each(|&root| self.hoist(root, changing, &mut seen));
        let (outside, preheader) =
            (self.scope.clone(), Preheader { line: self.code.lines.len(), depth: self.depth });
        self.scope.values.retain(|&id, _| !self.loops.node(id).axes.meets(changing));
        for axis in (axes & changing).iter().sorted_by_key(|&axis| self.extent(axis)) {
            let (name, size, extent) = (self.index_name(axis), self.loops.size(axis), self.extent(axis));
            let start = if extent > 1 { format!("{name}_start") } else { name.clone() };
            let range = if extent > 1 { format!("0, {size}, {extent}") } else { size.to_string() };
            self.line(format!("for {start} in range({range}):"));
            self.depth += 1;
            self.bind(axis, name, Some(&start));
        }
        self.ledger.enter_loop();
        let result = body(self, Some(preheader));
        self.ledger.leave_loop();
        (self.scope, self.depth) = (outside, preheader.depth);
        result
    }

    fn hoist(&mut self, id: NodeId, changing: AxisSet, seen: &mut HashSet<(NodeId, AxisSet)>) {
        let node = self.loops.node(id);
        if !node.axes.meets(changing) {
            self.value(id);
        } else if seen.insert((id, changing)) {
            let changing = changing | self.looped(node.reduced());
            node.inputs.iter().for_each(|&input| self.hoist(input, changing, seen));
        }
    }

    fn value(&mut self, id: NodeId) -> Value {
        if let Some(known) = self.scope.values.get(&id) {
            return known.clone();
        }
        let node = self.loops.node(id);
        let value = match &node.kind {
            Kind::Load(access) => self.load(node, access),
            Kind::Const(value) => Value::constant(*value, node.dtype),
            Kind::Iota(index) => self.iota(index, node.dtype),
            Kind::Row(rows) => self.row(node.inputs[0], *rows),
            Kind::Map(op) => {
                // Later nodes tend to take more work, and no load should wait in UB meanwhile.
                for &input in node.inputs.iter().sorted_by_key(|input| input.0).rev() {
                    self.value(input);
                }
                self.map(op, node)
            }
            Kind::Reduce(op, axes) => self.reduce(*op, *axes, node),
            Kind::Product { depth, .. } => self.product(id, *depth),
            Kind::Attention { key, zeroes_empty_rows } => self.attention(node, *key, *zeroes_empty_rows),
        };
        self.scope.values.insert(id, value.clone());
        value
    }
}
