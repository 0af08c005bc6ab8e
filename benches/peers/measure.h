// What the C++ peers share: the arguments, the inputs, the check, and ringfold's way of timing.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// Each call starts after a barrier. The figure is the median of the slowest rank's times.
template <typename T, typename Peer>
void measure(Peer& peer, size_t bytes, int iterations) {
    const int warmup = iterations;
    std::vector<T> data(bytes / sizeof(T));
    std::vector<double> times;
    for (int call = 0; call < warmup + iterations; call++) {
        peer.barrier();
        const auto started = std::chrono::steady_clock::now();
        peer.sum(data);
        const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - started;
        if (call >= warmup) times.push_back(time.count());
    }
    peer.max(times);
    std::sort(times.begin(), times.end());

    for (size_t i = 0; i < data.size(); i++) data[i] = i % 7 + peer.rank;
    peer.sum(data);
    std::vector<double> wrong{0};
    for (size_t i = 0; i < data.size(); i++) wrong[0] += data[i] != T(i % 7 * peer.size + peer.size * (peer.size - 1) / 2);
    peer.max(wrong);
    if (peer.rank == 0) printf("{\"bytes\": %zu, \"time_us\": %f, \"wrong\": %.0f}\n", bytes, times[iterations / 2], wrong[0]);
}

// The arguments are the type, and then BYTES:ITERATIONS pairs.
template <typename Peer>
void measure_all(Peer& peer, int argc, char** argv) {
    for (int index = 2; index < argc; index++) {
        size_t bytes;
        int iterations;
        if (sscanf(argv[index], "%zu:%d", &bytes, &iterations) != 2) exit(2);
        (std::string(argv[1]) == "i64" ? measure<int64_t, Peer> : measure<float, Peer>)(peer, bytes, iterations);
    }
}
