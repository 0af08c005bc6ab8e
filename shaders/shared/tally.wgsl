// What the search knows of some rows: their sums and, with COUNTS, their number.

#import histogram_entries, sums, u64

struct Tally {
    sums: Sums,
#if COUNTS
    rows: U64,
#endif
}

#if COUNTS
#needs counts, params

fn tally_add(a: Tally, b: Tally) -> Tally { return Tally(sums_add(a.sums, b.sums), u64_add(a.rows, b.rows)); }
fn tally_subtract(a: Tally, b: Tally) -> Tally { return Tally(sums_subtract(a.sums, b.sums), u64_subtract(a.rows, b.rows)); }
fn is_empty(tally: Tally) -> bool { return all(tally.sums == Sums()) & u64_is_zero(tally.rows); }
fn tally_if(wanted: bool, tally: Tally) -> Tally { return Tally(select(Sums(), tally.sums, wanted), select(U64(), tally.rows, wanted)); }
fn has_rows(tally: Tally, least: U64) -> bool { return !u64_less(tally.rows, least); }

fn bin_tally(bin: u32) -> Tally {
    return Tally(bin_sums(bin), counts[params.counts_at + 2u * (first_entry + bin)]);
}
#else
fn tally_add(a: Tally, b: Tally) -> Tally { return Tally(sums_add(a.sums, b.sums)); }
fn tally_subtract(a: Tally, b: Tally) -> Tally { return Tally(sums_subtract(a.sums, b.sums)); }
fn is_empty(tally: Tally) -> bool { return all(tally.sums == Sums()); }
fn tally_if(wanted: bool, tally: Tally) -> Tally { return Tally(select(Sums(), tally.sums, wanted)); }
fn has_rows(tally: Tally, least: U64) -> bool { return true; }
fn bin_tally(bin: u32) -> Tally { return Tally(bin_sums(bin)); }
#endif

fn tally_bins(first_bin: u32, end_bin: u32) -> Tally {
    var tally = Tally();
    for (var bin = first_bin; bin < end_bin; bin++) {
        tally = tally_add(tally, bin_tally(bin));
    }
    return tally;
}
