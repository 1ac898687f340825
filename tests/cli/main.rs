//! The real `star` binary, run as a user runs it.

mod analysis;
mod commands;
mod deployment;
mod input;
mod operations;
mod output;
mod pipeline;
mod real_data;
mod servers;
mod support;
