"""The PyTorch front end. Importing this module imports torch."""

from ge_npu._torch.dynamo import backend
from ge_npu._torch.export import compile_exported, compile_graph, run_graph
from ge_npu._torch.host import run_on_host
from ge_npu._torch.operators import decompositions

__all__ = ["backend", "compile_exported", "compile_graph", "decompositions", "run_graph", "run_on_host"]
