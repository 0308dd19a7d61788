//! Whole jobs: real processes under `staunch run`, using the Rust API.
//!
//! Each test starts this binary again as its ranks, which run the same test function.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `STAUNCH_RAILS` | the one rail to use | `shm` |
//! | `STAUNCH_TEST_SCALE` | sizes and counts, in percent | 100, or 5 in the soft-RoCE guest |
//! | `STAUNCH_TEST_TIMEOUT` | seconds for one job | 120 |
//! | `STAUNCH_TEST_KILL_RUNS` | jobs in the kill test | 10, scaled |
//! | `STAUNCH_TEST_SEED` | the seed of the kill test's first job | random |
//! | `STAUNCH_TEST_RANKS` | ranks in the large job | 64 |

mod abort;
mod atomic;
mod collectives;
mod communicators;
mod deaths;
mod descriptors;
mod diagnosis;
mod events;
mod exhausted;
mod harness;
mod kill;
mod levels;
mod lifecycle;
mod messages;
mod modes;
mod piggyback;
mod promises;
mod ranges;
mod rank;
mod rebuild;
mod recover;
mod repair;
mod requests;
mod scale;
mod silence;
mod threads;
mod timeline;
mod torn;
mod uniform;
mod verbs;
mod windows;
