//! Operators of the caller's own.

use bytemuck::{Pod, Zeroable};
use ringfold::{Algorithm, DeviceOp, Error, HostOp, Result, oracle::mix};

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

/// `combine(a, b)` is `3 * a + b` for `a` below `branches`, and otherwise 7.
fn else_ifs(branches: u32) -> String {
    let arms: String = (0..branches).map(|a| format!("if a == {a} {{ x = {} + b; }} else ", 3 * a)).collect();
    format!("fn combine(a: u32, b: u32) -> u32 {{ var x = 0u; {arms} {{ x = 7; }} return x; }}")
}

fn with_local(words: u32) -> String {
    format!("fn combine(a: u32, b: u32) -> u32 {{ var x: array<u32, {words}>; x[a] = b; return x[a] + a; }}")
}

#[test]
fn operators_too_large_to_compile_are_refused() {
    let doubling: String =
        (1..40).map(|n| format!("fn f{n}(a: u32) -> u32 {{ return f{0}(f{0}(a)); }}\n", n - 1)).collect();
    for (source, expected) in [
        (else_ifs(6000), "is 6000, over the limit of 1000"),
        (else_ifs(1001), "is 1001, over the limit of 1000"),
        (with_local(10_000_000), "is 40000000, over the limit of 65536"),
        ("fn combine(a: u32, b: u32) -> u32 { return array<u32, 10000000>()[a]; }".into(), "variables"),
        (
            doubling
                + "fn f0(a: u32) -> u32 { return a * a + 1; } fn combine(a: u32, b: u32) -> u32 { return f39(a); }",
            "inlined",
        ),
        (" ".repeat(256 << 10) + &else_ifs(1), "over the limit of 262144"),
    ] {
        assert_error!(DeviceOp::<u32>::wgsl(&source), error @ Error::LimitExceeded { .. } if error.to_string().contains(expected));
    }
}

/// `combine(a, 5)` for each `a` below 1,100.
fn fold(source: &str) -> Result<Vec<u32>> {
    let op = DeviceOp::<u32>::wgsl(source)?;
    let (mut dst, src) = (gpu().upload(&(0..1100).collect::<Vec<u32>>())?, gpu().upload(&[5; 1100])?);
    gpu().submit(|encoder| gpu().record_fold(encoder, &mut dst, &src, &op))?;
    dst.to_vec()
}

#[test]
fn deep_branches_are_right_or_refused() {
    let returns = |branches| {
        let arms: String =
            (0..branches).map(|a| format!("if a == {a} {{ return {} + b; }} ", 3 * a)).collect();
        format!("fn combine(a: u32, b: u32) -> u32 {{ {arms} return 7; }}")
    };
    let switch = |branches| {
        let arms: String = (0..branches).map(|a| format!("case {a}: {{ return {} + b; }} ", 3 * a)).collect();
        format!("fn combine(a: u32, b: u32) -> u32 {{ switch a {{ {arms} default: {{ return 7; }} }} }}")
    };
    let is_right = |values: Vec<u32>, branches| {
        values.into_iter().eq((0..1100).map(|a| if a < branches { 3 * a + 5 } else { 7 }))
    };
    assert!(is_right(fold(&switch(75)).unwrap(), 75));
    assert!(
        fold(&switch(200))
            .map_or_else(|error| error.to_string().contains("lavapipe"), |values| is_right(values, 200))
    );
    let flat = switch(200)
        .replace("return", "x =")
        .replace("{ switch", "{ var x = 0u; switch")
        .replace("} } }", "} } return x; }");
    assert!(is_right(fold(&flat).unwrap(), 200));
    for source in [&else_ifs as &dyn Fn(u32) -> String, &returns] {
        assert!(is_right(fold(&source(76)).unwrap(), 76));
        if gpu().device().adapter_info().name.contains("llvmpipe") {
            assert_error!(fold(&source(77)), Error::LimitExceeded { value: 77, limit: 76, .. });
        } else if cfg!(not(windows)) {
            // Microsoft's compiler has a lower limit of its own.
            assert!(is_right(fold(&source(1000)).unwrap(), 1000));
        }
    }
}

#[test]
fn a_long_expression_does_not_overflow_the_stack() {
    let source = format!("fn combine(a: u32, b: u32) -> u32 {{ return a{}; }}", "+b".repeat(20_000));
    assert!(DeviceOp::<u32>::wgsl(&source).is_ok());
}

#[test]
#[ignore = "compiling these takes minutes; scripts/stress runs it"]
fn the_largest_operators_compile() {
    assert!(fold(&with_local(16_384)).unwrap().into_iter().eq(5..1105));
    let longest = format!("fn combine(a: u32, b: u32) -> u32 {{ return a{}; }}", "+b".repeat(131_000));
    assert!(fold(&longest).unwrap().into_iter().eq((655_000..).take(1100)));
}
