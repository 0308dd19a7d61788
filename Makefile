# `make test` needs only Rust, make and a C compiler. `make test-all` installs what the rest needs.
# Both run at counts that suit CI, and `make test-full` runs them at the full ones.

.DEFAULT_GOAL := libraries
include install.mk
include benches/targets.mk

SEEDS ?= 400
HEAT_RUNS ?= 24
HEAT_KILLS ?= 100
FAULTS ?= 20
RANKS ?= 2
NUMPY ?= no
# Each process takes a second to start under Valgrind. With no names, every C test runs.
VALGRIND_TESTS ?= datatypes requests window_accesses uneven_faults
VALGRIND_RANKS ?= 2
SOAK_SECONDS ?= 3600
FUZZ_SECONDS ?= 600
export RANKS NUMPY
# The two rails' own tests, and the groups of whole jobs that do most with the adapter.
RDMA_TESTS ?= verbs:: fabric:: messages:: promises:: deaths:: repair:: kill:: windows::paths::puts_and_gets

CHECKED = $(CARGO_TARGET_DIR)/checked
MPI_TESTS = crates/staunch-mpi/tests
TEST_TREE = $(abspath $(CARGO_TARGET_DIR))/test-tree
# One build serves every test. Another choice of members or targets would change their dependencies'
# features, and so build everything again.
EVERYTHING = --locked --workspace --all-targets
MAKE_CHECKED = $(MAKE) PROFILE=checked CARGO_SELECTION="$(EVERYTHING)"
CARGO_TEST = cargo test --locked --profile checked --workspace
PROGRAMS = $(CHECKED)/staunch $(CHECKED)/examples/heat
DEMO = ci/demo $(PROGRAMS)
NOTICES = cluster-tests/notices "$(TEST_TREE)" $(CHECKED)/examples/outage
MASKING = cluster-tests/masking "$(TEST_TREE)"
SOAK = cluster-tests/soak "$(TEST_TREE)" $(CHECKED)/examples/soak --logs $(CARGO_TARGET_DIR)/soak
IN_GUEST = RXE_FORCE=1 hw-tests/with-rdma

.NOTPARALLEL:
.PHONY: lint check-aarch64 test test-all test-full test-models test-rdma test-fabric test-cluster test-mpi \
    test-limits test-programs soak fuzz false-alarms demo demo-rdma bench-faults programs test-tree packages \
    test-valgrind cluster-packages rdma-packages

lint:
	ci/lint

# It needs `rustup target add aarch64-unknown-linux-gnu`, and Debian's gcc-aarch64-linux-gnu or its like.
check-aarch64:
	cargo clippy $(EVERYTHING) --target aarch64-unknown-linux-gnu -- -D warnings

test: test-tree
	$(CARGO_TEST)
	STAUNCH_RAILS=tcp $(CARGO_TEST) --test jobs
	ci/examples $(CHECKED)/staunch $(CHECKED)/examples
	$(MPI_TESTS)/run "$(TEST_TREE)"
	STAUNCH_RAILS=tcp $(MPI_TESTS)/run "$(TEST_TREE)"
	$(MPI_TESTS)/support "$(TEST_TREE)"
	$(MPI_TESTS)/manual "$(TEST_TREE)"
	benches/check "$(TEST_TREE)"

# .ci/run names each of these too.
test-all: test-models test-cluster test-rdma test-fabric test-mpi test-valgrind test-programs

test-full:
	STAUNCH_TEST_KILL_RUNS=200 STAUNCH_TEST_RANKS=256 $(MAKE) test
	STAUNCH_TEST_KILL_RUNS=200 STAUNCH_TEST_SCALE=100 ci/fabric
	$(MAKE) test-limits
	STAUNCH_TEST_RDMA_RAILS="verbs fabric" $(MAKE) test-all SEEDS=2000 HEAT_RUNS=200 HEAT_KILLS=1000 FAULTS=100 RANKS="1 2 5" NUMPY=yes RDMA_TESTS= \
	    VALGRIND_TESTS= VALGRIND_RANKS=
	$(CHECKED)/staunch-sim --scale

