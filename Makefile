PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
DIST ?= dist
TEST_PROCESSES ?= 2
# Programs and environments that only the system tests use.
TOOLS := $(abspath .tools)

.PHONY: demo test test-spark35 test-system lint install dist bench java

demo: java install
	$(BIN)/pmta demo

# Left to reorder, xdist ends on the files with fewest tests, which are the slowest.
test: java lint
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder

test-spark35: java $(TOOLS)/spark35
	$(TOOLS)/spark35/bin/pytest -m 'spark and not real_data and not accuracy'

test-system: java $(VENV)/.system-tests dist $(TOOLS)/airflow $(TOOLS)/seaweedfs
	PMTA_TOOLS=$(TOOLS) PMTA_DIST=$(abspath $(DIST)) $(BIN)/pytest tests/system

# About an hour. `make bench PARTS=headline` runs one part.
bench: java install
	$(BIN)/python -m benchmarks.speed $(PARTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.installed

# Workers cannot import from a wheel in --py-files, but a wheel is a zip under another name.
dist: install $(DIST)/libraries.tar.gz
	rm -rf $(DIST)/*.whl $(DIST)/jobs
	$(PIP) wheel --no-deps --wheel-dir $(DIST) .
	cp $(DIST)/pmta_spark-*.whl $(DIST)/pmta_spark.zip
	cp -R jobs $(DIST)/jobs

# All but pyspark, which must be the cluster's own.
$(DIST)/libraries.tar.gz: pyproject.toml | install
	rm -rf $(DIST)/libraries
	$(BIN)/python -c 'from importlib.metadata import requires; print(*(r for r in requires("pmta-spark") if "extra ==" not in r and not r.startswith("pyspark")), sep="\n")' \
	  | $(PIP) install --target $(DIST)/libraries --requirement /dev/stdin
	tar -C $(DIST)/libraries -cf - . | gzip -1 > $@.part && mv $@.part $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --editable '.[dev]'
	touch $@

$(VENV)/.system-tests: $(VENV)/.installed
	$(PIP) install --editable '.[system-tests]'
	touch $@

$(TOOLS)/spark35: pyproject.toml | $(VENV)/.system-tests
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ 'pyspark==3.5.*' setuptools chispa hypothesis pytest --editable . || { rm -rf $@; false; }

# Its Spark provider installs a pyspark of its own.
$(TOOLS)/airflow: | $(VENV)/.system-tests
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --compile-bytecode --python $@ 'apache-airflow>=3.1,<4' apache-airflow-providers-apache-spark || { rm -rf $@; false; }

$(TOOLS)/seaweedfs:
	micromamba create --quiet --yes --prefix $@ --channel conda-forge seaweedfs

# Before the install, which is slow.
java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
	  echo 'Spark needs Java 17: install it with `sudo apt install openjdk-17-jre-headless` or `brew install openjdk@17`.' >&2; exit 2; }
