//! The integration tests, in one binary so that they link once.

mod against;
mod causes;
mod comparing;
mod debugging;
mod docs;
mod drilling;
mod evgen;
mod faulty_pmus;
mod fetch;
mod fleets;
mod fuzz_seeds;
mod importing;
mod install;
mod limits;
mod live_counts;
mod models;
mod output;
mod released;
mod sampling;
mod signals;
mod simulated_counts;
mod software_model;
mod usage;
mod vendor;
mod waits;
mod workloads;
