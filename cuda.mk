# The CUDA targets of the Makefile. docs/cuda.md says what each proves.

EMULATOR := build/emulator/libemulator.so
EMULATOR_SOURCES := $(shell find csrc/cuda tests/cuda/emulator -name '*.cu' -o -name '*.cpp')
EMULATOR_OBJECTS := $(EMULATOR_SOURCES:%=build/emulator/%.o)
EMULATOR_SANITIZE := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
# These would double the code. AddressSanitizer catches any use of a null or wild pointer anyway.
EMULATOR_SANITIZE += -fno-sanitize=null,pointer-overflow,object-size -fno-sanitize-address-use-after-scope
TORCH_FOLDER = $(shell $(PYTHON) -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')

EMULATED_TESTS := cuda/test_cuda_kernels cuda/test_cuda_plans cuda/test_emulator \
  $(addprefix api/test_,bad_input dtypes inter_area operator resize) \
  $(addprefix kernels/test_,huge_tensors non_finite torch_faults values) \
  cuda/test_cuda_fused cuda/test_cuda_fused_plans $(addprefix fused/test_fused_,bad_input extremes values) \
  cuda/test_cuda_preprocess preprocess/test_preprocess_values \
  $(addprefix compat/test_,ascend caffe2 odla onnx_resize paddle)
# Outputs of gigabytes would take the emulated device minutes.
# Nor does a GPU get PIL images.
EMULATED_ARGS := -k "not output_of_many_planes and not output_with_one_long_axis and not several_blocks"

RESULTS := build/gpu-check
# The environment's own Python, unless PYTHON was given: there may be no network to make a .venv.
GPU_PYTHON := $(if $(VENV),python3,$(PYTHON))

PRINT_NVCC_FLAGS := import cuda_toolkit as c; print(*c.cpp_extension.COMMON_NVCC_FLAGS, *c.NVCC_FLAGS)
NVCC := nvcc
ARCH := sm_75

.PHONY: emulate gpu-check gpu-rehearsal compile-kernels nvcc

emulate: $(STAMPS)/extra-test build
	@$(MAKE) --silent --jobs "$$(nproc)" $(EMULATOR)
	INTERP_EXT_EMULATOR="$(abspath $(EMULATOR))" $(UNDER_SANITIZERS) \
	$(PYTHON) $(PYTEST) --capture=sys $(EMULATED_TESTS:%=tests/%.py) $(EMULATED_ARGS) $(ARGS)

gpu-check:
	"$(GPU_PYTHON)" tools/gpu_check.py --results "$(RESULTS)" $(ARGS)

gpu-rehearsal: $(STAMPS)/extra-test $(STAMPS)/build-tools
	$(PYTHON) tests/cuda/stand_in/run.py "$(EXECUTABLE)" tools/gpu_check.py --brief \
	--results build/gpu-rehearsal $(ARGS)

# With the build's flags, but by any nvcc: the kernels need no CUDA build of torch to compile.
# The slowest are in kernels/, and start early. By itself, nvcc only warns if a kernel calls a host
# function by way of a shared one.
compile-kernels: $(STAMPS)/build-tools
	find csrc/cuda -name '*.cu' | sort --reverse | xargs --max-procs "$$(nproc)" --max-args 1 \
	"$(NVCC)" $$($(PYTHON) -c '$(PRINT_NVCC_FLAGS)') -arch=$(ARCH) \
	--Werror=cross-execution-space-call -Icsrc -isystem "$(TORCH_FOLDER)/include" -c -o /dev/null

# NVIDIA's compiler from PyPI, in the release that the environment's torch was built with.
nvcc: $(STAMPS)/build-tools
	$(PYTHON) -c 'import cuda_toolkit; cuda_toolkit.find_toolkit()' 2>/dev/null || { rm -f $(STAMPS)/built; \
	$(PIP_INSTALL) "cuda-toolkit[nvcc,cccl,cudart]==$$($(PYTHON) -c 'import torch; print(torch.version.cuda)').*"; }

build/emulator/%.o: % cuda.mk | $(VENV)
	@mkdir -p $(@D)
	@echo "Compiling $< for the emulator"
	@$(CXX) -x c++ -std=c++20 -O1 -g1 -fPIC -fvisibility=hidden -ffp-contract=off -fno-strict-aliasing \
	$(EMULATOR_SANITIZE) -MMD -MP -Icsrc -Itests/cuda/emulator/include -isystem "$(TORCH_FOLDER)/include" -c $< -o $@

# The scheduler is not instrumented, but still tells AddressSanitizer where shared memory ends.
build/emulator/tests/cuda/emulator/device.cpp.o: EMULATOR_SANITIZE := -O2 -D__SANITIZE_ADDRESS__ -fcf-protection=none

$(EMULATOR): $(EMULATOR_OBJECTS)
	@$(CXX) -shared -fsanitize=address,undefined $^ -o $@

-include $(EMULATOR_OBJECTS:.o=.d)
