# Every target sets up the environment that it needs. Only Python and make are required.
PYTHON ?= python3

.PHONY: demo test lint docs benchmark

demo: .venv/has-plot
	.venv/bin/talweg fit examples/penguins.csv --target body_mass_g

test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto

lint: .venv/has-test .venv/has-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: .venv/has-docs
	.venv/bin/mkdocs build

benchmark: .venv/has-benchmark
	.venv/bin/python -m benchmarks $(ROWS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
