# These need only Python 3 and make. uv is installed into .tools, and it builds .venv.
PYTHON ?= python3
UV := .tools/bin/uv
# Without cached bytecode, every start compiles numpy and scipy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo libero test lint bench setup

demo: $(UV)
	$(UV) run --frozen gap demo

libero: $(UV)
	$(UV) sync --frozen --inexact --all-packages --group libero
	.venv/bin/gap run plugins/gap-libero/gap_libero/examples/libero --sim libero_object/0

test: setup
	PATH="$$PATH:$(CURDIR)/.tools/bin" .venv/bin/pytest -q --numprocesses auto --dist loadfile --no-loadscope-reorder -m "$(MARKERS)"

lint: $(UV)
	$(UV) sync --frozen --inexact --all-packages --all-extras --group lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: $(UV)
	$(UV) sync --frozen --inexact --all-packages --group bench --group libero
	.venv/bin/python -m benchmarks

setup: $(UV)
	$(UV) sync --frozen --inexact --all-packages

# Debian's Python comes without venv's pip, so the second form uses the system's.
$(UV):
	{ $(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet 'uv>=0.9'; } \
		|| { rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools 'uv>=0.9'; }
