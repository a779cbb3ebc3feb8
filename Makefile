PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/ready
	$(BIN)/shardlens app $(ARGS)

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/ready
	$(if $(CORPUS),,$(error Name a JSON-lines file of real text: make bench CORPUS=corpus.jsonl))
	$(BIN)/python benchmarks/speed.py $(CORPUS) .bench $(ARGS)

.venv/ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	grep -v '^gigatoken' requirements.txt | $(BIN)/pip install --quiet -r /dev/stdin
	grep '^gigatoken' requirements.txt | $(BIN)/pip install --quiet --only-binary :all: -r /dev/stdin \
		|| echo "Going on without gigatoken: the same ids, more slowly."
	$(BIN)/python -m compileall -q core
	touch $@
