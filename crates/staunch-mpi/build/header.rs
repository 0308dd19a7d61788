//! Reads `mpi.h`. It knows only the forms that the header uses.

pub struct Call {
    pub name: String,
    /// The C type that it returns, unless that is an error code.
    pub value: Option<String>,
    pub c_parameters: String,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: String,
    pub rust_type: String,
}

pub fn calls(header: &str) -> Vec<Call> {
    let entries = header.split("\nSTAUNCH_").skip(1);
    entries.map(|entry| call(entry).unwrap_or_else(|| panic!("cannot read {entry}"))).collect()
}

fn call(entry: &str) -> Option<Call> {
    let (form, rest) = entry.split_once('(')?;
    let (value, rest) = match form {
        "VALUE" => rest.split_once(", ").map(|(value, rest)| (Some(value.to_owned()), rest))?,
        _ => (None, rest),
    };
    let (name, rest) = rest.split_once(',')?;
    let c_parameters = rest.split_once('(')?.1.split_once("));")?.0;
    let named = c_parameters.split(',').map(str::trim).filter(|it| !matches!(*it, "void" | "..."));
    let parameters = named.map(parameter).collect::<Option<_>>()?;
    Some(Call { name: name.into(), value, c_parameters: c_parameters.into(), parameters })
}

fn parameter(declaration: &str) -> Option<Parameter> {
    let (front, arrays) = declaration.split_at(declaration.find('[').unwrap_or(declaration.len()));
    let (c_type, name) = front.split_at(front.rfind([' ', '*'])? + 1);
    let rust_type = match arrays {
        "" => rust_type(c_type),
        "[]" => rust_type(&format!("{c_type}*")),
        "[][3]" => "*mut [c_int; 3]".into(),
        _ => return None,
    };
    Some(Parameter { name: name.into(), rust_type })
}

pub fn rust_type(c_type: &str) -> String {
    let base = c_type.trim_start_matches("const ").trim_end_matches([' ', '*']);
    let mut rust = match base {
        "int" | "char" | "void" | "double" => format!("c_{base}"),
        // `abi.rs` defines these as pointers already.
        _ if base.contains("_function") => return base.into(),
        _ => base.into(),
    };
    for level in 0..c_type.matches('*').count() {
        let access = if level == 0 && c_type.starts_with("const ") { "const" } else { "mut" };
        rust = format!("*{access} {rust}");
    }
    rust
}

/// Each `#define` of a number, a handle or an address, as a Rust constant.
pub fn constants(header: &str) -> String {
    let definitions =
        header.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let standard = definitions.filter(|(name, _)| name.starts_with("MPI"));
    standard.filter_map(|(name, value)| constant(name, value)).collect()
}

fn constant(name: &str, value: &str) -> Option<String> {
    let value = value.trim_matches(['(', ')']);
    let (rust, value) = match value.split_once(')') {
        None => ("c_int".into(), value.parse::<i32>().ok()?.to_string()),
        Some((c_type, number)) if c_type.contains("_function") => ("usize".into(), number.into()),
        Some((c_type, number)) if c_type.contains('*') => {
            (rust_type(c_type), format!("std::ptr::without_provenance_mut({number})"))
        }
        Some(("MPI_Offset", number)) => ("MPI_Offset".into(), number.into()),
        Some((handle, number)) => (handle.into(), format!("{handle}({number})")),
    };
    Some(format!("pub const {name}: {rust} = {value};\n"))
}
