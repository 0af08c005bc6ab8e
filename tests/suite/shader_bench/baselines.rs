//! `--baseline`. Stored times are made up, so that nothing depends on how steady the machine is.

use serde_json::json;

use super::*;

/// Runs against the result of `made`, as if that had taken `factor` times as long, and with these keys.
fn against(folder: &Folder, (made, factor, keys): (&str, f64, Value), run: &str) -> (bool, String) {
    let mut line = folder.json(made).remove(0);
    ["time_us", "min_us"].iter().for_each(|&key| line[key] = json!(line[key].as_f64().unwrap() * factor));
    line["spread"] = json!(0.01);
    line.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    folder.write("old.json", format!("\u{feff}{line:#}\r\n"));
    let (success, out, err) = folder.bench(&format!("shader {run} -n 5 --baseline old.json"));
    (success, out + &err)
}

#[test]
fn a_stored_result_passes_only_the_same_work_that_is_surely_no_slower() {
    let shader = stirring(2000) + "@compute @workgroup_size(64) fn other() { data[0] += 1u; }";
    let (folder, run) = (Folder::new().with("stir.wgsl", shader), "stir.wgsl --threads 4K --entry main");
    let restored_in_format_1 = json!({"format": 1, "set": {"restore": true}});
    for (factor, keys, passes, message) in [
        (1000.0, json!({}), true, ""),
        (1000.0, restored_in_format_1, true, ""),
        (0.001, json!({}), false, "1 of 1 results are slower"),
        (1000.0, json!({"min_us": 0.001}), false, "too noisy"),
        (1000.0, json!({"adapter": "Another"}), false, "is from the adapter \"Another\""),
        (1000.0, json!({"timer": "a sundial"}), false, "has times from \"a sundial\""),
        (1000.0, json!({"format": 1}), false, "timed the shader on its own output"),
        (1000.0, json!({"bytes": 4}), false, "moved 4 bytes"),
        (1000.0, json!({"threads": 1}), false, "no result for any of this work"),
        (1000.0, json!({"entry": "other"}), false, "no result for any of this work"),
    ] {
        let (success, text) = against(&folder, (run, factor, keys), run);
        assert!(success == passes && text.contains(message), "{message}: {text}");
    }
}

#[test]
fn other_spellings_of_the_work_pair_up() {
    let made =
        ("./scale.wgsl --threads 1K --set len=1024 --set FACTOR=2.0 --fill input=0..1", 1000.0, json!({}));
    let (success, text) = against(
        &Folder::new(),
        made,
        "scale.wgsl --threads 1024 --set factor=2 --set params.len=1K --fill input=0.0..1.0",
    );
    assert!(success && !text.contains("baseline's"), "{text}");
}

#[test]
fn an_old_shader_is_timed_in_turns() {
    let folder = Folder::new().with("light.wgsl", stirring(20)).with("heavy.wgsl", stirring(4000));
    for (new, old, verdict) in [("light", "heavy", "passes"), ("heavy", "light", "slower")] {
        let (success, out, err) =
            folder.bench(&format!("shader {new}.wgsl --threads 16K -n 21 --baseline {old}.wgsl --json"));
        let line: Value = serde_json::from_str(&out).expect(&err);
        assert!(line["verdict"] == verdict && success == (verdict == "passes"), "{line}");
    }
}

#[test]
fn baselines_of_every_format_can_be_read() {
    let format_0 = r#"{"adapter":null,"algbw":1.0,"algorithm":"ring","busbw":1.0,"bytes":64,"collective":"all-reduce","count":16,"fold":"host","in_place":true,"memory":"host","op":"sum","out_of_place_time_us":2.0,"ranks":2,"root":-1,"time_us":TIME,"transport":"threads","type":"f32","wrong":0}"#;
    let format_1 = format_0
        .replace(r#""ring""#, r#""auto","format":1,"spread":0.01,"min_us":TIME,"samples":20,"tune":{}"#);
    for (line, (time, passes)) in
        [format_0, &format_1].into_iter().flat_map(|line| [(line, ("1e9", true)), (line, ("0.001", false))])
    {
        let folder = Folder::new().with("old.json", line.replace("TIME", time));
        let (success, out, _) =
            folder.bench("all-reduce --memory host -b 64 -e 64 -n 300 --baseline old.json --json");
        let line: Value = serde_json::from_str(&out).unwrap();
        assert!(
            success == passes
                && line["slower"] == !passes
                && line["baseline_us"] == time.parse::<f64>().unwrap(),
            "{line}"
        );
    }
}
