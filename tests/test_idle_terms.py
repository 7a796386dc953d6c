"""A loss term that moves no weight fails `plugin check`, and marks its row."""

import pytest
import torch

import udabench
from support import cli, make_task, runs, slow, write_plugin
from udabench.plugins.registry import Registry

QUICK = ["--suite", "toy", "--seeds", 2, "--set", "steps=12", "--set", "batch_size=12"]
TWICE_SOFTENED = """
                confidence, guess = source.model(target.features).softmax(1).max(1)
                errors = torch.nn.functional.cross_entropy(target.logits, guess, reduction="none")
                return {"pseudo": (errors * (confidence > 0.9)).mean()}"""


def write_loss(body, declarations=""):
    return write_plugin(f"""
        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            steps: int = 60
            batch_size: int = 16
            {declarations}
            def loss(self, source, target, progress):
                {body.strip()}
    """)


@pytest.mark.parametrize(
    ("body", "idle"),
    [
        (TWICE_SOFTENED, "pseudo"),
        ('return {"cut": target.probs.detach().amax(1).mean()}', "cut"),
        slow('return {"hard": target.probs.argmax(1).float().mean()}', "hard"),
        ('return {"one": target.probs.sum(1).mean()}', "one"),
        slow('return {"sure": -target.probs.amax(1).mean(), "number": target.probs.mean().item()}', "number"),
        ('terms = {"unreturned": target.probs.amax(1).mean()}', "loss"),
    ],
)
def test_a_term_that_moves_no_weight_is_caught(toy, body, idle):
    plugin = write_loss(body)
    report = cli("plugin", "check", "mine", "--plugin", plugin, code=1).stdout
    assert [line for line in report.splitlines() if line.startswith("failed")] == ["failed loss terms train"]
    assert f"'{idle}'" in report or idle == "loss"

    done = runs("source-only", "mine", *QUICK, "--plugin", plugin)
    assert [run["idle_terms"] for run in done] == [[]] * 4 + [[idle]] * 4
    table = udabench.report("toy").tables()[0]
    assert [row.label for row in table.rows] == ["source-only", "mine ‡"]
    assert f"'{idle}' of mine in 4 of 4 runs" in " ".join(table.notes)
    assert r"$\ddagger$ & " in udabench.report("toy", methods="mine ‡").format("latex")


@pytest.mark.parametrize(
    "body",
    [
        TWICE_SOFTENED.replace(".softmax(1)", "").replace("0.9", "0.999"),
        'return {"late": target.probs.amax(1).mean()} if progress > 0.9 else {}',
        'return {"surrogate": (target.probs - target.probs.detach())[:, 0].mean()}',
        'return {"cross_entropy": torch.nn.functional.cross_entropy(source.logits, source.labels) / 2}',
    ],
)
def test_a_term_that_trains_late_or_with_no_value_passes(body):
    assert "ok     loss terms train" in cli("plugin", "check", "mine", "--plugin", write_loss(body)).stdout


def idle_terms(method):
    return method(steps=4, batch_size=8).fit(make_task()).training_facts["idle_terms"]


def test_another_losss_term_of_the_same_name_vouches_for_nothing():
    class SecondStage(udabench.LossMethod):
        def stages(self):
            return [
                self.source_stage(),
                udabench.Stage(4, [udabench.Update(self.loss, {"": self.optimizer()})]),
            ]

        def loss(self, source, target, progress):
            return {"cross_entropy": (target.logits * (target.probs > 2)).sum()}

    assert idle_terms(SecondStage) == ["cross_entropy"]


def test_a_method_that_trains_only_its_own_modules_is_marked():
    class Onlooker(udabench.LossMethod):
        def build(self, model, task):
            model.critic = torch.nn.Linear(model.width, 1)

        def loss(self, source, target, progress):
            return {"critic": source.model.critic(target.embedding.detach()).square().mean()}

    assert idle_terms(Onlooker) == ["loss"]


def test_one_logged_name_needs_no_comma():
    class Logging(udabench.LossMethod):
        only_logged = "entropy_share"

        def loss(self, source, target, progress):
            return {"ent": target.probs.amax(1).mean(), "entropy_share": 1}

    assert idle_terms(Logging) == []


