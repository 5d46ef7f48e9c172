#pragma once

namespace wick::dist {

/// Whether mpirun, or srun with PMI, started this process.
bool has_mpi_launcher();

}  // namespace wick::dist
