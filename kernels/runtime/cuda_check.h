#pragma once

#include <cuda_runtime_api.h>

namespace wick {

/// Throws an Error that names the call, unless it succeeded.
void check_cuda(cudaError_t status, const char* call);

}  // namespace wick
