# The benchmarks of docs/performance.md. Each builds and installs what it needs, and fails if
# Staunch misses a target. Only the report goes to stdout.

BENCH_TREE = $(abspath $(CARGO_TARGET_DIR))/bench-tree
BENCH_OPTIONS = --prefix "$(BENCH_TREE)" $(if $(PASSES),--passes $(PASSES)) $(ARGS)

.PHONY: bench compare sweep bench-apis bench-scale bench-tenfold bench-rebuild bench-rdma bench-tree

bench:
	cargo bench --locked -p staunch-benches

compare: bench-tree
	@benches/compare $(BENCH_OPTIONS)

sweep: bench-tree
	@benches/sweep --save "$(CARGO_TARGET_DIR)/sweep.json" $(if $(PLOTS),--plot "$(PLOTS)") $(BENCH_OPTIONS)

bench-apis: bench-tree
	@cargo build --locked --release -p staunch-benches --bin speed
	@benches/apis --rust "$(CARGO_TARGET_DIR)/release/speed" $(BENCH_OPTIONS)

bench-scale: bench-tree
	@"$(BENCH_TREE)/bin/mpicc" -O2 -o "$(BENCH_TREE)/scale" benches/scale.c
	@timeout 300 "$(BENCH_TREE)/bin/mpiexec" --with-ft ulfm -n 256 "$(BENCH_TREE)/scale"

bench-tenfold: bench-tree
	@benches/tenfold $(BENCH_OPTIONS)

bench-rebuild: bench-tree
	@benches/rebuild "$(BENCH_TREE)" $(PASSES)

bench-rdma: bench-tree
	@echo perftest | ci/install-packages hw-tests/packages - >&2
	@benches/rdma $(BENCH_OPTIONS)

bench-tree:
	@$(MAKE) install PROFILE=release DESTDIR= PREFIX="$(BENCH_TREE)" >&2
