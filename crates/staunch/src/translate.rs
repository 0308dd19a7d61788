//! Conversions between public enums and their twins in the inner crates.

/// They are private methods, since a `From` would put the inner type in the public interface.
macro_rules! translate {
    ($outer:ident => $inner:ty { $($variant:ident),+ }) => {
        impl $outer {
            pub(crate) fn into_inner(self) -> $inner {
                type Inner = $inner;
                match self { $(Self::$variant => Inner::$variant),+ }
            }
        }
    };
    ($outer:ident <= $inner:ty { $($variant:ident),+ }) => {
        impl $outer {
            pub(crate) fn from_inner(inner: $inner) -> Self {
                type Inner = $inner;
                match inner { $(Inner::$variant => Self::$variant),+ }
            }
        }
    };
    ($outer:ident <=> $inner:ty { $($variant:ident),+ }) => {
        translate!($outer => $inner { $($variant),+ });
        translate!($outer <= $inner { $($variant),+ });
    };
}
