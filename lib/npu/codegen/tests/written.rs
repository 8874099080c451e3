//! Kernels written in the `ascend` dialect.

use ge_ir::{Module, Options};
use ge_tensor::{DType, Tensor};

use crate::harness::{compile, launch, registry, without_dram};

/// Each core doubles 16 tiles of 16 KiB.
const DOUBLE: &str = "
func.func @kernel(%core: i64, %x: !ascend.buffer, %y: !ascend.buffer) attributes {ascend.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %repeats = arith.constant 64 : i64
  %tile = arith.constant 16384 : i64
  %share = arith.constant 262144 : i64
  %start = arith.muli %core, %share : i64
  %end = arith.addi %start, %share : i64
  scf.for %at = %start to %end step %tile : i64 {
    %in = ascend.alloc ub 16384 wants 2
    %out = ascend.alloc ub 16384 wants 3
    ascend.copy_in ub dst %in[%c0] src %x[%at] bursts %c1 bytes %tile dst_stride %c0 src_stride %c0
    ascend.vbinary add f32 dst %out[%c0] a %in[%c0] b %in[%c0] repeats %repeats
    ascend.copy_out dst %y[%at] src %out[%c0] bursts %c1 bytes %tile dst_stride %c0 src_stride %c0
  }
  return
}";

fn compiled(text: &str, options: &Options) -> anyhow::Result<Vec<u8>> {
    compile(Module::parse(&registry(), text, "kernel.mlir")?, options)
}

fn cycles_of_doubling(options: &Options) -> u64 {
    let target = without_dram();
    let inputs = [Tensor::random(DType::F32, &[2 * 65536], 1)];
    let (outputs, run) =
        launch(&target, &compiled(DOUBLE, options).unwrap(), 2, &inputs, &[inputs[0].ty()]).unwrap();
    assert!(inputs[0].to_f32().iter().map(|x| 2.0 * x).eq(outputs[0].to_f32()));
    run.cycles()
}

#[test]
fn slots_let_three_pipes_overlap() {
    let overlapped = cycles_of_doubling(&Options::new());
    let one_at_a_time = cycles_of_doubling(&Options::new().with("sync-everywhere", true));
    assert!(overlapped * 2 < one_at_a_time, "{overlapped} against {one_at_a_time} cycles");
}

#[test]
fn the_same_kernel_gives_the_same_bytes() {
    assert_eq!(compiled(DOUBLE, &Options::new()).unwrap(), compiled(DOUBLE, &Options::new()).unwrap());
}

#[test]
fn a_library_call_is_refused_by_name() {
    let text = "
    func.func @kernel(%core: i64, %x: !ascend.buffer) attributes {ascend.kernel} {
      %v = ascend.load %x[%core] : f32
      %e = math.exp %v : f32
      ascend.store %e, %x[%core] : f32
      return
    }";
    let error = compiled(text, &Options::new()).unwrap_err().to_string();
    assert!(error.contains("`expf`") && error.contains("no library"), "{error}");
}

#[test]
fn a_computed_operand_that_does_not_fit_is_named() {
    let text = "
    func.func @kernel(%core: i64, %x: !ascend.buffer) attributes {ascend.kernel, ascend.check_operands} {
      %c0 = arith.constant 0 : i64
      %c8 = arith.constant 8 : i64
      %at = ascend.load %x[%c0] : i64
      %repeats = ascend.load %x[%c8] : i64
      %u = ascend.alloc ub 65536
      ascend.batch {
        ascend.vfill f32 dst %u[%at] repeats %repeats value %c0
      }
      return
    }";
    let elf = compiled(text, &Options::new()).unwrap();
    let fault = |operands: [i64; 2]| {
        let inputs = [Tensor::from_vec(&[2], operands.to_vec())];
        launch(&Default::default(), &elf, 1, &inputs, &[]).err().map(|error| error.to_string())
    };
    assert_eq!(fault([32, 255]), None);
    for (operands, expected) in [
        ([0, 256], "`repeats` of vfill.f32 is 256, but must be from 0 to 255"),
        ([0, -1], "`repeats` of vfill.f32 is -1"),
        ([1 << 24, 1], "`dst` of vfill.f32 is 16777216"),
    ] {
        let message = fault(operands).unwrap();
        assert!(message.starts_with("trap in") && message.contains(expected), "{message}");
    }
}
