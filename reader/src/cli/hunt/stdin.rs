//! Gives every run the same stdin.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::Arc;

const PIECE_BYTES: usize = 64 << 10;

pub enum Input {
    /// Nobody could type the same for each run, so a terminal counts as empty.
    Empty,
    File {
        file: File,
        start: u64,
    },
    /// It is read only as far as some run has asked, since it may never end. This is a copy of that much.
    Stream(Arc<File>),
}

impl Input {
    pub fn of_stdin() -> io::Result<Self> {
        let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        if file.is_terminal() {
            Ok(Self::Empty)
        } else if file.metadata()?.is_file() {
            Ok(Self::File { start: file.stream_position()?, file })
        } else {
            Ok(Self::Stream(tempfile::Builder::new().append(true).tempfile()?.into_file().into()))
        }
    }

    pub fn replay(&self) -> io::Result<Stdio> {
        match self {
            Self::Empty => Ok(Stdio::null()),
            Self::File { file, start } => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(*start))?;
                Ok(file.into())
            }
            Self::Stream(copy) => {
                let ((reader, writer), copy) = (io::pipe()?, copy.clone());
                std::thread::Builder::new().name("stdin".into()).spawn(move || feed(&copy, writer))?;
                Ok(reader.into())
            }
        }
    }
}

/// Ends with the stream, or with the error that the run's end causes.
fn feed(mut copy: &File, mut run: PipeWriter) -> io::Result<()> {
    let (mut piece, mut position) = (vec![0; PIECE_BYTES], 0);
    loop {
        let mut length = copy.read_at(&mut piece, position)?;
        if length == 0 {
            // An earlier run's thread may still be waiting here, and then it is the one that gets the next piece.
            let mut stream = io::stdin().lock();
            length = copy.read_at(&mut piece, position)?;
            if length == 0 {
                length = stream.read(&mut piece)?;
                copy.write_all(&piece[..length])?;
            }
        }
        if length == 0 {
            return Ok(());
        }
        run.write_all(&piece[..length])?;
        position += length as u64;
    }
}
