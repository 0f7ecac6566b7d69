//! Every integration test, in one binary: each further one would link Burn again.

mod cpu;
mod goldens;
mod models;
mod support;
