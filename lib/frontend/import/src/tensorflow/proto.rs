//! The parts of TensorFlow's GraphDef schema that we read. Other fields are skipped.

use prost::bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Message)]
pub struct GraphDef {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NodeDef>,
    #[prost(message, optional, tag = "2")]
    pub library: Option<Library>,
    #[prost(message, optional, tag = "4")]
    pub versions: Option<Versions>,
}

#[derive(Message)]
pub struct Versions {
    #[prost(int32, tag = "1")]
    pub producer: i32,
}

#[derive(Message)]
pub struct Library {
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<FunctionDef>,
}

#[derive(Message)]
pub struct FunctionDef {
    #[prost(message, required, tag = "1")]
    pub signature: Signature,
    #[prost(message, repeated, tag = "3")]
    pub nodes: Vec<NodeDef>,
    #[prost(message, repeated, tag = "4")]
    pub returned: Vec<Returned>,
}

#[derive(Message)]
pub struct Signature {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub inputs: Vec<Named>,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<Named>,
}

/// An argument of a function, or a reference to a function.
#[derive(Clone, Message)]
pub struct Named {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub struct Returned {
    #[prost(string, tag = "1")]
    pub output: String,
    #[prost(string, tag = "2")]
    pub tensor: String,
}

#[derive(Clone, Message)]
pub struct NodeDef {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub op: String,
    /// Tensors, and then control edges, which start with `^`.
    #[prost(string, repeated, tag = "3")]
    pub inputs: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
}

impl NodeDef {
    /// Control edges only order side effects, of which a frozen graph has none.
    pub fn data_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(String::as_str).filter(|input| !input.starts_with('^'))
    }

    pub fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|attribute| attribute.name == name)?.holder.value.as_ref()
    }
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub holder: AttrValue,
}

#[derive(Clone, Message)]
pub struct AttrValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 5, 6, 7, 8, 10")]
    pub value: Option<Value>,
}

#[derive(Clone, Oneof)]
pub enum Value {
    #[prost(message, tag = "1")]
    List(List),
    #[prost(bytes = "bytes", tag = "2")]
    Text(Bytes),
    #[prost(int64, tag = "3")]
    Int(i64),
    #[prost(float, tag = "4")]
    Float(f32),
    #[prost(bool, tag = "5")]
    Bool(bool),
    #[prost(int32, tag = "6")]
    Type(i32),
    #[prost(message, tag = "7")]
    Shape(Shape),
    #[prost(message, tag = "8")]
    Tensor(Box<TensorProto>),
    #[prost(message, tag = "10")]
    Function(Named),
}

#[derive(Clone, Message)]
pub struct List {
    #[prost(int64, repeated, tag = "3")]
    pub ints: Vec<i64>,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
}

#[derive(Clone, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "2")]
    pub dims: Vec<Dimension>,
    #[prost(bool, tag = "3")]
    pub has_unknown_rank: bool,
}

#[derive(Clone, Message)]
pub struct Dimension {
    #[prost(int64, tag = "1")]
    pub size: i64,
}

#[derive(Clone, Message)]
pub struct TensorProto {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, required, tag = "2")]
    pub shape: Shape,
    #[prost(bytes = "bytes", tag = "4")]
    pub content: Bytes,
    #[prost(float, repeated, tag = "5")]
    pub floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    pub doubles: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    pub ints: Vec<i32>,
    #[prost(int64, repeated, tag = "10")]
    pub int64s: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    pub bools: Vec<bool>,
    #[prost(int32, repeated, tag = "13")]
    pub half_bits: Vec<i32>,
    #[prost(uint32, repeated, tag = "16")]
    pub uint32s: Vec<u32>,
    #[prost(uint64, repeated, tag = "17")]
    pub uint64s: Vec<u64>,
}
