// The model must refuse this. It is what naga makes of `workgroupUniformLoad` on a variable that is not atomic.
#include <metal_stdlib>

kernel void main_(metal::uint local, device metal::uint &result, threadgroup metal::uint &flag) {
    if (local == 0u) {
        flag = 1u;
    }
    metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);
    result = flag;
}
