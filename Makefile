# make test       run the tests; ARGS="-k uint8" goes to pytest
# make bench      check and time the workloads beside torch; ARGS=--help lists the options
# make bench-fused  the same for the fused operators, with their peak memory
# make bench-preprocess  image preprocessing beside torchvision and its peers
# make sanitize   run the ops and the CPU kernels under AddressSanitizer and UBSan (Linux, GCC)
# make emulate    run the CUDA kernels on an emulated device, under the same sanitizers
# make gpu-check  build, test and time on a GPU, offline, with python3's torch; RESULTS=<folder>
# make gpu-rehearsal    run that briefly, with the CPU standing in for the GPU
# make compile-kernels  only compile the CUDA kernels; NVCC=<path> ARCH=sm_70
# make nvcc       install NVIDIA's compiler into the environment, if there is no usable one
# make lint       ruff, clang-format and mypy
# make build      compile the extensions in place
#
# Each installs what it needs and rebuilds what changed. They work in .venv, with the newest torch.
# TORCH=2.11.0 makes an environment for that release instead, and PYTHON=/path/to/python names one
# that already has torch. CXX=clang++ chooses the compiler.

ifndef PYTHON
VENV_FOLDER := .venv$(if $(TORCH),-$(TORCH))
PYTHON := $(VENV_FOLDER)/bin/python
VENV := $(VENV_FOLDER)/has-torch
endif

# These ask the environment, so they are expanded late: in a recipe, once it exists.
EXECUTABLE = $(shell $(PYTHON) -c 'import sys; print(sys.executable)')
WITH_TOOLS = PATH="$(shell $(PYTHON) -c 'import sysconfig as s; print(s.get_path("scripts"))'):$$PATH"
PIP_INSTALL = $(PYTHON) -m pip install --quiet --disable-pip-version-check
WITH_PROGRESS = $(WITH_TOOLS) $(PYTHON) tools/show_progress.py
PRINT_EXTRA := import sys, tomli; project = tomli.load(sys.stdin.buffer)["project"]; \
  print(*project["optional-dependencies"][sys.argv[1]], sep="\n")

STAMPS := build/stamps
NATIVE_SOURCES := setup.py cuda_toolkit.py $(shell find csrc -type f)
CPP_FILES = $(shell find csrc tests benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

PYTEST := -m pytest --numprocesses auto --maxprocesses 4
# Python itself is not instrumented: the runtime has to be preloaded, and libstdc++ with it for
# exceptions to work.
UNDER_SANITIZERS = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
SANITIZED := build/sanitize/lib
SANITIZED_TESTS := $(addprefix api/test_,autograd bad_input dtypes inter_area layout operator resize) \
  $(addprefix kernels/test_,batches engine_paths few_lines large_random non_finite properties threads values) \
  $(addprefix fused/test_fused_,bad_input bits extremes paths values) \
  $(addprefix preprocess/test_preprocess_,arguments values)

.PHONY: test bench bench-fused bench-preprocess sanitize lint build clean always
.DELETE_ON_ERROR:

test: $(STAMPS)/extra-test build
	$(PYTHON) $(PYTEST) $(ARGS)

bench: $(STAMPS)/extra-bench build
	$(PYTHON) -m benchmarks $(ARGS)

# The whole jobs run transformers' models, which come with the tests' packages.
bench-fused: $(STAMPS)/extra-test build
	$(PYTHON) -m benchmarks.fused $(ARGS)

bench-preprocess: $(STAMPS)/extra-test $(STAMPS)/extra-image-peers build
	$(PYTHON) -m benchmarks.preprocess $(ARGS)

# Run from the sanitized package's folder, so that it is the one imported. The engines also count
# how often each line runs, and the last test checks that none was left out.
sanitize: $(STAMPS)/sanitized $(STAMPS)/extra-test
	find interp_ext -name '*.py' ! -name _build_info.py -exec cp --parents {} $(SANITIZED) ';'
	find build/sanitize -name '*.gcda' -delete
	cd $(SANITIZED) && $(UNDER_SANITIZERS) \
	"$(EXECUTABLE)" $(PYTEST) --capture=sys $(SANITIZED_TESTS:%="$(CURDIR)/tests/%.py") $(ARGS)
	$(if $(ARGS),,INTERP_EXT_COVERAGE=build/sanitize $(PYTHON) -m pytest tests/kernels/test_coverage.py)

# mypy needs the build, which writes a module.
lint: $(STAMPS)/extra-lint $(STAMPS)/extra-bench build
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(WITH_TOOLS) clang-format --dry-run --Werror $(CPP_FILES)
	$(PYTHON) -m mypy interp_ext benchmarks setup.py cuda_toolkit.py tools

build: $(STAMPS)/built

clean:
	rm -rf build interp_ext/*.so interp_ext/_build_info.py

ifdef VENV
$(VENV): requirements-dev.txt
	@echo "Installing torch in $(VENV_FOLDER)"
	@python3 -m venv $(VENV_FOLDER)
	@$(PIP_INSTALL) $(if $(TORCH),torch==$(TORCH),--upgrade --requirement $<)
	@touch $@
endif

# Each is touched only when what it records is another than last time.
$(STAMPS)/environment: $(VENV) always
	@mkdir -p $(@D)
	@$(PYTHON) -c 'import sys, importlib.metadata as m; print(sys.prefix, m.version("torch"))' >$@.new
	@cmp -s $@.new $@ || cp $@.new $@

$(STAMPS)/settings: always
	@mkdir -p $(@D)
	@echo "$$CXX, $$INTERP_EXT_CUDA, $$TORCH_CUDA_ARCH_LIST" >$@.new
	@cmp -s $@.new $@ || cp $@.new $@

$(STAMPS)/build-tools: $(STAMPS)/environment $(VENV)
	@$(PIP_INSTALL) 'setuptools>=77' ninja tomli
	@touch $@

# An extra's packages alone: `pip install .[test]` would compile the project a second time.
# torch is pinned, or torchvision would replace it with its own.
$(STAMPS)/extra-%: pyproject.toml $(STAMPS)/build-tools
	@$(PYTHON) -c '$(PRINT_EXTRA)' $* <$< >$@
	@echo "Installing the packages for $*"
	@$(PIP_INSTALL) --requirement $@ torch==$(lastword $(shell cat $(STAMPS)/environment))

# setuptools doesn't look at headers. --force leaves the decision to ninja, which does.
$(STAMPS)/built: $(NATIVE_SOURCES) $(STAMPS)/build-tools $(STAMPS)/settings
	@$(WITH_PROGRESS) "Compiling interp_ext" $(PYTHON) setup.py --quiet build_ext --inplace --force
	@touch $@

$(STAMPS)/sanitized: $(STAMPS)/built
	@INTERP_EXT_SANITIZE=1 INTERP_EXT_CUDA=0 $(WITH_PROGRESS) "Compiling with sanitizers" \
	$(PYTHON) setup.py --quiet build --force --build-base build/sanitize --build-lib $(SANITIZED)
	@touch $@

include cuda.mk
