# `make test` needs only Rust, make and a C compiler. `make test-all` installs what the rest needs.
# Both run at counts that suit CI, and `make test-full` runs them at the full ones.

.DEFAULT_GOAL := libraries
include install.mk

SEEDS ?= 400
HEAT_RUNS ?= 24
RANKS ?= 2
NUMPY ?= no
export RANKS NUMPY

CHECKED = $(CARGO_TARGET_DIR)/checked
MPI_TESTS = crates/staunch-mpi/tests
TEST_TREE = $(abspath $(CARGO_TARGET_DIR))/test-tree
# The whole workspace each time, because another choice of members changes their dependencies' features.
CARGO_TEST = cargo test --locked --profile checked --workspace
PROGRAMS = $(CHECKED)/staunch $(CHECKED)/examples/heat
DEMO = ci/demo $(PROGRAMS)

.NOTPARALLEL:
.PHONY: lint test test-all test-full test-models test-rdma test-fabric test-cluster test-mpi \
    demo demo-rdma bench latency bench-faults programs cluster-packages rdma-packages

lint:
	ci/lint

test:
	$(CARGO_TEST)
	STAUNCH_RAILS=tcp $(CARGO_TEST) --test jobs
	ci/examples $(CHECKED)/staunch $(CHECKED)/examples
	$(MAKE) install PROFILE=checked DESTDIR= PREFIX="$(TEST_TREE)"
	$(MPI_TESTS)/run "$(TEST_TREE)"
	STAUNCH_RAILS=tcp $(MPI_TESTS)/run "$(TEST_TREE)"
	$(MPI_TESTS)/support "$(TEST_TREE)"

test-all: test-models demo test-cluster test-fabric test-rdma demo-rdma test-mpi
	ci/heat-faults $(PROGRAMS) $(HEAT_RUNS)
	$(CARGO_TEST) --bench '*'

test-full:
	STAUNCH_TEST_KILL_RUNS=200 $(MAKE) test
	$(CARGO_TEST) --test jobs -- --ignored
	STAUNCH_TEST_KILL_RUNS=200 STAUNCH_TEST_SCALE=100 ci/fabric
	$(MAKE) test-all SEEDS=2000 HEAT_RUNS=200 RANKS="1 2 5" NUMPY=yes

test-models:
	ci/loom test
	cargo build --locked --profile checked --workspace --bin staunch-sim
	$(CHECKED)/staunch-sim --seeds $(SEEDS)
	$(CHECKED)/staunch-sim --seeds $(SEEDS) --outages
	ci/planted-bug

test-rdma: programs rdma-packages
	$(CARGO_TEST) --features header-check --test header
	hw-tests/run
	RXE_FORCE=1 hw-tests/with-rdma cluster-tests/silence $(PROGRAMS)

test-fabric:
	ci/fabric

test-cluster: programs cluster-packages
	cluster-tests/launchers $(PROGRAMS)
	cluster-tests/silence $(PROGRAMS)
	$(MAKE) install PROFILE=checked DESTDIR= PREFIX="$(TEST_TREE)"
	cluster-tests/notices "$(TEST_TREE)" $(CHECKED)/examples/outage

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

bench-faults: programs cluster-packages
	cluster-tests/silence $(PROGRAMS) --time 8

latency:
	benches/latency

programs:
	cargo build --locked --profile checked --workspace --bin staunch --examples

cluster-packages:
	ci/install-packages cluster-tests/packages

rdma-packages:
	ci/install-packages hw-tests/packages
