//! Reads and checks a file of rules.

use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use ge_tensor::DType;

use super::document::{Document, Item};
use super::pattern::Attribute;
use super::rule::{Constraints, Rule};
use super::{OpType, Pattern, Step};

/// The version of the format. A rule's own `version` is a free label.
const FORMAT_VERSION: usize = 1;
const MOST_STEPS: usize = 64;
const MOST_REPEATS: usize = 64;
const MOST_PROBLEMS: usize = 50;
/// A message lists the words that it knows if they are no more than this.
const MOST_CHOICES: usize = 20;

const RULE_KEYS: &[&str] = &[
    "fusion_pattern",
    "format_version",
    "version",
    "description",
    "enabled",
    "match_rules",
    "absorb",
    "fusion_strategy",
    "constraints",
];
const STEP_KEYS: &[&str] = &["op_type", "inputs", "outputs", "attrs", "shape", "repeat"];
const STRATEGY_KEYS: &[&str] = &["target_op", "estimated_speedup", "memory_saving_mb"];
const CONSTRAINT_KEYS: &[&str] = &["max_hidden_dim", "supported_dtypes"];
const DTYPE_NAMES: &[(&str, DType)] = &[
    ("float16", DType::F16),
    ("fp16", DType::F16),
    ("half", DType::F16),
    ("bfloat16", DType::Bf16),
    ("float32", DType::F32),
    ("fp32", DType::F32),
    ("float", DType::F32),
    ("float64", DType::F64),
    ("double", DType::F64),
    ("int8", DType::I8),
    ("uint8", DType::U8),
    ("int16", DType::I16),
    ("uint16", DType::U16),
    ("int32", DType::I32),
    ("uint32", DType::U32),
    ("int64", DType::I64),
    ("uint64", DType::U64),
    ("bool", DType::Bool),
];

impl Rule {
    /// Reads one rule or a list, in JSON or YAML. The error lists the problems, each with its line.
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        rules(&Document::parse(text)?)
    }
}

/// One rule for each of the document's elements. The error lists every problem, with its line.
pub fn rules(document: &Document) -> Result<Vec<Rule>> {
    let root = document.root();
    ensure!(!root.value.is_null(), "the file holds no rule");
    let mut reader = Reader { rule: String::new(), path_to_rule: 0, problems: Vec::new(), unlisted: 0 };
    let elements = root.elements();
    let rules: Vec<_> =
        elements.iter().enumerate().filter_map(|(index, item)| reader.rule(index, item)).collect();
    let Reader { mut problems, unlisted, .. } = reader;
    problems.extend((unlisted > 0).then(|| format!("and {unlisted} more")));
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(rules)
}

/// Each method returns `None` once it has recorded a problem, so that one run finds them all.
struct Reader {
    /// What messages call the rule that is being read.
    rule: String,
    /// The length of the path to that rule.
    path_to_rule: usize,
    problems: Vec<String>,
    unlisted: usize,
}

impl Reader {
    /// Names `item`, and gives the line of `culprit`, which lies in it.
    fn record(&mut self, item: &Item, culprit: &Item, problem: impl Display) {
        if self.problems.len() == MOST_PROBLEMS {
            self.unlisted += 1;
            return;
        }
        let mut place = format!("line {}: {}", culprit.line, self.rule);
        if item.path.len() > self.path_to_rule {
            place += &format!(", {}", item.path[self.path_to_rule..].trim_start_matches('.'));
        }
        self.problems.push(format!("{place}: {problem}"));
    }

    fn refuse<T>(&mut self, item: &Item, problem: impl Display) -> Option<T> {
        self.record(item, item, problem);
        None
    }

    fn expected<T>(&mut self, item: &Item, kind: &str) -> Option<T> {
        self.refuse(item, format!("expected {kind}, not {}", item.value))
    }

