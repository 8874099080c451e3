//! Seeded random loops that load ahead with `ascend.earlier`, written in the `ascend` dialect.

use std::fmt::Write;

use ge_ir::{Module, Options};
use ge_target::Target;
use ge_tensor::{DType, Tensor, TensorType};
use itertools::Itertools;

use crate::harness::{compile, launch, registry};

/// One repeat of i32.
const TILE_LANES: usize = 64;
const TILE_BYTES: usize = 4 * TILE_LANES;
const MOVE: &str = "bursts %c1 bytes %tile dst_stride %c0 src_stride %c0";

/// How a loop gets one of the tiles that it adds up.
#[derive(Debug)]
struct Stream {
    /// How many iterations before its use a tile is loaded.
    ahead: usize,
    slots: usize,
    route: Route,
}

#[derive(Clone, Copy, Debug)]
enum Route {
    Direct,
    ThroughL1,
    /// The tile is also overwritten, once it has been added.
    Scribbled,
    /// The scalar unit waits for the sum, so it issues the next load only then.
    Watched,
}

#[derive(Debug)]
struct Loop {
    count: usize,
    streams: Vec<Stream>,
    sum_slots: usize,
}

/// In each round, the loops one after another. Tile `n` of the result is tile `n` of the input times the
/// number of its loop's streams.
#[derive(Debug)]
struct Kernel {
    rounds: usize,
    loops: Vec<Loop>,
}

fn alloc(space: &str, slots: usize) -> String {
    let slots = if slots > 1 { format!("slots {slots}") } else { String::new() };
    format!("ascend.alloc {space} {TILE_BYTES} {slots}")
}

