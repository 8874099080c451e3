include "Base.td"

def Dsp_Dialect : GE_Dialect<"dsp"> {
  let summary = "Filters over signals, whose samples lie along the last axis";
}

def Dsp_MovingAverageOp : GE_Op<Dsp_Dialect, "moving_average", [Pure]> {
  let summary = "The mean of each run of `window` samples";
  let description = [{
    Only whole windows count, so the result is `window - 1` samples shorter.

        %y = dsp.moving_average %x over 3 : tensor<8xf32> -> tensor<6xf32>
  }];
  let arguments = (ins AnyRankedTensor:$signal, GE_SizeAttr:$window);
  let results = (outs AnyRankedTensor:$mean);
  let assemblyFormat = "$signal `over` $window attr-dict `:` type($signal) `->` type($mean)";
}
