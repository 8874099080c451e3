"""One rank under torchrun. It fails unless its gradients are those of the whole batch."""

import copy

import ge_npu
import torch
from torch import distributed, nn


class Net(nn.Module):
    """Under DDP, Dynamo traces only a `forward` that lies outside torch.nn."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(16, 512), nn.Linear(512, 600)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).tanh())


def main() -> None:
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    whole = Net()
    own, x = copy.deepcopy(whole), torch.randn(8, 16)
    # The second layer fills a bucket, so Dynamo splits the graph there.
    compiled = torch.compile(nn.parallel.DistributedDataParallel(own, bucket_cap_mb=1), backend="ge")
    for _ in range(2):
        whole(x).square().mean().backward()
        compiled(x.chunk(distributed.get_world_size())[distributed.get_rank()]).square().mean().backward()
        torch.testing.assert_close([p.grad for p in own.parameters()], [p.grad for p in whole.parameters()])
    assert ge_npu.last_report()["run"]["cube_macs"] > 0
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
