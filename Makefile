# `make test` needs only Rust, make and a C compiler. `make test-all` installs what the rest needs.
# Both run at counts that suit CI, and `make test-full` runs them at the full ones.

.DEFAULT_GOAL := libraries
include install.mk

SEEDS ?= 500
HEAT_RUNS ?= 24
RANKS ?= 2
NUMPY ?= no
export RANKS NUMPY

CHECKED = $(CARGO_TARGET_DIR)/checked
MPI_TESTS = crates/staunch-mpi/tests
TEST_TREE = $(abspath $(CARGO_TARGET_DIR))/test-tree
# The whole workspace each time, because another choice of members changes their dependencies' features.
CARGO_TEST = cargo test --locked --profile checked --workspace
DEMO = ci/demo $(CHECKED)/staunch $(CHECKED)/examples/heat

.NOTPARALLEL:
.PHONY: lint test test-all test-full test-models test-rdma test-mpi demo demo-rdma bench latency \
    programs rdma-packages

lint:
	ci/lint

test:
	$(CARGO_TEST)
	$(MAKE) install PROFILE=checked DESTDIR= PREFIX="$(TEST_TREE)"
	$(MPI_TESTS)/run "$(TEST_TREE)"
	$(MPI_TESTS)/support "$(TEST_TREE)"

test-all: test-models demo test-rdma demo-rdma test-mpi
	ci/heat-faults $(CHECKED)/staunch $(CHECKED)/examples/heat $(HEAT_RUNS)
	$(CARGO_TEST) --bench '*'

test-full:
	STAUNCH_TEST_KILL_RUNS=200 $(MAKE) test
	$(CARGO_TEST) --test jobs -- --ignored
	$(MAKE) test-all SEEDS=2000 HEAT_RUNS=200 RANKS="1 2 5" NUMPY=yes

test-models:
	ci/loom test
	cargo build --locked --profile checked --workspace --bin staunch-sim
	$(CHECKED)/staunch-sim --seeds $(SEEDS)
	ci/planted-bug

test-rdma: rdma-packages
	$(CARGO_TEST) --features header-check --test header
	hw-tests/run

test-mpi: rdma-packages
	$(MAKE) dist PROFILE=checked
	ci/install-packages $(MPI_TESTS)/packages
	for suite in tree abi mpi4py hpcc rdma; do \
	    $(MPI_TESTS)/$$suite "$(CARGO_TARGET_DIR)/dist/$(DIST)" || exit; done
	$(MPI_TESTS)/outside "$(CARGO_TARGET_DIR)/dist/$(DIST).tar.gz"

demo: programs
	$(DEMO)

demo-rdma: programs rdma-packages
	STAUNCH_RAILS=verbs hw-tests/with-rdma $(DEMO) 128 200

bench:
	cargo bench --locked -p staunch-benches

latency:
	benches/latency

programs:
	cargo build --locked --profile checked --workspace --bin staunch --example heat

rdma-packages:
	ci/install-packages hw-tests/packages
