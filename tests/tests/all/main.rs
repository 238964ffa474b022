//! The integration tests, in one binary so that they link once.

mod fetch;
mod usage;
mod vendor;
