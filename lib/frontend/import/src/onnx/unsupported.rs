//! What ONNX models hold that we lack, and what their users can try instead.

use super::ops::MICROSOFT;
use super::proto::{AttributeKind, AttributeProto};

const BEFORE_OPTIMISING: &str = "use the model from before ONNX Runtime optimised it";
const SEPARATE_CACHES: &str = "export the model with past and present as separate tensors";
const PLAIN_CACHE: &str = "build the model with a cache of floats that holds the whole sequence";
const FOR_THE_CPU: &str = "build or optimise the model for the CPU";

/// What to try in place of an op that has no importer.
pub fn advice_for_op(domain: &str, op_type: &str) -> Option<&'static str> {
    Some(match (domain, op_type) {
        (MICROSOFT, "BeamSearch" | "GreedySearch" | "Sampling" | "WhisperBeamSearch") => {
            "export the encoder and the decoder on their own, and search in your program"
        }
        (MICROSOFT, "PagedAttention" | "SparseAttention" | "DecoderMaskedMultiHeadAttention") => {
            "build the model with GroupQueryAttention or MultiHeadAttention"
        }
        (MICROSOFT, "MoE" | "QMoE" | "GatedDeltaNet") => {
            "export the model with torch.onnx, which writes standard ops"
        }
        (MICROSOFT, "EPContext") => {
            "it holds code for another device, so use the model that it was made from"
        }
        (MICROSOFT, "Tokenizer") | ("ai.onnx.contrib", _) | ("", "RegexFullMatch" | "TfIdfVectorizer") => {
            "prepare text and images in your program"
        }
        ("", _) if op_type.starts_with("String") => "prepare text in your program",
        ("com.microsoft.nchwc" | "com.ms.internal.nhwc", _) => {
            "optimise the model at ORT_ENABLE_EXTENDED or lower, which keeps the standard layout"
        }
        (MICROSOFT, _) => BEFORE_OPTIMISING,
        ("ai.onnx.ml", "ZipMap") => "convert the model with zipmap=False",
        ("ai.onnx.ml", _) => "convert the model to tensor ops, as Hummingbird does",
        ("org.pytorch.aten", _) | ("", "ATen") => "compile the PyTorch program itself, with torch.export",
        _ => return None,
    })
}

/// A part of an op that its importer lacks.
pub struct Gap {
    op_types: &'static [&'static str],
    part: Part,
    pub advice: &'static str,
}

enum Part {
    /// An attribute, and the integers for which it changes nothing. As text, that is "NONE".
    Attribute(&'static str, &'static [i64]),
    Input(usize, &'static str),
}

const fn gap(op_types: &'static [&'static str], part: Part, advice: &'static str) -> Gap {
    Gap { op_types, part, advice }
}

const MICROSOFT_GAPS: &[Gap] = &[
    gap(&["Attention", "QAttention"], Part::Attribute("do_rotary", &[0]), FOR_THE_CPU),
    gap(&["Attention", "QAttention"], Part::Attribute("past_present_share_buffer", &[0]), SEPARATE_CACHES),
    gap(&["Attention"], Part::Input(6, "past_sequence_length"), SEPARATE_CACHES),
    gap(&["MultiHeadAttention"], Part::Input(8, "past_sequence_length"), SEPARATE_CACHES),
    gap(&["MultiHeadAttention"], Part::Input(9, "cache_indirection"), SEPARATE_CACHES),
    gap(&["GroupQueryAttention"], Part::Attribute("sliding_window_cache", &[0]), PLAIN_CACHE),
    gap(&["GroupQueryAttention"], Part::Attribute("kv_cache_bit_width", &[0]), PLAIN_CACHE),
    gap(&["GroupQueryAttention"], Part::Attribute("k_quant_type", &[]), PLAIN_CACHE),
    gap(&["GroupQueryAttention"], Part::Attribute("v_quant_type", &[]), PLAIN_CACHE),
    gap(&["MatMulNBits"], Part::Attribute("weight_prepacked", &[0]), FOR_THE_CPU),
    gap(&["CausalConvWithState", "LinearAttention"], Part::Attribute("state_window", &[0]), FOR_THE_CPU),
    gap(&["CausalConvWithState"], Part::Attribute("ndim", &[1]), BEFORE_OPTIMISING),
    gap(&["CausalConvWithState"], Part::Attribute("channels_last", &[0]), BEFORE_OPTIMISING),
];

pub fn gaps<'a>(domain: &'a str, op_type: &'a str) -> impl Iterator<Item = &'static Gap> + 'a {
    MICROSOFT_GAPS.iter().filter(move |gap| domain == MICROSOFT && gap.op_types.contains(&op_type))
}

impl Gap {
    pub fn name(&self) -> &'static str {
        let (Part::Attribute(name, _) | Part::Input(_, name)) = self.part;
        name
    }

    /// Whether a node uses the part, given its attribute of this gap's name and which inputs it has.
    pub fn is_used(&self, attribute: Option<&AttributeProto>, has_input: impl Fn(usize) -> bool) -> bool {
        match self.part {
            Part::Input(index, _) => has_input(index),
            Part::Attribute(_, neutral) => attribute.is_some_and(|value| match value.kind() {
                AttributeKind::String => !value.string.eq_ignore_ascii_case(b"none"),
                _ => !neutral.contains(&value.int),
            }),
        }
    }
}
