"""Stage 6: records as tables. Nothing here imports torch."""

FORMATS = ("table", "json", "csv", "markdown", "latex")
