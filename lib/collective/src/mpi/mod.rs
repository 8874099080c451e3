//! Open MPI, loaded at run time so that the tools start where it is not installed.
#![allow(unsafe_code, reason = "calls into a C library")]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use anyhow::{Result, anyhow, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// Open MPI 3 to 5. Other implementations have other handles and constants.
const LIBRARY: &str = "libmpi.so.40";
/// `MPI_PROC_NULL`: a transfer to or from it does nothing.
const NOBODY: c_int = -2;
/// MPI counts in `int`.
const LONGEST_MESSAGE: usize = 1 << 30;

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

/// This process's place in an MPI job.
///
/// A process that succeeds calls [`Mpi::finish`]. One that fails just prints its error and exits,
/// upon which `mpirun` stops all the others, so that none is left waiting.
pub struct Mpi {
    rank: usize,
    size: usize,
    world: Handle,
    byte: Handle,
    send_receive: SendReceive,
    finalize: Finalize,
}

impl Mpi {
    /// Joins the job. A process may do so once.
    pub fn start() -> Result<Self> {
        // SAFETY: loading Open MPI runs only its own initialisers. Its plugins need global symbols.
        let library = unsafe { Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL) }.map_err(|error| {
            anyhow!("--mpi needs Open MPI: {error}\n  help: on Debian, install the package openmpi-bin")
        })?;
        // MPI leaves threads and exit handlers behind, so it is never unloaded.
        let library = Box::leak(Box::new(library));
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the types are those of Open MPI's mpi.h, where a predefined handle is the address
        // of a global. MPI_Init accepts null arguments, and the queries each write one int.
        unsafe {
            let world = library.get::<Handle>(b"ompi_mpi_comm_world")?.into_raw();
            succeeded(library.get::<Init>(b"MPI_Init")?(null_mut(), null_mut()))?;
            succeeded(library.get::<Query>(b"MPI_Comm_rank")?(world, &mut rank))?;
            succeeded(library.get::<Query>(b"MPI_Comm_size")?(world, &mut size))?;
            Ok(Self {
                rank: rank.try_into()?,
                size: size.try_into()?,
                world,
                byte: library.get::<Handle>(b"ompi_mpi_byte")?.into_raw(),
                send_receive: *library.get(b"MPI_Sendrecv")?,
                finalize: *library.get(b"MPI_Finalize")?,
            })
        }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Gives rank 0 the bytes of every rank, in order. The other ranks get an empty list.
    pub fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        if self.rank != 0 {
            self.exchange(Some((0, &bytes.len().to_le_bytes())), None)?;
            self.exchange(Some((0, bytes)), None)?;
            return Ok(Vec::new());
        }
        let mut gathered = vec![bytes.to_vec()];
        for rank in 1..self.size {
            let mut length = [0; size_of::<usize>()];
            self.exchange(None, Some((rank, &mut length)))?;
            let mut theirs = vec![0; usize::from_le_bytes(length)];
            self.exchange(None, Some((rank, &mut theirs)))?;
            gathered.push(theirs);
        }
        Ok(gathered)
    }

    /// Sends to one rank while receiving from another. Both ends must know the length.
    pub(crate) fn exchange(
        &self,
        send: Option<(usize, &[u8])>,
        receive: Option<(usize, &mut [u8])>,
    ) -> Result<()> {
        let (to, outgoing) = send.unwrap_or_default();
        let (from, incoming) = receive.unwrap_or_default();
        let (mut outgoing, mut incoming) =
            (outgoing.chunks(LONGEST_MESSAGE), incoming.chunks_mut(LONGEST_MESSAGE));
        loop {
            let (to, sent) = outgoing.next().map_or((NOBODY, &[][..]), |part| (to as c_int, part));
            let (from, received) =
                incoming.next().map_or((NOBODY, &mut [][..]), |part| (from as c_int, part));
            if to == NOBODY && from == NOBODY {
                return Ok(());
            }
            // SAFETY: each pointer comes with its slice's length, and a null status is MPI_STATUS_IGNORE.
            #[rustfmt::skip]
            let code = unsafe {
                (self.send_receive)(
                    sent.as_ptr(), sent.len() as c_int, self.byte, to, 0,
                    received.as_mut_ptr(), received.len() as c_int, self.byte, from, 0,
                    self.world, null_mut(),
                )
            };
            succeeded(code)?;
        }
    }

    /// Leaves the job, once every rank has got this far.
    pub fn finish(self) -> Result<()> {
        // SAFETY: MPI was initialised, and taking `self` rules out later calls.
        succeeded(unsafe { (self.finalize)() })
    }
}

fn succeeded(code: c_int) -> Result<()> {
    ensure!(code == 0, "MPI failed with error code {code}");
    Ok(())
}
