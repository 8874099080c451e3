//! A region as the stages that run it, and its config as theirs.

use std::sync::Arc;

use ge_isa::{FRACTAL_ROWS, Space};
use ge_ops::{Computation, Op, ValueId};
use ge_target::Target;
use ge_tensor::DType;
use itertools::Itertools;

use crate::attention::{AttentionStage, is_attention};
use crate::config::Key;
use crate::cube::CubeStage;
use crate::nest::{AxisSet, Nest, Workspace, normalise_with};
use crate::stage::{Seam, Stage, given};
use crate::tile::{self, DEFAULT_STAGES, MOST_STAGES, Tile};
use crate::vector::schedule::VectorStage;
use crate::{Config, Region, Sizes, Unsupported};

/// A way to generate tiled code. A region's ops decide which one it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Schedule {
    /// For a region with no product.
    Vector,
    /// For products and convolutions, with the ops before and after them.
    Cube,
    /// For two products with a softmax between them.
    Attention,
}

pub struct Kernel {
    pub schedule: Schedule,
    pub stages: Vec<Box<dyn Stage>>,
    /// The region's inputs and outputs, and a split kernel's workspace.
    pub arguments: Arc<[Tile]>,
    pub sizes: Sizes,
    pub split_k: usize,
    /// Whether any stage does.
    needs_cube: bool,
}

/// A config, taken apart.
pub struct Settings {
    pub cores: Option<usize>,
    pub stages: Option<usize>,
    /// For each stage.
    pub parts: Vec<Config>,
}

impl Kernel {
    /// With its arguments marked as `region` says.
    pub fn placed(region: Region, target: &Target) -> Result<Self, Unsupported> {
        let mut kernel = Self::new(region.computation)?;
        kernel.arguments = region.marked(&kernel.arguments, target);
        Ok(kernel)
    }

    pub fn new(region: &Computation) -> Result<Self, Unsupported> {
        let schedule = if !region.nodes.iter().any(|node| node.op.is_contraction()) {
            Schedule::Vector
        } else if is_attention(region) {
            Schedule::Attention
        } else {
            Schedule::Cube
        };
        let is_kept = |op: &Op| match op {
            Op::Softmax { .. } => schedule == Schedule::Attention,
            Op::Aipp { .. } | Op::GatherElements { .. } => true,
            Op::DequantizeBlocks { .. } => only_multiplies_by_narrow_weights(region),
            _ => *op == Op::Gelu { tanh: false },
        };
        let sizes = Sizes::of(region);
        let nests = normalise_with(&region.decompose(is_kept), &sizes)?;
        if schedule != Schedule::Vector && nests.len() > 1 {
            return Err(Unsupported::new("a product's results do not form one box"));
        }
        let stages: Vec<_> = nests.into_iter().map(|nest| stage(schedule, nest)).try_collect()?;
        let needs_cube = stages.iter().any(|stage| stage.needs_cube());
        let arguments = region.inputs.iter().chain(region.output_types()).map(Tile::in_gm).collect();
        Ok(Self { schedule, stages, arguments, sizes, split_k: 1, needs_cube })
    }

    /// The most that its `cores` can be. That counts groups if it needs a Cube core, and else Vector cores.
    pub fn most_cores(&self, target: &Target) -> usize {
        if self.needs_cube { target.cores } else { target.vector_cores() }
    }

    /// The cores that `stage` has in a launch of so many.
    pub fn cores_of(&self, stage: &dyn Stage, cores: usize, target: &Target) -> usize {
        if stage.needs_cube() { cores } else { cores * target.vector_cores() / self.most_cores(target) }
    }

    /// How many of its arguments are the region's inputs and outputs.
    pub fn tensors(&self) -> usize {
        self.arguments.len() - usize::from(self.split_k > 1)
    }

    /// The kernel that `config` is for, which its `split_k` decides.
    pub fn for_config(region: Region, target: &Target, config: &Config) -> Result<Self, Unsupported> {
        let whole = Self::placed(region, target)?;
        match config.number(Config::SPLIT_K, 1..=whole.most_cores(target))? {
            None | Some(1) => Ok(whole),
            Some(parts) => whole
                .split(parts)
                .map_err(|why| config.refuse(Config::SPLIT_K, format!("cannot hold: {why}"))),
        }
    }

    pub fn seam(&self) -> Result<Seam, Unsupported> {
        match &self.stages[..] {
            [stage] => stage.seam(),
            _ => Err(Unsupported::new("its results do not form one box")),
        }
    }

    /// The length of each of so many `parts`, and how many parts of that length there are.
    pub fn cut(&self, seam: &Seam, parts: usize) -> (usize, usize) {
        let size = self.stages[0].nest().size(seam.axis);
        let length = size.div_ceil(parts).next_multiple_of(seam.granule);
        (length, size.div_ceil(length))
    }

    pub fn split(&self, parts: usize) -> Result<Self, Unsupported> {
        let seam = self.seam()?;
        let (nest, (length, count)) = (self.stages[0].nest(), self.cut(&seam, parts));
        if count != parts {
            let (size, granule) = (nest.size(seam.axis), seam.granule);
            return Err(Unsupported::new(format!(
                "a K of {size} in multiples of {granule} gives {count} parts"
            )));
        }
        let mut workspace = Workspace { argument: self.arguments.len(), dtype: DType::F32, elements: 0 };
        let nests = self.stages[0].split(&seam, length, &mut workspace)?;
        let staged =
            |nest: Nest| stage(if nest.split.is_some() { self.schedule } else { Schedule::Vector }, nest);
        let partials = Tile::new("partials", Space::Gm, workspace.dtype, vec![workspace.elements]);
        Ok(Self {
            schedule: self.schedule,
            stages: nests.into_iter().map(staged).try_collect()?,
            arguments: self.arguments.iter().cloned().chain([partials]).collect(),
            sizes: self.sizes.clone(),
            split_k: parts,
            needs_cube: self.needs_cube,
        })
    }

