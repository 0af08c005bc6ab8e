//! The files that `bench shader` reads and writes.

use super::*;

/// As NumPy's format describes version 1.
fn npy(kind: &str, is_column_major: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_column_major { "True" } else { "False" };
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\0\x76\0", format!("{header:<117}\n").as_bytes(), data].concat()
}

#[test]
fn each_kind_of_file_gives_its_numbers() {
    let files = [
        ("doubles.npy", npy("<f8", false, "(4,)", &[1.0, 2.0, 3.0, 4.0].map(f64::to_le_bytes).concat())),
        ("columns.npy", npy(">i2", true, "(2, 2)", &[1, 3, 2, 4].map(i16::to_be_bytes).concat())),
        ("quoted.csv", "\"1\",\"2\"\r\n3, 4\r\n".into()),
        ("savetxt.txt", "# x y\n1e0 2e0\n3e0 4e0\n".into()),
        ("tabs.tsv", "1\t2\n3\t4".into()),
        ("nested.json", "[[1, 2], [3, 4.0]]".into()),
    ];
    for (name, contents) in files {
        let run = format!("scale.wgsl --threads 4 --set len=4 --fill input=@{name}");
        assert_eq!(Folder::new().with(name, contents).saved(&run, "output"), [2.0, 4.0, 6.0, 8.0], "{name}");
    }
}

#[test]
fn a_file_that_could_be_misread_is_refused_by_name() {
    let files: [(&str, &[u8], &str); 11] = [
        ("grouped.csv", b"\"1,200.5\",3", "1,200.5"),
        ("frame.csv", b"0,1\n0.5,2.0\n", "pandas's heading"),
        ("german.csv", b"1,5\n3\n", "decimal point"),
        ("gap.csv", b"1,,3", "a cell is empty"),
        ("gap.tsv", b"1\t\t3", "a cell is empty"),
        ("column.csv", b"1\n\n3\n", "empty"),
        ("arrays.npz", b"PK\x03\x04\0\0\0\0", "npz"),
        ("renamed", b"PK\x03\x04\0\0\0\0", "npz"),
        ("weights.safetensors", b"\x08\0\0\0\0\0\0\0{\"a\":{}}", "safetensors"),
        ("numbers", b"1.5 2.5\n", "text"),
        ("short.npy", &npy("<f4", false, "(3,)", &[0; 8]), "has 8 bytes of data"),
    ];
    for (name, contents, message) in files {
        Folder::new()
            .with(name, contents)
            .fails(&format!("scale.wgsl --threads 2 --set len=2 --fill input=@{name}"), message);
    }
}

#[test]
fn a_saved_array_has_numpys_header_and_no_input_is_overwritten() {
    let (folder, run) =
        (Folder::new().with("in.txt", "0 1 2"), "scale.wgsl --threads 3 --set len=3 --fill input=@in.txt");
    folder.json(&format!("{run} --save output=out.npy"));
    let bytes = fs::read(folder.0.path().join("out.npy")).unwrap();
    let (header, data) = bytes.split_at(10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])));
    assert!(header.starts_with(b"\x93NUMPY\x01\0") && String::from_utf8_lossy(header).contains("'<f4'"));
    assert_eq!(data, [0.0, 2.0, 4.0].map(f32::to_le_bytes).concat());
    for (flag, message) in [
        ("--plot scale.wgsl", ".svg"),
        ("--plot rates.png", ".svg"),
        ("--save output=scale.wgsl", "cannot write"),
        ("--save output=out.npz", "cannot write"),
        ("--save output=./in.txt", "would be overwritten"),
    ] {
        folder.fails(&format!("{run} {flag}"), message);
    }
    assert_eq!([folder.read("scale.wgsl"), folder.read("in.txt")], [SCALE, "0 1 2"]);
}
