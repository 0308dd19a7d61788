PREFIX ?= /usr/local
PROFILE ?= release
OUT = target/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))

.PHONY: install
install:
	cargo build --profile $(PROFILE) -p staunch-mpi -p staunch-cli
	install -d $(PREFIX)/bin $(PREFIX)/lib $(PREFIX)/include
	install $(OUT)/staunch $(PREFIX)/bin
	install -m 644 crates/staunch-mpi/include/*.h $(PREFIX)/include
	$(CC) -shared -o $(PREFIX)/lib/libmpi_abi.so.1 -Wl,-soname,libmpi_abi.so.1 -Wl,-Bsymbolic-functions \
	    -Wl,--version-script=crates/staunch-mpi/exports.map -Wl,--gc-sections -Wl,-z,nodelete \
	    -Wl,--whole-archive $(OUT)/libmpi_abi.a -Wl,--no-whole-archive -lpthread -ldl -lm
	ln -sf libmpi_abi.so.1 $(PREFIX)/lib/libmpi_abi.so
