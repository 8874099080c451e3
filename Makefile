# Every target installs what it needs first. See README.md.

PREFIX ?= /usr/local
LLVM_PREFIX ?= /usr/lib/llvm-22
# Cargo's profile for the wheel.
PROFILE ?= release
TOOLS := ge ge-opt ge-translate ge-lsp-server
PYTHON := .venv/bin/python
# PyTorch, TensorFlow and the peers take gigabytes, so they stay out of the small environment.
FRAMEWORKS := .venv-frameworks

.PHONY: demo test lint unit-test lit references build install wheel test-wheel bench packages test-packages framework-packages frameworks

demo: build $(PYTHON)
	mkdir -p target/demo
	target/release/ge compile examples/digits/digits.onnx --input-shape image:200,1,8,8 -o target/demo/digits.gom
	target/release/ge run target/demo/digits.gom --inputs examples/digits/images.npz --check \
	    --outputs target/demo/outputs.npz --report target/demo/report.json --tasks
	@$(PYTHON) examples/digits/show.py target/demo/outputs.npz

test: lint unit-test lit

lint: packages $(PYTHON)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

unit-test: test-packages
	cargo test --workspace --locked

# The same selection as `cargo test`, so that nothing is compiled twice.
lit: test-packages
	cargo build --workspace --all-targets --locked
	$(LLVM_PREFIX)/bin/lit -sv test examples/out-of-tree/test

references: packages
	cargo build --locked --bin ge-translate
	for dialect in graph kernel task tile ascend; do \
	    target/debug/ge-translate --dialect-reference $$dialect -o docs/dialects/$$dialect.md; \
	done

build: packages
	cargo build --release --locked $(addprefix --bin ,$(TOOLS))

install: build
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(addprefix target/release/,$(TOOLS))

# auditwheel copies libLLVM, libMLIR and what they need into the wheel. maturin's own repair leaves
# libLLVM unable to find those.
wheel: packages $(PYTHON)
	rm -f dist/*.whl target/wheels/*.whl
	.venv/bin/maturin build --profile $(PROFILE) $(if $(filter dev,$(PROFILE)),--features like-tests) --out target/wheels
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist target/wheels/*.whl

# Tests the installed wheel: first on its own, and then with PyTorch, TensorFlow and JAX.
test-wheel: frameworks
	scripts/check-wheel.sh dist/*.whl
	$(FRAMEWORKS)/bin/python -m pytest -q python/tests

# `make bench SECTIONS="emulator fusion"` runs only those.
bench: build frameworks
	$(FRAMEWORKS)/bin/python -m bench $(SECTIONS)

packages:
	@scripts/setup.sh packages build

test-packages:
	@scripts/setup.sh packages build test

$(PYTHON): packages
	@scripts/setup.sh python .venv third_party/requirements.txt

framework-packages:
	@scripts/setup.sh python $(FRAMEWORKS) third_party/requirements-frameworks.txt
	@scripts/setup.sh python .venv-triton third_party/requirements-triton.txt

frameworks: wheel framework-packages
	$(FRAMEWORKS)/bin/pip install -q --disable-pip-version-check --no-deps --force-reinstall dist/*.whl
