//! Resizing. The expected pixels are ONNX Runtime's.

use super::*;

const FLOOR: &str = "coordinate_transformation_mode=asymmetric nearest_mode=floor";

/// Resizes the row 0, 1, 2 and so on, and requires the same result with its length fixed and open.
fn resized(length: usize, scale: f32, attributes: &str) -> Vec<f32> {
    let [fixed, open] = [length.to_string(), "n".to_owned()].map(|size| {
        let net = Net::new(&[&format!("y = Resize x _ scales {attributes}")], "y");
        net.input("x", DType::F32, &size)
            .constant("scales", floats(&[1], &[scale]))
            .run(&[counting(&[length])])
    });
    assert_eq!(fixed, open);
    fixed[0].to_f32()
}

#[test]
fn the_size_is_a_product_in_f32() {
    for (length, scale, size) in [(640, 0.9, 576), (20, 0.7, 14), (100, 1.3, 130), (9, 1.0 / 3.0, 3)] {
        assert_eq!(resized(length, scale, "mode=linear").len(), size);
    }
}

#[test]
fn nearest_divides_by_the_scale_in_f32() {
    assert_eq!(resized(20, 0.2, FLOOR), [0.0, 5.0, 10.0, 15.0]);
    assert_eq!(resized(12, 1.0 / 3.0, FLOOR), [0.0, 3.0, 6.0, 9.0]);
    assert_eq!(resized(6, 1.2, FLOOR), [0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn a_row_that_keeps_its_length_is_copied() {
    assert_eq!(resized(4, 1.1, "mode=linear"), [0.0, 1.0, 2.0, 3.0]);
}
