//! ONNX Runtime's own ops, which its optimiser, its quantisers and its model builder write. Each becomes
//! the ops that its plain form would, so both fuse alike.

pub mod attention;
pub mod blocks;
pub mod fused;
pub mod grouped_attention;
pub mod norms;
pub mod quantized;
pub mod rotary;

use crate::draft::Expr;

pub const DOMAIN: &str = "com.microsoft";

fn plus<'d>(x: Expr<'d>, bias: Option<Expr<'d>>) -> Expr<'d> {
    bias.map_or(x, |bias| x + bias)
}
