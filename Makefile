PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-browser lint docs validate bench

demo: $(VENV)/.base  ## fit the EGF/ERK example
	$(BIN)/thermokin demo

test: $(VENV)/.test  ## tests on public data also need THERMOKIN_SHARED
	$(BIN)/pytest -q

test-browser: $(VENV)/.browser  ## drive the dashboards in JupyterLab; needs chromium
	$(BIN)/pytest -q tests/browser

lint: $(VENV)/.dev  ## exports match the notebooks; lint, format and types
	tools/check-sync
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(VENV)/.dev  ## run every notebook, and build the site and the README; needs quarto
	tools/docs

validate: $(VENV)/.dev  ## the studies, over all their seeds
	THERMOKIN_STUDY=full $(BIN)/pytest -q -m study -rP --show-capture=stdout
	THERMOKIN_STUDY=full $(BIN)/nbdev-test nbs/studies/jenkinson.ipynb

bench: $(VENV)/.bench  ## rewrite benchmarks/results; the peers need gfortran, OpenBLAS, a C++ compiler and R's acepack
	for script in $$(grep -l __main__ benchmarks/*.py); do $(BIN)/python $$script || exit; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

EXTRAS_test := [test]
EXTRAS_browser := [browser]
EXTRAS_dev := [test,dev]
EXTRAS_bench := [test,dev,bench]

$(VENV)/.%: settings.ini setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS_$*)"
	touch $@
