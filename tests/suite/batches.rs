//! Rows in every form, and in batches.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use proptest::prelude::*;
use ringfold::{
    Error, Gpu, Result,
    boost::{Column as Arrow, Dataset, Format, Params, Rows, Trainer, Visit},
    grow::{Alone, GrowOptions, Grower},
    oracle::table::{Column, Encoded, Order, Table},
    tree::{BinLayout, BinMatrix, Binner, Cuts, DeviceFloats},
    wgpu,
};

use crate::support::*;

pub fn rows_of(encoded: &Encoded) -> Rows<'_> {
    match encoded.order {
        Order::RowMajor => Rows::row_major(&encoded.values, encoded.features),
        Order::ColumnMajor => Rows::column_major(&encoded.values, encoded.features),
        Order::Csr => Rows::csr(&encoded.row_ptrs, &encoded.columns, &encoded.values, encoded.features),
    }
}

/// The model's file, and its margins on the same rows.
fn outcome(gpu: &Gpu, table: &Table, rows: Rows<'_>) -> Result<(Vec<u8>, Vec<f32>)> {
    let (labels, weights): (Vec<_>, Vec<_>) = table.pairs().into_iter().map(|[g, h]| (g, h)).unzip();
    let data = Dataset::new(rows, &labels).weights(&weights).categorical(&table.categorical());
    let model = Trainer::new(&Params::default().rounds(2).max_bin(20), &data).train(&Alone, gpu)?;
    let margins = model.predict(rows)?;
    assert!(model.scorer().device(gpu).predict(rows)? == margins);
    Ok((model.to_bytes(Format::Ubjson), margins))
}

#[test]
fn every_form_of_rows_gives_one_model() -> Result<()> {
    // More than one conversion takes, and more than a page on the last device.
    let table = Table { rows: 120_000, columns: Column::ALL.to_vec(), seed: 3 };
    let features = table.columns.len();
    let [by_row, by_column, csr] = Order::ALL.map(|order| table.encode(0..table.rows, order));
    let wide = |encoded: &Encoded| Vec::from_iter(encoded.values.iter().map(|&value| f64::from(value)));
    let (wide_rows, wide_columns, wide_csr) = (wide(&by_row), wide(&by_column), wide(&csr));
    let or_stand_in = |&value: &f32| if value.is_nan() { -999.25 } else { value };
    let filled: Vec<_> = by_column.values.iter().map(or_stand_in).collect();
    let mut bitmap = vec![0u8; (filled.len() + 3).div_ceil(8)];
    (3..)
        .zip(&by_column.values)
        .for_each(|(bit, value)| bitmap[bit / 8] |= u8::from(!value.is_nan()) << (bit % 8));
    let column = |(feature, values)| Arrow::new(values).validity(&bitmap, 3 + feature * table.rows);
    let columns: Vec<_> = filled.chunks(table.rows).enumerate().map(column).collect();

    let expected = outcome(gpu(), &table, rows_of(&by_row))?;
    let forms = [
        Rows::row_major(&wide_rows, features),
        Rows::column_major(&wide_columns, features),
        Rows::column_major(&filled, features).missing(-999.25),
        Rows::csr(&csr.row_ptrs, &csr.columns, &wide_csr, features),
        Rows::columns(&columns),
    ];
    for (index, rows) in forms.into_iter().enumerate() {
        assert!(outcome(gpu(), &table, rows)? == expected, "form {index}");
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn batches_give_the_cuts_and_the_model_of_one_slice(
        (columns, seed, order) in (any_columns(), any::<u64>(), prop::sample::select(&Order::ALL[..])),
        lens in prop::collection::vec(prop_oneof![0usize..3, 0usize..20_000], 1..6),
    ) {
        let table = Table { rows: 5 + lens.iter().sum::<usize>(), columns, seed };
        let source = |visit: &mut Visit<'_>| {
            let mut first = 0;
            lens.iter().chain(&[5]).try_for_each(|len| {
                first += len;
                visit(rows_of(&table.encode(first - len..first, order)))
            })
        };
        let batches = Rows::batches(table.columns.len(), &source);
        let whole = table.encode(0..table.rows, Order::RowMajor);
        let cuts = Cuts::from_batches(&Alone, &batches, None, 20, &table.categorical())?;
        prop_assert_eq!(cuts, Cuts::quantiles(&Alone, whole.floats(), 20, &table.categorical())?);
        // Its small bindings make batches straddle pages.
        prop_assert!(outcome(every_path()[2], &table, batches)? == outcome(gpu(), &table, rows_of(&whole))?);
    }
}

