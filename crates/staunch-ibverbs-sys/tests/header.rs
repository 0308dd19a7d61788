//! Has the C compiler check the declarations against the installed header.

use std::process::{Command, Output};

use staunch_ibverbs_sys::{Assumption, Library, assumptions};

fn compile(assumptions: impl Iterator<Item = Assumption>) -> Output {
    let mut source = String::from("#include <stddef.h>\n#include <infiniband/verbs.h>\n");
    // Fillers have no C name. The offsets after them and the whole size pin them down.
    let is_filler = |expression: &str| expression.contains(", _") || expression.contains("->_");
    for (expression, value) in assumptions.filter(|(expression, _)| !is_filler(expression)) {
        source += &match expression {
            // Later headers add members, which the `ibv_query_port` symbol does not write.
            "sizeof(struct ibv_port_attr)" => {
                format!("_Static_assert({expression} >= {value}, \"{expression}\");\n")
            }
            _ => format!("_Static_assert({expression} == {value}, \"{expression}: {value}\");\n"),
        };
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
    let output = compile([("IBV_QPT_RC", 3)].into_iter());
    assert!(String::from_utf8_lossy(&output.stderr).contains("IBV_QPT_RC: 3"));
    assert!(!output.status.success());
}

#[test]
fn every_function_resolves() {
    assert_eq!(Library::get().err().map(|error| error.to_string()), None);
}
