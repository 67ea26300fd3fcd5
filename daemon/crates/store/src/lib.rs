//! What a home keeps on disk: its private files and the journal. It knows neither the chain nor how results look.

pub mod home;
pub mod journal;
