//! The integration tests, in one binary, because linking wgpu is slow.

// The examples' own code is under test here, and the tests need only parts of it.
#[path = "../../examples/boost/booster.rs"]
mod booster;
#[expect(dead_code, reason = "the tests write no result files")]
#[path = "../../examples/boost/case.rs"]
mod case;
#[path = "../../examples/route/forest.rs"]
mod forest;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/heap_tree.rs"]
mod heap_tree;
#[path = "../../examples/boost/objective.rs"]
mod objective;
#[expect(dead_code, reason = "the tests do not look at times")]
#[path = "../../examples/route/routing.rs"]
mod routing;
#[path = "../../examples/boost/settings.rs"]
mod settings;
#[path = "../../examples/boost/squared_error.rs"]
mod squared_error;
#[path = "../../examples/boost/table.rs"]
mod table;

mod arrays;
mod buffers;
mod cases;
mod collectives;
mod command;
mod custom;
mod cuts;
mod devices;
mod failures;
mod groups;
mod growth;
mod histograms;
mod layering;
mod limits;
#[cfg(feature = "mpi")]
mod mpi;
mod numerics;
mod operators;
mod partition;
mod prediction;
mod processes;
mod scenes;
mod search;
mod support;
mod tables;
mod tcp;
mod tuning;
mod worker;
