//! Runs the Staunch engine in a process: start-up, the lock, waiting and the keeper.
