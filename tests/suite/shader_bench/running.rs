//! What can be run, and how.

use serde_json::json;

use super::*;

#[test]
fn overrides_and_sizes_are_swept() {
    let lines =
        Folder::new().json("scale.wgsl --threads 1K..2k,100 --set width=32,128..128 --set len=threads");
    let seen: Vec<_> = lines
        .iter()
        .map(|line| json!([line["set"]["WIDTH"], line["threads"], line["grid"][0], line["bytes"]]))
        .collect();
    let expected = [32, 128].map(|width| {
        [1024u32, 2048, 100].map(|threads| json!([width, threads, threads.div_ceil(width), 8 * threads]))
    });
    assert_eq!(seen, expected.concat());
    for line in lines {
        let number = |key: &str| line[key].as_f64().unwrap();
        assert!(
            ["time_us", "compile_us", "share_of_copy"].map(number).iter().all(|&value| value > 0.0),
            "{line}"
        );
        assert!(number("min_us") <= number("time_us") && line["samples"] == 3 && line["wrong"].is_null());
    }
}

#[test]
fn inputs_reach_the_shader_and_outputs_are_checked() {
    let floats = |values: [f32; 3]| bytemuck::bytes_of(&values).to_vec();
    let folder = Folder::new()
        .with("in.bin", floats([0.5, -1.0, 4.0]))
        .with("right.csv", "\u{feff}11.5, 7\r\n22\r\n")
        .with("near.json", "[11.5, 7.000001, 22]")
        .with("right.bin", floats([11.5, 7.0, 22.0]))
        .with(
            "sum.wgsl",
            SCALE.replace("FACTOR * input[id.x]", "input[id.x] + input[id.x]").replace("output", "result"),
        );
    let run = "scale.wgsl --threads 3 --fill input=@in.bin --set 7=3 --set params.len=3 --set offset.y=10";
    for expected in ["right.csv", "right.bin", "near.json --epsilon 1e-6"] {
        assert_eq!(folder.json(&format!("{run} --expect output={expected}"))[0]["wrong"], 0);
    }
    folder.fails(&format!("{run} --expect output=near.json"), "output[1] is 7.0, and should be 7.00000");
    folder.json("scale.wgsl --grid 1 --len output=4 --fill input=index --fill output=-1 --set len=3 --save output=out.txt");
    assert_eq!(folder.read("out.txt"), "0.0\n2.0\n4.0\n-1.0\n");

    assert_eq!(folder.json("scale.wgsl --threads 999 --set len=threads --same-as sum.wgsl")[0]["wrong"], 0);
    folder.fails(
        "scale.wgsl --threads 999 --set len=500 --set FACTOR=3 --same-as sum.wgsl",
        "500 elements were wrong",
    );
}

#[test]
fn contents_follow_the_seed_and_the_layout() {
    let shader = "struct Item { place: vec3<f32>, kind: i32, turn: mat2x3<f32> }
        struct List { count: atomic<u32>, items: array<Item> }
        @group(0) @binding(0) var<storage, read_write> list: List;
        @compute @workgroup_size(1) fn main() { atomicStore(&list.count, u32(list.items[1].turn[1].x) + 100u * arrayLength(&list.items)); }";
    let folder = Folder::new().with("list.wgsl", shader);
    let saved = |flags: &str| -> Vec<f64> {
        folder.json(&format!("list.wgsl --threads 2 --save list=out.json {flags}"));
        serde_json::from_str(&folder.read("out.json")).unwrap()
    };
    assert_eq!(saved("--fill list=index"), [vec![218.0], (1..21).map(f64::from).collect()].concat());
    let [first, again, other] = ["--seed 1", "--seed 1", "--seed 2"].map(saved);
    assert!(first == again && first != other && first[1..4].iter().all(|value| (0.0..1.0).contains(value)));
    assert!(saved("--fill list=20..30")[1..].iter().all(|value| (20.0..30.0).contains(value)));
}