impl Loop {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let stream = |rng: &mut fastrand::Rng| {
            let ahead = if rng.u8(..8) == 0 { rng.usize(..30) } else { rng.usize(..7) };
            let routes = [Route::Direct, Route::ThroughL1, Route::Scribbled, Route::Watched];
            Stream { ahead, slots: ahead + rng.usize(1..4), route: rng.choice(routes).unwrap() }
        };
        let streams = (0..rng.usize(1..4)).map(|_| stream(rng)).collect();
        Self { count: rng.usize(1..14), streams, sum_slots: rng.usize(1..7) }
    }

    /// Its tiles start `first` tiles after `%round_start`.
    fn write(&self, out: &mut String, first: usize) -> std::fmt::Result {
        let lead = self.streams.iter().map(|stream| stream.ahead).max().unwrap();
        let guard = |behind: usize, name: &str| {
            format!(
                "%n_{name} = arith.subi %i, %c{behind} : i64
                 %is_inside_{name} = arith.cmpi ult, %n_{name}, %c{count} : i64
                 scf.if %is_inside_{name} {{
                   %in_round = arith.addi %n_{name}, %c{first} : i64
                   %number = arith.addi %round_start, %in_round : i64
                   %at = arith.muli %number, %tile : i64",
                count = self.count
            )
        };
        writeln!(out, "scf.for %i = %c0 to %c{} step %c1 : i64 {{", self.count + lead)?;
        for (s, stream) in self.streams.iter().enumerate() {
            let space = if matches!(stream.route, Route::ThroughL1) { "l1" } else { "ub" };
            writeln!(out, "%next{s} = {}", alloc(space, stream.slots))?;
            writeln!(out, "{}", guard(lead - stream.ahead, &s.to_string()))?;
            writeln!(out, "ascend.copy_in {space} dst %next{s}[%c0] src %x[%at] {MOVE} }}")?;
        }
        writeln!(out, "{}", guard(lead, "sum"))?;
        writeln!(out, "%sum = {}", alloc("ub", self.sum_slots))?;
        writeln!(out, "ascend.vfill i32 dst %sum[%c0] repeats %c1 value %c0")?;
        for (s, stream) in self.streams.iter().enumerate() {
            let mut tile = format!("%next{s}");
            if stream.ahead > 0 {
                writeln!(out, "%ready{s} = ascend.earlier {tile} by {}", stream.ahead)?;
                tile = format!("%ready{s}");
            }
            if matches!(stream.route, Route::ThroughL1) {
                writeln!(out, "%near{s} = {}", alloc("ub", 2))?;
                writeln!(out, "ascend.copy_to_ub dst %near{s}[%c0] src {tile}[%c0] {MOVE}")?;
                tile = format!("%near{s}");
            }
            writeln!(out, "ascend.vbinary add i32 dst %sum[%c0] a %sum[%c0] b {tile}[%c0] repeats %c1")?;
            match stream.route {
                Route::Scribbled => writeln!(out, "ascend.vfill i32 dst {tile}[%c0] repeats %c1 value %c1")?,
                Route::Watched => writeln!(out, "%seen{s} = ascend.load %sum[%c0] : i32")?,
                Route::Direct | Route::ThroughL1 => {}
            }
        }
        writeln!(out, "ascend.copy_out dst %y[%at] src %sum[%c0] {MOVE} }} }}")
    }
}

impl Kernel {
    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut out = String::from(
            "func.func @kernel(%core: i64, %x: !ascend.buffer, %y: !ascend.buffer) attributes {ascend.kernel} {\n",
        );
        (0..64).try_for_each(|n| writeln!(out, "%c{n} = arith.constant {n} : i64"))?;
        writeln!(out, "%tile = arith.constant {TILE_BYTES} : i64")?;
        writeln!(out, "scf.for %round = %c0 to %c{} step %c1 : i64 {{", self.rounds)?;
        let tiles: usize = self.loops.iter().map(|each| each.count).sum();
        writeln!(out, "%round_start = arith.muli %round, %c{tiles} : i64")?;
        let mut first = 0;
        for each in &self.loops {
            each.write(&mut out, first)?;
            first += each.count;
        }
        Ok(out + "}\nreturn\n}")
    }

    /// Runs it under the checker, compares its result, and returns its cycles.
    fn cycles(&self, target: &Target) -> u64 {
        let round =
            self.loops.iter().flat_map(|each| vec![each.streams.len() as i32; each.count * TILE_LANES]);
        let factors = round.collect_vec().repeat(self.rounds);
        let input = Tensor::from_vec(&[factors.len()], (0..factors.len() as i32).collect());
        let expected = (0..).zip(&factors).map(|(x, factor): (i32, _)| f64::from(x * factor)).collect_vec();

        let module = Module::parse(&registry(), self.text().unwrap(), "kernel.mlir").unwrap();
        ge_kernel::set_target(&module, target);
        let outputs = [TensorType::new(DType::I32, [factors.len()])];
        let ran =
            compile(module, &Options::new()).and_then(|elf| launch(target, &elf, 1, &[input], &outputs));
        let (results, run) = ran.unwrap_or_else(|error| panic!("{error:#}\non {}: {self:?}", target.name));
        assert!(results[0].to_f64() == expected, "wrong values on {}: {self:?}", target.name);
        run.cycles()
    }
}

#[test]
fn loops_that_load_ahead_have_no_hazard() {
    let bases = ["'ascend310'", "'ascend310p'", "'ascend910'", "'ascend910'\nflags = 2"];
    let targets = bases.map(|base| Target::from_toml(&format!("base = {base}")).unwrap());
    for seed in crate::schedules::seeds() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let loops = (0..rng.usize(1..4)).map(|_| Loop::random(&mut rng)).collect();
        Kernel { rounds: rng.usize(1..4), loops }.cycles(&targets[seed as usize % targets.len()]);
    }
}

#[test]
fn loading_ahead_hides_the_trip_to_gm() {
    let cycles = |ahead| {
        let streams = vec![Stream { ahead, slots: ahead + 2, route: Route::Watched }];
        Kernel { rounds: 1, loops: vec![Loop { count: 40, streams, sum_slots: 2 }] }
            .cycles(&crate::harness::without_dram())
    };
    let (plain, ahead) = (cycles(0), cycles(2));
    assert!(4 * ahead < 3 * plain, "{ahead} against {plain} cycles");
}
