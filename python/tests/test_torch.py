"""PyTorch programs give PyTorch's own results and gradients."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ge_npu
import pytest

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def fresh() -> None:
    torch.manual_seed(0)
    torch.compiler.reset()


class Formula(nn.Module):  # type: ignore[name-defined]
    def __init__(self, formula: Callable[..., Any]) -> None:
        super().__init__()
        self.formula = formula

    def forward(self, x: Any) -> Any:
        return self.formula(x)


def run(model: ge_npu.Model, x: Any) -> list[Any]:
    return [torch.tensor(array) for array in model.run({"x": x.numpy()}).values()]


def close(got: Any, want: Any) -> None:
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


def engines(report: dict[str, Any]) -> set[str]:
    return {task["engine"] for task in report["tasks"]}


def overwritten(x: Any) -> Any:
    y = x.clone()
    y[:, 1::2] = 7 * x[:, :2]
    y[-1] += 1
    y[x > 1] = 0.5
    y[:, :, torch.tensor([3, 0])] = x[:, :, :2]
    return y


ROWS, COLUMNS = torch.tensor([[0], [-1]]), torch.tensor([1, 3, 0])
FORMULAS: dict[str, Callable[[Any], list[Any]]] = {
    "promotion": lambda x: [x.int() / 2, x.int() > 0.5, torch.div(x.int(), -2, rounding_mode="floor"), x % 0.7, 2**x],
    "activations": lambda x: [F.gelu(x), F.silu(x), F.hardswish(x), F.elu(x, 2), F.softplus(x), F.relu6(4 * x)],
    "reductions": lambda x: [x.sum(), x.mean((1, 3)), *x.max(2), x.var(1), x.argmin(), (x > 1).any(0), x.cumsum(1)],
    "sorting": lambda x: [*x.topk(2, 1), *x.sort(3, True)],
    "movement": lambda x: [x[1, :, -4::2].mT, x.flip(1, 3), x.repeat(2, 1, 2, 1, 1), x.roll(2, 2), x.diagonal(1, 2, 3)],
    "padding": lambda x: [F.pad(x, (1, -2, 0, 3), value=2), F.pad(x, (2, 1, 1, 0), "reflect"), x.unfold(2, 3, 2)],
    "indexing": lambda x: [
        x[ROWS, COLUMNS],
        x[:, COLUMNS, COLUMNS],
        x[:, COLUMNS, :, ROWS],
        x.tril(-1),
        overwritten(x),
    ],
    "pooling": lambda x: [
        F.avg_pool2d(x, 3, 2, 1, True),
        *F.max_pool2d(x, 3, 2, 1, 1, True, True),
        F.adaptive_avg_pool2d(x, 4),
    ],
    "resizing": lambda x: [F.interpolate(x, scale_factor=1.5), F.interpolate(x, (4, 9), mode="bilinear")],
    "norms": lambda x: [F.layer_norm(x, (6, 7)), F.group_norm(x, 2), F.rms_norm(x, (7,)), F.log_softmax(x, 1)],
    "attention": lambda x: [F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True)],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_exported_formula(name: str) -> None:
    x = torch.randn(2, 4, 6, 7)
    model = ge_npu.compile(torch.export.export(Formula(FORMULAS[name]), (x,)), no_host_fallback=name != "sorting")
    close(run(model, x), FORMULAS[name](x))


HALVES = torch.tensor([0.001, 0.5, 0.0, -0.25]).half()
PIXELS = torch.arange(720.0).reshape(1, 1, 1, -1)
EXACT: dict[str, tuple[Callable[[Any], list[Any]], Any]] = {
    "numbers_beyond_f16": (lambda x: [x * 1e5, x / 1e5, (x * 0) * -1e9, x * torch.tensor(1e5)], HALVES),
    "comparisons": (
        lambda x: [x.max() == 0.1, x == 0.1, x.max().double() == 0.1, x.int() < 0.5],
        torch.tensor([0.1, 0]),
    ),
    "integer_comparisons": (lambda x: [x < x.to(torch.int8), x.max() > 2.5], torch.tensor([200, 3], dtype=torch.uint8)),
    "bounds_beyond_the_type": (lambda x: [x.clamp(-300, 300)], torch.tensor([100, -128], dtype=torch.int8)),
    "floor_division": (lambda x: [x // 0.1, x // -0.1, x % 0.1], torch.tensor([1.0, 0.5, 2.0, -3.0])),
    "powers_of_two": (lambda x: [x.log2(), x.log2().exp2()], 2.0 ** torch.arange(-20, 40.0)),
    "nearest": (
        lambda x: [
            F.interpolate(x, mode=mode, **how)
            for mode in ("nearest", "nearest-exact")
            for how in ({"size": (1, 224)}, {"scale_factor": (1, 1.1)}, {"scale_factor": (1, 1 / 3)})
        ],
        PIXELS,
    ),
    "pooled_infinity": (lambda x: [F.adaptive_avg_pool2d(1 / x, (1, n)).isinf() for n in (2, 7)], PIXELS),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_formula(name: str) -> None:
    formula, x = EXACT[name]
    model = ge_npu.compile(torch.export.export(Formula(formula), (x,)), no_host_fallback=True)
    torch.testing.assert_close(run(model, x), formula(x), rtol=0, atol=0)


def test_an_open_size_is_resized_as_a_fixed_one_is() -> None:
    module = Formula(lambda x: F.interpolate(x, scale_factor=0.7))
    program = torch.export.export(module, (PIXELS[0],), dynamic_shapes=[{2: torch.export.Dim.AUTO}])
    model = ge_npu.compile(program)
    for length in 10, 90, 640:
        close(run(model, PIXELS[0, ..., :length]), [module(PIXELS[0, ..., :length])])


def test_a_saved_program_keeps_its_open_sizes(tmp_path: Path) -> None:
    module = Formula(nn.Sequential(nn.Conv1d(3, 8, 3, 2), nn.BatchNorm1d(8), nn.Flatten())).eval()
    shapes = [{0: torch.export.Dim("batch", max=8), 2: torch.export.Dim.AUTO}]
    torch.export.save(torch.export.export(module, (torch.randn(2, 3, 9),), dynamic_shapes=shapes), tmp_path / "net.pt2")
    model = ge_npu.compile(tmp_path / "net.pt2")
    for x in torch.randn(1, 3, 12), torch.randn(5, 3, 7):
        close(run(model, x), [module(x)])
    with pytest.raises(ge_npu.Error, match="8"):
        run(model, torch.randn(9, 3, 7))


def test_a_size_below_its_minimum_is_refused() -> None:
    module, shapes = Formula(lambda x: x[-3:] * 2), [{0: torch.export.Dim("rows", min=4)}]
    model = ge_npu.compile(torch.export.export(module, (torch.randn(5, 2),), dynamic_shapes=shapes))
    x = torch.randn(40, 2)
    close(run(model, x), [module(x)])
    with pytest.raises(ge_npu.Error, match='input "x"'):
        run(model, x[:2])


def test_a_module_is_told_to_be_exported() -> None:
    with pytest.raises(ge_npu.Error, match=r"torch\.export\.export"):
        ge_npu.compile(nn.ReLU())


def test_an_op_that_we_lack_runs_in_pytorch() -> None:
    module, x = Formula(lambda x: torch.lgamma(x.exp()).relu()), torch.randn(4, 8)
    program = torch.export.export(module, (x,))
    model = ge_npu.compile(program)
    close(run(model, x), [module(x)])
    assert [task["nodes"] for task in model.report["tasks"] if task["engine"] == "host"] == [["lgamma"]]
    with pytest.raises(ge_npu.Error, match=r"aten\.lgamma"):
        ge_npu.compile(program, no_host_fallback=True)


class StaticCache(nn.Module):  # type: ignore[name-defined]
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", torch.randn(1, 2, 500, 16))
        self.register_buffer("steps", torch.tensor([3.0]))

    def forward(self, x: Any, at: Any) -> Any:
        self.keys.index_copy_(2, at, x)
        self.steps.add_(1)
        return F.scaled_dot_product_attention(x, self.keys, self.keys) * self.steps


def test_buffers_that_change_become_state() -> None:
    module, calls = StaticCache(), [(torch.randn(1, 2, 2, 16), torch.tensor([at, 499 - at])) for at in range(3)]
    model = ge_npu.compile(torch.export.export(copy.deepcopy(module), calls[0]), no_host_fallback=True)
    session = model.session()
    for x, at in calls:
        (got,) = session.run({"x": x.numpy(), "at": at.numpy()}, check=True).values()
        close(torch.tensor(got), module(x, at))
    # The attention reads the cache as keys and as values, and nothing copies it.
    assert model.report["run"]["gm_bytes"] < 2.5 * module.keys.nbytes


def test_a_program_that_changes_an_input_is_refused() -> None:
    with pytest.raises(ge_npu.Error, match='changes "x" in place'):
        ge_npu.compile(torch.export.export(Formula(lambda x: x.add_(1) * 2), (torch.randn(4, 3),)))


def test_torch_compile_follows_changing_shapes() -> None:
    module = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
    compiled = torch.compile(module, backend="ge")
    with torch.no_grad():
        for length in 5, 9, 3, 9:
            x = torch.randn(2, length, 16)
            close(compiled(x), module(x))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_results_that_are_views_of_each_other_stay_so(dynamic: bool, requires_grad: bool) -> None:
    def views(x: Any) -> list[Any]:
        y = x.t() * 2
        return [y, y[1], y[:, 2:].t(), y[1:2].expand(3, -1), y[1, 0]]

    x = torch.randn(4, 6, requires_grad=requires_grad)
    got, want = torch.compile(views, backend="ge", dynamic=dynamic)(x), views(x)
    with torch.no_grad():
        got[0] += 5
        want[0] += 5
        close(got, want)


def test_each_dropout_draws_its_own_numbers() -> None:
    first, second = torch.compile(lambda x: (F.dropout(x), F.dropout(x)), backend="ge")(torch.ones(256))
    assert set(first.tolist()) == {0, 2} and not torch.equal(first, second)


def test_random_ops_run_on_the_npu_and_follow_the_manual_seed() -> None:
    def draw(x: Any) -> list[Any]:
        return [torch.randn_like(x), torch.rand_like(x), torch.bernoulli(x / 4), F.dropout(x, 0.2)]

    compiled, x = torch.compile(draw, backend="ge", options={"no_host_fallback": True}), torch.ones(20000)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert all(map(torch.equal, first, compiled(x))) and not any(map(torch.equal, first, second))
    torch.testing.assert_close(torch.stack(first).mean(1), torch.tensor([0, 0.5, 0.25, 1]), rtol=0, atol=0.03)


NETWORKS: dict[str, Callable[[], list[Any]]] = {
    "cnn": lambda: [nn.Conv2d(4, 6, 3, 2, 1, groups=2), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2, 1)],
    "decoder": lambda: [
        nn.ConvTranspose2d(4, 4, 3, 2, 1, 1),
        nn.GroupNorm(2, 4),
        nn.AvgPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(3),
    ],
    "transformer": lambda: [nn.Flatten(1, 2), nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)],
}


@pytest.mark.parametrize("name", NETWORKS)
def test_training_matches_pytorch(name: str) -> None:
    eager = nn.Sequential(*NETWORKS[name]())
    ours = copy.deepcopy(eager)
    batches = [torch.randn(size, 4, 7, 8) for size in (3, 3, 5)]

    def losses(module: Any) -> Iterator[Any]:
        optimiser = torch.optim.SGD(module.parameters(), 0.1)
        for x in batches:
            optimiser.zero_grad()
            loss = module(x).sin().mean()
            loss.backward()
            optimiser.step()
            yield loss.detach()

    close(list(losses(torch.compile(ours, backend="ge"))), list(losses(eager)))
    close(ours.state_dict(), eager.state_dict())
    assert engines(ge_npu.last_report()) == {"npu"}
