// A backward pass. "late" is ready a millisecond after the two gradients before it.
!small = tensor<4xf32>
!large = tensor<1024xf32>
func.func private @k()
func.func @main(%input: !small {ge.name = "x"})
    -> (!small {ge.name = "grad_b"}, !large {ge.name = "grad_w"}, !large {ge.name = "grad_late"},
        !small {ge.name = "loss"}, !small {ge.name = "copy_of_x"}) {
  %y:5 = task.program {
    %x = task.bind "x" %input : !small
    %b = task.buffer "grad_b" in output : !small
    %w = task.buffer "grad_w" in output : !large
    %late = task.buffer "grad_late" in output : !large
    %loss = task.buffer "loss" in output : !small
    task.launch "b" @k ins(%x) outs(%b, %loss) on 0 {cores = 8, schedule = "vector", cycles = 100}
    task.launch "w" @k ins(%b) outs(%w) on 0 {cores = 8, schedule = "cube", cycles = 100}
    task.launch "late" @k ins(%x) outs(%late) on 0 {cores = 8, schedule = "cube", cycles = 1000000}
    task.yield %b, %w, %late, %loss, %x
  } : !small, !large, !large, !small, !small
  return %y#0, %y#1, %y#2, %y#3, %y#4 : !small, !large, !large, !small, !small
}
