//! The integration tests, in one binary, because linking wgpu is slow.

// The tests share the command's oracle and the examples' code, and need only parts of them.
#[path = "../../examples/boost/booster.rs"]
mod booster;
#[expect(dead_code, reason = "the tests write no result files")]
#[path = "../../examples/common/case.rs"]
mod case;
#[path = "../../examples/route/forest.rs"]
mod forest;
#[path = "../../src/bin/ringfold/oracle/mod.rs"]
mod oracle;
#[path = "../../src/bin/ringfold/plain_kernel.rs"]
mod plain_kernel;
#[expect(dead_code, reason = "the tests do not look at times")]
#[path = "../../examples/route/routing.rs"]
mod routing;

mod arrays;
mod buffers;
mod cases;
mod collectives;
#[cfg(feature = "cli")]
mod command;
mod custom;
mod failures;
mod groups;
mod histograms;
mod layering;
#[cfg(feature = "mpi")]
mod mpi;
mod operators;
mod partition;
mod processes;
mod support;
mod tcp;
mod worker;
