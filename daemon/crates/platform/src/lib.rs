//! What any daemon needs: the clock, files, HTTP clients, connection limits and critical tasks.

pub mod clock;
pub mod files;
pub mod limiter;
pub mod tasks;
pub mod web;
