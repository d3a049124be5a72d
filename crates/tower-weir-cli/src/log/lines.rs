//! Turns a file into lines of bounded length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub(super) const MAX_LINE_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(super) struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    /// A line feed right after a carriage return ends no line of its own.
    after_return: bool,
}

impl Lines {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut input: Box<dyn Read> = match is_standard_input(path) {
            true if io::stdin().is_terminal() => return Err(io::Error::other("name a log, or pipe one in")),
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path)?),
        };
        let mut start = Vec::new();
        input.by_ref().take(2).read_to_end(&mut start)?;
        let is_gzipped = start == GZIP_MAGIC;
        let input = io::Cursor::new(start).chain(input);
        let input: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Ok(Self { input: BufReader::with_capacity(1 << 16, Box::new(text)), line: Vec::new(), after_return: false })
    }

    /// The next line, without its end. A line that is over the limit is cut a little after it.
    pub(super) fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!self.line.is_empty()).then(|| self.line()));
            }
            if std::mem::take(&mut self.after_return) && buffer[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            if self.line.len() <= MAX_LINE_BYTES + BYTE_ORDER_MARK.len() {
                self.line.extend_from_slice(&buffer[..length]);
            }
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(self.line()));
            }
        }
    }

    /// Files that were joined by `cat` have their marks in the middle.
    fn line(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line)
    }
}
