//! Operators of the caller's own.

use bytemuck::{Pod, Zeroable};
use ringfold::{Algorithm, DeviceOp, Error, HostOp, oracle::mix};

use crate::support::*;

/// Twelve bytes, which no binding offset is a multiple of.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Best {
    gain: f32,
    index: u32,
    votes: u32,
}

const ARG_MAX: &str = "struct Best { gain: f32, index: u32, votes: u32 }
fn combine(a: Best, b: Best) -> Best {
    let second = b.gain > a.gain || (b.gain == a.gain && b.index < a.index);
    return Best(max(a.gain, b.gain), select(a.index, b.index, second), a.votes + b.votes);
}";

fn arg_max(a: Best, b: Best) -> Best {
    Best { votes: a.votes + b.votes, ..if (b.gain, a.index) > (a.gain, b.index) { b } else { a } }
}

#[test]
fn records_reduce_on_both_memories() {
    let (wgsl, closure) = (DeviceOp::wgsl(ARG_MAX).unwrap(), HostOp::new("arg max", arg_max));
    let gain = |rank: usize, at: usize| (mix((at * 8 + rank) as u64) % 3) as f32;
    for (ranks, len) in [(1, 3), (2, 1), (3, 1000), (4, 30_000)] {
        job()
            .run_threads(ranks, |comm| {
                let gpu = every_path()[comm.rank() % 3];
                let mut host: Vec<_> = (0..len + 23)
                    .map(|at| Best { gain: gain(comm.rank(), at), index: comm.rank() as u32, votes: 1 })
                    .collect();
                let mut device = gpu.upload(&host)?;
                comm.all_reduce(&mut host[23..], &closure)?;
                comm.device(gpu).all_reduce(device.view_mut(23..)?, &wgsl)?;
                assert_eq!(device.to_vec()?, host);
                for (at, best) in host.iter().enumerate().skip(23) {
                    let winner = (0..ranks).rev().max_by_key(|&rank| gain(rank, at) as u32).unwrap();
                    assert_eq!(
                        *best,
                        Best { gain: gain(winner, at), index: winner as u32, votes: ranks as u32 }
                    );
                }
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn the_ordered_algorithm_needs_no_commutativity() {
    let digits = DeviceOp::<u32>::wgsl("fn combine(a: u32, b: u32) -> u32 { return 10u * a + b; }").unwrap();
    for (ranks, expected) in [(2, 12), (4, 1234)] {
        small_job()
            .run_threads(ranks, |comm| {
                let (comm, mut host) =
                    (comm.with_algorithm(Algorithm::Ordered), vec![comm.rank() as u32 + 1; 999]);
                let mut device = gpu().upload(&host)?;
                comm.device(gpu()).all_reduce(&mut device, &digits)?;
                comm.all_reduce(&mut host, HostOp::new("digits", |a, b| 10 * a + b))?;
                assert_eq!((device.to_vec()?, host), (vec![expected; 999], vec![expected; 999]));
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn wgsl_errors_point_at_the_callers_line() {
    for (source, expected_line, text) in [
        ("\n\nfn combine(a: f32, b: f32) -> f32 {\n  return a + c;\n}", 4, "`c`"),
        ("fn combine(a: f32, b: f32) -> f32 {\n  return a + 1u;\n}", 2, ""),
        ("\nfn combine(a: f32, b: f32) -> f32 {\n\n  return a & b;\n}", 4, ""),
        ("\nfn combine(a: f32) -> f32 { return a; }", 2, "two values"),
        ("\n\nfn combine(a: vec2f, b: vec2f) -> vec2f { return a; }", 3, "8 bytes"),
        ("\n@group(0) @binding(0) var<uniform> x: f32;", 2, "bindings"),
        ("fn merge() {}", 1, "fn combine"),
        ("\nfn combine(a: u32, b: u32) -> u32 { return a + b; }", 2, "`u32`, and the Rust type is `f32`"),
    ] {
        assert_error!(DeviceOp::<f32>::wgsl(source), Error::Shader { line, message, .. } if *line == expected_line && message.contains(text));
    }
}

#[test]
fn operators_that_cannot_run_or_that_differ_are_errors() {
    let wide = DeviceOp::<u64>::wgsl("fn combine(a: u64, b: u64) -> u64 { return a + b; }").unwrap();
    job()
        .run_threads(2, |comm| {
            let plain = every_path()[2];
            assert_error!(comm.device(plain).all_reduce(&mut plain.zeros(4)?, &wide), Error::Device { .. });
            assert_error!(
                comm.device(gpu()).fold_on_host(true).all_reduce(&mut gpu().zeros(4)?, &wide),
                Error::InvalidArgument { .. }
            );
            assert_error!(
                comm.all_reduce(&mut [1u8], HostOp::new(["min", "max"][comm.rank()], u8::min)),
                Error::CallMismatch { field: "operator", .. }
            );
            Ok(())
        })
        .unwrap();
}
