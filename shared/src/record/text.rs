//! A file as any editor or shell has saved it, as UTF-8 with LF.

use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{self, BufRead, BufReader, Read};

/// Reads `bytes` as UTF-8 with LF, whether they have a byte order mark, UTF-16, CRLF or CR.
pub fn plain_text<R: Read>(bytes: R) -> impl BufRead + use<R> {
    let input = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(
        1 << 16,
        LineFeeds {
            input,
            after_return: false,
        },
    )
}

/// Turns CRLF and CR into LF.
struct LineFeeds<R> {
    input: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if !self.after_return && memchr::memchr(b'\r', &buffer[..length]).is_none() {
            return Ok(length);
        }

        let mut kept = 0;
        for index in 0..length {
            let byte = buffer[index];
            let ends_crlf = self.after_return && byte == b'\n';
            self.after_return = byte == b'\r';
            if !ends_crlf {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }

        // To return no bytes would mean the end of the input.
        if kept == 0 && length > 0 {
            self.read(buffer)
        } else {
            Ok(kept)
        }
    }
}
