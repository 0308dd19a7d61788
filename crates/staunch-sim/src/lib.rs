//! The Staunch engine on a simulated network and clock.
