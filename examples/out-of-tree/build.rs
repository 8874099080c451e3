fn main() {
    ge_dialect_build::dialect("Dsp.td");
}
