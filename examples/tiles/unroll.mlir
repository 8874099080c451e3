// Unrolls the loops around each tile.mma twice, with upstream's transform dialect:
//
//   ge-opt tiles.mlir --transform-preload-library=transform-library-paths=unroll.mlir --transform-interpreter

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
    %products = transform.structured.match ops{["tile.mma"]} in %module : (!transform.any_op) -> !transform.any_op
    %loops = transform.get_parent_op %products {op_name = "scf.for", deduplicate}
        : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll %loops {factor = 2} : !transform.any_op
    transform.yield
  }
}
