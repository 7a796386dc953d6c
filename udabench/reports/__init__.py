"""Stage 6: records as tables, statistics and figures. Nothing here imports torch."""

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
