//! Model files: stored samples, XGBoost's own, damaged ones, and saving.

use std::{fs, path::PathBuf};

use proptest::{collection::vec, prelude::*, sample::Index};
use ringfold::{
    ElementType, Error, Result,
    boost::{Categories, Format, Importance, Model, Rows},
};
use serde_json::{Value, json};

use crate::support::*;

const FEATURES: usize = 6;
const TREES: &str = "/learner/gradient_booster/model";

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("cases/models").join(name)
}

fn document(name: &str) -> Value {
    serde_json::from_slice(&fs::read(path(name)).unwrap()).unwrap()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap_or(f64::NAN)).collect()
}

fn sample_rows() -> Vec<f64> {
    document("expected.json")["rows"].as_array().unwrap().iter().flat_map(numbers).collect()
}

fn assert_near<T: Copy + Into<f64>>(found: &[T], expected: &Value, name: &str) {
    let expected = numbers(expected);
    let is_near = |(&own, other): (&T, &f64)| (own.into() - other).abs() <= 1e-5 * other.abs().max(1.0);
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(is_near), "{name}");
}

#[test]
fn every_stored_model_opens_whole_and_predicts_as_xgboost_does() -> Result<()> {
    let values = sample_rows();
    let rows = Rows::row_major(&values, FEATURES);
    for (name, expected) in document("expected.json")["models"].as_object().unwrap() {
        let [from_text, model] =
            ["json", "ubj"].map(|kind| Model::load(path(&format!("{name}.{kind}"))).unwrap());
        assert!(from_text.to_bytes(Format::Ubjson) == model.to_bytes(Format::Ubjson), "{name}");
        if name.starts_with("ringfold") {
            let written: Value = serde_json::from_slice(&model.to_bytes(Format::Json)).unwrap();
            assert!(written["learner"] == document(&format!("{name}.json"))["learner"], "{name}");
        }
        assert_eq!(model.schema().names[4], "Städte");
        assert_eq!(
            model.schema().categorical[&4],
            Categories::Strings(["", "Zürich", "a", "東京"].map(String::from).into())
        );
        assert_eq!(
            model.schema().categorical[&5],
            Categories::Integers((-4..30).step_by(3).collect(), ElementType::I64)
        );
        assert_near(&model.importances(Importance::Gain), &expected["gains"], name);

        let margins = model.scorer().margins(rows)?;
        assert_near(&margins, &expected["margins"], name);
        assert_near(&model.predict(rows)?, &expected["predictions"], name);
        assert_near(&model.scorer().leaves(rows)?, &expected["leaves"], name);
        let first = model.scorer().rounds(0..1).margins(rows)?;
        for gpu in every_path() {
            assert!(model.scorer().device(gpu).predict(rows)? == model.predict(rows)?, "{name}");
            let mut later = model.scorer().device(gpu).rounds(1..model.rounds()).base_margins(&first);
            assert!(later.margins(rows)? == margins, "{name}");
            assert!(later.leaves(rows)? == model.scorer().rounds(1..model.rounds()).leaves(rows)?, "{name}");
        }
    }
    Ok(())
}

#[test]
fn bad_predictions_are_named_alike_on_the_host_and_the_device() -> Result<()> {
    let (model, mut values) = (Model::load(path("ringfold-deep.ubj"))?, sample_rows());
    values[3 * FEATURES + 4] = 0.5;
    let (rows, good) = (Rows::row_major(&values, FEATURES), Rows::row_major(&values[..FEATURES], FEATURES));
    for scorer in [|model| Model::scorer(model), |model| Model::scorer(model).device(gpu())] {
        assert_error!(scorer(&model).predict(rows), Error::BadCategory { row: 3, feature: 4, .. });
        assert_error!(scorer(&model).predict(Rows::row_major(&values, 5)), Error::InvalidArgument { .. });
        assert_error!(scorer(&model).rounds(1..3).predict(good), Error::InvalidArgument { .. });
        assert_error!(scorer(&model).base_margins(&[0.0; 2]).predict(good), Error::LengthMismatch { .. });
    }
    Ok(())
}

fn edited(edits: &[(&str, Value)]) -> Vec<u8> {
    let mut document = document("ringfold-deep.json");
    for (place, value) in edits {
        let place = place.replace("TREE", "/learner/gradient_booster/model/trees/0").replace("MODEL", TREES);
        *document.pointer_mut(&place).unwrap() = value.clone();
    }
    serde_json::to_vec(&document).unwrap()
}

