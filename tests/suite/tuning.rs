//! Results do not depend on the tuning table.

use ringfold::{
    AdapterClass, ElementType, Error, ReduceOp, internals,
    oracle::{
        kernels, mix,
        scene::{Layout, Scene},
    },
    wgpu,
};

use crate::support::*;

/// Each setting goes through its values from a place of its own, so all values are met, in changing company.
#[test]
fn every_allowed_value_gives_the_same_results() {
    let settings = internals::settings(gpu());
    // Each value of a setting must meet both classes of kernel.
    let longest = settings.iter().map(|setting| setting.allowed.len()).max().unwrap();
    for round in 0..2 * longest {
        let mut chosen = Vec::new();
        for (index, setting) in (0..).zip(&settings) {
            chosen.push((
                setting.name,
                setting.allowed[(round / 2 + mix(index) as u8 as usize) % setting.allowed.len()],
            ));
        }
        let tuned = chosen.iter().fold(
            builder().class([AdapterClass::Software, AdapterClass::Hardware][round % 2]),
            |builder, &(name, value)| internals::tune(builder, name, value),
        );
        let gpu = tuned.open().unwrap();
        let widths: Vec<_> = (0..9 + round as u64).map(|feature| mix(feature) as u32 % 250).collect();
        let (scene, layout) =
            (Scene::new(9001, &widths, 6, round as u64), Layout::ALL[round % Layout::ALL.len()]);
        let matrix = scene.upload(&gpu, layout, if layout.has_global_bins() { 16 } else { 8 }).unwrap();
        assert_eq!(
            kernels::level(&gpu, &scene, &matrix, 5, [0.1, 1.0, 1.0, 0.0]).unwrap(),
            [0; 4],
            "{chosen:?}"
        );
        assert_eq!(kernels::partition(&gpu, &scene, &matrix, 9, true, true).unwrap(), 0, "{chosen:?}");
        assert_eq!(
            kernels::fold(&gpu, ElementType::I64, ReduceOp::Sum, 5001, [1, 1]).unwrap(),
            0,
            "{chosen:?}"
        );
    }
}

#[test]
fn a_setting_that_is_unknown_or_not_allowed_is_named() {
    let open = |name, value| internals::tune(baseline(), name, value).open();
    assert_error!(open("team", 8), Error::InvalidArgument { reason, .. } if reason.contains("team_rows"));
    assert_error!(open("stream_workgroup_size", 512), Error::InvalidArgument { reason, .. } if reason.contains("128, 256]"));
    assert_error!(open("window_atomics_64", 1), Error::InvalidArgument { reason, .. } if reason.contains("one of [0]"));
}

/// With bindings of 2 MiB, these take several batches of nodes, and then several dispatches for each span.
#[test]
fn slices_work_in_little_memory() {
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 2 << 20, ..Default::default() };
    let gpu = builder().class(AdapterClass::Software).limits(limits).open().unwrap();
    for (rows, widths, nodes) in [(5000, vec![256; 28], 17), (150_000, vec![30_000], 3)] {
        let scene = Scene::new(rows, &widths, 0, 8);
        let matrix = scene.upload(&gpu, Layout::Dense, 16).unwrap();
        assert_eq!(kernels::level(&gpu, &scene, &matrix, nodes, [0.0, 1.0, 1.0, 1e-6]).unwrap(), [0; 4]);
    }
}
