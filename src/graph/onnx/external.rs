//! Weights in a file of their own, which must lie beside the model.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::proto::{Node, Tensor};
use crate::graph::ModelError;

/// The `bytes` of a tensor that `reader` needs. `model` is the file that names them.
pub(super) fn read(tensor: &Tensor, bytes: usize, model: Option<&Path>, reader: &Node) -> Result<Vec<u8>, ModelError> {
    let model =
        model.ok_or_else(|| reader.refuse("keeps its weights as external data, which needs the model's own file"))?;
    let field =
        |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let location = field("location").unwrap_or_default();
    let elsewhere =
        || reader.refuse(format!("has external data at {location:?}, which is not a file beside the model"));
    let name = location.trim_start_matches("./");
    if Path::new(name).file_name().is_none_or(|plain| plain != name) {
        return Err(elsewhere());
    }
    let path = model.with_file_name(name);
    let unreadable = |source| ModelError::Io { path: path.clone(), source };
    // A link counts as beside the model if it leads to where the model is, or to where the model's own link leads.
    let real = path.canonicalize().map_err(unreadable)?;
    let homes = [model.with_file_name(".").canonicalize().map(|folder| folder.join(name)), model.canonicalize()];
    if !real.is_file() || !homes.iter().flatten().any(|home| home.parent() == real.parent()) {
        return Err(elsewhere());
    }

    let number = |key, default: u64| field(key).map_or(Some(default), |text| text.trim().parse().ok());
    let length = real.metadata().map_err(unreadable)?.len();
    let inside = |offset: &u64| offset.saturating_add(bytes as u64) <= length;
    let Some(offset) =
        number("offset", 0).filter(inside).filter(|_| number("length", bytes as u64) == Some(bytes as u64))
    else {
        return Err(ModelError::damaged(format!("{name:?} does not hold the {bytes} bytes of {:?}", tensor.name)));
    };
    let read = || -> io::Result<Vec<u8>> {
        let (mut file, mut content) = (File::open(&real)?, vec![0; bytes]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut content).map(|()| content)
    };
    read().map_err(unreadable)
}
