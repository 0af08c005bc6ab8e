//! Cuts, binning, and the layouts that it makes.

use proptest::prelude::*;
use ringfold::{
    AdapterClass, Error, Result,
    grow::{Alone, GrowOptions, Grower},
    oracle::{
        growth::Rules,
        mix,
        table::{Column, Order, Table},
        training,
    },
    tree::{BinLayout, BinMatrix, Binner, Condition, Cuts, DeviceFloats, Floats},
};

use crate::support::*;

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn cuts_are_the_sorted_tables_on_any_ranks(
        (rows, columns, seed) in (prop_oneof![0usize..20, 0usize..3000], any_columns(), any::<u64>()),
        (max_bins, ranks) in (prop_oneof![1usize..12, 1usize..300], 1usize..=4),
    ) {
        let table = Table { rows, columns, seed };
        let all = job().run_threads(ranks, |comm| {
            let own = table.encode(uneven(rows, comm), Order::ALL[(seed as usize % 3 + comm.rank()) % 3]);
            Cuts::quantiles(comm, own.floats(), max_bins, &table.categorical())
        })?;
        for cuts in all {
            prop_assert_eq!(training::cuts(&table, &cuts, max_bins), 0);
            prop_assert!((0..cuts.features()).all(|f| cuts.is_categorical(f) || cuts.feature(f).len() <= max_bins));
        }
    }

    #[test]
    fn no_bin_is_lost_wherever_the_common_values_lie_and_weights_act_as_copies(
        copies in prop::collection::vec(prop_oneof![6 => Just(1usize), 2 => 0usize..4, 1 => 0usize..2000], 0..400),
        (max_bins, ranks, unit) in (prop_oneof![1usize..12, 1usize..300], 1usize..=4, -100..100),
    ) {
        let values: Vec<_> = (0..copies.len()).map(|index| index as f32 - 9.0).collect();
        let copied: Vec<_> = values.iter().zip(&copies).flat_map(|(&value, &count)| vec![value; count]).collect();
        let expected = Cuts::quantiles(&Alone, Floats::row_major(&copied, 1), max_bins, &[])?;
        prop_assert_eq!(expected.values().len(), max_bins.min(copies.iter().filter(|&&count| count > 0).count()));
        let bins: std::collections::BTreeSet<_> =
            copied.iter().map(|value| expected.values().partition_point(|cut| cut <= value)).collect();
        prop_assert_eq!(bins.len(), expected.values().len(), "some bin is empty");

        let weights: Vec<_> = copies.iter().map(|&count| count as f32 * 2f32.powi(unit)).collect();
        let all = job().run_threads(ranks, |comm| {
            let own = uneven(values.len(), comm);
            Cuts::weighted_quantiles(comm, Floats::row_major(&values[own.clone()], 1), &weights[own], max_bins, &[])
        })?;
        prop_assert!(all.iter().all(|cuts| *cuts == expected));
    }

    #[test]
    fn bins_are_the_hosts(
        (rows, columns, seed) in (0usize..400, any_columns(), any::<u64>()),
        (binned, order, bytes) in (prop_oneof![0usize..9, 0usize..5000], prop::sample::select(&Order::ALL[..]), 0..3),
    ) {
        let table = Table { rows, columns, seed };
        let cuts = Cuts::quantiles(&Alone, table.encode(0..rows, order).floats(), if bytes == 0 { 255 } else { 1000 }, &table.categorical())?;
        let binning = [training::binning::<u8>, training::binning::<u16>, training::binning::<u32>][bytes as usize];
        for gpu in every_path() {
            prop_assert_eq!(binning(gpu, &table, &cuts, binned, order)?, 0);
        }
    }
}

#[test]
fn features_past_one_group_keep_their_places() -> Result<()> {
    let table = Table { rows: 250, columns: Column::ALL.repeat(1000), seed: 2 };
    for order in Order::ALL {
        let cuts = Cuts::quantiles(&Alone, table.encode(0..250, order).floats(), 255, &table.categorical())?;
        assert_eq!(training::cuts(&table, &cuts, 255), 0);
    }
    Ok(())
}

