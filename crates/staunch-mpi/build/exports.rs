//! Writes the exported functions.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::header::{Call, Parameter, rust_type};

/// Large-count forms that differ from the plain ones by more than the width of their numbers.
const UNLIKE_THEIR_PLAIN_FORM: [&str; 3] =
    ["MPI_Op_create_c", "MPI_Type_get_contents_c", "MPI_Type_get_envelope_c"];

/// The function of `calls` that does the work. One generic function serves both widths.
fn implementation(call: &Call) -> String {
    let name = call.name.as_str();
    let shared = name.strip_suffix("_c").filter(|_| !UNLIKE_THEIR_PLAIN_FORM.contains(&name));
    shared.unwrap_or(name).split_once('_').map_or(name, |(_, rest)| rest).to_lowercase()
}

fn joined(call: &Call, each: impl Fn(&Parameter) -> String) -> String {
    call.parameters.iter().map(each).collect::<Vec<_>>().join(", ")
}

/// Each `PMPI_` function, in Rust. What `calls` does not define comes from `unsupported`, because
/// the import in the inner block shadows the outer one.
pub fn profiling_names(calls: &[Call]) -> String {
    let (mut exports, mut fallbacks) = (String::new(), BTreeSet::new());
    for call in calls {
        let (name, function) = (&call.name, implementation(call));
        let parameters = joined(call, |it| format!("r#{}: {}", it.name, it.rust_type));
        let work = format!("{function}({})", joined(call, |it| format!("r#{}", it.name)));
        let comm =
            call.parameters.iter().find(|it| ["MPI_Comm", "MPI_Win"].contains(&&*it.rust_type));
        let comm = comm.map_or("MPI_COMM_NULL", |it| &it.name);
        let (returned, body) = match &call.value {
            Some(value) => (rust_type(value), work),
            // The standard has the tools interface return its errors, with no handler.
            None if name.starts_with("MPI_T_") => {
                ("c_int".into(), format!("call_without_handler({name:?}, || {work})"))
            }
            None => ("c_int".into(), format!("call({name:?}, {comm}, || {work})")),
        };
        _ = writeln!(
            exports,
            "#[unsafe(no_mangle)] unsafe extern \"C\" fn P{name}({parameters}) -> {returned} {{\n\
             use crate::calls::*; unsafe {{ {body} }} }}"
        );
        if call.value.is_none() {
            let ignored = joined(call, |_| "_: impl Sized".into());
            fallbacks.insert(format!(
                "pub fn {function}({ignored}) -> Result {{ Err(Error::unsupported()) }}\n"
            ));
        }
    }
    let fallbacks: String = fallbacks.into_iter().collect();
    format!(
        "mod unsupported {{ use crate::error::*;\n{fallbacks}}}\nuse unsupported::*;\n{exports}"
    )
}

/// Each `MPI_` function, in C, as a weak symbol that a profiler's own can replace.
pub fn weak_names(calls: &[Call]) -> String {
    let mut source = String::from("#include <mpi.h>\n");
    for call in calls {
        let Call { name, c_parameters, .. } = call;
        let returned = call.value.as_deref().unwrap_or("int");
        let arguments = joined(call, |it| it.name.clone());
        _ = writeln!(
            source,
            "__attribute__((weak)) {returned} {name}({c_parameters}) {{ return P{name}({arguments}); }}"
        );
    }
    source
}
