//! The files of `shaders/`.

#![allow(missing_docs, reason = "not API")]

#[derive(Debug, PartialEq, Eq)]
pub struct File {
    pub name: &'static str,
    pub path: &'static str,
    pub text: &'static str,
}

macro_rules! files {
    ($folder:literal: $($name:ident)*) => {
        &[$(File {
            name: stringify!($name),
            path: concat!($folder, stringify!($name), ".wgsl"),
            text: include_str!(concat!("../../", $folder, stringify!($name), ".wgsl")),
        }),*]
    };
}

/// One for each kernel.
pub const ENTRY_POINTS: &[File] = files! { "shaders/":
    bin check_columns fold_bytes fold_custom fold_vectors grow_features grow_margins grow_pairs grow_start
    grow_step grow_subtract histogram_slices histogram_windows leaves measure merge_slices metric objective partition_threads
    partition_workgroup plan predict_bins predict_floats predict_full probe reset_rows sample_rows search search_categories
    search_parts search_presum softmax stable_count stamp stable_decide stable_sum stable_write subtract widen_slices write_bytes
};

/// What `#import` names.
pub const MODULES: &[File] = files! { "shaders/shared/":
    accept claim column_quads decide draft election ends estimate exact expand f32 f64 f64_lanes faults fixed_point
    float_lanes floats gain grid histogram_entries integer_lanes keys lighter losses node_rules operator orders
    overlaps own_bin page pairs records row_quads rows_in_classes scale scan scatter score search_params sort stable sums take
    tally terms tiles u64 u64_native walk window write_split
};
