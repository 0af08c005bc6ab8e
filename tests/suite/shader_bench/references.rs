//! `--same-as`.

use super::*;

#[test]
fn default_inputs_tell_kernels_apart() {
    for (element, [one, other], flags) in [
        ("f32", ["output[i] = input[i];", "output[i] = max(input[i], 0.0);"], ""),
        ("f32", ["output[i] = input[i];", "output[i] = min(input[i], 6.0);"], ""),
        ("u32", ["output[i] = countOneBits(input[i] & 255u);", "output[i] = countOneBits(input[i]);"], ""),
        ("f32", ["output[i] = input[i];", "output[i] = max(input[i], -6.0);"], ""),
        (
            "u32",
            [
                "output[i] = u32(input[i] + input[i ^ 1u] + input[i ^ 2u] == 2u);",
                "output[i] = 0u * input[i];",
            ],
            "",
        ),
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
    folder.write("wide.wgsl", folder.read("plain.wgsl").replace("(64)", "(256)"));
    folder.fails("plain.wgsl --threads 1K --grid 4 --same-as wide.wgsl", "768 elements were wrong");
}

#[test]
fn neither_is_timed_on_workgroups_that_only_it_wastes() {
    let body = "output[i] = 2.0 * input[i];";
    let eight =
        format!("for (var i = 8u * id.x; i < min(8u * id.x + 8u, arrayLength(&output)); i++) {{ {body} }}");
    let folder = Folder::new().with("one.wgsl", map("f32", body)).with("eight.wgsl", map("f32", &eight));
    for (timed, reference, expected) in
        [("one", "eight", [64, 8]), ("eight", "one", [8, 64]), ("eight", "eight", [64, 64])]
    {
        let line = &folder.json(&format!("{timed}.wgsl --threads 4K --same-as {reference}.wgsl"))[0];
        assert_eq!([&line["grid"][0], &line["reference_grids"][0][0]], expected);
    }
}

#[test]
fn inputs_that_are_too_short_or_were_not_given_are_named() {
    let input =
        "@group(0) @binding(1) var<storage> input: array<u32>; @group(0) @binding(2) var<storage> size: u32;";
    let folder = Folder::new()
        .with("pairs.wgsl", kernel(input, "data[id.x] = input[2u * id.x] + input[2u * id.x + 1u] + size;"));
    let run = "pairs.wgsl --threads 256";
    folder.fails(&format!("{run} --same-as pairs.wgsl"), "give --len for input");
    let warnings = |run: &str| folder.bench(&format!("shader {run} -n 1")).2;
    assert!(["past the end", "random numbers: size"].iter().all(|text| warnings(run).contains(text)));
    assert_eq!(warnings(&format!("{run} --len input=512 --set size=1 --same-as pairs.wgsl")), "");
    assert!(warnings("scale.wgsl --threads 64 --set len=64").contains("left at 0: params.offset.x"));
}
