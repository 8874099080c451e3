//! Messages between the processes of an MPI job.

mod library;

use anyhow::Result;
use library::World;

/// MPI counts in `int`.
const LONGEST_MESSAGE: usize = 1 << 30;

/// This process's place in an MPI job.
///
/// A process that succeeds calls [`Mpi::finish`]. One that fails just prints its error and exits,
/// upon which `mpirun` stops all the others, so that none is left waiting.
pub struct Mpi {
    world: World,
}

impl Mpi {
    /// Joins the job. A process may do so once.
    pub fn start() -> Result<Self> {
        World::init().map(|world| Self { world })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.world.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.world.size
    }

    /// Gives rank 0 the bytes of every rank, in order. The other ranks get an empty list.
    pub fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        if self.rank() != 0 {
            self.exchange(Some((0, &bytes.len().to_le_bytes())), None)?;
            self.exchange(Some((0, bytes)), None)?;
            return Ok(Vec::new());
        }
        let mut gathered = vec![bytes.to_vec()];
        for rank in 1..self.size() {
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
        let mut outgoing = outgoing.chunks(LONGEST_MESSAGE).map(|part| (to, part));
        let mut incoming = incoming.chunks_mut(LONGEST_MESSAGE).map(|part| (from, part));
        loop {
            match (outgoing.next(), incoming.next()) {
                (None, None) => return Ok(()),
                (send, receive) => self.world.send_receive(send, receive)?,
            }
        }
    }

    /// Leaves the job, once every rank has got this far.
    pub fn finish(self) -> Result<()> {
        self.world.finalize()
    }
}
