# Each target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench clean

demo: .venv/installed
	$(BIN)/crux demo

test: .venv/installed-dev
	$(BIN)/pytest -q -rs -n auto --maxprocesses 4

lint: .venv/installed-dev transports/web/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd transports/web && npm run --silent lint

bench: .venv-bench/installed
	.venv-bench/bin/python -m compileall -q crux blocks transports  # as pip has done for the peers
	.venv-bench/bin/python -m benchmarks $(ROWS) $(if $(TEXTS),--texts $(TEXTS)) \
		$(if $(CONVERSATIONS),--conversations $(CONVERSATIONS)) $(if $(PAIRS),--pairs $(PAIRS))

clean:
	rm -rf .venv .venv-bench .tools

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q 'pip>=25.1'
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -q -e '.[all]' --group dev
	touch $@

transports/web/node_modules: transports/web/package.json
	cd transports/web && npm install
	touch $@

.venv-bench/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -e '.[all]' -r benchmarks/requirements.txt
	touch $@
