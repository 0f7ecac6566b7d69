//! The checkpoint's format: what its checksum covers, and its first version.

use std::collections::HashMap;
use std::path::Path;

use rawburn::NetKind;
use rawburn::train::{Checkpoint, Trainer};
use safetensors::SafeTensors;

use super::{DRAWN, cpu, small_config, small_net, tensors};

fn trainer() -> Trainer {
    Trainer::new(&small_net(NetKind::Bayer), &DRAWN, &small_config(4), &cpu()).unwrap()
}

/// A run that has ended, and the bytes of its checkpoint after some steps.
fn stored(path: &Path) -> (Trainer, Vec<u8>) {
    let mut trainer = trainer();
    while trainer.step() == 0 {
        trainer.advance().unwrap();
    }
    trainer.save_checkpoint(path).unwrap();
    while trainer.advance().unwrap().is_some() {}
    (trainer, std::fs::read(path).unwrap())
}

#[test]
fn a_changed_digit_anywhere_in_the_header_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let (_, bytes) = stored(&path);
    let header = 8..8 + SafeTensors::read_metadata(&bytes).unwrap().0;
    let digits: Vec<usize> = header.filter(|&at| bytes[at].is_ascii_digit()).collect();
    assert!(digits.len() > 100);
    for at in digits {
        let mut changed = bytes.clone();
        // The version goes from 2 to 1.
        changed[at] = if bytes[at] == b'0' { b'1' } else { bytes[at] - 1 };
        std::fs::write(&path, changed).unwrap();
        assert!(Checkpoint::open(&path).is_err(), "{}", String::from_utf8_lossy(&bytes[at.saturating_sub(30)..=at]));
    }
}

#[test]
fn version_1_opens_and_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let (whole, bytes) = stored(&path);
    let (file, mut crc) = (SafeTensors::deserialize(&bytes).unwrap(), flate2::Crc::new());
    for name in ["start", "parameters", "momentum", "measured"] {
        crc.update(file.tensor(name).unwrap().data());
    }
    let record =
        SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap().remove("rawburn.run").unwrap();
    let write = |state: u32| {
        let record = format!("{},\"state\":{state}}}", record.strip_suffix('}').unwrap());
        let metadata = HashMap::from([("rawburn.checkpoint".into(), "1".into()), ("rawburn.run".into(), record)]);
        std::fs::write(&path, safetensors::serialize(file.tensors(), Some(metadata)).unwrap()).unwrap();
    };
    write(crc.sum() ^ 1);
    assert!(Checkpoint::open(&path).unwrap_err().to_string().contains("checksum"));
    write(crc.sum());
    let mut resumed = trainer();
    resumed.load_checkpoint(&path).unwrap();
    assert!(resumed.step() > 0);
    while resumed.advance().unwrap().is_some() {}
    assert_eq!(tensors(&resumed.net().unwrap()), tensors(&whole.net().unwrap()));
}
