# Every target sets up what it needs, given Python 3.11 or later and Java 17.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FLOORS := pyspark==3.5.0 numpy==1.23.5 pandas==1.5.3 pyarrow==14.0.1 scipy==1.11.1
# Other test files may import packages that the floor environment cannot have.
CORE = -m "core and not slow" $(shell grep -rl --include='test_*.py' mark.core tests)

.PHONY: demo test test-slow test-connect test-floor stores bench lint lock setup java

demo: java setup
	$(BIN)/python examples/flights.py

test: java setup
	$(BIN)/pytest $(ARGS)

test-slow: java setup .venv-airflow/.installed
	$(BIN)/pytest -m slow $(ARGS)

test-connect: java setup
	LOGIT_SPARK_TEST_CONNECT=1 $(BIN)/pytest $(CORE) $(ARGS)

test-floor: java .venv-floor/.installed
	.venv-floor/bin/pytest $(CORE) $(ARGS)

stores: java setup
	$(BIN)/python -m tests.stores.servers

bench: java setup
	$(BIN)/python -m benchmarks $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The pins already in the file are kept where they still fit. ARGS=--upgrade renews them.
lock: setup
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file requirements.lock $(ARGS)

setup: $(VENV)/.installed

java:
	@"$(if $(JAVA_HOME),$(JAVA_HOME)/bin/)java" -version >/dev/null 2>&1 || { \
		echo "Spark needs Java 17: sudo apt-get install openjdk-17-jre-headless (macOS: brew install openjdk@17)" >&2; \
		exit 1; }

$(VENV)/.installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(VENV) --requirement requirements.lock --editable .
	touch $@

# The versions of Databricks 15.4 LTS, which need Python 3.11.
.venv-floor/.installed: $(VENV)/.installed
	$(BIN)/uv venv --quiet --clear --python 3.11 .venv-floor
	$(BIN)/uv pip install --quiet --python .venv-floor --editable . --group test $(FLOORS)
	touch $@

# Airflow's Spark provider installs pyspark-client, which cannot share an environment with pyspark.
.venv-airflow/.installed: $(VENV)/.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-airflow
	$(BIN)/uv pip install --quiet --python .venv-airflow --group airflow
	touch $@
