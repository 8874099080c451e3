use ge_isa::scalar::ScalarOp::{self, *};

use super::{OUTPUT, Program};

/// Applies `op` to two registers. Both are in the integer and in the float file.
fn apply(op: ScalarOp, rounding: u32, a: u64, b: Option<u64>, float_result: bool) -> u64 {
    let mut program = Program::default();
    program.constant(5, a).constant(6, b.unwrap_or(0)).constant(28, OUTPUT);
    program.scalar(FmvDX, 5, 5, 0).scalar(FmvDX, 6, 6, 0).scalar(op, 7, 5, if b.is_some() { 6 } else { 0 });
    *program.0.last_mut().unwrap() |= rounding << 12;
    program.scalar(if float_result { Fsd } else { Sd }, 0, 28, 7);
    u64::from_le_bytes(program.run(1, &[], 8).unwrap().0.try_into().unwrap())
}

fn single(value: f32) -> u64 {
    !0 << 32 | u64::from(value.to_bits())
}

#[test]
fn integer_edge_cases_follow_the_manual() {
    for (op, a, b, expected) in [
        (Div, 7, 0, -1),
        (Div, i64::MIN, -1, i64::MIN),
        (Rem, -7, 0, -7),
        (Rem, -7, 2, -1),
        (Divw, i32::MIN.into(), -1, i32::MIN.into()),
        (Addw, i32::MAX.into(), 1, i32::MIN.into()),
        (Srlw, -1, 33, i32::MAX.into()),
        (Mulhu, -1, -1, -2),
        (Mulhsu, -1, -1, -1),
    ] {
        assert_eq!(apply(op, 0, a as u64, Some(b as u64), false) as i64, expected, "{op:?}");
    }
}

#[test]
fn float_edge_cases_follow_the_manual() {
    assert_eq!(apply(FminS, 0, single(f32::NAN), Some(single(2.0)), true), single(2.0));
    assert_eq!(apply(FmaxS, 0, single(-0.0), Some(single(0.0)), true), single(0.0));
    assert_eq!(apply(FaddS, 0, 1.0_f32.to_bits().into(), Some(single(1.0)), true), single(f32::NAN));
    assert_eq!(apply(FcvtHS, 0, single(65520.0), None, true), !0 << 16 | 0x7c00);
    assert_eq!(apply(FcvtSL, 3, (1 << 24) + 1, None, true), single(16_777_218.0));
    assert_eq!(apply(FcvtWS, 1, single(f32::NAN), None, false), i32::MAX as u64);
    let rounded = [0, 1, 2, 3, 4].map(|mode| apply(FcvtWS, mode, single(-2.5), None, false) as i64);
    assert_eq!(rounded, [-2, -2, -3, -2, -3]);
}
