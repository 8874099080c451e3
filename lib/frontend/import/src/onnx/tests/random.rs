//! Random ops.

use super::*;

fn seed(number: i32) -> Tensor {
    Tensor::from_vec(&[2], vec![number, 0])
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn normal_numbers_have_their_moments_and_share_nothing() {
    let lines = ["a = RandomNormal shape=[40000]", "b = RandomNormal shape=[40000]"];
    let module = Net::new(&lines, "a b").import();
    let (first, second) = (run(&module, &[seed(0)]), run(&module, &[seed(1)]));
    let a = first[0].to_f64();
    for (power, moment, tolerance) in [(1, 0.0, 0.02), (2, 1.0, 0.03), (3, 0.0, 0.08), (4, 3.0, 0.2)] {
        assert!((mean(a.iter().map(|x| x.powi(power))) - moment).abs() < tolerance, "{power}");
    }
    for other in [&first[1].to_f64()[..], &second[0].to_f64(), &a[1..], &a[256..]] {
        assert!(mean(a.iter().zip(other).map(|(a, b)| a * b)).abs() < 0.02);
    }
}

#[test]
fn draws_follow_their_probabilities() {
    let lines = [
        "half = RandomUniform shape=[20000] dtype=10",
        "coins = Bernoulli quarters",
        "classes = Multinomial logits sample_size=20000",
        "kept = Dropout quarters ratio training",
    ];
    let results = Net::new(&lines, "half coins classes kept")
        .constant("quarters", floats(&[20000], &[0.25; 20000]))
        .constant("logits", floats(&[1, 3], &[1.0, f32::NEG_INFINITY, 1.0 + 3_f32.ln()]))
        .constant("ratio", Tensor::scalar(DType::F32, 0.75))
        .constant("training", Tensor::scalar(DType::Bool, true))
        .run(&[seed(0)]);
    for (result, expected) in results.iter().zip([0.5, 0.25, 1.5, 0.25]) {
        assert!((mean(result.to_f64().into_iter()) - expected).abs() < 0.025, "{expected}");
    }
    assert!(results[0].to_f64().iter().all(|x| (0.0..1.0).contains(x)));
    assert!(!results[2].to_i64().contains(&1));
    assert!(results[3].to_f64().iter().all(|x| [0.0, 1.0].contains(x)));
}

#[test]
fn nodes_that_name_one_seed_draw_the_same() {
    let lines = [
        "a = RandomUniform shape=[9] seed=1.0",
        "b = RandomUniform shape=[9] seed=1.0",
        "c = RandomUniform shape=[9] seed=2.0",
    ];
    let results = Net::new(&lines, "a b c").run(&[seed(0)]);
    assert!(results[0] == results[1] && results[0] != results[2]);
}

#[test]
fn each_trip_draws_anew_whether_or_not_its_loop_is_unrolled() {
    let draws = |trips: i64| {
        let body = graph("trip going", &["noise = RandomUniform shape=[1]"], "going noise");
        let net = Net::new(&["y = Loop trips _"], "y").subgraph("body", body);
        net.constant("trips", Tensor::scalar(DType::I64, trips)).run(&[seed(0)])[0].to_f32()
    };
    let (short, long) = (draws(3), draws(9));
    assert_eq!(short, long[..3]);
    assert!(long.windows(2).all(|pair| pair[0] != pair[1]));
}
