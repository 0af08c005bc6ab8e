//! Shards a case's rows over ranks, sends them down XGBoost's trees with the partition kernel, and
//! compares every leaf and every node's count with XGBoost's own.

#[expect(dead_code, reason = "it uploads bins in their own type")]
#[path = "../boost/case.rs"]
mod case;
mod forest;
mod routing;
#[path = "../boost/start.rs"]
mod start;

use std::process::ExitCode;

use clap::Parser;
use ringfold::{Error, Result};

/// Route a case's rows down its trees on the device.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    start: start::Start,
    /// Use the stable partition, in place of the atomic one.
    #[arg(long)]
    stable: bool,
}

/// Prints how `actual` compares, and returns whether it differs.
fn differs<T: case::Stored + PartialEq>(
    case: &case::Case,
    name: &str,
    what: &str,
    actual: &[T],
) -> Result<bool> {
    let Some(expected) = case.optional::<T>(name, Some(actual.len()))? else {
        println!("{what}: {} found; the case has no `{name}` to compare with", actual.len());
        return Ok(false);
    };
    let equal = actual.iter().zip(&expected).filter(|(a, b)| a == b).count();
    println!("{what}: {equal} of {} equal XGBoost's", actual.len());
    Ok(equal < actual.len())
}

fn main() -> ExitCode {
    let Arguments { start, stable } = Arguments::parse();
    start.run(None, |comm, gpu, case| {
        let forest = forest::Forest::read(case)?;
        let routed = routing::route(comm, gpu, case, &forest, stable)?;
        if comm.rank() > 0 {
            return Ok(());
        }
        println!("\nstage (with shader compilation)");
        routed
            .stages
            .iter()
            .for_each(|(name, time)| println!("  {name:<14} {:>8.1} ms", time.as_secs_f64() * 1e3));
        println!();
        if let Some(path) = &start.out {
            let leaf = case::output("leaf", &[forest.trees.len(), case.rows], &routed.leaf)?;
            case::write(
                path,
                vec![leaf, case::output("node_rows", &[routed.node_rows.len()], &routed.node_rows)?],
            )?;
        }
        if differs(case, "leaf", "rows' leaves", &routed.leaf)?
            | differs(case, "node_rows", "nodes' counts", &routed.node_rows)?
        {
            return Err(Error::other("the results differ from XGBoost's"));
        }
        Ok(())
    })
}
