//! What needs no emulator. Generated programs are run in `ge-codegen`'s tests.

use ge_ops::{BinaryOp, Computation, ComputationBuilder, Op, ReduceOp, UnaryOp, ValueId};
use ge_target::{Takes, Target};
use ge_tensor::{DType, Layout, TensorType, dims};

use crate::cube::drain::Drain;
use crate::nest::normalise;
use crate::{
    Config, Region, Schedule, best_split, candidates, configure, generate, generate_tiles, may_overwrite,
    plan, tile,
};

const MATMUL: Op = Op::MatMul { transpose_b: false, result: DType::F16 };

fn region(
    inputs: &[&[usize]],
    body: impl FnOnce(&mut ComputationBuilder, &[ValueId]) -> ValueId,
) -> Computation {
    let mut builder = ComputationBuilder::new();
    let input = |shape: &&[usize]| builder.input(TensorType::new(DType::F16, shape.iter().copied()));
    let values: Vec<_> = inputs.iter().map(input).collect();
    let result = body(&mut builder, &values);
    builder.finish(&[result])
}

/// Applies `ops` one after another to the first input. An op with two operands takes the next input too.
fn chain(inputs: &[&[usize]], ops: &[Op]) -> Computation {
    region(inputs, |builder, values| {
        let mut others = values[1..].iter();
        ops.iter().fold(values[0], |x, op| {
            let is_binary = matches!(op, Op::Binary(_) | Op::MatMul { .. } | Op::Concat { .. });
            let operands = if is_binary { vec![x, *others.next().unwrap()] } else { vec![x] };
            builder.push(op.clone(), &operands).unwrap()
        })
    })
}

fn reshape(shape: &[usize]) -> Op {
    Op::Reshape { shape: dims(shape.iter().copied()) }
}

#[test]
fn elementwise_ops_and_reshapes_need_one_axis() {
    let nests = normalise(&chain(&[&[3, 5, 7]], &[Op::Unary(UnaryOp::Exp), reshape(&[7, 15])])).unwrap();
    assert_eq!(nests[0].sizes[1..], [105]);
}

#[test]
fn a_transpose_becomes_the_strides_of_its_load() {
    let nests = normalise(&chain(&[&[2, 3, 4, 5]], &[Op::Transpose { perm: vec![2, 3, 0, 1] }])).unwrap();
    let (nest, load) = (&nests[0], nests[0].loads().next().unwrap());
    let mut walks: Vec<_> = load.offset.terms().map(|(axis, stride)| (nest.size(axis), stride)).collect();
    walks.sort_unstable();
    assert_eq!(walks, [(6, 20), (20, 1)]);
}

#[test]
fn a_concat_is_a_nest_for_each_input() {
    let nests = normalise(&chain(&[&[4, 3], &[4, 5]], &[Op::Concat { axis: 1 }])).unwrap();
    let pieces: Vec<_> = nests
        .iter()
        .map(|nest| (nest.points(nest.parallel), nest.stores[0].access.offset.constant))
        .collect();
    assert_eq!(pieces, [(12, 0), (20, 3)]);
}

#[test]
fn a_softmax_loads_its_row_once() {
    let softmax = chain(&[&[8, 100]], &[Op::Softmax { axes: vec![1] }]).decompose(|_| false);
    assert_eq!(normalise(&softmax).unwrap()[0].loads().count(), 1);
}

#[test]
fn regions_get_the_schedule_that_their_ops_ask_for() {
    let schedule =
        |ops: &[Op]| plan(&chain(&[&[64, 64][..]; 3], ops), &Target::default(), 8).map(|plan| plan.schedule);
    assert_eq!(schedule(&[Op::Softmax { axes: vec![1] }]), Ok(Schedule::Vector));
    assert_eq!(schedule(&[MATMUL, Op::Softmax { axes: vec![1] }]), Ok(Schedule::Cube));
    assert_eq!(schedule(&[MATMUL, Op::Softmax { axes: vec![1] }, MATMUL]), Ok(Schedule::Attention));
    assert_eq!(schedule(&[Op::Cumulative { op: ReduceOp::Sum, axis: 0 }]), Ok(Schedule::Vector));
    let refused = schedule(&[Op::Cast(DType::I64), Op::ArgSort { axis: 0, descending: false }]);
    assert_eq!(refused.unwrap_err().reason, "the Vector unit cannot sort i64");
}

#[test]
fn attention_over_one_key_is_still_one_kernel() {
    let region = chain(&[&[1, 64], &[64, 1], &[1, 64]], &[MATMUL, Op::Softmax { axes: vec![1] }, MATMUL]);
    assert_eq!(plan(&region, &Target::default(), 8).map(|plan| plan.schedule), Ok(Schedule::Attention));
}

