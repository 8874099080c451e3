"""Several devices train as one does on the whole batch."""

import copy
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import pytest
import torch
from ge_npu.training import DataParallelStep
from torch import nn

EXAMPLE = Path(__file__).parents[2] / "examples/data-parallel/train.py"


def test_the_example_has_the_losses_of_one_device() -> None:
    example = runpy.run_path(str(EXAMPLE))
    torch.manual_seed(0)
    eager = example["Classifier"]()
    one, four = copy.deepcopy(eager), copy.deepcopy(eager)

    def eager_step(*batch: torch.Tensor) -> Any:
        loss = eager(*batch)
        loss.backward()
        return loss

    want = list(example["losses"](eager, eager_step, 8))
    assert want[-1] < 0.9 * want[0]
    np.testing.assert_allclose(list(example["losses"](one, DataParallelStep(one, 1), 8)), want, rtol=1e-4)
    np.testing.assert_allclose(list(example["losses"](four, DataParallelStep(four, 4), 8)), want, rtol=1e-4)
    assert any(task["engine"] == "collective" for task in ge_npu.last_report()["tasks"])


class Normalised(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Linear(5, 1))
        self.layers[0].bias.requires_grad_(False)

    def forward(self, x: torch.Tensor) -> Any:
        return self.layers(x).square().mean()


def test_statistics_follow_rank_zero_and_frozen_parameters_get_no_gradient() -> None:
    torch.manual_seed(0)
    module, x = Normalised(), torch.randn(8, 6)
    ranks = [copy.deepcopy(module) for _ in range(2)]
    for rank, shard in zip(ranks, x.chunk(2), strict=True):
        rank(shard).backward()
    DataParallelStep(module, 2)(x)
    torch.testing.assert_close(module.state_dict(), ranks[0].state_dict())
    for ours, first, second in zip(*(each.parameters() for each in [module, *ranks]), strict=True):
        torch.testing.assert_close(ours.grad, None if first.grad is None else (first.grad + second.grad) / 2)


class Tied(nn.Module):
    """Two layers share a weight, and one layer has two names."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.third = self.first

    def forward(self, x: torch.Tensor) -> Any:
        return self.third(self.second(self.first(x).tanh()).tanh()).square().mean()


def test_a_tied_weight_gets_the_sum_of_its_gradients() -> None:
    torch.manual_seed(0)
    module, x = Tied(), torch.randn(8, 6)
    eager = copy.deepcopy(module)
    eager(x).backward()
    DataParallelStep(module, 2)(x)
    torch.testing.assert_close(module.state_dict(), eager.state_dict())
    torch.testing.assert_close([p.grad for p in module.parameters()], [p.grad for p in eager.parameters()])


def test_a_batch_that_does_not_divide_is_refused() -> None:
    with pytest.raises(ge_npu.Error, match="a batch of 7, which does not divide among 2"):
        DataParallelStep(Normalised(), 2)(torch.randn(7, 6))


def test_the_backend_works_under_distributed_data_parallel() -> None:
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback]
    script = str(Path(__file__).with_name("ddp_rank.py"))
    subprocess.run([*torchrun, script], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=600)
