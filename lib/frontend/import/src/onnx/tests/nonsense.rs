//! Every op is given seeded operands and attributes that mostly make no sense.

use fastrand::Rng;

use super::*;

const TRIALS: usize = 60;
const SHAPES: &[&[usize]] =
    &[&[], &[0], &[1], &[2], &[4], &[2, 2], &[2, 0], &[1, 2, 2], &[1, 2, 4, 4], &[2, 2, 1, 1]];
const OPEN_SHAPES: &[&str] = &["n", "n,2", "n,2,m", "n,2,m,m"];
const VALUES: &[i64] = &[0, 1, 1, 2, 2, -1, 3, i64::MAX, i64::MIN];
const ATTRIBUTES: &str = "axis=0 axis=-1 axis=3 axes=[1,0] to=7 kernel_shape=[2,2] kernel_shape=[0] strides=[2,2] \
    pads=[1,0,2,0] dilations=[2,2] group=2 group=0 blocksize=2 blocksize=0 size=3 num_groups=2 num_groups=0 \
    auto_pad=SAME_LOWER ceil_mode=1 mode=linear mode=reflect direction=LEFT equation=ii,...j->i num_heads=0 \
    q_num_heads=2 kv_num_heads=1 batch_dims=1 k=9 perm=[1,1] scale=2.0 offset=1.0 opset=13 block_size=3 \
    num_heads=2 N=2 K=2 bits=0 quant_type=1 do_rotary=0 shape=[2,0] groups=2 activation=1 mrope_section=[1,0,0]";

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn random_net(rng: &mut Rng, op_type: &str) -> Net {
    let names = &["a", "b", "c", "d", "e", "f", "g", "h"][..pick(rng, &[1, 1, 2, 2, 2, 3, 3, 4, 5, 8])];
    let mut net = Net::new(&[&format!("y = {op_type} {}", names.join(" "))], "y")
        .opset(pick(rng, &[9, 11, 18, 29, 29]));
    for name in names {
        let (dtype, shape) = (pick(rng, &[DType::F32, DType::F32, DType::I64]), pick(rng, SHAPES));
        let values = (0..shape.iter().product()).map(|_: usize| pick(rng, VALUES)).collect();
        net = match rng.usize(..4) {
            0 => net.input(name, dtype, pick(rng, OPEN_SHAPES)),
            _ => net.constant(name, Tensor::from_vec(shape, values).cast(dtype)),
        };
    }
    net
}

/// An importer runs before unread attributes are refused, so it meets many more than it takes.
#[test]
fn no_importer_panics_or_gives_invalid_ir() {
    let mut rng = Rng::with_seed(0);
    let mut faults = Vec::new();
    for (domain, op_type) in crate::onnx::table::op_types() {
        for trial in 0..TRIALS {
            let mut net = random_net(&mut rng, op_type);
            let chosen = ATTRIBUTES.split_whitespace().filter(|_| trial % 2 == 1 && rng.usize(..3) == 0);
            net.graph.nodes[0].attributes = chosen.map(attribute).collect();
            net.graph.nodes[0].domain = domain.into();
            let bytes = net.encode();
            let is_sound = std::panic::catch_unwind(|| {
                let imported = import_onnx_bytes(&registry(), bytes.into(), &ImportOptions::default());
                imported.ok().is_none_or(|module| module.verify().is_ok())
            });
            if !is_sound.unwrap_or(false) {
                faults.push(op_type);
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
