//! Writes a kernel's scalar code as ordinary Rust: `(row * stride + 4).min(limit)`.
//!
//! Constants go to the top of the function, once each. Arithmetic on constants folds, and an
//! expression that is already in scope is not emitted again.

mod control;
mod num;
mod operators;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use ge_ir::{Attribute, Block, Builder, Location, Operation, Type, Value, arith};
use ge_isa::{FailCode, Instr};
use ge_tensor::DType;
pub use num::{Num, Operand};

use crate::instruction::{self, Pointer};
use crate::{Load, Store};

/// The type of a [`Num`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    I8,
    I16,
    I32,
    /// 64 bits, which all integer arithmetic uses.
    Int,
    F16,
    F32,
    F64,
}

impl Kind {
    pub fn integer(bytes: usize) -> Self {
        match bytes {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::Int,
        }
    }

    fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I8 => DType::I8,
            Self::I16 => DType::I16,
            Self::I32 => DType::I32,
            Self::Int => DType::I64,
            Self::F16 => DType::F16,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }

    fn is_float(self) -> bool {
        self.dtype().is_float()
    }
}

/// An op without side effects.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Expression<'e> {
    name: &'static str,
    operands: Vec<Value<'e>>,
    predicate: Option<i64>,
    kind: Kind,
}

pub struct Emitter<'e> {
    entry: Block<'e>,
    builder: Cell<Builder<'e>>,
    constants: RefCell<HashMap<(Kind, i64), Value<'e>>>,
    last_constant: Cell<Option<Operation<'e>>>,
    /// For each block around the builder, the expressions that it has computed.
    scopes: RefCell<Vec<HashMap<Expression<'e>, Value<'e>>>>,
}

impl<'e> Emitter<'e> {
    /// Starts at `builder`, somewhere in the function whose block is `entry`.
    pub fn new(entry: Block<'e>, builder: Builder<'e>) -> Self {
        let mut constants = HashMap::new();
        let mut last_constant = None;
        for op in entry.ops().into_iter().map_while(|op| op.view::<arith::Constant>()) {
            let is_int = op.result().ty().integer_bits() == Some(64);
            if let Some(value) = arith::constant_integer(op.result()).filter(|_| is_int) {
                constants.insert((Kind::Int, value), op.result());
            }
            last_constant = Some(*op);
        }
        Self {
            entry,
            builder: Cell::new(builder),
            constants: RefCell::new(constants),
            last_constant: Cell::new(last_constant),
            scopes: RefCell::new(vec![HashMap::new()]),
        }
    }

    pub fn builder(&self) -> Builder<'e> {
        self.builder.get()
    }

    /// Continues elsewhere in the function, after its constants.
    pub fn move_to(&self, builder: Builder<'e>) {
        self.builder.set(builder);
        self.scopes.replace(vec![HashMap::new()]);
    }

    /// Gives the ops that follow this location.
    pub fn relocate(&self, location: Location<'e>) {
        self.builder.set(self.builder().located(location));
    }

    pub fn ty(&self, kind: Kind) -> Type<'e> {
        Type::element(self.entry.context(), kind.dtype())
    }

    pub fn int(&'e self, value: i64) -> Num<'e> {
        Num::known(self, value)
    }

    pub fn float(&'e self, value: f64, kind: Kind) -> Num<'e> {
        let attribute = || Attribute::float(self.ty(kind), value);
        Num::new(self, self.constant(kind, value.to_bits() as i64, attribute), kind)
    }

    /// An `i64` that the function already has.
    pub fn existing(&'e self, value: Value<'e>) -> Num<'e> {
        arith::constant_integer(value).map_or(Num::new(self, value, Kind::Int), |known| self.int(known))
    }

    /// The start of a buffer.
    pub fn start_of(&'e self, buffer: Value<'e>) -> Address<'e> {
        Address { buffer, offset: self.int(0) }
    }

    pub fn issue(&self, instr: &Instr<Address<'e>, Num<'e>>) -> anyhow::Result<()> {
        let pointer =
            |address: &Address<'e>, _, _| Pointer { buffer: address.buffer, offset: address.offset.value() };
        instruction::build(&self.builder(), &instr.map(pointer, |num| num.value()))
    }

    /// Issues an instruction that has no addresses, and is valid whatever its pipes are.
    pub fn signal(&self, instr: Instr<Address<'e>, Num<'e>>) {
        self.issue(&instr).expect("flags, barriers and `fail` can always be encoded");
    }

    pub fn fail_index(&self, index: Num<'e>, limit: impl Operand<'e>) {
        self.signal(Instr::Fail {
            code: index.like(FailCode::IndexOutOfRange as i64),
            value: index,
            limit: index.like(limit),
        });
    }

    fn constant(&self, kind: Kind, bits: i64, attribute: impl FnOnce() -> Attribute<'e>) -> Value<'e> {
        *self.constants.borrow_mut().entry((kind, bits)).or_insert_with(|| {
            let place = self.last_constant.get().map_or(Builder::at_start(self.entry), Builder::after);
            let op = arith::Constant::build(&place, attribute());
            self.last_constant.set(Some(*op));
            op.result()
        })
    }

    fn compute(&'e self, expression: Expression<'e>) -> Num<'e> {
        let kind = expression.kind;
        let mut scopes = self.scopes.borrow_mut();
        if let Some(&value) = scopes.iter().find_map(|scope| scope.get(&expression)) {
            return Num::new(self, value, kind);
        }
        let mut op =
            self.builder().op(expression.name).operands(&expression.operands).results(&[self.ty(kind)]);
        if let Some(predicate) = expression.predicate {
            op = op.attribute("predicate", predicate);
        }
        let value = op.insert().result(0);
        scopes.last_mut().expect("there is always a scope").insert(expression, value);
        Num::new(self, value, kind)
    }

    /// Emits `body` at the end of a nested block.
    pub fn inside<T>(&self, block: Block<'e>, body: impl FnOnce() -> T) -> T {
        let outer = self.builder.replace(self.builder().inside(block));
        self.scopes.borrow_mut().push(HashMap::new());
        let result = body();
        self.scopes.borrow_mut().pop();
        self.builder.set(outer);
        result
    }
}

/// A place in a buffer.
#[derive(Clone, Copy)]
pub struct Address<'e> {
    buffer: Value<'e>,
    offset: Num<'e>,
}

impl<'e> Address<'e> {
    pub fn plus(self, bytes: Num<'e>) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub fn load(self, kind: Kind) -> Num<'e> {
        let (emitter, offset) = (self.offset.emitter(), self.offset.value());
        Num::new(
            emitter,
            Load::build(&emitter.builder(), emitter.ty(kind), self.buffer, offset).value(),
            kind,
        )
    }

    pub fn store(self, num: Num<'e>) {
        Store::build(&num.emitter().builder(), num.value(), self.buffer, self.offset.value());
    }
}
