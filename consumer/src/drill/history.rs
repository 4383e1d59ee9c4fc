//! The events of a drill, kept in temporary files so that any number fit, and can be read in any order.

use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use hookonce_broker::Partition;
use hookonce_schemas::envelope::{Event, Headers};
use hookonce_schemas::time::Time;
use tokio::sync::mpsc;

use super::order::Order;

/// A chunk ends with the event that passes this.
const CHUNK_BYTES_MAX: usize = 8 << 20;

/// An event's time of receipt, its start in the data and its size: eight bytes each.
type Entry = [u8; 24];

pub struct Recorder {
    data: BufWriter<File>,
    size: u64,
    dispatchers: HashMap<Option<Partition>, BufWriter<File>>,
}

pub struct History {
    data: File,
    index: File,
    len: u64,
}

impl Recorder {
    pub fn new() -> io::Result<Self> {
        Ok(Self { data: BufWriter::new(tempfile::tempfile()?), size: 0, dispatchers: HashMap::new() })
    }

    /// The events of one partition, or of none, keep the order that they are pushed in.
    pub fn push(&mut self, partition: Option<Partition>, event: &Event) -> io::Result<()> {
        let headers = event.headers.iter().flat_map(|(name, value)| [name, value]);
        let mut record = Vec::with_capacity(event.size_bytes() + 256);
        for part in [event.envelope.source.as_bytes(), &event.body].into_iter().chain(headers) {
            record.put_u32(part.len() as u32);
            record.put_slice(part);
        }
        self.data.write_all(&record)?;
        let dispatcher = match self.dispatchers.entry(partition) {
            std::collections::hash_map::Entry::Occupied(dispatcher) => dispatcher.into_mut(),
            std::collections::hash_map::Entry::Vacant(dispatcher) => {
                dispatcher.insert(BufWriter::new(tempfile::tempfile()?))
            }
        };
        let received_at = event.envelope.received_at.timestamp_micros().max(0) as u64;
        dispatcher.write_all([received_at, self.size, record.len() as u64].map(u64::to_be_bytes).as_flattened())?;
        self.size += record.len() as u64;
        Ok(())
    }

    /// Merges the partitions by time of receipt, so that one stretch of the log always gives one history.
    pub fn finish(self) -> io::Result<History> {
        let mut dispatchers = Vec::new();
        for (_, dispatcher) in self.dispatchers.into_iter().collect::<std::collections::BTreeMap<_, _>>() {
            let mut file = dispatcher.into_inner()?;
            file.rewind()?;
            dispatchers.push(BufReader::new(file));
        }
        let (mut index, mut len) = (BufWriter::new(tempfile::tempfile()?), 0);
        let (mut heads, mut to_read) = (BinaryHeap::new(), Vec::from_iter(0..dispatchers.len()));
        loop {
            for dispatcher in to_read.drain(..) {
                let mut entry = Entry::default();
                match dispatchers[dispatcher].read_exact(&mut entry) {
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                    read => {
                        read.map(|()| heads.push(std::cmp::Reverse(((&entry[..]).get_u64(), dispatcher, entry))))?
                    }
                }
            }
            let Some(std::cmp::Reverse((_, dispatcher, entry))) = heads.pop() else { break };
            index.write_all(&entry)?;
            len += 1;
            to_read.push(dispatcher);
        }
        Ok(History { data: self.data.into_inner()?, index: index.into_inner()?, len })
    }
}

impl History {
    pub fn count(&self) -> u64 {
        self.len
    }

    /// The deliveries of an order, in chunks. Each is read while Postgres works on the one before.
    pub(super) fn read_ahead(
        self: Arc<Self>,
        order: Order,
        count_max: usize,
    ) -> mpsc::Receiver<io::Result<Vec<Event>>> {
        let (sender, chunks) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            let mut numbers = order.numbers(self.len).peekable();
            while numbers.peek().is_some() && sender.blocking_send(self.chunk(&mut numbers, count_max)).is_ok() {}
        });
        chunks
    }

    fn chunk(&self, numbers: impl Iterator<Item = u64>, count_max: usize) -> io::Result<Vec<Event>> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        for number in numbers.take(count_max) {
            let event = self.get(number)?;
            bytes += event.size_bytes();
            events.push(event);
            if bytes >= CHUNK_BYTES_MAX {
                break;
            }
        }
        Ok(events)
    }

    pub fn get(&self, number: u64) -> io::Result<Event> {
        let mut entry = Entry::default();
        self.index.read_exact_at(&mut entry, number * size_of::<Entry>() as u64)?;
        let mut fields = &entry[..];
        let (received_at, start, size) = (fields.get_i64(), fields.get_u64(), fields.get_u64());
        let mut record = vec![0; size as usize];
        self.data.read_exact_at(&mut record, start)?;

        let record = Bytes::from(record);
        let mut rest = &record[..];
        let mut parts = std::iter::from_fn(|| {
            let size = rest.try_get_u32().ok()?;
            rest.split_off(..size as usize)
        });
        let (source, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let headers: Headers = std::iter::from_fn(|| parts.next().zip(parts.next())).collect();
        let received_at = Time::from_timestamp_micros(received_at).unwrap_or_default();
        Ok(Event::from_record(&String::from_utf8_lossy(source), None, headers, record.slice_ref(body), received_at))
    }
}