    fn check_keys(&mut self, item: &Item, known: &[&str]) -> Option<()> {
        for (key, entry) in item.entries().or_else(|| self.expected(item, "keys with values"))? {
            if !known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                self.record(item, &entry, unknown("key", key, known));
            }
        }
        Some(())
    }

    fn list<T>(
        &mut self,
        item: Option<Item>,
        mut read: impl FnMut(&mut Self, &Item) -> Option<T>,
    ) -> Option<Vec<T>> {
        let elements = item.iter().flat_map(Item::elements);
        elements.map(|element| read(self, &element)).collect::<Vec<_>>().into_iter().collect()
    }

    fn text(&mut self, item: &Item) -> Option<String> {
        item.value.as_str().map(|text| text.trim().to_owned()).or_else(|| self.expected(item, "a name"))
    }

    fn size(&mut self, item: &Item) -> Option<usize> {
        let size = item.value.to_string().trim_matches(['"', ' ']).parse().ok();
        size.or_else(|| self.expected(item, "a whole number"))
    }

    fn flag(&mut self, item: &Item) -> Option<bool> {
        match item.value.to_string().trim_matches('"').to_lowercase().as_str() {
            "true" | "on" | "yes" => Some(true),
            "false" | "off" | "no" => Some(false),
            _ => self.expected(item, "true or false"),
        }
    }

    fn rule(&mut self, index: usize, item: &Item) -> Option<Rule> {
        (self.rule, self.path_to_rule) = (format!("rule {}", index + 1), item.path.len());
        let name = item.get("fusion_pattern").map(|name| self.rule_name(&name));
        if let Some(Some(name)) = &name {
            self.rule = format!("rule {name:?}");
        }
        if let Some(version) = item.get("format_version")
            && self.size(&version)? > FORMAT_VERSION
        {
            return self
                .refuse(&version, format!("this GE reads up to {FORMAT_VERSION}\n  help: use a newer GE"));
        }
        self.check_keys(item, RULE_KEYS)?;
        if let Some(strategy) = item.get("fusion_strategy") {
            self.check_keys(&strategy, STRATEGY_KEYS);
        }
        let name = name.unwrap_or_else(|| self.refuse(item, "fusion_pattern, the rule's name, is missing"));
        let enabled = item.get("enabled").map_or(Some(true), |enabled| self.flag(&enabled));
        let pattern = item.get("match_rules").and_then(|steps| self.pattern(&steps));
        let absorbs = self.list(item.get("absorb"), Self::op_type);
        let constraints = item.get("constraints").and_then(|constraints| self.constraints(&constraints));
        Some(Rule {
            name: name?,
            enabled: enabled?,
            is_built_in: false,
            pattern,
            absorbs: absorbs?,
            constraints: constraints.unwrap_or_default(),
            check: None,
        })
    }

    fn rule_name(&mut self, item: &Item) -> Option<String> {
        let name = self.text(item)?;
        if name.is_empty() { self.expected(item, "a name") } else { Some(name) }
    }

    fn pattern(&mut self, item: &Item) -> Option<Pattern> {
        let elements = item.elements();
        if !(1..=MOST_STEPS).contains(&elements.len()) {
            return self.refuse(item, format!("a pattern has 1 to {MOST_STEPS} ops"));
        }
        match Pattern::new(self.list(Some(item.clone()), Self::step)?) {
            Ok(pattern) => Some(pattern),
            Err((index, problem)) => self.refuse(&elements[index], problem),
        }
    }

    fn step(&mut self, item: &Item) -> Option<Step> {
        self.check_keys(item, STEP_KEYS)?;
        let op_types = match self.list(item.get("op_type"), Self::op_type) {
            Some(op_types) if op_types.is_empty() => self.refuse(item, "op_type is missing"),
            op_types => op_types,
        };
        let inputs = self.list(item.get("inputs"), Self::text);
        let outputs = self.list(item.get("outputs"), Self::text);
        let attributes =
            item.get("attrs").map_or(Some(Vec::new()), |attributes| self.attributes(&attributes));
        let shape = item.get("shape").and_then(|shape| self.list(Some(shape), Self::dimension));
        let repeat = item.get("repeat").and_then(|repeat| self.repeat(&repeat));
        let step = Step {
            op_types: op_types?,
            inputs: inputs?,
            outputs: outputs?,
            attributes: attributes?,
            shape,
            repeat,
        };
        if step.repeat.is_some() && (step.inputs.len() > 1 || step.outputs.len() > 1) {
            return self
                .refuse(item, "an op that repeats has one input and one output: the ends of the chain");
        }
        Some(step)
    }

    fn op_type(&mut self, item: &Item) -> Option<OpType> {
        let name = self.text(item)?;
        OpType::named(&name).or_else(|| {
            self.refuse(item, unknown("op type", &name, &OpType::all_names().collect::<Vec<_>>()))
        })
    }

    fn attributes(&mut self, item: &Item) -> Option<Vec<(Attribute, Vec<f64>)>> {
        self.check_keys(item, &Attribute::NAMES.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
        let given =
            Attribute::NAMES.iter().filter_map(|&(name, attribute)| Some((attribute, item.get(name)?)));
        given.map(|(attribute, value)| Some((attribute, self.list(Some(value), Self::number)?))).collect()
    }

    /// YAML 1.1 writes `1e-06` in a way that reads back as a string.
    fn number(&mut self, item: &Item) -> Option<f64> {
        let number = item.value.as_f64().or_else(|| item.value.as_str()?.trim().parse().ok());
        number.or_else(|| item.value.as_bool().map(f64::from)).or_else(|| self.expected(item, "a number"))
    }

    /// `64`, `"1~512"`, or for any size `-1` or `"*"`.
    fn dimension(&mut self, item: &Item) -> Option<Option<RangeInclusive<usize>>> {
        let text = item.value.to_string().replace(['"', ' '], "");
        let (least, most) = text.split_once('~').unwrap_or((&text, &text));
        match (least.parse(), most.parse()) {
            _ if text == "-1" || text == "*" => Some(None),
            (Ok(least), Ok(most)) if least <= most => Some(Some(least..=most)),
            _ => self.expected(item, "a size, a range such as \"1~512\", or -1"),
        }
    }

    fn repeat(&mut self, item: &Item) -> Option<RangeInclusive<usize>> {
        match self.list(Some(item.clone()), Self::size)?[..] {
            [count] if count <= MOST_REPEATS => Some(count..=count),
            [least, most] if least <= most && most <= MOST_REPEATS => Some(least..=most),
            _ => self.expected(item, &format!("a count, or [least, most], up to {MOST_REPEATS}")),
        }
    }

    fn constraints(&mut self, item: &Item) -> Option<Constraints> {
        self.check_keys(item, CONSTRAINT_KEYS)?;
        Some(Constraints {
            max_hidden_dim: item.get("max_hidden_dim").and_then(|size| self.size(&size)),
            supported_dtypes: item
                .get("supported_dtypes")
                .and_then(|list| self.list(Some(list), Self::dtype)),
        })
    }

    fn dtype(&mut self, item: &Item) -> Option<DType> {
        let name = self.text(item)?;
        let lower = name.to_lowercase();
        let spelled = DTYPE_NAMES.iter().find(|(known, _)| *known == lower.trim_start_matches("dt_"));
        let dtype = spelled.map(|(_, dtype)| *dtype).or_else(|| lower.parse().ok());
        let known: Vec<_> = DTYPE_NAMES.iter().map(|(name, _)| *name).collect();
        dtype.or_else(|| self.refuse(item, unknown("type", &name, &known)))
    }
}

fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    let mut hint = ge_files::did_you_mean(word, known);
    if hint.is_empty() && known.len() <= MOST_CHOICES {
        hint = format!("\n  help: use one of {}", known.join(", "));
    }
    format!("unknown {kind} {word:?}{hint}")
}
