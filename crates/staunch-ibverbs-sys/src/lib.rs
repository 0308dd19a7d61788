//! The part of libibverbs that Staunch calls, loaded at run time.
