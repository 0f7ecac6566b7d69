//! The models that can be installed, and the folder that holds them.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use etcetera::BaseStrategy;
use rawburn::{Net, NetKind};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

/// The most bytes in a download.
const MAX_BYTES: u64 = 1_000_000_000;

/// How long a server or a proxy may stay silent, at any stage.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Ends a trickle that never stalls. It is enough for RawNIND at 16 kB/s.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

/// A model that others publish.
pub struct Published {
    pub name: &'static str,
    pub networks: &'static [NetKind],
    pub licence: &'static str,
    pub terms: &'static str,
    pub url: &'static str,
    pub sha256: &'static str,
}

pub const PUBLISHED: [Published; 1] = [Published {
    name: "rawnind",
    networks: &[NetKind::Bayer, NetKind::Linear],
    licence: "GPL-3.0",
    terms: "RawNIND is by Benoit Brummer and Christophe De Vleeschouwer (arXiv 2501.08924).\n\
            darktable publishes its weights under the GNU General Public License, version 3.\n\
            They are no part of rawburn, and come with no warranty. If you pass them on, that licence applies.",
    url: "https://github.com/darktable-org/darktable-ai/releases/download/release-5.6.0/rawdenoise-nind.dtmodel",
    sha256: "d71b5f1e727c85a359e6f74dca9e2016c9d8fc3e2f7ac3e9b347d80ceca969af",
}];

impl Published {
    pub fn named(name: &str) -> Option<&'static Self> {
        PUBLISHED.iter().find(|model| model.name.eq_ignore_ascii_case(name))
    }

    /// Where it is, or would be once installed: a folder with an ONNX file for each network.
    pub fn folder(&self) -> Result<PathBuf> {
        let store = match std::env::var_os("RAWBURN_MODELS").filter(|folder| !folder.is_empty()) {
            Some(folder) => PathBuf::from(folder),
            None => etcetera::choose_base_strategy()?.data_dir().join("rawburn").join("models"),
        };
        Ok(store.join(self.name))
    }

    /// Downloads, checks and unpacks it. `tell` gets the bytes so far and the bytes in all, if the server says.
    pub fn install(&self, url: &str, sha256: &str, tell: impl Fn(u64, Option<u64>)) -> Result<PathBuf> {
        let folder = self.folder()?;
        let store = folder.parent().context("the model folder has no parent")?;
        let made = fs::create_dir_all(store).and_then(|()| tempfile::tempfile_in(store));
        let mut package = made.with_context(|| format!("cannot write in {}", store.display()))?;
        let found = download(url, &mut package, tell).with_context(|| format!("cannot download {url}"))?;
        ensure!(found.eq_ignore_ascii_case(sha256.trim()), "the download has the SHA-256 {found}, not {sha256}");

        // The folder appears whole, and only with networks that load.
        let staging = tempfile::Builder::new().prefix(".install-").tempdir_in(store)?;
        let unpacked = staging.path().join(self.name);
        package.rewind()?;
        unpack(package, &unpacked).and_then(|()| open_folder(&unpacked)).context("cannot unpack the download")?;
        if folder.exists() {
            fs::rename(&folder, staging.path().join(".replaced"))?;
        }
        fs::rename(&unpacked, &folder)?;
        Ok(folder)
    }
}

/// The networks of a model file, or of a built-in or installed model by its name.
pub fn open(model: &Path) -> Result<Vec<Net>> {
    let name = model.to_str().filter(|_| !model.is_file());
    if let Some(nets) = name.and_then(Net::built_in) {
        return Ok(nets);
    }
    let Some(published) = name.and_then(Published::named) else {
        return Ok(Net::open_all(model)?);
    };
    let (name, folder) = (published.name, published.folder()?);
    ensure!(folder.is_dir(), "{name} is not installed: run `rawburn models install {name}`");
    let label = |net: Net| {
        let mut manifest = net.manifest().clone().with_licence(published.licence);
        manifest.name = name.into();
        Ok(net.with_manifest(manifest)?)
    };
    open_folder(&folder)?.into_iter().map(label).collect()
}

fn open_folder(folder: &Path) -> Result<Vec<Net>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| is_network(path));
    paths.sort();
    ensure!(!paths.is_empty(), "it holds no ONNX file");
    Ok(paths.iter().map(Net::open_all).collect::<Result<Vec<_>, _>>()?.concat())
}

fn is_network(path: &Path) -> bool {
    let is_hidden = path.file_name().is_none_or(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

/// Gives the SHA-256 of what was written.
fn download(url: &str, file: &mut File, tell: impl Fn(u64, Option<u64>)) -> Result<String> {
    // ureq reads the proxy variables by itself.
    let config = ureq::config::Config::builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_resolve(Some(STALL_TIMEOUT))
        .timeout_connect(Some(STALL_TIMEOUT))
        .timeout_per_read(Some(STALL_TIMEOUT))
        .timeout_per_write(Some(STALL_TIMEOUT))
        .timeout_global(Some(DOWNLOAD_TIMEOUT));
    let body = config.build().new_agent().get(url).call()?.into_body();
    let (total, mut done, mut hash) = (body.content_length(), 0, Sha256::new());
    let (mut reader, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
    loop {
        ensure!(total.unwrap_or(0).max(done) <= MAX_BYTES, "it is larger than the limit of 1 GB");
        let read = reader.read(&mut buffer)?;
        if read == 0 {
            return Ok(format!("{:x}", hash.finalize()));
        }
        hash.update(&buffer[..read]);
        file.write_all(&buffer[..read])?;
        done += read as u64;
        tell(done, total);
    }
}

/// Only the last part of a member's name is used, so none can lead out of `folder`.
fn unpack(package: File, folder: &Path) -> Result<()> {
    let (mut package, mut left) = (zip::ZipArchive::new(io::BufReader::new(package))?, MAX_BYTES);
    fs::create_dir(folder)?;
    for index in 0..package.len() {
        let member = package.by_index(index)?;
        let Some(name) = member.mangled_name().file_name().map(PathBuf::from).filter(|name| is_network(name)) else {
            continue;
        };
        let size = member.size();
        let Some(rest) = left.checked_sub(size) else { bail!("it is larger than the limit of 1 GB, unpacked") };
        let copied = io::copy(&mut member.take(size + 1), &mut File::create_new(folder.join(&name))?)?;
        ensure!(copied == size, "{} does not have the size that it states", name.display());
        left = rest;
    }
    Ok(())
}