#[test]
fn a_drain_takes_over_a_scale_and_a_relu_but_not_a_scale_after_that() {
    let region = region(&[&[32, 32][..]; 2], |builder, values| {
        let half = builder.splat(0.5, TensorType::new(DType::F16, [1, 1]));
        let scaled = |builder: &mut ComputationBuilder, x| {
            builder.push(Op::Binary(BinaryOp::Mul), &[x, half]).unwrap()
        };
        let sums = builder.push(MATMUL, values).unwrap();
        let halved = scaled(builder, sums);
        let positive = builder.push(Op::Unary(UnaryOp::Relu), &[halved]).unwrap();
        scaled(builder, positive)
    });
    let nest = &normalise(&region).unwrap()[0];
    let (drain, _) = Drain::after(nest, nest.contractions().next().unwrap().0).unwrap();
    assert_eq!(drain, Drain { scale: 0.5, relu: true, to: DType::F16 });
}

#[test]
fn a_large_product_keeps_the_cubes_busy_and_its_operands_in_l2() {
    let mut product = chain(&[&[4096, 4096][..]; 2], &[MATMUL]);
    product.inputs[1].layout = Layout::FractalZn;
    let target = Target::default();
    let ideal = (4096_u64 / 16).pow(3) / target.cores as u64;
    let cycles = plan(&product, &target, target.cores).unwrap().total_cycles(&target);
    assert!((ideal..ideal * 12 / 10).contains(&cycles), "{cycles} cycles for an ideal of {ideal}");
}

#[test]
fn the_first_candidate_is_the_plan() {
    let (product, target) = (chain(&[&[333, 1500], &[1500, 777]], &[MATMUL]), Target::default());
    let found = candidates(&product, &target, 8, 20).unwrap();
    assert_eq!((found.len(), &found[0]), (20, &plan(&product, &target, 8).unwrap()));
}

#[test]
fn no_tiling_from_a_file_can_make_generation_panic() {
    let softmax = Op::Softmax { axes: vec![1] };
    let (inputs, target) = ([&[100, 40][..], &[40, 70], &[70, 24]], Target::default());
    for ops in [vec![softmax.clone()], vec![MATMUL], vec![MATMUL, softmax, MATMUL]] {
        let region = chain(&inputs, &ops);
        let plan = plan(&region, &target, 8).unwrap();
        let accepts = |tiling: &[u32]| generate(&region, &target, plan.schedule, plan.cores, tiling).is_ok();
        assert!(accepts(&plan.tiling) && !accepts(&plan.tiling[1..]));
        let edits = itertools::iproduct!(0..plan.tiling.len(), [0, 1, 3, 17, 64, u32::MAX]);
        let edited = edits
            .map(|(index, number)| [&plan.tiling[..index], &[number], &plan.tiling[index + 1..]].concat());
        assert!(edited.filter(|tiling| !accepts(tiling)).count() >= plan.tiling.len());
    }
}

#[test]
fn a_tile_whose_rows_lie_further_apart_than_a_stride_reaches_is_refused() {
    let target = Target::from_toml("base = 'ascend310p'\nub_kib = 8192").unwrap();
    let in_one_tile = |columns: usize| {
        let region = chain(&[&[2, columns]], &[Op::Reduce { op: ReduceOp::Max, axes: vec![1] }]);
        let sizes = normalise(&region).unwrap().remove(0).sizes;
        let lane = sizes.iter().position(|&size| size == columns).unwrap();
        let tiling: Vec<_> = [lane].into_iter().chain(sizes).map(|number| number as u32).collect();
        generate(&region, &target, Schedule::Vector, 1, &tiling).map(drop).map_err(|refusal| refusal.reason)
    };
    assert_eq!(in_one_tile((1 << 19) + 32), Ok(()));
    assert_eq!(
        in_one_tile((1 << 20) + 32).unwrap_err(),
        "its tiles are too large for an instruction's operands"
    );
}

#[test]
fn only_an_input_that_is_read_in_place_may_be_overwritten() {
    let (square, add) = (&[32, 32][..], Op::Binary(BinaryOp::Add));
    let residual = chain(&[square; 3], &[MATMUL, add.clone()]);
    assert_eq!([0, 1, 2].map(|input| may_overwrite(&residual, input, 0)), [false, false, true]);
    let transposed = chain(&[square; 2], &[Op::Transpose { perm: vec![1, 0] }, add]);
    assert_eq!([0, 1].map(|input| may_overwrite(&transposed, input, 0)), [false, true]);
}

fn refusal(region: &Computation, settings: &str) -> String {
    configure(region, &Target::default(), 8, &settings.parse().unwrap()).unwrap_err().reason
}