#[test]
fn a_source_that_changes_or_has_a_bad_row_is_named() {
    let (params, reads) = (Params::default().rounds(1), AtomicUsize::new(0));
    let message = |batches: &(dyn Fn(usize) -> Vec<Rows<'static>> + Sync)| {
        reads.store(0, SeqCst);
        let source =
            |visit: &mut Visit<'_>| batches(reads.fetch_add(1, SeqCst)).into_iter().try_for_each(visit);
        let data = Dataset::new(Rows::batches(1, &source), &[0.0; 4]).categorical(&[0]);
        Trainer::new(&params, &data).train(&Alone, gpu()).unwrap_err().to_string()
    };
    let [first, second] =
        [&[1.0, 2.0], &[3.0, 4.0]].map(|values: &'static [f32; 2]| Rows::row_major(values, 1));
    // Cuts take two reads, and bins two more.
    for late in [1, 3] {
        let spent = message(&|read| if read < late { vec![first, second] } else { Vec::new() });
        assert!(spent.contains("the same batches each time"), "{spent}");
        let shuffled = message(&|read| if read < late { vec![first, second] } else { vec![second, first] });
        assert!(shuffled.contains("the batch at row 0 has changed"), "{shuffled}");
        for pair in [
            [first, Rows::row_major(&[2.0, 1.0], 1)],
            [Rows::csr(&[0, 0, 1], &[0], &[1.0], 1), Rows::csr(&[0, 1, 1], &[0], &[1.0], 1)],
        ] {
            let reordered = message(&|read| vec![pair[usize::from(read >= late)]; 2]);
            assert!(reordered.contains("the batch at row 0 has changed"), "{reordered}");
        }
    }
    for (batches, expected) in [
        (vec![first], "the list of labels has 4 elements, and needs 2"),
        (vec![first, Rows::row_major(&[3.0, 4.5], 1)], "row 3 has 4.5 in the categorical feature 0"),
        (vec![first, Rows::row_major(&[3.0, 4.0], 2)], "a batch has 2 features"),
        (vec![first, Rows::csr(&[0, 0, 1], &[0], &[1.0], 1)], "all CSR or all dense"),
        (
            vec![Rows::csr(&[0, 0, 1], &[0], &[1.0], 1), Rows::csr(&[0, 0, 1], &[4], &[1.0], 1)],
            "CSR row 3 has column 4",
        ),
    ] {
        let found = message(&|_| batches.clone());
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn bins_go_on_from_buffer_to_buffer() -> Result<()> {
    let limits = wgpu::Limits {
        max_buffer_size: 4 << 20,
        max_storage_buffer_binding_size: 1 << 20,
        ..Default::default()
    };
    let small = baseline().limits(limits).open()?;
    let table = Table { rows: 90_000, columns: vec![Column::Smooth; 50], seed: 1 };
    let whole = table.encode(0..table.rows, Order::RowMajor);
    let cuts = Cuts::quantiles(&Alone, whole.floats(), 256, &[])?;
    assert_error!(small.zeros::<u8>(whole.values.len()), Error::LimitExceeded { .. });

    let (binner, mut buffers) = (Binner::new(&small, &cuts)?, Vec::new());
    for rows in [0..30_001, 30_001..30_001, 30_001..table.rows] {
        let mut bins = small.zeros::<u8>(50 * rows.len())?;
        for (batch, values) in whole.values[50 * rows.start..50 * rows.end].chunks(250_000).enumerate() {
            let (values, own) =
                (small.upload(values)?, bins.view_mut(250_000 * batch..250_000 * batch + values.len())?);
            small.submit(|encoder| binner.record(encoder, DeviceFloats::row_major(&values, 50), own))?;
        }
        buffers.push(bins);
    }
    let layout = BinLayout::Dense { missing: None };
    let appended = BinMatrix::from_buffers(layout, cuts.cut_ptrs(), &buffers)?.with_cuts(&cuts)?;
    let grow = |gpu: &Gpu, matrix: &BinMatrix| {
        let mut margins = gpu.zeros(table.rows)?;
        let mut grower = Grower::new(&Alone, matrix, GrowOptions::default().max_depth(3))?;
        Ok::<_, Error>((grower.grow(&gpu.upload(&table.pairs())?, &mut margins)?, margins.to_vec()?))
    };
    assert!(grow(&small, &appended)? == grow(gpu(), &BinMatrix::from_floats(gpu(), &cuts, whole.floats())?)?);
    let ragged = BinMatrix::from_buffers(layout, cuts.cut_ptrs(), &[small.zeros::<u8>(51)?]);
    assert_error!(ragged, Error::InvalidArgument { reason, .. } if reason.contains("51 bins"));
    Ok(())
}