#[test]
fn a_damaged_file_gets_an_error_that_names_the_damage() {
    let size = |name| format!("/learner/learner_model_param/{name}");
    let key = [b"{L", &1i64.to_be_bytes()[..], b"x"].concat();
    let cases = [
        (edited(&[("TREE/left_children/1", json!(1)), ("TREE/right_children/1", json!(2))]), "reached twice"),
        (
            edited(&[("TREE/left_children/0", json!(2)), ("TREE/right_children/0", json!(1))]),
            "children 2 and 1",
        ),
        (
            edited(&[("TREE/left_children/0", json!(9000)), ("TREE/right_children/0", json!(9001))]),
            "does not exist",
        ),
        (edited(&[("TREE/split_indices/0", json!(6))]), "feature 6"),
        (edited(&[("TREE/split_conditions/0", json!(null))]), "threshold NaN"),
        (edited(&[("TREE/sum_hessian", json!([]))]), "sum_hessian has 0 elements"),
        (edited(&[("TREE/categories_sizes/0", json!(1u64 << 60))]), "past the list"),
        (edited(&[("TREE/tree_param/num_nodes", json!("4000000000"))]), "needs 4000000000"),
        (edited(&[("TREE/id", json!(1))]), "the id is 1"),
        (edited(&[("MODEL/trees", json!([]))]), "the list of trees has 0"),
        (edited(&[("MODEL/tree_info/0", json!(3))]), "class 3"),
        (edited(&[("MODEL/iteration_indptr/1", json!(9))]), "its rounds"),
        (edited(&[("MODEL/cats/enc/4/values/1", json!(-1))]), "UTF-8"),
        (edited(&[(&size("num_class"), json!("2000000000"))]), "over the limit of 131072"),
        (edited(&[(&size("num_feature"), json!("4000000000"))]), "needs 4000000000"),
        (edited(&[(&size("base_score"), json!("[1,2]"))]), "base_score has 2"),
        (edited(&[("/learner/gradient_booster/name", json!("gblinear"))]), "gblinear"),
        ([&b"{\"x\":"[..], &[b'['; 1 << 20]].concat(), "is damaged"),
        (
            [&b"{\"learner\":{\"gradient_booster\":"[..], &b"{\"gbtree\":".repeat(1 << 16)].concat(),
            "recursion limit",
        ),
        ([&key[..], &[b'['; 1 << 20]].concat(), "nested more than 32 deep"),
        ([&key[..], b"[$d#L", &i64::MAX.to_be_bytes()].concat(), "a length is 9223372036854775807"),
        ([&key[..], b"[$Z#U\x01}"].concat(), "needs no bytes"),
        (b"{}".into(), "missing field `learner`"),
        (b" \n".into(), "is empty"),
        (b"\xff\xfe{\0".into(), "UTF-16"),
        (b"\x80\x04\x95".into(), "is a pickle"),
        (b"\x1f\x8b\x08".into(), "is compressed"),
        (edited(&[("/learner/gradient_booster/model", Value::Null)]), "save_config"),
        (b"binf\0\0".into(), "old binary format"),
    ];
    for (bytes, expected) in cases {
        assert_error!(Model::from_bytes(&bytes), error @ Error::BadModel { .. } if error.to_string().contains(expected));
    }
    for name in ["ringfold-logistic.json", "ringfold-logistic.ubj"] {
        let bytes = fs::read(path(name)).unwrap();
        assert!((0..bytes.len()).all(|len| Model::from_bytes(&bytes[..len]).is_err()), "{name}");
    }
}

#[test]
fn other_spellings_of_a_file_give_the_same_model() -> Result<()> {
    let model = Model::load(path("ringfold-deep.json"))?;
    let text = serde_json::to_string_pretty(&document("ringfold-deep.json")).unwrap();
    assert!(text.contains("1e+39"));
    // As DART was before XGBoost 3.4, with the flags and the rounds of 1.5.
    let mut old = document("ringfold-deep.json");
    let trees = old.pointer_mut(TREES).unwrap();
    trees.as_object_mut().unwrap().remove("iteration_indptr");
    trees["trees"][0]["default_left"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|flag| *flag = json!(*flag == 1));
    let inner = old["learner"]["gradient_booster"].take();
    old["learner"]["gradient_booster"] =
        json!({ "name": "dart", "gbtree": inner, "weight_drop": [1.0, 1.0] });
    let edited = format!("\u{feff}\r\n{}\r\n", text.replace('\n', "\r\n"));
    for text in [edited, text.replace("1e+39", "Infinity"), old.to_string()] {
        assert!(Model::from_bytes(text.as_bytes())?.to_bytes(Format::Json) == model.to_bytes(Format::Json));
    }
    Ok(())
}

