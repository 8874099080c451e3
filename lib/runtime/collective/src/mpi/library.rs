//! The few calls into Open MPI.
//!
//! Linking to it would make every tool need it in order to start, though only `--mpi` uses it. So it
//! is loaded at run time, and neither that nor a call into C can be done without `unsafe`.
#![allow(unsafe_code, reason = "loads and calls a C library")]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// Open MPI 3 to 5. Other implementations have other handles and constants.
const LIBRARY: &str = "libmpi.so.40";
/// `MPI_PROC_NULL`: a transfer to or from it does nothing.
const NOBODY: c_int = -2;

type Handle = *mut c_void;
type Init = unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char) -> c_int;
type Query = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
type Finalize = unsafe extern "C" fn() -> c_int;
#[rustfmt::skip]
type SendReceive = unsafe extern "C" fn(
    *const u8, c_int, Handle, c_int, c_int, // what to send, to whom, and its tag
    *mut u8, c_int, Handle, c_int, c_int,   // the same for receiving
    Handle, *mut c_void,                    // the communicator and the status
) -> c_int;

/// `MPI_COMM_WORLD`, between `MPI_Init` and `MPI_Finalize`.
pub struct World {
    pub rank: usize,
    pub size: usize,
    handle: Handle,
    byte: Handle,
    send_receive: SendReceive,
    finalize: Finalize,
}

impl World {
    pub fn init() -> Result<Self> {
        // SAFETY: loading Open MPI runs only its own initialisers. Its plugins need global symbols.
        let library = unsafe { Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL) }.map_err(|error| {
            anyhow!("--mpi needs Open MPI: {error}\n  help: on Debian, install the package openmpi-bin")
        })?;
        // MPI leaves threads and exit handlers behind, so it is never unloaded.
        let library = Box::leak(Box::new(library));
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        ensure!(!HAS_STARTED.swap(true, Ordering::Relaxed), "a process can start MPI only once");
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the types are those of Open MPI's mpi.h, where a predefined handle is the address
        // of a global. MPI_Init runs once and accepts null arguments, and the queries each write one int.
        unsafe {
            let handle = library.get::<Handle>(b"ompi_mpi_comm_world")?.into_raw();
            succeeded(library.get::<Init>(b"MPI_Init")?(null_mut(), null_mut()))?;
            succeeded(library.get::<Query>(b"MPI_Comm_rank")?(handle, &mut rank))?;
            succeeded(library.get::<Query>(b"MPI_Comm_size")?(handle, &mut size))?;
            Ok(Self {
                rank: rank.try_into()?,
                size: size.try_into()?,
                handle,
                byte: library.get::<Handle>(b"ompi_mpi_byte")?.into_raw(),
                send_receive: *library.get(b"MPI_Sendrecv")?,
                finalize: *library.get(b"MPI_Finalize")?,
            })
        }
    }

    /// Each half is a rank and a message, whose length must fit an `int`.
    pub fn send_receive(
        &self,
        send: Option<(usize, &[u8])>,
        receive: Option<(usize, &mut [u8])>,
    ) -> Result<()> {
        let to = send.as_ref().map_or(Ok(NOBODY), |(rank, _)| c_int::try_from(*rank))?;
        let from = receive.as_ref().map_or(Ok(NOBODY), |(rank, _)| c_int::try_from(*rank))?;
        let ((_, sent), (_, received)) = (send.unwrap_or_default(), receive.unwrap_or_default());
        // SAFETY: each pointer comes with its slice's length, and a null status is MPI_STATUS_IGNORE.
        #[rustfmt::skip]
        let code = unsafe {
            (self.send_receive)(
                sent.as_ptr(), sent.len().try_into()?, self.byte, to, 0,
                received.as_mut_ptr(), received.len().try_into()?, self.byte, from, 0,
                self.handle, null_mut(),
            )
        };
        succeeded(code)
    }

    pub fn finalize(self) -> Result<()> {
        // SAFETY: MPI was initialised, and taking `self` rules out later calls.
        succeeded(unsafe { (self.finalize)() })
    }
}

fn succeeded(code: c_int) -> Result<()> {
    ensure!(code == 0, "MPI failed with error code {code}");
    Ok(())
}
