//! `staunch run`, with real processes. The ranks are shell scripts built from `rank.sh`.

mod bench;
mod cleanup;
mod compile;
mod deaths;
mod doctor;
mod harness;
mod mistakes;
mod mpiexec;
mod output;
mod signals;
mod start;
mod terminal;
mod timeline;
mod wrappers;
