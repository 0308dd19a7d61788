# `make install` and `make dist`. Nothing in the tree records where it is, so it can be moved.

PREFIX ?= /usr/local
PROFILE ?= release
CARGO_TARGET_DIR ?= target
OBJCOPY ?= objcopy
CARGO_SELECTION = -p staunch-mpi -p staunch-cli

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
BUILT = $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
LINKED = $(BUILT)/mpi
# Only some shells expand the tilde in `PREFIX=~/.local`.
TREE = $(DESTDIR)$(PREFIX:~/%=$(HOME)/%)
DIST := staunch-$(VERSION)-linux-$(shell uname -m)

.PHONY: libraries install dist

# Both libraries come from one object in which only MPI's names are global, so that they cannot
# clash with other Rust code in a program.
libraries:
	cargo build --profile $(PROFILE) --target-dir "$(CARGO_TARGET_DIR)" $(CARGO_SELECTION)
	mkdir -p "$(LINKED)"
	$(LD) -r --force-group-allocation -o "$(LINKED)/staunch.o" --whole-archive "$(BUILT)/libmpi_abi.a"
	$(OBJCOPY) --wildcard $(foreach name,MPI PMPI MPIX PMPIX,--keep-global-symbol='$(name)_*') \
	    --remove-section='.llvm*' "$(LINKED)/staunch.o"
	$(AR) rcsD "$(LINKED)/libmpi_abi.a" "$(LINKED)/staunch.o"
	$(CC) $(LDFLAGS) -shared -o "$(LINKED)/libmpi_abi.so.1" "$(LINKED)/staunch.o" -lpthread -ldl -lm \
	    -Wl,-soname,libmpi_abi.so.1,-Bsymbolic-functions,--gc-sections,-z,nodelete,-z,defs
	sed 's/@VERSION@/$(VERSION)/' crates/staunch-mpi/staunch.pc.in >"$(LINKED)/staunch.pc"

install: libraries
	install -D -t "$(TREE)/bin" "$(BUILT)/staunch"
	for name in mpicc mpicxx mpiexec mpirun; do ln -sf staunch "$(TREE)/bin/$$name" || exit; done
	install -D -m 644 -t "$(TREE)/include" crates/staunch-mpi/include/*.h
	install -D -t "$(TREE)/lib" "$(LINKED)/libmpi_abi.so.1"
	ln -sf libmpi_abi.so.1 "$(TREE)/lib/libmpi_abi.so"
	install -m 644 -t "$(TREE)/lib" "$(LINKED)/libmpi_abi.a"
	install -D -m 644 -t "$(TREE)/lib/pkgconfig" "$(LINKED)/staunch.pc"

dist:
	rm -rf "$(CARGO_TARGET_DIR)/dist/$(DIST)"
	$(MAKE) install DESTDIR= PREFIX="$(CARGO_TARGET_DIR)/dist/$(DIST)"
	tar -czf "$(CARGO_TARGET_DIR)/dist/$(DIST).tar.gz" --owner=0 --group=0 --sort=name \
	    -C "$(CARGO_TARGET_DIR)/dist" $(DIST)
