PYTHON ?= python3
VENV := .venv
BUILD := build/editable
OPENCL := backends/opencl
OPENCL_MANIFEST := build/opencl/registration/manifest.json
CUDA := backends/cuda
CUDA_MANIFEST := build/cuda/registration/manifest.json
RUN := $(VENV)/bin/python
PIP := $(RUN) -m pip install --quiet --disable-pip-version-check --no-compile
# pip compiles nothing, so Python must cache what it does import, or every process would start slowly.
unexport PYTHONDONTWRITEBYTECODE
# --jobs is for the targets here. ninja would take it as its own limit, and pips would collide.
unexport MAKEFLAGS
# The build finds meson and ninja here.
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

# The generated tests keep their expected values here.
export OPFORGE_TEST_CACHE := $(CURDIR)/build/expected

# The generator runs from its sources, so that a broken build or generated/ can't lock it out.
FROM_SOURCES := MESONPY_EDITABLE_SKIP="$(CURDIR)/$(BUILD)"
GENERATOR := $(FROM_SOURCES) PYTHONPATH=codegen $(RUN) -m opforge_codegen
# The workers fill every core, where BLAS threads only spin. Hypothesis needs no plug-in, which slows
# every other test.
PYTEST := OPENBLAS_NUM_THREADS=1 $(RUN) -m pytest -q -p no:hypothesispytest
ORDINARY := not (peers or harness or fused or special or emulated or long)
# A file's tests share its packs. The hand-written files come first, and the longest are among them.
BY_FILE := -n auto --dist loadfile --no-loadscope-reorder

NUMPY ?= newest
INSTALLED := build/$(notdir $(PYTHON))-numpy-$(NUMPY)
OLDEST_NUMPY = $(shell sed -n 's/^dependencies.*"numpy>=\([0-9.]*\)".*/\1/p' pyproject.toml)
NUMPY_PIN = $(if $(filter newest,$(NUMPY)),,==$(subst oldest,$(OLDEST_NUMPY),$(NUMPY)))

.DEFAULT_GOAL := builtins
.PHONY: builtins generate test test-harness test-fused test-special test-peers test-opencl test-cuda cuda-report test-aarch64 test-long test-installed \
  test-array-primitives sanitized-build sanitize sanitize-fused extras docs lint lint-imports lint-c mutate accuracy bench clean

# What the runtime shares with the generator is generated too.
CONSTANTS := runtime/opforge_core/_constants.py runtime/opforge_core/src/constants.h
build/.constants: $(CONSTANTS) $(shell find codegen -name '*.py' -o -name '*.j2') | $(VENV)/.dev
	@$(FROM_SOURCES) PYTHONPATH=codegen $(RUN) tools/write_constants.py
	@mkdir -p build && touch $@
$(CONSTANTS):

builtins: $(VENV)/.dev build/.constants
	@$(GENERATOR) generate ops.yaml -o generated --force
	@$(RUN) tools/compile.py $(BUILD)

generate: builtins
	@$(GENERATOR) generate $(CUDA)/opforge_cuda/cuda.yaml -o build/cuda --force & \
	  $(GENERATOR) generate $(OPENCL)/opforge_opencl/opencl.yaml -o build/opencl --force && wait $$!
	@$(RUN) -m opforge_codegen support --backend $(OPENCL_MANIFEST) --backend $(CUDA_MANIFEST) > build/support.md
	@cmp -s build/support.md generated/support.md || cp build/support.md generated/support.md
	@$(RUN) tools/core_aten.py > build/core-aten.md
	@cmp -s build/core-aten.md generated/core-aten.md || cp build/core-aten.md generated/core-aten.md

test: $(if $(OP),builtins,generate)
ifdef OP
	OPFORGE_TEST_OP=$(OP) $(PYTEST) -p opforge_testing.report --tb=no -rN \
	  generated/opforge_ops/tests/test_$(OP).py tests/runtime/test_every_op.py
else
	$(PYTEST) $(BY_FILE) -m "$(ORDINARY)"
endif

test-harness: builtins
	$(PYTEST) -n auto --dist loadscope -m harness tests

mutate: builtins
	$(RUN) tools/mutate.py

test-fused: builtins
	$(PYTEST) -n auto --dist loadfile -m "fused and not peers" tests/fused

test-special: builtins
	$(PYTEST) $(BY_FILE) -m "special and not peers" tests/special generated

test-peers: generate $(VENV)/.peers
	$(PYTEST) -n auto -m peers

test-opencl test-cuda cuda-report: export OPFORGE_CACHE := $(CURDIR)/build/cache
test-opencl: export POCL_WORK_GROUP_SPECIALIZATION := 0
# The tests that call every op would spend most of their time in PoCL's optimiser.
test-opencl: generate $(VENV)/.plugin
	$(PYTEST) -n auto --dist loadfile $(OPENCL)/tests/test_schedule.py $(OPENCL)/tests/test_blocks.py
	POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable $(PYTEST) -n auto --dist worksteal $(OPENCL) \
	  --ignore $(OPENCL)/tests/test_schedule.py --ignore $(OPENCL)/tests/test_blocks.py

