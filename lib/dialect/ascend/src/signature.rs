//! How a row of the instruction table becomes the operands and attributes of an op.

use ge_isa::{Definition, Operand, Statics};
use ge_tensor::DType;

pub struct Signature {
    pub modifiers: Vec<Modifier>,
    /// In the order of `Instr::map`. Each is two operands: a buffer and an offset.
    pub addresses: Vec<&'static str>,
    /// Positions in `addresses`, in the op's order, where what is written comes first.
    pub written_order: Vec<usize>,
    pub integers: Vec<&'static str>,
    /// Set if the last integer holds the bits of an element. The op may then have a float in its place.
    pub element: Option<ElementType>,
}

#[derive(Clone, Copy)]
pub enum ElementType {
    F32,
    /// What the modifier at this position names.
    Modifier(usize),
}

pub struct Modifier {
    pub name: &'static str,
    pub form: ModifierForm,
    pub values: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum ModifierForm {
    Keyword,
    /// A keyword that is left out when it is empty.
    Optional,
    /// Present if true.
    Flag,
}

impl Signature {
    pub fn of(definition: &Definition) -> Self {
        let modifiers: Vec<_> =
            definition.modifiers.iter().map(|(name, values)| Modifier::new(name, values())).collect();
        let statics = Statics {
            modifiers: modifiers.iter().map(|modifier| modifier.values[0].clone()).collect(),
            strides: vec![(1, 8); definition.vectors.len()],
            mask: None,
        };
        let sample = definition.build(&statics).expect("the statics come from the definition");
        let (mut addresses, mut integers) = (Vec::new(), Vec::new());
        for part in sample.operands() {
            match part.operand {
                Operand::Address(..) => addresses.push(part.field.name),
                Operand::Integer(_) => integers.push(part.field.name),
            }
        }
        let mut is_read = Vec::new();
        sample.map(|_, _, access| is_read.push(access == ge_isa::Access::Read), |_| ());
        let mut written_order: Vec<_> = (0..addresses.len()).collect();
        written_order.sort_by_key(|&position| is_read[position]);
        let dtype = modifiers.iter().position(|modifier| modifier.name == "dtype");
        let element = match integers.last().copied() {
            Some("scale") => Some(ElementType::F32),
            Some("scalar" | "value" | "pad_value") => dtype.map(ElementType::Modifier),
            _ => None,
        };
        Self { modifiers, addresses, written_order, integers, element }
    }

    /// The name and the type of the last integer, if it holds an element.
    pub fn element_of(&self, statics: &Statics) -> Option<(&'static str, DType)> {
        let dtype = match self.element? {
            ElementType::F32 => DType::F32,
            ElementType::Modifier(position) => statics.modifiers[position].parse().ok()?,
        };
        Some((self.integers.last()?, dtype))
    }
}

impl Modifier {
    fn new(name: &'static str, values: Vec<String>) -> Self {
        let form = match values[0].as_str() {
            "false" => ModifierForm::Flag,
            "" => ModifierForm::Optional,
            _ => ModifierForm::Keyword,
        };
        Self { name, form, values }
    }
}

pub fn strides_name(address: &str) -> String {
    format!("{address}_strides")
}
