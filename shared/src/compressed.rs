//! Reads a file that gzip, zstd, xz or bzip2 has compressed as if it had not.

use std::io::{self, BufReader, Cursor, ErrorKind, Read};

/// The most that a compressed file may hold. A small one could otherwise fill a disk.
const LIMIT_GIB: u64 = 2;

/// The memory that an xz file may ask for. The strongest preset takes 65 MiB.
const XZ_MEMORY_KIB: u32 = 256 << 10;

/// How many bytes tell the format of a file.
const MAGIC_BYTES: u64 = 6;

/// A format of compressed files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd begins with a frame that readers skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }
}

/// Tells whether a file that begins with these bytes is compressed.
pub fn is_compressed(start: &[u8]) -> bool {
    Compression::of(start).is_some()
}

/// Returns what `input` holds: its own bytes, or the decompressed ones if it is compressed.
pub fn decompressed<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(MAGIC_BYTES).read_to_end(&mut start)?;
    let compression = Compression::of(&start);
    let input = Cursor::new(start).chain(input);

    let decoder: Box<dyn Read> = match compression {
        None => return Ok(Box::new(input)),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Some(Compression::Zstd) => Box::new(zstd::Decoder::new(input)?),
        Some(Compression::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        Some(Compression::Xz) => Box::new(lzma_rust2::XzReader::new_mem_limit(
            BufReader::new(input),
            true,
            XZ_MEMORY_KIB,
        )),
    };
    Ok(Box::new(Limited {
        decoder,
        room: LIMIT_GIB << 30,
    }))
}

/// A decoder that fails past the limit, and whose complaints are those of bad input.
struct Limited<R> {
    decoder: R,
    room: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.kind() == ErrorKind::Interrupted {
                return error;
            }
            bad_input(format!(
                "its compressed data is damaged or cut off ({error})"
            ))
        })?;

        self.room = self.room.checked_sub(length as u64).ok_or_else(|| {
            bad_input(format!(
                "it holds more than the limit of {LIMIT_GIB} GiB for a compressed file; \
                 decompress it first"
            ))
        })?;
        Ok(length)
    }
}

fn bad_input(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_reached_but_not_passed() {
        let read = |bytes| {
            let mut limited = Limited {
                decoder: io::repeat(0).take(bytes),
                room: 100,
            };
            io::copy(&mut limited, &mut io::sink())
        };
        assert_eq!(read(100).unwrap(), 100);
        assert!(read(101).unwrap_err().to_string().contains("2 GiB"));
    }
}