#[test]
fn restoring_gives_every_run_the_same_work() {
    // Only a run on the first contents is slow.
    let body = "var x = data[id.x]; for (var i = 0u; i < data[id.x]; i++) { x = x * x + i; } data[id.x] = u32(x == 7u);";
    let folder = Folder::new().with("once.wgsl", kernel("", body));
    let [kept, restored] = [" --restore=false", ""].map(|flag| {
        folder.json(&format!("once.wgsl --threads 1K --fill data=60000{flag}"))[0]["min_us"].as_f64().unwrap()
    });
    assert!(restored > 5.0 * kept, "{restored} {kept}");
}

#[test]
fn files_as_editors_save_them_work_and_names_stay_text() {
    let text = format!("\u{feff}// é\n{}", stirring(3)).replace('\n', "\r\n");
    let name = if cfg!(windows) { "a b&'.wgsl" } else { "a b&'<\".wgsl" };
    let folder = Folder::new()
        .with(name, &text)
        .with("wide.wgsl", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let lines = folder.json(&format!(
        "{} --threads 64,1K --same-as wide.wgsl --plot out.svg --host-clock",
        name.replace(' ', "+")
    ));
    assert_eq!(
        json!([lines[1]["shader"], lines[1]["wrong"], lines[1]["timer"]]),
        json!([name, 0, "host clock"])
    );
    assert!(folder.read("out.svg").contains("a b&amp;") && !folder.read("out.svg").contains("<\""));
}

#[test]
fn each_mistake_has_its_own_error() {
    let folder = Folder::new()
        .with("syntax.wgsl", kernel("", "data[id.x] = ;").replace('\n', "\r\n"))
        .with("types.wgsl", kernel("", "workgroupBarrier(); data[id.x] = vec2(1u);"))
        .with("two.wgsl", kernel("@compute @workgroup_size(1) fn other() {}", ""))
        .with("directive.wgsl", format!("#import common\n{SCALE}"))
        .with(
            "texture.wgsl",
            kernel(
                "@group(0) @binding(1) var image: texture_3d<u32>;",
                "data[0] = textureDimensions(image).x;",
            ),
        )
        .with("unset.wgsl", kernel("override N: u32;", "data[0] = N;"))
        .with("endless.wgsl", kernel("", "while /* { */ data[id.x] != 999u { data[id.x] ^= 1u; }"))
        .with("short.txt", "1 2");
    for (arguments, message) in [
        ("none.wgsl --threads 1", "cannot read none.wgsl"),
        ("syntax.wgsl --threads 1", "syntax.wgsl:3"),
        ("types.wgsl --threads 1", "types.wgsl:3"),
        ("two.wgsl --threads 1", "other, main; choose one with --entry"),
        ("texture.wgsl --threads 1", "texture.wgsl:1: image cannot be bound"),
        ("unset.wgsl --threads 1", "give --set N=VALUE"),
        ("unset.wgsl --threads 1 --set n=-1", "N: -1 does not fit in u32"),
        ("unset.wgsl --threads 1 --set N=1 --set n=2", "N is given twice"),
        ("scale.wgsl --threads 1", "the uniform params in scale.wgsl has no value"),
        ("unset.wgsl --threads 1 --set N=1 --fill data=0..1", "0..1 has only one"),
        ("directive.wgsl --threads 1", "Line 1 is for a preprocessor"),
        ("scale.wgsl --threads 1 --fill params=1,2,3,4", "gives params 4 numbers, and that buffer has 3"),
        ("scale.wgsl --threads 1 --fill params=1 --fill params=2", "fill(params) is given twice"),
        ("scale.wgsl --threads 1 --set depth=1", "its overrides are WIDTH, FACTOR"),
        ("scale.wgsl --threads 1 --fill unused=0", "does not use; it uses params, input, output"),
        ("scale.wgsl --threads 1 --len params=2", "fixed by its type"),
        ("scale.wgsl --threads 65,536", "may be one number or several"),
        (
            "scale.wgsl --threads 1 --set WIDTH=4096",
            "threads in a workgroup is 4096, over the device's limit",
        ),
        ("scale.wgsl --threads 1000G", "workgroups along one side is 16777216000, over"),
        ("scale.wgsl --threads 1 --len input=900G", "the size of input in bytes is 3865470566400, over"),
        (
            "scale.wgsl --threads 3 --set len=3 --expect output=short.txt",
            "has 2 numbers, and that buffer has 3",
        ),
    ] {
        folder.fails(arguments, message);
    }
    // A GPU's watchdog would reset it, and with it the other tests' devices.
    if crate::support::gpu().device().adapter_info().device_type == ringfold::wgpu::DeviceType::Cpu {
        for files in ["endless.wgsl", "unset.wgsl --set N=1 --same-as endless.wgsl"] {
            let (success, _, err) = folder.bench(&format!("shader {files} --threads 1 --timeout 3"));
            let causes =
                ["endless.wgsl did not finish within 3s", "endless.wgsl:3: a thread's loops did not end"];
            assert!(!success && causes.iter().any(|cause| err.contains(cause)), "{err}");
        }
    }
}

#[test]
fn the_grid_follows_the_threads_so_that_a_sweep_keeps_its_work() {
    let tiled = kernel("override SIDE = 8u;", "data[40u * id.y + id.x] = id.x * id.y;")
        .replace("(64)", "(SIDE, SIDE)");
    let folder = Folder::new().with("tiled.wgsl", tiled);
    let lines = folder.json("tiled.wgsl --threads 40x24 --set SIDE=4,8");
    assert_eq!(
        json!([lines[0]["grid"], lines[1]["grid"], lines[1]["threads"]]),
        json!([[10, 6, 1], [5, 3, 1], 960])
    );
    folder.fails("tiled.wgsl --grid 10x6 --set SIDE=4,8", "give --threads 40x24");
    folder.fails("tiled.wgsl --threads 960", "--threads");
}

#[test]
fn the_timeout_covers_compiling() {
    // Inlined, it has 2^24 calls and no loop.
    let level = |own: usize| format!("fn f{}(x: u32) -> u32 {{ return f{own}(f{own}(x) + 1u); }}", own + 1);
    let functions = String::from_iter((0..24).map(level)) + "fn f0(x: u32) -> u32 { return x * x; }";
    let folder = Folder::new().with("deep.wgsl", kernel(&functions, "data[id.x] = f24(id.x);"));
    // A GPU might compile it, and then be reset by its watchdog.
    let timeout =
        if crate::support::gpu().device().adapter_info().device_type == ringfold::wgpu::DeviceType::Cpu {
            1.0
        } else {
            1e-6
        };
    let (success, _, err) = folder.bench(&format!("shader deep.wgsl --threads 1 --timeout {timeout}"));
    assert!(!success && err.contains("--timeout") && !err.contains("loop"), "{err}");
}

#[test]
fn entry_points_run_in_turn_on_their_own_grids() {
    let scan = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @group(0) @binding(1) var<storage, read_write> sums: array<u32>;
        @compute @workgroup_size(1) fn reduce(@builtin(workgroup_id) block: vec3<u32>) {
            let first = 8u * block.x;
            for (var i = first + 1u; i < first + 8u; i++) { data[i] += data[i - 1u]; }
            sums[block.x] = data[first + 7u];
        }
        @compute @workgroup_size(1) fn scan() { for (var i = 1u; i < arrayLength(&data) / 8u; i++) { sums[i] += sums[i - 1u]; } }
        @compute @workgroup_size(8) fn add(@builtin(global_invocation_id) id: vec3<u32>) {
            if id.x >= 8u { data[id.x] += sums[id.x / 8u - 1u]; }
        }";
    let serial = kernel(
        "",
        "if id.x == 0u { for (var i = 1u; i < arrayLength(&data); i++) { data[i] += data[i - 1u]; } }",
    );
    let folder = Folder::new().with("scan.wgsl", scan).with("serial.wgsl", serial);
    let run = "scan.wgsl --threads 64 --entry reduce@threads/8,scan@1,add";
    let expected = Vec::from_iter((0..64).map(|index| f64::from(index * (index + 1) / 2)));
    assert_eq!(folder.saved(&format!("{run} --fill data=index"), "data"), expected);
    let line = &folder.json(&format!("{run} --same-as serial.wgsl"))[0];
    assert_eq!(json!([line["wrong"], line["grids"]]), json!([0, [[8, 1, 1], [1, 1, 1], [8, 1, 1]]]));
    folder.fails("scan.wgsl --threads 64 --entry reduce@threads/8,add --same-as serial.wgsl", "were wrong");
}

#[test]
fn textures_and_samplers_have_seeded_contents() {
    let flip = |texel: &str| {
        format!(
            "@group(0) @binding(0) var image: texture_2d<f32>; @group(0) @binding(1) var smooth_: sampler;
            @group(0) @binding(2) var flipped: texture_storage_2d<rgba8unorm, write>;
            @compute @workgroup_size(4, 4) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
                let size = textureDimensions(image);
                if all(id.xy < size) {{ textureStore(flipped, vec2(size.x - 1u - id.x, id.y), {texel}); }}
            }}"
        )
    };
    let folder = Folder::new()
        .with("load.wgsl", flip("textureLoad(image, id.xy, 0)"))
        .with("swapped.wgsl", flip("textureLoad(image, id.xy, 0).bgra"))
        .with(
            "sample.wgsl",
            flip("textureSampleLevel(image, smooth_, (vec2<f32>(id.xy) + 0.5) / vec2<f32>(size), 0.0)"),
        );
    let [image, flipped] =
        ["image", "flipped"].map(|binding| folder.saved("load.wgsl --threads 5x3", binding));
    let expected = image.chunks(5 * 4).flat_map(|row| row.chunks(4).rev()).flatten();
    assert!(
        image.len() == 60 && expected.zip(&flipped).all(|(own, found)| (255.0 * own - found).abs() < 0.6),
        "{image:?} {flipped:?}"
    );
    assert!(image != folder.saved("load.wgsl --threads 5x3 --seed 1", "image") && image[0] != image[1]);
    assert_eq!(folder.json("sample.wgsl --threads 8x4 --same-as load.wgsl")[0]["wrong"], 0);
    folder.json("load.wgsl --threads 5x3 --save image=image.npy");
    assert_eq!(folder.saved("load.wgsl --threads 5x3 --seed 1 --fill image=@image.npy", "flipped"), flipped);
    folder.fails("load.wgsl --threads 3x5 --fill image=@image.npy", "has 3 rows of 5");
    folder.fails("swapped.wgsl --threads 8x4 --same-as load.wgsl", "were wrong");
}

