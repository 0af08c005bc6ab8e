// 16 bytes a load.

alias Vector = vec4<u32>;

fn apply_vector(a: Vector, b: Vector) -> Vector {
    return Vector(apply_pair(a.xy, b.xy), apply_pair(a.zw, b.zw));
}