/// The threshold of the one split for squared errors, and the margins.
fn stump(values: &[f32], cuts: &Cuts, pair: impl Fn(usize) -> [f32; 2]) -> Result<(f32, Vec<f32>)> {
    let matrix = BinMatrix::from_floats(gpu(), cuts, Floats::row_major(values, 1))?;
    let (pairs, mut margins) =
        (gpu().upload(&(0..values.len()).map(pair).collect::<Vec<_>>())?, gpu().zeros(values.len())?);
    let options = GrowOptions::default().max_depth(1).learning_rate(1.0);
    let tree = Grower::new(&Alone, &matrix, options)?.grow(&pairs, &mut margins)?;
    let Condition::Less { threshold, .. } = tree.nodes[0].branch.as_ref().unwrap().condition else {
        panic!()
    };
    Ok((threshold, margins.to_vec()?))
}

#[test]
fn a_feature_that_is_mostly_zero_gets_all_its_bins() -> Result<()> {
    let few = [&[0.0; 13][..], &[1.0, 2.0, 3.0, 4.0]].concat();
    assert_eq!(
        Cuts::quantiles(&Alone, Floats::row_major(&few, 1), 4, &[])?.values(),
        [1.0, 2.0, 3.0, f32::INFINITY]
    );

    let values: Vec<_> = (0..100_000).map(|row| if row <= 300 { row as f32 } else { 0.0 }).collect();
    let cuts = Cuts::quantiles(&Alone, Floats::row_major(&values, 1), 256, &[])?;
    let (threshold, margins) = stump(&values, &cuts, |row| [-f32::from(values[row] > 150.0), 1.0])?;
    assert!(cuts.values().len() == 256 && threshold == 151.0 && margins[150] == 0.0 && margins[151] > 0.99);
    Ok(())
}

#[test]
fn cuts_go_where_the_weight_is() -> Result<()> {
    let values: Vec<_> = (0..10_000).map(|row| row as f32).collect();
    let weights: Vec<_> = (0..10_000).map(|row| if row < 40 { 1000.0 } else { 0.001 }).collect();
    let cuts = Cuts::weighted_quantiles(&Alone, Floats::row_major(&values, 1), &weights, 255, &[])?;
    assert_eq!(stump(&values, &cuts, |row| [-f32::from(row >= 20) * weights[row], weights[row]])?.0, 20.0);

    let rows = Floats::row_major(&[1.0, 2.0, 3.0], 1);
    assert_eq!(Cuts::weighted_quantiles(&Alone, rows, &[1e38, -0.0, 1e-45], 9, &[0])?.values(), [1.0, 3.0]);
    let run = |comm: &ringfold::Communicator| {
        let bad: [(&[f32], _); 4] = [
            (&[1.0, -1.0, 1.0], "row 1 has the weight -1"),
            (&[1.0, 1.0, f32::NAN], "row 2 has the weight NaN"),
            (&[f32::INFINITY; 3], "row 0 has the weight inf"),
            (&[1.0; 2], "weights has 2 elements, and needs 3"),
        ];
        for (weights, message) in bad {
            let error =
                Cuts::weighted_quantiles(comm, rows, [&[1.0; 3], weights][comm.rank()], 9, &[]).unwrap_err();
            assert!(error.to_string().contains(message), "{error}");
        }
        match comm.rank() {
            0 => Cuts::quantiles(comm, rows, 9, &[]),
            _ => Cuts::weighted_quantiles(comm, rows, &[1.0; 3], 9, &[]),
        }
    };
    assert_error!(job().run_threads(2, run), Error::ModelMismatch { what, .. } if what.contains("weights"));
    Ok(())
}

