fn main() {
    ge_dialect_build::dialect("../../../dialects/Tile.td");
}
