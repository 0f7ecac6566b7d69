//! Every integration test, in one binary: each further one would link Burn again.

mod goldens;
mod models;
mod support;
