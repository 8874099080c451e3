// RUN: ge-opt %s --insert-aipp=aipp=%root/lib/support/aipp/samples/camera.cfg | FileCheck %s
// RUN: ge-opt %s --insert-aipp=aipp=%S/Inputs/dynamic-aipp.cfg | FileCheck %s --check-prefix=DYNAMIC
// RUN: ge-opt %s --insert-aipp | FileCheck %s --check-prefix=UNCHANGED
// RUN: not ge-opt %s --insert-aipp="aipp=%root/lib/support/aipp/samples/camera.cfg input-format=NCHW" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REFUSED

// 40 rows of Y and 20 of U, V pairs make 60. The model takes NHWC in f16, and AIPP gives NCHW in f32.
// CHECK:      @main(%[[FRAME:[^:]+]]: tensor<2x60x48x1xui8> {ge.aipp = "nv12_narrow", ge.name = "image"}
// CHECK-SAME:   tensor<2x32x32x3xf16> {ge.name = "other"}
// CHECK:      %[[SETTINGS:.+]] = graph.constant {{.*}} : tensor<1x32xi32>
// CHECK-NEXT: %[[X:.+]] = graph.aipp %[[FRAME]], %[[SETTINGS]] : {{.*}} -> tensor<2x3x32x32xf32>
// CHECK-NEXT: %[[T:.+]] = graph.transpose %[[X]] [0, 2, 3, 1]
// CHECK-NEXT: %[[Y:.+]] = graph.cast %[[T]]
// CHECK-NEXT: graph.add %[[Y]], %arg1

// DYNAMIC:      @main(%arg0: tensor<24576xui8> {ge.aipp = "dynamic", ge.name = "image"}
// DYNAMIC-SAME:   %arg2: tensor<2x32xi32> {ge.aipp = "settings 3 32 32", ge.name = "image_aipp"}
// DYNAMIC-NEXT: graph.aipp %arg0, %arg2

// UNCHANGED-NOT: graph.aipp

// REFUSED: camera.cfg: line 2: related_input_rank selects input "image", f16[2, 32, 32, 3], which is not a batch of images
!images = tensor<2x32x32x3xf16>
func.func @main(%image: !images {ge.name = "image"}, %other: !images {ge.name = "other"}) -> !images {
  %sum = graph.add %image, %other : !images, !images -> !images
  return %sum : !images
}
