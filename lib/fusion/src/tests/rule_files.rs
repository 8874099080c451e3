use std::path::{Path, PathBuf};

use crate::{Rule, RuleSet, Switches};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/fusion").join(name)
}

fn problems(text: &str) -> String {
    let added = Rule::parse(text)
        .and_then(|rules| rules.into_iter().try_for_each(|rule| RuleSet::built_in().add(rule)));
    format!("{:#}", added.unwrap_err())
}

#[test]
fn the_sample_rules_load() {
    let mut rules = RuleSet::built_in();
    rules.load(&example("rules.yaml")).unwrap();
    assert_eq!(rules.names().next(), Some("GatedProjection"));
    assert!(!rules.is_enabled("ConvPool") && rules.is_enabled("ConvEpilogue"));
}

#[test]
fn the_sample_switches_load() {
    let mut rules = RuleSet::built_in();
    assert!(rules.apply(&Switches::load(&example("switches.json")).unwrap()).is_empty());
    let enabled: Vec<_> = rules.names().filter(|name| rules.is_enabled(name)).collect();
    assert_eq!(enabled, ["ConvEpilogue", RuleSet::SIBLING_MATMULS]);
}

#[test]
fn switch_lines_take_cann_names_in_any_case() {
    let mut rules = RuleSet::built_in();
    let switches =
        Switches::parse("tbeeltwisefusionpass : OFF\r\n\r\nConvBatchnormFusionPass:off\nConvPol:off")
            .unwrap();
    let notices = rules.apply(&switches);
    assert!(!rules.is_enabled("ElementwiseWeb") && rules.is_enabled("ConvPool"));
    assert_eq!(switches.setting(Switches::BATCH_NORM_FOLDING), Some(false));
    insta::assert_snapshot!(notices.join("\n"));
}

#[test]
fn bad_rules_are_refused_with_their_place() {
    let with_steps = |steps| format!("{{fusion_pattern: Mine, match_rules: [{steps}]}}");
    let files = [
        r#"{"fusion_pattern": "Mine", "enabeld": true, "constraints": {"supported_dtypes": ["flaot16"]}}"#
            .to_owned(),
        r#"{"fusion_pattern": "Mine",, }"#.to_owned(),
        "fusion_pattern: ConvEpilog\nenabled: false".to_owned(),
        "- enabled: maybe\n- 7".to_owned(),
        "{fusion_pattern: Mine, format_version: 2, novel_key: 1}".to_owned(),
        with_steps("{op_type: Sigmod, atrs: {}}, {op_type: Softmax, attrs: {axs: 1}, repeat: [3, 2]}"),
        with_steps("{op_type: Relu, outputs: [hidden]}, {op_type: Relu, inputs: [hiden]}"),
        with_steps("{op_type: Relu, inputs: [x], outputs: [hidden]}, {op_type: Add, inputs: [x, hiden]}"),
        with_steps("{op_type: Relu, inputs: [a], outputs: [b]}, {op_type: Relu, inputs: [b], outputs: [a]}"),
        with_steps("{op_type: Relu, outputs: [a]}, {op_type: Relu, outputs: [a]}"),
    ];
    insta::assert_snapshot!(files.map(|text| format!("{text}\n=> {}", problems(&text))).join("\n\n"));
}
