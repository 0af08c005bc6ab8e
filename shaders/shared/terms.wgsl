// A `Term` is a pair, or a sum of pairs, as a kernel adds it up. With NARROW, a pair's numbers have 16 bits and a sign, so the
// sums of 32,768 rows fit in 32. A `Cell` is the same in the type that the driver loads and stores fastest.

#import sums

#if NARROW
alias Term = vec2<u32>;

fn term_add(a: Term, b: Term) -> Term { return a + b; }
fn widen(term: Term) -> Sums { return Sums(term.x, 0u - (term.x >> 31u), term.y, 0u - (term.y >> 31u)); }
#else
alias Term = Sums;

fn term_add(a: Term, b: Term) -> Term { return sums_add(a, b); }
fn widen(term: Term) -> Sums { return term; }
#endif

#if !NARROW
alias Cell = StoredSums;

fn to_cell(term: Term) -> Cell { return to_stored(term); }
fn cell_add(a: Cell, b: Cell) -> Cell { return stored_add(a, b); }
#elif WIDE_LOADS
#import u64_native

// One addition does both, since a negative low half borrows from the high one.
alias Cell = u64;

fn to_cell(term: Term) -> Cell { return u64_join(term - vec2(0u, term.x >> 31u)); }
fn from_cell(cell: Cell) -> Term { return u64_split(cell) + vec2(0u, u32(cell) >> 31u); }
fn cell_add(a: Cell, b: Cell) -> Cell { return a + b; }
#else
alias Cell = Term;

fn to_cell(term: Term) -> Cell { return term; }
fn from_cell(cell: Cell) -> Term { return cell; }
fn cell_add(a: Cell, b: Cell) -> Cell { return a + b; }
#endif
