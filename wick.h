#pragma once

// All of wick::wick's API, but for two headers that need another library's: <wick/dist/mpi.h> and
// <wick/kernels/runtime/launch.h>.

#include <wick/config.h>
#include <wick/core/autocast.h>
#include <wick/core/autograd.h>
#include <wick/core/captured_step.h>
#include <wick/core/formula.h>
#include <wick/core/linalg.h>
#include <wick/core/profiler.h>
#include <wick/core/random.h>
#include <wick/core/step_share.h>
#include <wick/core/tensor.h>
#include <wick/data/checksum.h>
#include <wick/data/images/folder.h>
#include <wick/data/images/grid.h>
#include <wick/data/loader.h>
#include <wick/data/weights.h>
#include <wick/dist/data_parallel.h>
#include <wick/dist/exchange.h>
#include <wick/layers/attention.h>
#include <wick/layers/functional.h>
#include <wick/layers/inference.h>
#include <wick/layers/init.h>
#include <wick/layers/layers.h>
#include <wick/layers/models/catalog.h>
#include <wick/layers/models/models.h>
#include <wick/layers/resize.h>
#include <wick/layers/sequential.h>
#include <wick/layers/summary.h>
#include <wick/optim/grad_scaler.h>
#include <wick/optim/optimizer.h>
#include <wick/optim/scheduler.h>
#include <wick/optim/weight_average.h>
