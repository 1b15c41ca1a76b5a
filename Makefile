# Python 3.11 or later. `make test PYTHON=python3.14` tests on another, in an environment of its own.
ifdef PYTHON
VENV ?= .venv-$(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
endif
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test pytest check beacons model names

demo: $(VENV)/.sensor
	@$(BIN)/nidplug demo

# Side by side. Each one's output comes whole as it ends, and a failure of one does not stop the other.
test: $(VENV)/.development
	@$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync=target check pytest

# One worker more than there are cores, since the tests of a live Zeek mostly wait.
pytest: $(VENV)/.development
	$(BIN)/pytest --numprocesses=$$(($$(nproc) + 1))

check: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# make model DATA=folder; see docs/model-card.md
model: $(VENV)/.development names
	rm -rf build/model
	$(BIN)/python -m nidplug_training.default_model $(DATA) build/model
	rm build/model/report.html
	cp build/model/* nidplug/default_model/

# make names DATA=folder; see docs/names.md
names: $(VENV)/.development
	$(BIN)/pip install --quiet --constraint constraints-dev.txt --editable '.[dev,lists]'
	$(BIN)/python -m nidplug_training.names $(DATA) nidplug/default_model/names.npz

# make beacons DATA=folder; see docs/judges.md
beacons: $(VENV)/.development
	$(BIN)/python -m nidplug_training.beacons.recipe $(DATA) nidplug/default_model/beacons

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.sensor: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.development: pyproject.toml constraints-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints-dev.txt --editable '.[dev]'
	touch $(VENV)/.sensor $@
