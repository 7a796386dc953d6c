PYTHON ?= python3
TOX = PATH="$(CURDIR)/.venv/bin:$$PATH" tox --current-env

.PHONY: demo test docs reproduce figures gpu-check install

demo: install
	.venv/bin/udabench demo

test: install
	$(TOX) --parallel all --parallel-no-spinner

docs: install
	$(TOX) -e docs

reproduce: install
	$(TOX) -e reproduce

figures: install
	.venv/bin/python -m benchmarks figures

gpu-check: install
	.venv/bin/python -m benchmarks gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@
