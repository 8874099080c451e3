//! Types of a few bits.

use super::*;

const INT4: i32 = 22;

fn with_packed(mut net: Net, name: &str, data_type: i32, dims: &[i64], bytes: &'static [u8]) -> Net {
    let proto = TensorProto {
        name: name.into(),
        dims: dims.into(),
        data_type,
        raw_data: bytes.into(),
        ..Default::default()
    };
    net.graph.initializers.push(proto);
    net.opset(23)
}

#[test]
fn constants_are_widened_exactly() {
    let read = |data_type, count, bytes| {
        with_packed(Net::new(&["y = Cast w to=1"], "y"), "w", data_type, &[count], bytes).run(&[])[0].to_f32()
    };
    assert_eq!(read(INT4, 3, &[0x87, 0x0f]), [7.0, -8.0, -1.0]);
    assert_eq!(read(25, 4, &[0b1110_0100]), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(read(23, 4, &[0x71, 0x3c]), [0.5, 6.0, -2.0, 1.5]);
    assert_eq!(read(17, 2, &[0x7e, 0x81]), [448.0, -1.0 / 512.0]);
    assert_eq!(read(24, 2, &[127, 124]), [1.0, 0.125]);
}

#[test]
fn quantising_saturates_at_the_zero_point_s_own_type() {
    let lines =
        ["moved = Transpose zero", "q = QuantizeLinear x scale moved axis=0 block_size=2", "y = Cast q to=1"];
    let net = Net::new(&lines, "y")
        .constant("x", floats(&[4], &[-90.0, 3.0, 4.0, 90.0]))
        .constant("scale", floats(&[2], &[1.0, 2.0]));
    assert_eq!(
        with_packed(net, "zero", INT4, &[2], &[0xf1]).run(&[]),
        [floats(&[4], &[-8.0, 4.0, 1.0, 7.0])]
    );
}

#[test]
fn rounding_to_a_narrow_type_is_never_skipped() {
    for (line, data_type) in [("y = CastLike x w", INT4), ("y = QuantizeLinear x x w", 17)] {
        let net = Net::new(&[line], "y").input("x", DType::F32, "1");
        assert!(with_packed(net, "w", data_type, &[1], &[0]).error().contains("help: "), "{line}");
    }
}
