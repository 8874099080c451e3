# ge compile model.onnx -o model.gom --fusion-rules examples/fusion/rules.yaml

- fusion_pattern: GatedProjection
  format_version: 1
  match_rules:
    - {op_type: MatMul, inputs: [x, w], outputs: [p]}
    - {op_type: Sigmoid, inputs: [p], outputs: [y]}
  constraints:
    max_hidden_dim: 4096
    supported_dtypes: [float16, float32]

# Turns a built-in rule off.
- fusion_pattern: ConvPool
  enabled: false
