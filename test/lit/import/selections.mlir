// RUN: edgewise opt %s --split-input-file --passes inline-calls,canonicalize | FileCheck %s
// What a region computes decides, and no name does.

// CHECK-LABEL: func @index_first
// CHECK-NEXT: argmin %arg0 {axes = [1]} : i32[4]
// CHECK-NEXT: return
func.func @index_first(%x: tensor<4x90xi16>) -> tensor<4xi32> {
  %row = stablehlo.iota dim = 0 : tensor<90xi32>
  %at = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<90xi32>) -> tensor<4x90xi32>
  %top = stablehlo.constant dense<32767> : tensor<i16>
  %none = stablehlo.constant dense<2147483647> : tensor<i32>
  %r:2 = stablehlo.reduce(%at init: %none), (%x init: %top) across dimensions = [1] : (tensor<4x90xi32>, tensor<4x90xi16>, tensor<i32>, tensor<i16>) -> (tensor<4xi32>, tensor<4xi16>)
   reducer(%i: tensor<i32>, %j: tensor<i32>) (%a: tensor<i16>, %b: tensor<i16>) {
    %above = stablehlo.compare GT, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>
    %tie = stablehlo.compare EQ, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>
    %first = stablehlo.minimum %i, %j : tensor<i32>
    %best = stablehlo.select %above, %j, %i : tensor<i1>, tensor<i32>
    %index = stablehlo.select %tie, %first, %best : tensor<i1>, tensor<i32>
    %value = stablehlo.minimum %a, %b : tensor<i16>
    stablehlo.return %index, %value : tensor<i32>, tensor<i16>
  }
  return %r#0 : tensor<4xi32>
}

// -----

// Ties go to the last, so this is none.
// CHECK-LABEL: func @argmax
// CHECK-NOT: argmax
// CHECK: = reduce
func.func @argmax(%x: tensor<90xi16>) -> tensor<i32> {
  %at = stablehlo.iota dim = 0 : tensor<90xi32>
  %low = stablehlo.constant dense<-32768> : tensor<i16>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %low), (%at init: %zero) across dimensions = [0] : (tensor<90xi16>, tensor<90xi32>, tensor<i16>, tensor<i32>) -> (tensor<i16>, tensor<i32>)
   reducer(%a: tensor<i16>, %b: tensor<i16>) (%i: tensor<i32>, %j: tensor<i32>) {
    %above = stablehlo.compare GT, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>
    %tie = stablehlo.compare EQ, %a, %b : (tensor<i16>, tensor<i16>) -> tensor<i1>
    %last = stablehlo.maximum %i, %j : tensor<i32>
    %best = stablehlo.select %above, %i, %j : tensor<i1>, tensor<i32>
    %index = stablehlo.select %tie, %last, %best : tensor<i1>, tensor<i32>
    %value = stablehlo.maximum %a, %b : tensor<i16>
    stablehlo.return %value, %index : tensor<i16>, tensor<i32>
  }
  return %r#1 : tensor<i32>
}

// -----

// This one has no rule for NaN, so it runs as written where there is one.
// CHECK-LABEL: func @without_nan
// CHECK: max_with_index %arg0
// CHECK: cond
// CHECK: if_false
// CHECK: = reduce
func.func @without_nan(%x: tensor<90xf32>) -> tensor<i32> {
  %at = stablehlo.iota dim = 0 : tensor<90xi32>
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %low), (%at init: %zero) across dimensions = [0] : (tensor<90xf32>, tensor<90xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
   reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %below = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %tie = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %first = stablehlo.minimum %i, %j : tensor<i32>
    %best = stablehlo.select %below, %j, %i : tensor<i1>, tensor<i32>
    %index = stablehlo.select %tie, %first, %best : tensor<i1>, tensor<i32>
    %value = stablehlo.select %below, %b, %a : tensor<i1>, tensor<f32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }
  return %r#1 : tensor<i32>
}

// -----

// CHECK-LABEL: func @largest_magnitudes
// CHECK: %[[KEY:.*]] = abs %arg0
// CHECK: top_k %[[KEY]] {k = 3, axis = 0}
// CHECK-NOT: sort
func.func @largest_magnitudes(%x: tensor<500xf32>) -> tensor<3xf32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %p = stablehlo.abs %a : tensor<f32>
    %q = stablehlo.abs %b : tensor<f32>
    %before = stablehlo.compare LT, %q, %p : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<500xf32>) -> tensor<500xf32>
  %head = stablehlo.slice %sorted [0:3] : (tensor<500xf32>) -> tensor<3xf32>
  return %head : tensor<3xf32>
}

// -----

// A comparator that is special at one value orders by no key of ours.
// CHECK-LABEL: func @seventeen_first
// CHECK-NOT: sort
// CHECK: scan
func.func @seventeen_first(%x: tensor<11xi32>) -> tensor<11xi32> {
  %sorted = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.constant dense<17> : tensor<i32>
    %p = stablehlo.compare EQ, %a, %c : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %q = stablehlo.compare NE, %b, %c : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %either = stablehlo.or %p, %less : tensor<i1>
    %before = stablehlo.and %either, %q : tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<11xi32>) -> tensor<11xi32>
  return %sorted : tensor<11xi32>
}

// -----

// CHECK-LABEL: func @clips
// CHECK-DAG: top_k
// CHECK-DAG: relu %arg0
// CHECK-DAG: relu6 %arg0
// CHECK-DAG: clip %arg0
func.func @clips(%x: tensor<2x40xf32>, %high: tensor<f32>) -> (tensor<2x3xi32>, tensor<2x40xf32>, tensor<2x40xf32>, tensor<2x40xf32>) {
  %v, %i = chlo.top_k(%x, k = 3) : tensor<2x40xf32> -> (tensor<2x3xf32>, tensor<2x3xi32>)
  %zero = stablehlo.constant dense<0.0> : tensor<2x40xf32>
  %six = stablehlo.constant dense<6.0> : tensor<2x40xf32>
  %low = stablehlo.constant dense<-1.0> : tensor<f32>
  %relu = stablehlo.maximum %zero, %x : tensor<2x40xf32>
  %relu6 = stablehlo.minimum %relu, %six : tensor<2x40xf32>
  %clip = stablehlo.clamp %low, %x, %high : (tensor<f32>, tensor<2x40xf32>, tensor<f32>) -> tensor<2x40xf32>
  return %i, %relu, %relu6, %clip : tensor<2x3xi32>, tensor<2x40xf32>, tensor<2x40xf32>, tensor<2x40xf32>
}