/// Seeded changes to every sample, in both formats. What still opens must predict, and survive being saved.
fn fuzz(cases: u32) {
    let files = fs::read_dir(path("")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let mut files: Vec<_> = files.filter(|bytes| Model::from_bytes(bytes).is_ok()).collect();
    files.sort();
    let values = sample_rows();
    let byte =
        prop_oneof![any::<u8>(), prop::sample::select(&b"[]{}$#ZTFiUIlLdDSC\0\x01\x7f\xff0129-.e\",\\"[..])];
    let changes = vec((any::<Index>(), 0usize..3, vec(byte, 0..3)), 1..4);
    proptest!(seeded(cases), |(file in any::<Index>(), changes in changes)| {
        let mut bytes = file.get(&files).clone();
        for (place, removed, inserted) in changes {
            let at = place.index(bytes.len() - 3);
            bytes.splice(at..at + if removed == 0 { 1 } else { inserted.len() }, inserted);
        }
        if let Ok(model) = Model::from_bytes(&bytes) {
            let margins = |model: &Model| format!("{:?}", model.scorer().margins(Rows::row_major(&values, FEATURES)));
            for format in [Format::Json, Format::Ubjson] {
                prop_assert_eq!(margins(&Model::from_bytes(&model.to_bytes(format))?), margins(&model));
            }
        }
    });
}

#[test]
fn no_change_to_a_file_makes_a_panic() {
    fuzz(4000);
}

#[test]
#[ignore = "takes minutes; scripts/stress runs it"]
fn no_change_in_a_million_makes_a_panic() {
    fuzz(1_000_000);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn text_keeps_every_bit_and_every_name(
        bits in prop_oneof![any::<u32>(), Just(7.038531e-26f32.to_bits()), Just(0xff80_0000), 0u32..9],
        name in prop_oneof![any::<String>(), Just("\\\" NaN Infinity\\".to_owned())],
    ) {
        let threshold = f32::from_bits(bits);
        prop_assume!(!threshold.is_nan());
        let number = json!(f64::from(threshold).clamp(-1e39, 1e39));
        let mut model = Model::from_bytes(&edited(&[("TREE/split_conditions/0", number)]))?;
        model.set_attribute(&name, Some(&name));
        let again = Model::from_bytes(&model.to_bytes(Format::Json))?;
        prop_assert!(again.to_bytes(Format::Ubjson) == model.to_bytes(Format::Ubjson));
    }
}

#[test]
fn a_reader_never_sees_half_a_file() -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, Model::load(path("ringfold-deep.ubj"))?);
    let file = folder.path().join("mödel.JSON");
    model.save(&file)?;
    assert!(fs::read(&file)? == model.to_bytes(Format::Json));
    // A reader that has it open keeps the whole old file.
    let mut reader = fs::File::open(&file)?;
    Model::load(path("ringfold-logistic.ubj"))?.save(&file)?;
    assert!(std::io::read_to_string(&mut reader)?.into_bytes() == model.to_bytes(Format::Json));
    assert_eq!(Model::load(&file)?.objective(), "binary:logistic");
    let error = model.save(folder.path().join("absent/model.ubj")).unwrap_err().to_string();
    assert!(error.starts_with("cannot write") && error.contains("model.ubj"), "{error}");
    assert_eq!(fs::read_dir(&folder)?.count(), 1);

    let huge = folder.path().join("huge");
    fs::File::create(&huge)?.set_len(if cfg!(unix) { 5 << 30 } else { 9 })?;
    assert_error!(Model::load(&huge), Error::LimitExceeded { .. } | Error::BadModel { .. });
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, model) = (tempfile::tempdir()?, Model::load(path("ringfold-deep.ubj"))?);
    let [file, link, new] = ["file", "link.ubj", "new.ubj"].map(|name| folder.path().join(name));
    fs::write(&file, "old")?;
    model.save(&new)?;
    assert_eq!(fs::metadata(&new)?.permissions(), fs::metadata(&file)?.permissions());
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640))?;
    symlink(&file, &link)?;
    model.save(&link)?;
    assert!(link.is_symlink() && fs::read(&file)? == model.to_bytes(Format::Ubjson));
    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o640);
    fs::remove_file(&file)?;
    model.save(&link)?;
    assert!(link.is_symlink() && file.is_file());
    Ok(())
}