def test_a_logged_term_is_a_curve_and_nothing_more():
    def fit(body):
        plugin = write_loss(body, 'only_logged = ("sure", "empty")')
        return Registry([plugin]).methods["mine"](steps=5).fit(make_task())

    trained = '"doubt": target.probs.amin(1).mean()'
    logging = fit(
        f'return {{{trained}, "sure": target.probs.amax(1).mean(), "empty": target.probs[:0].mean()}}'
    )
    cli("plugin", "check", "mine", "--plugin", "mine.py")
    assert logging.training_facts["idle_terms"] == []
    assert 0.25 < logging.curves["sure"].min() < 1
    assert logging.classifier.weight.equal(fit(f"return {{{trained}}}").classifier.weight)
    assert fit('return {"sure": target.probs.amax(1).mean()}').training_facts["idle_terms"] == ["loss"]


def test_in_a_stack_each_run_answers_for_itself():
    plugin = write_loss('return {"some": target.probs.amax(1).mean() * (target.features.mean() > 50)}')
    tasks = [make_task(seed) for seed in range(2)]
    tasks[1].target_features.add_(100)
    tasks[1].source_features.add_(100)
    models = Registry([plugin]).methods["mine"](steps=3).fit_together(tasks)
    assert [model.training_facts["idle_terms"] for model in models] == [["some"], []]


def write_critic(source_term):
    """The critic's term never reaches the encoder."""
    return write_plugin(f"""
        from torch.nn.functional import cross_entropy

        @dataclass(frozen=True)
        class Mine(udabench.LossMethod):
            name = "mine"
            steps: int = 20
            batch_size: int = 16
            def build(self, model, task):
                model.critic = torch.nn.Linear(model.width, 1)
            def loss(self, source, target, progress):
                odds = source.model.critic(torch.cat([source.embedding, target.embedding]).detach())[:, 0]
                n = len(source.labels)
                errors = cross_entropy(source.logits, source.labels, reduction="none")
                return {{"cross_entropy": {source_term}, "domain": udabench.blocks.domain_loss(odds, n)}}
    """)


@pytest.mark.parametrize(
    ("source_term", "idle", "code"),
    [
        ("errors.mean()", ["loss"], 1),
        ("cross_entropy(source.logits, source.labels, label_smoothing=0.1)", [], 1),
        ("(errors * odds[:n].detach().sigmoid()).mean()", [], 0),
    ],
)
def test_an_own_cross_entropy_vouches_only_for_terms_that_shape_it(source_term, idle, code):
    plugin = write_critic(source_term)
    method = Registry([plugin]).methods["mine"](steps=3)
    for models in ([method.fit(make_task())], method.fit_together([make_task(0), make_task(1)])):
        assert [model.training_facts["idle_terms"] for model in models] == [idle] * len(models)
        assert list(models[0].curves) == ["cross_entropy", "domain"]
    report = cli("plugin", "check", "mine", "--plugin", plugin, code=code).stdout
    assert ("failed loss terms train" in report) == bool(code)


@pytest.mark.parametrize(
    "body",
    [
        "source.features = source.features + target.features.mean(0)",
        "source.features[:, 0] = target.features[:, 0]",
        "source.embedding = source.embedding + target.embedding.mean(0)",
        'return {"cross_entropy": torch.nn.functional.cross_entropy(source.logits, source.labels)}',
    ],
)
def test_a_loss_that_works_through_the_source_term_alone_is_not_marked(body):
    method = Registry([write_loss(body)]).methods["mine"](steps=3)
    models = [method.fit(make_task()), *method.fit_together([make_task(0), make_task(1)])]
    assert [model.training_facts["idle_terms"] for model in models] == [[]] * 3


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("def losses(self, source, target, progress): ...", "Did you mean `loss`?"),
        ("def build(self, *_): ...\n    def compute_loss(self, *_): ...", "Did you mean `loss`?"),
        ("def loss(self, *_): ...\n    def optimiser(self): ...", "Did you mean `optimizer`?"),
        ("", "overrides nothing"),
    ],
)
def test_a_misspelt_override_fails_the_check(body, problem):
    plugin = write_plugin(f"class Mine(udabench.LossMethod):\n    name = 'mine'\n    {body}")
    assert problem in cli("plugin", "check", "mine:steps=2", "--plugin", plugin, code=1).stdout
