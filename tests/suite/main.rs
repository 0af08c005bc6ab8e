//! The integration tests, in one binary, because linking wgpu is slow.

// The examples' own code is under test here, and the tests need only parts of it.
#[expect(dead_code, reason = "the tests write no result files")]
#[path = "../../examples/boost/case.rs"]
mod case;
#[path = "../../examples/route/forest.rs"]
mod forest;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/heap_tree.rs"]
mod heap_tree;
#[expect(dead_code, reason = "the tests do not look at times")]
#[path = "../../examples/route/routing.rs"]
mod routing;
#[path = "../../examples/boost/settings.rs"]
mod settings;
#[path = "../../examples/boost/table.rs"]
mod table;

mod arrays;
mod batches;
mod buffers;
#[cfg(target_os = "linux")]
mod cards;
mod cases;
mod collectives;
mod command;
#[cfg(target_os = "linux")]
mod counts;
mod custom;
mod cuts;
mod devices;
#[cfg(target_os = "linux")]
mod discrete;
#[cfg(target_os = "linux")]
mod dropped;
mod exact;
mod failures;
mod float_scenes;
mod fuzz;
mod gains;
mod groups;
mod growth;
mod histograms;
mod layering;
mod limits;
#[cfg(target_os = "linux")]
mod loaders;
mod misuse;
mod models;
#[cfg(feature = "mpi")]
mod mpi;
mod narrow;
#[cfg(target_os = "linux")]
mod networks;
mod nodes;
mod numerics;
mod objectives;
#[cfg(target_os = "linux")]
mod opening;
mod operators;
mod partition;
mod pending;
mod prediction;
mod processes;
mod programs;
mod rounds;
mod scaling;
mod scenes;
mod search;
mod shader_bench;
mod shaders;
mod shared;
#[cfg(target_os = "linux")]
mod shared_memory;
mod shared_programs;
mod stalls;
mod starting;
mod support;
mod tables;
mod tcp;
mod tenfold;
mod training;
mod tuning;
mod watchdog;
mod wire;
mod worker;