test-cuda: builtins $(VENV)/.cuda
	$(PYTEST) -n auto $(CUDA)

cuda-report: builtins $(VENV)/.cuda
	$(RUN) -m opforge_cuda.report examples/example-pack.yaml examples/example-fused.yaml \
	  $(if $(ONLY),--ops $(ONLY))

# They differ between instruction sets. `make test` holds all other loops to the same bits.
ARRAY_SOURCES = $(shell grep -l _array_f generated/opforge_ops/_c/*.c)
test-array-primitives: builtins
	others=$$($(RUN) -c 'import opforge_core; print(*opforge_core._C.instruction_sets()[:-1])') && \
	for instruction_set in $$others; do \
	  OPFORGE_CPU=$$instruction_set $(PYTEST) -k cpu \
	    $(patsubst %.c,generated/opforge_ops/tests/test_%.py,$(notdir $(ARRAY_SOURCES))) || exit 1; \
	done

test-aarch64: generate
	$(PYTEST) -m emulated tests/runtime/test_instruction_sets.py

test-long: builtins
	$(PYTEST) -n auto --dist loadgroup -m long tests/runtime

# As a user gets it: built in isolation, and installed for another Python or NumPy.
# -p imports the installed pack before pytest can take the one beside the generated tests.
test-installed:
	$(PYTHON) -m venv --clear $(INSTALLED)/env
	$(INSTALLED)/env/bin/python -m pip install --quiet --disable-pip-version-check \
	  -Cbuild-dir=$(INSTALLED) ".[dev]" "numpy$(NUMPY_PIN)"
	PATH="$(CURDIR)/$(INSTALLED)/env/bin:$$PATH" $(INSTALLED)/env/bin/python -m pytest -q \
	  -p opforge_ops $(BY_FILE) -m "$(ORDINARY) and not editable" $(TESTS)

sanitized-build: builtins
	$(RUN) tools/sanitize.py build build/sanitize

sanitize: sanitized-build
	$(RUN) tools/sanitize.py test build/sanitize $(TESTS)

sanitize-fused: sanitized-build
	$(RUN) tools/sanitize.py test build/sanitize --dist loadfile \
	  $(patsubst %,tests/fused/test_%.py,random_kernels calls numpy_face)

docs: generate $(VENV)/.docs
	NO_MKDOCS_2_WARNING=1 $(RUN) -m mkdocs build --strict

lint: generate lint-imports lint-c $(VENV)/.peers $(VENV)/.plugin
	for manifest in releases/*/manifest.json; do \
	  $(RUN) -m opforge_codegen diff $$manifest generated/opforge_ops/manifest.json || exit 1; \
	done
	for manifest in releases/*/opencl.json; do \
	  $(RUN) -m opforge_codegen diff $$manifest $(OPENCL_MANIFEST) || exit 1; \
	done
	for manifest in releases/*/cuda.json; do \
	  $(RUN) -m opforge_codegen diff $$manifest $(CUDA_MANIFEST) || exit 1; \
	done
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy

lint-c: builtins
	meson configure -Dwerror=true $(BUILD) > /dev/null
	$(RUN) tools/compile.py $(BUILD)

# An editable install hides the packages' folders from import-linter.
lint-imports: $(VENV)/.lint
	$(FROM_SOURCES) PYTHONPATH=codegen:runtime:generated $(VENV)/bin/lint-imports --no-cache --no-logo

accuracy: generate $(VENV)/.peers $(VENV)/.bench
	$(RUN) benchmarks/accuracy.py $(ONLY)
	$(RUN) benchmarks/special_accuracy.py $(ONLY)
	$(RUN) benchmarks/sweep.py $(ONLY)

bench: generate $(VENV)/.peers $(VENV)/.bench $(if $(filter cuda,$(ONLY)),$(VENV)/.cuda)
	$(RUN) benchmarks/run.py $(ONLY) $(if $(OP),--ops $(OP))

# All that the tests, the lint and the docs need, which each target otherwise installs for itself.
extras:
	@$(MAKE) --no-print-directory $(addprefix $(VENV)/.,peers lint docs plugin cuda)

clean:
	rm -rf build dist $(VENV)

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plugin: $(OPENCL)/pyproject.toml | $(RUN)
	@$(PIP) -e $(OPENCL)
	@touch $@

$(VENV)/.cuda: $(CUDA)/pyproject.toml | $(RUN)
	@$(PIP) -e $(CUDA)
	@touch $@

# A stamp for each extra of pyproject.toml, installed with the build and run-time requirements.
# An older pip, such as Debian 12's, can't pass meson its options.
$(VENV)/.%: pyproject.toml | $(RUN)
	@echo "installing the '$*' dependencies into $(VENV)"
	@$(RUN) tools/requirements.py $* > $@.txt
	@$(PIP) -r $@.txt "pip>=23.1"
	@touch $@
