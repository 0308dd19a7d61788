//! The Staunch launcher.
