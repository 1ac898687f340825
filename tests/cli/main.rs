//! The real `star` binary, run as a user runs it.

mod commands;
mod input;
mod output;
mod pipeline;
mod real_data;
mod support;
