#include <mpi.h>

#include <Kokkos_Core.hpp>

#include "../../../include/rankfold.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    Kokkos::initialize(argc, argv);
    int sum = 0;
    uint32_t section;
    Kokkos::Profiling::createProfileSection("section", &section);
    for (int step = 0; step < 3; step++) {
        rankfold::Region region("step");
        Kokkos::Profiling::pushRegion("region");
        Kokkos::Profiling::startSection(section);
        Kokkos::parallel_reduce("kernel", 10, [](int i, int &part) { part += i; }, sum);
        Kokkos::Profiling::popRegion();
        Kokkos::Profiling::stopSection(section);
    }
    Kokkos::finalize();
    MPI_Finalize();
    return sum != 45;
}
