fn main() {
    println!("cargo::rerun-if-changed=../../../dialects/AscendInstructions.td");
    ge_dialect_build::dialect("../../../dialects/Ascend.td");
}
