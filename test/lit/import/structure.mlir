// RUN: edgewise opt %s --split-input-file | FileCheck %s
// Ops and spellings that JAX does not write. test/imported/test_modules.py runs them too.

// CHECK-LABEL: func @counted
// CHECK: scan {{.*}} {carried = 2, scanned = 1, length = 5}
// CHECK-NOT: {{gather|scatter}}
func.func @counted(%x: tensor<5x3xf32>) -> (tensor<3xf32>, tensor<5x3xf32>) {
  %one = stablehlo.constant dense<1> : tensor<i64>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %five = stablehlo.constant dense<5> : tensor<i64>
  %sum = stablehlo.constant dense<0.0> : tensor<3xf32>
  %r:3 = stablehlo.while(%i = %one, %total = %sum, %stack = %x) : tensor<i64>, tensor<3xf32>, tensor<5x3xf32>
  cond {
    %more = stablehlo.compare GE, %five, %i : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %at = stablehlo.subtract %i, %one : tensor<i64>
    %back = stablehlo.subtract %five, %i : tensor<i64>
    %row = stablehlo.dynamic_slice %x, %at, %zero, sizes = [1, 3] : (tensor<5x3xf32>, tensor<i64>, tensor<i64>) -> tensor<1x3xf32>
    %flat = stablehlo.reshape %row : (tensor<1x3xf32>) -> tensor<3xf32>
    %new = stablehlo.maximum %total, %flat : tensor<3xf32>
    %out = stablehlo.broadcast %new, sizes = [1] : (tensor<3xf32>) -> tensor<1x3xf32>
    %written = stablehlo.dynamic_update_slice %stack, %out, %back, %zero : (tensor<5x3xf32>, tensor<1x3xf32>, tensor<i64>, tensor<i64>) -> tensor<5x3xf32>
    %next = stablehlo.add %one, %i : tensor<i64>
    stablehlo.return %next, %new, %written : tensor<i64>, tensor<3xf32>, tensor<5x3xf32>
  }
  return %r#1, %r#2 : tensor<3xf32>, tensor<5x3xf32>
}

// -----

// CHECK-LABEL: func @main(%arg0: i32[], %arg1: i8[4]) -> (i8[4], i8[4])
// CHECK: cond
func.func @main(%which: tensor<i32>, %x: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi8>) {
  %pair = stablehlo.tuple %which, %x : tuple<tensor<i32>, tensor<4xi8>>
  %y = stablehlo.get_tuple_element %pair[1] : (tuple<tensor<i32>, tensor<4xi8>>) -> tensor<4xi8>
  %picked = "stablehlo.case"(%which) ({
    %a = stablehlo.popcnt %y : tensor<4xi8>
    stablehlo.return %a : tensor<4xi8>
  }, {
    %a = stablehlo.remainder %y, %x : tensor<4xi8>
    stablehlo.return %a : tensor<4xi8>
  }, {
    %a = stablehlo.composite "my.negate" %y {decomposition = @square} : (tensor<4xi8>) -> tensor<4xi8>
    stablehlo.return %a : tensor<4xi8>
  }) : (tensor<i32>) -> tensor<4xi8>
  %mapped = "stablehlo.map"(%x, %picked) ({
  ^bb0(%a: tensor<i8>, %b: tensor<i8>):
    %c = stablehlo.divide %a, %b : tensor<i8>
    stablehlo.return %c : tensor<i8>
  }) {dimensions = array<i64: 0>} : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return %picked, %mapped : tensor<4xi8>, tensor<4xi8>
}
func.func private @square(%x: tensor<4xi8>) -> tensor<4xi8> {
  %y = stablehlo.multiply %x, %x : tensor<4xi8>
  return %y : tensor<4xi8>
}

// -----

// CHECK-LABEL: func @vector_first
// CHECK: gather
// CHECK: scatter
func.func @vector_first(%x: tensor<5x2x6xi32>, %at: tensor<2x3x2xi16>) -> (tensor<2x3x4x2xi32>, tensor<5x2x6xi32>) {
  %parts = "stablehlo.gather"(%x, %at) {dimension_numbers = #stablehlo.gather<offset_dims = [0, 2], operand_batching_dims = [1], start_indices_batching_dims = [2], start_index_map = [2, 0], index_vector_dim = 0>, slice_sizes = array<i64: 2, 1, 4>} : (tensor<5x2x6xi32>, tensor<2x3x2xi16>) -> tensor<2x3x4x2xi32>
  %back = "stablehlo.scatter"(%x, %at, %parts) ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %both = stablehlo.xor %old, %new : tensor<i32>
    stablehlo.return %both : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 2], input_batching_dims = [1], scatter_indices_batching_dims = [2], scatter_dims_to_operand_dims = [2, 0], index_vector_dim = 0>} : (tensor<5x2x6xi32>, tensor<2x3x2xi16>, tensor<2x3x4x2xi32>) -> tensor<5x2x6xi32>
  return %parts, %back : tensor<2x3x4x2xi32>, tensor<5x2x6xi32>
}

