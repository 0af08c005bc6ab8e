// MPI_Allreduce, in place.

#include <mpi.h>

#include "measure.h"

struct Mpi {
    int rank, size;

    template <typename T>
    void reduce(std::vector<T>& data, MPI_Datatype type, MPI_Op op) {
        MPI_Allreduce(MPI_IN_PLACE, data.data(), data.size(), type, op, MPI_COMM_WORLD);
    }

    void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
    void sum(std::vector<int64_t>& data) { reduce(data, MPI_INT64_T, MPI_SUM); }
    void sum(std::vector<float>& data) { reduce(data, MPI_FLOAT, MPI_SUM); }
    void max(std::vector<double>& data) { reduce(data, MPI_DOUBLE, MPI_MAX); }
};

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    Mpi peer;
    MPI_Comm_rank(MPI_COMM_WORLD, &peer.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &peer.size);
    measure_all(peer, argc, argv);
    MPI_Finalize();
}
