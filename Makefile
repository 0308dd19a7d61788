include install.mk