# It needs 9 GiB of memory, and the libfabric that ci/fabric installs.
test-limits: test-tree
	$(CARGO_TEST) --test jobs -- --ignored a_message_can_be_over_4_gib
	for rail in shm tcp fabric; do STAUNCH_TEST_FULL=1 TEST_TIMEOUT=1800 STAUNCH_RAILS=$$rail FI_PROVIDER=tcp \
	    $(MPI_TESTS)/run "$(TEST_TREE)" large flood churn limits || exit; done

test-models: programs
	ci/loom test
	$(CHECKED)/staunch-sim --seeds $(SEEDS)
	$(CHECKED)/staunch-sim --seeds $(SEEDS) --outages
	$(CHECKED)/staunch-sim --seeds $(SEEDS) --rebuilds
	$(CHECKED)/staunch-sim --seeds $(SEEDS) --windows
	$(CHECKED)/staunch-sim --seeds $(SEEDS) --growth
	ci/planted-bug

test-cluster: test-tree cluster-packages
	cluster-tests/launchers $(PROGRAMS)
	cluster-tests/silence $(PROGRAMS)
	cluster-tests/container "$(TEST_TREE)"
	$(NOTICES)
	$(MASKING) --flaps $(FAULTS) --resets $(FAULTS)
	$(SOAK) --seed 1 --seconds 0.1 --rail shm --rail tcp --rail fabric

test-rdma: test-tree rdma-packages demo-rdma
	$(CARGO_TEST) --features header-check --test header
	hw-tests/run $(RDMA_TESTS)
	$(IN_GUEST) cluster-tests/silence $(PROGRAMS)
	$(IN_GUEST) $(MASKING)

test-fabric: test-tree
	ci/fabric
	STAUNCH_RAILS=fabric FI_PROVIDER=tcp $(MPI_TESTS)/run "$(TEST_TREE)" forks interrupted remapped churn

test-mpi: rdma-packages
	$(MAKE_CHECKED) dist
	ci/install-packages $(MPI_TESTS)/packages
	for suite in tree abi mpi4py hpcc rdma; do \
	    $(MPI_TESTS)/$$suite "$(CARGO_TARGET_DIR)/dist/$(DIST)" || exit; done
	$(MPI_TESTS)/outside "$(CARGO_TARGET_DIR)/dist/$(DIST).tar.gz"

test-valgrind: test-tree
	ci/install-packages $(MPI_TESTS)/packages
	for rails in shm tcp; do STAUNCH_RAILS=$$rails TEST_RANKS=$(VALGRIND_RANKS) \
	    $(MPI_TESTS)/valgrind "$(TEST_TREE)" $(VALGRIND_TESTS) || exit; done

test-programs: demo
	ci/heat-faults $(PROGRAMS) $(HEAT_RUNS)
	ci/heat-rebuilds $(PROGRAMS) $(HEAT_KILLS)
	STAUNCH_RAILS=tcp ci/heat-rebuilds $(PROGRAMS) $(HEAT_KILLS)
	$(CARGO_TEST) --bench '*'

soak: test-tree cluster-packages rdma-packages
	$(SOAK) --seconds $(SOAK_SECONDS) $(if $(SOAK_SEED),--seed $(SOAK_SEED))

fuzz:
	fuzz/run $(FUZZ_SECONDS)

false-alarms: test-tree cluster-packages
	STAUNCH_TEST_TIMEOUT=900 $(NOTICES) --only health --healthy-for 600

demo: programs
	$(DEMO)

demo-rdma: programs rdma-packages
	STAUNCH_RAILS=verbs hw-tests/with-rdma $(DEMO) 128 200

bench-faults: test-tree cluster-packages
	cluster-tests/silence $(PROGRAMS) --time 8
	$(MASKING) --time 20

programs:
	cargo build --locked --profile checked --workspace --bins --examples

test-tree:
	$(MAKE_CHECKED) install DESTDIR= PREFIX="$(TEST_TREE)"

packages:
	ci/install-packages ci/packages cluster-tests/packages hw-tests/packages $(MPI_TESTS)/packages

cluster-packages:
	ci/install-packages cluster-tests/packages

rdma-packages:
	ci/install-packages hw-tests/packages
