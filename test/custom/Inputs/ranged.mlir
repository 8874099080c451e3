!row = tensor<?xf32, {symbols = ["n{1~8}"]}>
func.func @Short(%x: !row) -> !row {
  return %x : !row
}
