//! Looks for programs as a shell would, to give advice about them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use staunch_runtime::did_you_mean;

fn path_directories() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

pub fn is_in_path(name: &str) -> bool {
    path_directories().iter().any(|directory| directory.join(name).is_file())
}

/// Why `program` could not be started, with the program that may have been meant.
pub fn cannot_run(program: &OsStr, cause: &io::Error) -> String {
    let hint = if cause.kind() == io::ErrorKind::NotFound { hint(program) } else { String::new() };
    format!("cannot run {}: {cause}{hint}", program.display())
}

fn hint(program: &OsStr) -> String {
    let (path, has_slash) = (Path::new(program), program.as_bytes().contains(&b'/'));
    match (path.is_file(), has_slash) {
        (true, true) => return "; it exists, so its interpreter or its loader is missing".into(),
        (true, false) => return format!("; did you mean `./{}`?", path.display()),
        _ => {}
    }
    let parent = path.parent().unwrap_or(path);
    let directories = if has_slash { vec![parent.into()] } else { path_directories() };
    let entries = directories.iter().flat_map(fs::read_dir).flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let shown = program.to_string_lossy();
    let directory = shown.strip_suffix(&*name).unwrap_or_default();
    did_you_mean(directory, &name, names)
}
