use std::path::{Path, PathBuf};

use crate::{Rule, RuleSet, Switches};

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../examples/fusion").join(name)
}

fn problems(text: &str) -> String {
    format!("{:#}", RuleSet::built_in().add_text(text).unwrap_err())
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
fn each_problem_has_its_own_line() {
    let yaml = "# Mine.
- fusion_pattern: First
  match_rules: {op_type: Relu}
- fusion_pattern: Second
  enabeld: true
  match_rules:
    - op_type: Relu
    - inputs: [x]
      OP_TYPE:
        - Tanh
        - Sigmod";
    let json = r#"[
  {"fusion_pattern": "First", "match_rules": {"op_type": "Relu"}},
  {"fusion_pattern": "Second",
   "enabeld": true,
   "constraints": {
     "max_hidden_dim": 1.5
   },
   "match_rules": [
     {"op_type": "Relu"},
     {"inputs": ["x"]}]}
]"#;
    let lines = |text| -> Vec<usize> {
        let numbered = |line: &str| line.strip_prefix("line ")?.split(':').next()?.parse().ok();
        problems(text).lines().filter_map(numbered).collect()
    };
    assert_eq!(lines(yaml), [5, 11]);
    assert_eq!(lines(json), [4, 10, 6]);
    assert_eq!(lines("- fusion_pattern: ConvPool\n\n- fusion_pattern: Unheard"), [3]);
    assert!(problems(&"- 7\n".repeat(1000)).ends_with("\nand 950 more"));
}

#[test]
fn a_rule_reads_the_same_however_it_was_saved() {
    let read = |text: &str| format!("{:?}", Rule::parse(text).unwrap());
    let json = r#"{"fusion_pattern":"Mine","description":"\ud83d\ude00 \/","match_rules":[
        {"op_type":"LayerNorm","inputs":["y","n","01"],"outputs":["1_0"],"attrs":{"epsilon":1e-06}}]}"#;
    let yaml = "fusion_pattern: Mine # A comment.
version: 1.0
match_rules:
- op_type: LayerNorm
  inputs: [
  y, n, 01
  ]
  outputs: 1_0
  attrs: {epsilon: 1.0e-06}";
    let tabbed = json.replace(',', ",\r\n\t").replace(':', ":\t");
    let marked = format!("%YAML 1.1\n---\n{yaml}\n...\n").replace('\n', "\r\n");
    for text in [yaml, &tabbed, &format!("\t[{json}]"), &marked, &yaml.replace(' ', "\u{a0}")] {
        assert_eq!(read(text), read(json), "{text}");
    }
}

#[test]
fn an_empty_file_and_a_repeated_key_are_refused() {
    for text in ["", "# Nothing yet.\n", "null"] {
        assert_eq!(problems(text), "the file holds no rule");
    }
    for again in ["enabled", "Enabled"] {
        let message = problems(&format!("fusion_pattern: ConvPool\nenabled: on\n{again}: off"));
        assert!(message.contains(&format!("the key {again:?} is given twice at line 3")), "{message}");
    }
}

#[test]
fn changing_a_rule_keeps_the_constraints_that_the_change_leaves_out() {
    let mut rules = RuleSet::none();
    let text = "- {fusion_pattern: Mine, match_rules: {op_type: Relu}, constraints: {max_hidden_dim: 4}}
- {fusion_pattern: Mine, absorb: Movement}";
    rules.add_text(text).unwrap();
    assert_eq!(rules.enabled()[0].constraints.max_hidden_dim, Some(4));
}

#[test]
fn bad_rules_are_refused_with_their_place() {
    let with_steps = |steps| format!("{{fusion_pattern: Mine, match_rules: [{steps}]}}");
    let files = [
        r#"{"fusion_pattern": "Mine", "enabeld": true, "constraints": {"supported_dtypes": ["flaot16"]}}"#
            .to_owned(),
        r#"{"fusion_pattern": "Mine",, }"#.to_owned(),
        "fusion_pattern: ConvEpilog\nenabled: false".to_owned(),
        "{fusion_pattern: ' ', match_rules: {op_type: Relu}}".to_owned(),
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
