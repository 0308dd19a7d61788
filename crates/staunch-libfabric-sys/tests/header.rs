//! Has the C compiler check the declarations against the headers that it finds, as through `CPATH`.

use std::process::{Command, Output};

use staunch_libfabric_sys::{Assumption, Library, assumptions};

fn compile(assumptions: impl Iterator<Item = Assumption>) -> Output {
    let headers = ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"];
    let mut source: String = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
    // Fillers have no C name. The offsets after them and the whole size pin them down.
    let is_filler = |expression: &str| expression.contains(", _") || expression.contains("->_");
    for (expression, value) in assumptions.filter(|(expression, _)| !is_filler(expression)) {
        // Ours has room for the member that later versions add.
        let relation = if expression == "sizeof(struct fi_cq_err_entry)" { "<=" } else { "==" };
        let check = format!("{} {relation} {value}ULL", expression.replace("r#", ""));
        source += &format!("_Static_assert({check}, \"{expression}: {value}\");\n");
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    Command::new("cc").arg("-fsyntax-only").arg(file.path()).output().expect("a C compiler")
}

#[test]
fn sizes_offsets_and_constants_match() {
    let output = compile(assumptions());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_wrong_value_is_noticed() {
    let output = compile([("FI_EP_RDM", 2)].into_iter());
    assert!(String::from_utf8_lossy(&output.stderr).contains("FI_EP_RDM: 2"));
    assert!(!output.status.success());
}

#[test]
fn loading_resolves_every_function_and_leaves_the_handlers_alone() {
    let handled = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.lines().find(|line| line.starts_with("SigCgt:")).unwrap().to_owned()
    };
    // The C library handles a signal of its own from the first thread on.
    std::thread::spawn(|| ()).join().unwrap();
    let before = handled();
    assert_eq!(Library::get(&[]).err().map(|error| error.to_string()), None);
    assert_eq!(handled(), before);
}
