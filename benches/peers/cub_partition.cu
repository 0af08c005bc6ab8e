// CUB's DevicePartition with the predicate of `ringfold bench partition`, and the copy that puts its
// result back in the row set. Arguments: the rows and the features.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_partition.cuh>
#include <numeric>
#include <random>
#include <vector>

struct GoesLeft {
    const uint8_t* bins;
    size_t features;
    __host__ __device__ bool operator()(uint32_t row) const { return bins[row * features] <= 127; }
};

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

template <typename T>
T* upload(const std::vector<T>& values) {
    T* pointer;
    check(cudaMalloc(&pointer, values.size() * sizeof(T)));
    check(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return pointer;
}

int main(int, char** argv) {
    const int rows = atoi(argv[1]), warmup = 5, iterations = 20;
    const size_t features = atoi(argv[2]), id_bytes = rows * sizeof(uint32_t);
    std::vector<uint8_t> bins(rows * features);
    std::generate(bins.begin(), bins.end(), std::mt19937(1));
    std::vector<uint32_t> ids(rows), result(rows);
    std::iota(ids.begin(), ids.end(), 0);

    uint32_t *source = upload(ids), *scratch = upload(ids), *row_set = upload(ids);
    int* lefts = upload(std::vector<int>{0});
    const GoesLeft predicate{upload(bins), features};
    size_t temporary_bytes = 0;
    check(cub::DevicePartition::If(nullptr, temporary_bytes, source, scratch, lefts, rows, predicate));
    uint8_t* temporary = upload(std::vector<uint8_t>(temporary_bytes));

    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    std::vector<float> times(warmup + iterations);
    for (float& milliseconds : times) {
        check(cudaEventRecord(start));
        check(cub::DevicePartition::If(temporary, temporary_bytes, source, scratch, lefts, rows, predicate));
        check(cudaMemcpyAsync(row_set, scratch, id_bytes, cudaMemcpyDeviceToDevice));
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        check(cudaEventElapsedTime(&milliseconds, start, end));
    }
    std::sort(times.begin() + warmup, times.end());

    // CUB keeps the order on the left, and reverses it on the right.
    check(cudaMemcpy(result.data(), row_set, id_bytes, cudaMemcpyDeviceToHost));
    std::reverse(std::stable_partition(ids.begin(), ids.end(), GoesLeft{bins.data(), features}), ids.end());
    printf("{\"bytes\": %zu, \"time_us\": %f, \"wrong\": %d}\n", id_bytes, times[warmup + iterations / 2] * 1e3, ids != result);
}
