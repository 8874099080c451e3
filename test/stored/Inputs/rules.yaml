- fusion_pattern: StoredRule
  format_version: 1
  match_rules:
    - {op_type: MatMul, inputs: [x, w], outputs: [p]}
    - {op_type: Add, inputs: [p, b], outputs: [s]}
    - {op_type: Relu, inputs: [s], outputs: [y]}
  constraints: {max_hidden_dim: 4096, supported_dtypes: [float32]}
