PYTHON ?= python3
BIN := .venv/bin
# requirements.txt holds the tested version of every package, the test tools among them.
INSTALL := grep -v '^-e' requirements.txt | $(BIN)/pip install --quiet --disable-pip-version-check --constraint /dev/stdin

.PHONY: run test lint bench

run: .venv/for-app
	@echo "Starting the app. Ctrl-C stops it."
	@$(BIN)/shardlens app $(ARGS)

test: .venv/for-tests
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/for-tests
	$(if $(CORPUS),,$(error Name a JSON-lines file of real text: make bench CORPUS=corpus.jsonl))
	$(BIN)/python benchmarks/speed.py $(CORPUS) .bench $(ARGS)

.venv/for-app: requirements.txt pyproject.toml
	@echo "Installing shardlens and the app's packages into .venv. This is done once, and takes a minute or two."
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --editable .
	@echo "Installing the 'fast' extra, which only adds speed."
	@$(INSTALL) --only-binary gigatoken,llvmlite,awkward-cpp --editable '.[fast]' \
		|| echo "Going on without it: the same results, more slowly."
	@$(BIN)/python -m compileall -q core pages
	@touch $@

.venv/for-tests: .venv/for-app
	@echo "Installing the other extras and the test tools into .venv."
	@grep -v '^gigatoken' requirements.txt | $(BIN)/pip install --quiet --disable-pip-version-check -r /dev/stdin
	@touch $@
