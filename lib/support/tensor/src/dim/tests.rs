use super::*;

fn dim(text: &str) -> Dim {
    text.parse().unwrap()
}

#[test]
fn equal_expressions_compare_equal() {
    assert_eq!((dim("h") - 1).div_floor(2) + 1, dim("floordiv(h + 1, 2)"));
    assert_eq!((dim("past + 1") * dim("64*batch")).div_floor(dim("batch*past + batch")), Dim::int(64));
    assert_eq!(dim("6*n + 2").div_floor(4), dim("n + floordiv(n + 1, 2)"));
    assert_eq!(dim("4*n").rem_floor(2), Dim::ZERO);
}

#[test]
fn ranges_decide_minima_and_maxima() {
    assert_eq!(dim("min(n{1~512}, 512)"), dim("n{1~512}"));
    assert_eq!(dim("n").min(i64::MAX), dim("n"));
    assert_eq!(dim("max(min(n, 512), n)"), dim("n"));
    assert_eq!(dim("max(max(a, b), a)"), dim("max(b, a)"));
    assert!(!dim("n{1~8}").may_equal(9));
    assert!(!dim("n").may_equal(dim("n + 1")));
    assert!(dim("n").may_equal(dim("m")));
}

#[test]
fn text_parses_back() {
    for text in ["-3", "2*a*b - c + 7", "'it''s odd'{1~4}", "min(64, floordiv(h + 1, 2))"] {
        assert_eq!(format!("{:#}", dim(text)), text);
    }
    for text in ["", "a +", "f(a)", "n{4~1}", "'open", &"min(".repeat(10_000)] {
        assert!(text.parse::<Dim>().is_err());
    }
}

#[test]
fn simplification_and_bounds_agree_with_plain_arithmetic() {
    let (a, b) = (Dim::ranged("a", 0, 9), Dim::ranged("b", 1, 5));
    let formula = |a: &Dim, b: &Dim| {
        let halves = (a * 6 - b * 2 - 3).div_floor(4);
        halves.max(b - 4).min(a * b).div_ceil(b) + a.rem_floor(3) - a.div_floor(-2)
    };
    let symbolic = formula(&a, &b);
    let (low, high) = symbolic.bounds();
    for (a, b) in (0..=9).flat_map(|a| (1..=5).map(move |b| (a, b))) {
        let expected = formula(&Dim::int(a), &Dim::int(b));
        assert_eq!(symbolic.substitute(&Bindings::from_iter([("a", a), ("b", b)])), expected);
        assert!((low..=high).contains(&expected.as_int().unwrap()));
    }
}

#[test]
fn matching_a_shape_checks_ranges_and_repeats() {
    let declared = [dim("n{1~8}"), dim("2*n"), Dim::int(3)];
    let error = |shape: &[usize]| Bindings::new().match_shape(&declared, shape).unwrap_err().to_string();
    assert!(Bindings::new().match_shape(&declared, &[4, 8, 3]).is_ok());
    assert_eq!(error(&[9, 18, 3]), "n is 9, outside its range 1~8");
    assert_eq!(error(&[4, 7, 3]), "axis 1 has size 7, not 8");
}

#[test]
fn a_product_of_many_sums_stays_short_and_keeps_its_value() {
    let product: Dim = (0..40).map(|index| dim(&format!("a{index} + b{index}"))).product();
    assert!(product.formula_size() < 40 * MOST_GROWTH);
    let parsed = dim(&format!("{product:#}"));
    for formula in [product, parsed] {
        assert_eq!(formula.substitute_with(&|_| Some(Dim::ONE)), Dim::int(1 << 40));
    }
}

#[test]
fn a_short_text_cannot_stand_for_a_vast_formula() {
    let doubling = "floordiv(3*".repeat(100) + "n" + &", 2)".repeat(100);
    assert!(format!("{:#}", doubling.parse::<Dim>().unwrap_err()).contains("multiplied out"));
}

#[test]
fn formulas_are_measured() {
    let formula = dim("2*a*b + min(floordiv(c, 2), 7)");
    assert_eq!((formula.formula_size(), formula.formula_depth()), (5, 2));
}

#[test]
fn a_product_in_floating_point_is_the_same_for_an_open_size_as_for_a_fixed_one() {
    for factor in [0.9, 0.7, 1.3, 0.2, 1.0 / 3.0, 1.5, 0.25, 3.0] {
        let open = [dim("n").mul_f32(factor as f32), dim("n").mul_f64(factor)];
        let [single, double] = open.map(|formula| dim(&format!("{formula:#}")));
        for n in 0..2000 {
            let at = |formula: &Dim| formula.substitute(&Bindings::from_iter([("n", n)])).as_int();
            assert_eq!(at(&single), Some((n as f32 * factor as f32) as i64));
            assert_eq!(at(&double), Some((n as f64 * factor) as i64));
        }
    }
    assert_eq!(dim("mul_f32(n, 2)"), dim("2*n"));
    assert_eq!(dim("mul_f32(n{10~640}, 0.9)").bounds(), (9, 576));
    assert!("mul_f32(n, -1)".parse::<Dim>().is_err());
}

#[test]
fn the_lowest_integer_parses() {
    assert_eq!(dim(&i64::MIN.to_string()), Dim::int(i64::MIN));
}
