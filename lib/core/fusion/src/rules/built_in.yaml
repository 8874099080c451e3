# The built-in rules. Where several allow one kernel, the first gives it its name.

- fusion_pattern: FlashAttention
  match_rules:
    - {op_type: MatMul, inputs: [q, k], outputs: [scores]}
    # The scale, and masks of any kind.
    - {op_type: [Elementwise, Movement], inputs: [scores], outputs: [masked], repeat: [0, 12]}
    - {op_type: Softmax, inputs: [masked], outputs: [weights], attrs: {axes: [-1]}}
    # What exporters add for rows that are wholly masked.
    - {op_type: [Elementwise, Movement], inputs: [weights], outputs: [cleaned], repeat: [0, 6]}
    - {op_type: MatMul, inputs: [cleaned, v], outputs: [y]}
  absorb: [Elementwise, Movement]

- fusion_pattern: GatedMLP
  match_rules:
    - {op_type: MatMul, inputs: [x], outputs: [gate]}
    - {op_type: Elementwise, inputs: [gate], outputs: [opened], repeat: [1, 8]}
    - {op_type: Mul, inputs: [opened, up], outputs: [hidden]}
    - {op_type: MatMul, inputs: [x], outputs: [up]}
    - {op_type: MatMul, inputs: [hidden], outputs: [y]}
  absorb: [Elementwise, Movement, Norm]

- fusion_pattern: SwiGLU
  match_rules:
    - {op_type: MatMul, inputs: [x], outputs: [gate]}
    - {op_type: Elementwise, inputs: [gate], outputs: [opened], repeat: [0, 8]}
    - {op_type: Mul, inputs: [opened, up], outputs: [y]}
    - {op_type: MatMul, inputs: [x], outputs: [up]}
  absorb: [Elementwise, Movement, Norm]

# The gates of a recurrent layer.
- fusion_pattern: RecurrentCell
  match_rules:
    - {op_type: MatMul, inputs: [state], outputs: [first]}
    - {op_type: Elementwise, inputs: [first], outputs: [biased], repeat: [1, 4]}
    - {op_type: Sigmoid, inputs: [biased], outputs: [opened]}
    - {op_type: Elementwise, inputs: [opened], outputs: [gate], repeat: [0, 1]}
    - {op_type: Mul, inputs: [gate, new], outputs: [y]}
    - {op_type: MatMul, inputs: [state], outputs: [second]}
    - {op_type: Elementwise, inputs: [second], outputs: [sum], repeat: [1, 4]}
    - {op_type: Tanh, inputs: [sum], outputs: [new]}
  absorb: [Elementwise, Movement, Lookup, MatMul]

- fusion_pattern: ConvEpilogue
  match_rules:
    - {op_type: Conv}
  absorb: [Elementwise, Movement]

- fusion_pattern: ConvPool
  match_rules:
    - {op_type: Conv, outputs: [features]}
    - {op_type: [Elementwise, Movement], inputs: [features], outputs: [activated], repeat: [0, 12]}
    - {op_type: [Pooling, Reduction], inputs: [activated]}
  absorb: [Elementwise, Movement]

# A depthwise convolution with the pointwise one after it, or the two layers of a squeeze-and-excite.
- fusion_pattern: ConvPair
  match_rules:
    - {op_type: Conv, outputs: [hidden]}
    - {op_type: Elementwise, inputs: [hidden], outputs: [activated], repeat: [0, 8]}
    - {op_type: Conv, inputs: [activated]}
  absorb: [Elementwise, Movement]

# A convolution whose result is added to a resize, as in a feature pyramid.
- fusion_pattern: ConvLookup
  match_rules:
    - {op_type: Conv}
  absorb: [Elementwise, Movement, Lookup]

- fusion_pattern: MatMulEpilogue
  match_rules:
    - {op_type: MatMul}
  absorb: [Elementwise, Movement]

- fusion_pattern: NormMatMul
  match_rules:
    - {op_type: Reduction, outputs: [normal]}
    - {op_type: [Elementwise, Movement], inputs: [normal], outputs: [scaled], repeat: [0, 8]}
    - {op_type: MatMul, inputs: [scaled]}
  absorb: [Elementwise, Movement, Reduction]

- fusion_pattern: MatMulReduce
  match_rules:
    - {op_type: MatMul, outputs: [product]}
    - {op_type: [Elementwise, Movement], inputs: [product], outputs: [biased], repeat: [0, 12]}
    - {op_type: Reduction, inputs: [biased]}
  absorb: [Elementwise, Movement, Reduction]

- fusion_pattern: Pooling
  match_rules:
    - {op_type: Pooling}
  absorb: [Elementwise, Movement, Reduction]

- fusion_pattern: Lookup
  match_rules:
    - {op_type: Lookup}
  absorb: [Elementwise, Movement, Reduction, Lookup]

- fusion_pattern: InOrder
  match_rules:
    - {op_type: InOrder}
  absorb: [Elementwise, Movement, Reduction, Lookup, InOrder]

- fusion_pattern: Reduction
  match_rules:
    - {op_type: Reduction}
  absorb: [Elementwise, Movement, Reduction]

- fusion_pattern: AippLoad
  match_rules:
    - {op_type: Aipp}
  absorb: [Elementwise, Movement]

- fusion_pattern: ElementwiseWeb
  match_rules:
    - {op_type: Elementwise}
  absorb: [Elementwise, Movement]

- fusion_pattern: MovementChain
  match_rules:
    - {op_type: Movement}
  absorb: [Movement]

# A rewrite of the graph, before kernels are formed.
- fusion_pattern: SiblingMatMuls
