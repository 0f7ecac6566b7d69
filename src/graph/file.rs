//! Model files: a bare ONNX graph, or a zip of them as darktable publishes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use prost::bytes::Bytes;
use zip::ZipArchive;

use super::{ModelError, Net, NetKind, limits, onnx, safetensors};

/// Deflate cannot expand its input more than this.
const MOST_INFLATION: u64 = 1032;

impl Net {
    /// Reads the network of one kind from an `.onnx` or `.safetensors` file, or a darktable `.dtmodel` package.
    ///
    /// The file's content decides which it is, and the graphs decide each network's kind. A network with no
    /// manifest is named after the file. An ONNX file's external data must lie beside it.
    ///
    /// # Errors
    /// If the file cannot be read, is past 1 GB packed or unpacked, or holds no valid, supported network of that kind.
    pub fn open(path: impl AsRef<Path>, kind: NetKind) -> Result<Self, ModelError> {
        let mut file = ModelFile::open(path.as_ref())?;
        let mut refusal = None;
        for index in file.likeliest_first(kind) {
            match file.net(index) {
                Ok(net) if net.kind() == kind => return Ok(net),
                Ok(net) => refusal = refusal.or(Some(ModelError::WrongKind { wanted: kind, found: net.kind() })),
                // A network that cannot be read may be the wanted one, so its fault says more.
                Err(error) if matches!(refusal, None | Some(ModelError::WrongKind { .. })) => refusal = Some(error),
                Err(_) => {}
            }
        }
        Err(refusal.expect("a model file has at least one graph"))
    }

    /// Reads every network of a file that [`open`](Self::open) takes, in the file's order. There is at least one.
    ///
    /// # Errors
    /// As for `open`, if any one of the networks cannot be used.
    pub fn open_all(path: impl AsRef<Path>) -> Result<Vec<Self>, ModelError> {
        let mut file = ModelFile::open(path.as_ref())?;
        (0..file.graphs()).map(|index| file.net(index)).collect()
    }
}

struct ModelFile {
    name: String,
    path: PathBuf,
    content: Content,
}

enum Content {
    Onnx(Bytes),
    Safetensors(Bytes),
    Package { archive: ZipArchive<BufReader<File>>, members: Vec<Member> },
}

/// An ONNX file in a package.
struct Member {
    index: usize,
    name: String,
    bytes: u64,
}

impl ModelFile {
    fn open(path: &Path) -> Result<Self, ModelError> {
        let unreadable = |source| ModelError::Io { path: path.to_owned(), source };
        // Asked before opening, which would wait for ever on a named pipe.
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(unreadable(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")));
        }
        limits::BYTES.check(metadata.len())?;

        let mut file = File::open(path).map_err(unreadable)?;
        let mut magic = Vec::new();
        file.by_ref()
            .take(safetensors::MAGIC_BYTES)
            .read_to_end(&mut magic)
            .and_then(|_| file.rewind())
            .map_err(unreadable)?;
        let content = if safetensors::begins(&magic) {
            Content::Safetensors(read_whole(file, metadata.len(), unreadable)?)
        } else if magic.starts_with(b"PK") {
            open_package(file, metadata.len())?
        } else {
            onnx::check_outline(&mut file, metadata.len(), unreadable)?;
            Content::Onnx(read_whole(file, metadata.len(), unreadable)?)
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, path: path.to_owned(), content })
    }

    fn graphs(&self) -> usize {
        match &self.content {
            Content::Onnx(_) | Content::Safetensors(_) => 1,
            Content::Package { members, .. } => members.len(),
        }
    }

    /// Names are only a hint, which usually saves unpacking the other network.
    fn likeliest_first(&self, kind: NetKind) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.graphs()).collect();
        if let Content::Package { members, .. } = &self.content {
            let hint = format!("{kind:?}").to_lowercase();
            order.sort_by_key(|&index| !members[index].name.to_lowercase().contains(&hint));
        }
        order
    }

    fn net(&mut self, index: usize) -> Result<Net, ModelError> {
        let (bytes, file) = match &mut self.content {
            Content::Onnx(bytes) => (bytes.clone(), Some(self.path.as_path())),
            Content::Safetensors(bytes) => return safetensors::read(bytes, &self.name),
            Content::Package { archive, members } => {
                let Member { index, name, bytes } = &members[index];
                let damaged = |error| ModelError::damaged(format!("{name:?} cannot be unpacked: {error}"));
                (read_whole(archive.by_index(*index).map_err(|error| damaged(error.into()))?, *bytes, damaged)?, None)
            }
        };
        onnx::read(&onnx::decode(bytes)?, Some(&self.name), file)
    }
}

fn open_package(file: File, file_bytes: u64) -> Result<Content, ModelError> {
    let damaged = |error| ModelError::damaged(format!("it is not a whole zip file: {error}"));
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut members = Vec::new();
    let mut unpacked = 0_u64;
    for index in 0..archive.len() {
        let Some(name) = archive.name_for_index(index).filter(|name| is_graph(name)).map(str::to_owned) else {
            continue;
        };
        let bytes = archive.by_index_raw(index).map_err(damaged)?.size();
        members.push(Member { index, name, bytes });
        unpacked = unpacked.saturating_add(bytes);
        limits::NETWORKS.check(members.len())?;
        limits::BYTES.check(unpacked)?;
    }
    if members.is_empty() {
        return Err(ModelError::damaged("the zip file holds no .onnx file"));
    }
    if unpacked > file_bytes * MOST_INFLATION {
        return Err(ModelError::damaged(format!("a zip file of {file_bytes} bytes claims to hold {unpacked}")));
    }
    Ok(Content::Package { archive, members })
}

/// macOS adds a `._NAME` of its own beside each file that it zips.
fn is_graph(member: &str) -> bool {
    let name = member.rsplit(['/', '\\']).next().unwrap_or(member);
    name.to_ascii_lowercase().ends_with(".onnx") && !name.starts_with("._")
}

/// Reads to the end, where a zip member's checksum is tested, but never much past the stated length.
fn read_whole(reader: impl Read, bytes: u64, fault: impl Fn(io::Error) -> ModelError) -> Result<Bytes, ModelError> {
    let mut content = Vec::new();
    content.try_reserve_exact(bytes as usize + 1).map_err(|_| ModelError::OutOfMemory { bytes })?;
    reader.take(bytes + 1).read_to_end(&mut content).map_err(&fault)?;
    if content.len() as u64 != bytes {
        return Err(fault(io::Error::other(format!("its length is not the stated {bytes} bytes"))));
    }
    Ok(content.into())
}
