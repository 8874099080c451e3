//! Packing problems in MiniMalloc's CSV format.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim, Writer};

use crate::pack::{Buffer, Packing, pack_intervals, peak};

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
}

impl CsvProblem {
    /// Reads the columns `id`, `lower`, `upper` and `size`, in any order and letter case.
    /// Other columns are ignored, unless they would constrain the packing. Errors name the line.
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
        let mut records =
            reader.records().filter(|record| !matches!(record, Ok(r) if r.iter().all(str::is_empty)));
        let header = records.next().ok_or_else(|| anyhow!("the file is empty\n  {HELP}"))??;
        let columns = Columns::find(&header).with_context(|| format!("line {}", line_of(&header, &text)))?;

        let mut problem = Self { ids: Vec::new(), buffers: Vec::new() };
        let (mut lines, mut total) = (HashMap::new(), 0u64);
        for record in records {
            let record = record?;
            let line = line_of(&record, &text);
            let (id, buffer) = columns.read(&record).with_context(|| format!("line {line}"))?;
            if let Some(earlier) = lines.insert(id.clone(), line) {
                bail!("line {line}: the id {id:?} is already on line {earlier}");
            }
            total = total.saturating_add(buffer.bytes);
            ensure!(total <= MOST_BYTES, "line {line}: the sizes add up to more than 2^60 bytes");
            problem.ids.push(id);
            problem.buffers.push(buffer);
        }
        Ok(problem)
    }

    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The most bytes that are live at once.
    pub fn lower_bound(&self) -> u64 {
        peak(&self.buffers).bytes
    }

    /// Packs with a longer search than a compilation would.
    pub fn solve(&self) -> Packing {
        pack_intervals(&self.buffers, 1, 0, STEPS)
    }

    /// The problem as CSV, with an `offset` column.
    pub fn solution(&self, packing: &Packing) -> Result<Vec<u8>> {
        let mut writer = Writer::from_writer(Vec::new());
        writer.write_record(["id", "lower", "upper", "size", "offset"])?;
        for ((id, buffer), offset) in self.ids.iter().zip(&self.buffers).zip(&packing.offsets) {
            writer.serialize((id, buffer.first, buffer.last + 1, buffer.bytes, offset))?;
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

struct Columns {
    id: usize,
    lower: usize,
    upper: usize,
    size: usize,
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
            count: filled_length(header),
        };
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            ensure!(
                name != "alignment",
                "the column \"alignment\" is not supported\n  help: round the sizes up to it"
            );
            ensure!(!names[..index].contains(name), "the column {name:?} appears twice");
        }
        Ok(columns)
    }

    fn read(&self, record: &StringRecord) -> Result<(String, Buffer)> {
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
        Ok((record[self.id].to_owned(), buffer))
    }
}