    /// A stage like `own`, whose ranged axes end where they are likely to. Its offers suit the middle of the range.
    pub fn at_likely_sizes(&self, own: &dyn Stage) -> Option<Box<dyn Stage>> {
        let (mut nest, values) = (own.nest().clone(), self.sizes.likely());
        for axis in (nest.ranged() - nest.split.iter().map(|split| split.axis).collect::<AxisSet>()).iter() {
            let likely = nest.valid[axis.0].evaluate(&values).max(2) as usize;
            let granule = if likely > FRACTAL_ROWS { FRACTAL_ROWS } else { 1 };
            nest.sizes[axis.0] = likely.next_multiple_of(granule).min(nest.size(axis));
        }
        let schedule =
            if nest.split.is_some() || self.split_k == 1 { self.schedule } else { Schedule::Vector };
        (nest.sizes != own.nest().sizes)
            .then(|| stage(schedule, nest).ok())?
            .filter(|twin| twin.keys() == own.keys())
    }

    pub fn workspace_bytes(&self, ring_bytes: usize) -> usize {
        tile::workspace_with_rings(self.arguments.get(self.tensors()).map_or(0, Tile::bytes), ring_bytes)
    }

    /// Refuses a key that no stage has.
    pub fn settings(&self, target: &Target, config: &Config) -> Result<Settings, Unsupported> {
        let mut parts = vec![Config::default(); self.stages.len()];
        let mut keys = vec![None; self.stages.len()];
        for (key, value) in config.iter() {
            let numbered = key.strip_prefix("part").and_then(|rest| rest.split_once('.'));
            let numbered = numbered
                .and_then(|(number, own)| Some((number.parse::<usize>().ok()?.checked_sub(2)? + 1, own)));
            let (index, own) = numbered.unwrap_or((0, key));
            let known: &[Key] =
                keys.get_mut(index).map_or(&[], |keys| keys.get_or_insert_with(|| self.stages[index].keys()));
            match known.iter().find(|known| *known == own) {
                Some(own) => parts[index].set(own.clone(), value.clone()),
                None if KERNEL_KEYS.contains(&key) => {}
                None => return Err(self.unknown(key)),
            }
        }
        Ok(Settings {
            cores: config.number(Config::CORES, 1..=self.most_cores(target))?,
            stages: config.number(Config::STAGES, 1..=MOST_STAGES)?,
            parts,
        })
    }

    fn unknown(&self, key: &str) -> Unsupported {
        let own = self
            .stages
            .iter()
            .take(2)
            .enumerate()
            .flat_map(|(index, stage)| stage.keys().into_iter().map(move |key| prefixed(index, key)));
        let more = (self.stages.len() > 2).then(|| format!(", and so on to part{}", self.stages.len()));
        Unsupported::new(format!(
            "{key} is no setting of this {} kernel, which has {}{}",
            self.schedule,
            own.chain(KERNEL_KEYS.map(Key::from)).format(", "),
            more.unwrap_or_default()
        ))
    }

    pub fn config(&self, parts: impl IntoIterator<Item = Config>, stages: usize, cores: usize) -> Config {
        let own = parts.into_iter().enumerate().flat_map(|(index, part)| {
            part.into_iter().map(move |(key, value)| (prefixed(index, key), value))
        });
        let values = [stages, self.split_k, cores];
        own.chain(KERNEL_KEYS.into_iter().zip(values).map(|(key, value)| (key.into(), value.into())))
            .collect()
    }

    /// The program for a complete `config`, with its loops not yet pipelined.
    pub fn generate(&self, target: &Target, config: &Config) -> Result<tile::Program, Unsupported> {
        let Settings { cores, stages, parts } = self.settings(target, config)?;
        let cores = given(Config::CORES, Ok(cores))?;
        let mut b = tile::Builder::with_sizes(
            self.arguments.clone(),
            self.sizes.clone(),
            stages.unwrap_or(DEFAULT_STAGES),
        );
        for (stage, part) in self.stages.iter().zip(&parts) {
            stage.generate(&mut b, target, part, self.cores_of(stage.as_ref(), cores, target))?;
        }
        let mut program = b.finish();
        if target.is_split() {
            let mut split = program.clone();
            tile::split_cube_vector(&mut split, target)?;
            program.reserve_rings(self.tensors(), split.ring_bytes());
        }
        Ok(program)
    }
}

const KERNEL_KEYS: [&str; 3] = [Config::STAGES, Config::SPLIT_K, Config::CORES];

/// Whether each of its narrow weights is the right operand of matmuls, and nothing else.
fn only_multiplies_by_narrow_weights(region: &Computation) -> bool {
    let is_narrow =
        |value: &ValueId| region.node(*value).is_some_and(|node| node.op.narrow_layout().is_some());
    let others = |node: &'_ ge_ops::Node| match node.op {
        Op::MatMul { transpose_b: false, .. } => node.inputs[..1].iter().any(is_narrow),
        _ => node.inputs.iter().any(is_narrow),
    };
    !region.outputs.iter().any(is_narrow) && !region.nodes.iter().any(others)
}

fn prefixed(index: usize, key: Key) -> Key {
    if index == 0 { key } else { format!("part{}.{key}", index + 1).into() }
}

fn stage(schedule: Schedule, nest: Nest) -> Result<Box<dyn Stage>, Unsupported> {
    Ok(match schedule {
        Schedule::Vector => Box::new(VectorStage::new(nest)?),
        Schedule::Cube => Box::new(CubeStage::new(nest)?),
        Schedule::Attention => Box::new(AttentionStage::new(nest)?),
    })
}
