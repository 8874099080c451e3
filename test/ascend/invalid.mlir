// RUN: ge-opt %s --split-input-file --verify-diagnostics

func.func @wrong_memory(%n: i64) {
  %l = ascend.alloc l1 256
  // expected-error @+1 {{needs `dst` in ub, but its buffer is in l1}}
  ascend.vfill f32 dst %l[%n] repeats %n value %n
  return
}

// -----

func.func @unknown_modifier(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{has no op `tanh`; it takes copy, abs, relu}}
  ascend.vunary tanh f32 dst %u[%n] src %u[%n] repeats %n
  return
}

// -----

func.func @missing_type(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{has no form vunary.exp.i32}}
  ascend.vunary exp i32 dst %u[%n] src %u[%n] repeats %n
  return
}

// -----

func.func @flag_within_a_pipe(%n: i64) {
  // expected-error @+1 {{has no form set_flag.v.v}}
  ascend.set_flag v -> v id %n
  return
}

// -----

func.func @offset_beyond_its_field(%n: i64) {
  %far = arith.constant 16777216 : i64
  %u = ascend.alloc ub 256
  // expected-error @+1 {{has the offset 16777216 for `dst`, beyond any on-chip memory}}
  ascend.vfill f32 dst %u[%far] repeats %n value %n
  return
}

// -----

func.func @too_many_repeats(%n: i64) {
  %c256 = arith.constant 256 : i64
  %u = ascend.alloc ub 65536
  // expected-error @+1 {{needs `repeats` from 0 to 255, but has 256}}
  ascend.vfill f32 dst %u[%n] repeats %c256 value %n
  return
}

// -----

func.func @misaligned(%n: i64) {
  %c4 = arith.constant 4 : i64
  %u = ascend.alloc ub 512
  // expected-error @+1 {{has the offset 4 for `dst`, but ub aligns to 32 bytes}}
  ascend.vfill f32 dst %u[%c4] repeats %n value %n
  return
}

// -----

func.func @out_of_bounds() {
  %c0 = arith.constant 0 : i64
  %c2 = arith.constant 2 : i64
  %u = ascend.alloc ub 256
  // expected-error @+1 {{reaches 512 bytes into a buffer of 256 in ub}}
  ascend.vfill f32 dst %u[%c0] repeats %c2 value %c0
  return
}

// -----

func.func @lanes_out_of_order(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{needs `lanes [start, end, ...]` in rising order}}
  ascend.vfill f32 dst %u[%n] repeats %n value %n lanes [8, 4]
  return
}

// -----

func.func @chosen_buffer(%n: i64, %which: i1) {
  // expected-error @+1 {{gives a buffer to `arith.select`}}
  %a = ascend.alloc ub 256
  %u = arith.select %which, %a, %a : !ascend.buffer
  return
}

// -----

func.func @chosen_argument(%n: i64, %which: i1, %a: !ascend.buffer, %b: !ascend.buffer) {
  %u = arith.select %which, %a, %b : !ascend.buffer
  // expected-error @+1 {{neither an `ascend.alloc` nor an argument}}
  ascend.vfill f32 dst %u[%n] repeats %n value %n
  return
}

// -----

func.func @mixed_batch(%n: i64) {
  %u = ascend.alloc ub 256
  // expected-error @+1 {{must use one pipe, but uses v and s}}
  ascend.batch {
    ascend.vfill f32 dst %u[%n] repeats %n value %n
    ascend.store %n, %u[%n] : i64
  }
  return
}

// -----

func.func @too_many_slots() {
  // expected-error @+1 {{may have 2 to 32 slots, not 33}}
  %u = ascend.alloc ub 256 slots 33
  return
}

// -----

func.func @slot_given_out_again() {
  %u = ascend.alloc ub 256 slots 3
  // expected-error @+1 {{goes back by 3, so its buffer needs `slots 4` or more}}
  %e = ascend.earlier %u by 3
  return
}

// -----

func.func @earlier_argument(%x: !ascend.buffer) {
  // expected-error @+1 {{needs the result of an `ascend.alloc`}}
  %e = ascend.earlier %x by 1
  return
}

// -----

func.func @past_an_earlier_slot(%n: i64) {
  %c256 = arith.constant 256 : i64
  %u = ascend.alloc ub 256 slots 3
  %e = ascend.earlier %u by 1
  // expected-error @+1 {{reaches 264 bytes into a buffer of 256 in ub}}
  ascend.store %n, %e[%c256] : i64
  return
}

// -----

func.func @flag_within_the_fix_pipe(%n: i64) {
  // expected-error @+1 {{has no form fix fix}}
  ascend.set_flag fix -> fix id %n
  return
}

// -----

func.func @atomic_add_on_the_chip(%n: i64) {
  %l = ascend.alloc l1 1024
  %c = ascend.alloc l0c 1024
  // expected-error @+1 {{has no form fixpipe.l1.f32.f16.atomic}}
  ascend.fixpipe l1 f32 -> f16 atomic dst %l[%n] src %c[%n] rows %n columns %n src_stride %n
      row_stride %n group %n group_stride %n slope %n scale 1.0
  return
}