#[test]
fn a_setting_that_cannot_hold_is_refused_with_its_rule() {
    let product = chain(&[&[512, 512][..]; 2], &[MATMUL]);
    for (settings, rule) in [
        ("tile_m=512,tile_n=512", "do not fit in L0C"),
        ("tile_n=24", "tile_n=24 must be a multiple of 16, or all 512"),
        ("tile_k=1000", "tile_k=1000 must be a number from 1 to 512"),
        ("order=km", "order=km must be mn or nm"),
        ("tile_m=256,tile_n=256,cores=7", "cores=7 cannot hold"),
        ("tile_m=256,tile_n=256,tile_k=256,keep_a=0,keep_b=0,stages=8", "do not fit"),
        ("tile_q=4", "which has tile_m, tile_n, tile_k"),
    ] {
        let reason = refusal(&product, settings);
        assert!(reason.contains(rule), "{settings}: {reason}");
    }
    let sum = chain(&[&[64][..]; 2], &[Op::Binary(BinaryOp::Add)]);
    assert_eq!(refusal(&sum, "split_k=2"), "split_k=2 cannot hold: it has no reduction");
    assert_eq!(refusal(&sum, "tile_0=64,stages=3"), "stages=3 cannot hold: it has no loop that loads tiles");
}

#[test]
fn a_complete_config_gives_its_own_plan_again_and_a_valid_program() {
    let softmax = Op::Softmax { axes: vec![1] };
    let (inputs, target) = ([&[1000, 400][..], &[400, 700], &[700, 24]], Target::default());
    for ops in [vec![softmax.clone()], vec![MATMUL], vec![MATMUL, softmax, MATMUL]] {
        let region = chain(&inputs, &ops);
        for stages in 1..=3_usize {
            let found = configure(&region, &target, 8, &Config::default().with("stages", stages)).unwrap();
            assert_eq!(configure(&region, &target, 8, &found.config).as_ref(), Ok(&found));
            let mut tiles = generate_tiles(&region, &target, &found.config).unwrap();
            assert_eq!(tile::verify(&tiles, Some(&target)), Ok(()));
            tiles.prepare(inputs.len() + 1, &target).unwrap();
            assert_eq!(tile::verify(&tiles, Some(&target)), Ok(()));
        }
    }
}

fn split_chip() -> Target {
    Target::from_toml("base = 'ascend910b4'").unwrap()
}

#[test]
fn a_kernel_takes_only_the_kinds_of_core_that_it_needs() {
    let (square, row, target) = (&[256, 256][..], &[1, 256][..], split_chip());
    let takes = |inputs: &[&[usize]], ops: &[Op]| {
        let plan = plan(&chain(inputs, ops), &target, target.vector_cores()).unwrap();
        (plan.takes, plan.workspace_bytes > 0)
    };
    let (add, relu) = (Op::Binary(BinaryOp::Add), Op::Unary(UnaryOp::Relu));
    assert_eq!(takes(&[square; 2], &[add.clone(), relu.clone()]), (Takes::Vector, false));
    assert_eq!(takes(&[square, square, row], &[MATMUL, add.clone(), relu]), (Takes::Cube, false));
    assert_eq!(takes(&[square; 3], &[MATMUL, add]), (Takes::Groups, true));
}

#[test]
fn a_small_kernel_spares_the_start_up_of_cores() {
    let target = split_chip();
    let cores = |size: usize| {
        plan(&chain(&[&[size]], &[Op::Unary(UnaryOp::Exp)]), &target, target.vector_cores()).unwrap().cores
    };
    assert_eq!([2048, 1 << 24].map(cores), [1, 40]);
}

#[test]
fn the_estimate_waits_for_operands_that_are_not_in_l2() {
    let (computation, target) = (&chain(&[&[1 << 20]], &[Op::Unary(UnaryOp::Exp)]), Target::default());
    let plan =
        |uncached| configure(Region { computation, uncached }, &target, 8, &Config::default()).unwrap();
    let (warm, cold) = (plan(&[]), plan(&[0, 1]));
    let dram_cycles = (4 << 20) / target.dram_rate;
    assert_eq!((warm.dram_bytes, cold.dram_bytes), (0, 4 << 20));
    assert!(warm.cycles < dram_cycles / 3, "{}", warm.cycles);
    assert!((dram_cycles..dram_cycles * 11 / 10).contains(&cold.cycles), "{}", cold.cycles);
}

#[test]
fn only_a_long_sum_with_few_results_is_split() {
    let split = |region: Computation| best_split(&region, &Target::default(), 8, &Config::default());
    assert!(split(chain(&[&[16, 16384], &[16384, 16]], &[MATMUL])) > Some(1));
    assert!(split(chain(&[&[1 << 20]], &[Op::Reduce { op: ReduceOp::Sum, axes: vec![0] }])) > Some(1));
    assert_eq!(split(chain(&[&[1024, 1024][..]; 2], &[MATMUL])), None);
}

#[test]
fn a_config_is_read_in_any_case_and_spacing() {
    let config: Config = " Tile_M = 64 , order=NM,".parse().unwrap();
    assert_eq!(config.to_string(), "tile_m=64,order=nm");
    assert!(["tile_m", "tile_m=", "cores=1,cores=2"].iter().all(|text| text.parse::<Config>().is_err()));
}
