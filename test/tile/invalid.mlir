// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @not_a_kernel() {
  // expected-error @+1 {{must be inside a function with the attribute `tile.kernel`}}
  %t = tile.alloc : memref<8xf32, "ub">
  return
}

// -----

// expected-error @+1 {{unknown attribute `tile.stage`}}
func.func @misspelt() attributes {tile.kernel, tile.stage = 3} {
  %t = tile.alloc : memref<8xf32, "ub">
  return
}

// -----

func.func @space() attributes {tile.kernel} {
  // expected-error @+1 {{is in no known memory}}
  %t = tile.alloc : memref<8xf32, "l2">
  return
}

// -----

func.func @path() attributes {tile.kernel} {
  %t = tile.alloc : memref<16x16xf16, "ub">
  %left = tile.alloc : memref<1x1x16x16xf16, "l0a">
  // expected-error @+1 {{no path from UB to L0A}}
  tile.copy %t -> %left over [16, 16] : memref<16x16xf16, "ub"> -> memref<1x1x16x16xf16, "l0a">
  return
}

// -----

func.func @shape(%x: memref<9x8xf32>) attributes {tile.kernel} {
  %t = tile.alloc : memref<8x8xf32, "ub">
  // expected-error @+1 {{dimension 0 needs 9 entries}}
  tile.load %x -> %t : memref<9x8xf32> -> memref<8x8xf32, "ub">
  return
}

// -----

func.func @capacity() attributes {tile.kernel} {
  // expected-error-re @+1 {{UB holds {{.*}} keys (200000), values (100000)}}
  %keys = tile.alloc : memref<50000xf32, "ub">
  %values = tile.alloc : memref<25000xf32, "ub">
  tile.fill 0.0 -> %keys : memref<50000xf32, "ub">
  tile.fill 0.0 -> %values : memref<25000xf32, "ub">
  tile.fill 0.0 -> %keys : memref<50000xf32, "ub">
  tile.fill 0.0 -> %values : memref<25000xf32, "ub">
  tile.fill 0.0 -> %keys : memref<50000xf32, "ub">
  return
}

// -----

func.func @shared_tile() attributes {tile.kernel} {
  %t = tile.alloc : memref<8xf32, "ub">
  scf.forall (%core) in (2) {
    // expected-error @+1 {{cores share only GM}}
    tile.fill 0.0 -> %t : memref<8xf32, "ub">
  }
  return
}

// -----

func.func @open_tile() attributes {tile.kernel} {
  scf.forall (%size) = (8) to (32) step (8) {
    // expected-error @+1 {{a tile's sizes must be fixed}}
    %t = tile.alloc(%size) : memref<?xf32, "ub">
  }
  return
}

// -----

func.func @foreign_op(%x: memref<8xf32>) attributes {tile.kernel} {
  %t = tile.alloc : memref<8xf32, "ub">
  // expected-error @+1 {{memref.copy: it cannot be part of a tile kernel}}
  memref.copy %x, %t : memref<8xf32> to memref<8xf32, "ub">
  return
}

// -----

func.func @foreign_scalar() attributes {tile.kernel} {
  %t = tile.alloc : memref<8xf32, "ub">
  tile.map (%t) -> %t : (memref<8xf32, "ub">) -> memref<8xf32, "ub"> {
  ^bb0(%a: f32):
    // expected-error @+1 {{math.tan: it cannot be part of a map}}
    %slope = math.tan %a : f32
    tile.yield %slope : f32
  }
  return
}

// -----

func.func @body() attributes {tile.kernel} {
  %t = tile.alloc : memref<8xf32, "ub">
  // expected-error @+1 {{needs a body that takes [f32], not [f16]}}
  tile.map (%t) -> %t : (memref<8xf32, "ub">) -> memref<8xf32, "ub"> {
  ^bb0(%a: f16):
    tile.yield %a : f16
  }
  return
}

// -----

func.func @fraction() attributes {tile.kernel} {
  %t = tile.alloc : memref<8xi32, "ub">
  // expected-error @+1 {{0.5 does not fit}}
  tile.fill 0.5 -> %t : memref<8xi32, "ub">
  return
}

// -----

func.func @unrolled_after_pipelining(%x: memref<8xf32>) attributes {tile.kernel} {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c2 {
    %even = tile.alloc slots 3 ring 0 : memref<8xf32, "ub">
    // expected-error @+1 {{transform loops before --pipeline-loops}}
    %odd = tile.alloc slots 3 ring 0 : memref<8xf32, "ub">
  }
  return
}
