"""`udabench predict`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from udabench.backbones.name import BackboneName, checked_scale
from udabench.console import say, warn
from udabench.datasets.names import counted, ordered, plain
from udabench.devices import CPU, choose_device
from udabench.errors import UsageError
from udabench.home import user_path
from udabench.importing.domains import files_of, refuse_one_array_twice
from udabench.importing.reading import Data
from udabench.importing.request import ReadingOptions, ReadRequest
from udabench.methods.method import ClassNames
from udabench.methods.settings import MethodSpec, configure_one
from udabench.plugins.code import folder_of, source_hashes
from udabench.plugins.reads import locate, reads_of
from udabench.plugins.registry import PluginFiles, Registry
from udabench.prediction.adapting import adapted_again, class_list, from_names
from udabench.prediction.finetuned import FineTuning, trained_weights, with_tuned_features
from udabench.prediction.fitting import Problem, cross_checked
from udabench.prediction.predictions import UNKNOWN, Predictions
from udabench.prediction.reference import Reference
from udabench.prediction.samples import Reader, are_images
from udabench.prediction.saved import AdaptedModel, Signature, check_savable, load_model, probe_like
from udabench.prediction.target_labels import read_target_labels
from udabench.suites.suite import Suite
from udabench.training.loss_method import cached_views_of, device_for, fine_tunes, lack_of_images
from udabench.training.source_free import adapter
from udabench.training.tunable import check_tunable

_WITH_TEXT = "clip-vit-b32"


def predict(
    method: MethodSpec,
    source: Data = None,
    target: Data = None,
    *,
    classes: str | Sequence[str] | None = None,
    unknown: bool = False,
    source_labels: Data = None,
    target_labels: Data = None,
    save: Data = None,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    scale: str | None = None,
    preprocess: str | None = None,
    image_size: int | None = None,
    skip_broken: bool = False,
    device: str | None = None,
    plugins: PluginFiles = (),
    **options: Unpack[ReadingOptions],
) -> Predictions:
    """Adapt from a labelled source to an unlabelled target, and label the target.

    The page "Predictions for unlabelled data" says which inputs are read, and how. A trust report is printed.

    Parameters
    ----------
    method : str or Method
        Start with "auto".
    source, target : path, data frame or array of shape (n, d)
        A path is a folder or list of images, or a feature file. A source may be a pair (features, labels).
    classes : list of str
        In place of a source, the classes' names. The target is then images, and the backbone has a text side.
    unknown : bool
        Whether the answer may be "unknown", for a sample of none of the classes.
    source_labels : path or sequence
        The source's labels, if they are not with its samples.
    target_labels : path, mapping or sequence
        The labels of a few target rows: by sample, or one for each row with None where it is not known.
    save : path
        A safetensors file for the adapted model.
    backbone, preprocess, image_size, skip_broken : as for `extract`
        How images become features. The default backbone is "resnet50", or with `classes` "clip-vit-b32".
    settings, preset, scale, device, plugins : as for `run`
    seed : int
    **options : as for `import_features`

    Returns
    -------
    Predictions

    Examples
    --------
    >>> source = [[0.1, 0.9], [0.8, 0.2]], ["ill", "well"]
    >>> udabench.predict("1nn", source, [[0.9, 0.4], [0.2, 0.7]]).labels.tolist()
    ['well', 'ill']
    """
    if target is None or (source is None) == (classes is None):
        raise UsageError("Give a target, and either a source or classes.")
    if isinstance(source, tuple) and len(source) == 2:
        source, source_labels = source
    registry, request = Registry(plugins), ReadRequest.of(options)
    chosen = configure_one(method, registry.methods, settings or {}, preset)
    method_device = device_for(chosen, choose_device(device))
    inputs = files_of(
        source, source_labels, target, target_labels, *registry.files, *source_hashes(type(chosen))
    )
    if save:
        check_savable(chosen, user_path(save), inputs)
    if classes is not None:
        if source_labels is not None or target_labels is not None or scale:
            raise UsageError("With classes there is no source, so give no labels and no scale.")
        names = class_list(classes)
        _refuse_class_named_unknown(names, unknown)
        name = BackboneName.parse(backbone or _WITH_TEXT, preprocess, image_size)
        reader = Reader(name, registry, device, skip_broken, request)
        images = reader.images(target)
        model = from_names(chosen, names, images, reader, unknown, method_device, seed)
        return _kept(replace(model, inputs=inputs).label(images), save)
    refuse_one_array_twice([source, target], request)
    from_images, to_images = are_images(source, request), are_images(target, request)
    if from_images and to_images and Path(source).resolve() in Path(target).resolve().parents:
        warn("The target lies inside the source, so its images are also taken for labelled ones.")
    backbone = backbone or (Suite.backbone if from_images else None)
    backbone_name = BackboneName.parse(backbone, preprocess, image_size) if backbone else None
    usual_scale = "none" if from_images else "auto"
    scale = checked_scale(scale) or (backbone_name and backbone_name.scale) or usual_scale
    if (lack := lack_of_images(chosen)) and not (from_images and to_images):
        raise UsageError(lack)
    if fine_tunes(chosen) and backbone_name:
        check_tunable(backbone_name, scale)
    reader = Reader(backbone_name, registry, device, skip_broken, request, cached_views_of(chosen))
    labelled, unlabelled = reader.both(source, source_labels, target)

    classes = ordered(labelled.labels)
    _refuse_class_named_unknown(classes, unknown)
    numbers = {name: number for number, name in enumerate(classes)}
    answers = [*classes, UNKNOWN] if unknown else classes
    given = (
        {} if target_labels is None else read_target_labels(target_labels, unlabelled.rows, answers, request)
    )
    labels = np.array([numbers[name] for name in labelled.labels])
    text = labelled.class_features
    class_names = None if text is None else ClassNames(classes, torch.from_numpy(text))
    problem = Problem(labelled.stored, labels, unlabelled.stored, scale, unknown, class_names)
    problem = replace(problem, views=(labelled.views, unlabelled.views))
    if fine_tunes(chosen) and backbone_name:
        problem = replace(problem, tuning=FineTuning.of(backbone_name, registry, labelled, unlabelled))
    task, preparation = problem.prepared(given)
    width, columns, _ = labelled.rows.feature_columns
    backbone, similar = reader.exact_backbone, options.get("similar_labels")
    signature = Signature(_as_given(classes), width, columns, backbone, labelled.weights, similar, unknown)
    prepared = preparation.describe([labelled.stored, unlabelled.stored])
    using = f", using {counted(len(given), 'target label')}" if given else ""
    say(f"Features are {prepared}. Adapting with {chosen.name}{using}.")
    predictor, tuned = problem.solved(chosen, task, method_device, seed)
    folder = folder_of(type(chosen))
    inputs += [*reader.checkpoints, *(locate(name, folder) for name in reads_of(folder))]
    probe, reference = probe_like(task), Reference.of(task)
    del task  # which frees its rows
    checked = cross_checked(chosen, problem, given, method_device, seed)
    files = registry.files
    model = AdaptedModel(
        chosen, predictor, preparation, signature, files, method_device, probe, inputs, reference, checked
    )
    if tuned:
        model = replace(model, tuned=trained_weights(tuned))
        unlabelled = with_tuned_features(unlabelled, model.tuned, reader)
    predictions = model.label(unlabelled, given)
    moved = bool(predictions.trust and predictions.trust.shift)
    return _kept(replace(predictions, model=replace(predictions.model, target_moved=moved)), save)


def adapt(
    model: AdaptedModel | str | Path,
    target: Data,
    method: MethodSpec | None = None,
    *,
    save: Data = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    skip_broken: bool = False,
    device: str | None = None,
    plugins: PluginFiles = (),
    **options: Unpack[ReadingOptions],
) -> Predictions:
    """Adapt a saved model to a new target without the source, and label that target.

    Parameters
    ----------
    model : path or model
        A file that `predict` saved, or the `model` of its result. It is left as it is.
    target : as for `predict`
    method : str or Method, optional
        One that passes the source-free protocol. By default, the answers of neighbouring rows are made to
        agree, and only if the target has a shift.
    save, settings, preset, seed, skip_broken, device, plugins, **options : as for `predict`

    Returns
    -------
    Predictions

    Examples
    --------
    >>> source = [[0.1, 0.9], [0.8, 0.2]], ["ill", "well"]
    >>> model = udabench.predict("source-only:steps=20", source, [[0.9, 0.4], [0.2, 0.7]]).model
    >>> udabench.adapt(model, [[0.2, 1.1], [1.0, 0.3]], "t3a").labels.tolist()
    ['ill', 'well']
    """
    registry = Registry(plugins)
    if method is None and (settings or preset):
        raise UsageError("Settings and presets need a METHOD to adapt with.")
    chosen = adapter(configure_one(method, registry.methods, settings or {}, preset)) if method else None
    method_device = device_for(chosen, choose_device(device)) if chosen else CPU
    file = None if isinstance(model, AdaptedModel) else model
    saved = model if isinstance(model, AdaptedModel) else load_model(model, plugins=plugins)
    saved = replace(saved, inputs=[*saved.inputs, *files_of(file, target, *registry.files)])
    if save:
        check_savable(chosen or saved.method, user_path(save), saved.inputs)
    samples = saved.read(target, device, skip_broken, options)
    result = adapted_again(saved, chosen, samples, method_device, seed)
    return _kept(result.label(samples), save)


def _kept(predictions: Predictions, save: Data) -> Predictions:
    if save:
        predictions.model.save(save)
    return predictions


def _refuse_class_named_unknown(classes: Sequence[str], unknown: bool) -> None:
    if unknown and UNKNOWN in map(plain, classes):
        raise UsageError(
            f"A class is named '{UNKNOWN}', which would also be the answer for no class. Rename it."
        )


def _as_given(classes: Sequence[str]) -> Sequence[str] | Sequence[int]:
    """Numbered classes come back as numbers."""
    numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes)
    return list(map(int, classes)) if numbered else classes
