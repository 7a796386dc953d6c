"""Tables and records as matplotlib figures. This file alone loads without matplotlib."""

KINDS = {
    "embedding": "t-SNE before and after adaptation, by domain and by class.",
    "curves": "Each loss term over the training steps.",
    "sweep": "Accuracy over a sweep's settings: a curve for one, a heat map for two.",
    "confusion": "Confusion matrices.",
    "ranks": "Mean ranks over the tasks, with the critical difference.",
    "time": "Accuracy against the time of a run.",
    "weights": "The weight that a partial method, such as WUDM, gives each source class.",
}
