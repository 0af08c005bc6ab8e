//! `--same-as`.

use super::*;

#[test]
fn default_inputs_tell_kernels_apart() {
    for (element, [one, other], flags) in [
        ("f32", ["output[i] = input[i];", "output[i] = max(input[i], 0.0);"], ""),
        ("f32", ["output[i] = input[i];", "output[i] = min(input[i], 6.0);"], ""),
        ("u32", ["output[i] = countOneBits(input[i] & 255u);", "output[i] = countOneBits(input[i]);"], ""),
        ("i32", ["output[i] = abs(input[i]);", "output[i] = input[i];"], ""),
        ("f32", ["output[i] = 0.0 * input[i];", "output[i] = 1e-6 * input[i];"], " --epsilon 1e-5"),
    ] {
        let folder =
            Folder::new().with("one.wgsl", map(element, one)).with("other.wgsl", map(element, other));
        folder.fails(&format!("one.wgsl --threads 256 --same-as other.wgsl{flags}"), "were wrong");
    }
}

#[test]
fn indices_and_loop_bounds_stay_usable() {
    for (one, other) in [
        ("output[i] = input[input[i]];", "output[i] = input[input[i] % 256u];"),
        (
            "output[i] = 0u; for (var k = 0u; k < input[i]; k++) { output[i] += 3u; }",
            "output[i] = 3u * input[i];",
        ),
    ] {
        let folder = Folder::new().with("one.wgsl", map("u32", one)).with("other.wgsl", map("u32", other));
        assert_eq!(folder.json("one.wgsl --threads 256 --same-as other.wgsl")[0]["wrong"], 0);
    }
}

#[test]
fn a_comparison_that_shows_nothing_fails_and_so_does_an_overwritten_input() {
    let copy = map("f32", "output[i] = input[i];");
    let folder = Folder::new()
        .with("nan.wgsl", map("f32", "output[i] = bitcast<f32>(bitcast<u32>(input[i]) | 0x7fc00000u);"))
        .with(
            "spoils.wgsl",
            copy.replace("read>", "read_write>").replace("input[i];", "input[i]; input[i] = 0.0;"),
        )
        .with("copy.wgsl", copy);
    folder.fails("scale.wgsl --threads 64 --set offset.y=1 --same-as scale.wgsl", "left at 0: params.len");
    folder.fails("nan.wgsl --threads 64 --same-as nan.wgsl", "writes only NaN");
    folder.fails("spoils.wgsl --threads 64 --same-as copy.wgsl", "input[0] is 0.0");
}

#[test]
fn right_rewrites_pass_and_are_timed_in_turns() {
    let body = "output[i] = 2.0 * input[i];";
    let tiled = |side: u32| {
        kernel("", "data[32u * id.y + id.x] = id.x * id.y;").replace("(64)", &format!("({side}, {side})"))
    };
    let folder = Folder::new()
        .with("plain.wgsl", map("f32", body))
        .with("vec4.wgsl", map("vec4<f32>", body))
        .with("wide.wgsl", map("f32", body).replace("(64)", "(256)"))
        .with(
            "four.wgsl",
            map("f32", &format!("for (var i = 4u * id.x; i < 4u * id.x + 4u; i++) {{ {body} }}")),
        )
        .with("8.wgsl", tiled(8))
        .with("16.wgsl", tiled(16));
    let four = "four.wgsl --threads 256 --len input=1K --len output=1K";
    for run in ["vec4.wgsl --threads 256", four, "wide.wgsl --grid 4"] {
        let line = &folder.json(&format!("{run} --same-as plain.wgsl"))[0];
        let [low, ratio, high] =
            ["ratio_low", "ratio", "ratio_high"].map(|key| line[key].as_f64().unwrap_or(f64::INFINITY));
        assert!(line["wrong"] == 0 && line["reference_grids"][0][0] == 16, "{line}");
        assert!(low <= ratio && ratio <= high && ratio.is_finite(), "{line}");
    }
    assert_eq!(folder.json("16.wgsl --grid 2x2 --same-as 8.wgsl")[0]["wrong"], 0);
    assert_eq!(folder.json("plain.wgsl --threads 1K --same-as vec4.wgsl")[0]["wrong"], 0);
    folder.fails(&format!("{four} --same-as plain.wgsl --reference-threads 256"), "were wrong");
}

#[test]
fn a_rewrite_that_leaves_work_undone_fails() {
    let folder = Folder::new()
        .with("plain.wgsl", map("f32", "output[i] = 2.0 * input[i];"))
        .with(
            "three.wgsl",
            map("f32", "for (var i = 4u * id.x; i < 4u * id.x + 3u; i++) { output[i] = 2.0 * input[i]; }"),
        )
        .with("half.wgsl", map("f32", "if i < 512u { output[i] = 2.0 * input[i]; }"));
    folder
        .fails("three.wgsl --threads 256 --len input=1K --len output=1K --same-as plain.wgsl", "were wrong");
    folder.fails("half.wgsl --threads 1K --same-as plain.wgsl", "512 elements were wrong");
}
