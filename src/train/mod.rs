//! Training and fine-tuning of any network that takes pictures.
//!
//! This is the feature `train-pictures`, and with raws `train`.
//!
//! [`Trainer`] is the whole loop, as `rawburn train` runs it:
//!
//! ```no_run
//! use rawburn::train::{Config, Dataset, Trainer};
//! use rawburn::{Net, Options};
//!
//! let mut config = Config::default();
//! config.noise.row = [1.0, 2.0];
//! let data = Dataset::open("pictures", &config)?;
//! let mut trainer = Trainer::new(&Net::shipped(), &data, &config, &Options::new())?;
//! trainer.run("banding.onnx", |report| println!("{report}"))?;
//! # Ok::<(), rawburn::train::TrainError>(())
//! ```
//!
//! For a loop of your own, [`Trainable`] is a network as a Burn module, and [`Sampler`] gives it batches.

mod batch;
mod checkpoint;
mod config;
mod data;
mod engine;
mod error;
mod eval;
mod fused;
mod host;
mod layout;
mod module;
mod run;
mod scaling;
mod stored;
mod trainer;
mod whitening;

pub use batch::Batch;
pub use checkpoint::Checkpoint;
pub use config::Config;
#[cfg(feature = "train")]
pub use data::SensorNoise;
pub use data::{Dataset, Noise, Sampler, Skipped};
pub use error::TrainError;
pub use eval::{Evaluation, Score};
pub use module::Trainable;
pub use trainer::{Report, Trainer};
