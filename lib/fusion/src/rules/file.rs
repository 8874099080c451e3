//! Reads and checks a file of rules.

use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{Result, anyhow, ensure};
use ge_tensor::DType;
use serde_json::Value;

use super::pattern::Attribute;
use super::{Constraints, OpType, Pattern, Rule, Step};

/// The version of the format. A rule's own `version` is a free label.
const FORMAT_VERSION: usize = 1;
const MOST_STEPS: usize = 64;
const MOST_REPEATS: usize = 64;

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

pub fn parse(text: &str) -> Result<Vec<Rule>> {
    // Text from a web page may have spaces that do not break, which neither format knows.
    let document = parse_document(&text.replace('\u{a0}', " "))?;
    ensure!(!document.is_null(), "the file holds no rule");
    let mut reader = Reader::default();
    let entries = document.as_array().map_or(std::slice::from_ref(&document), Vec::as_slice);
    let rules: Vec<_> = entries.iter().enumerate().map(|(index, entry)| reader.rule(index, entry)).collect();
    ensure!(reader.problems.is_empty(), "{}", reader.problems.join("\n"));
    Ok(rules.into_iter().flatten().collect())
}

/// JSON's messages are the better ones for a file that is meant as JSON.
fn parse_document(text: &str) -> Result<Value> {
    serde_json::from_str(text).or_else(|json_error| {
        serde_norway::from_str(text).map_err(|yaml_error| match text.trim_start().starts_with(['{', '[']) {
            true => anyhow!("not valid JSON: {json_error}"),
            false => anyhow!("not valid YAML: {yaml_error}"),
        })
    })
}

/// A part of the document, and the path to it.
#[derive(Clone)]
struct Item<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Item<'a> {
    /// Keys may have any letter case. An empty value is as good as none.
    fn get(&self, key: &str) -> Option<Self> {
        let (_, value) =
            self.value.as_object()?.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
        let separator = if self.path.ends_with(' ') { "" } else { "." };
        (!value.is_null()).then(|| Self { value, path: format!("{}{separator}{key}", self.path) })
    }

    /// A lone value counts as a list of one.
    fn elements(&self) -> Vec<Self> {
        let element = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
        match self.value.as_array() {
            Some(values) => values.iter().enumerate().map(element).collect(),
            None => vec![self.clone()],
        }
    }
}

/// Each method returns `None` once it has recorded a problem, so that one run finds them all.
#[derive(Default)]
struct Reader {
    problems: Vec<String>,
}

impl Reader {
    fn refuse<T>(&mut self, item: &Item, problem: impl Display) -> Option<T> {
        self.problems.push(format!("{}: {problem}", item.path.trim_end_matches([' ', ','])));
        None
    }

    fn expected<T>(&mut self, item: &Item, kind: &str) -> Option<T> {
        self.refuse(item, format!("expected {kind}, not {}", item.value))
    }

    fn unknown<T>(&mut self, item: &Item, kind: &str, word: &str, known: &[&str]) -> Option<T> {
        let mut hint = ge_files::did_you_mean(word, known);
        if hint.is_empty() && known.len() <= DTYPE_NAMES.len() {
            hint = format!("\n  help: use one of {}", known.join(", "));
        }
        self.refuse(item, format!("unknown {kind} {word:?}{hint}"))
    }

    fn check_keys(&mut self, item: &Item, known: &[&str]) -> Option<()> {
        let object = item.value.as_object().or_else(|| self.expected(item, "keys with values"))?;
        for key in object.keys().filter(|key| !known.iter().any(|name| name.eq_ignore_ascii_case(key.trim())))
        {
            self.unknown::<()>(item, "key", key, known);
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

    fn rule(&mut self, index: usize, value: &Value) -> Option<Rule> {
        let mut item = Item { value, path: format!("rule {}, ", index + 1) };
        let name = item.get("fusion_pattern").map(|name| self.text(&name));
        if let Some(Some(name)) = &name {
            item.path = format!("rule {name:?}, ");
        }
        if let Some(version) = item.get("format_version")
            && self.size(&version)? > FORMAT_VERSION
        {
            return self
                .refuse(&version, format!("this GE reads up to {FORMAT_VERSION}\n  help: use a newer GE"));
        }
        self.check_keys(&item, RULE_KEYS)?;
        if let Some(strategy) = item.get("fusion_strategy") {
            self.check_keys(&strategy, STRATEGY_KEYS);
        }
        let name = name.unwrap_or_else(|| self.refuse(&item, "fusion_pattern, the rule's name, is missing"));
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
        OpType::named(&name)
            .or_else(|| self.unknown(item, "op type", &name, &OpType::all_names().collect::<Vec<_>>()))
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
        dtype.or_else(|| {
            self.unknown(item, "type", &name, &DTYPE_NAMES.iter().map(|(name, _)| *name).collect::<Vec<_>>())
        })
    }
}
