use super::{Expr, OPERATORS};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

fn value(text: &str) -> f64 {
    text.parse::<Expr>()
        .unwrap()
        .evaluate(&|name| name.len() as f64)
}

#[test]
fn operators_bind_as_the_vendors_mean_them() {
    assert_eq!(value("a > 70 | bb > 1"), 1.0);
    assert_eq!(value("a | a ^ 1"), 1.0);
    assert_eq!(value("10 - bb - a * 2"), 6.0);
    assert_eq!(value("a if bb > = 3 && a else 1e2 / -bb"), -50.0);
    assert_eq!(value("max(a, 0x10, bb) + d_ratio(a, 0)"), 16.0);
}

#[test]
fn what_cannot_be_computed_is_not_a_number() {
    assert!(value("max(0, a / 0)").is_nan());
    assert_eq!(value("a / 0 > 5"), 0.0);
}

#[test]
fn both_dialects_names_are_read_whole() {
    let cases = [
        (r"cpu@EVENT\,cmask\=1@u", "cpu@EVENT,cmask=1@u"),
        (r"topdown\-fe\-bound", "topdown-fe-bound"),
        (
            "metric_TMA_..Memory_Bound(%)",
            "metric_TMA_..Memory_Bound(%)",
        ),
        ("a[0]", "a[0]"),
        ("has_event( X.Y )", "has_event(X.Y)"),
    ];
    for (text, name) in cases {
        assert_eq!(text.parse::<Expr>().unwrap(), Expr::Name(name.into()));
    }
}

#[test]
fn a_name_that_cancels_out_has_degree_0() {
    let degree = |text: &str| {
        text.parse::<Expr>()
            .unwrap()
            .degree(&|name| (name == "t").into())
    };
    assert_eq!(
        [
            "a * (b * t) / (9 * t)",
            "min(a * t, t) / t if t > a * t else 3"
        ]
        .map(degree),
        [Some(0); 2]
    );
    assert_eq!(
        ["a / t", "t + 1", "a if t > 1 else b"].map(degree),
        [Some(-1), None, None]
    );
}

#[test]
fn depth_is_limited() {
    for text in [
        "(".repeat(100_000),
        "-".repeat(100_000),
        "a+".repeat(100_000),
        "a if a else ".repeat(100_000),
    ] {
        assert!(
            text.parse::<Expr>()
                .unwrap_err()
                .message
                .contains("operations deep")
        );
    }
}

fn any_expr() -> impl Strategy<Value = Expr> {
    let leaf = prop_oneof![
        (-1e6..1e6).prop_map(Expr::Number),
        "[a-z#][a-z.:=/-]{0,6}".prop_map(Expr::Name)
    ];
    leaf.prop_recursive(5, 40, 3, |inner| {
        prop_oneof![
            (0..OPERATORS.len(), inner.clone(), inner.clone()).prop_map(|(at, a, b)| Expr::binary(
                OPERATORS[at].0,
                a,
                b
            )),
            [inner.clone(), inner.clone(), inner].prop_map(|parts| Expr::If(parts.into())),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_formula_survives_being_written_and_read(expr in any_expr()) {
        prop_assert_eq!(expr.to_string().parse::<Expr>().unwrap().to_string(), expr.to_string());
        prop_assert_eq!(value(&expr.to_string()).to_string(), expr.evaluate(&|name| name.len() as f64).to_string());
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_place(text in r"[ a-fx0-9().,@`\\\[\]%<>=&|+*/#é-]{0,24}") {
        prop_assert!(text.parse::<Expr>().map_or_else(|error| error.message.contains("column"), |_| true));
    }
}
