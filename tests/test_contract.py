"""Every registered method meets the contract, and the contract catches the faults that it names."""

import pytest

import udabench
from support import cli, predicting, slow_if_variant, write_method, write_plugin
from udabench.plugins.registry import Registry
from udabench.training.loss_method import uses_shared_loop

BUILT_IN = {
    name: cls for name, cls in Registry().methods.items() if cls.__module__.startswith("udabench_methods")
}


@pytest.mark.parametrize("name", slow_if_variant(BUILT_IN))
def test_built_in_methods_meet_the_contract(name):
    lacks = {f.check: f.detail for f in udabench.check_method(BUILT_IN[name]) if f.verdict != "ok"}
    if not uses_shared_loop(BUILT_IN[name]()):
        del lacks["can be stacked"]
    if BUILT_IN[name].family != "source-free":
        lacks.pop("source-free", None)
    assert not lacks


def write_loss(expression):
    return write_plugin(f"""
        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            def loss(self, source, target, progress):
                z = target.embedding
                return {{"mine": 0.01 * {expression}}}
    """)


def verdicts(plugin, code):
    report = cli("plugin", "check", "mine", "--plugin", plugin, code=code).stdout
    assert "Fix: " in report
    return {line[7:]: line[:7].strip() for line in report.splitlines() if not line.startswith(" ")}


@pytest.mark.parametrize(
    ("fit", "check"),
    [
        ("return lambda x: torch.ones(len(task.target_features), 4)", "shapes"),
        ("import numpy\nreturn lambda x: numpy.random.default_rng().random((len(x), 4))", "determinism"),
        ("task.source_features.mul_(2)\n" + predicting(0), "unmodified inputs"),
        ("return lambda x: torch.ones(len(x), len(task.source_labels.unique()))", "an absent class"),
        ("return lambda x: x[:, :4].exp()", "features times 1000"),
        ("return lambda x: (x[:, :4] + torch.ones(4)).softmax(1)", "device"),
    ],
)
def test_a_faulty_method_fails_the_check_for_its_fault(fit, check):
    assert verdicts(write_method(fit), code=1)[check] == "failed"
    with pytest.raises(udabench.UdabenchError, match=check):
        udabench.check_method("mine", plugins=["mine.py"])


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize(
    ("loss", "check"),
    [("(z - z[0]).square().sum().sqrt()", "identical rows"), ("z.var(0).mean()", "a single row")],
)
def test_a_loss_without_a_finite_gradient_fails(loss, check):
    assert verdicts(write_loss(loss), code=1)[check] == "failed"


def test_a_loss_that_cannot_be_stacked_passes_and_is_told_why():
    assert verdicts(write_loss("z.mean() * z.max().item()"), code=0)["can be stacked"] == "no"


@pytest.mark.parametrize(
    ("loss", "cause", "hint"),
    [
        ("source.model.critic(z).mean()", "no attribute 'critic'", ""),
        ("target.probs.topk(5).values.mean()", "k out of range", "This check has 4 classes"),
    ],
)
def test_an_error_that_no_check_looks_for_gets_no_unrelated_hint(loss, cause, hint):
    report = cli("plugin", "check", "mine", "--plugin", write_loss(loss), code=1).stdout
    assert cause in report
    assert hint in report
    assert "Fix" not in report


def test_a_method_that_needs_several_rows_passes_and_is_told():
    report = cli("plugin", "check", "mine", "--plugin", write_loss("(z @ z.T).topk(6).values.mean() / 100"))
    assert "no     a single row" in report.stdout