#[test]
fn bad_cuts_are_named() {
    let message = |ptrs: &[u32], values: &[f32], categorical: &[usize]| {
        Cuts::new(ptrs, values, categorical).unwrap_err().to_string()
    };
    assert!(message(&[0, 1, 3], &[9.0, 2.0, 1.0], &[]).contains("feature 1 go from 2 to 1"));
    assert!(message(&[0, 2], &[1.0, f32::NAN], &[]).contains("NaN at bin 1"));
    assert!(message(&[0, 2], &[1.0, 1.0], &[0]).contains("must ascend"));
    assert!(message(&[0, 2], &[1.0], &[]).contains("needs 2"));
    assert!(message(&[0, 2, 1], &[1.0], &[]).contains("decreases"));
    assert!(message(&[0, 1], &[1.0], &[1]).contains("there are 1 features"));
    for category in [-1.0, 0.5, 16_777_216.0, f32::INFINITY] {
        assert!(message(&[0, 1], &[category], &[0]).contains(&format!("have {category}; a category")));
    }
    let matrix = BinMatrix::upload(gpu(), BinLayout::Dense { missing: None }, 1, &[0, 2], &[1u8]).unwrap();
    assert_error!(matrix.with_cuts(&Cuts::new(&[0, 1], &[1.0], &[]).unwrap()), Error::InvalidArgument { .. });
}

