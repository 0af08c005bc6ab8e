// One entry of a histogram: a 64-bit gradient sum in xy, and a hessian sum in zw.

#import u64

alias Sums = vec4<u32>;

fn sums_add(a: Sums, b: Sums) -> Sums {
    return Sums(u64_add(a.xy, b.xy), u64_add(a.zw, b.zw));
}

fn sums_subtract(a: Sums, b: Sums) -> Sums {
    return Sums(u64_subtract(a.xy, b.xy), u64_subtract(a.zw, b.zw));
}

// The same bytes, in the type that the driver loads and stores fastest.
#if WIDE_LOADS
#import u64_native

alias StoredSums = vec2<u64>;

fn to_stored(sums: Sums) -> StoredSums { return StoredSums(u64_join(sums.xy), u64_join(sums.zw)); }
fn from_stored(sums: StoredSums) -> Sums { return Sums(u64_split(sums.x), u64_split(sums.y)); }
fn stored_add(a: StoredSums, b: StoredSums) -> StoredSums { return a + b; }
fn stored_subtract(a: StoredSums, b: StoredSums) -> StoredSums { return a - b; }
#else
alias StoredSums = Sums;

fn to_stored(sums: Sums) -> StoredSums { return sums; }
fn from_stored(sums: StoredSums) -> Sums { return sums; }
fn stored_add(a: StoredSums, b: StoredSums) -> StoredSums { return sums_add(a, b); }
fn stored_subtract(a: StoredSums, b: StoredSums) -> StoredSums { return sums_subtract(a, b); }
#endif
