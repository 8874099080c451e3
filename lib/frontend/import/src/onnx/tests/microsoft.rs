//! ONNX Runtime's ops, against their plain forms. `python/tests` compares them with ONNX Runtime itself.

use super::*;

fn with_random(net: Net, shapes: &[(&str, &[usize])]) -> Net {
    let add = |net: Net, (seed, &(name, shape))| net.constant(name, Tensor::random(DType::F32, shape, seed));
    (0..).zip(shapes).fold(net, add)
}

fn i32s(values: &[i64]) -> Tensor {
    ints(values).cast(DType::I32)
}

/// The outputs come in pairs.
fn assert_pairs_agree(net: Net) {
    for pair in net.opset(23).run(&[]).chunks(2) {
        assert_eq!(pair[0].shape(), pair[1].shape());
        let agrees = pair[0].to_f32().iter().zip(pair[1].to_f32()).all(|(a, b)| (a - b).abs() < 1e-4);
        assert!(agrees, "{:?} and {:?}", pair[0].to_f32(), pair[1].to_f32());
    }
}

#[test]
fn grouped_attention_over_a_full_cache_is_causal_attention() {
    let lines = [
        "rq = RotaryEmbedding q cos sin places num_heads=4",
        "rk = RotaryEmbedding k cos sin places num_heads=2",
        "want wanted_keys = Attention rq rk v _ pk pv q_num_heads=4 kv_num_heads=2 is_causal=1 softcap=2.0",
        "got keys = ms.GroupQueryAttention q k v pk pv last total cos sin num_heads=4 kv_num_heads=2 do_rotary=1 softcap=2.0",
    ];
    let net = Net::new(&lines, "got want keys wanted_keys")
        .constant("last", i32s(&[4]))
        .constant("total", i32s(&[5]));
    let (new, past): (&[usize], &[usize]) = (&[1, 2, 8], &[1, 2, 3, 4]);
    assert_pairs_agree(with_random(
        net.constant("places", ints(&[3, 4]).reshape(&[1, 2])),
        &[
            ("q", &[1, 2, 16]),
            ("k", new),
            ("v", new),
            ("pk", past),
            ("pv", past),
            ("cos", &[9, 2]),
            ("sin", &[9, 2]),
        ],
    ));
}

#[test]
fn grouped_attention_places_each_sequence_in_its_buffer_and_keeps_to_its_window() {
    let line = "y keys cache = ms.GroupQueryAttention q q v past past last total num_heads=1 kv_num_heads=1 local_window_size=2";
    let results = Net::new(&[line], "y cache")
        .constant("q", floats(&[2, 1, 1], &[0.0, 0.0]))
        .constant("v", floats(&[2, 1, 1], &[10.0, 20.0]))
        .constant("past", counting(&[2, 1, 4, 1]))
        .constant("last", i32s(&[2, 0]))
        .constant("total", i32s(&[3]))
        .run(&[]);
    // Queries of zero weigh all that they see alike.
    assert_eq!(results[0], floats(&[2, 1, 1], &[5.5, 20.0]));
    assert_eq!(results[1], floats(&[2, 1, 4, 1], &[0.0, 1.0, 10.0, 0.0, 20.0, 0.0, 0.0, 0.0]));
}

#[test]
fn all_forms_of_a_mask_hide_the_same_keys() {
    let lines = [
        "all = MatMul x w",
        "q k v = Split all axis=2 num_outputs=3",
        "want = Attention q k v visible q_num_heads=2 kv_num_heads=2",
        "by_bounds = ms.Attention x w _ bounds num_heads=2",
        "again = Identity want",
        "by_mask = ms.MultiHeadAttention q k v _ mask num_heads=2",
    ];
    let mask = i32s(&[0, 1, 1, 0]);
    let net = Net::new(&lines, "by_bounds want by_mask again")
        .constant("visible", mask.cast(DType::Bool))
        .constant("mask", mask.reshape(&[1, 4]))
        .constant("bounds", i32s(&[3, 1]));
    assert_pairs_agree(with_random(net, &[("x", &[1, 4, 6]), ("w", &[6, 12])]));
}

#[test]
fn packed_weights_have_their_lowest_bits_first() {
    let lines = [
        "y = ms.MatMulNBits x packed scales zeros K=3 N=1 bits=4 block_size=2",
        "rows = ms.GatherBlockQuantized table indices row_scales block_size=2",
    ];
    let results = Net::new(&lines, "y rows")
        .constant("x", floats(&[1, 3], &[1.0, 100.0, 10000.0]))
        .constant("packed", Tensor::from_vec(&[1, 2, 1], vec![0x52_u8, 0xf7]))
        .constant("table", Tensor::from_vec(&[2, 1], vec![0x52_u8, 0xf7]))
        .constant("scales", floats(&[2], &[1.0, 2.0]))
        .constant("row_scales", floats(&[2, 1], &[1.0, 2.0]))
        .constant("zeros", Tensor::from_vec(&[1], vec![0x31_u8]))
        .constant("indices", ints(&[-1, 2]))
        .run(&[]);
    assert_eq!(results, [floats(&[1, 1], &[80401.0]), floats(&[2, 2], &[-2.0, 14.0, 0.0, 0.0])]);
}
