PYTHON ?= python3
BIN := .venv/bin
export DAGSTER_HOME ?= $(CURDIR)/.dagster

.PHONY: demo dev test lint bench stress constraints

demo: .venv/.example
	$(BIN)/python -m example_project.demo

dev: .venv/.example
	mkdir -p "$(DAGSTER_HOME)"
	test -e "$(DAGSTER_HOME)/dagster.yaml" || cp example_project/dagster.yaml "$(DAGSTER_HOME)"
	$(BIN)/dagster dev

test: lint
	env -u DAGSTER_HOME $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	env -u DAGSTER_HOME $(BIN)/python -m tests.benchmarks

stress: .venv/.dev
	$(BIN)/python -m tests.store.stress

constraints: $(BIN)/uv
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt uv

.venv/.example .venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install -q -p $(BIN)/python -c constraints.txt -e ".[$(@:.venv/.%=%)]"
	touch $@