// -----

// CHECK-LABEL: func @reversed_window
// CHECK: reverse
// CHECK: conv
func.func @reversed_window(%x: tensor<2x7x4xf32>, %k: tensor<6x3x2xf32>) -> (tensor<6x2x4xf32>, tensor<2x9x2xf32>, tensor<2x4x2xf32>) {
  %y = stablehlo.convolution(%x, %k) dim_numbers = [f, 0, b]x[o, 0, i]->[f, b, 0], window = {stride = [3], pad = [[-1, 2]], lhs_dilate = [2], rhs_dilate = [2], reverse = [true]} {batch_group_count = 2 : i64, feature_group_count = 1 : i64} : (tensor<2x7x4xf32>, tensor<6x3x2xf32>) -> tensor<6x2x4xf32>
  %seven = stablehlo.constant dense<7.0> : tensor<f32>
  %padded = stablehlo.pad %x, %seven, low = [0, -3, 1], high = [0, -1, -3], interior = [0, 1, 0] : (tensor<2x7x4xf32>, tensor<f32>) -> tensor<2x9x2xf32>
  %pooled = "stablehlo.reduce_window"(%x, %seven) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.minimum %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 1, 3, 2>, window_strides = array<i64: 1, 2, 2>, padding = dense<[[0, 0], [1, 1], [0, 0]]> : tensor<3x2xi64>} : (tensor<2x7x4xf32>, tensor<f32>) -> tensor<2x4x2xf32>
  return %y, %padded, %pooled : tensor<6x2x4xf32>, tensor<2x9x2xf32>, tensor<2x4x2xf32>
}

// -----

// CHECK-LABEL: func @normalized
// CHECK: name = "batch_norm_training"
// CHECK: name = "batch_norm_grad"
func.func @normalized(%x: tensor<4x3x5xf32>, %scale: tensor<3xf32>, %seed: tensor<4x3x5xf32>) -> (tensor<4x3x5xf32>, tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>) {
  %y:3 = "stablehlo.batch_norm_training"(%x, %scale, %scale) {epsilon = 0.1 : f32, feature_index = 1 : i64} : (tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>)
  %z = "stablehlo.batch_norm_inference"(%y#0, %scale, %y#1, %scale, %y#2) {epsilon = 0.1 : f32, feature_index = 1 : i64} : (tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<4x3x5xf32>
  %g:3 = "stablehlo.batch_norm_grad"(%x, %scale, %y#1, %y#2, %seed) {epsilon = 0.1 : f32, feature_index = 1 : i64} : (tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<4x3x5xf32>) -> (tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>)
  return %z, %g#0, %g#1, %g#2 : tensor<4x3x5xf32>, tensor<4x3x5xf32>, tensor<3xf32>, tensor<3xf32>
}

// -----

// CHECK-LABEL: func @solved
// CHECK: name = "cholesky"
// CHECK: name = "triangular_solve"
func.func @solved(%b: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xcomplex<f32>>, tensor<3xbf16>, tensor<2x3x2xui16>) {
  %a = stablehlo.constant dense<[[4.0, 1.0, 2.0], [1.0, 5.0, -1.0], [2.0, -1.0, 6.0]]> : tensor<3x3xf32>
  %u = stablehlo.cholesky %a, lower = false : tensor<3x3xf32>
  %x = "stablehlo.triangular_solve"(%u, %b) {left_side = false, lower = false, unit_diagonal = false, transpose_a = #stablehlo<transpose TRANSPOSE>} : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = "stablehlo.triangular_solve"(%a, %b) {left_side = false, lower = true, unit_diagonal = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>} : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %c = stablehlo.constant dense<[(1.5, 0xFF800000), (-0.0, 2.0e-3)]> : tensor<2xcomplex<f32>>
  %h = stablehlo.constant dense<[1.1, 0x7FC0, -3.0e38]> : tensor<3xbf16>
  %halves = stablehlo.bitcast_convert %b : (tensor<2x3xf32>) -> tensor<2x3x2xui16>
  return %x, %y, %c, %h, %halves : tensor<2x3xf32>, tensor<2x3xf32>, tensor<2xcomplex<f32>>, tensor<3xbf16>, tensor<2x3x2xui16>
}
