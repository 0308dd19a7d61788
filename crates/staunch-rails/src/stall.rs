//! Tells the user why messages wait, where no call can return the cause as an error.

/// Writes a line on stderr the first time that this place is reached. A log event would not do:
/// most programs have no subscriber, and would seem to hang.
macro_rules! explain_stall {
    ($($cause:tt)*) => {{
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| {
            let line = format!("staunch: {}\n", format_args!($($cause)*));
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        });
    }};
}

pub(crate) use explain_stall;