#[test]
fn bad_floats_on_one_rank_are_an_error_on_every_rank() {
    let good = Floats::row_major(&[1.0, 2.0], 2);
    let bad = [
        (Floats::row_major(&[1.0, -3.0], 2), "row 0 has -3 in the categorical feature 1"),
        (Floats::row_major(&[1.0, 2.0, 1.0, 2.5], 2), "row 1 has 2.5 in the categorical feature 1"),
        (Floats::column_major(&[1.0, 1e9], 2), "has 1000000000 in the categorical"),
        (Floats::row_major(&[1.0, 2.0, 3.0], 2), "3 values are not whole rows of 2"),
        (Floats::csr(&[0, 0, 2], &[1, 0], &[1.0; 2], 2), "CSR row 1 has column 0 after column 1"),
        (Floats::csr(&[0, 2], &[1, 1], &[1.0; 2], 2), "column 1 after column 1"),
        (Floats::csr(&[0, 1], &[2], &[1.0], 2), "column 2, and there are 2 features"),
        (Floats::csr(&[1, 0], &[0], &[1.0], 2), "CSR row 0 has the entries 1..0"),
        (Floats::csr(&[0, 2], &[0], &[1.0], 2), "not within 1"),
        (Floats::csr(&[], &[], &[], 2), "row_ptrs is empty"),
        (Floats::row_major(&[1.0; 3], 3), "rank 0 has 2, but rank 1 has 3"),
    ];
    let run = |comm: &ringfold::Communicator| {
        for (floats, message) in bad {
            let error =
                Cuts::quantiles(comm, if comm.rank() == 1 { floats } else { good }, 9, &[1]).unwrap_err();
            assert!(error.to_string().contains(message), "rank {}: {error}", comm.rank());
        }
        assert_error!(Cuts::quantiles(comm, good, 9 + comm.rank(), &[1]), Error::ModelMismatch { what, .. } if what == "max_bins");
        Cuts::quantiles(comm, good, 9, &[1])
    };
    let cuts = job().run_threads(3, run).unwrap().remove(0);
    for (floats, message) in &bad[..10] {
        let error = BinMatrix::from_floats(gpu(), &cuts, *floats).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert!(gpu().synchronize().is_ok());
}

#[test]
fn bad_floats_on_the_device_are_named() -> Result<()> {
    let gpu = fresh_gpu();
    let (binner, mut bins) =
        (Binner::new(&gpu, &Cuts::new(&[0, 1, 3], &[1.0, 0.0, 16_777_215.0], &[1])?)?, gpu.zeros::<u32>(3)?);
    let mut bin = |columns: [u32; 3], value: f32| {
        let (columns, values) = (gpu.upload(&columns)?, gpu.upload(&[0.0, 0.0, value])?);
        gpu.submit(|encoder| {
            binner.record_csr(encoder, DeviceFloats::csr(&[0, 1, 1, 3], &columns, &values, 2), &mut bins)
        })?;
        bins.to_vec()
    };
    for (value, expected) in [
        (-0.0, 1),
        (16_777_215.0, 2),
        (8_388_607.0, 1 | 1 << 31),
        (1.0, 1 | 1 << 31),
        (f32::NAN, 1 | 1 << 31),
    ] {
        assert_eq!(bin([1, 0, 1], value)?, [1, 0, expected], "{value}");
    }
    for value in [-1.0, 0.5, 1e-45, 1.000_000_1, 8_388_607.5, 16_777_216.0, f32::INFINITY] {
        assert_error!(bin([1, 0, 1], value), Error::BadCategory { row: 2, feature: 1, .. });
    }
    assert_error!(bin([1, 1, 1], 0.0), Error::BadCsr { row: 2, problem, .. } if problem.contains("column 1 after column 1"));
    assert_error!(bin([7, 0, 1], 0.0), Error::BadCsr { row: 0, problem, .. } if problem.contains("column 7"));

    let in_bytes = |bins: u32, values: &[f32]| {
        let cuts = Cuts::new(&[0, bins], &Vec::from_iter((1..=bins).map(|cut| cut as f32)), &[])?;
        let (values, mut found) = (gpu.upload(values)?, gpu.zeros::<u8>(values.len())?);
        gpu.submit(|encoder| {
            Binner::new(&gpu, &cuts)?.record(encoder, DeviceFloats::row_major(&values, 1), &mut found)
        })?;
        found.to_vec()
    };
    assert_eq!(in_bytes(256, &[0.0, 254.5, 255.0])?, [0, 254, 255]);
    assert_error!(in_bytes(256, &[0.0, f32::NAN]), Error::InvalidArgument { reason, .. } if reason.starts_with("row 1 has no bin"));
    assert_error!(in_bytes(257, &[0.0]), Error::LimitExceeded { value: 257, limit: 256, .. });
    Ok(())
}

#[test]
fn bins_from_the_callers_encoder_grow_the_same_tree() -> Result<()> {
    let table = Table { rows: 6000, columns: Column::ALL.to_vec(), seed: 5 };
    let (encoded, rules) = (table.encode(0..table.rows, Order::Csr), Rules::default());
    let cuts = Cuts::quantiles(&Alone, encoded.floats(), 30, &table.categorical())?;
    let expected = rules.grow(&table, &cuts, &table.pairs(), (0..table.rows).collect());
    for gpu in every_path() {
        let (binner, mut bins) = (Binner::new(gpu, &cuts)?, gpu.zeros(encoded.values.len())?);
        training::on_device(gpu, &encoded, |floats| {
            gpu.submit(|encoder| binner.record_csr(encoder, floats, bins.view_mut(1..)?))
        })?;
        for matrix in [
            BinMatrix::from_csr_buffer(&encoded.row_ptrs, cuts.cut_ptrs(), &bins)?,
            BinMatrix::upload_csr(gpu, &encoded.row_ptrs, cuts.cut_ptrs(), &bins.to_vec()?)?,
        ] {
            let mut grower = Grower::new(&Alone, &matrix.with_cuts(&cuts)?, rules.options())?;
            assert!(grower.grow(&gpu.upload(&table.pairs())?, &mut gpu.zeros(table.rows)?)? == expected);
        }
    }
    Ok(())
}

#[test]
fn bad_bins_in_the_new_layouts_are_named() {
    let csr = |row_ptrs: &[usize], bins: &[u32]| BinMatrix::upload_csr(gpu(), row_ptrs, &[0, 2, 5], bins);
    assert_error!(csr(&[0, 1, 3], &[4, 3, 1]), Error::UnsortedRow { row: 1, previous: 3, bin: 1, .. });
    assert_error!(csr(&[0, 2], &[0, 1]), Error::UnsortedRow { .. });
    assert_error!(csr(&[0, 1], &[6]), Error::BinOutOfRange { bin: 6, .. });
    assert_error!(csr(&[0, 1], &[1 | 1 << 31]), Error::BinOutOfRange { .. });
    assert_error!(csr(&[0, 2, 1], &[0, 2]), Error::BadCsr { row: 1, .. });

    let (gpu, layout) = (fresh_gpu(), BinLayout::DenseGlobal { missing: None });
    assert_error!(
        BinMatrix::upload(&gpu, layout, 1, &[0, 2, 5], &[1u8, 1]),
        Error::BinOutOfRange { column: 1, bin: 1, .. }
    );
    let matrix = BinMatrix::from_buffer(layout, 1, &[0, 2, 5], &gpu.upload(&[1u8, 1]).unwrap()).unwrap();
    let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default()).unwrap();
    let outcome = grower.grow(&gpu.upload(&[[1.0; 2]]).unwrap(), &mut gpu.zeros(1).unwrap());
    assert_error!(outcome, Error::BinOutOfRange { column: 1, bin: 1, .. });
}

