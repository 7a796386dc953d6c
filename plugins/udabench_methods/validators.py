"""The built-in validators: ways to judge a setting without target labels."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

import udabench
from udabench import Candidate, Task, blocks
from udabench.blocks import entropy, information, masked_mean
from udabench_methods.weighting import Iw

_MAX_ROWS = 4096  # for pairs and clusters; target rows come shuffled, so the first ones are a fair sample


class SourceAccuracy(udabench.Validator):
    """Accuracy on a held-out third of the source."""

    name = "source-accuracy"
    folds = 1

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[Tensor]:
        weights, scores = self.weights(task), []
        for candidate in candidates:
            rows = candidate.held_out_rows
            correct = candidate.held_out_probs.argmax(1) == task.source_labels[rows]
            scores.append(masked_mean(correct.float(), weights[rows]))
        return scores

    def weights(self, task: Task) -> Tensor:
        return torch.ones(len(task.source_labels))


class ImportanceWeighted(SourceAccuracy):
    """Held-out source accuracy, with each row weighted by its density ratio p_target(x) / p_source(x)."""

    name = "iwv"
    paper = "Sugiyama, Krauledat and Müller, 2007"

    def weights(self, task: Task) -> Tensor:
        return _density_ratios(task)


class Reverse(SourceAccuracy):
    """Held-out source accuracy of a second fit, from the self-labelled target back to the source."""

    name = "reverse"
    paper = "Ganin et al., 2016"
    reverse = True


class TransferCrossValidation(ImportanceWeighted):
    """Reverse validation, weighted by density ratios, over all three folds of the source.

    The paper also uses a few labelled target rows, and estimates the ratios by kernel mean matching.
    """

    name = "transfer-cv"
    paper = "Zhong, Fan, Yang, Verscheure and Ren, 2010"
    folds = 3
    reverse = True


class InformationMaximisation(udabench.Validator):
    """H(mean p) - mean H(p): confident predictions that use many classes."""

    name = "infomax"
    paper = "Shi and Sha, 2012"

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[Tensor]:
        return [information(c.probs) for c in candidates]


class NuclearNorm(udabench.Validator):
    """The nuclear norm of the matrix of target probabilities, which grows with confidence and diversity."""

    name = "nuclear-norm"
    paper = "Musgrave, Belongie and Lim, 2022"

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[Tensor]:
        return [torch.linalg.matrix_norm(c.probs, "nuc") / len(c.probs) ** 0.5 for c in candidates]


class ClassAmi(udabench.Validator):
    """Adjusted mutual information between the predicted classes and a k-means clustering of the target.

    The paper clusters each model's own embedding. This clusters the frozen features, so every candidate
    meets the same clusters, and a method needs no embedding.
    """

    name = "class-ami"
    paper = NuclearNorm.paper

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[float]:
        from sklearn.metrics import adjusted_mutual_info_score

        return [
            adjusted_mutual_info_score(_clusters(task), c.probs[:_MAX_ROWS].argmax(1)) for c in candidates
        ]


class Anchor(ClassAmi):
    """Agreement with the source's logistic regression, smoothed over target neighbours, plus `class-ami`.

    The anchor does not depend on the candidates, so it works even when most of
    them are bad, and it does not assume that the target has every class. It was chosen on the sweeps of
    `benchmarks/regret.toml`.
    """

    name = "anchor"
    paper = ""

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[float]:
        agreements = [(c.probs.argmax(1) == _anchor(task)).float().mean().item() for c in candidates]
        amis = super().score(task, candidates)
        return [agreement + ami for agreement, ami in zip(agreements, amis, strict=True)]


class NeighbourhoodDensity(udabench.Validator):
    """The entropy of each target row's softmax over its similarities to the others' predictions."""

    name = "snd"
    paper = "Saito, Kim, Teterwak, Sclaroff, Darrell and Saenko, 2021"
    temperature = 0.05

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[Tensor]:
        return [self.density(normalize(c.probs[:_MAX_ROWS])) for c in candidates]

    def density(self, rows: Tensor) -> Tensor:
        similarities = (rows @ rows.T / self.temperature).fill_diagonal_(-1 / self.temperature)
        return entropy(similarities.softmax(1)).mean()


class EnsembleAgreement(udabench.Validator):
    """How often a candidate predicts the class that the mean of all candidates predicts."""

    name = "ensv"
    paper = "Hu, Luo, Liang and Foo, 2024"

    def score(self, task: Task, candidates: Sequence[Candidate]) -> list[Tensor]:
        consensus = torch.stack([c.probs for c in candidates]).mean(0).argmax(1)
        return [(c.probs.argmax(1) == consensus).float().mean() for c in candidates]


@lru_cache(1)  # a task is judged once for each method and seed
def _density_ratios(task: Task) -> Tensor:
    return Iw().weights(task)


@lru_cache(1)
def _anchor(task: Task) -> Tensor:
    rows = normalize(blocks.SignedRoot()(torch.cat([task.source_features, task.target_features])))
    reduced = blocks.pca(rows, max(128, 16 * (task.num_classes + 1)))(rows)
    source, target = reduced.split([len(task.source_features), len(task.target_features)])
    classifier = blocks.LinearClassifier(source.shape[1], task.num_classes)
    probs = classifier.fit(normalize(source), task.source_labels, c=10)(normalize(target)).detach()
    return blocks.NeighbourGraph(target - target.mean(0), 3).smooth(normalize(probs.square(), p=1)).argmax(1)


@lru_cache(1)
def _clusters(task: Task) -> Sequence[int]:
    from sklearn.cluster import KMeans

    rows = normalize(task.target_features[:_MAX_ROWS])
    count = min(task.num_classes, len(rows.unique(dim=0)))
    return KMeans(count, n_init=3, random_state=0).fit_predict(rows.numpy())