#[test]
fn consts_can_be_set_and_a_shader_can_be_piped_in() {
    let declarations = "const TIMES = 2; const ADD: u32 = TIMES + 1; const IS_ON = false; var<private> table: array<u32, TIMES>;";
    let folder = Folder::new()
        .with("const.wgsl", kernel(declarations, "data[id.x] = id.x * TIMES + ADD + table[4] + u32(IS_ON);"));
    assert_eq!(
        folder.saved("const.wgsl --threads 64 --set TIMES=5 --set IS_ON=1", "data")[..3],
        [7.0, 12.0, 17.0]
    );
    assert_eq!(folder.saved("- --threads 3 --set len=3 --fill input=index", "output"), [0.0, 2.0, 4.0]);
}

#[test]
fn a_missing_feature_is_named_and_one_that_is_there_works() {
    use ringfold::wgpu::Features;
    let folder = Folder::new()
        .with("half.wgsl", format!("enable f16; {}", kernel("", "data[id.x] = u32(f16(id.x) * 3h);")))
        .with("immediate.wgsl", kernel("var<immediate> factor: u32;", "data[id.x] = id.x * factor;"));
    let wanted = Features::SHADER_F16 | Features::IMMEDIATES;
    let gpu = ringfold::internals::with_optional_features(ringfold::Gpu::builder(), wanted).open().unwrap();
    for (run, feature, name) in [
        ("half.wgsl --threads 64", Features::SHADER_F16, "uses f16"),
        ("immediate.wgsl --threads 64 --set factor=3", Features::IMMEDIATES, "uses immediates"),
    ] {
        if gpu.device().features().contains(feature) {
            assert_eq!(folder.saved(run, "data")[..3], [0.0, 3.0, 6.0]);
        } else {
            folder.fails(run, name);
        }
    }
}
