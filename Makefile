PYTHON ?= python3
BIN := .venv/bin

export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: install demo test test-live test-long fuzz lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable '.[all,dev]'
	$(BIN)/python -m compileall -q flake_orch airflow_plugin dagster_plugin
	touch $@

demo: install
	$(BIN)/flake-orch check examples/orders

test: install
	$(BIN)/pytest -q -n 2 --dist worksteal

test-live: install
	$(BIN)/pytest -q -m live

test-long: install
	$(BIN)/pytest -q -m long -o faulthandler_timeout=0

FUZZ_SECONDS ?= 60

fuzz: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python 'atheris>=3'
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get environments of their own: fakesnow pins versions that we do not.
.venv-fakesnow:
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ 'fakesnow[server]==0.12.1' 'snowflake-connector-python<5'

.venv-dag-factory:
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ --constraint constraints.txt '.[airflow]' 'dag-factory>=1.1'

bench: install .venv-fakesnow .venv-dag-factory
	$(BIN)/python benchmarks/emulator.py .venv-fakesnow/bin/python
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/harness.py
	$(BIN)/python benchmarks/airflow_parse.py .venv-dag-factory/bin/python
	$(BIN)/python benchmarks/airflow_runs.py
	$(BIN)/python benchmarks/dagster_speed.py
	$(BIN)/python benchmarks/deploy.py
	$(BIN)/python benchmarks/migrate.py
