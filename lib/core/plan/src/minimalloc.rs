//! Packing problems in MiniMalloc's CSV format.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim, Writer};

use crate::buffer::{Buffer, peak};
use crate::pack::{Packing, pack_each_aligned};

/// Steps of search when packing is the whole job: a few seconds at worst.
const STEPS: u64 = 600_000_000;
/// Sums of sizes stay far from overflow below this.
const MOST_BYTES: u64 = 1 << 60;
const HELP: &str = "help: the first line must name the columns id, lower, upper and size";

/// Buffers that are each live from `lower` up to, but not including, `upper`.
#[derive(Debug)]
pub struct CsvProblem {
    ids: Vec<String>,
    buffers: Vec<Buffer>,
    /// `None` if the file has no such column.
    alignments: Option<Vec<u64>>,
}

impl CsvProblem {
    /// Reads the columns `id`, `lower`, `upper`, `size` and, if it is there, `alignment`, in any order
    /// and letter case. Other columns are ignored. Errors name the line and the row.
    pub fn parse(text: &str) -> Result<Self> {
        // The reader counts lines by their line feeds, and counts a CRLF only with the next record.
        let text = text.replace("\r\n", "\n");
        // Spreadsheets also save with semicolons and tabs.
        let delimiter = text.trim_start().bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(Trim::All)
            .from_reader(text.as_bytes());
        let is_blank = |record: &StringRecord| filled_length(record) == 0;
        let mut records = reader.records().filter(|record| !record.as_ref().is_ok_and(is_blank)).peekable();
        let header = records.next().ok_or_else(|| anyhow!("the file is empty\n  {HELP}"))??;
        let columns = Columns::find(&header).with_context(|| format!("line {}", line_of(&header, &text)))?;

        let (mut ids, mut buffers, mut alignments) = (Vec::new(), Vec::new(), Vec::new());
        let mut lines = HashMap::new();
        let (mut sizes, mut padding) = (0u64, 0u64);
        while let Some(record) = records.next() {
            let record = record?;
            let line = line_of(&record, &text);
            let id = record.get(columns.id).unwrap_or_default().to_owned();
            let row = columns.read(&record);
            // A spreadsheet's sums may well make a valid row.
            let is_last = records.peek().is_none();
            let is_sum = |row: &Row| is_last && buffers.len() > 1 && row.buffer.bytes == sizes;
            ensure!(
                !(is_called_total(&id) && row.as_ref().map_or(true, is_sum)),
                "line {line}: the row {id:?} looks like a spreadsheet's sums, and not like a buffer\n  \
                 help: delete it, or give the buffer another id"
            );
            let Row { buffer, alignment } =
                row.map_err(|error| anyhow!("line {line}: {error}, in the row {id:?}"))?;
            if let Some(earlier) = lines.insert(id.clone(), line) {
                bail!("line {line}: the id {id:?} is already on line {earlier}");
            }
            sizes = sizes.saturating_add(buffer.bytes);
            padding = padding.saturating_add(alignment - 1);
            ensure!(sizes <= MOST_BYTES, "line {line}: the sizes add up to more than 2^60 bytes");
            ensure!(padding <= MOST_BYTES, "line {line}: the alignments add up to more than 2^60 bytes");
            ids.push(id);
            buffers.push(buffer);
            alignments.push(alignment);
        }
        Ok(Self { ids, buffers, alignments: columns.alignment.map(|_| alignments) })
    }

    /// In the order of the rows.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The most bytes that are live at once.
    pub fn lower_bound(&self) -> u64 {
        peak(&self.buffers).bytes
    }

    /// Packs with a longer search than a compilation would.
    pub fn solve(&self) -> Packing {
        let alignments = self.alignments.clone().unwrap_or_else(|| vec![1; self.buffers.len()]);
        pack_each_aligned(&self.buffers, &alignments, 0, STEPS)
    }

    /// The problem as CSV, with an `offset` column.
    pub fn solution(&self, packing: &Packing) -> Result<Vec<u8>> {
        let mut writer = Writer::from_writer(Vec::new());
        let alignment_column = self.alignments.as_ref().map(|_| "alignment");
        writer.write_record(
            ["id", "lower", "upper", "size"].into_iter().chain(alignment_column).chain(["offset"]),
        )?;
        for (row, (id, buffer)) in self.ids.iter().zip(&self.buffers).enumerate() {
            let mut numbers = vec![buffer.first as u64, buffer.last as u64 + 1, buffer.bytes];
            numbers.extend(self.alignments.as_ref().map(|alignments| alignments[row]));
            numbers.push(packing.offsets[row]);
            writer.serialize((id, numbers))?;
        }
        Ok(writer.into_inner()?)
    }
}

/// Finds a record's own line. The reader gives that of the blank lines before it.
fn line_of(record: &StringRecord, text: &str) -> u64 {
    record.position().map_or(1, |position| {
        let blank = text.as_bytes().iter().skip(position.byte() as usize).take_while(|&&byte| byte == b'\n');
        position.line() + blank.count() as u64
    })
}

/// The number of fields, without the empty ones that trailing separators leave.
fn filled_length(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|field| field.is_empty()).count()
}

fn is_called_total(id: &str) -> bool {
    matches!(id.to_lowercase().trim_end_matches([':', 's']), "total" | "subtotal" | "grand total")
}

struct Row {
    buffer: Buffer,
    alignment: u64,
}

/// Where each field lies in a record.
struct Columns {
    id: usize,
    lower: usize,
    upper: usize,
    size: usize,
    alignment: Option<usize>,
    count: usize,
}

impl Columns {
    fn find(header: &StringRecord) -> Result<Self> {
        let names: Vec<String> = header.iter().map(str::to_lowercase).collect();
        let find = |name: &str| {
            let position = names.iter().position(|column| column == name);
            position.ok_or_else(|| anyhow!("there is no column {name:?}\n  {HELP}"))
        };
        let columns = Self {
            id: find("id")?,
            lower: find("lower")?,
            upper: find("upper")?,
            size: find("size")?,
            alignment: find("alignment").ok(),
            count: filled_length(header),
        };
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            ensure!(!names[..index].contains(name), "the column {name:?} appears twice");
        }
        Ok(columns)
    }

    fn read(&self, record: &StringRecord) -> Result<Row> {
        let fits = record.len() >= self.count && filled_length(record) <= self.count;
        ensure!(fits, "{} fields, but the header has {}", record.len(), self.count);
        let number = |name: &str, column: usize| {
            let field = &record[column];
            field
                .parse::<usize>()
                .map_err(|_| anyhow!("{name} must be a whole number from 0 up, not {field:?}"))
        };
        let (lower, upper) = (number("lower", self.lower)?, number("upper", self.upper)?);
        ensure!(lower < upper, "upper ({upper}) must be greater than lower ({lower})");
        let buffer = Buffer { bytes: number("size", self.size)? as u64, first: lower, last: upper - 1 };
        let given = self.alignment.filter(|&column| !record[column].is_empty());
        let alignment = given.map_or(Ok(1), |column| number("alignment", column))?;
        ensure!(alignment > 0, "alignment must be 1 or more");
        Ok(Row { buffer, alignment: alignment as u64 })
    }
}
