//! Message passing for HPC that keeps running when processes die.
