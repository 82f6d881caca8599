PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
EXTRAS ?= dev
SITE ?= site
PEERS := $(VENV)/peers

.PHONY: demo test test-quick test-peers lint docs benchmark benchmark-foreign benchmark-race benchmark-scaling \
	benchmark-elimination benchmark-approaches benchmark-peers

demo: $(INSTALLED)
	$(BIN)/ecoc demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not peers"

test-quick: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not peers and not slow"

test-peers: $(PEERS)
	$(BIN)/pytest -n auto --maxprocesses 4 -m peers

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[docs]"
	$(BIN)/mkdocs build --site-dir $(SITE)

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.headline

benchmark-foreign: $(PEERS)
	$(BIN)/python -m benchmarks.third_party_envs

benchmark-peers: $(PEERS)
	$(BIN)/pip install --quiet envpool
	$(BIN)/python -m benchmarks.peers

benchmark-race: $(PEERS)
	$(BIN)/pip install --quiet distrax
	$(BIN)/pip install --quiet --no-deps rejax
	$(BIN)/python -m benchmarks.race

benchmark-scaling: $(PEERS)
	$(BIN)/python -m benchmarks.scaling

benchmark-elimination: $(INSTALLED)
	$(BIN)/python -m benchmarks.elimination --seeds 5

benchmark-approaches: $(PEERS)
	$(BIN)/python -m benchmarks.approaches

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$(EXTRAS)]"
	touch $@

# These need Python 3.14. gymnax pins an older Gymnasium and JAX than it needs, and jumanji omits
# dm-tree. docs/custom-environments.md gives users the same commands.
$(PEERS): $(INSTALLED)
	$(BIN)/pip install --quiet stable-baselines3 sb3-contrib jumanji dm-tree flax seaborn
	$(BIN)/pip install --quiet --no-deps "gymnax>=1.1"
	touch $@
