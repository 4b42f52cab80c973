# A front to the CMake presets. `make` builds everything and leaves build/bin/armdyno.

# For your own llama.cpp checkout: make LLAMA_DIR=/path/to/llama.cpp
LLAMA_DIR ?= $(CURDIR)/build/deps/llama.cpp
CONFIGURE = --log-level=ERROR -Wno-author -Wno-unused-cli "-DARMDYNO_LLAMA_DIR=$(abspath $(LLAMA_DIR))"
PYTHON = PYTHONPATH=tests build/venv/bin/python
FUZZ_SECONDS ?= 600

.PHONY: all engine run test test-arm-host lint bench fuzz package clean setup setup-tests
.NOTPARALLEL:

all: engine
	cmake --preset release $(CONFIGURE)
	cmake --build build/app

setup:
	scripts/setup
	scripts/fetch-sources

setup-tests:
	scripts/setup test

engine: setup
	for target in host phone; do \
	  cmake -S engine --preset $$target $(CONFIGURE) && cmake --build build/engine/$$target && \
	  cmake --install build/engine/$$target >/dev/null || exit; \
	done

run: all
	build/bin/armdyno tune HuggingFaceTB/SmolLM2-135M-Instruct --prompts examples/proofread.jsonl \
	  --device local --budget 1m --calibration-tokens 4096

test: setup-tests all
	cmake --build build/app --target unit-tests
	ctest --test-dir build/app --output-on-failure --no-tests=error
	$(PYTHON) -m pytest

test-arm-host: setup-tests all
	tests/arm_host/build
	$(PYTHON) -m pytest tests/cli/slow_arm_host.py

lint: setup-tests all
	scripts/lint

bench: setup-tests all
	$(PYTHON) bench/all.py $(ONLY)

# libFuzzer needs Clang, which takes GCC's C++ library.
fuzz: setup-tests engine
	GCC_DIR=$$(dirname $$(g++ -print-libgcc-file-name)) cmake --preset fuzz $(CONFIGURE)
	cmake --build build/fuzz
	scripts/fuzz $(FUZZ_SECONDS)

package: all
	scripts/package

clean:
	rm -rf build
