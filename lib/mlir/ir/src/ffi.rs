//! What every wrapper of the C API shares.

use std::ffi::c_void;

use mlir_sys::{MlirStringCallback, MlirStringRef};

/// Declares a wrapper that is `Copy`, and is compared and hashed by address.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name<'ir> {
            pub(crate) raw: $raw,
            module: std::marker::PhantomData<&'ir ()>,
        }

        impl $name<'_> {
            pub(crate) fn nullable(raw: $raw) -> Option<Self> {
                (!raw.ptr.is_null()).then_some(Self { raw, module: std::marker::PhantomData })
            }

            #[track_caller]
            pub(crate) fn wrap(raw: $raw) -> Self {
                Self::nullable(raw).expect(concat!("a missing or erased ", stringify!($name)))
            }
        }

        impl crate::ffi::Argument for $name<'_> {
            type Raw = $raw;

            fn into_raw(self) -> $raw {
                self.raw
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.raw.ptr == other.raw.ptr
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.raw.ptr.hash(state);
            }
        }
    };
}

/// Implements `Display` and `Debug` with one of MLIR's print functions.
macro_rules! printed_by {
    ($name:ident, $print:ident) => {
        impl std::fmt::Display for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                // SAFETY: `collect_text` gives a callback with its own data.
                f.write_str(&crate::ffi::collect_text(|sink, data| unsafe { $print(self.raw, sink, data) }))
            }
        }

        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

/// A handle or a text, whose borrow shows that it is live.
pub trait Argument {
    type Raw;

    fn into_raw(self) -> Self::Raw;
}

impl Argument for &str {
    type Raw = MlirStringRef;

    fn into_raw(self) -> Self::Raw {
        string_ref(self)
    }
}

pub fn string_ref(bytes: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = bytes.as_ref();
    MlirStringRef { data: bytes.as_ptr().cast(), length: bytes.len() }
}

/// For MLIR's parsers, which read up to a null behind the string.
pub fn with_terminated<T>(text: &str, work: impl FnOnce(MlirStringRef) -> T) -> T {
    let terminated = format!("{text}\0");
    work(string_ref(&terminated[..text.len()]))
}

/// # Safety
/// The bytes must live for `'a`.
pub unsafe fn bytes<'a>(string: MlirStringRef) -> &'a [u8] {
    // MLIR uses a null pointer for an empty string.
    if string.length == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(string.data.cast(), string.length) }
}

/// A module with a string that is not UTF-8 is refused. Until then, as when it is verified, the whole
/// string reads as U+FFFD.
///
/// # Safety
/// The bytes must live for `'a`.
pub unsafe fn text<'a>(string: MlirStringRef) -> &'a str {
    // SAFETY: the caller's promise.
    str::from_utf8(unsafe { bytes(string) }).unwrap_or("\u{fffd}")
}

/// Gathers what a print function passes to its callback.
pub fn collect_bytes(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> Vec<u8> {
    unsafe extern "C" fn append(piece: MlirStringRef, data: *mut c_void) {
        // SAFETY: `data` is the vector below, and the piece lives during this call.
        unsafe { (*data.cast::<Vec<u8>>()).extend_from_slice(bytes(piece)) }
    }
    let mut collected = Vec::new();
    print(Some(append), (&raw mut collected).cast());
    collected
}

pub fn collect_text(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    String::from_utf8(collect_bytes(print))
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
