# The checks of the C++ core. They need clang, clang-format, qemu-user and a compiler for aarch64.
.PHONY: lint-core test-kernels test-kernels-arm fuzz

FUZZ_SECONDS ?= 45
ARM_CXX ?= aarch64-linux-gnu-g++

OUT := build/core
KERNELS := $(wildcard records/core/kernels/*.cc)
HEADERS := $(wildcard records/core/kernels/*.h tests/core/*.h)
STRICT := -std=c++17 -Wall -Wextra -Werror
PYTHON_HEADERS = $(shell $(BIN)/python -c 'import numpy, sysconfig; \
  print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())')

lint-core: $(VENV)/.dev | $(OUT)
	clang-format --dry-run --Werror records/core/*/*.cc records/core/*/*.h tests/core/*.cc tests/core/*.h
	clang++ $(STRICT) $(PYTHON_HEADERS) -fsyntax-only records/core/binding/*.cc
	$(CXX) $(STRICT) $(PYTHON_HEADERS) -O2 -fPIC -shared records/core/binding/*.cc -o $(OUT)/binding.so

test-kernels: $(OUT)/native-simd $(OUT)/native-portable
	$(OUT)/native-simd
	$(OUT)/native-portable

test-kernels-arm: $(OUT)/arm-simd $(OUT)/arm-portable
	qemu-aarch64 $(OUT)/arm-simd
	qemu-aarch64 $(OUT)/arm-portable

# What it finds stays in the corpus for the next run. A failing input is saved beside it.
fuzz: $(OUT)/fuzz $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python tests/core/fuzz_seeds.py $(OUT)/corpus
	$(OUT)/fuzz $(OUT)/corpus -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 \
	  -artifact_prefix=$(OUT)/ -verbosity=0 -print_funcs=0 -print_final_stats=1

$(OUT)/%-portable: VARIANT := -DRECORDLOOM_NO_SIMD

$(OUT)/native-%: tests/core/known_answers.cc $(KERNELS) $(HEADERS) | $(OUT)
	$(CXX) $(STRICT) -O2 $(VARIANT) $< $(KERNELS) -o $@

$(OUT)/arm-%: tests/core/known_answers.cc $(KERNELS) $(HEADERS) | $(OUT)
	$(ARM_CXX) $(STRICT) -O2 $(VARIANT) -static $< $(KERNELS) -o $@

$(OUT)/fuzz: tests/core/fuzz.cc $(KERNELS) $(HEADERS) | $(OUT)
	clang++ $(STRICT) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	  -DRECORDLOOM_EXACT_BLOCKS $< $(KERNELS) -o $@

$(OUT):
	mkdir -p $@