#[test]
fn two_bins_of_one_feature_in_a_row_on_the_device_are_an_error_every_time() -> Result<()> {
    // The last row has its pair across two quads.
    let (cut_ptrs, good, bad) = ([0, 1, 2, 3, 6, 8], [0, 1, 2, 5, 6u8], [0, 1, 2, 3, 5]);
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        let gpu = builder().class(class).open()?;
        for (last, is_good) in [(good, true), (bad, false), ([3, 4, 8, 8, 8], false)] {
            let (bins, end) = (gpu.upload(&[good, last].concat())?, 5 + last.partition_point(|&bin| bin < 8));
            for matrix in [
                BinMatrix::from_csr_buffer(&[0, 5, end], &cut_ptrs, &bins)?,
                BinMatrix::from_buffer(BinLayout::Sparse { stride: 5 }, 2, &cut_ptrs, &bins)?,
            ] {
                let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default())?;
                for _ in 0..2 {
                    match grower.grow(&gpu.upload(&[[1.0; 2]; 2])?, &mut gpu.zeros(2)?) {
                        outcome if is_good => _ = outcome?,
                        outcome => assert_error!(outcome, Error::UnsortedRow { row: 1, previous: 3, .. }),
                    }
                }
            }
        }
    }
    Ok(())
}

/// Padded to its longest row, this matrix would take 763 MiB.
#[test]
fn a_csr_matrix_takes_under_twice_its_entries_bytes() -> Result<()> {
    let (gpu, mut row_ptrs, mut columns) = (fresh_gpu(), vec![0], Vec::new());
    for row in 0..50_000 {
        let len = if row == 77 { 4000 } else { 50 + mix(row) % 101 };
        columns.extend((0..len).map(|entry| (entry * (20_000 / len) + mix(row) % (20_000 / len)) as u32));
        row_ptrs.push(columns.len());
    }
    let values: Vec<_> = (0..columns.len() as u64).map(|entry| (mix(entry) % 8) as f32).collect();
    let floats = Floats::csr(&row_ptrs, &columns, &values, 20_000);
    let cuts = Cuts::quantiles(&Alone, floats, 255, &[])?;
    let matrix = BinMatrix::from_floats(&gpu, &cuts, floats)?;
    // Whatever binning made besides the matrix, it makes for a half as long too.
    let whole = gpu.stats().buffer_bytes;
    BinMatrix::from_floats(&gpu, &cuts, Floats::csr(&row_ptrs[..=25_000], &columns, &values, 20_000))?;
    let half = 2 * whole - gpu.stats().buffer_bytes;
    assert!(2 * half < 2 * 4 * values.len() as u64 && matrix.rows() == 50_000, "{half} bytes for half");
    Ok(())
}
