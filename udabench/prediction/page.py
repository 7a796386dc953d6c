"""The trust report as one HTML file."""

import base64
import io
from contextlib import suppress
from typing import Any

import numpy as np

from udabench.datasets.images import ImageFiles
from udabench.errors import UdabenchError
from udabench.pages import filled_page
from udabench.prediction.predictions import NO_REPORT, Predictions
from udabench.prediction.trust import by_change

_SAMPLES_SHOWN = 24
_CLASSES_SHOWN = 40
_THUMBNAIL = 224


def as_html(predictions: Predictions) -> str:
    trust, unlike = predictions.trust, predictions.unlike_source
    if trust is None or unlike is None:
        raise UdabenchError(NO_REPORT)
    least_sure = np.argsort(predictions.confidence, kind="stable")
    galleries = {
        "The least sure samples": least_sure[:_SAMPLES_SHOWN].tolist(),
        "Unlike anything in the source": least_sure[unlike[least_sure]][:_SAMPLES_SHOWN].tolist(),
    }
    return filled_page(
        __package__,
        trust=trust,
        method=predictions.model.method.name,
        shares=by_change(trust.shares)[:_CLASSES_SHOWN],
        largest_share=max(map(max, trust.shares.values())),
        histogram=np.histogram(predictions.confidence, 10, (0, 1))[0].tolist(),
        galleries={title: _cards(predictions, rows) for title, rows in galleries.items() if rows},
        suggested=predictions.suggest(),
    )


def _cards(predictions: Predictions, rows: list[int]) -> list[dict[str, Any]]:
    cards = []
    for row in rows:
        first, second = np.argsort(-predictions.probabilities[row], kind="stable")[:2]
        has_second = predictions.method_probabilities[row, second] > 0
        cards.append(
            {
                "sample": str(predictions.samples[row]),
                "label": str(predictions.classes[first]),
                "second": str(predictions.classes[second]) if has_second else "",
                "confidence": float(predictions.probabilities[row, first]),
                "jpeg": _thumbnail(predictions, row),
            }
        )
    return cards


def _thumbnail(predictions: Predictions, row: int) -> str:
    if not predictions.image_folder:
        return ""
    content = io.BytesIO()
    with suppress(OSError):  # it has gone since
        image = ImageFiles(predictions.image_folder, [str(predictions.samples[row])], []).open(0)
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.save(content, "JPEG", quality=80)
    return base64.b64encode(content.getvalue()).decode()
