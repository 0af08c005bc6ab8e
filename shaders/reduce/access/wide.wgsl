// 32 bytes a load.

alias Vector = vec4<u64>;

fn apply_wide(a: u64, b: u64) -> u64 {
    return join(apply_pair(split(a), split(b)));
}

fn apply_vector(a: Vector, b: Vector) -> Vector {
    return Vector(apply_wide(a.x, b.x), apply_wide(a.y, b.y), apply_wide(a.z, b.z), apply_wide(a.w, b.w));
}
